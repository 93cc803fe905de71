// Folders remove ops that change nothing, and shorten chains of ops that only move elements.
// Computing constants needs the interpreter, so the simplify pass does that.

#include "dialects/graph/ops.h"
#include "llvm/ADT/APFloat.h"

namespace modelc::graph {
namespace {

using mlir::OpFoldResult;

bool AllEqual(ShapeRef values, int64_t expected) {
  return llvm::all_of(values, [&](int64_t value) { return value == expected; });
}

bool IsIdentity(ShapeRef dims) { return dims == ShapeRef(Sequence(0, std::ssize(dims))); }

// The first operand, if it can stand for the result.
OpFoldResult InputIf(mlir::Operation* op, bool unchanged) {
  const mlir::Value input = op->getOperand(0);
  return unchanged && input.getType() == op->getResult(0).getType() ? input : nullptr;
}

// Makes `op` read what `producer` reads.
OpFoldResult Bypass(mlir::Operation* op, mlir::Operation* producer) {
  op->setOperand(0, producer->getOperand(0));
  return op->getResult(0);
}

// Whether `to` holds every value of `from` exactly.
bool IsLossless(mlir::Type from, mlir::Type to) {
  if (from.isInteger(1)) return true;
  if (auto wide = mlir::dyn_cast<mlir::FloatType>(to)) {
    auto narrow = mlir::dyn_cast<mlir::FloatType>(from);
    return narrow ? narrow.getWidth() < wide.getWidth()
                  : from.getIntOrFloatBitWidth() <= wide.getFPMantissaWidth();
  }
  return from.isInteger() && from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth() &&
         (from.isUnsignedInteger() || !to.isUnsignedInteger());
}

}  // namespace

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult SizeOp::fold(FoldAdaptor) {
  if (getSize().is_open()) return nullptr;
  return mlir::DenseElementsAttr::get(getType(), getSize().fixed());
}

OpFoldResult SelectOp::fold(FoldAdaptor adaptor) {
  if (getOnTrue() == getOnFalse()) return getOnTrue();
  if (auto condition = mlir::dyn_cast_or_null<mlir::SplatElementsAttr>(adaptor.getCondition())) {
    return condition.getSplatValue<bool>() ? getOnTrue() : getOnFalse();
  }
  return nullptr;
}

OpFoldResult ConvertOp::fold(FoldAdaptor) {
  if (OpFoldResult input = InputIf(*this, true)) return input;
  auto first = getInput().getDefiningOp<ConvertOp>();
  if (!first) return nullptr;
  const mlir::Type from = ElementOf(first.getInput()), via = ElementOf(first);
  // To an integer, a float saturates where an integer would wrap.
  const bool changes_rule = !from.isFloat() && via.isFloat() && !IsFloat(*this);
  const bool fits = from == ElementOf(*this) || IsLossless(from, ElementOf(*this));
  return IsLossless(from, via) && (!changes_rule || fits) ? Bypass(*this, first) : nullptr;
}

OpFoldResult BitcastOp::fold(FoldAdaptor) {
  if (OpFoldResult input = InputIf(*this, true)) return input;
  auto first = getInput().getDefiningOp<BitcastOp>();
  return first ? Bypass(*this, first) : nullptr;
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  if (OpFoldResult input = InputIf(*this, IsIdentity(getDims()))) return input;
  auto first = getInput().getDefiningOp<BroadcastOp>();
  if (!first) return nullptr;
  setDims(Pick(getDims(), first.getDims()));
  return Bypass(*this, first);
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (OpFoldResult input = InputIf(*this, true)) return input;
  auto first = getInput().getDefiningOp<ReshapeOp>();
  return first ? Bypass(*this, first) : nullptr;
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (OpFoldResult input = InputIf(*this, IsIdentity(getPermutation()))) return input;
  auto first = getInput().getDefiningOp<TransposeOp>();
  if (!first) return nullptr;
  setPermutation(Pick(first.getPermutation(), getPermutation()));
  return Bypass(*this, first);
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  if (OpFoldResult input = InputIf(*this, AllEqual(getStrides(), 1))) return input;
  auto first = getInput().getDefiningOp<SliceOp>();
  if (!first || ElementCount(*this) == 0) return nullptr;
  Sizes starts;
  Shape strides;
  for (int64_t dim = 0; dim < RankOf(*this); ++dim) {
    starts.push_back(first.getStarts()[dim] + getStarts()[dim] * first.getStrides()[dim]);
    strides.push_back(SizesOf(*this)[dim] == 1 ? 1 : getStrides()[dim] * first.getStrides()[dim]);
  }
  setStarts(starts);
  setStrides(strides);
  return Bypass(*this, first);
}

OpFoldResult RelayoutOp::fold(FoldAdaptor) {
  if (OpFoldResult input = InputIf(*this, true)) return input;
  auto first = getInput().getDefiningOp<RelayoutOp>();
  return first ? Bypass(*this, first) : nullptr;
}

OpFoldResult PadOp::fold(FoldAdaptor) { return InputIf(*this, true); }

OpFoldResult ConcatOp::fold(FoldAdaptor) { return InputIf(*this, true); }

}  // namespace modelc::graph
