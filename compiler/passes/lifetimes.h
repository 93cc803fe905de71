// How much memory a block of ordered fusions needs over time, and how cloning some would change it.
//
// Ops are known by their positions. Each may have one clone, which runs just before a later op and
// serves all readers from there on. Time is counted in *ticks*: 2n for the clones before op n, and
// 2n + 1 for that op. With a clone of op 1 before op 5, a result that ops 2 and 5 read is alive
// during ticks 3 to 5, and again during ticks 10 to 11.
//
// This follows storage.h, except that it does not know which kernels overwrite their operands.

#ifndef MODELC_COMPILER_PASSES_LIFETIMES_H_
#define MODELC_COMPILER_PASSES_LIFETIMES_H_

#include <optional>
#include <vector>

#include "compiler/passes/range_maximum.h"
#include "mlir/IR/Operation.h"

namespace modelc {

class Lifetimes {
 public:
  struct Node {
    mlir::Operation* op;
    llvm::SmallVector<size_t, 4> reads, writes;  // Tensors. A view has neither.
    bool may_be_cloned = false;
    std::optional<size_t> clone_before;
  };
  // An argument or a result, together with its views.
  struct Tensor {
    int64_t bytes = 0;               // In the arena.
    std::optional<size_t> producer;  // None for an argument.
    llvm::SmallVector<size_t, 2> readers;
    // A clone that read it after this op would force a copy, because it is overwritten.
    size_t deadline = SIZE_MAX;
    bool is_updated_in_place = false;  // By the op at its deadline.
    // If so, it is alive until its deadline, whichever ops have clones.
    bool is_fixed = false;
  };
  // A time during which a tensor waits for the op at `end`, or for the clones before that.
  struct Gap {
    size_t end;
    RangeMaximum::Maximum peak;  // Bytes, and their tick.
  };

  static size_t TickOfOp(size_t position) { return 2 * position + 1; }
  static size_t TickOfClones(size_t before) { return 2 * before; }

  explicit Lifetimes(mlir::Block& block);

  llvm::ArrayRef<Node> nodes() const { return nodes_; }
  llvm::ArrayRef<Tensor> tensors() const { return tensors_; }
  // In bytes, with the temporaries of loops and branches.
  int64_t peak() const { return live_.Highest(); }
  mlir::Operation* OpAtPeak() const;

  // Whether a clone before this op could read the tensor without making it live longer.
  bool IsAtHand(size_t tensor, size_t before) const;
  // The one in which most memory is in use. The tensor's producer must have no clone.
  std::optional<Gap> FullestGap(size_t tensor) const;

  // How many bytes fewer would be alive at `tick`, if these ops had their clones before `before`.
  int64_t FreedBy(llvm::ArrayRef<size_t> cloned, size_t before, size_t tick);
  // Puts their clones there, unless that would raise the peak.
  bool TryToClone(llvm::ArrayRef<size_t> cloned, size_t before);

 private:
  struct Span {
    size_t first, last;  // Ticks.
  };
  using Places = llvm::SmallVector<std::optional<size_t>, 8>;

  void Add(mlir::Operation* op, llvm::DenseMap<mlir::Value, size_t>& numbers);
  void NoteDeliveries(mlir::Block& block, const llvm::DenseMap<mlir::Value, size_t>& numbers);
  llvm::SmallVector<size_t, 8> TicksOfReads(size_t tensor) const;
  // Of the tensor, and then of its clone if it has one.
  llvm::SmallVector<Span, 2> SpansOf(size_t tensor) const;
  // The tensors whose spans depend on where the clones of these ops are.
  llvm::SmallVector<size_t, 16> TouchedBy(llvm::ArrayRef<size_t> cloned) const;
  // Exchanges the ops' `clone_before` with `places`.
  void Swap(llvm::ArrayRef<size_t> cloned, Places& places);
  void Count(size_t tensor, int64_t sign);

  std::vector<Node> nodes_;
  std::vector<Tensor> tensors_;
  RangeMaximum live_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_LIFETIMES_H_
