// The schedule of any kernel on a TPU: its grid, and how its tensors pass through VMEM.
//
// compiler/chooser.h explains how choices are made. Whether they fit VMEM together shows only when
// the kernel is emitted, which fitting.h does.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_SCHEDULE_H_
#define MODELC_BACKENDS_TPU_CODEGEN_SCHEDULE_H_

#include <array>

#include "backends/tpu/codegen/grid.h"
#include "backends/tpu/codegen/settings.h"
#include "compiler/chooser.h"
#include "dialects/plan/ops.h"

namespace modelc::tpu {

struct Schedule {
  Grid grid;
  std::array<bool, 2> is_resident = {};  // For each operand of a contraction. See blocking.h.
  // Whether a window that moves has a second slot, so that DMA overlaps with the steps.
  bool double_buffers = true;
  // What would need a larger window is moved a vector at a time.
  int64_t window_bytes = INT64_MAX;
};

struct Proposal {
  Schedule schedule;
  // Whether a smaller Limits::scale could make the best schedule take less VMEM.
  bool could_shrink = false;
};

// The limits decide which choices are best, and never which are legal.
Proposal ChooseSchedule(plan::KernelOp op, const Settings& settings, const Limits& limits,
                        Chooser& chooser);

// The one that plan-choose-schedules has written on the kernel.
Schedule ScheduleOf(plan::KernelOp op, const Settings& settings);

// The limits of a kernel that has all the room that it wants.
Limits WidestLimits(const Chip& chip);

// What a step should move, to hide DMA's latency. More only delays the first one.
int64_t StepBytes(const Chip& chip);

// The body's contraction, if it has one of floats. The arrays take no integers.
mlir::Operation* ProductForArrays(mlir::Block& body);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_SCHEDULE_H_
