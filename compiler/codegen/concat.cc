#include "compiler/codegen/concat.h"

#include "compiler/constants.h"

namespace modelc {

Val EmitConcat(IndexEmitter& indices, graph::ConcatOp concat, PointRef point,
               llvm::function_ref<Val(mlir::Value, PointRef)> evaluate) {
  KernelBuilder& builder = indices.builder();
  const size_t dim = concat.getDim();
  const Index& index = point[dim];
  Sizes starts = {0};
  for (mlir::Value input : concat.getInputs())
    starts.push_back(starts.back() + graph::SizesOf(input)[dim]);
  // The lanes of a vector lie from `least` to `greatest`, so it may need both halves of a search.
  Index least = index, greatest = index;
  if (!HasOpenSizes(index)) {
    const auto hull = index.Hull([](const Atom* atom) { return atom->lanes > 1; });
    least = hull.first;
    greatest = least + (hull.second - 1);
  } else if (const std::optional<Index> first = index.ConsecutiveFrom()) {
    least = *first;
    greatest = least + (index.lanes() - 1);
  }
  auto beside = [&](const Index& position, Size boundary) {
    return indices.Emit(position, indices.TypeForBoth(position, boundary));
  };

  auto test_each = [&](size_t first, size_t end, Vals result) {
    Point inner(point);
    for (size_t input = first; input < end; ++input) {
      result = indices.IfInRange(index - starts[input], starts[input + 1] - starts[input], result,
                                 [&](const Index& within) {
                                   inner[dim] = within;
                                   return Vals{evaluate(concat.getInputs()[input], inner)};
                                 });
    }
    return result;
  };
  // Fills in the lanes that come from the inputs from `first` up to `end`.
  auto search = [&](auto& self, size_t first, size_t end, Vals result) -> Vals {
    if (end - first <= kFewConcatInputs) return test_each(first, end, result);
    const size_t middle = (first + end) / 2;
    const Size boundary = starts[middle];
    auto lower = [&] { return self(self, first, middle, result); };
    auto upper = [&] { return self(self, middle, end, result); };
    if (SurelyLess(index.max(), boundary)) return lower();
    if (SurelyAtMost(boundary, index.min())) return upper();
    if (index.lanes() == 1) return builder.If(beside(index, boundary) < boundary, lower, upper);
    result = SurelyLess(least.max(), boundary)
                 ? lower()
                 : builder.If(Any(beside(least, boundary) < boundary), lower, result);
    return SurelyAtMost(boundary, greatest.min())
               ? upper()
               : builder.If(Any(beside(greatest, boundary) >= boundary), upper, result);
  };
  return search(search, 0, concat->getNumOperands(),
                {builder.Zero(DTypeOf(concat), LanesOf(point))})[0];
}

}  // namespace modelc
