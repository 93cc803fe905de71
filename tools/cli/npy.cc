#include "tools/cli/npy.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "api/printable.h"
#include "dialects/limits.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc::cli {
namespace {

using llvm::StringRef;

constexpr size_t kAlignment = 64;  // NumPy pads the header so that the elements have it.

// Without the byte order.
std::string TypeCode(DType dtype) {
  const char* kind = IsFloat(dtype) ? "f" : IsUnsigned(dtype) ? "u" : "i";
  if (dtype == DType::kBool) kind = "b";
  if (IsComplex(dtype)) kind = "c";
  if (dtype == DType::kBF16) kind = "V";
  return absl::StrCat(kind, SizeOf(dtype));
}

// What follows `'key':` in the header's dictionary.
StringRef After(StringRef header, StringRef key) {
  return header.split(key).second.split(':').second.ltrim();
}

absl::Status Damaged() {
  return absl::InvalidArgumentError("this .npy file is cut short or damaged");
}

}  // namespace

absl::StatusOr<HostTensor> ParseNpy(std::string_view bytes, std::shared_ptr<void> owner) {
  constexpr size_t kLengthAt = kNpyMagic.size() + 2;
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < kLengthAt + 4) return Damaged();
  const size_t length_bytes = bytes[kNpyMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kLengthAt], length_bytes);
  bytes.remove_prefix(kLengthAt + length_bytes);
  if (bytes.size() < length) return Damaged();
  const StringRef header = bytes.substr(0, length), data = bytes.substr(length);

  const StringRef description = After(header, "descr"), order = After(header, "fortran_order");
  if (description.empty() || !(order.starts_with("True") || order.starts_with("False")))
    return Damaged();
  const StringRef type =
      description.substr(1).take_until([](char c) { return c == '\'' || c == '"'; });
  const auto* dtype = std::ranges::find_if(
      kAllDTypes, [&](DType known) { return TypeCode(known) == type.ltrim("<>|="); });
  if (dtype == std::end(kAllDTypes)) {
    const std::string what = description.starts_with("[") ? "records"
                             : type.ends_with("O")
                                 ? "Python objects"
                                 : "elements of type '" + api::Printable(type.take_front(16)) + "'";
    return absl::InvalidArgumentError("it holds " + what +
                                      ": save a plain array of bools, integers or floats");
  }
  TensorSpec spec{*dtype};
  StringRef shape = After(header, "shape");
  if (!shape.consume_front("(")) return Damaged();
  for (StringRef size : llvm::split(shape.split(')').first, ',')) {
    if (!size.trim().empty() && !llvm::to_integer(size.trim(" L"), spec.shape.emplace_back(), 10))
      return Damaged();
  }
  if (std::ssize(spec.shape) > limits::kRank)
    return absl::InvalidArgumentError(
        absl::StrCat("it has more than ", limits::kRank, " dimensions"));
  if (!spec.IsValid())
    return absl::InvalidArgumentError("its shape is negative or too large: " + spec.ToString());
  if (std::ssize(data) < spec.bytes()) return Damaged();

  // Bools need the copy, which turns every byte into 0 or 1.
  const bool takes_over = owner != nullptr && spec.dtype != DType::kBool &&
                          reinterpret_cast<uintptr_t>(data.data()) % kAlignment == 0;
  HostTensor tensor = takes_over ? HostTensor::View(spec, data.data(), std::move(owner))
                                 : HostTensor::CopyOf(spec, data.data());
  const int64_t width = SizeOf(spec.AsReal().dtype);
  for (int64_t at = 0; type.starts_with(">") && at < spec.bytes(); at += width) {
    std::reverse(tensor.data() + at, tensor.data() + at + width);
  }
  if (order.starts_with("False")) return tensor;
  std::vector<int64_t> strides = {1};
  for (int64_t size : spec.shape) strides.push_back(strides.back() * size);
  return tensor.Strided(spec.shape, strides);
}

std::string NpyHeader(const TensorSpec& spec) {
  constexpr size_t kPrefixBytes = kNpyMagic.size() + 4;
  const bool has_order = SizeOf(spec.dtype) > 1 && spec.dtype != DType::kBF16;
  std::string text = absl::StrCat("{'descr': '", has_order ? "<" : "|", TypeCode(spec.dtype),
                                  "', 'fortran_order': False, 'shape': (");
  for (int64_t size : spec.shape) absl::StrAppend(&text, size, ",");
  text += ")}";
  text.resize(llvm::alignTo(kPrefixBytes + text.size() + 1, kAlignment) - kPrefixBytes, ' ');
  text.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + text;
}

}  // namespace modelc::cli
