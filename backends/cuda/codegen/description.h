// The facts about a GPU from which fusions and schedules are chosen.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_DESCRIPTION_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_DESCRIPTION_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace modelc::cuda {

// The threads of a block, where nothing else decides it.
inline constexpr int kBlockThreads = 256;

struct Description {
  // `arch` is "sm_80", "sm_90", "sm_90a" or "sm_90a+tma".
  static absl::StatusOr<Description> Of(const std::string& arch);

  int64_t WantedThreads() const { return wanted_threads_each * multiprocessors; }

  std::string arch;
  std::string ptx_target;  // The architecture without its suffix, as LLVM and ptxas name it.
  int compute_capability;
  int64_t multiprocessors;
  int64_t shared_bytes;  // The most that a block may have on any GPU that runs this code.
  // Of the GPU that the code is tuned for. Others that run it may have more or less, so this guides
  // plans and refuses none.
  int64_t memory_bytes;
  // Whether it has wgmma, which no later GPU does.
  bool has_warp_groups = false;
  // Whether a kernel starts while the one before it ends.
  bool starts_early = false;
  // Whether kernels may use TMA, mbarriers and warps with separate roles. It is never a default,
  // because those instructions have run only on the emulator.
  bool has_tensor_maps = false;

  // The threads on each multiprocessor that keep all of memory's bandwidth in use.
  int64_t wanted_threads_each = 1024;
  // The fewest independent parts, such as the rows of a softmax, for which one kernel is better
  // than two that could each use the whole GPU.
  int64_t min_parallelism = 8;
  // The simple operations that it does in the time that one byte takes from memory.
  double operations_per_byte = 10;
  // The multiplications that a block of a contraction does while it fetches one element.
  double products_per_fetch = 64;
  // The same while a block that has its multiprocessor to itself finishes one result.
  double products_per_result = 256;
};

struct Settings {
  Description gpu;
  bool uses_tf32;  // For f32 contractions.
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_DESCRIPTION_H_
