// The executor: follows a model's steps, with an arena and a queue of its own.

#ifndef MODELC_RUNTIME_CONTEXT_H_
#define MODELC_RUNTIME_CONTEXT_H_

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/device.h"
#include "runtime/model.h"
#include "runtime/modelc.h"

namespace modelc {

using Buffers = std::span<const modelc_buffer>;

class Profiler;

// One thread uses a context at a time. Contexts of the same model run at once.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Create(std::shared_ptr<const Model> model,
                                                         const QueueOptions& options);

  // Null on a real device.
  Simulation* simulation() const { return queue_->simulation(); }

  // On a simulator, later runs compute values and check assertions only in these of the manifest's
  // steps. ValuesNeededForTiming gives the fewest that keep the cycles right.
  void ComputeOnly(std::vector<bool> steps);

  // Allocates nothing, unless it fails or has a profiler.
  absl::Status Run(Buffers inputs, Buffers outputs, Profiler* profiler = nullptr);

 private:
  Context() = default;

  absl::Status CheckBuffers(Buffers inputs, Buffers outputs) const;
  DeviceAddress Resolve(const format::Buffer& buffer, Buffers inputs, Buffers outputs) const;
  bool CopiesInPlace(const format::Step& step, Buffers inputs, Buffers outputs) const;
  // A branch changes `next`.
  absl::Status Issue(const format::Step& step, Buffers inputs, Buffers outputs, int& next);
  absl::Status Finish();

  std::shared_ptr<const Model> model_;
  DeviceMemory arena_;
  std::unique_ptr<Queue> queue_;
  std::vector<DeviceAddress> arguments_;  // Reserved for the widest launch.
  std::vector<bool> computing_steps_;     // Empty if all are.
  std::atomic<bool> running_ = false;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_CONTEXT_H_
