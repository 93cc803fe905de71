// What the compiler needs from a back end: the passes to run, and code for the kernels.

#ifndef MODELC_COMPILER_TARGET_H_
#define MODELC_COMPILER_TARGET_H_

#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/pass.h"
#include "dialects/graph/layout.h"
#include "dialects/plan/ops.h"

namespace modelc {

// What passes know of a device. Costs are in units of one simple operation on one element.
struct Costs {
  double per_byte;             // Moved to or from memory.
  double per_launch;           // Of a kernel, against work that may be left to one thread.
  double per_wide_launch = 0;  // Against work that is spread over the device, if that is more.
  double per_load = 0;         // Of an element, even from a cache.
  // A kernel with fewer independent parts than this leaves the device idle.
  double min_parallelism;
  // A reduction along rows, or down columns, that combines more elements than this has two stages.
  int64_t longest_row, longest_column;
  // The most elements that a kernel's reductions together may need at hand for one of its results.
  double most_reduced = INFINITY;
  // A deep product of matrices with at most this many results would leave its tile nearly empty,
  // and is a reduction instead.
  int64_t too_few_for_a_tile = 0;
  // If so, a cumulative sum of f32 is accurate at any length, and needs no second stage.
  bool scans_sums_in_f64 = false;
  // If so, that is true of every scan, since its kernel cuts a long line into parts.
  bool scans_in_parts = false;
  // If so, a scatter's kernel can count the terms of each row, and sums of elements are best in
  // f64.
  bool scatters_count_terms = false;
  // If not 0, a contraction can compute its operands as it loads them. It then computes each
  // element of one operand once for every so many lines of the other.
  int64_t prologue_lines = 0;
  // Whether a contraction's kernel can have summaries, and a second contraction beside the first.
  bool has_summaries = false, pairs_contractions = false;
  // Whether a kernel can have results of several shapes, and whether it can be a bundle.
  bool merges_fusions = false, bundles = false;
  // A loop whose kernels cost at most this each, on average, becomes one kernel. Unless that can
  // have products, it holds only loops, reductions and simple scatters.
  double small_step = 0;
  bool small_loops_have_products = false;
  // If so, a deadline can stop a kernel that is running, so no loop's kernel has to stop by itself.
  bool interrupts_kernels = false;
  // What the address of a kernel's buffer must be a multiple of, in bytes.
  int64_t alignment = 1;
  // If not, only ops that move elements join their readers.
  bool fuses = true;
  // A multiplication and its addition in a contraction: of f32, and of operands of 16 bits or less.
  double per_product = 1, per_narrow_product = 1;
  // A contraction pays for whole tiles of weights with this depth and these columns. The depth of a
  // convolution's tile lies along the channels of one tap.
  int64_t tile_depth = 1, tile_columns = 1;
  // A tensor of at most this size is still in a cache when the next kernel reads it.
  int64_t cache_bytes = 0;
  // What a program's inputs, outputs, weights and arena together should fit, if there is a limit.
  std::optional<int64_t> memory_bytes;
};

struct OpLayouts {
  llvm::SmallVector<graph::Layout, 2> operands;
  graph::Layout result;
  // For an op whose results differ in shape: the layouts of those after the first.
  llvm::SmallVector<graph::Layout, 2> further_results;
};

// The operand's own layout if one of `minors` is its minor dimension. Otherwise, and for a
// constant, which is packed for free, `wanted`.
graph::Layout KeptOr(mlir::Value operand, graph::ShapeRef minors, const graph::Layout& wanted);

// Adds the results of attention or its gradient to the layouts of its matrices. An output lies as
// the queries do, a gradient as its operand does, and the rest are row-major.
OpLayouts WithAttentionResults(mlir::Operation* op, OpLayouts layouts);

struct CodegenOptions {
  // If set, receives files of intermediate code. It may be called from several threads.
  std::function<void(const std::string& name, std::string_view text)> dump;
  // If set, is called after each kernel, one call at a time.
  std::function<void(size_t done, size_t total)> progress;
};

// For dumping.
std::string TextOf(mlir::Operation* op);

struct Code {
  // Some of a kernel's work items, which start when all those before them have ended.
  struct Phase {
    Size work_items = 1, grain = 1;
    // Of all its items, in the least amounts that are worth another thread. If their number is
    // open, this is for its typical value.
    double cost = 0;
  };

  struct Kernel {
    uint64_t entry = 0;
    Size work_items = 1, grain = 1;
    Sizes sizes;  // The values that it takes after its buffers.
    std::vector<uint32_t> steering_inputs;
    Size scratch_bytes = 0;     // If any, a part of the arena follows its other buffers.
    std::vector<Phase> phases;  // None if the work items may run in any order.
  };

  std::string image;
  std::vector<Kernel> kernels;
  std::vector<std::string> required_features;
};

class Target {
 public:
  virtual ~Target() = default;

  virtual std::string name() const = 0;
  virtual std::string arch() const = 0;
  virtual std::string precision() const = 0;
  // The device's memory, if it is known when compiling.
  virtual std::optional<int64_t> memory_bytes() const { return std::nullopt; }

  // The passes that take an imported graph to a plan whose kernels Generate can compile. They may
  // refer to the target, which must outlive them.
  virtual Pipeline Passes() const = 0;

  // Follows each kernel's schedule. The kernel at position i reports a failed assertion as
  // AssertionStatus(i).
  virtual mlir::FailureOr<Code> Generate(llvm::ArrayRef<plan::KernelOp> kernels,
                                         const CodegenOptions& options) const = 0;
};

// Calls `compile` with each kernel's position, on several threads, and reports the progress.
mlir::LogicalResult CompileEach(llvm::ArrayRef<plan::KernelOp> kernels,
                                const CodegenOptions& options,
                                llvm::function_ref<mlir::LogicalResult(size_t)> compile);

struct TargetOptions {
  std::string name = "cpu";
  std::string arch, precision;  // Empty means the target's default.
  // Switches for studying what each is worth.
  bool fusion = true, double_buffering = true;
  // Whether a convolution may be Winograd's, whose error is not bounded by its own terms.
  bool winograd = false;
  // For tests. If it is set, each kernel gets a random legal schedule in place of the best one.
  std::optional<uint32_t> schedule_seed;
};

// backends/targets.cc defines this, so that the compiler names no back end.
absl::StatusOr<std::unique_ptr<Target>> CreateTarget(const TargetOptions& options);

}  // namespace modelc

#endif  // MODELC_COMPILER_TARGET_H_
