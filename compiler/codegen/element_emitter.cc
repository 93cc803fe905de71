#include "compiler/codegen/element_emitter.h"

#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/concat.h"
#include "compiler/codegen/taps.h"
#include "compiler/constants.h"
#include "llvm/ADT/TypeSwitch.h"

namespace modelc {

using graph::SizesOf;
using mlir::Value;

Val ElementEmitter::Evaluate(Value value, PointRef point) {
  if (auto found = provided_.find(value); found != provided_.end()) return found->second;
  mlir::Operation* op = value.getDefiningOp();
  if (op && IsMove(op)) return Evaluate(op->getOperand(0), MovedFrom(op, point));
  Access access{value, Point(point)};
  if (auto found = known_.find(access); found != known_.end()) return found->second;

  const KernelBuilder::Hoist hoist(builder_, indices_.ScopeOf(point, floor_));
  if (op == nullptr) return known_[access] = Load(access);
  for (auto [result, computed] : llvm::zip_equal(op->getResults(), Compute(op, point))) {
    known_[{result, access.point}] = computed;
  }
  return known_[access];
}

Vals ElementEmitter::EvaluateAll(mlir::ValueRange values, PointRef point, int lanes) {
  return llvm::map_to_vector<2>(values, [&](Value v) { return Splat(Evaluate(v, point), lanes); });
}

Vals ElementEmitter::Compute(mlir::Operation* op, PointRef point) {
  return llvm::TypeSwitch<mlir::Operation*, Vals>(op)
      .Case([&](graph::Elementwise elementwise) {
        return Vals{EmitElementwise(elementwise, EvaluateAll(op->getOperands(), point, 1))};
      })
      .Case([&](graph::ConstantOp constant) { return Vals{builder_.Constant(*SplatOf(constant))}; })
      .Case([&](graph::IotaOp iota) {
        const Index& index = point[iota.getDim()];
        const DType counter = index.max().most() <= INT32_MAX ? DType::kI32 : DType::kI64;
        return Vals{Convert(indices_.Emit(index, counter), DTypeOf(iota))};
      })
      .Case([&](graph::SizeOp size) { return Vals{builder_.Emit(size.getSize())}; })
      .Case([&](graph::ReduceOp reduce) { return Reduce(reduce, point); })
      .Case<graph::PadOp, graph::ConcatOp, graph::GatherOp, graph::ReduceWindowOp, graph::ConvOp>(
          [&](auto typed) { return Compute(typed, point); })
      .DefaultUnreachable("any other op has an emitter of its own");
}

Vals ElementEmitter::Compute(graph::PadOp pad, PointRef point) {
  const Vals outside = EvaluateAll(pad.getValue(), {}, LanesOf(point));
  Point inner(point.size());
  auto from_dim = [&](auto& self, size_t dim) -> Vals {
    if (dim == point.size()) return {Evaluate(pad.getInput(), inner)};
    auto enter = [&](const Index& index) {
      inner[dim] = index;
      return self(self, dim + 1);
    };
    const Size size = SizesOf(pad.getInput())[dim];
    // Algebra may not show that a partial vector is in range.
    if (size == SizesOf(pad)[dim] && HasOpenSizes(point[dim])) return enter(point[dim]);
    return indices_.IfInRange(point[dim] - pad.getLow()[dim], size, outside, enter);
  };
  return {Splat(from_dim(from_dim, 0)[0], outside[0].lanes())};
}

Vals ElementEmitter::Compute(graph::ConcatOp concat, PointRef point) {
  return {EmitConcat(indices_, concat, point,
                     [&](Value input, PointRef inner) { return Evaluate(input, inner); })};
}

Vals ElementEmitter::Compute(graph::GatherOp gather, PointRef point) {
  const SizesRef whole = SizesOf(gather.getInput());
  const Sizes window = graph::WindowSizes(gather.getWindow(), SizesOf(gather));
  Point inner = WindowPoint(gather.getWindow(), point);
  for (auto [dim, starts] : llvm::zip(gather.getIndexed(), gather.getIndices())) {
    inner[dim] = inner[dim] + BindStart(Evaluate(starts, point), whole[dim] - window[dim] + 1);
  }
  return {Evaluate(gather.getInput(), inner)};
}

ElementEmitter::Update ElementEmitter::PlaceUpdate(graph::ScatterOp scatter, PointRef point) {
  const SizesRef whole = SizesOf(scatter.getResult(0));
  const Sizes window = graph::WindowSizes(scatter.getWindow(), SizesOf(scatter.getUpdates()[0]));
  Update update{WindowPoint(scatter.getWindow(), point), builder_.Integer(1, DType::kBool)};
  for (auto [dim, starts] : llvm::zip(scatter.getIndexed(), scatter.getIndices())) {
    const Val start = Evaluate(starts, point);
    const Size choices = whole[dim] - window[dim] + 1;
    update.fits = update.fits & (Bitcast(Cast(start, DType::kI64), DType::kU64) < choices);
    update.place[dim] = update.place[dim] + BindStart(start, choices);
  }
  return update;
}

Val ElementEmitter::Precedes(graph::SortOp sort, PointRef row, Val a, Val b) {
  const Size length = SizesOf(sort.getKeys()[0])[sort.getDim()];
  auto keys_at = [&](Val position) {
    Point point(row);
    point[sort.getDim()] = indices_.BindClamped(position, length);
    return EvaluateAll(sort.getKeys(), point, 1);
  };
  // Only if the later position is strictly before the earlier do they change places.
  const Val later = Max(a, b);
  const Vals first = keys_at(later), second = keys_at(Min(a, b));
  return (EmitCombiner(sort.getComparator(), first, second)[0] & (later < length)) ^ (a < b);
}

Index ElementEmitter::BindStart(Val start, Size choices) {
  // Where nothing is looked up, there may be no choice, and then nothing may be loaded.
  if (choices.least() < 1) return indices_.BindClamped(start, choices);
  const KernelBuilder::Hoist hoist(builder_, start.value.getParentBlock());
  return indices_.BindClamped(start, choices);
}

Vals ElementEmitter::Compute(graph::ReduceWindowOp reduce, PointRef point) {
  Point tap(point.size()), input(point.size());
  const Accumulator accumulator(reduce.getCombiner(), graph::BoundedProduct(reduce.getWindow()));
  const Vals start = accumulator.Start(EvaluateAll(reduce.getInits(), {}, LanesOf(point)));
  auto add = [&](const Vals& sums) {
    return accumulator.Add(sums, EvaluateAll(reduce.getInputs(), input, 1));
  };
  return accumulator.Finish(ForEachTap(indices_, reduce, reduce.getWindow(),
                                       SizesOf(reduce.getInputs()[0]), point, tap, input, start,
                                       add));
}

Vals ElementEmitter::Compute(graph::ConvOp conv, PointRef point) {
  const SizesRef kernel = SizesOf(conv.getKernel());
  Point weight(point.size()), pixel(point);
  weight[0] = point[1];
  pixel[1] = point[1] / (kernel[0] / conv.getGroups());
  const bool is_long =
      graph::IsFloat(conv) && graph::Product(kernel.drop_front(2)).most() > kSumBlock;
  auto accumulate = [&](const Vals& sums) {
    const Val input = Widen(Evaluate(conv.getInput(), pixel));
    const Val factor = Widen(Evaluate(conv.getKernel(), weight));
    return is_long ? AddCompensated(sums, input * factor) : Vals{Fma(input, factor, sums[0])};
  };
  const Vals zeros(is_long ? 2 : 1, builder_.Zero(ComputeType(DTypeOf(conv)), LanesOf(point)));
  const Vals sums =
      ForEachTap(indices_, conv, point.size(), point, weight, pixel, zeros, accumulate);
  return {Convert(sums[0], DTypeOf(conv))};
}

}  // namespace modelc
