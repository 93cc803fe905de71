// The launches and copies that are queued between two waits.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_BATCH_H_
#define MODELC_BACKENDS_CUDA_DEVICE_BATCH_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "backends/cuda/abi.h"
#include "backends/cuda/device/driver.h"

namespace modelc::cuda {

// An entry of a routine, ready to launch.
struct LoadedEntry {
  KernelNode node;  // Without its parameters.
  std::vector<TensorMap> tensor_maps;
  std::optional<uint32_t> blocks_from;  // As in Entry.
};

struct Command {
  bool operator==(const Command&) const = default;

  const LoadedEntry* launch = nullptr;  // Null for a copy.
  bool starts_early = false;            // See Program.starts_early.
  // Among the batch's parameters: those of a launch, or a copy's source, destination and bytes.
  size_t first_parameter = 0, parameter_count = 0;
  std::optional<size_t> blocks_parameter;  // Among its own, if the number of blocks is open.
};

// Batches with equal commands differ only in addresses and sizes, so one graph can serve them all.
struct Batch {
  std::span<const DevicePointer> ParametersOf(const Command& command) const {
    return std::span(parameters).subspan(command.first_parameter, command.parameter_count);
  }

  std::vector<Command> commands;
  std::vector<DevicePointer> parameters;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_BATCH_H_
