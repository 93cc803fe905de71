// The schedule of a loop or a reduction. A team of threads works on each item of the domain.
//
//   loop               an item is a vector, and its team one thread
//   row reduction      an item is a result, or a row of softmax; its team's threads are neighbours
//   column reduction   an item is a vector of results; neighbouring threads have neighbouring items

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_LOOP_SCHEDULE_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_LOOP_SCHEDULE_H_

#include "backends/cuda/codegen/description.h"
#include "compiler/chooser.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {

// Its members are `stride` threads apart. Both are powers of two.
struct Team {
  int64_t size = 1, stride = 1;
};

struct LoopSchedule {
  int64_t Items() const { return outer.size / item_lanes; }

  // The dimensions of the domain that tell items apart, and those that lie within one.
  LoopRun outer, inner;
  // Vectors lie along one of the two. The other has a single lane.
  int item_lanes = 1, inner_lanes = 1;
  Team team;
};

// The lanes with which a thread moves 128 bits of the body's widest large buffer, but for `ignored`
// arguments, or fewer so that they divide `length`.
int LanesFor(mlir::Block& body, int64_t length, llvm::ArrayRef<mlir::Value> ignored = {});

LoopSchedule ChooseLoopSchedule(mlir::Block& body, const Description& gpu, Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_LOOP_SCHEDULE_H_
