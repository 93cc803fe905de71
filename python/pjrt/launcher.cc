#include "python/pjrt/launcher.h"

#include <algorithm>
#include <chrono>

#include "python/pjrt/backlog.h"
#include "python/pjrt/recording.h"
#include "runtime/collectives/job.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// Waking the dispatcher, and then being woken by it, takes some tens of microseconds.
constexpr std::chrono::microseconds kQuickRun(200);

using Events = std::vector<std::shared_ptr<HostEvent>>;

void AddOnce(const std::shared_ptr<HostEvent>& event, Events& events) {
  if (std::ranges::find(events, event) == events.end()) events.push_back(event);
}

}  // namespace

struct Launcher::Run {
  std::vector<Launch> launches;  // One for each device.
  Events arguments;              // The run fails if one of these does.
  Events earlier_runs;
  bool is_recorded = false;
};

Launcher::Launcher(Program program, Assignment assignment)
    : program_(std::move(program)), assignment_(std::move(assignment)) {
  const format::Manifest& manifest = program_.model->manifest();
  asserts_ = std::ranges::any_of(
      manifest.kernels(), [](const format::Kernel& kernel) { return !kernel.assertion().empty(); });
  donates_ = std::ranges::any_of(manifest.inputs(), &format::Port::has_donated_to);
  takes_fixed_time_ = assignment_.ids.size() == 1 &&
                      std::ranges::none_of(manifest.steps(), &format::Step::has_branch);
}

Launcher::~Launcher() {
  for (Device* device : assignment_.devices) device->Forget(program_);
}

absl::StatusOr<bool> Launcher::FindArguments(std::span<const Arguments> arguments, Run& run) const {
  bool may_be_rejected = false;
  for (const Arguments& of_device : arguments) {
    for (const Argument& argument : of_device) {
      const Origin& origin = argument.buffer->origin();
      // Donors would be lost in a run that only passes on the failure of an earlier one.
      if (donates_ && (origin.may_be_rejected || origin.done->IsReady())) {
        RETURN_IF_ERROR(origin.done->Wait());
      }
      if (origin.done->IsReady() && origin.done->Wait().ok()) continue;
      AddOnce(origin.done, run.arguments);
      may_be_rejected |= origin.may_be_rejected;
    }
  }
  return may_be_rejected;
}

absl::Status Launcher::Allocate(std::span<const Arguments> arguments, Run& run,
                                std::vector<Launch::Donor>& donors) const {
  run.launches.clear();
  donors.clear();
  for (size_t i = 0; i < arguments.size(); ++i) {
    ASSIGN_OR_RETURN(
        run.launches.emplace_back(),
        Launch::Prepare(program_.model->manifest(), *assignment_.devices[i], arguments[i], donors));
  }
  return absl::OkStatus();
}

absl::StatusOr<Launcher::Results> Launcher::Submit(std::span<const Arguments> arguments) const {
  if (arguments.empty()) return Results();  // All of its devices are other ranks'.
  Run run{.is_recorded = Recording::IsAnyActive()};
  ASSIGN_OR_RETURN(const bool arguments_may_be_rejected, FindArguments(arguments, run));
  // A rejected call must give its donors back, a recording must be complete when its block ends,
  // and MPI may be called only by one thread at a time, of which the host knows.
  const bool waits = (asserts_ && donates_) || run.is_recorded || spans_ranks();

  Device& first_device = *assignment_.devices[0];
  Backlog& backlog = Backlog::OfProcess();
  Backlog::Turn turn = backlog.WaitForTurn(first_device);
  std::vector<Launch::Donor> donors;
  absl::Status allocated = Allocate(arguments, run, donors);
  if (absl::IsResourceExhausted(allocated)) {
    backlog.WaitForAll();  // That frees the arrays which only unfinished runs were holding.
    allocated = Allocate(arguments, run, donors);
  }
  RETURN_IF_ERROR(About(program_.facts.name(), allocated));

  const auto done = std::make_shared<HostEvent>();
  Results results{.origin = {done, asserts_ || arguments_may_be_rejected}};
  int64_t new_bytes = 0;
  for (const Launch& launch : run.launches) {
    results.memory.insert(results.memory.end(), launch.outputs().begin(), launch.outputs().end());
    new_bytes += launch.new_bytes;
  }
  for (const Device* device : assignment_.devices) {
    if (!device->last_run()->IsReady()) AddOnce(device->last_run(), run.earlier_runs);
  }

  const bool runs_here = waits || (was_quick_ && run.arguments.empty() && run.earlier_runs.empty());
  std::atomic<bool> reached_donated = false;
  Task own_task;
  if (runs_here) {
    own_task = [&, run = std::move(run)] { return Perform(run, reached_donated); };
  } else {
    auto task = [self = shared_from_this(), run = std::move(run)] {
      std::atomic<bool> unobserved = false;
      return self->Perform(run, unobserved);
    };
    RETURN_IF_ERROR(first_device.dispatcher().Submit(std::move(task), done));
  }
  backlog.Add(first_device, done, new_bytes);
  for (Device* device : assignment_.devices) device->set_last_run(done);
  for (const Launch::Donor& donor : donors) donor.buffer->Delete();
  turn.unlock();

  if (runs_here) done->Fulfil(std::move(own_task));
  if (!waits || done->Wait().ok()) return results;
  if (!reached_donated) {
    for (Launch::Donor& donor : donors) donor.buffer->Restore(std::move(donor.lease));
  }
  return done->Wait();
}

absl::Status Launcher::Perform(const Run& run, std::atomic<bool>& reached_donated) const {
  // Also a run that fails keeps its place, since later runs wait only for the last one.
  for (const auto& earlier : run.earlier_runs) earlier->Wait().IgnoreError();
  for (const auto& argument : run.arguments) RETURN_IF_ERROR(argument->Wait());
  const auto start = std::chrono::steady_clock::now();
  const absl::Status status = RunOnDevices(run, reached_donated);
  was_quick_ =
      takes_fixed_time_ && status.ok() && std::chrono::steady_clock::now() - start < kQuickRun;
  return About(program_.facts.name(), status);
}

absl::Status Launcher::RunOnDevices(const Run& run, std::atomic<bool>& reached_donated) const {
  std::vector<Context*> contexts;
  for (Device* device : assignment_.devices) {
    ASSIGN_OR_RETURN(contexts.emplace_back(), device->ContextOf(program_));
  }
  auto run_all = [&](std::span<Profiler> profilers) {
    auto run_one = [&](size_t index, Communicator* communicator) {
      const Launch& launch = run.launches[index];
      RETURN_IF_ERROR(contexts[index]->Join(communicator));
      const absl::Status status =
          contexts[index]->RunIn(launch.arena.get(), launch.input_ports(), launch.output_ports(),
                                 profilers.empty() ? nullptr : &profilers[index]);
      if (contexts[index]->reached_donated()) reached_donated = true;
      return status;
    };
    if (assignment_.ids.size() == 1) return run_one(0, nullptr);
    if (spans_ranks()) {
      // A device's id is its rank.
      return RunOnRank(assignment_.ids, [&](Communicator& own) { return run_one(0, &own); });
    }
    return RunOnThreads(std::ssize(contexts),
                        [&](Communicator& own) { return run_one(own.device(), &own); });
  };
  if (contexts[0]->simulation() == nullptr) return run_all({});
  if (run.is_recorded) return Recording::Observe(program_, contexts, run_all);
  for (const Context* context : contexts) context->simulation()->set_records_spans(false);
  return run_all({});
}

}  // namespace modelc::pjrt
