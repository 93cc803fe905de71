// Emits a control fusion: the loops and branches of its plan, around the code of its parts.
//
// It brings the small tensors into registers or near memory, takes the steps, and puts the results
// back. A back end says how to keep a tensor, and how to run a part on the tensors where they are.
//
// A kernel with fuel stops at the start of a turn once that is used up. It saves what it would
// lose, and leaves the loop's number in its resume word. The next launch skips to that loop.

#ifndef MODELC_COMPILER_CODEGEN_CONTROL_EMITTER_H_
#define MODELC_COMPILER_CODEGEN_CONTROL_EMITTER_H_

#include <deque>

#include "compiler/codegen/control_places.h"
#include "compiler/codegen/kernel_builder.h"

namespace modelc {

class ControlEmitter {
 public:
  struct Place {
    Level level;
    DType dtype;
    int64_t count;  // 0 if it is open, which only a place in memory can be.
    // In memory: the numbers of the launch's buffers through which it is read and written, and
    // where it starts in them. The scratch memory's number follows those of the results.
    unsigned read_from = 0, written_to = 0;
    int64_t offset = 0;
    bool is_written = true;  // By any step.
  };
  using Places = llvm::ArrayRef<const Place*>;

  ControlEmitter(plan::KernelOp kernel, KernelBuilder& builder, const Capacity& capacity);
  virtual ~ControlEmitter() = default;

  void Emit();
  int64_t scratch_bytes() const { return scratch_bytes_; }

 protected:
  // It is called for each place that is not in memory, before any code.
  virtual void Allocate(const Place& place) = 0;
  // `operands` are the part's inputs, and then its outputs.
  virtual void Run(plan::KernelOp part, Places operands) = 0;
  // Of a scalar. Only one in a register is written.
  virtual Val Read(const Place& place) = 0;
  virtual void Write(const Place& place, Val value) = 0;

  const Capacity& capacity() const { return capacity_; }
  unsigned scratch_buffer() const { return scratch_buffer_; }
  // Room in the scratch memory, and where it starts.
  int64_t ClaimScratch(int64_t bytes);

 private:
  // A tensor that works away from its place in memory.
  struct Moved {
    mlir::RankedTensorType type;
    const Place *working, *home;
    bool has_initial_value, is_result;
  };
  // A step within which the kernel may stop, and the numbers of the loops in it.
  struct Stoppable {
    int64_t first, last;
    const Place* counter = nullptr;  // Of a plan.for.
  };

  const Place* Add(const Place& place);
  const Place* InScratch(DType dtype, int64_t count);
  const Place* Variable(DType dtype) { return Add({Level::kRegister, dtype, 1}); }
  void FindStoppables(mlir::Operation* step, int64_t& loops);
  void PlaceTensors();
  void Enter();
  void Leave();

  void Take(mlir::Operation* step);
  void TakeAll(mlir::Block& steps);
  void TakeWhileRunning(mlir::Block& steps);
  void Dispatch(Val choice, llvm::MutableArrayRef<mlir::Region> branches, int64_t first = 0);

  void TakeStoppableLoop(mlir::Operation* loop);
  void TakeStoppableBranch(plan::CaseOp choice);
  Val Position() { return Read(*position_); }
  Val IsRunning() { return Equal(Position(), 0); }
  Val Seeks(const Stoppable& stoppable);
  // The operations of a step that no stoppable loop within it pays for.
  double OwnOperations(mlir::Operation* step) const;

  ControlPlan plan_;
  KernelBuilder& builder_;
  Capacity capacity_;
  unsigned first_result_, scratch_buffer_;
  int64_t fuel_ = 0;  // None if the kernel always runs to its end.
  int64_t scratch_bytes_ = 0;
  std::deque<Place> all_places_;
  llvm::DenseMap<mlir::Value, const Place*> places_;
  llvm::SmallVector<Moved> moved_;
  llvm::DenseMap<mlir::Operation*, Stoppable> stoppables_;
  // The position is 0 while the kernel runs. It is the number of a loop while the kernel skips to
  // that, and the negative of one once it has stopped there.
  const Place *position_ = nullptr, *fuel_left_ = nullptr;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_CONTROL_EMITTER_H_
