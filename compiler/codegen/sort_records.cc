#include "compiler/codegen/sort_records.h"

#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/loops.h"
#include "compiler/constants.h"
#include "compiler/sort_order.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

constexpr int kWordBits = 32;

// An unsigned integer of the same width, with the same order.
Val Encoded(Val key) {
  if (key.dtype == DType::kBool || IsUnsigned(key.dtype)) return key;
  const Val bits = Bitcast(key, UnsignedLike(key.dtype));
  const uint64_t sign = uint64_t{1} << (key.bits() - 1);
  if (!IsFloat(key.dtype)) return bits ^ sign;
  const Val number = Widen(key);
  return Select(IsNan(number), -1, Select(number < 0, ~bits, bits | sign));
}

// Cuts keys into pieces of at most a word. `add` learns whether each joins the word before it.
void ForEachPiece(llvm::ArrayRef<int> key_bits,
                  llvm::function_ref<void(size_t key, int shift, int bits, bool joins)> add) {
  int used = kWordBits;
  for (auto [key, all] : llvm::enumerate(key_bits)) {
    const int bits = std::min(all, kWordBits);
    for (int shift = all - bits; shift >= 0; shift -= bits) {
      const bool joins = used + bits <= kWordBits;
      used = joins ? used + bits : bits;
      add(key, shift, bits, joins);
    }
  }
}

Val IsLexicographicallyLess(llvm::ArrayRef<Val> a, llvm::ArrayRef<Val> b) {
  Val less = a.back() < b.back();
  for (size_t i = a.size() - 1; i-- > 0;) less = (a[i] < b[i]) | (Equal(a[i], b[i]) & less);
  return less;
}

Vals WithoutPosition(const Vals& record) { return {record.begin(), record.end() - 1}; }

}  // namespace

SortRecords::SortRecords(graph::SortOp sort)
    : length_(graph::SizesOf(sort.getKeys()[0])[sort.getDim()]),
      comparator_(&sort.getComparator()) {
  const llvm::SmallVector<OrderedKey> keys = OrderedKeysOf(sort);
  if (keys.empty()) {
    for (const mlir::Value operand : sort.getKeys()) fields_.push_back(DTypeOf(operand));
    fields_.push_back(DType::kI32);
    return;
  }
  keys_ = std::make_unique<mlir::Region>();
  mlir::IRMapping copies;
  comparator_->cloneInto(keys_.get(), copies);
  llvm::SmallVector<mlir::Value> yielded;
  llvm::SmallVector<int> key_bits;
  for (const OrderedKey& key : keys) {
    yielded.push_back(copies.lookup(key.value));
    descending_.push_back(key.descending);
    key_bits.push_back(Val{.dtype = DTypeOf(key.value)}.bits());
  }
  keys_->front().back().setOperands(yielded);
  ForEachPiece(key_bits, [&](size_t, int, int bits, bool joins) {
    if (!joins) word_bits_.push_back(0);
    word_bits_.back() += bits;
  });
  fields_.assign(word_bits_.size(), DType::kU32);
  fields_.back() = DType::kU64;
}

SortRecords::SortRecords(Size length, int bits)
    : length_(length), word_bits_({bits}), fields_({DType::kU64}) {}

int64_t SortRecords::bytes() const {
  int64_t bytes = 0;
  for (const DType field : fields_) bytes += SizeOf(field);
  return bytes;
}

Vals SortRecords::WordsOf(const Vals& element) const {
  if (!keys_) return element;
  Vals keys = EmitCombiner(*keys_, element, element), words;
  llvm::SmallVector<int> key_bits;
  for (auto [key, descending] : llvm::zip(keys, descending_)) {
    key = descending ? ~Encoded(key) : Encoded(key);
    key_bits.push_back(key.bits());
  }
  ForEachPiece(key_bits, [&](size_t key, int shift, int bits, bool joins) {
    const Val piece = Cast(shift > 0 ? keys[key] >> shift : keys[key], DType::kU32);
    words.push_back(joins ? (words.pop_back_val() << bits) | piece : piece);
  });
  return words;
}

Vals SortRecords::Make(const Vals& element, Val position) const {
  Vals record = has_words() ? WordsOf(element) : element;
  record.push_back(has_words() ? Pack(record.pop_back_val(), position)
                               : Cast(position, DType::kI32));
  int lanes = 1;
  for (const Val field : record) lanes = std::max(lanes, field.lanes());
  for (Val& field : record) field = Splat(field, lanes);
  return record;
}

Vals SortRecords::Padding(KernelBuilder& builder, int lanes) const {
  Vals record;
  for (const DType field : fields_)
    record.push_back(has_words() ? builder.Integer(-1, field) : builder.Zero(field));
  if (!has_words()) record.back() = builder.Emit(length_, DType::kI32);
  for (Val& field : record) field = Splat(field, lanes);
  return record;
}

Val SortRecords::PositionOf(const Vals& record) const { return Cast(record.back(), DType::kI32); }

Val SortRecords::Precedes(const Vals& a, const Vals& b) const {
  if (has_words()) return IsLexicographicallyLess(a, b);
  // Only if the later element is strictly before the earlier do they change places.
  const Val is_earlier = a.back() < b.back();
  const Vals later = SelectEach(is_earlier, b, a), earlier = SelectEach(is_earlier, a, b);
  return (Overtakes(WithoutPosition(later), earlier) & (later.back() < length_)) ^ is_earlier;
}

Val SortRecords::Overtakes(const Vals& element, const Vals& record) const {
  if (!has_words()) return EmitCombiner(*comparator_, element, WithoutPosition(record))[0];
  Vals words = record;
  words.back() = WordIn(record.back());
  return IsLexicographicallyLess(WordsOf(element), words);
}

std::pair<Vals, Vals> SortRecords::InOrder(const Vals& a, const Vals& b) const {
  if (fields_.size() == 1) return {{Min(a[0], b[0])}, {Max(a[0], b[0])}};
  const Val stay = Precedes(a, b);
  return {SelectEach(stay, a, b), SelectEach(stay, b, a)};
}

Val SortRecords::Pack(Val word, Val position) {
  return (Cast(word, DType::kU64) << kWordBits) | Cast(Cast(position, DType::kU32), DType::kU64);
}

Val SortRecords::WordIn(Val field) { return Cast(field >> kWordBits, DType::kU32); }

llvm::SmallVector<RadixPass> RadixPasses(const SortRecords& records, int digit_bits) {
  llvm::SmallVector<RadixPass> passes;
  for (int word = static_cast<int>(records.word_bits().size()) - 1; word >= 0; --word) {
    const int bits = records.word_bits()[word], count = llvm::divideCeilSigned(bits, digit_bits);
    for (int pass = 0; pass < count; ++pass) {
      const int shift = pass * bits / count, end = (pass + 1) * bits / count;
      passes.push_back({word, shift, end - shift, shift == 0, end == bits});
    }
  }
  return passes;
}

RecordArray RecordArray::From(Val index) const {
  return {llvm::map_to_vector<2>(
      fields, [&](const Pointer& field) { return index.builder->Advance(field, index); })};
}

Vals RecordArray::Load(Val index, int lanes) const {
  return llvm::map_to_vector<2>(
      From(index).fields, [&](const Pointer& field) { return index.builder->Load(field, lanes); });
}

void RecordArray::Store(Val index, const Vals& record) const {
  const RecordArray place = From(index);
  for (auto [field, value] : llvm::zip_equal(place.fields, record))
    index.builder->Store(field, value);
}

}  // namespace modelc
