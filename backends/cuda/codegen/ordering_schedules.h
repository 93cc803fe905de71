// Chooses the schedules of the kernels whose elements depend on an order: scans, sorts and
// scatters.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_ORDERING_SCHEDULES_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_ORDERING_SCHEDULES_H_

#include "backends/cuda/codegen/schedule.h"
#include "compiler/indexing/scatter_runs.h"

namespace modelc::cuda {

// The vectors that each thread has of one tile of a block's scan.
inline constexpr int64_t kScanRounds = 4;
// What each thread has of a sort's tile, if the tile is large enough.
inline constexpr int kRecordsPerThread = 8;
// Up to this many tiles in a row, a radix sort needs no launch that scans their counts.
inline constexpr int64_t kFewTiles = 16;

// A small sort may be a part of a loop's kernel, whose blocks have the usual size.
inline int ThreadsForTile(int64_t tile) {
  return std::max(static_cast<int>(tile / kRecordsPerThread), kBlockThreads);
}

// Of a number from 0 to the scatter's places, which are a count if they are open.
inline int PlaceBits(const ScatterRuns& runs) {
  return llvm::bit_width<uint64_t>(runs.places.is_open() ? std::min(runs.places.most(), kMostCount)
                                                         : runs.places.fixed());
}

ScanSchedule ChooseForScan(graph::ScanOp scan, const Description& gpu, Chooser& chooser);
SortSchedule ChooseForSort(graph::SortOp sort, const Description& gpu, Chooser& chooser);
ScatterSchedule ChooseForScatter(graph::ScatterOp scatter, const Description& gpu,
                                 Chooser& chooser);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_ORDERING_SCHEDULES_H_
