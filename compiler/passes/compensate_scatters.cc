// graph-compensate-scatters: keeps a scatter that adds many updates to one place from drifting.
//
// Which updates meet is known only at run time, so their sum cannot be cut into blocks. Instead,
// f16 and bf16 are summed in f32, and where very many may meet, the sum is Kahan's: a second tensor
// holds how much each place's last addition rounded up, and the next update there makes up for it.
// A target may have cheaper ways: its kernel counts the terms of wide rows and sums them in blocks,
// and narrow ones are summed in f64. A table of f64 costs more than a few updates do, so for those
// the program first looks whether any might meet often.
//
// All take a pass over the whole operand. A few rows of a large table are updated in place, so
// that the time does not depend on the table's size, and each of their additions rounds. With open
// sizes, a branch decides that in each run.

#include <cmath>

#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/scatter_runs.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::Builder;
using mlir::Value;
using mlir::ValueRange;
using Values = Builder::Values;

// Counting a row's terms costs about as much as adding one element.
constexpr int64_t kNarrowestCountedRow = 8;

enum class Remedy : uint8_t { kNone, kKahan, kCounting, kF64 };

Remedy RemedyFor(graph::ScatterOp scatter, const ScatterRuns& runs, const Costs& costs) {
  if (runs.serial.size.most() <= kLongestWholeSum) return Remedy::kNone;
  if (!costs.scatters_count_terms) return Remedy::kKahan;
  if (runs.row_width.least() >= kNarrowestCountedRow && !runs.has_sliding_windows)
    return Remedy::kCounting;
  auto is_f64 = [](Value result) { return graph::ElementOf(result).isF64(); };
  return llvm::any_of(scatter.getResults(), is_f64) ? Remedy::kKahan : Remedy::kF64;
}

// 1 if a pass over the operand adds at most a small multiple to the updates' work, and otherwise 0.
Size IsDense(graph::ScatterOp scatter) {
  constexpr int64_t kMultiple = 4;
  return IfLess(kMultiple * graph::ElementCount(scatter.getUpdates()[0]),
                graph::ElementCount(scatter.getInputs()[0]), 0, 1);
}

// The same, except that an operand of zeros has to be filled in anyway.
Size CanAffordAPass(graph::ScatterOp scatter) {
  return SplatOf(scatter.getInputs()[0]) ? 1 : IsDense(scatter);
}

// The first half of `state` are sums, and the second half their excesses.
Values AddCompensated(Builder& builder, ValueRange state, ValueRange updates) {
  const size_t count = state.size() / 2;
  Values next(state.size());
  for (size_t i = 0; i < count; ++i) {
    const Value corrected = builder.Sub(updates[i], state[count + i]);
    next[i] = builder.Add(state[i], corrected);
    const Value excess = builder.Sub(builder.Sub(next[i], state[i]), corrected);
    // An infinite sum has a NaN for its excess, which must not reach it.
    const Value is_finite =
        builder.Compare(graph::Predicate::kLt, builder.Unary<graph::AbsOp>(excess), INFINITY);
    next[count + i] = builder.Select(is_finite, excess, builder.SplatLike(0, excess));
  }
  return next;
}

Values AddUpdates(graph::ScatterOp scatter, Remedy remedy, Builder& builder) {
  mlir::OpBuilder& op_builder = builder.op_builder();
  auto widen = [&](Value value) {
    return remedy == Remedy::kF64 ? builder.Convert(value, op_builder.getF64Type())
                                  : builder.Widen(value);
  };
  Values inputs, updates;
  for (auto [input, update] : llvm::zip(scatter.getInputs(), scatter.getUpdates())) {
    inputs.push_back(widen(input));
    updates.push_back(widen(update));
  }
  for (size_t i = 0; remedy == Remedy::kKahan && i < scatter.getNumResults(); ++i) {
    // Each input of a scatter has updates, but those of the excesses are not read.
    inputs.push_back(builder.SplatLike(0, inputs[i]));
    updates.push_back(Value(updates[i]));
  }
  auto add = [&](ValueRange old, ValueRange fresh) {
    if (remedy == Remedy::kKahan) return AddCompensated(builder, old, fresh);
    Values sums;
    for (auto [sum, update] : llvm::zip(old, fresh)) sums.push_back(builder.Add(sum, update));
    return sums;
  };
  const Values sums = builder.Scatter(inputs, updates, scatter.getIndices(), scatter.getIndexed(),
                                      scatter.getWindow(), add);
  if (remedy == Remedy::kCounting)
    sums[0].getDefiningOp()->setAttr(kCountsTermsAttribute, op_builder.getUnitAttr());
  Values results;
  for (auto [result, sum] : llvm::zip(scatter.getResults(), sums))
    results.push_back(builder.Convert(sum, graph::ElementOf(result)));
  return results;
}

// Updates that go to one place have the same low bits in their first index. So a small table of
// counts, by those bits, shows if no place gets many.
Value MayMeetOften(graph::ScatterOp scatter, Builder& builder) {
  constexpr int64_t kUpdatesPerCount = 64;
  const mlir::Type i32 = builder.op_builder().getI32Type();
  const Value index = builder.Convert(scatter.getIndices()[0], i32);
  const int64_t size = llvm::PowerOf2Ceil(graph::CountOf(index) / kUpdatesPerCount);
  auto add = [&](ValueRange old, ValueRange one) { return Values{builder.Add(old[0], one[0])}; };
  const Value counts = builder.Scatter(builder.Splat(0, i32, size), builder.SplatLike(1, index),
                                       builder.And(index, builder.IntegerLike(size - 1, index)), 0,
                                       graph::kNoDim, add)[0];
  return builder.Compare(graph::Predicate::kGt, builder.Reduce<graph::MaxOp>(counts, 0),
                         kLongestWholeSum);
}

// Gives whether it has made a branch that should update the operand in place.
bool Compensate(graph::ScatterOp scatter, const Costs& costs) {
  const Size affords_pass = CanAffordAPass(scatter);
  if (!IsFloatSum(scatter.getCombiner()) || affords_pass == 0 ||
      graph::TypeOf(scatter.getResult(0)).getEncoding()) {
    return false;
  }
  const ScatterRuns runs(scatter);
  const Remedy remedy = RemedyFor(scatter, runs, costs);
  const bool is_narrow = graph::ElementBytes(graph::ElementOf(scatter.getResult(0))) < 4;
  if (remedy == Remedy::kNone && !(is_narrow && runs.serial.size.most() > 1)) return false;

  mlir::OpBuilder op_builder(scatter);
  Builder builder(op_builder, scatter.getLoc());
  const bool is_sparse = remedy == Remedy::kF64 && IsDense(scatter) == 0 &&
                         !runs.has_sliding_windows && runs.serial.size.is_fixed() &&
                         runs.serial.size == graph::ElementCount(scatter.getUpdates()[0]);
  if (affords_pass.is_open()) {
    const Value index = SizeAs(builder, affords_pass, op_builder.getI32Type());
    scatter.replaceAllUsesWith(builder.Case(index, 2, [&](size_t affords) {
      return affords ? AddUpdates(scatter, remedy, builder)
                     : Values(op_builder.clone(*scatter)->getResults());
    }));
  } else if (is_sparse) {
    const Value needs_remedy =
        builder.Convert(MayMeetOften(scatter, builder), op_builder.getI32Type());
    scatter.replaceAllUsesWith(builder.Case(needs_remedy, 2, [&](size_t needs) {
      return AddUpdates(scatter, needs ? remedy : Remedy::kNone, builder);
    }));
  } else {
    scatter.replaceAllUsesWith(AddUpdates(scatter, remedy, builder));
  }
  scatter.erase();
  return affords_pass.is_open();
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const Costs& costs) {
  bool has_branches = false;
  function.walk([&](graph::ScatterOp scatter) { has_branches |= Compensate(scatter, costs); });
  return has_branches ? ThreadBranches().run(function) : mlir::success();
}

}  // namespace

Pass CompensateScatters(const Costs& costs) {
  return {"graph-compensate-scatters", "Keeps the sums of a scatter from drifting",
          [costs](mlir::func::FuncOp function) { return RunOn(function, costs); }};
}

}  // namespace modelc
