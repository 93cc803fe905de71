#include "compiler/passes/bounds/padded_builder.h"

#include "dialects/graph/layout.h"
#include "llvm/Support/SaveAndRestore.h"

namespace modelc {
namespace {

using expand::Expr;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;

Sizes WithoutUnits(SizesRef sizes) {
  return llvm::filter_to_vector<6>(sizes, [](Size size) { return size != 1; });
}

// Whether a plain reshape of the padded tensor puts each real element in its place. It does if the
// padding follows all the real elements of each run, as it does from [n, 4] to [2·n, 2].
bool KeepsPlaces(SizesRef from, SizesRef to) {
  while (!from.empty() && !to.empty()) {
    const auto [taken, given] = graph::FirstRun(from, to);
    const SizesRef old_run = from.take_front(taken), new_run = to.take_front(given);
    if (old_run.drop_front().is_open() || new_run.drop_front().is_open() ||
        graph::Product(BoundsOf(old_run)) != graph::Product(BoundsOf(new_run))) {
      return false;
    }
    from = from.drop_front(taken);
    to = to.drop_front(given);
  }
  return from.empty() && to.empty();
}

}  // namespace

Shape BoundsOf(SizesRef sizes) {
  return llvm::map_to_vector<6>(sizes, [](Size size) { return std::max<int64_t>(size.most(), 0); });
}

void PaddedBuilder::Bind(Size symbol, Value scalar) {
  scalars_[symbol.terms()[0].factors[0]] = scalar;
}

Expr PaddedBuilder::Scalar(Size size) {
  const Expr zero{this, Splat(0, op_builder().getI64Type())};
  if (size.is_fixed()) return zero.Like(size.fixed());
  Expr sum = zero;
  for (const SizeTerm& term : size.terms()) {
    Expr product = zero.Like(term.coefficient);
    for (const SizeFactor* factor : term.factors) product = product * Scalar(*factor);
    sum = sum + product;
  }
  return sum;
}

Expr PaddedBuilder::Scalar(const SizeFactor& factor) {
  if (const Value known = scalars_.lookup(&factor)) return {this, known};
  if (factor.kind == SizeFactor::Kind::kSymbol) {
    Fail("the size " + Size(factor.symbol).ToString() + " is used before it is defined");
    return Scalar(0);
  }
  const Expr lhs = Scalar(factor.lhs), rhs = Scalar(factor.rhs);
  Expr result;
  if (factor.kind == SizeFactor::Kind::kQuotient) {
    const Expr divisor = expand::Max(rhs, 1);
    result = expand::Select(lhs < 0, lhs - divisor + 1, lhs) / divisor;
  } else {
    result =
        factor.kind == SizeFactor::Kind::kMinimum ? expand::Min(lhs, rhs) : expand::Max(lhs, rhs);
  }
  scalars_[&factor] = result;
  return result;
}

PaddedBuilder::Values PaddedBuilder::InRegion(llvm::function_ref<Values()> build) {
  const llvm::SaveAndRestore outer(scalars_);
  return build();
}

Expr PaddedBuilder::Places(ShapeRef shape, int64_t dim) {
  return expand::Iota(*this, DType::kI64, shape, dim);
}

Expr PaddedBuilder::IsReal(Value padded, SizesRef sizes, ShapeRef dims) {
  Expr is_real{this, Splat(1, op_builder().getI1Type(), ShapeOf(padded))};
  for (const int64_t dim : dims) {
    if (sizes[dim].is_open())
      is_real = is_real & (Places(ShapeOf(padded), dim) < Scalar(sizes[dim]));
  }
  return is_real;
}

Value PaddedBuilder::Masked(Value padded, SizesRef sizes, ShapeRef dims, Value filler) {
  if (!SizesRef(graph::Pick(sizes, dims)).is_open()) return padded;
  return Select(IsReal(padded, sizes, dims), padded, filler);
}

Value PaddedBuilder::Resized(Value padded, ShapeRef shape) {
  if (!ok() || ShapeOf(padded) == shape) return padded;
  Shape added;
  for (auto [have, want] : llvm::zip_equal(ShapeOf(padded), shape)) added.push_back(want - have);
  return Pad(padded, Splat(0, graph::ElementOf(padded)), Shape(shape.size(), 0), added);
}

Value PaddedBuilder::Strided(Value padded, int64_t dim, Size start, int64_t stride, int64_t count) {
  Shape shape(ShapeOf(padded));
  const int64_t length = std::exchange(shape[dim], count);
  if (count == 0 || graph::CountOf(padded) == 0) return Splat(0, graph::ElementOf(padded), shape);
  auto is_inside = [&](Size place) { return place.least() >= 0 && place.most() < length; };
  if (start.is_fixed() && is_inside(start) && is_inside(start + Size(count - 1) * stride))
    return SliceDim(padded, dim, start, count, stride);
  if (start == 0 && stride == 1) return Resized(padded, shape);
  Shape window = graph::Sequence(0, std::ssize(shape));
  window[dim] = graph::kNoDim;
  const Value places = Places(shape, dim) * stride + Scalar(start);
  return Gather(padded, places, dim, window);
}

Value PaddedBuilder::Rearranged(Value padded, SizesRef from, SizesRef to, ShapeRef shape) {
  const int64_t count = graph::CountOf(padded);
  if (count == 0) return Splat(0, graph::ElementOf(padded), shape);
  if (KeepsPlaces(WithoutUnits(from), WithoutUnits(to)))
    return Resized(Reshape(padded, BoundsOf(to)), shape);
  Expr number = Scalar(0).With(Splat(0, op_builder().getI64Type(), shape));
  for (auto [dim, size] : llvm::enumerate(to)) number = number * Scalar(size) + Places(shape, dim);
  Expr offset = number.Like(0);
  const Shape strides = graph::RowMajorStrides(ShapeOf(padded));
  for (int64_t dim = std::ssize(from) - 1; dim > 0; --dim) {
    const Expr size = expand::Max(Scalar(from[dim]), 1);
    offset = offset + number % size * strides[dim];
    number = number / size;
  }
  if (!from.empty()) offset = offset + number * strides[0];
  return Gather(Reshape(padded, count), offset.value, 0, graph::kNoDim);
}

}  // namespace modelc
