// Checks the arguments of a model's runs, and has an executor of its own take their steps.
//
// Submit starts a run and returns an event. A GPU's stream then carries the run on, and for a
// device without streams a thread of the context's own does. The Run functions take the same steps
// on the calling thread, after the runs that were submitted, and return once they have finished.

#ifndef MODELC_RUNTIME_CONTEXT_H_
#define MODELC_RUNTIME_CONTEXT_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/dispatcher.h"
#include "runtime/executor.h"
#include "runtime/model.h"
#include "runtime/modelc.h"
#include "runtime/port_memory.h"

namespace modelc {

// One thread uses a context at a time. Contexts of the same model run at once.
class Context {
 public:
  struct Output {
    std::span<const int64_t> shape;  // format::kOpen for a dimension that data has yet to decide.
    // Before a run it has no data, and no bytes either if the shape is not known.
    modelc_buffer buffer;
  };

  static absl::StatusOr<std::unique_ptr<Context>> Create(std::shared_ptr<const Model> model,
                                                         const QueueOptions& options);
  // For a host of many models, which lends memory to each run. Only RunIn works on it.
  static absl::StatusOr<std::unique_ptr<Context>> CreateWithoutArena(
      std::shared_ptr<const Model> model, const QueueOptions& options);

  // Waits for the runs that were submitted.
  ~Context();

  // Null on a real device.
  Simulation* simulation() const { return executor_->queue().simulation(); }

  // Other threads may use this during a run.
  Interrupt& interrupt() { return executor_->interrupt(); }

  // Later runs are those of one device of a model for several. The communicator must outlive them.
  // Without one, only a simulator can run such a model, and only for its time.
  absl::Status Join(Communicator* communicator);

  // For a host of many models, which share threads and equal weights. Both must outlive later runs.
  void UsePool(ThreadPool& pool) { executor_->queue().UsePool(pool); }
  void UseWeights(const WeightAddresses& weights) { executor_->memory().UseWeights(weights); }
  // Later runs give their work to this queue, in place of the device's own.
  void UseQueue(std::unique_ptr<Queue> queue) { executor_->UseQueue(std::move(queue)); }

  // Later runs use this shape variant. With none, as at first, each uses the only one that its
  // buffers' sizes fit.
  absl::Status SelectVariant(std::optional<size_t> variant);

  // Later runs have inputs of these shapes, which open inputs need. Unless a variant is selected,
  // they also choose one. After a failure, or the selection of another variant, none are set.
  absl::Status SetInputShapes(InputShapes shapes);
  void ForgetInputShapes() { has_shapes_ = describes_run_ = false; }
  // Null unless shapes are set.
  const RunSizes* input_sizes() const { return has_shapes_ ? &next_.sizes : nullptr; }
  // What later runs draw their random numbers from.
  void set_seed(uint64_t seed) { next_.seed = seed; }

  // An output of the last run, which it waits for. If that failed, or shapes were set since, it is
  // one of the next run. The shape lives until the same output is asked for again.
  //
  // A run may be given kHeld in place of any output's buffer. The data is then the context's, and
  // is the same kind of memory as the inputs. It lasts until the next run, which may take it as an
  // input.
  absl::StatusOr<Output> GetOutput(size_t index);

  // On a simulator, later runs compute values and check assertions only in these steps of the
  // selected variant, or else the first. ValuesNeededForTiming gives the fewest that keep the
  // cycles right.
  void ComputeOnly(std::vector<bool> steps);

  // On the host's memory. A device with its own works on copies, which the first run makes room
  // for. Nothing else is allocated, unless a run fails, has a profiler, or outgrows earlier ones.
  absl::Status Run(Buffers inputs, Buffers outputs, Profiler* profiler = nullptr);

  // On the device's memory, and in the caller's `stream` if there is one.
  absl::Status RunOnDevice(Buffers inputs, Buffers outputs, Profiler* profiler = nullptr,
                           std::optional<void*> stream = std::nullopt);

  // Like RunOnDevice, but it returns once the run is queued, behind those submitted before. It
  // fails only if it refuses the arguments or cannot queue: what goes wrong in the run is the
  // event's outcome. On a GPU, it waits as far as the last step for which the host needs a value.
  absl::StatusOr<std::shared_ptr<Event>> Submit(Buffers inputs, Buffers outputs, void* stream);

  // On the device's memory. The caller vouches for the buffers, which are not checked.
  absl::Status RunIn(DeviceAddress arena, Buffers inputs, Buffers outputs, Profiler* profiler);

  // Whether the last run got as far as writing to an output that has a donor. A run that an earlier
  // step has rejected does not.
  bool reached_donated() const { return executor_->reached_donated(); }

 private:
  struct OutputState {
    modelc_buffer buffer = {};  // Of the last run that succeeded.
    std::vector<int64_t> shape;
    std::vector<char> on_host;  // A held output's copy, if the device has its own memory.
  };

  explicit Context(std::shared_ptr<const Model> model);

  // However `run` fails, no other device of the job is left waiting for this one.
  absl::Status OrAbandon(absl::FunctionRef<absl::Status()> run);
  // These complete `next_` for a run on the buffers, and check them.
  absl::Status Prepare(Buffers inputs, Buffers outputs, size_t alignment);
  absl::Status PrepareOnDevice(Buffers inputs, Buffers outputs, void* stream);
  // It fails in a forked child, if a submitted run had not finished at the fork.
  absl::Status CheckNotForkedInRun() const;
  absl::Status WaitForSubmitted();
  absl::StatusOr<std::shared_ptr<Event>> SubmitToThread(Buffers inputs, Buffers outputs);
  std::shared_ptr<Event> SubmitToStream(Buffers inputs, Buffers outputs, void* stream);
  absl::Status RunStaged(Buffers inputs, Buffers outputs, Profiler* profiler);
  // Copies an output of a staged run to the host.
  absl::Status ReadOutput(size_t index, const modelc_buffer& host);
  absl::Status Execute(const RunSettings& settings, Buffers inputs, Buffers outputs,
                       Profiler* profiler, std::optional<void*> stream = std::nullopt);
  void NoteResults();

  std::shared_ptr<const Model> model_;
  std::optional<size_t> selected_;
  RunSettings next_;
  bool has_shapes_ = false;
  bool describes_run_ = false;  // Whether a run has started since the shapes were set.
  PortMemory staging_;
  // A submitted run uses these three until it has finished.
  std::unique_ptr<Executor> executor_;
  std::vector<OutputState> outputs_;
  bool has_results_ = false;
  // The last submitted run that may be unfinished: one or the other, as the device has streams.
  std::shared_ptr<Event> last_in_stream_;
  std::shared_ptr<HostEvent> last_on_thread_;
  Dispatcher dispatcher_;
};

}  // namespace modelc

#endif  // MODELC_RUNTIME_CONTEXT_H_
