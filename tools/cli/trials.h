// Runs one kernel by itself, under one schedule after another, on the same made-up inputs.

#ifndef MODELC_TOOLS_CLI_TRIALS_H_
#define MODELC_TOOLS_CLI_TRIALS_H_

#include <optional>
#include <string>

#include "api/runner.h"
#include "compiler/lone_kernel.h"
#include "tools/cli/loading.h"

namespace modelc::cli {

struct Trial {
  format::Kernel kernel;  // As an artifact describes it.
  std::string device;     // What ran it.
  // Of one launch. It is not set under emulation, whose speed says nothing of a GPU's.
  std::optional<double> seconds;
  HostTensors results;  // Without any padding of their layouts.
};

// A rough measure of a launch's time, as the bytes that a device could move instead.
double WorkOf(plan::KernelOp kernel);

class Trials {
 public:
  // The loader has started the compilation that the kernel is from.
  Trials(plan::KernelOp kernel, Loader& loader);

  absl::StatusOr<Trial> Run(mlir::DictionaryAttr schedule);

  // Says how the results differ by more than two orders of summing could explain, if they do.
  std::optional<std::string> Mismatch(const Trial& got, const Trial& wanted) const;

 private:
  absl::StatusOr<api::Runner> Open(const LoneKernel& compiled, int64_t launches,
                                   api::Purpose purpose);
  absl::StatusOr<std::optional<double>> Time(const LoneKernel& compiled,
                                             const DeviceTraits& device);

  plan::KernelOp kernel_;
  Loader& loader_;
  HostTensors inputs_;
};

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_TRIALS_H_
