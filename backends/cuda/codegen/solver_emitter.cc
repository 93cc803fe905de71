// Emits graph.solver. A block takes a strip of one matrix, or each of its threads takes a whole
// matrix across a batch. compiler/codegen/solvers has the routines.

#include "backends/cuda/codegen/kernel.h"
#include "compiler/codegen/solvers/solvers.h"

namespace modelc::cuda {
namespace {

using graph::Solver;

// What a block can have on every GPU since sm_80.
constexpr int64_t kMostSharedBytes = 96 << 10;

solvers::Form FormOf(const Solver& solver, const SolverSchedule& schedule) {
  // Padding must not take an index beyond its type.
  const DType index = solver.rows * solver.columns < 1 << 28 ? DType::kI32 : DType::kI64;
  if (schedule.across_batch) return {.spacing = schedule.threads, .index = index};
  return {.warp_threads = kWarpSize,
          .workers = schedule.threads / kWarpSize,
          .tile_lines = 4,
          .rotated_positions = kWarpSize / 2,  // Rounding then gives no strip a second span.
          .saved_sweeps = 1,
          .index = index};
}

class BlockTeam : public solvers::Team {
 public:
  BlockTeam(Function& function, const solvers::Form& form, Val warp, Val lane, int64_t shared_bytes)
      : Team(function.builder(), form, warp, lane),
        function_(function),
        shared_bytes_(shared_bytes) {}

  Size scratch_bytes() const { return scratch_bytes_; }

 private:
  // Across a batch, the elements of neighbouring threads lie side by side.
  Pointer Allocate(DType dtype, int64_t count) override {
    IndexEmitter& indices = function_.indices();
    const int64_t size = SizeOf(dtype), bytes = llvm::alignTo(count * form().spacing * size, 128);
    const modelc::Index own = form().spacing > 1 ? function_.thread() : modelc::Index();
    if (function_.SharedMark() + bytes <= shared_bytes_)
      return indices.Advance(function_.AllocateShared(dtype, bytes / size), own);
    const Pointer all = function_.Scratch(dtype, scratch_bytes_);
    scratch_bytes_ += function_.launched_blocks() * bytes;
    return indices.Advance(all, function_.block() * (bytes / size) + own);
  }

  void WaitForTeam() override { function_.builder().Barrier(); }
  void WaitForWarp() override { function_.builder().WarpBarrier(); }
  Val Exchange(Val value, int lane_bits) override {
    return function_.builder().ExchangeWith(value, lane_bits);
  }

  Function& function_;
  int64_t shared_bytes_;
  Size scratch_bytes_ = 0;
};

}  // namespace

void Emit(Kernel& kernel, const SolverSchedule& schedule) {
  const Solver solver = Solver::Of(kernel.root());
  const solvers::Form form = FormOf(solver, schedule);
  const bool across = schedule.across_batch;
  const int64_t strips = solvers::StripsOf(solver, form).count;
  const Size blocks = across ? CeilDiv(solver.batch, schedule.threads) : solver.batch * strips;
  // How much it needs shows only as the routine is emitted.
  kernel.NeedScratch(kAlignment);
  Function& function = kernel.AddFunction(blocks, schedule.threads);
  IndexEmitter& indices = function.indices();
  const Index& block = function.block();
  BlockTeam team(function, form,
                 indices.Emit(across ? Index() : function.UniformWarp(), form.index),
                 indices.Emit(across ? Index() : function.thread() % kWarpSize, form.index),
                 schedule.in_shared_memory ? kMostSharedBytes : 0);
  const KernelMemory& memory = function.memory();
  const auto operands = llvm::map_to_vector(
      kernel.root()->getOperands(), [&](mlir::Value operand) { return memory.Of(operand); });
  function.IfBelow(across ? block * schedule.threads + function.thread() : block / strips,
                   solver.batch, [&](const Index& matrix) {
                     EmitSolver(team, solver, operands, memory.results,
                                indices.Emit(matrix, DType::kI64),
                                indices.Emit(block % strips, form.index));
                   });
  kernel.NeedScratch(MaxSize(team.scratch_bytes(), kAlignment));
}

}  // namespace modelc::cuda
