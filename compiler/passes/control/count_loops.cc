// graph-count-loops: makes a graph.for of each graph.while whose number of turns is known.
//
// The executor then counts the turns itself, and need not wait for a device to learn whether there
// is another. Every lax.scan is such a loop.

#include <ranges>

#include "compiler/passes/control/ports.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/symbols.h"
#include "runtime/artifact/format.h"

namespace modelc {
namespace {

// The first turn that the condition refuses, unless that is turn 0.
std::optional<int64_t> TurnsOf(graph::WhileOp loop) {
  mlir::Operation& decision = loop.getCondition().front().back();
  auto is_always = [&](bool goes_on, int64_t first, int64_t last) {
    return Progressions(loop, first, last).Of(decision.getOperand(0)) == Progression{goes_on};
  };
  if (!is_always(true, 0, 0)) return std::nullopt;
  const int64_t turns =
      *std::ranges::partition_point(std::views::iota(int64_t{1}, Progressions::kMostTurns),
                                    [&](int64_t last) { return is_always(true, 0, last); });
  return is_always(false, turns, turns) ? std::optional(turns) : std::nullopt;
}

// plan-guard-turns may need one more.
bool HasCounterLeft(mlir::Operation* loop) {
  uint32_t depth = 1;
  while ((loop = loop->getParentOfType<graph::ForOp>())) ++depth;
  return depth < format::kCounters;
}

graph::ForOp Count(graph::WhileOp loop, int64_t turns) {
  mlir::OpBuilder builder(loop);
  const graph::Shape zeros(loop.getNumOperands(), 0);
  auto counted = graph::ForOp::create(builder, loop.getLoc(), loop.getResultTypes(), turns,
                                      loop.getInitial(), zeros, zeros);
  counted.getBody().takeBody(loop.getBody());
  loop.replaceAllUsesWith(counted);
  loop.erase();
  return EraseDeadInputs(counted);
}

void CountIn(mlir::Block& block) {
  for (mlir::Operation& each : llvm::make_early_inc_range(block)) {
    mlir::Operation* op = &each;
    auto loop = mlir::dyn_cast<graph::WhileOp>(op);
    // The state of a graph.for keeps its sizes.
    if (loop && graph::SymbolsDefinedBy(loop).empty() &&
        llvm::all_of(llvm::make_pointer_range(loop.getCondition().front()),
                     mlir::isMemoryEffectFree)) {
      const std::optional<int64_t> turns = TurnsOf(loop);
      if (turns && HasCounterLeft(loop)) op = Count(loop, *turns);
    }
    if (!graph::IsControlFlow(op)) continue;
    for (mlir::Region& region : op->getRegions()) CountIn(region.front());
  }
}

}  // namespace

Pass CountLoops() {
  return {"graph-count-loops", "Finds the loops whose number of turns is known",
          [](mlir::func::FuncOp function) {
            CountIn(function.front());
            return mlir::success();
          }};
}

}  // namespace modelc
