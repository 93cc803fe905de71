#include "backends/cuda/device/cuda_device.h"

#include <cstdlib>

#include "backends/cuda/device/cuda_queue.h"
#include "backends/cuda/device/emulated_driver.h"
#include "backends/cuda/device/native_arch.h"
#include "backends/cuda/device/tensor_maps.h"
#include "runtime/artifact/parsed.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc::cuda {
namespace {

constexpr int kAmpere = 80;

class CudaDevice : public Device {
 public:
  CudaDevice(const format::Manifest& manifest, std::unique_ptr<Gpu> gpu, bool emulated)
      : manifest_(manifest), gpu_(std::move(gpu)), emulated_(emulated) {}

  absl::Status Load(const Program& program, std::string_view weights) {
    ASSIGN_OR_RETURN(transfers_, gpu_->CreateStream());
    ASSIGN_OR_RETURN(weights_, Allocate(weights.size()));
    RETURN_IF_ERROR(Write(weights.data(), weights_.get(), weights.size()));
    ASSIGN_OR_RETURN(kernels_, LoadKernels(*gpu_, program, manifest_));
    return absl::OkStatus();
  }

  DeviceTraits traits() const override {
    return {.name = gpu_->name().c_str(),
            .has_own_memory = true,
            .emulated = emulated_,
            .alignment = kAlignment,
            .ordinal = gpu_->ordinal()};
  }

  DeviceAddress weights() const override { return weights_.get(); }

  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) const override {
    return gpu_->Allocate(bytes);
  }

  absl::Status Read(DeviceAddress source, void* destination, size_t bytes) const override {
    return gpu_->Read(source, destination, bytes, transfers_.get());
  }

  absl::Status Write(const void* source, DeviceAddress destination, size_t bytes) const override {
    return gpu_->Write(source, destination, bytes, transfers_.get());
  }

  absl::Status Synchronize() const override {
    const Gpu::Scope scope(*gpu_);
    return CUDA_CALL(*gpu_, CtxSynchronize, );
  }

  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const QueueOptions&) const override {
    return cuda::CreateQueue(*gpu_, transfers_.get(), manifest_, kernels_);
  }

 private:
  const format::Manifest& manifest_;
  std::unique_ptr<Gpu> gpu_;
  bool emulated_;
  Owned<StreamHandle> transfers_;
  DeviceMemory weights_;
  std::vector<LoadedKernel> kernels_;
};

bool EnvironmentAsksToEmulate() {
  const char* value = std::getenv("MODELC_EMULATE");
  return value != nullptr && std::string_view(value) == "1";
}

absl::Status RequireCapability(const Gpu& gpu, const Program& program, Spelling spelling) {
  const int has = gpu.compute_capability();
  const int64_t needs = program.compute_capability();
  if (program.is_exclusive() ? has == needs : has >= needs) return absl::OkStatus();
  return CannotRunHere(
      Format("the code is for sm_%d%s, but %s is sm_%d", needs, program.is_exclusive() ? "a" : "",
             gpu.name(), has),
      has >= kAmpere ? "compile the model again with " +
                           Spell(spelling, Option::kArch, BestArch(has, gpu.max_shared_bytes()))
                     : "use sm_80 or later");
}

absl::StatusOr<std::unique_ptr<Device>> Open(const Artifact& artifact,
                                             const DeviceOptions& options) {
  Parsed<Program> parsed;
  const Program& program = *parsed;
  if (!parsed.Parse(artifact.code()) ||
      program.routines_size() != artifact.manifest().kernels_size()) {
    return absl::DataLossError("the artifact's code is not a CUDA program");
  }
  RETURN_IF_ERROR(CheckTensorMaps(program, artifact.manifest()));
  RETURN_IF_ERROR(ClaimDriver());
  const bool emulated = options.emulate || EnvironmentAsksToEmulate();
  ASSIGN_OR_RETURN(const Driver driver, emulated ? EmulatedDriver() : LoadDriver());
  RETURN_IF_ERROR(RequireVersion(driver, program.driver_version()));
  ASSIGN_OR_RETURN(std::unique_ptr<Gpu> gpu, Gpu::Open(driver, options.ordinal));
  RETURN_IF_ERROR(RequireCapability(*gpu, program, options.spelling));
  auto device = std::make_unique<CudaDevice>(artifact.manifest(), std::move(gpu), emulated);
  RETURN_IF_ERROR(device->Load(program, options.uploads_weights ? artifact.weights() : ""));
  return device;
}

const char* HowToEmulate(Spelling spelling) {
  if (spelling == Spelling::kFlags) return "--emulate (or MODELC_EMULATE=1)";
  return spelling == Spelling::kKeywords ? "emulate=True (or MODELC_EMULATE=1)"
                                         : "MODELC_EMULATE=1";
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact,
                                                   const DeviceOptions& options) {
  absl::StatusOr<std::unique_ptr<Device>> device = Open(artifact, options);
  if (!absl::IsUnimplemented(device.status())) return device;
  return absl::UnimplementedError(absl::StrCat(
      device.status().message(), ", or run without a GPU with ", HowToEmulate(options.spelling)));
}

absl::Status ReadFromGpu(DeviceAddress source, void* destination, size_t bytes) {
  RETURN_IF_ERROR(ClaimDriver());
  ASSIGN_OR_RETURN(const Driver driver, LoadDriver());
  ASSIGN_OR_RETURN(const std::unique_ptr<Gpu> gpu, Gpu::Open(driver));
  return gpu->Read(source, destination, bytes, /*stream=*/nullptr);
}

}  // namespace modelc::cuda
