#include "runtime/weights/safetensors.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace modelc {
namespace {

constexpr size_t kMostDimensions = 64;

// As much of JSON as a header needs. Each method returns false if the text is not what it reads.
class JsonReader {
 public:
  explicit JsonReader(std::string_view text) : rest_(text) {}

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

  // `read_value` receives each key.
  bool Object(absl::FunctionRef<bool(const std::string&)> read_value) {
    return List('{', '}', [&] {
      std::string key;
      return String(key) && Take(':') && read_value(key);
    });
  }

  bool Integers(std::vector<int64_t>& values) {
    values.clear();
    return List('[', ']', [&] {
      SkipSpace();
      return Number(values.emplace_back(), rest_.size(), 10);
    });
  }

  bool String(std::string& text) {
    text.clear();
    if (!Take('"')) return false;
    while (!rest_.empty()) {
      const char next = Pop();
      if (next == '"') return true;
      if (next != '\\') {
        text += next;
      } else if (!Escape(text)) {
        return false;
      }
    }
    return false;
  }

  // Any value. It counts brackets instead of recursing, so no nesting can exhaust the stack.
  bool Skip() {
    std::string ignored;
    for (size_t depth = 0; !AtEnd();) {
      const char next = rest_.front();
      const bool closes = next == '}' || next == ']';
      if (depth == 0 && (closes || next == ',')) return true;
      if (next == '"') {
        if (!String(ignored)) return false;
        continue;
      }
      Pop();
      if (next == '{' || next == '[') ++depth;
      if (closes) --depth;
    }
    return false;
  }

 private:
  void SkipSpace() {
    while (!rest_.empty() && absl::ascii_isspace(rest_.front())) Pop();
  }

  char Pop() {
    const char next = rest_.front();
    rest_.remove_prefix(1);
    return next;
  }

  bool Take(char wanted) {
    if (AtEnd() || rest_.front() != wanted) return false;
    Pop();
    return true;
  }

  bool List(char open, char close, absl::FunctionRef<bool()> read_item) {
    if (!Take(open)) return false;
    if (Take(close)) return true;
    do {
      if (!read_item()) return false;
    } while (Take(','));
    return Take(close);
  }

  template <typename Integer>
  bool Number(Integer& value, size_t most_digits, int base) {
    const char* start = rest_.data();
    const auto [end, error] =
        std::from_chars(start, start + std::min(most_digits, rest_.size()), value, base);
    rest_.remove_prefix(end - start);
    return error == std::errc();
  }

  // What follows a backslash.
  bool Escape(std::string& text) {
    constexpr std::string_view kLetters = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
    if (rest_.empty()) return false;
    const char letter = Pop();
    if (const size_t at = kLetters.find(letter); at != std::string_view::npos) {
      text += kMeanings[at];
      return true;
    }
    uint32_t code = 0, low = 0;
    if (letter != 'u' || !Number(code, 4, 16)) return false;
    const bool starts_pair = code >> 10 == 0xD800 >> 10;
    if (starts_pair) {
      if (!Take('\\') || !Take('u') || !Number(low, 4, 16)) return false;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    AppendUtf8(code, text);
    return true;
  }

  static void AppendUtf8(uint32_t code, std::string& text) {
    constexpr uint8_t kLeaders[] = {0x00, 0xC0, 0xE0, 0xF0};
    const int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text += static_cast<char>(kLeaders[followers] | code >> (6 * followers));
    for (int left = followers - 1; left >= 0; --left)
      text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3F));
  }

  std::string_view rest_;
};

// A tensor as the header describes it.
struct Entry {
  std::string name, dtype;
  std::optional<std::vector<int64_t>> shape;
  std::vector<int64_t> range;
};

std::optional<std::vector<Entry>> ReadHeader(std::string_view header) {
  JsonReader reader(header);
  std::vector<Entry> entries;
  const bool is_read = reader.Object([&](const std::string& name) {
    if (name == "__metadata__") return reader.Skip();
    Entry& entry = entries.emplace_back(Entry{.name = name});
    return reader.Object([&](const std::string& field) {
      if (field == "dtype") return reader.String(entry.dtype);
      if (field == "shape") return reader.Integers(entry.shape.emplace());
      return field == "data_offsets" ? reader.Integers(entry.range) : reader.Skip();
    });
  });
  if (!is_read || !reader.AtEnd()) return std::nullopt;
  return entries;
}

std::optional<Safetensor> Locate(const Entry& entry, std::string_view data) {
  const auto* dtype = std::ranges::find_if(
      kAllDTypes, [&](DType each) { return absl::EqualsIgnoreCase(entry.dtype, NameOf(each)); });
  if (dtype == std::end(kAllDTypes) || !entry.shape || entry.shape->size() > kMostDimensions ||
      entry.range.size() != 2) {
    return std::nullopt;
  }
  const TensorSpec spec{*dtype, *entry.shape};
  const int64_t start = entry.range[0], end = entry.range[1];
  if (start < 0 || end < start || end > std::ssize(data) || !spec.IsValid() ||
      spec.bytes() != end - start) {
    return std::nullopt;
  }
  return Safetensor{entry.name, spec, data.substr(start, end - start)};
}

}  // namespace

bool IsSafetensors(std::string_view file) {
  using namespace std::string_view_literals;
  return file.size() > 8 && file.substr(4, 5) == "\0\0\0\0{"sv;
}

absl::StatusOr<std::vector<Safetensor>> ParseSafetensors(std::string_view file) {
  if (!IsSafetensors(file)) return absl::InvalidArgumentError("this is no .safetensors file");
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof(length));
  file.remove_prefix(sizeof(length));
  const std::optional<std::vector<Entry>> entries = ReadHeader(file.substr(0, length));
  if (length > file.size() || !entries)
    return absl::InvalidArgumentError("this .safetensors file is cut short or damaged");

  const std::string_view data = file.substr(length);
  int64_t room = std::ssize(data);
  std::set<std::string_view> names;
  std::vector<Safetensor> tensors;
  for (const Entry& entry : *entries) {
    std::optional<Safetensor> tensor = Locate(entry, data);
    if (!tensor)
      return absl::InvalidArgumentError("'" + entry.name + "' is cut short, or of an unknown type");
    if (!names.insert(entry.name).second)
      return absl::InvalidArgumentError("two of its tensors are called '" + entry.name + "'");
    room -= std::ssize(tensor->bytes);
    if (room < 0)
      return absl::InvalidArgumentError("this .safetensors file is damaged: its tensors overlap");
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

}  // namespace modelc
