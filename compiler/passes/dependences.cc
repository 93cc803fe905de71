#include "compiler/passes/dependences.h"

#include "compiler/passes/storage.h"
#include "dialects/graph/layout.h"
#include "dialects/graph/ops.h"
#include "dialects/graph/symbols.h"

namespace modelc {

using mlir::Operation;
using mlir::Value;

Dependences::Dependences(mlir::Block& block) {
  for (Value result : block.back().getOperands()) delivered_.insert(graph::ViewedValue(result));
  for (Value argument : block.getArguments()) {
    storage_[argument] = temporaries.size();
    temporaries.push_back({0});
  }
  for (Operation& op : block) Add(&op);

  for (Operation& op : block) {
    for (mlir::OpResult result : op.getResults()) {
      if (mlir::OpOperand* initial = InitialValueOf(result)) RunAfterReaders(&op, initial->get());
    }
  }
  for (mlir::BlockArgument argument : block.getArguments()) {
    if (const std::optional<unsigned> successor = SuccessorOf(argument)) {
      RunAfterReaders(graph::ViewedValue(block.back().getOperand(*successor)).getDefiningOp(),
                      argument);
    }
  }
}

void Dependences::Add(Operation* op) {
  const size_t position = positions_[op] = nodes.size();
  Node& node = nodes.emplace_back(op);
  llvm::SmallVector<Value> needed = InputsKeptBy(op);
  llvm::append_range(needed, graph::ValuesUsedBy(op));
  for (Value value : needed) {
    if (auto producer = positions_.find(value.getDefiningOp()); producer != positions_.end()) {
      Connect(producer->second, position);
    }
    auto temporary = storage_.find(value);
    if (temporary != storage_.end() && node.reads.insert(temporary->second)) {
      temporaries[temporary->second].readers.push_back(position);
    }
  }
  ConnectSymbols(op, position);
  if (graph::IsView(op)) {
    if (!node.reads.empty()) storage_[op->getResult(0)] = node.reads[0];
  } else if (!mlir::isa<graph::ConstantOp>(op)) {
    for (Value result : op->getResults()) {
      storage_[result] = temporaries.size();
      temporaries.push_back(
          {delivered_.contains(result) ? 0 : graph::TypicalBytes(graph::TypeOf(result))});
      node.allocates += temporaries.back().bytes;
    }
  }
}

void Dependences::ConnectSymbols(Operation* op, size_t position) {
  const Sizes used = graph::SymbolsUsedBy(op);
  for (const Size symbol : used) {
    if (auto latest = symbols_.find(symbol.encoded()); latest != symbols_.end())
      Connect(latest->second, position);
  }
  for (const Size symbol : mlir::isa<graph::RequireOp>(op) ? used : graph::SymbolsDefinedBy(op))
    symbols_[symbol.encoded()] = position;
}

void Dependences::Connect(size_t producer, size_t consumer) {
  if (nodes[consumer].producers.insert(producer)) nodes[producer].consumers.push_back(consumer);
}

void Dependences::RunAfterReaders(Operation* writer, Value overwritten) {
  if (!positions_.contains(writer) || !storage_.contains(overwritten)) return;
  if (auto finish = mlir::dyn_cast<graph::FinishOp>(writer)) writer = finish.getStart();
  const size_t position = positions_[writer];
  for (size_t reader : temporaries[storage_[overwritten]].readers) {
    if (reader + 1 == nodes.size() || WaitsFor(reader, position)) continue;
    Connect(reader, position);
    if (reader > position) last_moved_ = std::max(last_moved_, reader);
  }
}

bool Dependences::WaitsFor(size_t consumer, size_t producer) const {
  llvm::SmallSetVector<size_t, 16> reached;
  reached.insert(producer);
  for (size_t i = 0; i < reached.size() && !reached.contains(consumer); ++i) {
    for (size_t next : nodes[reached[i]].consumers) {
      if (next <= std::max(consumer, last_moved_)) reached.insert(next);
    }
  }
  return reached.contains(consumer);
}

Progress::Progress(const Dependences& graph) : graph_(graph), has_run_(graph.nodes.size(), false) {
  for (const auto& node : graph.nodes) waiting_.push_back(node.producers.size());
  for (const auto& temporary : graph.temporaries) readers_left_.push_back(temporary.readers.size());
}

void Progress::Run(size_t node) {
  has_run_[node] = true;
  peak_ = std::max(peak_, live_ += graph_.nodes[node].allocates);
  for (size_t read : graph_.nodes[node].reads) {
    if (--readers_left_[read] == 0) live_ -= graph_.temporaries[read].bytes;
  }
  for (size_t consumer : graph_.nodes[node].consumers) --waiting_[consumer];
}

}  // namespace modelc
