#include "backends/cuda/emulator/traffic.h"

#include <algorithm>
#include <bit>

namespace modelc::cuda::emulator {
namespace {

constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankWidth = 4;
constexpr uint32_t kSectorSize = 32;

}  // namespace

void CountWavefronts(const uint32_t* offsets, LaneMask lanes, uint32_t size, Traffic& traffic) {
  // A phase is as many lanes as could fill the banks once. An aligned access of several words
  // conflicts in all of them or in none, so its first word stands for it.
  const int phase_lanes = kBanks * kBankWidth / std::max(size, kBankWidth);
  for (int first = 0; first < kLanes; first += phase_lanes) {
    const LaneMask phase = lanes & (kAllLanes >> (kLanes - phase_lanes) << first);
    if (phase == 0) continue;
    LaneMask in_bank[kBanks] = {};  // One lane for each distinct word.
    int deepest = 0;
    for (const int lane : LanesOf{phase}) {
      const uint32_t word = offsets[lane] / kBankWidth;
      LaneMask& bank = in_bank[word % kBanks];
      bool broadcast = false;
      int depth = 1;
      for (const int other : LanesOf{bank}) {
        broadcast |= offsets[other] / kBankWidth == word;
        ++depth;
      }
      if (broadcast) continue;
      bank |= 1u << lane;
      deepest = std::max(deepest, depth);
    }
    traffic.wavefronts += deepest;
    ++traffic.ideal_wavefronts;
  }
}

void CountSectors(const uint64_t* addresses, const uint32_t* sizes, LaneMask lanes,
                  Traffic& traffic) {
  uint64_t sectors[kLanes];
  uint32_t bytes[kLanes];  // A bit for each byte of a sector that is asked for.
  int count = 0;
  for (const int lane : LanesOf{lanes}) {
    const uint64_t sector = addresses[lane] / kSectorSize;
    int index = count - 1;
    while (index >= 0 && sectors[index] != sector) --index;
    if (index < 0) {
      index = count++;
      sectors[index] = sector;
      bytes[index] = 0;
    }
    bytes[index] |= ((1u << sizes[lane]) - 1) << (addresses[lane] % kSectorSize);
  }
  int distinct_bytes = 0;
  for (int i = 0; i < count; ++i) distinct_bytes += std::popcount(bytes[i]);
  traffic.sectors += count;
  traffic.ideal_sectors += (distinct_bytes + kSectorSize - 1) / kSectorSize;
}

}  // namespace modelc::cuda::emulator
