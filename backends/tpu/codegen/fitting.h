// Finds a schedule whose kernel fits VMEM.
//
// A kernel's windows follow from the elements that its code asks for, so the only exact measure of
// a schedule is to emit it. While that takes too much, the limits are tightened and the choices are
// made again.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_FITTING_H_
#define MODELC_BACKENDS_TPU_CODEGEN_FITTING_H_

#include "backends/tpu/codegen/settings.h"
#include "compiler/chooser.h"
#include "dialects/plan/ops.h"

namespace modelc::tpu {

// Leaves the schedule in the chooser, or refuses the chooser's pins or draws. Fails, after a
// diagnostic, if the kernel would not fit even without those.
mlir::LogicalResult ChooseFittingSchedule(plan::KernelOp op, const Settings& settings,
                                          Chooser& chooser);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_FITTING_H_
