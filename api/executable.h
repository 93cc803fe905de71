// An artifact that any threads may run at once, on memory of the host or of its device.

#ifndef MODELC_API_EXECUTABLE_H_
#define MODELC_API_EXECUTABLE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "api/files_read.h"
#include "api/instance.h"
#include "api/options.h"
#include "api/shared_pools.h"
#include "api/shared_weights.h"

namespace modelc::api {

// The arguments of one run, and what it reports.
struct Call {
  size_t variant = 0;
  InputShapes shapes;  // Empty unless the variant has open inputs.
  Memories inputs, outputs;

  HostTensors late_outputs;  // One for each of `outputs` that is Memory::Late.
  // Whether a run that the model rejected had written to an output that has a donor.
  bool reached_donated = false;
};

class Executable {
 public:
  // `name` is for messages. The options must have passed their check for the artifact's target.
  Executable(std::string name, Artifact artifact, const RunOptions& options, FilesRead sources)
      : name_(std::move(name)),
        artifact_(std::move(artifact)),
        options_(options),
        sources_(std::move(sources)),
        seed_(options.seed) {}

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

  // Of the runs that start later.
  uint64_t seed() const { return seed_; }
  void set_seed(uint64_t seed) { seed_ = seed; }

  absl::Status Run(Call& call);

 private:
  // There are as many instances as there have ever been runs at once.
  absl::StatusOr<Instance> TakeInstance(const std::shared_ptr<const Model>& model, size_t variant,
                                        ThreadPool* pool);
  absl::Status RunOnOne(const std::shared_ptr<const Model>& model, Call& call);
  absl::Status RunOnSeveral(const std::shared_ptr<const Model>& model, const Call& call) const;

  const std::string name_;
  const Artifact artifact_;
  const RunOptions options_;
  const FilesRead sources_;
  std::atomic<uint64_t> seed_;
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
