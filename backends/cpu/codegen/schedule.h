// The schedule of any kernel on a CPU: which emitter it gets, and the choices that it follows.
//
// compiler/chooser.h explains how choices are made.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_SCHEDULE_H_
#define MODELC_BACKENDS_CPU_CODEGEN_SCHEDULE_H_

#include <optional>
#include <variant>

#include "backends/cpu/codegen/attention_tiling.h"
#include "backends/cpu/codegen/description.h"
#include "backends/cpu/codegen/loop_schedule.h"
#include "backends/cpu/codegen/tiling.h"
#include "compiler/chooser.h"
#include "dialects/plan/ops.h"

namespace modelc::cpu {

// For Winograd's transforms.
struct TilesSchedule {
  int64_t tiles_per_item = 1;
};

// A work item transforms as many lines as a vector has lanes.
struct FftSchedule {
  int lanes = 1;
  int64_t largest_radix = 2;  // Of a stage, unless that is a larger prime.
  // How many work items ahead it asks for cache lines, if at all.
  int64_t prefetch_distance = 0;
};

struct ScanSchedule {
  int lanes = 1;
  // Whether the lanes lie along the scanned dimension, rather than across the innermost other one.
  bool along = false;
  Size parts = 1;  // Of each line, for threads to share.
};

struct ScatterSchedule {
  int lanes = 1;  // Along the innermost dimension of the updates.
  // How many work items walk the same updates, each for a range of the places.
  int64_t owners = 1;
};

struct SortSchedule {
  enum class Method : uint8_t { kNetwork, kSelection, kRadix, kMerge };

  Method method = Method::kMerge;
  int lanes = 1;       // Across rows in a network, and along a row otherwise.
  Size parts = 1;      // Of each row, for threads to share.
  int digit_bits = 8;  // The most that one pass of a radix sort takes.
};

// The methods for a sort with open sizes, of which a run takes the first that suits its sizes.
struct OpenSortSchedule {
  // For rows of at most `longest_in_network` elements, unless they are too few to fill its lanes.
  std::optional<SortSchedule> network;
  int64_t longest_in_network = 0;
  // For at most `most_selected` elements of each row.
  std::optional<SortSchedule> selection;
  Size most_selected;
  // For rows that are worth more than one part, and for all others unless there is `whole`.
  std::optional<SortSchedule> in_parts;
  Size useful_parts = 1;
  std::optional<SortSchedule> whole;
};

struct SolverSchedule {
  int lanes = 1;
  // Whether each lane has a matrix of its own. Otherwise the lanes lie along the rows of one.
  bool across_batch = false;
  // Of the version for an open batch that turns out too small to fill the lanes.
  int lanes_along_rows = 1;
};

struct Schedule {
  using Method =
      std::variant<LoopSchedule, TransposeSchedule, DepthwiseSchedule, ColumnSchedule, Tiling,
                   AttentionTiling, AttentionGradientTiling, SolverSchedule, TilesSchedule,
                   FftSchedule, ScanSchedule, ScatterSchedule, SortSchedule, OpenSortSchedule>;

  Method method;
  // The results that are stored past the caches, where their place allows.
  graph::Shape streamed_results;
};

Schedule ChooseSchedule(plan::KernelOp op, const Description& cpu, Chooser& chooser);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_SCHEDULE_H_
