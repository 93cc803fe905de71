// Follows MLIR's bytecode format just far enough to see every count, how ops nest, how often each
// value is used, and which attributes and types refer to which.

#include <array>
#include <bit>
#include <vector>

#include "dialects/stablehlo/screening.h"
#include "mlir/Bytecode/Encoding.h"

namespace modelc::stablehlo {
namespace {

using llvm::StringRef;
namespace encoding = mlir::bytecode;
namespace mask = encoding::OpEncodingMask;
namespace section = encoding::Section;

// How an attribute or a type starts, after its code. `a` is an attribute, `o` an optional one, `t`
// a type and `n` a number. A capital is a list of them, and `D` one of pairs of attributes.
struct Layout {
  StringRef dialect;
  bool is_type;
  uint64_t code;
  StringRef fields;
};

// clang-format off
constexpr Layout kLayouts[] = {
    {"builtin", false, 0, "A"},    {"builtin", false, 1, "D"},    {"builtin", false, 3, "nt"},
    {"builtin", false, 4, "a"},    {"builtin", false, 5, "aA"},   {"builtin", false, 6, "t"},
    {"builtin", false, 8, "t"},    {"builtin", false, 9, "t"},    {"builtin", false, 10, "aa"},
    {"builtin", false, 11, "a"},   {"builtin", false, 12, "A"},   {"builtin", false, 13, "Aa"},
    {"builtin", false, 14, "aa"},  {"builtin", false, 16, "t"},   {"builtin", false, 17, "t"},
    {"builtin", false, 18, "t"},   {"builtin", false, 19, "t"},   {"builtin", false, 20, "taa"},
    {"builtin", false, 21, "a"},   {"builtin", false, 22, "aN"},
    {"builtin", true, 2, "TT"},    {"builtin", true, 9, "t"},     {"builtin", true, 10, "Nta"},
    {"builtin", true, 11, "aNta"}, {"builtin", true, 13, "Nt"},   {"builtin", true, 14, "aNt"},
    {"builtin", true, 15, "T"},    {"builtin", true, 16, "t"},    {"builtin", true, 17, "at"},
    {"builtin", true, 18, "t"},    {"builtin", true, 19, "Nt"},   {"builtin", true, 20, "NNt"},
    {"vhlo", false, 1, "A"},       {"vhlo", false, 6, "D"},       {"vhlo", false, 8, "t"},
    {"vhlo", false, 9, "t"},       {"vhlo", false, 15, "t"},      {"vhlo", false, 17, "t"},
    {"vhlo", false, 20, "nnna"},   {"vhlo", false, 22, "aA"},     {"vhlo", false, 23, "aa"},
    {"vhlo", false, 24, "a"},      {"vhlo", false, 25, "ao"},
    {"vhlo", true, 1, "t"},        {"vhlo", true, 8, "TT"},       {"vhlo", true, 20, "Nt"},
    {"vhlo", true, 21, "aNt"},     {"vhlo", true, 23, "T"},
    {"sdy", false, 0, "A"},        {"sdy", false, 2, "AN"},       {"sdy", false, 4, "no"},
    {"sdy", false, 5, "A"},        {"sdy", false, 6, "aA"},       {"sdy", false, 7, "A"},
    {"sdy", false, 15, "aA"},      {"sdy", false, 16, "A"},
};
// clang-format on

bool IsLocation(const Layout& layout) {
  return layout.dialect == "builtin" && !layout.is_type && layout.code >= 10 && layout.code <= 14;
}

// Each function takes from the front of `from`. After a complaint they read zeros.
class BytecodeScreen {
 public:
  explicit BytecodeScreen(StringRef bytes) : bytes_(bytes) {}

  std::optional<std::string> Run() {
    StringRef from = bytes_.drop_front(kBytecodeMagic.size());
    version_ = Number(from);
    if (version_ > encoding::kVersion) return std::nullopt;  // MLIR refuses it.
    Bytes(from, from.take_until([](char c) { return c == 0; }).size() + 1);
    std::array<StringRef, section::kNumSections> sections;
    while (ok() && !from.empty()) {
      const size_t kind = from[0] & 0x7f;
      Require(kind < sections.size());
      if (ok()) sections[kind] = Section(from);
    }
    if (!sections[section::kProperties].empty()) Count(sections[section::kProperties]);
    ReadDialects(sections[section::kDialect], Strings(sections[section::kString]));
    ReadEntries(sections[section::kAttrTypeOffset], sections[section::kAttrType]);
    for (std::vector<Entry>& entries : entries_) {
      for (Entry& entry : entries) Measure(entry, 0);
    }
    Values none;
    Block(sections[section::kIR], 0, none);
    return complaint_;
  }

 private:
  // An attribute or a type.
  struct Entry {
    StringRef dialect, data;
    bool is_type, is_text;
    int64_t depth = 0, bytes = 0;  // With all that it refers to. The depth is 0 until measured.
  };

  // MLIR reorders a value's uses by their places, without checking that there are so many.
  struct Uses {
    uint64_t count = 0, last_place = 0;
  };
  // Those of a region and of the regions around it, as far as an isolated one.
  struct Values {
    std::vector<Uses> uses;
    uint64_t next = 0;  // To be defined.
  };

  bool ok() const { return !complaint_; }
  void Refuse(const std::string& why) { complaint_ = complaint_.value_or(why); }
  void Require(bool holds) {
    if (!holds) Refuse("the bytecode is cut short or damaged");
  }

  StringRef Bytes(StringRef& from, uint64_t size) {
    Require(size <= from.size());
    return ok() ? std::exchange(from, from.drop_front(size)).take_front(size) : "";
  }
  uint64_t Fixed(StringRef& from, size_t size) {
    uint64_t number = 0;
    llvm::copy(Bytes(from, size), reinterpret_cast<char*>(&number));
    return number;
  }
  // The trailing zeros of its first byte count the others.
  uint64_t Number(StringRef& from) {
    const uint8_t first = Fixed(from, 1);
    const int more = std::countr_zero(first);
    return more == 8 ? Fixed(from, 8) : (Fixed(from, more) << 8 | first) >> (more + 1);
  }
  // Of things that each take a byte or more. Below it may be a flag.
  uint64_t Count(StringRef& from, bool* flag = nullptr) {
    uint64_t count = Number(from);
    if (flag) *flag = std::exchange(count, count >> 1) & 1;
    Require(count <= from.size());
    return ok() ? count : 0;
  }
  void SkipNumbers(StringRef& from, uint64_t count) {
    for (; ok() && count > 0; --count) Number(from);
  }

  StringRef Section(StringRef& from) {
    const bool is_aligned = Fixed(from, 1) & 0x80;
    const uint64_t size = Number(from), alignment = is_aligned ? Number(from) : 1;
    Require(std::has_single_bit(alignment));
    Bytes(from, -reinterpret_cast<uintptr_t>(from.data()) & (alignment - 1));
    return Bytes(from, size);
  }

  // Their sizes come last to first, and count a closing zero.
  std::vector<StringRef> Strings(StringRef from) {
    std::vector<StringRef> strings(Count(from));
    std::vector<uint64_t> sizes(strings.size());
    for (uint64_t& size : llvm::reverse(sizes)) size = Number(from);
    for (auto [string, size] : llvm::zip(strings, sizes)) {
      Require(size > 0);
      string = Bytes(from, size).drop_back(ok());
    }
    return strings;
  }

  void ReadDialects(StringRef from, const std::vector<StringRef>& strings) {
    const int flag_bits = version_ >= encoding::kDialectVersioning;
    dialects_.resize(Count(from));
    for (StringRef& dialect : dialects_) {
      const uint64_t name = Number(from);
      Require(name >> flag_bits < strings.size());
      if (!ok()) return;
      dialect = strings[name >> flag_bits];
      if (name & flag_bits) Section(from);  // Its version.
    }
    if (version_ >= encoding::kElideUnknownBlockArgLocation) Count(from);  // Of op names.
  }

  // Attributes and then types, in groups by dialect.
  void ReadEntries(StringRef from, StringRef data) {
    const uint64_t counts[] = {Count(from), Count(from)};
    for (const bool is_type : {false, true}) {
      while (ok() && entries_[is_type].size() < counts[is_type]) {
        const uint64_t dialect = Number(from);
        Require(dialect < dialects_.size());
        for (uint64_t left = Count(from); ok() && left > 0; --left) {
          const uint64_t size = Number(from);
          entries_[is_type].push_back(
              {dialects_[dialect], Bytes(data, size >> 1), is_type, (size & 1) == 0});
        }
      }
      Require(entries_[is_type].size() == counts[is_type]);
    }
  }

  // A cycle shows as nesting without end.
  void Measure(Entry& entry, int64_t level) {
    if (level + entry.depth > limits::kNesting) Refuse(TooDeep());
    if (!ok() || entry.depth > 0) return;
    StringRef from = entry.data;
    const uint64_t code = entry.is_text ? UINT64_MAX : Number(from);
    if (entry.is_text) complaint_ = ScreenText(from);
    const Layout* layout = llvm::find_if(kLayouts, [&](const Layout& row) {
      return row.code == code && row.is_type == entry.is_type && row.dialect == entry.dialect;
    });
    int64_t depth = 0, bytes = entry.data.size();
    for (const char field : layout == std::end(kLayouts) ? "" : layout->fields) {
      uint64_t left = field >= 'a' ? 1 : Count(from) * (field == 'D' ? 2 : 1);
      if (field == 'n' || field == 'N') SkipNumbers(from, std::exchange(left, 0));
      std::vector<Entry>& parts = entries_[field == 't' || field == 'T'];
      for (; left > 0; --left) {
        uint64_t index = Number(from);
        if (field == 'o' && (std::exchange(index, index >> 1) & 1) == 0) continue;
        Require(index < parts.size());
        if (!ok()) return;
        Measure(parts[index], level + 1);
        depth = std::max(depth, parts[index].depth);
        // Locations share their parts, and are never spelled out.
        if (!IsLocation(*layout)) bytes += parts[index].bytes;
        if (bytes > std::ssize(bytes_) + limits::kSpelledOutBytes) Refuse(TooLongSpelledOut());
      }
    }
    entry.depth = depth + 1;
    entry.bytes = bytes;
  }

  void Define(StringRef& from, uint64_t count, bool has_use_orders, Values& values) {
    const uint64_t first = std::exchange(values.next, values.next + count);
    Require(values.next <= values.uses.size());
    if (!has_use_orders) return;
    for (uint64_t left = count > 1 ? Count(from) : 1; ok() && left > 0; --left) {
      const uint64_t index = count > 1 ? Number(from) : 0;
      Require(index < count);
      bool is_pairs = false;
      for (uint64_t places = Count(from, &is_pairs); ok() && places > 0; --places) {
        uint64_t& last = values.uses[first + index].last_place;
        last = std::max(last, Number(from));
      }
    }
  }

  void Region(StringRef& from, int64_t level, Values& values) {
    uint64_t blocks = Count(from);
    if (blocks == 0) return;
    const uint64_t first = values.uses.size(), next = std::exchange(values.next, first);
    const uint64_t count = Count(from);
    values_ += count;
    Require(values_ <= bytes_.size());
    if (!ok()) return;
    values.uses.resize(first + count);
    for (; ok() && blocks > 0; --blocks) Block(from, level, values);
    for (const Uses& uses : llvm::drop_begin(values.uses, first))
      Require(uses.last_place == 0 || uses.last_place < uses.count);
    values.uses.resize(first);
    values.next = next;
  }

  void Block(StringRef& from, int64_t level, Values& values) {
    bool has_arguments = false;
    uint64_t ops = Count(from, &has_arguments);
    if (has_arguments) {
      Require(level > 0);
      const uint64_t arguments = Count(from);
      for (uint64_t left = arguments; ok() && left > 0; --left) {
        // A type, with a flag for whether a location follows.
        if ((Number(from) & 1) || version_ < encoding::kElideUnknownBlockArgLocation) Number(from);
      }
      Define(from, arguments, version_ >= encoding::kUseListOrdering && Fixed(from, 1), values);
    }
    ops_ += ops;
    if (ops_ > limits::kOps) Refuse(TooManyOps());
    for (; ok() && ops > 0; --ops) Op(from, level, values);
  }

  void Op(StringRef& from, int64_t level, Values& values) {
    Number(from);  // Its name.
    const uint8_t has = Fixed(from, 1);
    SkipNumbers(from, 1 + std::popcount<uint8_t>(has & (mask::kHasAttrs | mask::kHasProperties)));
    const uint64_t results = has & mask::kHasResults ? Count(from) : 0;
    SkipNumbers(from, results);
    for (uint64_t left = has & mask::kHasOperands ? Count(from) : 0; ok() && left > 0; --left) {
      const uint64_t operand = Number(from);
      Require(operand < values.uses.size());
      if (ok()) ++values.uses[operand].count;
    }
    if (has & mask::kHasSuccessors) SkipNumbers(from, Count(from));
    Define(from, results, (has & mask::kHasUseListOrders) && version_ >= encoding::kUseListOrdering,
           values);
    if (!(has & mask::kHasInlineRegions)) return;
    if (level >= limits::kNesting) Refuse(TooDeep());
    bool is_isolated = false;
    uint64_t regions = Count(from, &is_isolated);
    const bool is_apart = regions > 0 && is_isolated && version_ >= encoding::kLazyLoading;
    StringRef apart = is_apart ? Section(from) : "";
    for (Values own; ok() && regions > 0; --regions)
      Region(is_apart ? apart : from, level + 1, is_isolated ? own : values);
  }

  StringRef bytes_;
  uint64_t version_ = 0;
  int64_t ops_ = 0;
  uint64_t values_ = 0;  // Each takes a byte or more.
  std::vector<StringRef> dialects_;
  std::vector<Entry> entries_[2];  // By whether they are types.
  std::optional<std::string> complaint_;
};

}  // namespace

std::optional<std::string> ScreenBytecode(StringRef bytes) { return BytecodeScreen(bytes).Run(); }

}  // namespace modelc::stablehlo
