// plan-choose-schedules: writes on each kernel how it is to be cut up, for its emitter to follow.
//
// The target says which choices a kernel has, what is legal, and what is best. The choices that the
// kernel has already are pins: they are checked and kept, and the others are made around them.

#include <random>
#include <vector>

#include "compiler/passes/passes.h"

namespace modelc {
namespace {

// Drawn choices may be illegal together. After this many such draws, the best schedule is taken.
constexpr int kMostDraws = 16;

// Each kernel has a generator of its own, so that its draws do not depend on the threads.
std::mt19937_64 GeneratorFor(plan::KernelOp kernel, uint32_t seed) {
  std::vector<uint32_t> words = {seed};
  llvm::append_range(words, kernel.getSymName());
  std::seed_seq sequence(words.begin(), words.end());
  return std::mt19937_64(sequence);
}

mlir::LogicalResult Schedule(plan::KernelOp kernel, const Scheduler& scheduler,
                             std::optional<uint32_t> seed) {
  std::optional<std::mt19937_64> random;
  if (seed) random = GeneratorFor(kernel, *seed);
  for (int draws = 0;; ++draws) {
    Chooser chooser(kernel.getContext(), kernel.getScheduleAttr(),
                    random && draws < kMostDraws ? &*random : nullptr);
    if (failed(scheduler(kernel, chooser))) return mlir::failure();
    const std::optional<std::string> fault = chooser.Fault();
    if (!fault) {
      kernel.setScheduleAttr(chooser.Schedule());
      return mlir::success();
    }
    if (!chooser.is_drawing()) {
      return mlir::emitError(kernel.getLoc())
             << "the schedule of " << kernel.getSymName() << " is illegal: " << *fault;
    }
  }
}

}  // namespace

Pass ChooseSchedules(Scheduler scheduler, std::optional<uint32_t> seed,
                     void (*load_dialects)(mlir::MLIRContext*)) {
  auto run = [=](llvm::ArrayRef<plan::KernelOp> kernels) {
    if (load_dialects && !kernels.empty()) load_dialects(kernels[0]->getContext());
    return CompileEach(kernels, {},
                       [&](size_t index) { return Schedule(kernels[index], scheduler, seed); });
  };
  return {.name = "plan-choose-schedules",
          .summary = "Chooses each kernel's tiles, stages, splits and work items",
          .run_on_kernels = std::move(run),
          .scheduler = std::move(scheduler)};
}

}  // namespace modelc
