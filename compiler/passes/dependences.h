// The ops of a block, by position: what each waits for, and the memory that it needs.
//
// An op that could update a tensor in place also waits for that tensor's other readers, unless they
// wait for it. A finish waits for nothing but its start, which waits in its place.
//
// An op with open sizes waits for the ops that define its symbols, and for the requires of them
// that come before it.

#ifndef MODELC_COMPILER_PASSES_DEPENDENCES_H_
#define MODELC_COMPILER_PASSES_DEPENDENCES_H_

#include <vector>

#include "llvm/ADT/SetVector.h"
#include "mlir/IR/Operation.h"

namespace modelc {

class Dependences {
 public:
  struct Node {
    mlir::Operation* op;
    llvm::SmallSetVector<size_t, 4> producers;
    llvm::SmallVector<size_t, 2> consumers;
    llvm::SmallSetVector<size_t, 4> reads;  // Temporaries.
    int64_t allocates = 0;
  };
  // Memory that the block does not have to allocate counts as 0 bytes.
  struct Temporary {
    int64_t bytes;
    llvm::SmallVector<size_t, 2> readers;
  };

  explicit Dependences(mlir::Block& block);

  std::vector<Node> nodes;  // The last is the terminator.
  std::vector<Temporary> temporaries;

 private:
  void Add(mlir::Operation* op);
  void ConnectSymbols(mlir::Operation* op, size_t position);
  void Connect(size_t producer, size_t consumer);
  void RunAfterReaders(mlir::Operation* writer, mlir::Value overwritten);
  bool WaitsFor(size_t consumer, size_t producer) const;

  llvm::DenseMap<mlir::Operation*, size_t> positions_;
  llvm::DenseMap<mlir::Value, size_t> storage_;
  llvm::DenseMap<int64_t, size_t> symbols_;  // The latest op that has defined or checked each.
  llvm::DenseSet<mlir::Value> delivered_;    // Computed straight into the block's results.
  size_t last_moved_ = 0;  // Nothing waits for an op beyond both itself and this position.
};

// Follows the nodes as they run, in any order that they allow.
class Progress {
 public:
  explicit Progress(const Dependences& graph);

  void Run(size_t node);

  bool HasRun(size_t node) const { return has_run_[node]; }
  bool IsReady(size_t node) const { return !has_run_[node] && waiting_[node] == 0; }
  size_t ReadersLeft(size_t temporary) const { return readers_left_[temporary]; }
  // In bytes.
  int64_t live() const { return live_; }
  int64_t peak() const { return peak_; }

 private:
  const Dependences& graph_;
  std::vector<bool> has_run_;
  std::vector<size_t> waiting_, readers_left_;
  int64_t live_ = 0, peak_ = 0;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_DEPENDENCES_H_
