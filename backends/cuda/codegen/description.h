// The facts about a GPU from which the emitters derive their tiles and grids.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_DESCRIPTION_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_DESCRIPTION_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace modelc::cuda {

struct Description {
  // `arch` is "sm_80", "sm_90" or "sm_90a".
  static absl::StatusOr<Description> Of(const std::string& arch);

  // Enough to keep all of memory's bandwidth in use.
  int64_t WantedThreads() const { return 1024 * multiprocessors; }

  std::string arch;
  int compute_capability;
  int64_t multiprocessors;
  int64_t shared_bytes;  // The most that a block may have on any GPU that runs this code.
  // Whether it has wgmma, which no later GPU does.
  bool has_warp_groups = false;
  // Whether a kernel starts while the one before it ends.
  bool starts_early = false;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_DESCRIPTION_H_
