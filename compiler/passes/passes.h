// The passes from which targets build their pipelines. Each file's opening comment explains its
// pass. A pass knows of a target only what it is given here.
//
// They are declared in the order in which they must run. Every pipeline needs Simplify,
// ExpandThinDots, ArrangeReductions, NarrowIntegers, AssignLayouts, PlanningPasses and
// ChooseSchedules.

#ifndef MODELC_COMPILER_PASSES_PASSES_H_
#define MODELC_COMPILER_PASSES_PASSES_H_

#include <functional>
#include <optional>

#include "compiler/chooser.h"
#include "compiler/pass.h"
#include "compiler/target.h"

namespace modelc {

// The choices of its schedule that a fusion pins, as a dictionary. They pass to its kernel.
inline constexpr llvm::StringLiteral kPinsAttribute = "plan.schedule";

// Every pipeline needs this one too. compiler/expand/fft_limits.h defines its parameter.
struct FftLimits;
Pass ExpandFfts(const FftLimits& limits);

Pass Simplify();

// For a target whose vectors of sums take `lanes` channels, however many a tensor has. It is 1 if
// they adapt to the tensor.
Pass RewriteFilterGradients(int64_t lanes);

// For a target that takes the operands of f32 contractions from memory as bf16.
Pass RoundOperands();

// What a target needs to know of attention to say whether it can compute it, and should.
struct AttentionSizes {
  mlir::Type element;  // Of the queries, the keys and the values.
  int64_t key_width, value_width;
  Size queries;  // That share their keys.
  bool has_gradient;
};
using AttentionFilter = std::function<bool(const AttentionSizes&)>;

// The passes below, which prepare loops and branches. Their files are in control/. `can_compute` is
// empty for a target that does not fuse attention.
Pipeline ControlPasses(const Costs& costs, AttentionFilter can_compute = nullptr);
Pass CountLoops();
Pass HoistRequires();
Pass HoistInvariants();
Pass PrepareSmallLoops(const Costs& costs);
Pass TakeParts(const Costs& costs);
Pass RecomputeResiduals(const Costs& costs, AttentionFilter can_compute);
Pass ThreadBranches();

// In a loop, what it adds for a mask should be hoisted afterwards.
Pass FuseAttention(AttentionFilter can_compute);

Pass ShrinkToSlices(const Costs& costs);
Pass ExpandThinDots();

// For a target that fuses.
Pass SelectOneHots();
Pass MergeSoftmaxPasses(const Costs& costs);

// For a target on which a reduction with one result runs in one block of threads.
Pass SpreadGathers(const Costs& costs);

// For a target that loads `alignment` bytes at once, from addresses that are multiples of that.
Pass AlignDepths(int64_t alignment, const Costs& costs);

// For a target that can compute graph.to_tiles and graph.from_tiles.
Pass UseWinograd(const Costs& costs);

Pass ArrangeReductions(const Costs& costs);

// For a target that spreads a scatter only along dimensions in which no two updates can meet.
Pass SplitScatters();
// For a target whose scatters of integers are atomic, and much quicker than others.
Pass ScatterIntegers();
// For a target whose scatters do not keep all long sums accurate by themselves.
Pass CompensateScatters(const Costs& costs);

// The type, u8 or i16, that the target multiplies with i8 in a contraction. It takes 32 bits of
// that operand at a time, along a convolution's channels or a dot's last contracted dimension. With
// `is_small`, the i8 are known to lie from -64 to 64.
using PartnerOfI8 = std::function<mlir::Type(mlir::MLIRContext* context, bool is_small)>;
// Without a `partner`, it only stores constants in 8 bits.
Pass NarrowIntegers(PartnerOfI8 partner = nullptr);

// The layouts that `op` has to have, if it is particular. Its operands have theirs already. It must
// not change the IR.
using LayoutAnchor = std::function<std::optional<OpLayouts>(mlir::Operation* op)>;
Pass AssignLayouts(LayoutAnchor anchor);

// The passes below, which turn a graph with layouts into a plan.
Pipeline PlanningPasses(const Costs& costs);
Pass SplitConcats(const Costs& costs);
Pass Fuse(const Costs& costs);
Pass MergeFusions(const Costs& costs);
Pass OrderKernels();
Pass MergeLoops(const Costs& costs);
// It marks a fusion and its clone with this attribute. Merging them, or moving the clone up, would
// undo its work.
inline constexpr llvm::StringLiteral kRecomputedAttribute = "graph.recomputed";
Pass Rematerialize(const Costs& costs);
Pass ShareKernels(const Costs& costs);
Pass BundleLaunches(const Costs& costs);
Pass OverlapCollectives();
Pass AssignBuffers();

// For a target on which the host has to wait to learn a value, and whose kernels can be guarded.
Pass GuardTurns();

// `seed` is TargetOptions::schedule_seed. A scheduler that builds ops of its own gives
// `load_dialects`, since no dialect can be loaded once there are several threads.
Pass ChooseSchedules(Scheduler scheduler, std::optional<uint32_t> seed,
                     void (*load_dialects)(mlir::MLIRContext*) = nullptr);

// For passes, to clear up after themselves.

// Simplify, except that it merges no equal ops: later, the barriers against that are gone.
mlir::LogicalResult ApplyRewrites(mlir::func::FuncOp function);
void EraseDeadOps(mlir::Block& block);

// What graph-fuse does, to the ops of a block that are in no fusion yet.
void FuseBlock(mlir::Block& block, const Costs& costs);

// What graph-arrange-reductions does to a long reduction, once tensors have layouts without tiles.
void SplitWithLayouts(graph::ReduceOp reduce, const Costs& costs);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_PASSES_H_
