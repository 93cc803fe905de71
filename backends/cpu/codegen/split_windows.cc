#include "backends/cpu/codegen/split_windows.h"

#include "dialects/graph/builder.h"

namespace modelc::cpu {
namespace {

using graph::ReduceWindowOp;
using graph::Shape;

// Storing an element between the stages and loading it again costs as much as this many taps.
constexpr double kTapsPerStore = 16;
// A longer first stage would itself be worth splitting.
constexpr int64_t kMostTaps = 64;

// A first stage, which combines runs of `taps` neighbouring taps along one dimension.
struct Stage {
  size_t dim;
  int64_t taps;
};

// The stage that leaves the least work, if that is less than the whole window takes.
std::optional<Stage> BestFirstStage(ReduceWindowOp reduce) {
  const Shape input = graph::TypicalShapeOf(reduce.getInputs()[0]);
  const double whole = static_cast<double>(graph::TypicalCountOf(reduce.getResult(0))) *
                       graph::BoundedProduct(reduce.getWindow());
  double least = whole;
  std::optional<Stage> best;
  for (auto [dim, window] : llvm::enumerate(reduce.getWindow())) {
    Shape padded(input);
    padded[dim] += reduce.getLow()[dim] + reduce.getHigh()[dim];
    const double stored = graph::BoundedProduct(padded);
    for (int64_t taps = 2; taps <= std::min(window, kMostTaps); ++taps) {
      const double cost = stored * (taps + kTapsPerStore) + whole / taps;
      if (window % taps != 0 || cost >= least) continue;
      least = cost;
      best = {dim, taps};
    }
  }
  return best;
}

// Puts the stage before `reduce`, which becomes the rest.
void SplitOff(ReduceWindowOp reduce, Stage stage) {
  const Shape zeros(reduce.getWindow().size(), 0), ones(zeros.size(), 1);
  auto with = [&](graph::ShapeRef values, int64_t value) {
    Shape changed(values);
    changed[stage.dim] = value;
    return changed;
  };
  auto first = mlir::cast<ReduceWindowOp>(mlir::OpBuilder(reduce).clone(*reduce));
  first.setWindow(with(ones, stage.taps));
  first.setStrides(ones);
  first.setLow(with(zeros, reduce.getLow()[stage.dim]));
  first.setHigh(with(zeros, reduce.getHigh()[stage.dim]));
  const Sizes shape = *first.inferShape();
  for (mlir::Value result : first.getResults())
    result.setType(graph::WithSizes(graph::TypeOf(result), shape));

  const int64_t rest = reduce.getWindow()[stage.dim] / stage.taps;
  const int64_t dilation = rest > 1 ? reduce.getDilations()[stage.dim] * stage.taps : 1;
  reduce.getInputsMutable().assign(first.getResults());
  reduce.setWindow(with(reduce.getWindow(), rest));
  reduce.setDilations(with(reduce.getDilations(), dilation));
  reduce.setLow(with(reduce.getLow(), 0));
  reduce.setHigh(with(reduce.getHigh(), 0));
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  function.walk([](ReduceWindowOp reduce) {
    while (const std::optional<Stage> stage = BestFirstStage(reduce)) SplitOff(reduce, *stage);
  });
  return mlir::success();
}

}  // namespace

Pass SplitWindows() {
  return {"cpu-split-windows", "Takes large, overlapping windows in stages", RunOn};
}

}  // namespace modelc::cpu
