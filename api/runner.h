// Runs an artifact again and again on one set of host tensors, which it owns.

#ifndef MODELC_API_RUNNER_H_
#define MODELC_API_RUNNER_H_

#include <cstdint>
#include <vector>

#include "api/instance.h"
#include "api/options.h"
#include "compiler/host_tensor.h"

namespace modelc::api {

class Runner {
 public:
  // Open and SetInputs in one, for values.
  static absl::StatusOr<Runner> Create(Artifact artifact, HostTensors inputs,
                                       const RunOptions& options);
  static absl::StatusOr<Runner> Open(Artifact artifact, const RunOptions& options, Purpose purpose,
                                     size_t variant = 0);

  // With only the variant that runs. Once there are inputs, its sizes are those that they decide.
  const format::Manifest& manifest() const { return manifest_; }
  const RunOptions& options() const { return options_; }
  const Instance& instance() const { return instance_; }
  // One whose size depends on data is there after a run for values.
  const HostTensors& outputs() const { return outputs_; }

  // It takes an entry for each input. Those that are not needed are ignored.
  absl::Status SetInputs(HostTensors inputs);

  // A donated input starts as given, and from then on is what the last run left in its output.
  absl::Status Run(Profiler* profiler = nullptr);

 private:
  Runner(Instance instance, size_t variant, const RunOptions& options, Purpose purpose)
      : instance_(std::move(instance)),
        variant_(variant),
        manifest_(instance_.model().artifact().ManifestOf(variant)),
        options_(options),
        purpose_(purpose) {}

  absl::Status SetShapesOf(const HostTensors& inputs);
  // Memory for a tensor whose contents do not matter yet.
  absl::StatusOr<HostTensor> Untouched(const format::Port& port) const;

  Instance instance_;
  size_t variant_;
  format::Manifest manifest_;
  RunOptions options_;
  Purpose purpose_;
  HostTensors inputs_, outputs_;
  std::vector<Memory> input_memory_, output_memory_;
};

// The model's own outputs among `all`, those that are bounded at their real shapes.
absl::StatusOr<HostTensors> OwnOutputs(const format::Manifest& manifest, const HostTensors& all);

// Floats are normally distributed. Integers are 0 or 1, which are valid as token ids and as masks.
HostTensor RandomTensor(const TensorSpec& spec, uint64_t seed);
// Each that is `needed` has a seed of its own, so it is the same whichever others are.
HostTensors RandomInputs(std::span<const TensorSpec> specs, const std::vector<bool>& needed);

}  // namespace modelc::api

#endif  // MODELC_API_RUNNER_H_
