// An artifact that any threads may run at once, on memory of the host or of its device.

#ifndef MODELC_API_EXECUTABLE_H_
#define MODELC_API_EXECUTABLE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "api/files_read.h"
#include "api/instance.h"
#include "api/options.h"
#include "api/shared_pools.h"
#include "api/shared_weights.h"

namespace modelc::api {

class Executable {
 public:
  // `name` is for messages. The options must have passed their check for the artifact's target.
  Executable(std::string name, Artifact artifact, const RunOptions& options, FilesRead sources)
      : name_(std::move(name)),
        artifact_(std::move(artifact)),
        options_(options),
        sources_(std::move(sources)) {}

  const Artifact& artifact() const { return artifact_; }
  const std::string& name() const { return name_; }
  const RunOptions& options() const { return options_; }
  // What it was compiled from.
  const FilesRead& sources() const { return sources_; }

  // The file is either whole or not there. It may not be one that the model was compiled from.
  absl::Status Save(const std::string& path) const;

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
  absl::Status Run(size_t variant, Memories inputs, Memories outputs,
                   bool* reached_donated = nullptr);

 private:
  // There are as many instances as there have ever been runs at once.
  absl::StatusOr<Instance> TakeInstance(const std::shared_ptr<const Model>& model, size_t variant,
                                        ThreadPool* pool);
  absl::Status RunOnOne(const std::shared_ptr<const Model>& model, size_t variant, Memories inputs,
                        Memories outputs, bool* reached_donated);
  absl::Status RunOnSeveral(const std::shared_ptr<const Model>& model, size_t variant,
                            Memories inputs, Memories outputs) const;

  const std::string name_;
  const Artifact artifact_;
  const RunOptions options_;
  const FilesRead sources_;
  bool shares_weights_ = false;
  std::mutex mutex_;
  // Open sets these three, once.
  std::shared_ptr<const Model> model_;
  SharedWeights weights_;
  std::shared_ptr<SharedPools> pools_;  // Only on the CPU.
  std::vector<Instance> idle_;
};

}  // namespace modelc::api

#endif  // MODELC_API_EXECUTABLE_H_
