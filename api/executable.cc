#include "api/executable.h"

#include <algorithm>

#include "runtime/atomic_file.h"
#include "runtime/fork_delay.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

using Memories = std::span<const Memory>;

std::vector<modelc_buffer> BuffersOf(Memories tensors) {
  std::vector<modelc_buffer> buffers;
  buffers.reserve(tensors.size());
  for (const Memory& tensor : tensors) buffers.push_back({tensor.data.get(), tensor.bytes});
  return buffers;
}

bool IsOnHost(const Memory& tensor) { return tensor.place == Place::kHost; }

// Those on the host get a stand-in on the device.
absl::StatusOr<std::vector<Memory>> Stage(const std::shared_ptr<const Model>& model,
                                          Memories tensors) {
  std::vector<Memory> staged(tensors.begin(), tensors.end());
  for (Memory& tensor : staged) {
    RETURN_IF_ERROR(tensor.WaitForBorrowers());
    if (IsOnHost(tensor)) {
      ASSIGN_OR_RETURN(tensor, Memory::Allocate(model, tensor.bytes));
    } else if (tensor.place != PlaceOf(model->device())) {
      return absl::InvalidArgumentError("an array is on another device than the model");
    }
  }
  return staged;
}

// Its devices have memory of their own for the run, which copies every tensor.
absl::Status RunOnSeveral(const std::shared_ptr<const Model>& model, size_t variant, int threads,
                          Memories inputs, Memories outputs) {
  if (!std::ranges::all_of(inputs, IsOnHost) || !std::ranges::all_of(outputs, IsOnHost))
    return absl::InvalidArgumentError("a model for several devices takes arrays on the host");
  ASSIGN_OR_RETURN(Ensemble ensemble, Ensemble::Create(model, variant, threads));
  RETURN_IF_ERROR(ensemble.WriteInputs(BuffersOf(inputs)));
  RETURN_IF_ERROR(ensemble.Run());
  return ensemble.ReadOutputs(BuffersOf(outputs));
}

absl::Status RunPartlyOnGpu(const std::shared_ptr<const Model>& model, Context& context,
                            Memories inputs, Memories outputs) {
  ASSIGN_OR_RETURN(const std::vector<Memory> sources, Stage(model, inputs));
  ASSIGN_OR_RETURN(const std::vector<Memory> results, Stage(model, outputs));
  const Device& device = model->device();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!IsOnHost(inputs[i])) continue;
    RETURN_IF_ERROR(device.Write(inputs[i].data.get(), sources[i].data.get(), inputs[i].bytes));
  }
  // The default stream, in which DLPack's producers have been asked to finish their work.
  void* const stream = nullptr;
  RETURN_IF_ERROR(context.RunOnDevice(BuffersOf(sources), BuffersOf(results), nullptr, stream));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!IsOnHost(outputs[i])) continue;
    RETURN_IF_ERROR(device.Read(results[i].data.get(), outputs[i].data.get(), outputs[i].bytes));
  }
  return absl::OkStatus();
}

bool HoldsArtifact(const std::string& path) {
  const absl::StatusOr<Mapping> file = Mapping::OfEndsOfFile(path);
  return file.ok() && file->bytes().starts_with(format::kMagic);
}

}  // namespace

absl::Status Executable::Save(const std::string& path) const {
  // An artifact may go back to the file that it was loaded from.
  if (!HoldsArtifact(path)) RETURN_IF_ERROR(sources_.CheckDestination({"saving to", path}));
  return WriteFile(path, artifact_.bytes());
}

absl::StatusOr<std::shared_ptr<const Model>> Executable::Open() {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  if (model_ != nullptr) return model_;
  const DeviceOptions options{.emulate = options_.emulate,
                              .uploads_weights = !shares_weights_,
                              .spelling = options_.spelling};
  ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                   About(name_, Model::Load(artifact_, options)));
  if (artifact_.manifest().target() == "cpu") {
    pools_ = SharedPools::OfSize(options_.ThreadCount());
  }
  if (shares_weights_) {
    ASSIGN_OR_RETURN(weights_, About(name_, SharedWeights::Of(model)));
    artifact_.DiscardWeights();
  }
  model_ = model;
  return model;
}

MemoryUse Executable::memory_use() {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  return model_ ? model_->memory_use() : MemoryUse();
}

void Executable::DropContexts() {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  idle_.clear();
}

absl::StatusOr<std::unique_ptr<Context>> Executable::TakeContext(
    const std::shared_ptr<const Model>& model, ThreadPool* pool) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return Context::Create(model, {.pool = pool});
  std::unique_ptr<Context> context = std::move(idle_.back());
  idle_.pop_back();
  return context;
}

absl::Status Executable::Run(size_t variant, Memories inputs, Memories outputs,
                             bool* reached_donated) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, Open());
  if (DeviceCount(model->manifest()) > 1)
    return About(name_,
                 RunOnSeveral(model, variant, options_.threads.value_or(0), inputs, outputs));
  ASSIGN_OR_RETURN(std::unique_ptr<ThreadPool> pool, pools_ ? pools_->Take() : nullptr);
  ASSIGN_OR_RETURN(std::unique_ptr<Context> context, TakeContext(model, pool.get()));
  if (pool) context->UsePool(*pool);
  if (shares_weights_) context->UseWeights(weights_.addresses);
  RETURN_IF_ERROR(context->SelectVariant(variant));
  const absl::Status status =
      std::ranges::all_of(inputs, IsOnHost) && std::ranges::all_of(outputs, IsOnHost)
          ? context->Run(BuffersOf(inputs), BuffersOf(outputs))
          : RunPartlyOnGpu(model, *context, inputs, outputs);
  if (reached_donated && absl::IsFailedPrecondition(status))
    *reached_donated = context->reached_donated();
  if (pool) pools_->GiveBack(std::move(pool));
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(context));
  return About(name_, status);
}

}  // namespace modelc::api
