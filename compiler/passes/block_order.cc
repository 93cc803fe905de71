#include "compiler/passes/block_order.h"

#include "dialects/graph/symbols.h"
#include "llvm/ADT/SetVector.h"

namespace modelc {

using mlir::Operation;

void BlockOrder::Label(Operation* op) {
  if (labels_.contains(op)) return;
  Operation* before = op;
  Operation* after = op;
  while (before && !labels_.contains(before)) before = before->getPrevNode();
  while (after && !labels_.contains(after)) after = after->getNextNode();

  // Spreads the labels of the ops between the two evenly, if there is room.
  auto spread = [&](Operation* below, Operation* above) {
    mlir::Block& block = *op->getBlock();
    const auto ops = llvm::make_range(below ? std::next(below->getIterator()) : block.begin(),
                                      above ? above->getIterator() : block.end());
    uint64_t label = below ? labels_.at(below) : 0;
    const uint64_t gap =
        ((above ? labels_.at(above) : UINT64_MAX) - label) / (llvm::range_size(ops) + 1);
    if (gap == 0) return false;
    for (Operation& each : ops) labels_[&each] = label += gap;
    return true;
  };
  if (!spread(before, after)) spread(nullptr, nullptr);
}

bool BlockOrder::IsBefore(Operation* a, Operation* b) {
  Label(a);
  Label(b);
  return labels_.at(a) < labels_.at(b);
}

void BlockOrder::Sort(llvm::MutableArrayRef<Operation*> ops) {
  llvm::sort(ops, [&](Operation* a, Operation* b) { return IsBefore(a, b); });
}

void BlockOrder::MoveAfter(Operation* op, Operation* earlier) {
  labels_.erase(op);
  op->moveAfter(earlier);
}

void BlockOrder::Erase(Operation* op) {
  labels_.erase(op);
  op->erase();
}

llvm::SmallVector<Operation*> BlockOrder::DependentsBefore(mlir::ValueRange values,
                                                           Operation* end) {
  llvm::SetVector<Operation*> found;
  auto add_users = [&](mlir::ValueRange used) {
    for (mlir::Value value : used) {
      for (Operation* user : value.getUsers()) {
        Operation* outer = end->getBlock()->findAncestorOpInBlock(*user);
        if (IsBefore(outer, end)) found.insert(outer);
      }
    }
  };
  auto add_users_of_symbols = [&](Operation* definer) {
    const Sizes symbols = graph::SymbolsDefinedBy(definer);
    auto is_defined = [&](Size symbol) { return llvm::is_contained(symbols, symbol); };
    for (Operation* op = definer->getNextNode(); !symbols.empty() && op != end;
         op = op->getNextNode()) {
      if (llvm::any_of(graph::SymbolsUsedBy(op), is_defined)) found.insert(op);
    }
  };
  add_users(values);
  // NOLINTNEXTLINE(modernize-loop-convert): `found` grows during the loop.
  for (size_t i = 0; i < found.size(); ++i) {
    add_users(found[i]->getResults());
    add_users_of_symbols(found[i]);
  }

  llvm::SmallVector<Operation*> ordered(found.begin(), found.end());
  Sort(ordered);
  return ordered;
}

void BlockOrder::MoveDependentsAfter(mlir::ValueRange values, Operation* end) {
  const llvm::SmallVector<Operation*> early = DependentsBefore(values, end);
  for (Operation* op : llvm::reverse(early)) MoveAfter(op, end);
}

}  // namespace modelc
