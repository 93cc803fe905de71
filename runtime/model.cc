#include "runtime/model.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

std::vector<bool> StepsThatWriteDonated(const format::Manifest& manifest,
                                        const format::Variant& variant) {
  std::vector<int64_t> donors(variant.outputs_size(), -1);
  for (int input = 0; input < variant.inputs_size(); ++input) {
    if (variant.inputs(input).has_donated_to()) donors[variant.inputs(input).donated_to()] = input;
  }
  auto donor_of = [&](const format::Buffer& to) {
    return to.has_output() ? donors[to.output()] : -1;
  };
  std::vector<bool> writes;
  for (const format::Step& step : variant.steps()) {
    const auto& buffers = step.launch().buffers();
    const int read =
        step.has_launch() ? manifest.kernels(step.launch().kernel()).input_types_size() : 0;
    const int64_t donor = donor_of(step.copy().destination());
    const format::Buffer& source = step.copy().source();
    const auto& received = step.finish().results();
    auto is_donated = [&](const format::Buffer& to) { return donor_of(to) >= 0; };
    writes.push_back(
        (donor >= 0 && !(source.has_input() && source.input() == donor)) ||
        std::any_of(buffers.begin() + std::min(read, buffers.size()), buffers.end(), is_donated) ||
        std::any_of(received.begin(), received.end(), is_donated) || is_donated(step.device_id()) ||
        is_donated(step.seed()));
  }
  return writes;
}

absl::Status CheckAllocator(const modelc_allocator& allocator, const DeviceTraits& device) {
  if (allocator.allocate == nullptr || allocator.release == nullptr) {
    return absl::InvalidArgumentError("the allocator needs both of its functions");
  }
  if ((allocator.on_gpu != 0) == device.has_own_memory) return absl::OkStatus();
  return absl::InvalidArgumentError(
      device.has_own_memory
          ? "the model runs on a GPU, but the allocator gives the host's memory"
          : "the model runs in the host's memory, but the allocator gives a GPU's");
}

absl::StatusOr<DeviceMemory> AllocateWith(const modelc_allocator& allocator, size_t bytes) {
  if (bytes == 0) return DeviceMemory();
  // The deleter comes first, since making it may fail.
  DeviceMemory memory(nullptr, [allocator, bytes](DeviceAddress address) {
    allocator.release(allocator.user, address, bytes);
  });
  memory.reset(static_cast<DeviceAddress>(
      allocator.allocate(allocator.user, bytes, format::kBufferAlignment)));
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        Format("out of memory: the allocator refused %d bytes", bytes));
  }
  if (reinterpret_cast<uintptr_t>(memory.get()) % format::kBufferAlignment != 0) {
    return absl::InvalidArgumentError(Format(
        "the allocator gave memory that is not aligned to %d bytes", format::kBufferAlignment));
  }
  return memory;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(Artifact artifact,
                                                         const DeviceOptions& options,
                                                         const MemoryOptions& memory) {
  std::shared_ptr<Model> model(new Model(std::move(artifact), memory));
  ASSIGN_OR_RETURN(model->device_, OpenDevice(model->artifact_, options));
  if (memory.allocator)
    RETURN_IF_ERROR(CheckAllocator(*memory.allocator, model->device_->traits()));
  for (size_t index = 0; index < model->artifact_.variant_count(); ++index) {
    model->writes_donated_.push_back(
        StepsThatWriteDonated(model->manifest(), model->artifact_.variant(index)));
  }
  return model;
}

absl::StatusOr<DeviceMemory> Model::Allocate(size_t bytes) const {
  size_t claimed = claimed_bytes_;
  do {
    if (bytes > memory_.limit - claimed) {
      return absl::ResourceExhaustedError(
          Format("%d bytes are needed, but %d are in use and the model's memory limit is %d", bytes,
                 claimed, memory_.limit));
    }
  } while (!claimed_bytes_.compare_exchange_weak(claimed, claimed + bytes));
  absl::Cleanup unclaim = [&] { claimed_bytes_ -= bytes; };

  ASSIGN_OR_RETURN(DeviceMemory memory, memory_.allocator ? AllocateWith(*memory_.allocator, bytes)
                                                          : device_->Allocate(bytes));
  DeviceMemory::deleter_type counted = [self = shared_from_this(), free = memory.get_deleter(),
                                        bytes](DeviceAddress address) {
    free(address);
    self->live_bytes_ -= bytes;
    self->claimed_bytes_ -= bytes;
  };
  std::move(unclaim).Cancel();
  const size_t live = live_bytes_ += bytes;
  for (size_t peak = peak_bytes_; peak < live && !peak_bytes_.compare_exchange_weak(peak, live);) {
  }
  return DeviceMemory(memory.release(), std::move(counted));
}

MemoryUse Model::memory_use() const {
  const size_t live = live_bytes_;
  return {live, std::max<size_t>(live, peak_bytes_)};
}

}  // namespace modelc
