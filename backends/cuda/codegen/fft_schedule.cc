#include "backends/cuda/codegen/fft_schedule.h"

#include "backends/cuda/abi.h"
#include "backends/cuda/codegen/open_sizes.h"
#include "backends/cuda/codegen/schedule.h"

namespace modelc::cuda {
namespace {

// Of the numbers in a tile, without the gaps between them. With the usual size, several blocks
// share a multiprocessor, so that some load while others compute.
constexpr int64_t kLeastTileBytes = 4 << 10, kUsualTileBytes = 32 << 10, kLargeTileBytes = 64 << 10;
// Of the numbers in one butterfly, which fill half of a thread's registers.
constexpr int64_t kButterflyBytes = 128;
// What a tile's columns should take of each row of a tensor: one sector of memory, or better two.
constexpr int64_t kSectorBytes = 32;
constexpr int64_t kMostThreads = 512;

// Enough for whole sectors, but not so many that multiprocessors get no block.
int64_t BestLines(const FftLines& lines, const Description& gpu) {
  const int64_t part_bytes = SizeOf(lines.dtype);
  const int64_t line_bytes = lines.copies * lines.points * 2 * part_bytes;
  auto lines_in = [&](int64_t bytes) -> int64_t {
    return llvm::bit_floor<uint64_t>(std::max<int64_t>(bytes / line_bytes, 1));
  };
  int64_t least = lines_in(kLeastTileBytes), best = lines_in(kUsualTileBytes);
  if (!lines.reads_rows || !lines.writes_rows) {
    best = std::max(best, std::min(2 * kSectorBytes / part_bytes, lines_in(kLargeTileBytes)));
    least = std::max(least, kSectorBytes / part_bytes);
  }
  const int64_t count = TunedCount(lines.groups.size * lines.side_by_side.size);
  while (best > least && count / best < 2 * gpu.multiprocessors) best /= 2;
  return best;
}

}  // namespace

FftLimits FftLimitsOf(const Description& gpu) {
  auto longest = [](int64_t part_bytes) -> FftLimits::Longest {
    return {.row = kLargeTileBytes / (2 * part_bytes),
            .column = kLargeTileBytes / (2 * kSectorBytes),
            .lone = kUsualTileBytes / 2 / (2 * part_bytes)};
  };
  return {longest(sizeof(float)), longest(sizeof(double)), /*few_lines=*/gpu.multiprocessors};
}

FftSchedule ChooseForFft(mlir::Block& body, const Description& gpu, Chooser& chooser) {
  const FftLines lines(body);
  const int64_t number_bytes = 2 * SizeOf(lines.dtype);
  FftSchedule schedule;
  // Small radices leave the most gaps, which a long line has no room for.
  auto line_bytes = [&](int64_t radix) {
    return lines.copies * number_bytes * LinePitch({lines.points, radix, /*odd_strides=*/true});
  };
  const int64_t largest = kButterflyBytes / number_bytes;
  graph::Shape radices = {largest};
  for (int64_t radix = 2; radix < largest; ++radix) {
    if (line_bytes(radix) <= gpu.shared_bytes) radices.push_back(radix);
  }
  schedule.largest_radix = chooser.Number("largest_radix", LegalValues::OneOf(radices), largest);

  const int64_t count = std::min((lines.groups.size * lines.side_by_side.size).most(),
                                 kLargeTileBytes / number_bytes);
  const int64_t most = std::min<int64_t>(gpu.shared_bytes / line_bytes(schedule.largest_radix),
                                         llvm::PowerOf2Ceil(count));
  const LegalValues legal_lines = LegalValues::Doublings(1, most);
  schedule.lines =
      chooser.Number("lines", legal_lines, legal_lines.RoundDown(BestLines(lines, gpu)));

  // A thread for each of the largest butterflies.
  const int64_t butterflies =
      llvm::divideCeil(lines.copies * schedule.lines * lines.points, schedule.largest_radix);
  schedule.threads =
      chooser.Number("threads", LegalValues::Range(kWarpSize, kMostThreads, kWarpSize),
                     std::min<int64_t>(llvm::alignTo(butterflies, kWarpSize), kMostThreads));
  return schedule;
}

}  // namespace modelc::cuda
