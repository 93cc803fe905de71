#include "backends/cpu/codegen/cpu_target.h"
#include "compiler/target.h"
#include "runtime/status_macros.h"

namespace modelc {

absl::StatusOr<std::unique_ptr<Target>> CreateTarget(const TargetOptions& options) {
  const std::string &name = options.name, &arch = options.arch;
  if (name == cpu::kTargetName) {
    if (!options.precision.empty() && options.precision != "f32") {
      return absl::UnimplementedError("the cpu target has no --precision " + options.precision +
                                      ": use f32");
    }
    if (!options.double_buffering)
      return absl::NotFoundError("--no-double-buffering needs --target tpu");
    ASSIGN_OR_RETURN(cpu::Description cpu, cpu::Description::Of(arch.empty() ? "host" : arch));
    return cpu::CreateTarget(std::move(cpu), options.fusion);
  }
  if (name == "cuda" || name == "tpu") {
    return absl::UnimplementedError("this modelc has no " + name + " back end: use --target cpu");
  }
  return absl::NotFoundError("there is no --target '" + name + "': use cpu");
}

}  // namespace modelc
