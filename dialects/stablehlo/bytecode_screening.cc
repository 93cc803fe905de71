// Screens MLIR bytecode. It follows the format just far enough to see every count, how ops nest,
// how often each value is used, and which attributes and types refer to which.
//
// A file is a magic number, a version, the name of its producer, and then sections:
//
//   strings      all the names in the file
//   dialects     for each, the index of its name among the strings
//   offsets      for each attribute and type, its dialect and its size in bytes
//   attributes   the bytes of those attributes and types, one after the other
//   IR           the ops, as one block
//
// An attribute or a type is an *entry*, and refers to other entries by their indices. So a few
// bytes can say that array 0 holds array 0, which MLIR follows for ever, or that each of 40 tuples
// holds the one before it twice, which makes 2^40 types when it is *spelled out* in a message.
// Screening refuses both. It builds nothing, and leaves whatever else is wrong for MLIR to report.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dialects/assertion.h"
#include "dialects/stablehlo/screening.h"
#include "mlir/Bytecode/Encoding.h"

namespace modelc::stablehlo {
namespace {

using llvm::StringRef;
namespace encoding = mlir::bytecode;
namespace mask = encoding::OpEncodingMask;
namespace section = encoding::Section;

// The first reason to refuse the file, if one has been found.
class Verdict {
 public:
  bool ok() const { return !reason_; }
  const std::optional<std::string>& reason() const { return reason_; }

  void Refuse(const std::string& reason) {
    if (ok()) reason_ = reason;
  }
  void Require(bool holds) {
    if (!holds) Refuse("the bytecode is cut short or damaged");
  }

 private:
  std::optional<std::string> reason_;
};

// A number whose lowest bit is a flag, taken apart.
struct Flagged {
  uint64_t value;
  bool flag;
};

// Takes from the front of some of the file's bytes, and refuses the file rather than go past their
// end. Once the file is refused, every read gives zero or nothing. So a caller need only check the
// verdict before it uses a number as an index, and in a loop.
class Cursor {
 public:
  Cursor(StringRef bytes, Verdict& verdict) : rest_(bytes), verdict_(&verdict) {}

  StringRef rest() const { return rest_; }

  StringRef Bytes(uint64_t size) {
    verdict_->Require(size <= rest_.size());
    if (!verdict_->ok()) return "";
    const StringRef taken = rest_.take_front(size);
    rest_ = rest_.drop_front(size);
    return taken;
  }

  uint8_t Byte() { return LittleEndian(1); }

  // An integer of 1 to 9 bytes. The trailing zeros of the first byte count the bytes that follow,
  // and the bits above its lowest 1 start the value. So 0x0b is 5, and 0x02 0x02 is 128.
  uint64_t Number() {
    const uint8_t first = Byte();
    const int more = std::countr_zero(first);
    if (more == 8) return LittleEndian(8);
    return (LittleEndian(more) << 8 | first) >> (more + 1);
  }
  Flagged FlaggedNumber() {
    const uint64_t number = Number();
    return {number >> 1, (number & 1) != 0};
  }
  void SkipNumbers(uint64_t count) {
    for (uint64_t i = 0; verdict_->ok() && i < count; ++i) Number();
  }

  // How many things follow. Each takes at least a byte, so there cannot be more than there are
  // bytes left. This is what keeps MLIR from reserving memory for a count that is made up.
  uint64_t Count() { return CheckCount(Number()); }
  Flagged FlaggedCount() {
    const Flagged count = FlaggedNumber();
    return {CheckCount(count.value), count.flag};
  }

  // A section's header has its kind, its size, and perhaps an alignment. Gives its contents.
  StringRef Section() {
    const bool is_aligned = (Byte() & kSectionIsAligned) != 0;
    const uint64_t size = Number();
    const uint64_t alignment = is_aligned ? Number() : 1;
    verdict_->Require(std::has_single_bit(alignment));
    // As in MLIR's reader, the padding aligns the address in memory, not the offset in the file.
    const uint64_t padding = -reinterpret_cast<uintptr_t>(rest_.data()) & (alignment - 1);
    Bytes(padding);
    return Bytes(size);
  }
  // The kind of the section that comes next, without taking anything.
  size_t PeekSectionKind() const {
    return static_cast<uint8_t>(rest_.front()) & ~kSectionIsAligned;
  }

 private:
  // The bit of a section's first byte that says an alignment follows. The others are its kind.
  static constexpr unsigned kSectionIsAligned = 0x80;

  uint64_t LittleEndian(size_t size) {
    MODELC_ASSERT(size <= sizeof(uint64_t) && "the bytes fit the number");
    uint64_t number = 0;
    llvm::copy(Bytes(size), reinterpret_cast<char*>(&number));
    return number;
  }

  uint64_t CheckCount(uint64_t count) {
    verdict_->Require(count <= rest_.size());
    return verdict_->ok() ? count : 0;
  }

  StringRef rest_;
  Verdict* verdict_;
};

// The strings and the dialects.

// A count, then the sizes from the last string to the first, then the strings. Each ends with a
// zero, which its size includes.
std::vector<StringRef> ReadStrings(StringRef bytes, Verdict& verdict) {
  Cursor from(bytes, verdict);
  std::vector<uint64_t> sizes(from.Count());
  for (uint64_t& size : llvm::reverse(sizes)) size = from.Number();
  std::vector<StringRef> strings;
  for (const uint64_t size : sizes) {
    verdict.Require(size > 0);
    const StringRef with_zero = from.Bytes(size);
    if (!verdict.ok()) break;
    strings.push_back(with_zero.drop_back());
  }
  return strings;
}

// Gives the names of the dialects.
std::vector<StringRef> ReadDialects(StringRef bytes, llvm::ArrayRef<StringRef> strings,
                                    uint64_t version, Verdict& verdict) {
  Cursor from(bytes, verdict);
  std::vector<StringRef> dialects(from.Count());
  for (StringRef& dialect : dialects) {
    // The flag says that a section with the dialect's own version follows.
    const Flagged name = version >= encoding::kDialectVersioning ? from.FlaggedNumber()
                                                                 : Flagged{from.Number(), false};
    verdict.Require(name.value < strings.size());
    if (!verdict.ok()) break;
    dialect = strings[name.value];
    if (name.flag) from.Section();
  }
  // The number of op names, for which MLIR reserves memory.
  if (version >= encoding::kElideUnknownBlockArgLocation) from.Count();
  return dialects;
}

// The attributes and the types.

enum EntryKind : uint8_t { kAttribute, kType };

// The fields of one sort of entry, at least as far as the last that refers to another entry. They
// follow its code, which is the number that it starts with. Each letter is one field:
//
//   a   an attribute               A   a list of attributes
//   t   a type                     T   a list of types
//   n   a number                   N   a list of numbers
//   o   an optional attribute      D   a list of pairs of attributes
//
// A string is a number: its index among the strings. A list starts with its count.
struct Layout {
  StringRef dialect;
  EntryKind kind;
  uint64_t code;
  StringRef fields;
};

// An entry that is not listed is taken to refer to no other. So whatever MLIR, bytecode.cc or
// sdy.cc follows a reference from needs a row here.
constexpr Layout kLayouts[] = {
    {"builtin", kAttribute, 0, "A"},     // Array.
    {"builtin", kAttribute, 1, "D"},     // Dictionary.
    {"builtin", kAttribute, 3, "nt"},    // String with a type.
    {"builtin", kAttribute, 4, "a"},     // Flat symbol reference.
    {"builtin", kAttribute, 5, "aA"},    // Nested symbol reference.
    {"builtin", kAttribute, 6, "t"},     // Type.
    {"builtin", kAttribute, 8, "t"},     // Integer.
    {"builtin", kAttribute, 9, "t"},     // Float.
    {"builtin", kAttribute, 10, "aa"},   // Location of a call.
    {"builtin", kAttribute, 11, "a"},    // Location in a file.
    {"builtin", kAttribute, 12, "A"},    // Fused location.
    {"builtin", kAttribute, 13, "Aa"},   // Fused location with metadata.
    {"builtin", kAttribute, 14, "aa"},   // Named location.
    {"builtin", kAttribute, 16, "t"},    // Elements in a resource.
    {"builtin", kAttribute, 17, "t"},    // Dense array.
    {"builtin", kAttribute, 18, "t"},    // Dense numbers.
    {"builtin", kAttribute, 19, "t"},    // Dense strings.
    {"builtin", kAttribute, 20, "taa"},  // Sparse elements.
    {"builtin", kAttribute, 21, "a"},    // Distinct attribute.
    {"builtin", kAttribute, 22, "aN"},   // Range in a file.

    {"builtin", kType, 2, "TT"},     // Function.
    {"builtin", kType, 9, "t"},      // Complex.
    {"builtin", kType, 10, "Nta"},   // Memref.
    {"builtin", kType, 11, "aNta"},  // Memref with a memory space.
    {"builtin", kType, 13, "Nt"},    // Tensor.
    {"builtin", kType, 14, "aNt"},   // Tensor with an encoding.
    {"builtin", kType, 15, "T"},     // Tuple.
    {"builtin", kType, 16, "t"},     // Unranked memref.
    {"builtin", kType, 17, "at"},    // Unranked memref with a memory space.
    {"builtin", kType, 18, "t"},     // Unranked tensor.
    {"builtin", kType, 19, "Nt"},    // Vector.
    {"builtin", kType, 20, "NNt"},   // Scalable vector.

    {"vhlo", kAttribute, 1, "A"},      // Array.
    {"vhlo", kAttribute, 6, "D"},      // Dictionary.
    {"vhlo", kAttribute, 8, "t"},      // Float.
    {"vhlo", kAttribute, 9, "t"},      // Integer.
    {"vhlo", kAttribute, 15, "t"},     // Tensor.
    {"vhlo", kAttribute, 17, "t"},     // Type.
    {"vhlo", kAttribute, 20, "nnna"},  // Accuracy of a result.
    {"vhlo", kAttribute, 22, "aA"},    // Reference to an axis. Its flag reads as a count of 0 or 1.
    {"vhlo", kAttribute, 23, "aa"},    // Replica groups as axes of a mesh.
    {"vhlo", kAttribute, 24, "a"},     // Axis of a mesh.
    {"vhlo", kAttribute, 25, "ao"},    // Mesh.

    {"vhlo", kType, 1, "t"},     // Complex.
    {"vhlo", kType, 8, "TT"},    // Function.
    {"vhlo", kType, 20, "Nt"},   // Tensor.
    {"vhlo", kType, 21, "aNt"},  // Tensor with an encoding.
    {"vhlo", kType, 23, "T"},    // Tuple.

    {"sdy", kAttribute, 0, "A"},    // Manual axes.
    {"sdy", kAttribute, 2, "AN"},   // Mesh.
    {"sdy", kAttribute, 4, "no"},   // Reference to an axis.
    {"sdy", kAttribute, 5, "A"},    // Sharding of a dimension.
    {"sdy", kAttribute, 6, "aA"},   // Sharding of a tensor.
    {"sdy", kAttribute, 7, "A"},    // Shardings of several values.
    {"sdy", kAttribute, 15, "aA"},  // Sharding of a tensor, with unreduced axes.
    {"sdy", kAttribute, 16, "A"},   // Several of those.
};

bool IsLocation(const Layout& layout) {
  return layout.dialect == "builtin" && layout.kind == kAttribute && layout.code >= 10 &&
         layout.code <= 14;
}

struct Entry {
  EntryKind kind;
  StringRef dialect;
  StringRef bytes;
  bool is_text;  // Whether the bytes are MLIR's text for it, rather than a code and fields.

  // These two include all that it refers to. The depth is 0 until it has been measured.
  int64_t depth = 0;
  int64_t spelled_out_bytes = 0;
};

// By EntryKind, and then by the index that others refer to it by.
using Entries = std::array<std::vector<Entry>, 2>;

// `offsets` has the number of attributes and of types, and then the sizes of both, in groups. A
// group is a dialect, a count, and that many sizes.
Entries ReadEntries(StringRef offsets, StringRef contents, llvm::ArrayRef<StringRef> dialects,
                    Verdict& verdict) {
  Cursor from(offsets, verdict);
  Cursor content(contents, verdict);
  const uint64_t attributes = from.Count();
  const uint64_t types = from.Count();
  Entries entries;
  for (const EntryKind kind : {kAttribute, kType}) {
    const uint64_t total = kind == kAttribute ? attributes : types;
    while (verdict.ok() && entries[kind].size() < total) {
      const uint64_t dialect = from.Number();
      verdict.Require(dialect < dialects.size());
      const uint64_t count = from.Count();
      for (uint64_t i = 0; verdict.ok() && i < count; ++i) {
        const Flagged size = from.FlaggedNumber();
        entries[kind].push_back({.kind = kind,
                                 .dialect = dialects[dialect],
                                 .bytes = content.Bytes(size.value),
                                 .is_text = !size.flag});
      }
    }
    verdict.Require(entries[kind].size() == total);
  }
  return entries;
}

// Null if the entry refers to no other.
const Layout* FindLayout(const Entry& entry, uint64_t code) {
  for (const Layout& layout : kLayouts) {
    if (layout.code == code && layout.kind == entry.kind && layout.dialect == entry.dialect)
      return &layout;
  }
  return nullptr;
}

// How many numbers make up a field. It takes the count of a list.
uint64_t FieldLength(char field, Cursor& from) {
  if (field == 'D') return 2 * from.Count();
  const bool is_list = field == 'A' || field == 'T' || field == 'N';
  return is_list ? from.Count() : 1;
}

// Finds the depth and the spelled-out size of an entry, which was reached through `level` others.
// An entry has no depth until all its parts have one, so a cycle shows as nesting without end.
void Measure(Entry& entry, int64_t level, Entries& entries, int64_t file_bytes, Verdict& verdict) {
  if (level + entry.depth > limits::kNesting) verdict.Refuse(TooDeep());
  if (!verdict.ok() || entry.depth > 0) return;

  Cursor from(entry.bytes, verdict);
  const Layout* layout = nullptr;
  if (!entry.is_text) {
    layout = FindLayout(entry, from.Number());
  } else if (const std::optional<std::string> reason = ScreenText(entry.bytes)) {
    verdict.Refuse(*reason);
  }

  int64_t deepest_part = 0;
  int64_t spelled_out_bytes = entry.bytes.size();
  for (const char field : layout ? layout->fields : StringRef()) {
    const uint64_t length = FieldLength(field, from);
    if (field == 'n' || field == 'N') {
      from.SkipNumbers(length);
      continue;
    }
    std::vector<Entry>& table = entries[field == 't' || field == 'T' ? kType : kAttribute];
    for (uint64_t i = 0; i < length; ++i) {
      // The flag of an optional attribute says whether it is there.
      const Flagged index = field == 'o' ? from.FlaggedNumber() : Flagged{from.Number(), true};
      if (!index.flag) continue;
      verdict.Require(index.value < table.size());
      if (!verdict.ok()) return;
      Entry& part = table[index.value];
      Measure(part, level + 1, entries, file_bytes, verdict);
      deepest_part = std::max(deepest_part, part.depth);
      // Locations share their parts, and are never spelled out.
      if (!IsLocation(*layout)) spelled_out_bytes += part.spelled_out_bytes;
      // The limit is on what repetition adds, since one constant may be as large as the file.
      if (spelled_out_bytes > file_bytes + limits::kSpelledOutBytes)
        verdict.Refuse(TooLongSpelledOut());
    }
  }
  entry.depth = deepest_part + 1;
  entry.spelled_out_bytes = spelled_out_bytes;
}

// The ops.

// A file may give the order of a value's uses, as a list of their positions. MLIR applies it
// without checking that the value has so many uses.
struct Uses {
  uint64_t count = 0;
  uint64_t highest_position = 0;
};

// The values that an op can refer to: those of its region and of the regions around it, as far as
// one that is isolated from above. A region reserves numbers for all its values when it starts.
struct Scope {
  std::vector<Uses> values;
  uint64_t next_value = 0;  // The number of the next to be defined.
};

// Walks the IR section. A `level` is the number of regions around what is being read.
class OpScreen {
 public:
  OpScreen(uint64_t version, uint64_t file_bytes, Verdict& verdict)
      : version_(version), file_bytes_(file_bytes), verdict_(verdict) {}

  void Block(Cursor& from, int64_t level, Scope& scope) {
    const auto [ops, has_arguments] = from.FlaggedCount();
    if (has_arguments) {
      verdict_.Require(level > 0);  // The outermost block has no region to number them in.
      BlockArguments(from, scope);
    }
    total_ops_ += ops;
    if (total_ops_ > limits::kOps) verdict_.Refuse(TooManyOps());
    for (uint64_t i = 0; verdict_.ok() && i < ops; ++i) Op(from, level, scope);
  }

 private:
  void BlockArguments(Cursor& from, Scope& scope) {
    const uint64_t count = from.Count();
    for (uint64_t i = 0; verdict_.ok() && i < count; ++i) {
      const Flagged type = from.FlaggedNumber();
      const bool has_location = type.flag || version_ < encoding::kElideUnknownBlockArgLocation;
      if (has_location) from.Number();
    }
    const bool has_use_orders = version_ >= encoding::kUseListOrdering && from.Byte() != 0;
    DefineValues(from, count, has_use_orders, scope);
  }

  void Op(Cursor& from, int64_t level, Scope& scope) {
    from.Number();  // Its name.
    const uint8_t parts = from.Byte();
    from.Number();  // Its location.
    if (parts & mask::kHasAttrs) from.Number();
    if (parts & mask::kHasProperties) from.Number();
    const uint64_t results = (parts & mask::kHasResults) ? from.Count() : 0;
    from.SkipNumbers(results);  // Their types.
    if (parts & mask::kHasOperands) Operands(from, scope);
    if (parts & mask::kHasSuccessors) from.SkipNumbers(from.Count());
    const bool has_use_orders =
        (parts & mask::kHasUseListOrders) && version_ >= encoding::kUseListOrdering;
    DefineValues(from, results, has_use_orders, scope);
    if (parts & mask::kHasInlineRegions) Regions(from, level, scope);
  }

  void Operands(Cursor& from, Scope& scope) {
    const uint64_t count = from.Count();
    for (uint64_t i = 0; verdict_.ok() && i < count; ++i) {
      const uint64_t value = from.Number();
      verdict_.Require(value < scope.values.size());
      if (verdict_.ok()) ++scope.values[value].count;
    }
  }

  // Numbers the results of an op or the arguments of a block, and reads the orders of their uses.
  void DefineValues(Cursor& from, uint64_t count, bool has_use_orders, Scope& scope) {
    const uint64_t first = scope.next_value;
    scope.next_value += count;
    verdict_.Require(scope.next_value <= scope.values.size());
    if (!has_use_orders) return;
    // With a single value, the file says neither how many have an order nor which.
    const uint64_t orders = count > 1 ? from.Count() : 1;
    for (uint64_t order = 0; verdict_.ok() && order < orders; ++order) {
      const uint64_t index = count > 1 ? from.Number() : 0;
      verdict_.Require(index < count);
      // The flag says that the positions come in pairs, which makes no difference to their range.
      const uint64_t positions = from.FlaggedCount().value;
      for (uint64_t i = 0; verdict_.ok() && i < positions; ++i) {
        Uses& uses = scope.values[first + index];
        uses.highest_position = std::max(uses.highest_position, from.Number());
      }
    }
  }

  // All the regions of an op that is at `level`.
  void Regions(Cursor& from, int64_t level, Scope& outer) {
    if (level >= limits::kNesting) verdict_.Refuse(TooDeep());
    const auto [count, is_isolated] = from.FlaggedCount();
    // Isolated regions number their values afresh. They also lie in a section of their own, so that
    // a reader can put them off.
    Scope isolated;
    const bool has_section = count > 0 && is_isolated && version_ >= encoding::kLazyLoading;
    Cursor own_section(has_section ? from.Section() : StringRef(), verdict_);
    for (uint64_t i = 0; verdict_.ok() && i < count; ++i)
      Region(has_section ? own_section : from, level + 1, is_isolated ? isolated : outer);
  }

  void Region(Cursor& from, int64_t level, Scope& scope) {
    const uint64_t blocks = from.Count();
    if (blocks == 0) return;
    // Each value takes at least a byte. Counting over the whole file keeps nested regions from each
    // claiming the same bytes.
    const uint64_t values = from.Count();
    total_values_ += values;
    verdict_.Require(total_values_ <= file_bytes_);
    if (!verdict_.ok()) return;

    const uint64_t first = scope.values.size();
    const uint64_t outer_next_value = scope.next_value;
    scope.values.resize(first + values);
    scope.next_value = first;
    for (uint64_t i = 0; verdict_.ok() && i < blocks; ++i) Block(from, level, scope);
    MODELC_ASSERT(scope.values.size() == first + values && "inner regions give their numbers back");

    // Only now have all the uses of these values been seen.
    for (const Uses& uses : llvm::drop_begin(scope.values, first))
      verdict_.Require(uses.highest_position == 0 || uses.highest_position < uses.count);
    scope.values.resize(first);
    scope.next_value = outer_next_value;
  }

  const uint64_t version_;
  const uint64_t file_bytes_;
  Verdict& verdict_;
  int64_t total_ops_ = 0;
  uint64_t total_values_ = 0;
};

// By kind. One that the file lacks is empty.
using Sections = std::array<StringRef, section::kNumSections>;

Sections ReadSections(Cursor& from, Verdict& verdict) {
  Sections sections;
  while (verdict.ok() && !from.rest().empty()) {
    const size_t kind = from.PeekSectionKind();
    verdict.Require(kind < sections.size());
    if (verdict.ok()) sections[kind] = from.Section();
  }
  return sections;
}

}  // namespace

std::optional<std::string> ScreenBytecode(StringRef bytes) {
  Verdict verdict;
  Cursor file(bytes.drop_front(kBytecodeMagic.size()), verdict);
  const uint64_t version = file.Number();
  if (version > encoding::kVersion) return std::nullopt;  // MLIR refuses it.
  const StringRef producer = file.rest().take_until([](char c) { return c == 0; });
  file.Bytes(producer.size() + 1);
  const Sections sections = ReadSections(file, verdict);

  // Of the properties, only their count needs checking.
  if (!sections[section::kProperties].empty())
    Cursor(sections[section::kProperties], verdict).Count();

  const std::vector<StringRef> strings = ReadStrings(sections[section::kString], verdict);
  const std::vector<StringRef> dialects =
      ReadDialects(sections[section::kDialect], strings, version, verdict);
  Entries entries = ReadEntries(sections[section::kAttrTypeOffset], sections[section::kAttrType],
                                dialects, verdict);
  for (std::vector<Entry>& table : entries) {
    for (Entry& entry : table) Measure(entry, /*level=*/0, entries, std::ssize(bytes), verdict);
  }

  Cursor ops(sections[section::kIR], verdict);
  Scope no_values;
  OpScreen(version, bytes.size(), verdict).Block(ops, /*level=*/0, no_values);
  return verdict.reason();
}

}  // namespace modelc::stablehlo
