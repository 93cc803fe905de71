#include "backends/cuda/codegen/schedule.h"

#include <algorithm>

#include "backends/cuda/abi.h"
#include "backends/cuda/codegen/fft_schedule.h"
#include "backends/cuda/codegen/open_sizes.h"
#include "backends/cuda/codegen/ordering_schedules.h"
#include "dialects/graph/layout.h"
#include "dialects/graph/solvers.h"

namespace modelc::cuda {
namespace {

Schedule ChooseForTranspose(mlir::Block& body, const Description& gpu, Chooser& chooser) {
  const LoopNest nest = LoopNest::Of(body);
  // Along a shorter side, most of a square would be empty.
  const bool fills_squares = std::min(TunedCount(nest.runs[*nest.transposed_run].size),
                                      TunedCount(nest.runs.back().size)) >= kWarpSize / 4;
  if (chooser.Word("method", {"loops", "squares"}, fills_squares ? "squares" : "loops") == "loops")
    return ChooseLoopSchedule(body, gpu, chooser);
  return TransposeSchedule{};
}

// A thread is enough for a matrix that would leave most of a warp idle. In a block, each step ends
// at a barrier, so a further warp pays only if it gets several lines.
SolverSchedule ChooseForSolver(const graph::Solver& solver, Chooser& chooser) {
  constexpr int64_t kMostElementsAcross = 8 * 8, kElementsPerThread = 32, kMostThreads = 512;
  const bool solves = solver.routine == graph::Solver::Routine::kTriangularSolve;
  const int64_t elements =
      solves ? solver.unknowns() *
                   std::max(solver.unknowns(), std::min<int64_t>(solver.sides(), kWarpSize))
             : solver.rows * solver.columns;
  const bool may_be_across =
      std::max(elements, solver.rows * solver.columns) <= kMostElementsAcross;
  const bool across = chooser.Flag("across_batch", may_be_across,
                                   may_be_across && solver.batch.most() >= kWarpSize);
  // The iteration has one lane find the rotations, and a single warp applies them.
  const int64_t best = across              ? 2 * kWarpSize
                       : solver.iterates() ? kWarpSize
                                           : elements / kElementsPerThread;
  const LegalValues threads = LegalValues::Doublings(kWarpSize, kMostThreads);
  return {static_cast<int>(chooser.Number("threads", threads, threads.RoundDown(best))), across,
          chooser.Flag("in_shared_memory", /*is_free=*/true, /*best=*/true)};
}

Schedule ChooseForBody(graph::FusionKind kind, mlir::Block& body, const Settings& settings,
                       Chooser& chooser);

// Its products, or else the bytes of its operands.
double WorkOf(mlir::Operation* fusion) {
  double flops = 0, bytes = 0;
  for (mlir::Operation* op : ContractionsIn(fusion->getRegion(0).front())) flops += FlopsOf(op);
  for (mlir::Value operand : fusion->getOperands())
    bytes += graph::TypicalBytes(graph::TypeOf(operand));
  return flops > 0 ? flops : std::max(bytes, 1.0);
}

// Each part is scheduled for a share of the multiprocessors that matches its share of the work.
// Sibling products then get the tiles that would suit a single product of all their columns.
BundleSchedule ChooseForBundle(mlir::Block& body, const Settings& settings, Chooser& chooser) {
  BundleSchedule schedule;
  double work = 0;
  for (graph::FusionOp fusion : body.getOps<graph::FusionOp>()) {
    const bool is_prelude = !llvm::is_contained(fusion->getUsers(), &body.back());
    auto same = llvm::find_if(schedule.parts, [&](const BundleSchedule::Part& part) {
      return !is_prelude && !part.is_prelude &&
             mlir::OperationEquivalence::isRegionEquivalentTo(
                 &part.instances[0]->getRegion(0), &fusion.getBody(),
                 mlir::OperationEquivalence::IgnoreLocations);
    });
    if (same == schedule.parts.end())
      same = schedule.parts.insert(same, {.is_prelude = is_prelude});
    same->instances.push_back(fusion);
    if (!is_prelude) work += WorkOf(fusion);
  }
  for (auto [number, part] : llvm::enumerate(schedule.parts)) {
    auto fusion = mlir::cast<graph::FusionOp>(part.instances[0]);
    Settings own = settings;
    own.gpu.multiprocessors =
        part.is_prelude ? 1 : std::ceil(settings.gpu.multiprocessors * (WorkOf(fusion) / work));
    // The parts share their code between buffers, and their blocks' threads, so none has TMA.
    own.gpu.has_tensor_maps = false;
    chooser.SetPrefix("part" + std::to_string(number) + ".");
    part.schedule = ChooseForBody(fusion.getKind(), fusion.getBody().front(), own, chooser);
  }
  chooser.SetPrefix("");
  return schedule;
}

Schedule ChooseForBody(graph::FusionKind kind, mlir::Block& body, const Settings& settings,
                       Chooser& chooser) {
  mlir::Operation* root = body.back().getPrevNode();
  switch (kind) {
    case graph::FusionKind::kLoop:
    case graph::FusionKind::kReduction:
      return ChooseLoopSchedule(body, settings.gpu, chooser);
    case graph::FusionKind::kTranspose:
      return ChooseForTranspose(body, settings.gpu, chooser);
    case graph::FusionKind::kContraction:
      return ChooseGemmSchedule(body, settings, chooser);
    case graph::FusionKind::kAttention:
      if (mlir::isa<graph::AttentionOp>(root))
        return ChooseAttentionSchedule(Attention(root), settings, chooser);
      return ChooseAttentionGradientSchedule(Attention(root), settings, chooser);
    case graph::FusionKind::kSolver:
      return ChooseForSolver(graph::Solver::Of(root), chooser);
    case graph::FusionKind::kFft:
      return ChooseForFft(body, settings.gpu, chooser);
    case graph::FusionKind::kTiles:
      llvm_unreachable("this target does not ask for it");
    case graph::FusionKind::kScan:
      return ChooseForScan(mlir::cast<graph::ScanOp>(root), settings.gpu, chooser);
    case graph::FusionKind::kScatter:
      return ChooseForScatter(mlir::cast<graph::ScatterOp>(root), settings.gpu, chooser);
    case graph::FusionKind::kSort:
      return ChooseForSort(mlir::cast<graph::SortOp>(root), settings.gpu, chooser);
    case graph::FusionKind::kControl:
      llvm_unreachable("each of its parts has a schedule of its own");
    case graph::FusionKind::kBundle:
      return ChooseForBundle(body, settings, chooser);
  }
}

}  // namespace

Schedule ChooseSchedule(plan::KernelOp op, const Settings& settings, Chooser& chooser) {
  return ChooseForBody(op.getKind(), op.getBlock(), settings, chooser);
}

}  // namespace modelc::cuda
