#include "backends/cuda/codegen/ordering_schedules.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/abi.h"
#include "backends/cuda/codegen/atomics.h"
#include "backends/cuda/codegen/open_sizes.h"
#include "compiler/codegen/sort_records.h"
#include "compiler/combiners.h"
#include "compiler/indexing/scatter_runs.h"
#include "compiler/near_choice.h"
#include "dialects/graph/layout.h"

namespace modelc::cuda {
namespace {

using llvm::divideCeilSigned;

constexpr int64_t kLargestTile = 4096;
// A radix sort has a thread for each digit.
constexpr int kLeastDigitBits = 4, kMostDigitBits = 8;
// In a longer walk, reading the indices takes longer than sorting them.
constexpr int64_t kLongestGoodWalk = 128;

int64_t Padded(int64_t length) { return llvm::bit_ceil<uint64_t>(length); }

// The most neighbours that a thread can move at once, if their count must divide `length`.
int64_t MostLanes(mlir::Operation* op, Size length) {
  int64_t widest = 1;
  for (const mlir::Value result : op->getResults())
    widest = std::max(widest, graph::ElementBytes(graph::ElementOf(result)));
  return std::gcd(length.Multiple(), std::min<int64_t>(kAlignment / widest, 8));
}

// A line takes `steps` that each wait for the one before.
Size ChooseParts(graph::ScanOp scan, Size lines, Size steps, bool by_blocks, const Description& gpu,
                 Chooser& chooser) {
  const int64_t longest = by_blocks ? kSumBlock : kLongestWholeSum;
  const Size least = DependsOnOrder(scan.getCombiner())
                         ? MaxSize(OneIfLess(longest, steps) * CeilDiv(steps, kSumBlock), 1)
                         : 1;
  // Parts take two more launches, and read the lines twice. Each would repeat a fused reduction.
  const int64_t wanted = by_blocks ? 8 * gpu.multiprocessors : gpu.WantedThreads();
  // A block has to take two steps, and a thread many, to make up for starting and ending a part.
  const Size most_useful = by_blocks ? CeilDiv(steps, 2) : steps / kWarpSize;
  const Size pays =
      OneIfLess(4 * lines, wanted) * OneIfLess(3, by_blocks ? steps : most_useful) *
      (llvm::any_of(llvm::make_pointer_range(*scan->getBlock()), IsInlineReduction) ? 0 : 1);
  const Size to_fill = pays * MinSize(CeilDiv(wanted, MaxSize(lines, 1)), most_useful);
  if (steps.is_fixed() && to_fill.is_fixed()) {
    return ChooseNear(chooser, "parts",
                      LegalValues::Range(least.fixed(), std::min(steps.fixed(), kLongestWholeSum)),
                      to_fill.fixed());
  }
  return chooser.Flag("fills_gpu", /*is_free=*/true, /*best=*/true) ? MaxSize(least, to_fill)
                                                                    : least;
}

// `choice` is the name of the method in the schedule.
SortSchedule ChooseForRows(const SortRecords& records, Size rows, Size row_length, Size count,
                           llvm::StringRef choice, const Description& gpu, Chooser& chooser) {
  const int64_t length = std::min(row_length.most(), limits::kElements);
  // A network needs one launch for a short row and about two to select, but its work is n·log²n.
  const bool suits_network =
      length <= kLargestTile / 2 || (row_length.is_fixed() && count.most() <= kLargestTile / 8);
  llvm::SmallVector<llvm::StringRef> methods = {"network"};
  if (records.has_words()) methods.push_back("radix");
  SortSchedule schedule;
  schedule.by_radix =
      chooser.Word(choice, methods, suits_network ? methods.front() : methods.back()) == "radix";

  if (schedule.by_radix) {
    // Smaller tiles use more of the GPU, as long as their counts need no scan.
    const bool stays_large = length <= kLargestTile ||
                             TunedCount(rows * row_length) >= gpu.multiprocessors * kLargestTile;
    schedule.tile =
        ChooseNear(chooser, "tile", LegalValues::Doublings(kBlockThreads, kLargestTile),
                   Padded(stays_large ? length
                                      : std::max(divideCeilSigned(row_length.typical(), kFewTiles),
                                                 kLargestTile / 2)));
    schedule.threads = ThreadsForTile(schedule.tile);
    schedule.digit_bits = chooser.Number(
        "digit_bits", LegalValues::Range(kLeastDigitBits, kMostDigitBits), kMostDigitBits);
    return schedule;
  }
  // Each stage of a row that is longer than a tile has launches of its own.
  constexpr int64_t kMostTilesIfSmall = 16, kUsualTile = kRecordsPerThread * kBlockThreads;
  const int64_t most =
      std::clamp<int64_t>(llvm::bit_floor<uint64_t>(gpu.shared_bytes / 2 / records.bytes()),
                          kRecordsPerThread, kLargestTile);
  const int64_t least =
      std::clamp<int64_t>(Padded(length) / kMostTilesIfSmall, kRecordsPerThread, most);
  schedule.tile = ChooseNear(chooser, "tile", LegalValues::Doublings(least, most),
                             std::max(Padded(length), kUsualTile));
  schedule.threads = ThreadsForTile(schedule.tile);
  return schedule;
}

ScatterSchedule::Method ChooseMethod(graph::ScatterOp scatter, const ScatterRuns& runs,
                                     Chooser& chooser) {
  using Method = ScatterSchedule::Method;
  const int64_t updates = runs.serial.size.most();
  // Open sizes become counts, which a run must keep within these limits.
  const bool can_sort =
      updates > 1 && runs.serial.size.least() <= INT32_MAX && runs.places.least() <= UINT32_MAX;
  // A walk rounds each sum to the type of the result.
  auto is_narrow = [](mlir::Value result) {
    return graph::ElementBytes(graph::ElementOf(result)) < 4;
  };
  const bool would_drift =
      updates > kLongestWholeSum ||
      (IsFloatSum(scatter.getCombiner()) && llvm::any_of(scatter.getResults(), is_narrow));
  const bool can_walk = !would_drift || !can_sort;
  const bool has_atomics = updates > 1 && AtomicOpcodeOf(scatter.getCombiner());

  llvm::SmallVector<llvm::StringRef> legal;
  if (can_walk) legal.push_back("walk");
  if (has_atomics) legal.push_back("atomics");
  if (can_sort) legal.push_back("segments");
  const bool walks = can_walk && (updates <= kLongestGoodWalk || !can_sort);
  const llvm::StringRef name = chooser.Word("method", legal,
                                            has_atomics ? "atomics"
                                            : walks     ? "walk"
                                                        : "segments");
  return name == "walk" ? Method::kWalk : name == "atomics" ? Method::kAtomics : Method::kSegments;
}

}  // namespace

// A block pays for a line that fills a warp, if that line is contiguous or there are few others.
ScanSchedule ChooseForScan(graph::ScanOp scan, const Description& gpu, Chooser& chooser) {
  const mlir::RankedTensorType type = graph::TypeOf(scan.getResult(0));
  const int64_t along = scan.getDim();
  const Size length = graph::SizesOf(type)[along], lines = LoopRun::Across(type, along).size;
  const bool is_contiguous = length != 1 && graph::IterationOrder(type).back() == along;
  ScanSchedule schedule;
  schedule.by_blocks =
      chooser.Flag("block_per_line", /*is_free=*/true,
                   length.most() >= kWarpSize && (is_contiguous || TunedCount(lines) < kWarpSize));
  int64_t most = kBlockThreads, best = most;
  Size steps = length;
  if (schedule.by_blocks) {
    const int64_t lanes = is_contiguous ? MostLanes(scan, length) : 1;
    schedule.lanes =
        ChooseNear(chooser, "lanes", LegalValues::Doublings(1, lanes), length.most() / kWarpSize);
    const int64_t vectors = std::min<int64_t>(length.most() / schedule.lanes, kBlockThreads);
    most = best = llvm::alignTo(vectors, kWarpSize);
    // With lines to spare, fewer threads that each take more have less to exchange.
    if (TunedCount(lines) * most >= kScanRounds * gpu.WantedThreads())
      best = llvm::alignTo(llvm::divideCeil(length.typical(), schedule.lanes * kScanRounds),
                           kWarpSize);
  }
  schedule.threads =
      ChooseNear(chooser, "threads", LegalValues::Range(kWarpSize, most, kWarpSize), best);
  if (schedule.by_blocks) steps = CeilDiv(length, kScanRounds * schedule.threads * schedule.lanes);
  schedule.parts = ChooseParts(scan, lines, steps, schedule.by_blocks, gpu, chooser);
  return schedule;
}

SortSchedule ChooseForSort(graph::SortOp sort, const Description& gpu, Chooser& chooser) {
  const int64_t dim = sort.getDim();
  return ChooseForRows(SortRecords(sort), LoopRun::Across(sort.getType(), dim).size,
                       graph::SizesOf(sort.getKeys()[0])[dim], graph::SizesOf(sort)[dim], "method",
                       gpu, chooser);
}

ScatterSchedule ChooseForScatter(graph::ScatterOp scatter, const Description& gpu,
                                 Chooser& chooser) {
  const mlir::RankedTensorType type = graph::TypeOf(scatter.getUpdates()[0]);
  const ScatterRuns runs(scatter);
  const Size updates = runs.serial.size;
  ScatterSchedule schedule{.method = ChooseMethod(scatter, runs, chooser), .serial = runs.serial};
  for (int64_t dim : graph::IterationOrder(type)) {
    if (!llvm::is_contained(runs.serial.dims, dim))
      schedule.parallel.Append(dim, graph::SizesOf(type));
  }
  if (schedule.method == ScatterSchedule::Method::kWalk) {
    // Further owners would have no place, no update or no multiprocessor.
    const int64_t most =
        std::max<int64_t>(std::min({runs.places.most(), updates.most(),
                                    gpu.WantedThreads() / TunedCount(schedule.parallel.size)}),
                          1);
    schedule.owners = chooser.Number("owners", LegalValues::Range(1, most), most);
  } else if (schedule.method == ScatterSchedule::Method::kSegments) {
    const int64_t lanes = MostLanes(scatter, runs.row_width);
    schedule.lanes = chooser.Number("lanes", LegalValues::Doublings(1, lanes), lanes);
    schedule.sort = ChooseForRows(SortRecords(updates, PlaceBits(runs)), runs.batch.size, updates,
                                  updates, "sort_method", gpu, chooser);
  }
  return schedule;
}

}  // namespace modelc::cuda
