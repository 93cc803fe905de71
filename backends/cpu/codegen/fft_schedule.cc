#include "backends/cpu/codegen/fft_schedule.h"

#include "backends/cpu/abi.h"
#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/schedule.h"

namespace modelc::cpu {
namespace {

// With narrower vectors than this, one kernel takes longer than two with shorter lines.
constexpr int64_t kLeastVectorBytes = 32;
// A longer line that is alone gains more from whole vectors than a second kernel costs.
constexpr int64_t kLongestLoneLine = 128;
// A length that is a multiple of this has strides that are large powers of two.
constexpr int64_t kEvenPoints = 64;
// Butterflies of 16 points spill even with 32 registers, and were slower on a Zen 4.
constexpr int64_t kBestRadix = 8, kLargestRadix = 16;

int64_t TileBytes(const FftLines& lines, int64_t places, int lanes) {
  return lines.copies * places * 2 * lanes * SizeOf(lines.dtype);
}

}  // namespace

// A tile is on the stack. One of rows needs room for a spare place.
FftLimits FftLimitsOf(const Description& cpu) {
  const FftLimits::Longest longest{.row = kMaxScratchBytes / (2 * kLeastVectorBytes) - 1,
                                   .column = kMaxScratchBytes / (2 * kCacheLineBytes),
                                   .lone = kLongestLoneLine};
  return {longest, longest, /*few_lines=*/cpu.LoopLanes(sizeof(float)) / 2};
}

// Rows are transposed in whole squares. Without gaps between the places, the elements of a
// butterfly might all lie in one set of the cache, so it has them if they fit.
FftTile::FftTile(const FftLines& lines, const FftSchedule& schedule)
    : places(lines.points, schedule.largest_radix, /*odd_strides=*/lines.points % kEvenPoints == 0),
      positions(llvm::alignTo(lines.points + lines.is_packed,
                              lines.reads_rows || lines.writes_rows ? schedule.lanes : 1)),
      size(places.Before(positions - 1).constant().fixed() + 1) {
  if (TileBytes(lines, size, schedule.lanes) <= kMaxScratchBytes) return;
  places = FftPlaces(lines.points, schedule.largest_radix, /*odd_strides=*/false);
  size = positions;
}

FftSchedule ChooseForFft(mlir::Block& body, const Description& cpu, Chooser& chooser) {
  const FftLines lines(body);
  FftSchedule schedule;
  schedule.largest_radix =
      chooser.Number("largest_radix", LegalValues::Range(2, kLargestRadix), kBestRadix);

  auto bytes_with = [&](int lanes) {
    return TileBytes(lines, FftTile(lines, {lanes, schedule.largest_radix}).size, lanes);
  };
  int most = std::min<int64_t>(cpu.vector_bytes / SizeOf(lines.dtype),
                               llvm::PowerOf2Ceil(LikelyLength(lines.side_by_side.size)));
  while (most > 1 && bytes_with(most) > kMaxScratchBytes) most /= 2;
  // Rows do better with narrower vectors if their squares would be half empty, or their tile well
  // beyond the first cache. Columns gain more from whole cache lines.
  const bool is_too_wide = 2 * lines.points <= most || 2 * bytes_with(most) > 3 * cpu.l1_bytes;
  const bool narrows = lines.reads_rows && lines.writes_rows && is_too_wide &&
                       most * SizeOf(lines.dtype) > kLeastVectorBytes;
  schedule.lanes =
      chooser.Number("lanes", LegalValues::Doublings(1, most), narrows ? most / 2 : most);
  schedule.prefetch_distance = chooser.Number("prefetch_distance", LegalValues::Range(0, 2), 1);
  return schedule;
}

}  // namespace modelc::cpu
