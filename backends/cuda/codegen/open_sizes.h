// What schedules and emitters share for sizes that only a run knows.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_OPEN_SIZES_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_OPEN_SIZES_H_

#include <algorithm>

#include "dialects/graph/size.h"

namespace modelc::cuda {

// The number of independent pieces of work, such as rows, for which a schedule is chosen. A typical
// size is that of a single example. So small a run mostly waits for its launches, whatever the
// schedule is, and a schedule for a modest batch serves large runs much better.
inline int64_t TunedCount(Size count) {
  constexpr int64_t kBatch = 8;
  return count.is_fixed() ? count.fixed() : std::min(kBatch * count.typical(), count.most());
}

// A condition as a size, which is 0 if it does not hold.
inline Size OneIfLess(Size a, Size b) { return IfLess(a, b, 1, 0); }

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_OPEN_SIZES_H_
