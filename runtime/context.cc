#include "runtime/context.h"

#include <algorithm>
#include <cstdint>
#include <new>

#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

// The event of a run that is in a GPU's stream.
struct StreamEvent final : Event {
  explicit StreamEvent(std::shared_ptr<const Model> owner) : model(std::move(owner)) {}

  bool IsReady() const override { return work->IsFinished(); }
  absl::Status Wait() const override { return OutcomeOf(*model, work->Wait()); }

  std::shared_ptr<const Model> model;
  std::unique_ptr<SentWork> work;
};

}  // namespace

Context::Context(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      next_{.sizes = RunSizes(model_->manifest())},
      staging_(*model_),
      outputs_(model_->manifest().outputs_size()) {}

absl::StatusOr<std::unique_ptr<Context>> Context::Create(std::shared_ptr<const Model> model,
                                                         const QueueOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Context> context, CreateWithoutArena(std::move(model), options));
  RETURN_IF_ERROR(context->executor_->memory().ReserveArena());
  return context;
}

absl::StatusOr<std::unique_ptr<Context>> Context::CreateWithoutArena(
    std::shared_ptr<const Model> model, const QueueOptions& options) {
  std::unique_ptr<Context> context(new Context(std::move(model)));
  ASSIGN_OR_RETURN(context->executor_, Executor::Create(*context->model_, options));
  return context;
}

Context::~Context() {
  try {
    WaitForSubmitted().IgnoreError();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // Only making the message of an error allocates, and the wait is over by then.
  }
}

absl::Status Context::CheckNotForkedInRun() const {
  if (last_on_thread_ == nullptr || !last_on_thread_->is_orphan()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "this context was running when the process forked: create another");
}

// The outcome of a run is for whoever has its event.
absl::Status Context::WaitForSubmitted() {
  RETURN_IF_ERROR(CheckNotForkedInRun());
  if (last_on_thread_) std::exchange(last_on_thread_, nullptr)->Wait().IgnoreError();
  if (last_in_stream_) has_results_ &= std::exchange(last_in_stream_, nullptr)->Wait().ok();
  return absl::OkStatus();
}

absl::Status Context::Join(Communicator* communicator) {
  RETURN_IF_ERROR(WaitForSubmitted());
  executor_->exchanger().reset();
  if (communicator == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(executor_->exchanger(), Exchanger::Create(*model_, *communicator));
  return absl::OkStatus();
}

absl::Status Context::SelectVariant(std::optional<size_t> variant) {
  const Artifact& artifact = model_->artifact();
  if (variant >= artifact.variant_count()) {
    return absl::InvalidArgumentError(
        Format("there is no variant %d: the model has %d", *variant, artifact.variant_count()));
  }
  has_shapes_ &= variant == next_.variant;
  if (std::exchange(selected_, variant) != variant && !executor_->computing_steps().empty()) {
    executor_->computing_steps().clear();
    simulation()->set_computes_values(true);
  }
  return absl::OkStatus();
}

void Context::ComputeOnly(std::vector<bool> steps) {
  selected_ = selected_.value_or(0);
  if (simulation() != nullptr) executor_->computing_steps() = std::move(steps);
}

absl::Status Context::SetInputShapes(InputShapes shapes) {
  const Artifact& artifact = model_->artifact();
  ForgetInputShapes();
  ASSIGN_OR_RETURN(next_.variant, selected_ || artifact.variant_count() == 1
                                      ? selected_.value_or(0)
                                      : artifact.FindVariant(shapes));
  RETURN_IF_ERROR(next_.sizes.Start(artifact.variant(next_.variant), shapes));
  has_shapes_ = true;
  return absl::OkStatus();
}

absl::StatusOr<Context::Output> Context::GetOutput(size_t index) {
  if (index >= outputs_.size()) {
    return absl::InvalidArgumentError(
        Format("there is no output %d: the model has %d", index, outputs_.size()));
  }
  if (describes_run_) RETURN_IF_ERROR(WaitForSubmitted());
  const bool has_run = describes_run_ && has_results_;
  if (!has_run && !has_shapes_) {
    const size_t variant = selected_.value_or(0);
    RETURN_IF_ERROR(next_.sizes.Start(model_->artifact().variant(variant)));
  }
  const RunSizes& sizes = has_run ? executor_->sizes() : next_.sizes;
  const format::Port& port = sizes.variant().outputs(index);
  OutputState& output = outputs_[index];
  sizes.GetShape(port, output.shape);
  return Output{output.shape,
                has_run ? output.buffer : modelc_buffer{nullptr, sizes.BytesOf(port).value_or(0)}};
}

absl::Status Context::Prepare(Buffers inputs, Buffers outputs, size_t alignment) {
  if (!has_shapes_) {
    const Artifact& artifact = model_->artifact();
    ASSIGN_OR_RETURN(next_.variant, selected_ ? *selected_ : VariantFor(artifact, inputs, outputs));
    RETURN_IF_ERROR(next_.sizes.Start(artifact.variant(next_.variant)));
  }
  RETURN_IF_ERROR(CheckBuffers(next_.sizes, inputs, outputs, alignment));
  describes_run_ = true;
  return absl::OkStatus();
}

absl::Status Context::PrepareOnDevice(Buffers inputs, Buffers outputs, void* stream) {
  const DeviceTraits traits = model_->device().traits();
  if (!traits.has_own_memory && stream != nullptr) {
    return absl::InvalidArgumentError("this device has no streams: pass NULL");
  }
  return Prepare(inputs, outputs, traits.alignment);
}

absl::Status Context::OrAbandon(absl::FunctionRef<absl::Status()> run) {
  const std::optional<Exchanger>& exchanger = executor_->exchanger();
  if (!exchanger) return run();
  absl::Status status;
  try {
    status = run();
  } catch (const std::bad_alloc&) {
    // A status with no message takes no memory.
    exchanger->communicator().Abandon(absl::ResourceExhaustedError(""));
    throw;
  }
  if (!status.ok()) exchanger->communicator().Abandon(status);
  return status;
}

absl::Status Context::Run(Buffers inputs, Buffers outputs, Profiler* profiler) {
  if (!model_->device().traits().has_own_memory) return RunOnDevice(inputs, outputs, profiler);
  RETURN_IF_ERROR(WaitForSubmitted());
  has_results_ = false;
  return OrAbandon([&] {
    RETURN_IF_ERROR(Prepare(inputs, outputs, 1));
    return RunStaged(inputs, outputs, profiler);
  });
}

absl::Status Context::RunOnDevice(Buffers inputs, Buffers outputs, Profiler* profiler,
                                  std::optional<void*> stream) {
  RETURN_IF_ERROR(WaitForSubmitted());
  has_results_ = false;
  return OrAbandon([&] {
    RETURN_IF_ERROR(PrepareOnDevice(inputs, outputs, stream.value_or(nullptr)));
    return Execute(next_, inputs, outputs, profiler, stream);
  });
}

absl::StatusOr<std::shared_ptr<Event>> Context::Submit(Buffers inputs, Buffers outputs,
                                                       void* stream) {
  RETURN_IF_ERROR(CheckNotForkedInRun());
  if (const absl::Status prepared = PrepareOnDevice(inputs, outputs, stream); !prepared.ok()) {
    // The runs before this one still need their job.
    if (executor_->exchanger()) RETURN_IF_ERROR(WaitForSubmitted());
    return OrAbandon([&] { return absl::Status(prepared); });
  }
  if (!model_->device().traits().has_own_memory) return SubmitToThread(inputs, outputs);
  return SubmitToStream(inputs, outputs, stream);
}

absl::StatusOr<std::shared_ptr<Event>> Context::SubmitToThread(Buffers inputs, Buffers outputs) {
  auto run = [this, settings = next_, inputs = std::vector(inputs.begin(), inputs.end()),
              outputs = std::vector(outputs.begin(), outputs.end())] {
    return OrAbandon([&] { return Execute(settings, inputs, outputs, nullptr); });
  };
  auto done = std::make_shared<HostEvent>();
  RETURN_IF_ERROR(dispatcher_.Submit(std::move(run), done));
  last_on_thread_ = done;
  return done;
}

std::shared_ptr<Event> Context::SubmitToStream(Buffers inputs, Buffers outputs, void* stream) {
  // Made first, so that running out of memory cannot lose the only trace of work that was sent.
  const auto event = std::make_shared<StreamEvent>(model_);
  const absl::Status sent = OrAbandon([&] {
    has_results_ = false;
    RETURN_IF_ERROR(executor_->TakeSteps(next_, inputs, outputs, nullptr, stream));
    ASSIGN_OR_RETURN(event->work, executor_->queue().Send());
    NoteResults();
    return absl::OkStatus();
  });
  if (!sent.ok()) return HostEvent::Finished(sent);
  last_in_stream_ = event;
  return event;
}

absl::Status Context::RunIn(DeviceAddress arena, Buffers inputs, Buffers outputs,
                            Profiler* profiler) {
  executor_->memory().UseArena(arena);
  return OrAbandon([&] {
    next_.variant = selected_.value_or(0);
    RETURN_IF_ERROR(next_.sizes.Start(model_->artifact().variant(next_.variant)));
    return Execute(next_, inputs, outputs, profiler);
  });
}

absl::Status Context::RunStaged(Buffers inputs, Buffers outputs, Profiler* profiler) {
  auto attempt = [&]() -> absl::Status {
    if (const absl::Status resized = staging_.Resize(next_.sizes); !resized.ok())
      return {resized.code(), absl::StrCat(resized.message(), next_.sizes.WhereInputs())};
    RETURN_IF_ERROR(staging_.WriteInputs(inputs));
    return Execute(next_, staging_.inputs(), staging_.outputs(), profiler);
  };
  absl::Status status = attempt();
  if (absl::IsResourceExhausted(status) && !model_->manifest().expressions().empty()) {
    // What runs of other sizes have left may be in the way. The host's inputs have not changed.
    staging_.Free();
    executor_->memory().Free(inputs);
    status = attempt();
    if (absl::IsResourceExhausted(status)) staging_.Free();
  }
  RETURN_IF_ERROR(status);
  has_results_ = false;
  for (size_t i = 0; i < outputs.size(); ++i) RETURN_IF_ERROR(ReadOutput(i, outputs[i]));
  has_results_ = true;
  return absl::OkStatus();
}

absl::Status Context::ReadOutput(size_t index, const modelc_buffer& host) {
  OutputState& output = outputs_[index];
  const auto source = static_cast<DeviceAddress>(output.buffer.data);
  if (IsHeld(host)) {
    output.on_host.resize(output.buffer.bytes);
    output.buffer.data = output.on_host.data();
  } else {
    const RunSizes& sizes = executor_->sizes();
    RETURN_IF_ERROR(CheckRoom(sizes, sizes.variant().outputs(index), host));
    output.buffer.data = host.data;
  }
  return model_->device().Read(source, output.buffer.data, output.buffer.bytes);
}

absl::Status Context::Execute(const RunSettings& settings, Buffers inputs, Buffers outputs,
                              Profiler* profiler, std::optional<void*> stream) {
  has_results_ = false;
  RETURN_IF_ERROR(executor_->TakeSteps(settings, inputs, outputs, profiler, stream));
  RETURN_IF_ERROR(executor_->Finish());
  NoteResults();
  return absl::OkStatus();
}

void Context::NoteResults() {
  for (size_t i = 0; i < outputs_.size(); ++i)
    outputs_[i].buffer = executor_->memory().outputs()[i];
  has_results_ = true;
}

}  // namespace modelc
