// modelc bench and modelc profile.

#include <chrono>
#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "runtime/atomic_file.h"
#include "runtime/cpus.h"
#include "runtime/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/loading.h"
#include "tools/cli/printable.h"
#include "tools/cli/profiling/report.h"
#include "tools/cli/profiling/table.h"
#include "tools/cli/profiling/trace.h"

namespace modelc::cli {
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

// The wall seconds of each run after a warm-up. A simulator is deterministic, and an emulator's
// time means little, so they run once.
absl::StatusOr<std::vector<double>> Measure(Runner& runner, const Flags& flags,
                                            Profiler* profiler = nullptr) {
  if (runner.simulation() || runner.device().emulated) {
    return About(flags.model, Repeat(runner, 1, 1, 0, profiler));
  }
  // Ranks cannot each decide by their own clock.
  const bool is_fixed = runner.is_under_mpi();
  RETURN_IF_ERROR(
      About(flags.model, Repeat(runner, is_fixed ? 3 : 1, 10, is_fixed ? 0 : 0.3).status()));
  if (const int runs = flags.runs > 0 || !is_fixed ? flags.runs : 20; runs > 0)
    return Repeat(runner, runs, runs, 0, profiler);
  return Repeat(runner, 3, 100'000, 3, profiler);
}

int ThreadsOf(const Flags& flags) { return flags.threads > 0 ? flags.threads : AvailableCpus(); }

// The same figures for programs and for people.
struct Results {
  llvm::json::Object json;
  std::string text;
};

absl::StatusOr<Results> BenchDevice(Runner& runner, const Flags& flags) {
  ASSIGN_OR_RETURN(std::vector<double> times, Measure(runner, flags));
  llvm::sort(times);
  auto milliseconds = [&](double share) {
    return 1e3 * times[std::ceil(share * times.size()) - 1];
  };
  const bool on_gpu = runner.device().has_own_memory;
  const std::string gpu = Printable(runner.device().name);
  Results results{
      llvm::json::Object{{"median_ms", milliseconds(0.5)},
                         {"p90_ms", milliseconds(0.9)},
                         {"p99_ms", milliseconds(0.99)},
                         {"min_ms", 1e3 * times[0]},
                         {"runs", times.size()}},
      absl::StrFormat("median %.4g ms, p90 %.4g ms, p99 %.4g ms (%d runs on %s)\n",
                      milliseconds(0.5), milliseconds(0.9), milliseconds(0.99), times.size(),
                      on_gpu ? gpu : absl::StrCat(ThreadsOf(flags), " threads"))};
  if (on_gpu) {
    results.json["gpu"] = gpu;
  } else {
    results.json["threads"] = ThreadsOf(flags);
  }
  return results;
}

absl::StatusOr<Results> BenchEmulator(Runner& runner, const Flags& flags) {
  ASSIGN_OR_RETURN(const std::vector<double> times, Measure(runner, flags));
  return Results{llvm::json::Object{{"emulated", true}, {"emulation_s", times[0]}},
                 absl::StrFormat("no GPU was timed (emulating one run took %.3f s)\n", times[0])};
}

absl::StatusOr<Results> BenchSimulator(Runner& runner, const Flags& flags) {
  Profiler profiler = Profiler::TotalsOnly(runner.manifest(), runner.simulation());
  ASSIGN_OR_RETURN(const std::vector<double> times, Measure(runner, flags, &profiler));
  const SimulatedChip& chip = *profiler.chip();
  const Cost total = profiler.Total();
  const double utilization = MatrixUtilization(chip, total);
  return Results{
      llvm::json::Object{{"simulated_cycles", total.ticks},
                         {"simulated_ms", 1e3 * total.ticks / chip.clock_hz},
                         {"chip", Printable(chip.name)},
                         {"matrix_utilization", utilization},
                         {"hbm_bytes", total.hbm_bytes},
                         {"simulation_s", times[0]}},
      absl::StrFormat(
          "%s (simulating took %.3f s)\nmatrix units %.1f%% busy, %.1f MB to and from HBM\n",
          SimulatedTime(chip, total.ticks), times[0], 100 * utilization, total.hbm_bytes / 1e6)};
}

// No file appears until both are written.
absl::Status WriteProfile(const Flags& flags, const ProfileSummary& summary) {
  std::vector<StagedFile> files;
  auto stage = [&](const std::string& path, std::string_view contents) -> absl::Status {
    ASSIGN_OR_RETURN(StagedFile file, StagedFile::Write(path, {&contents, 1}));
    files.push_back(std::move(file));
    return absl::OkStatus();
  };
  if (!flags.output.empty())
    RETURN_IF_ERROR(stage(flags.output, ReportHtml(summary, ThreadsOf(flags))));
  if (!flags.trace.empty()) RETURN_IF_ERROR(stage(flags.trace, TraceJson(summary)));
  for (StagedFile& file : files) RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

}  // namespace

absl::Status Bench(const Flags& flags) {
  ASSIGN_OR_RETURN(Loaded loaded, Load(flags, Purpose::kTime));
  Runner& runner = loaded.runner;
  const auto bench = runner.simulation()        ? BenchSimulator
                     : runner.device().emulated ? BenchEmulator
                                                : BenchDevice;
  ASSIGN_OR_RETURN(Results results, bench(runner, flags));
  if (!runner.reports()) return absl::OkStatus();
  const uint64_t arena = runner.manifest().arena_bytes();
  if (flags.json) {
    results.json["compile_s"] = loaded.compile_seconds;
    results.json["arena_bytes"] = arena;
    if (runner.manifest().devices() > 1) results.json["devices"] = runner.manifest().devices();
    const std::string& variant = runner.manifest().variant_name();
    if (!variant.empty()) results.json["variant"] = Printable(variant);
    std::cout << llvm::formatv("{0}\n", llvm::json::Value(std::move(results.json))).str();
    return absl::OkStatus();
  }
  std::cout << results.text << absl::StrFormat("arena %.1f MB", arena / 1e6)
            << (loaded.compile_seconds > 0
                    ? absl::StrFormat(", compiled in %.2f s\n", loaded.compile_seconds)
                    : "\n");
  return absl::OkStatus();
}

absl::Status ProfileRuns(Runner& runner, const Flags& flags,
                         absl::FunctionRef<void(const ProfileSummary&)> show) {
  const bool writes_files = !flags.output.empty() || !flags.trace.empty();
  Profiler profiler = writes_files ? Profiler(runner.manifest(), runner.simulation())
                                   : Profiler::TotalsOnly(runner.manifest(), runner.simulation());
  RETURN_IF_ERROR(Measure(runner, flags, &profiler).status());
  if (!runner.reports()) return absl::OkStatus();
  ProfileSummary summary = Summarize(flags.model, runner.manifest(), runner.device(), profiler);
  if (!profiler.chip() && !runner.device().has_own_memory) {
    ASSIGN_OR_RETURN(summary.roofs, MeasureCpuRoofs(runner.manifest(), ThreadsOf(flags)));
  }
  RETURN_IF_ERROR(WriteProfile(flags, summary));
  show(summary);
  return absl::OkStatus();
}

absl::Status Profile(const Flags& flags) {
  ASSIGN_OR_RETURN(Loaded loaded, Load(flags, Purpose::kTime));
  return ProfileRuns(loaded.runner, flags, [&](const ProfileSummary& summary) {
    const Timeline& timeline = summary.profiler.timeline();
    std::cout << KernelTable(summary);
    if ((!flags.output.empty() || !flags.trace.empty()) && timeline.omitted_events > 0) {
      std::cout << OmissionNote(timeline) << '\n';
    }
  });
}

}  // namespace modelc::cli
