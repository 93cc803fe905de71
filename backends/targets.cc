#include "backends/cpu/codegen/cpu_target.h"
#include "backends/cuda/codegen/cuda_target.h"
#include "backends/cuda/device/native_arch.h"
#include "backends/tpu/codegen/tpu_target.h"
#include "compiler/target.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

absl::StatusOr<std::unique_ptr<Target>> CreateCpuTarget(const TargetOptions& options) {
  ASSIGN_OR_RETURN(cpu::Description cpu,
                   cpu::Description::Of(options.arch.empty() ? "host" : options.arch));
  if (options.precision == "tf32")
    return absl::UnimplementedError("the cpu target has no precision tf32: use f32 or bf16");
  return cpu::CreateTarget(std::move(cpu), options);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Target>> CreateTarget(const TargetOptions& options) {
  if (!llvm::is_contained<std::string>({"", "f32", "tf32", "bf16"}, options.precision)) {
    return absl::NotFoundError("there is no precision '" + options.precision +
                               "': use f32, tf32 or bf16");
  }
  if (options.name == tpu::kTargetName) {
    ASSIGN_OR_RETURN(tpu::ChipFile chip,
                     tpu::ChipFile::Of(options.arch.empty() ? "v6e" : options.arch));
    return tpu::CreateTarget(std::move(chip), options);
  }
  if (!options.double_buffering)
    return absl::NotFoundError("only the tpu target can do without double buffering");
  if (options.name == cpu::kTargetName) return CreateCpuTarget(options);
  if (options.name == cuda::kTargetName) {
    ASSIGN_OR_RETURN(
        cuda::Description gpu,
        cuda::Description::Of(options.arch.empty() ? cuda::NativeArch() : options.arch));
    return cuda::CreateTarget(std::move(gpu), options);
  }
  return absl::NotFoundError("there is no target '" + options.name + "': use cpu, cuda or tpu");
}

}  // namespace modelc
