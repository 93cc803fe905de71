#include "runtime/port_checks.h"

#include <algorithm>

#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

using Ports = google::protobuf::RepeatedPtrField<format::Port>;

int64_t AlignmentOf(DType dtype) { return SizeOf(dtype) / (IsComplex(dtype) ? 2 : 1); }

absl::Status WrongSize(const RunSizes& sizes, const char* kind, const format::Port& port,
                       const modelc_buffer& buffer) {
  return absl::InvalidArgumentError(
      Format("%s '%s' is %s, which takes %d bytes, but its buffer has %d", kind, port.name(),
             sizes.SpecOf(port).ToString(), *sizes.BytesOf(port), buffer.bytes));
}

absl::Status CheckPorts(const RunSizes& sizes, bool are_outputs, Buffers buffers,
                        size_t alignment) {
  const char* kind = are_outputs ? "output" : "input";
  const Ports& ports = are_outputs ? sizes.variant().outputs() : sizes.variant().inputs();
  if (std::ssize(buffers) != ports.size()) {
    return absl::InvalidArgumentError(
        Format("the model has %d %s(s), but got %d buffer(s)", ports.size(), kind, buffers.size()));
  }
  for (int i = 0; i < ports.size(); ++i) {
    const format::Port& port = ports[i];
    if (are_outputs && IsHeld(buffers[i])) continue;
    if (are_outputs && IsOpen(port)) {
      if (!port.is_late()) RETURN_IF_ERROR(CheckRoom(sizes, port, buffers[i]));
    } else if (buffers[i].bytes != sizes.BytesOf(port)) {
      return WrongSize(sizes, kind, port, buffers[i]);
    }
    if (buffers[i].bytes == 0) continue;
    const auto address = reinterpret_cast<uintptr_t>(buffers[i].data);
    if (address == 0 || address % AlignmentOf(DType{port.dtype()}) != 0) {
      return absl::InvalidArgumentError(Format(
          "the buffer of %s '%s' is null, or not aligned to its elements", kind, port.name()));
    }
    if (address % alignment != 0) {
      return absl::InvalidArgumentError(
          Format("the buffer of %s '%s' must start at a multiple of %d bytes", kind, port.name(),
                 alignment));
    }
  }
  return absl::OkStatus();
}

bool HaveSizesOf(const Ports& ports, Buffers buffers, bool are_outputs) {
  return std::equal(ports.begin(), ports.end(), buffers.begin(), buffers.end(),
                    [&](const format::Port& port, const modelc_buffer& buffer) {
                      if (IsOpen(port) || IsHeld(buffer)) return are_outputs;
                      return port.bytes() == buffer.bytes;
                    });
}

}  // namespace

bool Overlap(const modelc_buffer& a, const modelc_buffer& b) {
  if (IsHeld(a) || IsHeld(b)) return false;
  const auto first = reinterpret_cast<uintptr_t>(a.data);
  const auto second = reinterpret_cast<uintptr_t>(b.data);
  return std::max(first, second) < std::min(first + a.bytes, second + b.bytes);
}

// The inputs alone decide if they can, so that a wrong output is then reported as such.
absl::StatusOr<size_t> VariantFor(const Artifact& artifact, Buffers inputs, Buffers outputs) {
  if (artifact.variant_count() == 1) return 0;
  size_t found = 0, count = 0;
  for (const bool by_outputs : {false, true}) {
    count = 0;
    for (size_t index = 0; index < artifact.variant_count(); ++index) {
      const format::Variant& variant = artifact.variant(index);
      if (!HaveSizesOf(variant.inputs(), inputs, /*are_outputs=*/false)) continue;
      if (!by_outputs || HaveSizesOf(variant.outputs(), outputs, /*are_outputs=*/true)) {
        found = index;
        ++count;
      }
    }
    if (count == 1) return found;
  }
  const char* advice =
      artifact.manifest().expressions().empty() ? "" : ", and no input shapes are set";
  return absl::InvalidArgumentError(
      absl::StrCat(count == 0 ? "the sizes of the buffers fit none of the model's variants"
                              : "the sizes of the buffers fit several variants, so select one",
                   count == 0 ? advice : "", ":", artifact.ListVariants()));
}

absl::Status CheckBuffers(const RunSizes& sizes, Buffers inputs, Buffers outputs,
                          size_t alignment) {
  const format::Variant& variant = sizes.variant();
  RETURN_IF_ERROR(CheckPorts(sizes, /*are_outputs=*/false, inputs, alignment));
  RETURN_IF_ERROR(CheckPorts(sizes, /*are_outputs=*/true, outputs, alignment));
  for (size_t i = 0; i < outputs.size(); ++i) {
    auto overlaps = [&](const modelc_buffer& other) { return Overlap(outputs[i], other); };
    auto conflicts = [&](const modelc_buffer& input) {
      if (!overlaps(input)) return false;
      const format::Port& port = variant.inputs(&input - inputs.data());
      return !port.has_donated_to() || port.donated_to() != i || input.data != outputs[i].data;
    };
    if (std::ranges::any_of(inputs, conflicts) || std::ranges::any_of(outputs.first(i), overlaps)) {
      return absl::InvalidArgumentError(
          Format("the buffer of output '%s' overlaps another buffer", variant.outputs(i).name()));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRoom(const RunSizes& sizes, const format::Port& port,
                       const modelc_buffer& buffer) {
  return buffer.bytes < sizes.BytesOf(port) ? WrongSize(sizes, "output", port, buffer)
                                            : absl::OkStatus();
}

}  // namespace modelc
