// A CUDA driver with two GPUs, which are the PTX emulator. A process has one, as it has one
// libcuda.
//
// It is stricter than NVIDIA's, so that misuse shows without a GPU. Every call needs the context to
// be current, a stale handle is an error, and work is done as late as is allowed: when its stream
// is synchronised. A fault does not spoil the context, as it would on a GPU.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_EMULATED_DRIVER_H_
#define MODELC_BACKENDS_CUDA_DEVICE_EMULATED_DRIVER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "backends/cuda/device/driver.h"
#include "backends/cuda/emulator/emulator.h"

namespace modelc::cuda {

Driver EmulatedDriver();

struct RecordedLaunch {
  std::string entry;  // Its name in the PTX.
  emulator::LaunchShape shape;
  emulator::Counters counters;
};

// While it lives, it receives every emulated launch of the runs that this thread makes, in order:
//
//   cuda::LaunchRecorder recorder;
//   RETURN_IF_ERROR(runner.Run());
//   for (const cuda::RecordedLaunch& launch : recorder.launches) ...
class LaunchRecorder {
 public:
  LaunchRecorder();
  LaunchRecorder(const LaunchRecorder&) = delete;
  ~LaunchRecorder();

  std::vector<RecordedLaunch> launches;

 private:
  LaunchRecorder* outer_;
};

struct EmulatedUse {
  // Now. Handles are modules, functions, streams, events, graphs and references to contexts.
  size_t live_bytes = 0, live_handles = 0;
  // Since the process began.
  int64_t allocations = 0, uploaded_bytes = 0, lone_launches = 0;
  int64_t instantiations = 0, node_updates = 0, graph_launches = 0, early_starts = 0;
};

EmulatedUse UseOfEmulatedDriver();

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_EMULATED_DRIVER_H_
