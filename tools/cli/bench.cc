// modelc bench and modelc profile.

#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"
#include "api/printable.h"
#include "api/profile.h"
#include "api/profiling/table.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "runtime/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/loading.h"

namespace modelc::cli {
namespace {

using api::Printable;
using api::Runner;

// The same figures for programs and for people.
struct Results {
  llvm::json::Object json;
  std::string text;
};

absl::StatusOr<Results> BenchDevice(Runner& runner, const Flags& flags) {
  ASSIGN_OR_RETURN(std::vector<double> times,
                   api::TimeRuns(flags.model, runner, flags.profile.runs));
  llvm::sort(times);
  auto milliseconds = [&](double share) {
    return 1e3 * times[std::ceil(share * times.size()) - 1];
  };
  const bool on_gpu = runner.instance().device().has_own_memory;
  const std::string gpu = Printable(runner.instance().device().name);
  Results results{
      llvm::json::Object{{"median_ms", milliseconds(0.5)},
                         {"p90_ms", milliseconds(0.9)},
                         {"p99_ms", milliseconds(0.99)},
                         {"min_ms", 1e3 * times[0]},
                         {"runs", times.size()}},
      absl::StrFormat("median %.4g ms, p90 %.4g ms, p99 %.4g ms (%d runs on %s)\n",
                      milliseconds(0.5), milliseconds(0.9), milliseconds(0.99), times.size(),
                      on_gpu ? gpu : absl::StrCat(flags.run.ThreadCount(), " threads"))};
  if (on_gpu) {
    results.json["gpu"] = gpu;
  } else {
    results.json["threads"] = flags.run.ThreadCount();
  }
  return results;
}

absl::StatusOr<Results> BenchEmulator(Runner& runner, const Flags& flags) {
  ASSIGN_OR_RETURN(const std::vector<double> times,
                   api::TimeRuns(flags.model, runner, flags.profile.runs));
  return Results{llvm::json::Object{{"emulated", true}, {"emulation_s", times[0]}},
                 absl::StrFormat("no GPU was timed (emulating one run took %.3f s)\n", times[0])};
}

absl::StatusOr<Results> BenchSimulator(Runner& runner, const Flags& flags) {
  Profiler profiler = Profiler::TotalsOnly(runner.manifest(), runner.instance().simulation());
  ASSIGN_OR_RETURN(const std::vector<double> times,
                   api::TimeRuns(flags.model, runner, flags.profile.runs, &profiler));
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
          api::SimulatedTime(chip, total.ticks), times[0], 100 * utilization,
          total.hbm_bytes / 1e6)};
}

}  // namespace

absl::Status Bench(const Flags& flags) {
  ASSIGN_OR_RETURN(Loaded loaded, Load(flags, api::Purpose::kTime));
  Runner& runner = loaded.runner;
  const auto bench = runner.instance().simulation()        ? BenchSimulator
                     : runner.instance().device().emulated ? BenchEmulator
                                                           : BenchDevice;
  ASSIGN_OR_RETURN(Results results, bench(runner, flags));
  if (!runner.instance().reports()) return absl::OkStatus();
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

absl::Status Profile(const Flags& flags) {
  ASSIGN_OR_RETURN(Loaded loaded, Load(flags, api::Purpose::kTime));
  return api::Profile(flags.model, loaded.runner, flags.profile,
                      [&](const api::ProfileSummary& summary) {
                        const Timeline& timeline = summary.profiler.timeline();
                        std::cout << api::KernelTable(summary);
                        if (flags.profile.WritesFiles() && timeline.omitted_events > 0) {
                          std::cout << api::OmissionNote(timeline) << '\n';
                        }
                      });
}

}  // namespace modelc::cli
