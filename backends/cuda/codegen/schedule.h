// The schedule of any kernel on a GPU: which emitter it gets, and the choices that it follows.
//
// compiler/chooser.h explains how choices are made.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_SCHEDULE_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_SCHEDULE_H_

#include <variant>

#include "backends/cuda/codegen/attention_tiling.h"
#include "backends/cuda/codegen/description.h"
#include "backends/cuda/codegen/gemm.h"
#include "backends/cuda/codegen/loop_schedule.h"
#include "compiler/chooser.h"
#include "dialects/plan/ops.h"

namespace modelc::cuda {

// A block always takes a square whose side is a warp.
struct TransposeSchedule {};

struct ScanSchedule {
  // Whether a block scans each line together, rather than a thread by itself.
  bool by_blocks = false;
  int threads = kBlockThreads;  // Of a block, in whole warps.
  int lanes = 1;                // The neighbouring elements that a thread takes at once.
  Size parts = 1;               // Of each line, which different blocks or threads scan.
};

struct SortSchedule {
  bool by_radix = false;  // Otherwise by a bitonic network.
  int64_t tile = 1;       // The elements that a block holds at once, as a power of two.
  int threads = kBlockThreads;
  int digit_bits = 8;  // The most that one pass of a radix sort takes.
};

struct ScatterSchedule {
  enum class Method : uint8_t { kWalk, kAtomics, kSegments };

  Method method = Method::kWalk;
  // The dimensions of the updates along which no two can meet, and the others.
  LoopRun parallel, serial;
  // In a walk: how many threads walk the same updates, each for a share of the places.
  int64_t owners = 1;
  // For segments: how the places are sorted, and how many columns a thread takes.
  SortSchedule sort;
  int lanes = 1;
};

struct SolverSchedule {
  int threads = kBlockThreads;  // Of a block.
  // Whether each thread has a matrix of its own. Otherwise a block works on one together.
  bool across_batch = false;
  // Whether a block's working copies are in shared memory, rather than in scratch memory.
  bool in_shared_memory = false;
};

// A block transforms some lines in shared memory.
struct FftSchedule {
  int64_t lines = 1;
  int64_t largest_radix = 2;  // Of a stage, unless that is a larger prime.
  int threads = kBlockThreads;
};

struct BundleSchedule {
  struct Part;

  std::vector<Part> parts;
};

using Schedule = std::variant<LoopSchedule, TransposeSchedule, GemmSchedule, AttentionSchedule,
                              AttentionGradientSchedule, SolverSchedule, ScanSchedule,
                              ScatterSchedule, SortSchedule, FftSchedule, BundleSchedule>;

// The fusions of a bundle that compute the same. The choices of the first such set have names that
// start with "part0.", and so on.
struct BundleSchedule::Part {
  llvm::SmallVector<mlir::Operation*> instances;
  bool is_prelude = false;
  Schedule schedule;
};

Schedule ChooseSchedule(plan::KernelOp op, const Settings& settings, Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_SCHEDULE_H_
