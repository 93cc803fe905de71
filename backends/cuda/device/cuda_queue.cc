#include "backends/cuda/device/cuda_queue.h"

#include "absl/cleanup/cleanup.h"
#include "backends/cuda/device/launcher.h"
#include "runtime/artifact/variants.h"
#include "runtime/status_macros.h"

namespace modelc::cuda {
namespace {

class CudaQueue : public Queue {
 public:
  CudaQueue(const Gpu& gpu, const format::Manifest& manifest, std::span<const LoadedKernel> kernels)
      : gpu_(gpu), manifest_(manifest), kernels_(kernels), launcher_(gpu) {
    // A batch has each step at most once, since a loop waits for its condition.
    size_t commands = 0, addresses = 0;
    ForEachStep(manifest, [&](const format::Step& step) {
      commands += step.has_launch() ? kernels[step.launch().kernel()].launches.size() : 1;
      addresses += step.has_launch() ? step.launch().buffers_size() + 1 : 2;
    });
    batch_.commands.reserve(commands);
    batch_.addresses.reserve(addresses);
  }

  absl::Status Start() {
    ASSIGN_OR_RETURN(own_stream_, gpu_.CreateStream());
    stream_ = own_stream_.get();
    ASSIGN_OR_RETURN(status_word_, gpu_.Allocate(sizeof(kStatusOk)));
    return ResetStatus();
  }

  void UseStream(std::optional<void*> stream) override {
    stream_ = static_cast<StreamHandle>(stream.value_or(own_stream_.get()));
  }

  void Launch(uint32_t kernel, std::span<const DeviceAddress> buffers) override {
    for (const KernelNode& launch : kernels_[kernel].launches) {
      batch_.commands.push_back({.launch = &launch,
                                 .starts_early = kernels_[kernel].starts_early,
                                 .first_address = batch_.addresses.size(),
                                 .address_count = buffers.size() + 1});
    }
    for (DeviceAddress buffer : buffers) batch_.addresses.push_back(PointerOf(buffer));
    batch_.addresses.push_back(PointerOf(status_word_.get()));
    may_fail_ |= !manifest_.kernels(kernel).assertion().empty();
  }

  void Copy(DeviceAddress source, DeviceAddress destination, size_t bytes) override {
    if (bytes == 0) return;
    batch_.commands.push_back(
        {.copied_bytes = bytes, .first_address = batch_.addresses.size(), .address_count = 2});
    batch_.addresses.insert(batch_.addresses.end(), {PointerOf(source), PointerOf(destination)});
  }

  absl::StatusOr<uint32_t> Finish() override {
    const absl::Cleanup forget = [this] {
      batch_.commands.clear();
      batch_.addresses.clear();
      may_fail_ = false;
    };
    const Gpu::Scope scope(gpu_);
    if (status_may_be_set_) RETURN_IF_ERROR(ResetStatus());
    status_may_be_set_ = may_fail_;
    // Also after an error, since the caller may free what the commands before it use.
    absl::Cleanup wait = [this] {
      if (!DriverIsInherited()) gpu_.driver().StreamSynchronize(stream_);
    };
    RETURN_IF_ERROR(launcher_.Submit(batch_, stream_));
    std::move(wait).Cancel();
    RETURN_IF_ERROR(CUDA_CALL(gpu_, StreamSynchronize, stream_));
    return may_fail_ ? FetchStatus() : kStatusOk;
  }

 private:
  absl::Status ResetStatus() {
    return gpu_.Write(&kStatusOk, status_word_.get(), sizeof(kStatusOk), stream_);
  }

  absl::StatusOr<uint32_t> FetchStatus() {
    uint32_t status = kStatusOk;
    RETURN_IF_ERROR(gpu_.Read(status_word_.get(), &status, sizeof(status), stream_));
    status_may_be_set_ = status != kStatusOk;
    if (status == kStatusOk || status - AssertionStatus(0) < kernels_.size()) return status;
    return absl::InternalError(absl::StrCat("a kernel left ", status, " in the status word"));
  }

  const Gpu& gpu_;
  const format::Manifest& manifest_;
  std::span<const LoadedKernel> kernels_;
  Owned<StreamHandle> own_stream_;
  StreamHandle stream_ = nullptr;
  DeviceMemory status_word_;
  Launcher launcher_;
  Batch batch_;
  bool may_fail_ = false;  // Whether the batch asserts. Otherwise the status word is not fetched.
  bool status_may_be_set_ = false;  // By an earlier batch, which failed in whatever way.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const Gpu& gpu, const format::Manifest& manifest,
                                                   std::span<const LoadedKernel> kernels) {
  auto queue = std::make_unique<CudaQueue>(gpu, manifest, kernels);
  RETURN_IF_ERROR(queue->Start());
  return queue;
}

}  // namespace modelc::cuda
