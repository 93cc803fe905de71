#include "api/profile.h"

#include <chrono>

#include "api/profiling/report.h"
#include "api/profiling/trace.h"
#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

// Runs at least `least` times, and then until `seconds` have passed or it has run `most` times.
absl::StatusOr<std::vector<double>> Repeat(Runner& runner, size_t least, size_t most,
                                           double seconds, Profiler* profiler = nullptr) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  while (times.size() < least || (times.size() < most && seconds > 0)) {
    const Clock::time_point start = Clock::now();
    RETURN_IF_ERROR(runner.Run(profiler));
    seconds -= times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  return times;
}

// No file appears until both are written.
absl::Status WriteProfile(const ProfileOptions& options, const ProfileSummary& summary,
                          int threads) {
  std::vector<StagedFile> files;
  auto stage = [&](const std::string& path, std::string_view contents) -> absl::Status {
    ASSIGN_OR_RETURN(StagedFile file, StagedFile::Write(path, {&contents, 1}));
    files.push_back(std::move(file));
    return absl::OkStatus();
  };
  if (!options.report.empty()) RETURN_IF_ERROR(stage(options.report, ReportHtml(summary, threads)));
  if (!options.trace.empty()) RETURN_IF_ERROR(stage(options.trace, TraceJson(summary)));
  for (StagedFile& file : files) RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<double>> TimeRuns(const std::string& name, Runner& runner,
                                             std::optional<int64_t> runs, Profiler* profiler) {
  if (runner.instance().simulation() || runner.instance().device().emulated)
    return About(name, Repeat(runner, 1, 1, 0, profiler));
  // Under MPI every rank must run equally often, so none may decide by its own clock.
  const bool goes_by_clock = !runner.instance().is_under_mpi();
  const auto warm_up = goes_by_clock ? Repeat(runner, 1, 10, 0.3) : Repeat(runner, 3, 3, 0);
  RETURN_IF_ERROR(About(name, warm_up.status()));
  if (!runs && goes_by_clock) return Repeat(runner, 3, 100'000, 3, profiler);
  const size_t count = runs.value_or(20);
  return Repeat(runner, count, count, 0, profiler);
}

std::vector<Destination> DestinationsOf(const ProfileOptions& options) {
  return {{Spell(options.spelling, Option::kReport), options.report},
          {Spell(options.spelling, Option::kTrace), options.trace}};
}

absl::Status Profile(const std::string& name, Runner& runner, const ProfileOptions& options,
                     absl::FunctionRef<void(const ProfileSummary&)> show) {
  Profiler profiler = options.WritesFiles()
                          ? Profiler(runner.manifest(), runner.instance().simulation())
                          : Profiler::TotalsOnly(runner.manifest(), runner.instance().simulation());
  RETURN_IF_ERROR(TimeRuns(name, runner, options.runs, &profiler).status());
  if (!runner.instance().reports()) return absl::OkStatus();
  const int threads = runner.options().ThreadCount();
  ProfileSummary summary = Summarize(name, runner.manifest(), runner.instance().device(), profiler);
  if (!profiler.chip() && !runner.instance().device().has_own_memory) {
    ASSIGN_OR_RETURN(summary.roofs, MeasureCpuRoofs(runner.manifest(), threads));
  }
  RETURN_IF_ERROR(WriteProfile(options, summary, threads));
  show(summary);
  return absl::OkStatus();
}

}  // namespace modelc::api
