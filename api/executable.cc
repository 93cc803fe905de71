#include "api/executable.h"

#include "runtime/atomic_file.h"
#include "runtime/fork_delay.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

bool HoldsArtifact(const std::string& path) {
  const absl::StatusOr<Mapping> file = Mapping::OfEndsOfFile(path);
  return file.ok() && file->bytes().starts_with(format::kMagic);
}

absl::Status RunOn(Instance& instance, Call& call) {
  RETURN_IF_ERROR(instance.context()->SelectVariant(call.variant));
  if (!call.shapes.empty()) RETURN_IF_ERROR(instance.SetShapes(call.shapes));
  RETURN_IF_ERROR(instance.SetTensors(call.inputs, call.outputs));
  const absl::Status status = instance.Run();
  call.reached_donated =
      absl::IsFailedPrecondition(status) && instance.context()->reached_donated();
  RETURN_IF_ERROR(status);
  const format::Variant& variant = instance.model().artifact().variant(call.variant);
  for (int i = 0; i < variant.outputs_size(); ++i) {
    if (!call.outputs[i].is_late()) continue;
    ASSIGN_OR_RETURN(call.late_outputs.emplace_back(),
                     instance.ReadLateOutput(i, DType{variant.outputs(i).dtype()}));
  }
  return absl::OkStatus();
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

absl::StatusOr<Instance> Executable::TakeInstance(const std::shared_ptr<const Model>& model,
                                                  size_t variant, ThreadPool* pool) {
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return Instance::Create(model, {.variant = variant, .queue = {.pool = pool}});
  Instance instance = std::move(idle_.back());
  idle_.pop_back();
  return instance;
}

absl::Status Executable::Run(Call& call) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, Open());
  return About(name_, DeviceCount(model->manifest()) > 1 ? RunOnSeveral(model, call)
                                                         : RunOnOne(model, call));
}

absl::Status Executable::RunOnSeveral(const std::shared_ptr<const Model>& model,
                                      const Call& call) const {
  // The instance is not kept, because it has threads, and a copy of every tensor.
  const QueueOptions queue{.threads = static_cast<int>(options_.threads.value_or(0))};
  ASSIGN_OR_RETURN(Instance instance,
                   Instance::Create(model, {.variant = call.variant, .queue = queue}));
  RETURN_IF_ERROR(instance.SetTensors(call.inputs, call.outputs));
  return instance.Run();
}

absl::Status Executable::RunOnOne(const std::shared_ptr<const Model>& model, Call& call) {
  ASSIGN_OR_RETURN(std::unique_ptr<ThreadPool> pool, pools_ ? pools_->Take() : nullptr);
  ASSIGN_OR_RETURN(Instance instance, TakeInstance(model, call.variant, pool.get()));
  Context& context = *instance.context();
  if (pool) context.UsePool(*pool);
  if (shares_weights_) context.UseWeights(weights_.addresses);
  context.set_seed(seed_);
  const absl::Status status = RunOn(instance, call);
  if (pool) pools_->GiveBack(std::move(pool));
  const ForkDelay delay;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(instance));
  return status;
}

}  // namespace modelc::api
