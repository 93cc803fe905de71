// The launches and copies that are queued between two waits.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_BATCH_H_
#define MODELC_BACKENDS_CUDA_DEVICE_BATCH_H_

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cuda/abi.h"
#include "backends/cuda/device/driver.h"

namespace modelc::cuda {

// An entry of a routine, ready to launch.
struct LoadedEntry {
  KernelNode node;  // Without its parameters.
  std::vector<TensorMap> tensor_maps;
};

struct Command {
  bool operator==(const Command&) const = default;

  const LoadedEntry* launch = nullptr;  // Null for a copy.
  bool starts_early = false;            // See Program.starts_early.
  size_t copied_bytes = 0;
  // Among the batch's addresses: a launch's parameters, or a copy's source and destination.
  size_t first_address = 0, address_count = 0;
};

// Batches with equal commands differ only in addresses, so one graph can serve them all.
struct Batch {
  std::span<const DevicePointer> AddressesOf(const Command& command) const {
    return std::span(addresses).subspan(command.first_address, command.address_count);
  }

  std::vector<Command> commands;
  std::vector<DevicePointer> addresses;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_BATCH_H_
