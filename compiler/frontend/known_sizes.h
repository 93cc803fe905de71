// Follows the arithmetic that exporters write on shapes, element by element, to Sizes.
//
// With x of [batch, tokens, 384], this shape comes out as [batch·tokens, 12, 32]:
//
//   Concat(Shape(x)[0] * Shape(x)[1], 12, Shape(x)[2] / 12)
//
// An element that depends on data is an *unknown*: a symbol that exists only here. Sums and
// products of unknowns are followed too, so that (start + 4) - start is 4. Only when a size is
// needed in a type does Define() make the program compute it.

#ifndef MODELC_COMPILER_FRONTEND_KNOWN_SIZES_H_
#define MODELC_COMPILER_FRONTEND_KNOWN_SIZES_H_

#include <map>
#include <vector>

#include "compiler/frontend/known_values.h"
#include "compiler/frontend/size_arithmetic.h"

namespace modelc {

class KnownSizes {
 public:
  explicit KnownSizes(KnownValues& values) : values_(values) {}

  // The elements of a list of integers or bools, whose own shape is fixed. It builds nothing.
  Sizes Follow(mlir::Value value);
  static bool HasUnknowns(Size size);

  // The same size without unknowns. They become computed symbols, or else numbers if they depend
  // only on inputs that were given, which are then specialised.
  Size Define(Size size, graph::Builder& builder);
  // The same for a size that must not be negative.
  Size DefineCount(Size size, graph::Builder& builder);
  // DefineCount of each element.
  Sizes Counts(mlir::Value value, graph::Builder& builder);
  // Only specialises, so some unknowns may be left.
  Size Specialise(Size size, graph::Builder& builder);

  // Notes that a tensor has this size. It is then not negative, even if it is `height - 2`.
  void AddDimension(Size size, graph::Builder& builder) { AddCount(size, BlockOf(builder)); }
  bool IsCount(Size size, graph::Builder& builder) const { return IsCount(size, BlockOf(builder)); }
  // A tensor's size as an i64 scalar.
  mlir::Value Dimension(Size size, graph::Builder& builder);

  // Whether the value has been followed, and to some open size.
  bool HoldsOpenSizes(mlir::Value value) const;
  // A constant if every element is fixed, a graph.size if the only one is open, or else `value`.
  mlir::Value Simplified(mlir::Value value, graph::Builder& builder);

 private:
  // A float that cannot be followed has no fraction.
  using Element = std::optional<Fraction>;
  using Elements = std::vector<Element>;

  struct Followed {
    Elements elements;
    bool is_constant = false;
  };

  struct Place {
    mlir::Value value;
    int64_t index;
  };

  // A size that holds within a block, and within the loops and branches there.
  struct InBlock {
    Size size;
    mlir::Block* block;
  };

  static mlir::Block* BlockOf(graph::Builder& builder) { return builder.op_builder().getBlock(); }
  void AddCount(Size size, mlir::Block* block);
  bool IsCount(Size size, mlir::Block* block) const;

  const Elements& ElementsOf(mlir::Value value);
  // These need the operands to have been followed.
  Followed Compute(mlir::Value value);
  Elements ComputeMoved(mlir::Operation* op);
  Elements ComputeElementwise(mlir::Operation* op);
  Element Divided(const FloorDivision& division, int64_t index, mlir::Block* block) const;
  Elements ComputeReduced(graph::ReduceOp op);
  Element Apply(mlir::Operation* op, llvm::ArrayRef<Element> operands, mlir::Block* block);

  // For an element that lies within these bounds, and within those of its type.
  Element Unknown(Place place, int64_t least = INT64_MIN, int64_t most = INT64_MAX);
  // An unknown in place of what is missing, may wrap, or is too much to follow.
  Element Settled(Element element, Place place, bool is_linear);

  // Builds the arithmetic of a size with unknowns.
  mlir::Value Emit(Size size, graph::Builder& builder) const;
  mlir::Value Emit(const SizeFactor& factor, graph::Builder& builder) const;
  Size SymbolFor(Size count, graph::Builder& builder);
  // Specialises. If one unknown is left and is a count, it gets a symbol of its own, so that all
  // the sizes that are made of it stay related.
  Size WithCountDefined(Size size, graph::Builder& builder);

  KnownValues& values_;
  llvm::DenseMap<mlir::Value, Followed> followed_;
  std::vector<Place> unknowns_;  // The first has the number -1, and so on down.
  std::vector<InBlock> counts_;
  std::map<int64_t, std::vector<InBlock>> symbols_;  // By the encoded size that they stand for.
};

}  // namespace modelc

#endif  // MODELC_COMPILER_FRONTEND_KNOWN_SIZES_H_
