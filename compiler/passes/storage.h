// Decides which values share memory, and for how long it is needed.
//
// A view shares its operand's storage. A result takes over the storage of an operand that dies
// there, if its op reads each element only to replace it.
//
// Each block delivers its results to fixed places: the caller's outputs, a loop's state, a branch's
// results. A value is computed straight into its place if what was there is dead by then, and is
// copied at the end otherwise. So a loop's state and a donated input are updated in place alike.
//
// The place of a stack in a counted loop is the part of it that belongs to the turn.
//
// A storage whose size has a computed symbol is *late*: it gets its memory during the run. Where a
// loop or a branch gives that symbol its value, delivering a result also resizes its place.
//
// A run that an assertion rejects leaves the donated inputs as they were. So these stay alive until
// the last assertion, as if each assertion read them.

#ifndef MODELC_COMPILER_PASSES_STORAGE_H_
#define MODELC_COMPILER_PASSES_STORAGE_H_

#include <deque>
#include <optional>
#include <vector>

#include "compiler/passes/arena.h"
#include "dialects/graph/size.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace modelc {

// The operand whose contents a result must hold when its op starts, as for a scatter or a loop.
mlir::OpOperand* InitialValueOf(mlir::OpResult result);

// The result of the block that is delivered to the place of this argument.
std::optional<unsigned> SuccessorOf(mlir::BlockArgument argument);

// The donated inputs of the function if `op` is in its body and may reject the run, and else none.
llvm::SmallVector<mlir::Value> InputsKeptBy(mlir::Operation* op);

// Its `bytes` are the typical ones.
struct Storage : ArenaBlock {
  // An argument's storage is a name for the time during which its home holds that argument. A part
  // lies within the storage of its stack, and its origin is an argument of the stack's loop.
  enum class Kind { kTemporary, kInput, kOutput, kWeights, kArgument, kPart };

  Kind kind = Kind::kTemporary;
  mlir::Value origin;  // The first value that it holds.
  Size size;           // In bytes.
  bool is_late = false;
  // If set, the bytes are those of that storage.
  Storage* home = nullptr;
  // For an open temporary that is not late: those that it lies directly above.
  llvm::SmallVector<const Storage*, 2> above;
};

struct StorageCopy {
  enum class Kind {
    kPlain,
    kAside,   // It saves an argument, before any symbol changes or any place is written.
    kResize,  // The destination first needs memory of its new size.
    kMove,    // Likewise, but the source dies here, and can hand over its own.
  };

  const Storage *source, *destination;
  Kind kind = Kind::kPlain;
};

class StorageAssignment {
 public:
  // For the steps within a kernel, fewer results take over an operand. A temporary that holds only
  // one value is more often fit for a register. And threads beyond the end of a reduction's row
  // read its last element, which would race with the thread that replaces it in shared memory.
  explicit StorageAssignment(mlir::func::FuncOp function, bool is_within_kernel = false);

  const Storage* Of(mlir::Value value) const { return Resolve(storage_.lookup(value)); }
  const Storage* StackOf(const Storage* part) const;
  const Storage* Input(unsigned index) const { return inputs_[index]; }
  const Storage* Output(unsigned index) const { return outputs_[index]; }
  // What has to be copied just before `op`, which may be the function itself.
  llvm::SmallVector<StorageCopy> CopiesBefore(mlir::Operation* op) const;
  // Of the temporaries of fixed size.
  int64_t arena_bytes() const { return arena_bytes_; }
  // Of all temporaries, at the typical sizes.
  int64_t typical_bytes() const { return typical_bytes_; }
  // The open temporaries that are not late. Each comes after those that it lies above.
  llvm::ArrayRef<const Storage*> planned() const { return planned_; }

  // The late temporaries that need memory before the op's copies, and those that are dead once
  // these are done, or once the op is. For an op without regions, the second is empty.
  llvm::SmallVector<const Storage*> PlacedBefore(mlir::Operation* op) const;
  llvm::SmallVector<const Storage*> ReleasedOnEntry(mlir::Operation* op) const;
  llvm::SmallVector<const Storage*> ReleasedAfter(mlir::Operation* op) const;

 private:
  // The steps of an op and of all that is inside it.
  struct Span {
    int64_t begin, end;
  };

  static const Storage* Resolve(const Storage* storage);
  void Survey(mlir::Block& block, int64_t& step);
  Storage* Add(Storage::Kind kind, mlir::Value value, int64_t step, Storage* home = nullptr);
  // The last step that reads the value, or a view of it.
  int64_t LastUse(mlir::Value value) const;
  void Visit(mlir::Operation* op);
  void VisitRegions(mlir::Operation* op, llvm::ArrayRef<Storage*> results);
  Storage* StorageFor(mlir::OpResult result, llvm::ArrayRef<Storage*> taken);
  bool MayReplace(const Storage* old, mlir::OpResult result) const;
  void Deliver(mlir::Block& block, llvm::ArrayRef<Storage*> places);
  // The copy of a value to a result of `owner`.
  StorageCopy CopyTo(const Storage* source, const Storage* place, mlir::Operation* owner) const;
  void Pack();

  std::deque<Storage> storages_;
  llvm::DenseMap<mlir::Value, Storage*> storage_;
  llvm::DenseMap<mlir::Operation*, Span> spans_;
  // These will replace an argument. In an older temporary, they would be born too early for that.
  llvm::DenseSet<mlir::Value> successors_;
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<StorageCopy, 1>> copies_;
  llvm::SmallVector<Storage*> inputs_, outputs_;
  bool is_within_kernel_;
  int64_t arena_bytes_ = 0, typical_bytes_ = 0;
  std::vector<const Storage*> planned_;
  // The late temporaries that have no home, by their first step and by their last.
  llvm::DenseMap<int64_t, llvm::SmallVector<const Storage*>> born_, dying_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_STORAGE_H_
