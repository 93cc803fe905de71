// An artifact that any threads may run at once, on memory of the host or of its device.

#ifndef MODELC_PYTHON_NATIVE_EXECUTABLE_H_
#define MODELC_PYTHON_NATIVE_EXECUTABLE_H_

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "python/native/memory.h"
#include "python/native/shared_pools.h"
#include "python/native/shared_weights.h"
#include "runtime/ensemble.h"
#include "tools/cli/files_read.h"
#include "tools/cli/flags.h"

namespace modelc::python {

class Executable {
 public:
  // Of the flags, it takes the model's name, the threads, and whether to emulate.
  Executable(Artifact artifact, cli::Flags flags, cli::FilesRead sources)
      : artifact_(std::move(artifact)), flags_(std::move(flags)), sources_(std::move(sources)) {}

  const Artifact& artifact() const { return artifact_; }
  const cli::Flags& flags() const { return flags_; }
  // What it was compiled from.
  const cli::FilesRead& sources() const { return sources_; }

  // Before the first run, for a model for one device. Its weights then leave the artifact, which
  // can no longer be saved or profiled.
  void ShareWeights() { shares_weights_ = true; }
  // Frees the temporaries that it keeps for later runs.
  void DropContexts();

  // The first call opens the device.
  absl::StatusOr<std::shared_ptr<const Model>> Open();
  MemoryUse memory_use();

  // If the model rejects the run, `reached_donated` tells whether it had written to an output that
  // has a donor.
  absl::Status Run(size_t variant, std::span<const Memory> inputs, std::span<const Memory> outputs,
                   bool* reached_donated = nullptr);

 private:
  // There are as many contexts as there have ever been runs at once.
  absl::StatusOr<std::unique_ptr<Context>> TakeContext(const std::shared_ptr<const Model>& model,
                                                       ThreadPool* pool);

  const Artifact artifact_;
  const cli::Flags flags_;
  const cli::FilesRead sources_;
  bool shares_weights_ = false;
  std::mutex mutex_;
  // Open sets these three, once.
  std::shared_ptr<const Model> model_;
  SharedWeights weights_;
  std::shared_ptr<SharedPools> pools_;  // Only on the CPU.
  std::vector<std::unique_ptr<Context>> idle_;
};

}  // namespace modelc::python

#endif  // MODELC_PYTHON_NATIVE_EXECUTABLE_H_
