// The schedule of a loop or a reduction. A team of threads works on each item of the domain.
//
//   loop               an item is a vector, and its team one thread
//   row reduction      an item is a result, or a row of softmax; its team's threads are neighbours
//   column reduction   an item is a vector of results; neighbouring threads have neighbouring items
//   depthwise          an item is a strip of vectors of results, and is otherwise like a column's

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_LOOP_SCHEDULE_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_LOOP_SCHEDULE_H_

#include <optional>

#include "backends/cuda/codegen/description.h"
#include "compiler/chooser.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {

// Its members are `stride` threads apart. Both are powers of two.
struct Team {
  int64_t size = 1, stride = 1;
};

// A depthwise convolution whose lanes are channels. A *strip* of results that are neighbours along
// the last dimension stays in registers. A *step* takes some neighbouring taps of one row of the
// window, and loads each input once for all the taps and results that meet it. With a strip of 8
// and 7 taps, that makes 21 loads for 56 products. A team shares the steps.
struct StripSchedule {
  // The images, the positions with those of a strip as one, and the vectors of channels.
  Sizes ItemShape() const;
  // The window, with the taps of a step as one.
  Sizes StepShape() const;

  mutable graph::ConvOp conv;  // MLIR's accessors are not const.
  int lanes = 1;
  int64_t length = 1, taps_per_step = 1;
  Team team;
};

struct LoopSchedule {
  Size Items() const { return outer.size / item_lanes; }

  // The dimensions of the domain that tell items apart, and those that lie within one.
  LoopRun outer, inner;
  // Vectors lie along one of the two. The other has a single lane.
  int item_lanes = 1, inner_lanes = 1;
  Team team;
  // In each *round* of a reduction that a team shares, every member takes one vector. Up to this
  // many rounds have their loads under way at once.
  int64_t rounds_at_once = 1;
  // If it is set, it takes the place of all the above.
  std::optional<StripSchedule> strips;
};

// The lanes with which a thread moves 128 bits of the body's widest large buffer, but for `ignored`
// arguments, or fewer so that they divide `length`.
int LanesFor(mlir::Block& body, Size length, llvm::ArrayRef<mlir::Value> ignored = {});

LoopSchedule ChooseLoopSchedule(mlir::Block& body, const Description& gpu, Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_LOOP_SCHEDULE_H_
