#include "compiler/passes/lifetimes.h"

#include "compiler/passes/storage.h"
#include "dialects/graph/layout.h"
#include "dialects/graph/ops.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::Value;

// A tensor with more readers is fixed, so that trying a clone takes constant time.
constexpr size_t kMostReaders = 32;

}  // namespace

Lifetimes::Lifetimes(mlir::Block& block) : live_(2 * block.getOperations().size()) {
  llvm::DenseMap<Value, size_t> numbers;
  for (Value argument : block.getArguments()) {
    numbers[argument] = tensors_.size();
    tensors_.push_back({.is_fixed = true});
  }
  for (Operation& op : block) Add(&op, numbers);
  NoteDeliveries(block, numbers);
  for (auto [number, tensor] : llvm::enumerate(tensors_)) {
    if (!tensor.producer) continue;
    Count(number, 1);
    if (tensor.readers.size() > kMostReaders) {
      tensor.is_fixed = true;
      tensor.deadline = tensor.readers.back();
    }
    if (tensor.is_fixed || tensor.is_updated_in_place)
      nodes_[*tensor.producer].may_be_cloned = false;
  }
}

void Lifetimes::Add(Operation* op, llvm::DenseMap<Value, size_t>& numbers) {
  const size_t position = nodes_.size();
  Node& node = nodes_.emplace_back(op);
  // Weights, and values from outside the block, are always at hand and have no number.
  if (graph::IsView(op) || mlir::isa<graph::ConstantOp>(op)) return;
  for (Value value : graph::ValuesUsedBy(op)) {
    const auto number = numbers.find(graph::ViewedValue(value));
    if (number == numbers.end()) continue;
    auto& readers = tensors_[number->second].readers;
    if (!readers.empty() && readers.back() == position) continue;
    readers.push_back(position);
    node.reads.push_back(number->second);
  }
  node.may_be_cloned = mlir::isa<graph::FusionOp>(op) && mlir::isMemoryEffectFree(op);
  for (mlir::OpResult result : op->getResults()) {
    node.writes.push_back(numbers[result] = tensors_.size());
    tensors_.push_back({graph::TypicalBytes(graph::TypeOf(result)), position});
    mlir::OpOperand* initial = InitialValueOf(result);
    if (initial == nullptr) continue;
    node.may_be_cloned = false;
    if (const auto number = numbers.find(graph::ViewedValue(initial->get()));
        number != numbers.end() && tensors_[number->second].producer) {
      tensors_[number->second].deadline = position;
      tensors_[number->second].is_updated_in_place = true;
    }
  }
  if (!graph::IsControlFlow(op)) return;
  int64_t inside = 0;
  for (mlir::Region& region : op->getRegions())
    inside = std::max(inside, Lifetimes(region.front()).peak());
  live_.Add(TickOfOp(position), TickOfOp(position), inside);
}

// A result of the block takes no room in the arena, unless an argument still occupies its place
// when it is first written. Such an argument stays intact, and any other must leave on time.
void Lifetimes::NoteDeliveries(mlir::Block& block, const llvm::DenseMap<Value, size_t>& numbers) {
  llvm::SmallVector<Tensor*> occupants(block.back().getNumOperands());
  for (mlir::BlockArgument argument : block.getArguments()) {
    if (const std::optional<unsigned> place = SuccessorOf(argument))
      occupants[*place] = &tensors_[argument.getArgNumber()];
  }
  llvm::DenseSet<size_t> delivered;
  for (auto [result, occupant] : llvm::zip(block.back().getOperands(), occupants)) {
    // The result, and those of which it is an update in place.
    llvm::SmallVector<Tensor*> versions;
    for (Value value = graph::ViewedValue(result); value.getDefiningOp();) {
      const auto number = numbers.find(value);
      if (number == numbers.end() || !delivered.insert(number->second).second) break;
      versions.push_back(&tensors_[number->second]);
      nodes_[*versions.back()->producer].may_be_cloned = false;
      mlir::OpOperand* initial = InitialValueOf(mlir::cast<mlir::OpResult>(value));
      if (initial == nullptr) break;
      value = graph::ViewedValue(initial->get());
    }
    const size_t last_read = occupant && !occupant->readers.empty() ? occupant->readers.back() : 0;
    if (versions.empty() || last_read > *versions.back()->producer) continue;
    if (occupant) occupant->deadline = last_read;
    for (Tensor* version : versions) version->bytes = 0;
  }
}

Operation* Lifetimes::OpAtPeak() const {
  return nodes_[live_.HighestIn(0, TickOfOp(nodes_.size() - 1)).position / 2].op;
}

llvm::SmallVector<size_t, 8> Lifetimes::TicksOfReads(size_t tensor) const {
  const Tensor& read = tensors_[tensor];
  llvm::SmallVector<size_t, 8> ticks;
  for (size_t reader : read.readers) {
    // An update's result takes over the memory.
    const bool hands_over = read.is_updated_in_place && reader == read.deadline;
    ticks.push_back(hands_over ? TickOfClones(reader) : TickOfOp(reader));
    if (const auto before = nodes_[reader].clone_before) ticks.push_back(TickOfClones(*before));
  }
  return ticks;
}

llvm::SmallVector<Lifetimes::Span, 2> Lifetimes::SpansOf(size_t tensor) const {
  const size_t producer = *tensors_[tensor].producer;
  llvm::SmallVector<Span, 2> spans = {{TickOfOp(producer), TickOfOp(producer)}};
  if (const auto before = nodes_[producer].clone_before)
    spans.push_back({TickOfClones(*before), TickOfClones(*before)});
  for (size_t tick : TicksOfReads(tensor)) {
    Span& span = tick >= spans.back().first ? spans.back() : spans.front();
    span.last = std::max(span.last, tick);
  }
  return spans;
}

bool Lifetimes::IsAtHand(size_t tensor, size_t before) const {
  if (before > tensors_[tensor].deadline) return false;
  return tensors_[tensor].is_fixed || llvm::any_of(SpansOf(tensor), [&](const Span& span) {
           return span.first <= TickOfClones(before) && TickOfClones(before) <= span.last;
         });
}

std::optional<Lifetimes::Gap> Lifetimes::FullestGap(size_t tensor) const {
  llvm::SmallVector<size_t, 8> ticks = TicksOfReads(tensor);
  llvm::sort(ticks);
  std::optional<Gap> fullest;
  size_t previous = TickOfOp(*tensors_[tensor].producer);
  for (size_t tick : ticks) {
    const size_t end = tick / 2;
    if (previous + 1 < TickOfClones(end)) {
      const RangeMaximum::Maximum peak = live_.HighestIn(previous + 1, TickOfClones(end) - 1);
      if (!fullest || peak.value > fullest->peak.value) fullest = {end, peak};
    }
    previous = tick;
  }
  return fullest;
}

llvm::SmallVector<size_t, 16> Lifetimes::TouchedBy(llvm::ArrayRef<size_t> cloned) const {
  llvm::SmallVector<size_t, 16> touched;
  for (size_t node : cloned) {
    touched.append(nodes_[node].reads);
    touched.append(nodes_[node].writes);
  }
  llvm::erase_if(touched, [&](size_t tensor) { return tensors_[tensor].is_fixed; });
  llvm::sort(touched);
  touched.erase(llvm::unique(touched), touched.end());
  return touched;
}

void Lifetimes::Swap(llvm::ArrayRef<size_t> cloned, Places& places) {
  for (auto [node, place] : llvm::zip_equal(cloned, places))
    std::swap(nodes_[node].clone_before, place);
}

void Lifetimes::Count(size_t tensor, int64_t sign) {
  for (const Span& span : SpansOf(tensor))
    live_.Add(span.first, span.last, sign * tensors_[tensor].bytes);
}

int64_t Lifetimes::FreedBy(llvm::ArrayRef<size_t> cloned, size_t before, size_t tick) {
  auto bytes_alive = [&, touched = TouchedBy(cloned)] {
    int64_t bytes = 0;
    for (size_t tensor : touched) {
      for (const Span& span : SpansOf(tensor))
        bytes += span.first <= tick && tick <= span.last ? tensors_[tensor].bytes : 0;
    }
    return bytes;
  };
  Places places(cloned.size(), before);
  Swap(cloned, places);
  const int64_t with_clones = bytes_alive();
  Swap(cloned, places);
  return bytes_alive() - with_clones;
}

bool Lifetimes::TryToClone(llvm::ArrayRef<size_t> cloned, size_t before) {
  Places places(cloned.size(), before);
  auto toggle = [&, touched = TouchedBy(cloned)] {
    for (size_t tensor : touched) Count(tensor, -1);
    Swap(cloned, places);
    for (size_t tensor : touched) Count(tensor, 1);
  };
  const int64_t old_peak = peak();
  toggle();
  if (peak() <= old_peak) return true;
  toggle();
  return false;
}

}  // namespace modelc
