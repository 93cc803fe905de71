// One op while it is expanded, and the tables of expansions.
//
// As with the builder, the first error sticks, and later calls give harmless placeholders.
//
// Asking for an operand or an attribute counts as honouring it. An op that has any other is
// refused.

#ifndef MODELC_COMPILER_FRONTEND_STABLEHLO_OP_H_
#define MODELC_COMPILER_FRONTEND_STABLEHLO_OP_H_

#include <span>

#include "compiler/frontend/stablehlo/translator.h"
#include "compiler/frontend/unread.h"

namespace modelc::stablehlo {

using expand::Expr;
using expand::Tensor;
using graph::Join;
using graph::Sequence;
using graph::Shape;
using graph::ShapeRef;
using llvm::StringRef;
using mlir::Value;
using mlir::ValueRange;

class Op {
 public:
  Op(mlir::Operation* source, Translator& translator);

  bool ok() const { return builder.ok(); }
  size_t operand_count() const { return operands_.size(); }
  Tensor Operand(size_t index);
  Expr Real(size_t index);
  // Of `count` operands, or of all from `first` on.
  Values Parts(size_t first = 0, std::optional<size_t> count = std::nullopt);
  // The elements of an operand that decides a shape. They must be known now.
  Shape Known(size_t index);
  // The same where they may be open, also for any other value. Counts are never negative.
  Sizes Amounts(size_t index);
  Sizes Counts(size_t index);
  Sizes Counts(Value value);

  // As declared. The type of a complex result is that of its parts.
  Shape ResultShape(size_t index = 0);
  DType ResultDType(size_t index = 0);
  bool ResultIsComplex() const {
    return source->getNumResults() > 0 && PartCount(source->getResultTypes()[0]) == 2;
  }

  // Attributes. One that is missing, and has no fallback, is an error.
  mlir::Attribute Find(StringRef name);
  int64_t Int(StringRef name, std::optional<int64_t> fallback = std::nullopt);
  bool Bool(StringRef name) { return Int(name, 0) != 0; }
  // A bool that text writes as its name alone.
  bool Flag(StringRef name) {
    return mlir::isa_and_present<mlir::UnitAttr>(Find(name)) || Bool(name);
  }
  double Float(StringRef name, std::optional<double> fallback = std::nullopt);
  StringRef Text(StringRef name);
  // One of `cases`, of an enumeration.
  StringRef Choice(StringRef name, llvm::ArrayRef<StringRef> cases,
                   std::optional<StringRef> fallback = std::nullopt);
  // Flattened. Empty if it is missing.
  Shape Ints(StringRef name);
  // Exactly `count` integers from `least` up. If it is missing or empty, they are all `fallback`.
  Shape Each(StringRef name, size_t count, int64_t least,
             std::optional<int64_t> fallback = std::nullopt);
  // Dimensions of a tensor of `rank`, all different.
  int64_t Dim(StringRef name, int64_t rank, std::optional<int64_t> fallback = std::nullopt);
  Shape Dims(StringRef name, int64_t rank) { return CheckedDims(name, Ints(name), rank); }
  Shape CheckedDims(StringRef name, ShapeRef dims, int64_t rank);
  Shape CheckedList(StringRef name, ShapeRef values, size_t count, int64_t least);

  // The same for a list of sizes. The run checks the open ones.
  Sizes CheckedSizes(StringRef name, SizesRef sizes, size_t count, int64_t least);

  // A custom call's called computation counts as its region.
  mlir::Region& Region(size_t index = 0);
  // For a custom call that must have one. If not, that is an error.
  bool HasComputation();
  // Region `index` as a combiner, which takes the parts of its first half and then of its second.
  Values Combine(ValueRange first, ValueRange second, size_t index = 0);
  // The same for whole tensors of one shape, element by element.
  Values CombineEach(ValueRange first, ValueRange second);

  // For attributes and operands that cannot change the results, such as promises and hints.
  void Ignore(llvm::ArrayRef<StringRef> names);
  void IgnoreOperands(size_t first, std::optional<size_t> count = std::nullopt) {
    Parts(first, count);
  }
  // For an op that takes any number of regions.
  void AcceptRegions() { accepts_regions_ = true; }
  // Follows the expansion, which has used the first `regions`.
  void RefuseUnread(size_t regions);

  // These give no results, for the caller to return.
  Values Invalid(const llvm::Twine& message);
  Values Unsupported(const llvm::Twine& what);

  mlir::Operation* const source;
  Translator& translator;
  graph::Builder& builder;

 private:
  // Null after an error.
  Value ShapeList(Value value);
  mlir::RankedTensorType ResultType(size_t index);
  void AddAttribute(mlir::NamedAttribute attribute);
  void IgnoreCallingConvention();

  llvm::SmallVector<Values> operands_;
  llvm::SmallDenseMap<StringRef, mlir::Attribute, 8> attributes_;
  Unread unread_;
  bool accepts_regions_ = false;
};

struct Expansion {
  StringRef name;
  size_t least_operands;
  Values (*expand)(Op&);  // Gives the parts of all results.
  size_t regions = 0;
};

std::span<const Expansion> ElementwiseOps();
std::span<const Expansion> ShapeOps();
std::span<const Expansion> IndexingOps();
std::span<const Expansion> ReductionOps();
std::span<const Expansion> ContractionOps();
std::span<const Expansion> SolverOps();
std::span<const Expansion> ControlOps();
std::span<const Expansion> CollectiveOps();
std::span<const Expansion> ShardingOps();
std::span<const Expansion> EmbeddingOps();

// A custom call goes by "@" and its target. Null if modelc lacks the op.
const Expansion* FindExpansion(mlir::Operation* op);

// For messages: "stablehlo.add", or "the custom call @name".
std::string DisplayName(mlir::Operation* op);

// The function that the op is expanded to, or nothing.
StringRef CalleeOf(mlir::Operation* op);

// The only function that a custom call is given, as a combiner or a comparator, or nothing.
StringRef ComputationOf(mlir::Operation* op);

// Whether it is metadata that MLIR lets any pass drop, which a dialect's prefix shows.
bool IsDiscardable(StringRef attribute_name);

// Flattens a list of integers in any of its forms. False if the attribute is something else.
bool AppendIntegers(mlir::Attribute attribute, Shape& values);

// Puts `gaps[i]` copies of the scalar `value` between neighbours along dimension i.
Value Dilate(graph::Builder& builder, Value input, Value value, ShapeRef gaps);

}  // namespace modelc::stablehlo

#endif  // MODELC_COMPILER_FRONTEND_STABLEHLO_OP_H_
