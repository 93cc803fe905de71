#include "backends/cuda/codegen/schedule.h"

#include <algorithm>

#include "backends/cuda/abi.h"
#include "dialects/graph/layout.h"

namespace modelc::cuda {
namespace {

// If a scatter's thread applied fewer, reading the indices would be most of its work.
constexpr int64_t kUpdatesEach = 32;

constexpr int64_t kMostThreads = 1024;  // Of any block.

Schedule ChooseForTranspose(mlir::Block& body, const Description& gpu, Chooser& chooser) {
  const LoopNest nest = LoopNest::Of(body);
  // Along a shorter side, most of a square would be empty.
  const bool fills_squares =
      std::min(nest.runs[*nest.transposed_run].size, nest.runs.back().size) >= kWarpSize / 4;
  if (chooser.Word("method", {"loops", "squares"}, fills_squares ? "squares" : "loops") == "loops")
    return ChooseLoopSchedule(body, gpu, chooser);
  return TransposeSchedule{};
}

// A block pays for a line that fills a warp, if that line is contiguous or there are few others.
ScanSchedule ChooseForScan(graph::ScanOp scan, Chooser& chooser) {
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t along = scan.getDim();
  const int64_t length = type.getDimSize(along);
  const bool suits_blocks = length >= kWarpSize && (graph::IterationOrder(type).back() == along ||
                                                    LoopRun::Across(type, along).size < kWarpSize);
  ScanSchedule schedule;
  schedule.by_blocks = chooser.Flag("block_per_line", /*is_free=*/true, suits_blocks);
  const int64_t most = schedule.by_blocks
                           ? std::min<int64_t>(llvm::alignTo(length, kWarpSize), kBlockThreads)
                           : kBlockThreads;
  schedule.threads =
      chooser.Number("threads", LegalValues::Range(kWarpSize, most, kWarpSize), most);
  return schedule;
}

ScatterSchedule ChooseForScatter(graph::ScatterOp scatter, const Description& gpu,
                                 Chooser& chooser) {
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const graph::Shape order = graph::IterationOrder(type);
  ScatterSchedule schedule;
  for (int64_t dim : order) {
    LoopRun& run = KeepsApart(scatter, dim, order) ? schedule.parallel : schedule.serial;
    run.Append(dim, type.getShape());
  }
  // Further owners would have no place, no update or no multiprocessor.
  const int64_t places =
      graph::Product(graph::Pick(graph::ShapeOf(scatter.getResult(0)), scatter.getIndexed()));
  const int64_t most = std::max<int64_t>(
      std::min({places, schedule.serial.size, gpu.WantedThreads() / schedule.parallel.size}), 1);
  schedule.owners =
      chooser.Number("owners", LegalValues::Range(1, most),
                     std::clamp<int64_t>(schedule.serial.size / kUpdatesEach, 1, most));
  return schedule;
}

SortSchedule ChooseForSort(graph::SortOp sort, const Description& gpu, Chooser& chooser) {
  SortSchedule schedule;
  schedule.padded = llvm::bit_ceil<uint64_t>(graph::ShapeOf(sort.getKeys()[0])[sort.getDim()]);
  // A thread compares one pair at a time.
  const int64_t most = std::clamp<int64_t>(schedule.padded / 2, kWarpSize, kMostThreads);
  schedule.threads = chooser.Number("threads", LegalValues::Doublings(kWarpSize, most), most);
  const bool fits = schedule.padded * int64_t{sizeof(int32_t)} <= gpu.shared_bytes;
  schedule.in_shared_memory = chooser.Flag("in_shared_memory", /*is_free=*/fits, fits);
  return schedule;
}

}  // namespace

Schedule ChooseSchedule(plan::KernelOp op, const Settings& settings, Chooser& chooser) {
  mlir::Block& body = op.getBlock();
  switch (op.getKind()) {
    case graph::FusionKind::kLoop:
    case graph::FusionKind::kReduction:
      return ChooseLoopSchedule(body, settings.gpu, chooser);
    case graph::FusionKind::kTranspose:
      return ChooseForTranspose(body, settings.gpu, chooser);
    case graph::FusionKind::kContraction:
      return ChooseGemmSchedule(ContractionIn(body), settings, chooser);
    case graph::FusionKind::kAttention:
      return ChooseAttentionTiling(mlir::cast<graph::AttentionOp>(op.getRoot()), settings, chooser);
    case graph::FusionKind::kTiles:
      llvm_unreachable("this target does not ask for it");
    case graph::FusionKind::kScan:
      return ChooseForScan(mlir::cast<graph::ScanOp>(op.getRoot()), chooser);
    case graph::FusionKind::kScatter:
      return ChooseForScatter(mlir::cast<graph::ScatterOp>(op.getRoot()), settings.gpu, chooser);
    case graph::FusionKind::kSort:
      return ChooseForSort(mlir::cast<graph::SortOp>(op.getRoot()), settings.gpu, chooser);
  }
}

}  // namespace modelc::cuda
