// Runs an artifact on host tensors, which are whole even if it is for several devices.

#ifndef MODELC_API_RUNNER_H_
#define MODELC_API_RUNNER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "api/options.h"
#include "compiler/host_tensor.h"
#include "runtime/ensemble.h"

namespace modelc::api {

// For its time alone, a simulator computes only the values that can change it, and a GPU keeps the
// inputs and outputs in its own memory.
enum class Purpose { kValues, kTime };

class Runner {
 public:
  // Open and SetInputs in one, for values.
  static absl::StatusOr<Runner> Create(Artifact artifact, HostTensors inputs,
                                       const RunOptions& options);
  static absl::StatusOr<Runner> Open(Artifact artifact, const RunOptions& options, Purpose purpose,
                                     size_t variant = 0);

  // With only the variant that runs.
  const format::Manifest& manifest() const { return manifest_; }
  const RunOptions& options() const { return options_; }
  DeviceTraits device() const { return model_->device().traits(); }
  Simulation* simulation() const {
    return ensemble_ ? ensemble_->simulation() : context_->simulation();
  }
  // Then every rank must run equally often, and only one reports.
  bool is_under_mpi() const { return ensemble_ && ensemble_->is_under_mpi(); }
  bool reports() const { return !ensemble_ || ensemble_->has_first_device(); }
  const std::vector<bool>& needed_inputs() const { return needed_inputs_; }
  const HostTensors& outputs() const { return outputs_; }

  // Call it once, with an entry for each input. Those that are not needed are ignored.
  absl::Status SetInputs(HostTensors inputs);

  // A donated input starts as given, and from then on is what the last run left in its output.
  absl::Status Run(Profiler* profiler = nullptr);

 private:
  absl::StatusOr<HostTensor> Untouched(const format::Port& port) const;

  std::shared_ptr<const Model> model_;
  format::Manifest manifest_;
  RunOptions options_;
  // One or the other.
  std::unique_ptr<Context> context_;
  std::optional<Ensemble> ensemble_;
  Purpose purpose_ = Purpose::kValues;
  bool timing_only_ = false;
  std::optional<PortMemory> on_device_;
  std::vector<bool> needed_inputs_;
  HostTensors inputs_, outputs_;
  std::vector<modelc_buffer> input_buffers_, output_buffers_;
};

// The model's own outputs among `all`, those that are bounded at their real shapes.
absl::StatusOr<HostTensors> OwnOutputs(const format::Manifest& manifest, const HostTensors& all);

// Floats are normally distributed. Integers are 0 or 1, which are valid as token ids and as masks.
HostTensor RandomTensor(const TensorSpec& spec, uint64_t seed);
// Each that is `needed` has a seed of its own, so it is the same whichever others are.
HostTensors RandomInputs(const format::Manifest& manifest, const std::vector<bool>& needed);

}  // namespace modelc::api

#endif  // MODELC_API_RUNNER_H_
