#include "compiler/passes/sibling_reductions.h"

#include "dialects/graph/builder.h"
#include "dialects/graph/symbols.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using graph::ReduceOp;
using mlir::Operation;
using mlir::Value;
using Ops = llvm::SmallSetVector<Operation*, 16>;

// These keep the search short, and a kernel's accumulators in registers.
constexpr size_t kMaxSources = 8, kMaxMovedOps = 32, kMaxResults = 4;

// The nearest whole tensors from which element-wise ops compute the reduction's inputs.
llvm::SmallVector<Value> SourcesOf(ReduceOp reduce) {
  llvm::SmallSetVector<Value, kMaxSources> sources(reduce.getInputs().begin(),
                                                   reduce.getInputs().end());
  for (size_t i = 0; i < sources.size() && sources.size() < kMaxSources; ++i) {
    if (auto op = sources[i].getDefiningOp<graph::Elementwise>())
      sources.insert_range(op->getOperands());
  }
  sources.remove_if([](Value value) {
    return mlir::isa_and_present<graph::BroadcastOp, graph::ConstantOp, graph::IotaOp>(
        value.getDefiningOp());
  });
  return llvm::to_vector(sources);
}

// One reduction that does the work of both, in the place of the first.
ReduceOp Join(ReduceOp first, ReduceOp second) {
  using Values = graph::Builder::Values;
  mlir::OpBuilder op_builder(first);
  graph::Builder builder(op_builder, op_builder.getFusedLoc({first.getLoc(), second.getLoc()}));
  auto combine = [&](mlir::ValueRange sums, mlir::ValueRange elements) {
    Values results;
    for (ReduceOp part : {first, second}) {
      mlir::Block& body = part.getCombiner().front();
      const size_t count = part.getNumResults();
      mlir::IRMapping copies;
      copies.map(body.getArguments().take_front(count), sums.slice(results.size(), count));
      copies.map(body.getArguments().drop_front(count), elements.slice(results.size(), count));
      for (Operation& op : body.without_terminator()) op_builder.clone(op, copies);
      for (Value result : body.back().getOperands()) results.push_back(copies.lookup(result));
    }
    return results;
  };
  Values inputs = first.getInputs(), inits = first.getInits();
  llvm::append_range(inputs, second.getInputs());
  llvm::append_range(inits, second.getInits());
  const Values results = builder.Reduce(inputs, inits, first.getDims(), combine);
  first.replaceAllUsesWith(mlir::ValueRange(results).take_front(first.getNumResults()));
  second.replaceAllUsesWith(mlir::ValueRange(results).drop_front(first.getNumResults()));
  return results[0].getDefiningOp<ReduceOp>();
}

class Merger {
 public:
  explicit Merger(mlir::Block& block) : block_(block) {
    for (auto [index, op] : llvm::enumerate(block)) {
      positions_[&op] = 2 * index + 1;
      for (const Size symbol : graph::SymbolsDefinedBy(&op))
        definitions_[symbol.encoded()] = 2 * index + 1;
    }
  }

  void Run() {
    llvm::SmallVector<ReduceOp> replaced;
    for (ReduceOp reduce : llvm::to_vector(block_.getOps<ReduceOp>())) {
      if (graph::TypeOf(reduce.getInputs()[0]).getEncoding()) continue;
      for (Value source : SourcesOf(reduce)) {
        ReduceOp earlier = readers_.lookup(source);
        if (!earlier || earlier->use_empty() || !MoveInputsBefore(reduce, earlier)) continue;
        replaced.append({earlier, reduce});
        reduce = Join(earlier, reduce);
        positions_[reduce] = positions_.lookup(earlier);
        break;
      }
      for (Value source : SourcesOf(reduce)) readers_[source] = reduce;
    }
    for (ReduceOp reduce : replaced) reduce.erase();
  }

 private:
  // Does nothing, and gives false, if the two cannot become one.
  bool MoveInputsBefore(ReduceOp later, ReduceOp earlier) {
    Ops moved;
    if (later.getDims() != earlier.getDims() ||
        later.getNumResults() + earlier.getNumResults() > kMaxResults ||
        !CollectProducers(later, positions_.lookup(earlier), 0, moved)) {
      return false;
    }
    for (Operation* op : moved) {
      op->moveBefore(earlier);
      positions_[op] = positions_.lookup(earlier) - 1;
    }
    return true;
  }

  bool KnowsSymbolsAt(Operation* op, size_t position) const {
    return llvm::all_of(graph::SymbolsUsedBy(op), [&](Size symbol) {
      return definitions_.lookup(symbol.encoded()) < position;
    });
  }

  // Collects what `op` needs from `position` on, in order. Only cheap ops may move.
  bool CollectProducers(Operation* op, size_t position, size_t depth, Ops& moved) const {
    for (Value operand : op->getOperands()) {
      Operation* producer = operand.getDefiningOp();
      if (positions_.lookup(producer) < position || moved.contains(producer)) continue;
      if (depth + moved.size() >= kMaxMovedOps ||
          !mlir::isa<graph::Elementwise, graph::BroadcastOp, graph::ReshapeOp, graph::ConstantOp,
                     graph::IotaOp, graph::SizeOp>(producer) ||
          !KnowsSymbolsAt(producer, position) ||
          !CollectProducers(producer, position, depth + 1, moved)) {
        return false;
      }
      moved.insert(producer);
    }
    return true;
  }

  mlir::Block& block_;
  llvm::DenseMap<Operation*, size_t> positions_;  // 0 outside the block.
  llvm::DenseMap<int64_t, size_t> definitions_;   // The positions that define symbols.
  llvm::DenseMap<Value, ReduceOp> readers_;       // The latest of each source.
};

}  // namespace

void MergeSiblingReductions(mlir::Block& block) { Merger(block).Run(); }

}  // namespace modelc
