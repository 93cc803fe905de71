// The one way in which a loaded model is run on whole tensors.
//
// An instance hides how many devices the model is for, and whether each tensor is in the host's
// memory or in the device's. It does one run at a time. An Executable keeps an instance for each
// thread that is running it, and a Runner has one.

#ifndef MODELC_API_INSTANCE_H_
#define MODELC_API_INSTANCE_H_

#include <memory>
#include <optional>
#include <vector>

#include "api/memory.h"
#include "compiler/host_tensor.h"
#include "runtime/ensemble.h"

namespace modelc::api {

// For its time alone, a simulator computes only the values that can change it, and the inputs and
// outputs stay in the memory of a device that has its own.
enum class Purpose { kValues, kTime };

class Instance {
 public:
  struct Options {
    size_t variant = 0;
    Purpose purpose = Purpose::kValues;
    // For each device. A model for one device may use a pool instead of threads of its own.
    QueueOptions queue;
  };

  static absl::StatusOr<Instance> Create(const std::shared_ptr<const Model>& model,
                                         const Options& options);

  const Model& model() const { return *model_; }
  DeviceTraits device() const { return model_->device().traits(); }
  // Null on a real device.
  Simulation* simulation() const {
    return ensemble_ ? ensemble_->simulation() : context_->simulation();
  }
  // Then every rank must run equally often, and only one reports.
  bool is_under_mpi() const { return ensemble_ && ensemble_->is_under_mpi(); }
  bool reports() const { return !ensemble_ || ensemble_->has_first_device(); }
  // The contents of the other inputs cannot change the time.
  const std::vector<bool>& needed_inputs() const { return needed_inputs_; }
  // If it does, SetTensors copies the needed inputs, and runs never look at them again.
  bool keeps_inputs() const { return ensemble_ || resident_; }
  // If it does, SetTensors takes no outputs.
  bool keeps_outputs() const { return keeps_inputs() && purpose_ == Purpose::kTime; }
  // Null for a model for several devices.
  Context* context() const { return context_.get(); }

  // Of the inputs of later runs. Call it before SetTensors, if the variant has open inputs.
  absl::Status SetShapes(InputShapes shapes);
  // A model for several devices has no random operators.
  void set_seed(uint64_t seed) {
    if (context_) context_->set_seed(seed);
  }
  // Later runs read and write these tensors, which must live until the last of them has returned.
  absl::Status SetTensors(Memories inputs, Memories outputs);
  absl::Status Run(Profiler* profiler = nullptr);
  // A copy of what the last run gave for an output that is Memory::Late.
  absl::StatusOr<HostTensor> ReadLateOutput(size_t index, DType dtype) const;

 private:
  bool IsAllOnHost() const;
  // A run with some tensors on a GPU, which copies those that are on the host.
  absl::Status RunPartlyOnGpu(Profiler* profiler);

  std::shared_ptr<const Model> model_;
  Purpose purpose_ = Purpose::kValues;
  // One or the other.
  std::unique_ptr<Context> context_;
  std::optional<Ensemble> ensemble_;
  std::optional<PortMemory> resident_;  // Where a GPU that is timed has its inputs and outputs.
  std::vector<bool> needed_inputs_;
  Memories inputs_, outputs_;
  std::vector<modelc_buffer> input_buffers_, output_buffers_;
};

}  // namespace modelc::api

#endif  // MODELC_API_INSTANCE_H_
