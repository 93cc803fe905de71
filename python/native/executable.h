// An artifact that any threads may run at once, on memory of the host or of its device.

#ifndef MODELC_PYTHON_NATIVE_EXECUTABLE_H_
#define MODELC_PYTHON_NATIVE_EXECUTABLE_H_

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "python/native/memory.h"
#include "runtime/ensemble.h"
#include "tools/cli/flags.h"

namespace modelc::python {

class Executable {
 public:
  // Of the flags, it takes the model's name, the threads, and whether to emulate.
  Executable(Artifact artifact, cli::Flags flags)
      : artifact_(std::move(artifact)), flags_(std::move(flags)) {}

  const Artifact& artifact() const { return artifact_; }
  const cli::Flags& flags() const { return flags_; }

  // The first call opens the device.
  absl::StatusOr<std::shared_ptr<const Model>> Open();
  MemoryUse memory_use();

  // If the model rejects the run, `reached_donated` tells whether it had written to an output that
  // has a donor.
  absl::Status Run(size_t variant, std::span<const Memory> inputs, std::span<const Memory> outputs,
                   bool* reached_donated = nullptr);

 private:
  // There are as many contexts as there have ever been runs at once.
  absl::StatusOr<std::unique_ptr<Context>> TakeContext(const std::shared_ptr<const Model>& model);

  const Artifact artifact_;
  const cli::Flags flags_;
  std::mutex mutex_;
  std::shared_ptr<const Model> model_;
  std::vector<std::unique_ptr<Context>> idle_;
};

}  // namespace modelc::python

#endif  // MODELC_PYTHON_NATIVE_EXECUTABLE_H_
