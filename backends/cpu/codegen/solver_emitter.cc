// Emits graph.solver. A *task* is a strip of one matrix, or of one for each lane across a batch,
// and one thread does all of it. compiler/codegen/solvers has the routines.

#include "backends/cpu/abi.h"
#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/solvers/solvers.h"

namespace modelc::cpu {
namespace {

using graph::Solver;

// A task with more work than this, which takes some tens of milliseconds, is cut into phases.
constexpr double kMostWorkAtOnce = 1e9;
// Spilled registers need the rest of the stack.
constexpr int64_t kMostStackBytes = kMaxScratchBytes * 3 / 4;

solvers::Form FormOf(const Solver& solver, const SolverSchedule& schedule, const Description& cpu) {
  if (schedule.across_batch) return {.matrices = schedule.lanes, .spacing = schedule.lanes};
  const int parts = solver.is_complex ? 2 : 1;
  // Rotating a kilobyte hides the root that the next rotation waits for, as long as such lines stay
  // in the second cache. If they would not, sweeps are saved up and applied to narrower lines.
  // Nothing then hides the roots, so they are shared by twice the width.
  constexpr int64_t kRotatedBytes = 1024;
  constexpr int kSavedSweeps = 16, kRotatedVectors = 4;
  const int64_t sides = solver.routine == Solver::Routine::kBidiagonalSvd ? 2 : 1;
  const bool saves = sides * solver.rows * kRotatedBytes > cpu.l2_bytes / 2;
  const int64_t positions = kRotatedBytes / parts / graph::ElementBytes(solver.element);
  return {.vector_lanes = schedule.lanes,
          .tile_lines = cpu.vector_registers / 4 / parts,  // Its sums take half of the registers.
          .tile_spans = 2,
          .group = std::min(4 / parts, schedule.lanes),
          .rotated_positions = saves ? 2 * positions : positions,
          .saved_sweeps = saves ? kSavedSweeps : 0,
          .rotated_spans = saves ? kRotatedVectors / parts : 1,
          .has_cheap_f64 = true};
}

class ThreadTeam : public solvers::Team {
 public:
  // Scratch memory has a slot for each of `slots` teams that may be at work together.
  ThreadTeam(Kernel& kernel, const solvers::Form& form, Val slot, Size slots,
             solvers::Rounds rounds, int64_t stack_bytes)
      : Team(kernel.builder(), form, slot.Like(0), slot.Like(0), rounds),
        kernel_(kernel),
        slot_(slot),
        slots_(slots),
        stack_left_(rounds.count == 1 ? stack_bytes : 0) {}

 private:
  Pointer Allocate(DType dtype, int64_t count) override {
    constexpr int64_t kCacheLine = 64;
    const int64_t size = SizeOf(dtype),
                  bytes = llvm::alignTo(count * form().spacing * size, kCacheLine);
    if (bytes <= stack_left_) {
      stack_left_ -= bytes;
      return builder().Scratch(dtype, bytes / size);
    }
    const Pointer all = [&] {
      const KernelBuilder::Hoist outside(builder(), builder().entry());
      return kernel_.AllocateScratch(dtype, slots_ * (bytes / size));
    }();
    return builder().Advance(all, slot_ * (bytes / size));
  }

  Kernel& kernel_;
  Val slot_;
  Size slots_;
  int64_t stack_left_;
};

void EmitTasks(Kernel& kernel, const Solver& solver, const SolverSchedule& schedule,
               int64_t stack_bytes) {
  const solvers::Form form = FormOf(solver, schedule, kernel.cpu());
  const int64_t strips = solvers::StripsOf(solver, form).count;
  const Size tasks = CeilDiv(solver.batch, form.matrices) * strips;
  const double work = solver.Work() * solver.batch.typical();
  const auto operands = llvm::map_to_vector(
      kernel.root()->getOperands(), [&](mlir::Value operand) { return kernel.MemoryOf(operand); });
  // Where a batch does not fill the last task's lanes, that task repeats some matrices of the one
  // before it. Lanes do not affect each other, so it stores the same bits.
  auto emit_tasks = [&](Val begin, Val end, auto slot_of, Size slots, solvers::Rounds rounds) {
    kernel.builder().For(begin, end, {}, [&](Val task, const Vals& none) {
      ThreadTeam team(kernel, form, slot_of(task), slots, rounds, stack_bytes);
      const Val first_matrix = Min(task / strips * form.matrices, solver.batch - form.matrices);
      EmitSolver(team, solver, operands, kernel.results(), first_matrix, task % strips);
      return none;
    });
  };

  const auto rounds = static_cast<int64_t>(
      std::min<double>(work / tasks.typical() / kMostWorkAtOnce, solver.steps));
  if (rounds > 1) {
    return kernel.AddPhases(rounds, tasks, work / rounds, [&](Val round, Val begin, Val end) {
      emit_tasks(begin, end, [](Val task) { return task; }, tasks, {rounds, round});
    });
  }
  // All the tasks of one call share the slot of its first item, which then stays in the caches.
  const Size per_item = CeilDiv(tasks, 2 * kernel.cpu().many_threads);
  const Size items = CeilDiv(tasks, per_item);
  kernel.ForEachRange(items, {work, per_item}, [&](PointRef, Val begin, Val end) {
    emit_tasks(begin * per_item, Min(end * per_item, tasks), [&](Val) { return begin; }, items, {});
  });
}

}  // namespace

void Emit(Kernel& kernel, const SolverSchedule& schedule) {
  const Solver solver = Solver::Of(kernel.root());
  if (!schedule.across_batch || solver.batch.is_fixed())
    return EmitTasks(kernel, solver, schedule, kMostStackBytes);
  kernel.IfLess(
      solver.batch, schedule.lanes,
      [&] { EmitTasks(kernel, solver, {schedule.lanes_along_rows}, kMostStackBytes / 4); },
      [&] { EmitTasks(kernel, solver, schedule, kMostStackBytes * 3 / 4); });
}

}  // namespace modelc::cpu
