// graph-schedule: orders the ops so that few temporaries are alive at once.
//
// It tries two orders, the model's own and depth-first from the results, and keeps the one with the
// lower peak. In both, an op that frees at least as much as it allocates runs as soon as it can.

#include "compiler/passes/dependences.h"
#include "compiler/passes/passes.h"

namespace modelc {
namespace {

// Each of `roots`, after whatever it still has to wait for.
std::vector<size_t> DepthFirstOrder(const Dependences& graph, llvm::ArrayRef<size_t> roots) {
  std::vector<size_t> order;
  std::vector<size_t> next_producer(graph.nodes.size(), 0);
  std::vector<bool> seen(graph.nodes.size(), false);
  std::vector<size_t> path;
  auto enter = [&](size_t node) {
    if (!seen[node]) path.push_back(node);
    seen[node] = true;
  };
  for (size_t root : roots) {
    for (enter(root); !path.empty();) {
      const size_t node = path.back();
      if (next_producer[node] < graph.nodes[node].producers.size()) {
        enter(graph.nodes[node].producers[next_producer[node]++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

// Follows an order, but pulls forward whatever frees memory.
class Simulation {
 public:
  Simulation(const Dependences& graph, llvm::ArrayRef<size_t> base)
      : graph_(graph), progress_(graph) {
    // A check of the inputs comes before anything is written.
    for (size_t node : base) {
      if (graph.nodes[node].op->getNumResults() == 0 && IsWorthPulling(node)) Run(node);
    }
    // Constants and views of them cost nothing, and should hold nothing back.
    for (size_t node : base) {
      if (graph.nodes[node].producers.empty() && IsWorthPulling(node)) Run(node);
    }
    for (size_t node : base) {
      if (!progress_.HasRun(node)) Run(node);
      while (!candidates_.empty()) {
        if (const size_t next = candidates_.pop_back_val(); IsWorthPulling(next)) Run(next);
      }
    }
  }

  int64_t peak() const { return progress_.peak(); }
  llvm::ArrayRef<size_t> order() const { return order_; }

 private:
  bool IsWorthPulling(size_t node) const {
    if (!progress_.IsReady(node) || node + 1 == graph_.nodes.size()) return false;
    int64_t freed = 0;
    for (size_t read : graph_.nodes[node].reads) {
      if (progress_.ReadersLeft(read) == 1) freed += graph_.temporaries[read].bytes;
    }
    return freed >= graph_.nodes[node].allocates;
  }

  void Run(size_t node) {
    progress_.Run(node);
    order_.push_back(node);
    for (size_t read : graph_.nodes[node].reads) {
      if (progress_.ReadersLeft(read) == 1)
        llvm::append_range(candidates_, graph_.temporaries[read].readers);
    }
    for (size_t consumer : llvm::reverse(graph_.nodes[node].consumers)) {
      if (progress_.IsReady(consumer)) candidates_.push_back(consumer);
    }
  }

  const Dependences& graph_;
  Progress progress_;
  std::vector<size_t> order_;
  llvm::SmallVector<size_t> candidates_;
};

void ScheduleBlock(mlir::Block& block) {
  const Dependences graph(block);
  llvm::SmallVector<size_t> roots = llvm::to_vector(llvm::seq(graph.nodes.size()));
  const Simulation own(graph, DepthFirstOrder(graph, roots));
  llvm::erase_if(roots, [&](size_t node) { return !graph.nodes[node].consumers.empty(); });
  const Simulation depth_first(graph, DepthFirstOrder(graph, roots));
  for (size_t node : (depth_first.peak() < own.peak() ? depth_first : own).order()) {
    graph.nodes[node].op->moveBefore(&block, block.end());
  }
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  graph::ForEachBlock(function.front(), ScheduleBlock);
  return mlir::success();
}

}  // namespace

Pass OrderKernels() {
  return {"graph-schedule", "Orders the kernels to keep the arena small", RunOn};
}

}  // namespace modelc
