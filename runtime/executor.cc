#include "runtime/executor.h"

#include <algorithm>
#include <bit>
#include <new>

#include "runtime/artifact/variants.h"
#include "runtime/profiler.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

using format::Step;

bool Asserts(const format::Manifest& manifest, const Step& step) {
  return step.has_launch() && !manifest.kernels(step.launch().kernel()).assertion().empty();
}

}  // namespace

absl::Status OutcomeOf(const Model& model, const absl::StatusOr<uint32_t>& status_word) {
  if (!status_word.ok() || *status_word == kStatusOk) return status_word.status();
  return absl::FailedPreconditionError(
      model.manifest().kernels(*status_word - AssertionStatus(0)).assertion());
}

Executor::Executor(const Model& model)
    : model_(model),
      run_{.sizes = RunSizes(model.manifest())},
      memory_(model, run_.sizes, [this] { return Finish(); }) {
  ForEachStep(model.manifest(), [&](const Step& step) {
    if (!step.has_launch()) return;
    const format::OpenKernel& open = model.manifest().kernels(step.launch().kernel()).open();
    arguments_.reserve(step.launch().buffers_size() + open.sizes_size());
    bytes_.reserve(step.launch().buffers_size());
    phases_.reserve(open.phases_size());
  });
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const Model& model,
                                                           QueueOptions options) {
  std::unique_ptr<Executor> executor(new Executor(model));
  options.interrupt = &executor->interrupt_;
  ASSIGN_OR_RETURN(executor->queue_, model.device().CreateQueue(options));
  return executor;
}

absl::Status Executor::Finish() {
  const absl::StatusOr<uint32_t> finished = queue_->Finish();
  // Work was left undone, so whatever else went wrong may only follow from that.
  if (interrupt_.stopped()) return interrupt_.Take();
  return OutcomeOf(model_, finished);
}

absl::Status Executor::TakeSteps(const RunSettings& settings, Buffers inputs, Buffers outputs,
                                 Profiler* profiler, std::optional<void*> stream) {
  run_ = settings;
  reached_donated_ = false;
  if (const int devices = DeviceCount(model_.manifest());
      devices > 1 && !exchanger_ && computing_steps_.empty()) {
    return absl::InvalidArgumentError(
        Format("the model is for %d devices, so its context must first join a job", devices));
  }
  queue_->UseStream(stream);
  absl::Status status = Attempt(inputs, outputs, profiler);
  if (!absl::IsResourceExhausted(status) || model_.manifest().expressions().empty()) return status;
  // What runs of other sizes have left may be in the way.
  memory_.Free(inputs);
  if (!reached_donated_) status = Attempt(inputs, outputs, profiler);
  if (!status.ok()) memory_.Free(inputs);
  return status;
}

// A run that fails leaves nothing in the queue, since its buffers are about to go.
absl::Status Executor::Attempt(Buffers inputs, Buffers outputs, Profiler* profiler) {
  absl::Status status;
  try {
    status = memory_.Begin(inputs, outputs);
    if (status.ok()) status = FollowSteps(profiler);
    if (status.ok()) status = memory_.End();
  } catch (const std::bad_alloc&) {
    queue_->Finish().IgnoreError();
    throw;
  }
  if (status.ok()) return status;
  const absl::StatusOr<uint32_t> finished = queue_->Finish();
  memory_.Abandon();
  // A size may be wrong only because a kernel before it rejected the run.
  return finished.ok() && *finished != kStatusOk ? OutcomeOf(model_, finished) : status;
}

absl::Status Executor::FollowSteps(Profiler* profiler) {
  const auto& steps = run_.sizes.variant().steps();
  if (profiler) profiler->BeginRun();
  bool may_be_rejected = false;
  for (int next = 0; next < steps.size();) {
    const int index = next++;
    const Step& step = steps[index];
    if (IsBookkeeping(step)) {
      RETURN_IF_ERROR(Take(step, next, profiler));
      continue;
    }
    if (interrupt_.ShouldStop()) return Finish();
    if (CopiesInPlace(step)) continue;
    if (model_.WritesDonated(run_.variant, index)) {
      if (std::exchange(may_be_rejected, false)) RETURN_IF_ERROR(Finish());
      reached_donated_ = true;
    }
    may_be_rejected |= !reached_donated_ && Asserts(model_.manifest(), step);
    if (!computing_steps_.empty())
      queue_->simulation()->set_computes_values(computing_steps_[index]);
    if (profiler) profiler->BeginStep(index);
    RETURN_IF_ERROR(Take(step, next, profiler));
    if (exchanger_) exchanger_->communicator().Poll();
    if (profiler) {
      RETURN_IF_ERROR(Finish());
      profiler->EndStep(index);
    }
  }
  if (profiler) profiler->EndRun();
  return absl::OkStatus();
}

bool Executor::CopiesInPlace(const Step& step) const {
  if (!step.has_copy()) return false;
  const std::optional<Extent> source = memory_.Find(step.copy().source());
  const std::optional<Extent> destination = memory_.Find(step.copy().destination());
  return source && destination && source->address == destination->address;
}

absl::Status Executor::Take(const Step& step, int& next, Profiler* profiler) {
  switch (step.action_case()) {
    case Step::kLaunch:
      return Launch(step.launch());
    case Step::kCopy:
      return Copy(step.copy());
    case Step::kBranch:
      return Branch(step.branch(), next);
    case Step::kSeed: {
      ASSIGN_OR_RETURN(const Extent seed, WaitFor(step.seed()));
      return model_.device().Write(&run_.seed, seed.address, seed.bytes);
    }
    case Step::kRequire:
      return run_.sizes.Require(step.require());
    case Step::kDefine: {
      ASSIGN_OR_RETURN(const Extent source, WaitFor(step.define().source()));
      int64_t value = 0;
      RETURN_IF_ERROR(model_.device().Read(source.address, &value, source.bytes));
      return run_.sizes.Define(step.define().symbol(), value);
    }
    case Step::kAssign:
      return run_.sizes.Assign(step.assign());
    case Step::kPlace:
      return memory_.Place(step.place());
    case Step::kRelease:
      memory_.Release(step.release());
      return absl::OkStatus();
    case Step::kMove:
      memory_.Move(step.move().source(), step.move().destination());
      return absl::OkStatus();
    case Step::kSizeOutput:
      return memory_.SizeOutput(step.size_output());
    default:
      return Communicate(step, profiler);
  }
}

absl::Status Executor::Launch(const format::Launch& launch) {
  const format::Kernel& kernel = model_.manifest().kernels(launch.kernel());
  const std::string_view node = launch.location();
  arguments_.clear();
  bytes_.clear();
  phases_.clear();
  for (const format::Buffer& buffer : launch.buffers()) {
    const std::optional<Extent> extent = memory_.Find(buffer);
    if (!extent) return memory_.FindOrExplain(buffer, node).status();
    arguments_.push_back(extent->address);
    bytes_.push_back(extent->bytes);
  }
  if (!kernel.has_open()) return queue_->Launch({launch.kernel(), arguments_, bytes_});

  ASSIGN_OR_RETURN(const bool has_work, AddSizes(kernel, node));
  if (!has_work) return absl::OkStatus();
  const double flops = run_.sizes.Value(kernel.open().flops()).value_or(INT64_MAX);
  const absl::Status launched =
      queue_->Launch({launch.kernel(), arguments_, bytes_, phases_, flops});
  if (launched.ok()) return launched;
  const auto& sizes = kernel.open().sizes();
  return {launched.code(),
          absl::StrCat(launch.location(), node.empty() ? "" : ": ", launched.message(),
                       run_.sizes.Where({sizes.data(), static_cast<size_t>(sizes.size())}))};
}

absl::StatusOr<bool> Executor::AddSizes(const format::Kernel& kernel, std::string_view node) {
  const auto results =
      std::span(bytes_).subspan(kernel.input_types_size(), kernel.output_types_size());
  if (!results.empty() && std::ranges::max(results) == 0) return false;
  bool has_items = false;
  for (const format::OpenKernel::Phase& phase : kernel.open().phases()) {
    const std::optional<uint64_t> items = run_.sizes.Count(phase.work_items());
    const std::optional<int64_t> grain = run_.sizes.Value(phase.grain());
    if (!items || !grain)
      return run_.sizes.BadCount(node, items ? phase.grain() : phase.work_items());
    const auto count = static_cast<int64_t>(*items);
    phases_.push_back({count, std::max<int64_t>(1, std::min(*grain, count))});
    has_items |= count > 0;
  }
  if (!has_items) return false;
  for (const uint32_t size : kernel.open().sizes()) {
    const std::optional<int64_t> value = run_.sizes.Value(size);
    if (!value) return run_.sizes.BadCount(node, size);
    arguments_.push_back(std::bit_cast<DeviceAddress>(*value));
  }
  return true;
}

absl::Status Executor::Copy(const format::Copy& copy) {
  ASSIGN_OR_RETURN(const Extent source, memory_.FindOrExplain(copy.source(), ""));
  ASSIGN_OR_RETURN(const Extent destination, memory_.FindOrExplain(copy.destination(), ""));
  queue_->Copy(source.address, destination.address, source.bytes);
  return absl::OkStatus();
}

absl::Status Executor::Branch(const format::Branch& branch, int& next) {
  uint32_t choice = 0;
  if (branch.has_count()) {
    RETURN_IF_ERROR(queue_->EndTurn());
    choice = NextTurn(branch.count(), memory_.turns());
  } else if (branch.has_selector()) {
    ASSIGN_OR_RETURN(const Extent selector, WaitFor(branch.selector()));
    RETURN_IF_ERROR(model_.device().Read(selector.address, &choice, selector.bytes));
  }
  next = branch.targets(std::min<uint32_t>(choice, branch.targets_size() - 1));
  return absl::OkStatus();
}

absl::StatusOr<Extent> Executor::WaitFor(const format::Buffer& buffer) {
  RETURN_IF_ERROR(Finish());
  return memory_.FindOrExplain(buffer, "");
}

// A model that communicates has no open sizes, so each buffer is where the manifest says.
absl::Status Executor::Communicate(const Step& step, Profiler* profiler) {
  RETURN_IF_ERROR(Finish());
  if (!exchanger_) return absl::OkStatus();
  int64_t unobserved = 0;
  return exchanger_->Take(
      step, [&](const format::Buffer& buffer) { return memory_.Find(buffer)->address; }, interrupt_,
      profiler ? profiler->departure() : unobserved);
}

}  // namespace modelc
