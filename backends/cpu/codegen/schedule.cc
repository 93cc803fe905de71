#include "backends/cpu/codegen/schedule.h"

#include "backends/cpu/codegen/fft_schedule.h"
#include "backends/cpu/codegen/sort_schedule.h"
#include "compiler/combiners.h"
#include "compiler/indexing/scatter_runs.h"
#include "compiler/near_choice.h"
#include "dialects/graph/layout.h"
#include "dialects/graph/solvers.h"

namespace modelc::cpu {
namespace {

// Into panels, neighbouring tiles of Winograd's transform are stored one after another.
constexpr int64_t kTilesIntoPanels = 14;
constexpr int64_t kMostTilesPerItem = 32;

TilesSchedule ChooseForTiles(mlir::Block& body, Chooser& chooser) {
  const bool has_panels = !graph::LayoutOf(graph::TypeOf(DomainOf(body))).tiled_dims.empty();
  return {chooser.Number("tiles_per_item", LegalValues::Range(1, kMostTilesPerItem),
                         has_panels ? kTilesIntoPanels : 1)};
}

bool HasReduction(mlir::Operation* root) {
  return llvm::any_of(llvm::make_pointer_range(*root->getBlock()), IsInlineReduction);
}

// Parts read the lines twice, so they are only for threads that would be idle.
Size ChooseScanParts(graph::ScanOp scan, const ScanSchedule& schedule, const Description& cpu,
                     Chooser& chooser) {
  constexpr int64_t kLeastInPart = 1 << 17;
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const Size length = graph::SizesOf(type)[scan.getDim()];
  const Size lines = LoopRun::Across(type, scan.getDim()).size;
  const bool is_commutative = IsFloatSum(scan.getCombiner()) || !DependsOnOrder(scan.getCombiner());
  const Size most = is_commutative ? MinSize(length / (4 * schedule.lanes), cpu.many_threads) : 1;
  const Size items = schedule.along ? lines : lines / (4 * schedule.lanes);
  auto best_for = [&](int64_t least_in_part) -> Size {
    if (HasReduction(scan)) return 1;
    const Size affordable = graph::ElementCount(type) / least_in_part;
    return IfLess(items, cpu.min_parallelism,
                  IfLess(affordable, cpu.min_parallelism, 1, affordable), 1);
  };
  if (!graph::IsOpen(type)) {
    return ChooseNear(chooser, "parts", LegalValues::Range(1, most.fixed()),
                      best_for(kLeastInPart).fixed());
  }
  const int64_t least =
      chooser.Number("part_elements", LegalValues::Doublings(1, kLeastInPart), kLeastInPart);
  return MaxSize(MinSize(best_for(least), most), 1);
}

ScanSchedule ChooseForScan(graph::ScanOp scan, int native_lanes, const Description& cpu,
                           Chooser& chooser) {
  constexpr int64_t kShortestAlong = 8;
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t dim = scan.getDim(), length = LikelyLength(graph::SizesOf(type)[dim]);
  const int64_t lines = LikelyLength(LoopRun::Across(type, dim).size);
  const bool is_innermost = length > 1 && graph::IterationOrder(type).back() == dim;
  const bool is_sum = IsFloatSum(scan.getCombiner());
  ScanSchedule schedule;
  schedule.along = chooser.Flag("along_lines", /*is_free=*/is_innermost,
                                is_innermost && length >= std::min(kShortestAlong, lines));
  // Each vector of columns is one chain of dependent steps, so two registers run side by side.
  const int64_t most = schedule.along ? std::min<int64_t>(native_lanes, length) : 2 * native_lanes;
  const int64_t best = schedule.along && is_sum ? cpu.vector_bytes / 8 : most;
  schedule.lanes = ChooseNear(chooser, "lanes", LegalValues::Doublings(1, most), best);
  schedule.parts = ChooseScanParts(scan, schedule, cpu, chooser);
  return schedule;
}

// Each call of a kernel with owners tests all the indices. That must cost little beside the
// updates, because they are wide, or miss the cache.
int64_t BestOwners(graph::ScatterOp scatter, const ScatterRuns& runs, const Description& cpu) {
  constexpr int64_t kLeastRows = 256, kRowBytesPerOwner = 32;
  const mlir::RankedTensorType table = graph::TypeOf(scatter.getResult(0));
  const int64_t items = (runs.batch.size * runs.columns.size / runs.row_width).typical();
  // Few updates are one call, whatever the number of owners.
  if (runs.serial.size.most() < kLeastRows || items >= cpu.min_parallelism) return 1;
  const int64_t row_bytes = runs.row_width.typical() * graph::ElementBytes(table.getElementType());
  return std::max(row_bytes / kRowBytesPerOwner,
                  graph::TypicalBytes(table) > cpu.l2_bytes ? cpu.min_parallelism : 1);
}

ScatterSchedule ChooseForScatter(graph::ScatterOp scatter, int native_lanes, const Description& cpu,
                                 Chooser& chooser) {
  const graph::Shape order = graph::IterationOrder(graph::TypeOf(scatter.getUpdates()[0]));
  const ScatterRuns runs(scatter);
  // The lanes of a vector must never go to the same place, and terms are counted by whole rows.
  const bool has_vectors = scatter->hasAttr(kCountsTermsAttribute)
                               ? runs.row_width != 1
                               : !order.empty() && KeepsApart(scatter, order.back(), order.back());
  const int most = has_vectors ? native_lanes : 1;
  ScatterSchedule schedule;
  schedule.lanes = chooser.Number("lanes", LegalValues::Doublings(1, most), most);
  // Owners compute an index twice, which a sum would not allow.
  const bool may_share = (runs.row_width != 1 || schedule.lanes == 1) && !HasReduction(scatter);
  const int64_t most_owners =
      may_share ? std::min({runs.places.most(), runs.serial.size.most(), cpu.many_threads}) : 1;
  schedule.owners = ChooseNear(chooser, "owners", LegalValues::Range(1, most_owners),
                               BestOwners(scatter, runs, cpu));
  return schedule;
}

// Across a batch, no lane is idle and no step waits for a sum of lanes. That is better as long as
// the lanes' matrices together stay near the first cache.
SolverSchedule ChooseForSolver(const graph::Solver& solver, const Description& cpu,
                               Chooser& chooser) {
  constexpr int64_t kMostElementsAcross = 32 * 32, kLeastBatch = 4;
  const int64_t native = cpu.vector_bytes / graph::ElementBytes(solver.element);
  const bool solves = solver.routine == graph::Solver::Routine::kTriangularSolve;
  const int64_t length = solves ? solver.sides() : solver.rows;
  const int64_t elements = solves ? solver.unknowns() * std::max(solver.unknowns(), length)
                                  : solver.rows * solver.columns;
  const int64_t batch = solver.batch.most();
  const bool may_be_across = batch > 1 && elements <= kMostElementsAcross;
  const bool across =
      chooser.Flag("across_batch", may_be_across,
                   may_be_across && batch >= kLeastBatch && !(solves && length >= native));
  const LegalValues along_rows = LegalValues::Doublings(2, native);
  const int64_t best_along_rows = along_rows.RoundDown(llvm::PowerOf2Ceil(length));
  const LegalValues lanes =
      across ? LegalValues::Doublings(2, std::min(native, batch)) : along_rows;
  const int64_t best = across ? lanes.RoundDown(native) : best_along_rows;
  return {static_cast<int>(chooser.Number("lanes", lanes, best)), across,
          static_cast<int>(best_along_rows)};
}

Schedule::Method ChooseMethod(plan::KernelOp op, const Description& cpu, Chooser& chooser) {
  mlir::Block& body = op.getBlock();
  auto widen = [](auto schedule) -> Schedule::Method { return schedule; };
  switch (op.getKind()) {
    case graph::FusionKind::kLoop:
      return std::visit(widen, ChooseForLoop(body, cpu, chooser));
    case graph::FusionKind::kTranspose:
      return std::visit(widen, ChooseForTranspose(body, cpu, chooser));
    case graph::FusionKind::kReduction:
      return std::visit(widen, ChooseForReduction(body, cpu, chooser));
    case graph::FusionKind::kContraction:
      return ChooseTiling(Contraction(ContractionIn(body)), cpu, chooser);
    case graph::FusionKind::kAttention:
      if (mlir::isa<graph::AttentionOp>(op.getRoot()))
        return ChooseAttentionTiling(Attention(op.getRoot()), cpu, chooser);
      return ChooseAttentionGradientTiling(Attention(op.getRoot()), cpu, chooser);
    case graph::FusionKind::kSolver:
      return ChooseForSolver(graph::Solver::Of(op.getRoot()), cpu, chooser);
    case graph::FusionKind::kFft:
      return ChooseForFft(body, cpu, chooser);
    case graph::FusionKind::kTiles:
      return ChooseForTiles(body, chooser);
    case graph::FusionKind::kScan:
      return ChooseForScan(mlir::cast<graph::ScanOp>(op.getRoot()), NativeLanes(body, cpu), cpu,
                           chooser);
    case graph::FusionKind::kScatter:
      return ChooseForScatter(mlir::cast<graph::ScatterOp>(op.getRoot()), NativeLanes(body, cpu),
                              cpu, chooser);
    case graph::FusionKind::kSort: {
      auto sort = mlir::cast<graph::SortOp>(op.getRoot());
      if (graph::IsOpen(sort.getKeys()[0]) || graph::IsOpen(sort.getResult()))
        return ChooseForOpenSort(sort, NativeLanes(body, cpu), cpu, chooser);
      return ChooseForSort(sort, NativeLanes(body, cpu), cpu, chooser);
    }
    case graph::FusionKind::kControl:  // Only its parts have schedules.
    case graph::FusionKind::kBundle:
      llvm_unreachable("this target does not ask for it");
  }
}

// A result that no cache would keep is best stored past them, which spares reading each line first.
graph::Shape ChooseStreamedResults(plan::KernelOp op, const Description& cpu, Chooser& chooser) {
  const graph::Shape results = graph::Sequence(0, op.getYielded().size());
  const graph::Shape large = llvm::filter_to_vector<6>(results, [&](int64_t result) {
    return graph::StorageSize(graph::TypeOf(op.getYielded()[result])).most() >=
           cpu.LeastStreamedBytes();
  });
  return chooser.Subset("streamed_outputs", results, large);
}

}  // namespace

Schedule ChooseSchedule(plan::KernelOp op, const Description& cpu, Chooser& chooser) {
  return {ChooseMethod(op, cpu, chooser), ChooseStreamedResults(op, cpu, chooser)};
}

}  // namespace modelc::cpu
