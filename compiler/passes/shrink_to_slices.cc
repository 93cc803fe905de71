// graph-shrink-to-slices: computes only the part of an op that slices read.
//
// Ops are visited from last to first. One whose users are all slices shrinks to the window that
// covers them, and slices its operands in turn, which may then shrink too:
//
//   slice(tanh(x · w), last row)  →  tanh(slice(x · w, last row))  →  tanh(slice(x, last row) · w)
//
// An op that has any other user stays whole, so nothing is ever computed twice.

#include "compiler/passes/estimates.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/windows.h"
#include "dialects/graph/builder.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

using graph::ElementCount;
using graph::Shape;
using mlir::Operation;
using mlir::Value;

// An op that would keep more of its elements than this stays whole. It would save little, and might
// lose the round sizes that suit vectors and tiles.
constexpr double kLargestShare = 0.75;

double ShareOf(const Window& window, Value value) {
  return static_cast<double>(LargeValueOf(graph::Product(SizesOf(window)))) /
         std::max<int64_t>(LargeCountOf(value), 1);
}

// Whether the slice could stand where its input is made: its symbols are known there, and its
// requires have been checked.
bool IsValidAtInput(graph::SliceOp slice) {
  const Sizes used = graph::SymbolsUsedBy(slice);
  Sizes known;
  for (const Size size : graph::SizesOf(slice.getInput())) size.AddSymbolsTo(known);
  auto is_known = [&](Size symbol) {
    return symbol.AsSymbol()->number == 0 || llvm::is_contained(known, symbol);
  };
  return used.empty() ||
         (slice->getBlock() == slice.getInput().getParentBlock() && llvm::all_of(used, is_known));
}

// The window that covers the op's users, if it has some and they are all slices.
std::optional<Window> WantedWindow(Operation* op) {
  auto is_plain = [](Value value) {
    return ElementCount(value) != 0 && !graph::TypeOf(value).getEncoding();
  };
  std::optional<Window> wanted;
  for (Operation* user : op->getUsers()) {
    auto slice = mlir::dyn_cast<graph::SliceOp>(user);
    if (!slice || !is_plain(slice) || !is_plain(slice.getInput()) || !IsValidAtInput(slice))
      return std::nullopt;
    wanted = wanted ? Cover(*wanted, WindowOf(slice), graph::SizesOf(slice.getInput()))
                    : WindowOf(slice);
  }
  return llvm::all_of(op->getOperands(), is_plain) ? wanted : std::nullopt;
}

// A slice is free for most ops, which are fused with it. A dot reads its operands from memory, so
// a kernel may have to copy their windows first.
bool PaysForCopies(graph::DotOp dot, const OpWindows& windows, const Costs& costs) {
  double gain = (1 - ShareOf(windows.result, dot)) *
                (CostOfArithmetic(dot, costs) + BytesOf(dot) * costs.per_byte);
  for (auto [operand, window] : llvm::zip(dot->getOperands(), windows.operands)) {
    const double share = ShareOf(window, operand), pass = BytesOf(operand) * costs.per_byte;
    gain += (1 - share) * pass;
    const bool folds = operand.getDefiningOp<graph::ConstantOp>() &&
                       llvm::none_of(window, std::mem_fn(&Range::is_open));
    if (share < 1 && !folds) gain -= 2 * share * pass + CostOfLaunch(costs);
  }
  return gain > 0;
}

// Replaces a slice whose input has shrunk to this window with one that takes the same elements.
void Redirect(graph::SliceOp slice, const Window& window) {
  Sizes starts;
  Shape strides;
  for (auto [range, start, stride, size] :
       llvm::zip(window, slice.getStarts(), slice.getStrides(), graph::SizesOf(slice))) {
    starts.push_back((start - range.start) / range.stride);
    strides.push_back(size == 1 ? 1 : stride / range.stride);
  }
  mlir::OpBuilder op_builder(slice);
  graph::Builder builder(op_builder, slice.getLoc());
  slice.replaceAllUsesWith(builder.Slice(slice.getInput(), starts, graph::SizesOf(slice), strides));
  slice.erase();
}

class Shrinker {
 public:
  explicit Shrinker(const Costs& costs) : costs_(costs) {}

  // Whether anything shrank.
  bool Run(mlir::Block& block) {
    bool changed = false;
    for (Operation* op = &block.back(); op != nullptr; op = op->getPrevNode()) {
      changed |= TryToShrink(op);
    }
    return changed;
  }

 private:
  bool TryToShrink(Operation* op) {
    const std::optional<Window> wanted = WantedWindow(op);
    const std::optional<OpWindows> windows = wanted ? WindowsFor(op, *wanted) : std::nullopt;
    if (!windows || ShareOf(windows->result, op->getResult(0)) > kLargestShare) return false;
    if (auto dot = mlir::dyn_cast<graph::DotOp>(op); dot && !PaysForCopies(dot, *windows, costs_))
      return false;

    const auto slices = llvm::to_vector(op->getUsers());
    for (auto [operand, window] : llvm::zip(op->getOpOperands(), windows->operands)) {
      const Value whole = operand.get();
      operand.set(Part(whole, window, op));
      // The new slice has folded with this one, which must not keep its input whole.
      if (whole.use_empty() && whole.getDefiningOp<graph::SliceOp>())
        whole.getDefiningOp()->erase();
    }
    for (Value result : op->getResults())
      result.setType(graph::WithSizes(graph::TypeOf(result), SizesOf(windows->result)));
    for (Operation* slice : slices) Redirect(mlir::cast<graph::SliceOp>(slice), windows->result);
    return true;
  }

  // A slice of `value` just before `user`. Users that want the same window share it.
  Value Part(Value value, const Window& window, Operation* user) {
    if (window == WholeWindow(graph::SizesOf(value))) return value;
    auto& [latest_window, latest] = latest_parts_[value];
    if (latest && latest_window == window) {
      latest.getDefiningOp()->moveBefore(user);
      return latest;
    }
    Sizes starts;
    Shape strides;
    for (const Range& range : window) {
      starts.push_back(range.start);
      strides.push_back(range.stride);
    }
    mlir::OpBuilder op_builder(user);
    latest_window = window;
    latest =
        graph::Builder(op_builder, user->getLoc()).Slice(value, starts, SizesOf(window), strides);
    return latest;
  }

  const Costs& costs_;
  llvm::DenseMap<Value, std::pair<Window, Value>> latest_parts_;
};

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const Costs& costs) {
  bool changed = false;
  graph::ForEachBlock(function.front(),
                      [&](mlir::Block& block) { changed |= Shrinker(costs).Run(block); });
  return changed ? ApplyRewrites(function) : mlir::success();
}

}  // namespace

Pass ShrinkToSlices(const Costs& costs) {
  return {"graph-shrink-to-slices", "Computes only what slices read",
          [costs](mlir::func::FuncOp function) { return RunOn(function, costs); }};
}

}  // namespace modelc
