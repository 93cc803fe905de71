#include "backends/cuda/codegen/description.h"

namespace modelc::cuda {

// An A100 and an H100. Code for sm_80 also runs on sm_86 and sm_89, which have less shared memory.
absl::StatusOr<Description> Description::Of(const std::string& arch) {
  if (arch == "sm_80") return Description{arch, 80, 108, 99 << 10};
  if (arch == "sm_90") return Description{arch, 90, 132, 227 << 10};
  if (arch == "sm_90a")
    return Description{arch, 90, 132, 227 << 10, /*has_warp_groups=*/true, /*starts_early=*/true};
  return absl::NotFoundError("there is no CUDA architecture '" + arch +
                             "': use sm_80, sm_90 or sm_90a");
}

}  // namespace modelc::cuda
