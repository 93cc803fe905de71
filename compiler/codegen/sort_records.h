// What a sort moves around: a *record* of each element, which has its position and what decides its
// place. Ties go by position, so every method that sorts records is stable.
//
// If the comparator is an order of keys (see sort_order.h), the keys are encoded as unsigned
// *words* of up to 32 bits. The last word and the position share one u64, so that the usual record,
// of a single word, is a single integer. For any other comparator, a record has the sort's
// operands.

#ifndef MODELC_COMPILER_CODEGEN_SORT_RECORDS_H_
#define MODELC_COMPILER_CODEGEN_SORT_RECORDS_H_

#include <memory>
#include <utility>

#include "compiler/codegen/kernel_builder.h"
#include "dialects/graph/ops.h"

namespace modelc {

// Each function works on scalars, or on the lanes of vectors.
class SortRecords {
 public:
  explicit SortRecords(graph::SortOp sort);
  // For rows of `length` elements that are each one u32, which is less than 2^bits.
  SortRecords(Size length, int bits);

  bool has_words() const { return !word_bits_.empty(); }
  // How many low bits of each word count, from the most significant word on.
  llvm::ArrayRef<int> word_bits() const { return word_bits_; }
  llvm::ArrayRef<DType> fields() const { return fields_; }
  int64_t bytes() const;

  // `element` has a value of each of the sort's operands.
  Vals WordsOf(const Vals& element) const;
  Vals Make(const Vals& element, Val position) const;
  // It comes after every element's record, whatever the comparator answers.
  Vals Padding(KernelBuilder& builder, int lanes = 1) const;
  // As an i32. Only the last field is read.
  Val PositionOf(const Vals& record) const;

  // For two positions, it gives the opposite for `b` and `a`, whatever the comparator answers.
  Val Precedes(const Vals& a, const Vals& b) const;
  // The same for an element that is known to lie after the record's, which costs less.
  Val Overtakes(const Vals& element, const Vals& record) const;
  // The two, in order.
  std::pair<Vals, Vals> InOrder(const Vals& a, const Vals& b) const;

  // The last field of a record with words, and the word in it.
  static Val Pack(Val word, Val position);
  static Val WordIn(Val field);

 private:
  Size length_;
  mlir::Region* comparator_ = nullptr;
  // A copy of the comparator that yields the keys, and whether each is descending.
  std::unique_ptr<mlir::Region> keys_;
  llvm::SmallVector<bool> descending_;
  llvm::SmallVector<int> word_bits_;
  llvm::SmallVector<DType> fields_;
};

// One pass of a radix sort, which orders records by some bits of one word.
struct RadixPass {
  int64_t digits() const { return int64_t{1} << bits; }
  Val DigitOf(Val of_word) const { return (of_word >> shift) & (digits() - 1); }

  int word, shift, bits;
  bool starts_word, ends_word;
};

// From the least significant digit on, each with at most `digit_bits`.
llvm::SmallVector<RadixPass> RadixPasses(const SortRecords& records, int digit_bits);

// Records in memory, with an array for each field.
struct RecordArray {
  RecordArray From(Val index) const;
  Vals Load(Val index, int lanes = 1) const;
  void Store(Val index, const Vals& record) const;

  llvm::SmallVector<Pointer, 2> fields;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_SORT_RECORDS_H_
