#include "backends/cuda/codegen/description.h"

namespace modelc::cuda {

// An A100 and an H100. Code for sm_80 also runs on sm_86 and sm_89, which have less shared memory.
absl::StatusOr<Description> Description::Of(const std::string& arch) {
  if (arch == "sm_80") return Description{arch, arch, 80, 108, 99 << 10, int64_t{40} << 30};
  Description hopper{arch, "sm_90", 90, 132, 227 << 10, int64_t{80} << 30};
  if (arch == "sm_90") return hopper;
  hopper.ptx_target = "sm_90a";
  hopper.has_warp_groups = true;
  hopper.starts_early = true;
  hopper.has_tensor_maps = arch == "sm_90a+tma";
  if (arch == "sm_90a" || hopper.has_tensor_maps) return hopper;
  return absl::NotFoundError("there is no CUDA architecture '" + arch +
                             "': use sm_80, sm_90, sm_90a or sm_90a+tma");
}

}  // namespace modelc::cuda
