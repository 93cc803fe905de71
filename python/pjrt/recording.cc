#include "python/pjrt/recording.h"

#include <algorithm>
#include <mutex>

#include "api/profiling/report.h"
#include "api/profiling/table.h"
#include "api/profiling/trace.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// The mutex also guards the contents of each.
struct Active {
  static Active& Get() {
    static Active& active = *new Active();
    return active;
  }

  std::mutex mutex;
  std::vector<Recording*> recordings;
};

uint64_t Footprint(const format::Manifest& manifest) {
  uint64_t bytes = manifest.arena_bytes();
  for (const format::Port& port : manifest.inputs()) bytes += port.bytes();
  for (const format::Port& port : manifest.outputs()) bytes += port.bytes();
  return bytes;
}

}  // namespace

Recording::Recording() {
  const std::lock_guard lock(Active::Get().mutex);
  Active::Get().recordings.push_back(this);
}

void Recording::Stop() {
  const std::lock_guard lock(Active::Get().mutex);
  if (std::erase(Active::Get().recordings, this) > 0 && profiler_) profiler_->EndRun();
}

bool Recording::IsAnyActive() {
  const std::lock_guard lock(Active::Get().mutex);
  return !Active::Get().recordings.empty();
}

absl::Status Recording::Observe(const Program& program, std::span<Context* const> contexts,
                                absl::FunctionRef<absl::Status(std::span<Profiler>)> run) {
  auto& [mutex, recordings] = Active::Get();
  std::unique_lock lock(mutex);
  const bool has_timeline = std::ranges::any_of(
      recordings, [&](const Recording* recording) { return recording->WantsTimeline(program); });
  lock.unlock();
  const format::Manifest& manifest = program.model->manifest();
  std::vector<Profiler> profilers;
  profilers.reserve(contexts.size());
  for (const Context* context : contexts) {
    Simulation* simulation = context->simulation();
    profilers.push_back(has_timeline ? Profiler(manifest, simulation)
                                     : Profiler::TotalsOnly(manifest, simulation));
  }
  RETURN_IF_ERROR(run(profilers));
  lock.lock();
  for (Recording* recording : recordings) recording->Add(program, Slowest(profilers));
  return absl::OkStatus();
}

bool Recording::WantsTimeline(const Program& program) const {
  return !places_.contains(program.facts.fingerprint()) || profiler_->has_room();
}

void Recording::Add(const Program& program, const Profiler& run) {
  if (!profiler_) profiler_.emplace(joined_, &chip_.emplace(*run.chip())).BeginRun();
  const bool with_timeline = WantsTimeline(program);
  const auto [place, is_new] = places_.try_emplace(program.facts.fingerprint());
  if (is_new) place->second = Join(program);
  profiler_->Append(run, place->second.first_step, with_timeline);
  Share& share = shares_[place->second.share];
  ++share.calls;
  share.cycles += run.timeline().ticks;
}

// The ports and the arena are those of the largest program, and only tell the memory that it needs.
Recording::Place Recording::Join(const Program& program) {
  const format::Manifest& manifest = program.model->manifest();
  const int first_kernel = joined_.kernels_size(), first_step = joined_.steps_size();
  for (const format::Kernel& kernel : manifest.kernels()) {
    (*joined_.add_kernels() = kernel).set_name(program.facts.name() + "/" + kernel.name());
  }
  for (const format::Step& original : manifest.steps()) {
    format::Step& step = *joined_.add_steps() = original;
    if (step.has_launch()) step.mutable_launch()->set_kernel(first_kernel + step.launch().kernel());
    if (!step.has_branch()) continue;
    for (uint32_t& target : *step.mutable_branch()->mutable_targets()) target += first_step;
  }
  if (Footprint(manifest) >= Footprint(joined_)) {
    *joined_.mutable_inputs() = manifest.inputs();
    *joined_.mutable_outputs() = manifest.outputs();
  }
  joined_.set_arena_bytes(std::max(joined_.arena_bytes(), manifest.arena_bytes()));
  joined_.mutable_weights()->set_bytes(joined_.weights().bytes() + manifest.weights().bytes());
  joined_.set_target(manifest.target());
  joined_.set_arch(manifest.arch());
  joined_.set_precision(manifest.precision());
  shares_.push_back({program.facts.name()});
  return {shares_.size() - 1, first_step};
}

std::vector<Recording::Share> Recording::programs() const {
  const std::lock_guard lock(Active::Get().mutex);
  return shares_;
}

double Recording::clock_hz() const {
  const std::lock_guard lock(Active::Get().mutex);
  return chip_ ? chip_->chip().clock_hz : 0;
}

absl::StatusOr<std::string> Recording::Render(Format format) const {
  {
    const std::lock_guard lock(Active::Get().mutex);
    if (std::ranges::count(Active::Get().recordings, this) > 0) {
      return absl::InvalidArgumentError("the profile is not finished: leave its block first");
    }
  }
  if (!profiler_ || profiler_->Total().count == 0) {
    return absl::InvalidArgumentError("nothing ran on the simulator while it was being profiled");
  }
  std::string title = std::ranges::max(shares_, {}, &Share::cycles).name;
  if (shares_.size() > 1) absl::StrAppend(&title, " and ", shares_.size() - 1, " more");
  const api::ProfileSummary summary = api::Summarize(title, joined_, {}, *profiler_);
  if (format == Format::kHtml) return api::ReportHtml(summary, /*threads=*/1);
  return format == Format::kTable ? api::KernelTable(summary) : api::TraceJson(summary);
}

}  // namespace modelc::pjrt
