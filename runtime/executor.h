// Takes the steps of a model's runs, one run at a time, with memory and a queue of its own.

#ifndef MODELC_RUNTIME_EXECUTOR_H_
#define MODELC_RUNTIME_EXECUTOR_H_

#include <memory>
#include <optional>
#include <vector>

#include "runtime/collectives/exchanger.h"
#include "runtime/interrupt.h"
#include "runtime/run_memory.h"

namespace modelc {

class Profiler;

// What decides a run, besides its buffers.
struct RunSettings {
  size_t variant = 0;
  RunSizes sizes;  // Started, for that variant.
  uint64_t seed = 0;
};

// What a status word, or the failure to get one, means for a run.
absl::Status OutcomeOf(const Model& model, const absl::StatusOr<uint32_t>& status_word);

class Executor {
 public:
  static absl::StatusOr<std::unique_ptr<Executor>> Create(const Model& model, QueueOptions options);

  Queue& queue() const { return *queue_; }
  void UseQueue(std::unique_ptr<Queue> queue) { queue_ = std::move(queue); }
  RunMemory& memory() { return memory_; }
  Interrupt& interrupt() { return interrupt_; }
  // It is set for one device of a model for several.
  std::optional<Exchanger>& exchanger() { return exchanger_; }
  // On a simulator, the steps that compute values. Empty if all do.
  std::vector<bool>& computing_steps() { return computing_steps_; }

  // The buffers have been checked. If it succeeds, what it has queued may not have finished.
  absl::Status TakeSteps(const RunSettings& settings, Buffers inputs, Buffers outputs,
                         Profiler* profiler, std::optional<void*> stream);
  // Waits for the queue. It fails if the model has rejected the run, or an interrupt stopped it.
  absl::Status Finish();

  // These describe the last run.
  const RunSizes& sizes() const { return run_.sizes; }
  bool reached_donated() const { return reached_donated_; }

 private:
  explicit Executor(const Model& model);

  absl::Status Attempt(Buffers inputs, Buffers outputs, Profiler* profiler);
  absl::Status FollowSteps(Profiler* profiler);
  bool CopiesInPlace(const format::Step& step) const;
  // A branch changes `next`.
  absl::Status Take(const format::Step& step, int& next, Profiler* profiler);
  absl::Status Launch(const format::Launch& launch);
  // Adds an open kernel's sizes to the arguments, and says whether it has anything to do.
  absl::StatusOr<bool> AddSizes(const format::Kernel& kernel, std::string_view node);
  absl::Status Copy(const format::Copy& copy);
  absl::Status Branch(const format::Branch& branch, int& next);
  absl::Status Communicate(const format::Step& step, Profiler* profiler);
  // Waits for the queue, so that the host may use the buffer.
  absl::StatusOr<Extent> WaitFor(const format::Buffer& buffer);

  const Model& model_;
  RunSettings run_;
  RunMemory memory_;
  Interrupt interrupt_;
  std::unique_ptr<Queue> queue_;
  std::optional<Exchanger> exchanger_;
  std::vector<bool> computing_steps_;
  bool reached_donated_ = false;
  // The parts of a KernelCall, reserved for the widest launch.
  std::vector<DeviceAddress> arguments_;
  std::vector<uint64_t> bytes_;
  std::vector<KernelCall::Phase> phases_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_EXECUTOR_H_
