// modelc sweep.
//
// Kernels take *turns*, in each of which one of them tries a few more candidates. A kernel's share
// of the turns is its share of the model's time. Only the kernel whose turn it is has tensors in
// memory.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <new>

#include "absl/strings/str_format.h"
#include "compiler/diagnostics.h"
#include "compiler/schedule_search.h"
#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/loading.h"
#include "tools/cli/sweep_table.h"
#include "tools/cli/trials.h"

namespace modelc::cli {
namespace {

using Clock = std::chrono::steady_clock;

// About the neighbours of one schedule. Each turn also runs the default again, for its results.
constexpr int kCandidatesPerTurn = 12;

// A schedule that needs more memory than there is, such as for very many splits, is not at fault.
absl::StatusOr<Trial> RunIfItFits(Trials& trials, const Candidate& candidate) {
  try {
    return trials.Run(candidate.schedule);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  }
}

class Sweeper {
 public:
  Sweeper(const Flags& flags, Loader& loader) : flags_(flags), loader_(loader) {
    const Target& target = loader.target();
    table_ = {.target = target.name(), .arch = target.arch(), .precision = target.precision()};
  }

  const SweepTable& table() const { return table_; }

  // Takes an imported model, whose variant's number is in `suffix` if it has several.
  absl::Status Add(mlir::OwningOpRef<mlir::ModuleOp> owned, const std::string& suffix) {
    mlir::ModuleOp module = *modules_.emplace_back(std::move(owned));
    const Pipeline passes = loader_.target().Passes();
    const FirstError error(module.getContext());
    for (const Pass& pass : passes) {
      if (failed(pass.RunOn(module)))
        return About(flags_.model, error.ToStatus(absl::StatusCode::kInternal));
    }
    llvm::StringMap<int64_t> launches;
    module.walk([&](plan::LaunchOp launch) { ++launches[launch.getKernel()]; });
    for (plan::KernelOp kernel : module.getOps<plan::KernelOp>()) {
      // Made-up inputs would fail an assertion.
      if (mlir::isa<graph::AssertOp>(kernel.getRoot())) continue;
      table_.kernels.push_back({.launches = launches[kernel.getSymName()]});
      kernel.setSymName(kernel.getSymName().str() + suffix);
      subjects_.push_back({kernel, ScheduleSearch(kernel, passes), WorkOf(kernel)});
    }
    return absl::OkStatus();
  }

  // The table is also written on the way, so that an interrupted sweep leaves one too.
  absl::Status Run() {
    constexpr auto kBetweenWrites = std::chrono::seconds(5);
    Clock::time_point written = start_ = Clock::now();
    while (const std::optional<size_t> next = NextKernel()) {
      if (const absl::Status status = TakeTurn(subjects_[*next], table_.kernels[*next]);
          !status.ok()) {
        if (!table_.device.empty()) RETURN_IF_ERROR(WriteTable());
        return status;
      }
      if (!HasTime()) break;
      if (Clock::now() - written < kBetweenWrites) continue;
      RETURN_IF_ERROR(WriteTable());
      written = Clock::now();
    }
    return WriteTable();
  }

  // Names the first candidate that failed, if any did.
  absl::Status Verdict() const {
    if (failures_.empty()) return absl::OkStatus();
    return absl::InternalError(absl::StrFormat("%s: %d schedule(s) failed. The first is %s",
                                               flags_.model, failures_.size(), failures_[0]));
  }

 private:
  struct Subject {
    plan::KernelOp kernel;
    ScheduleSearch search;
    double work;
    int turns = 0;
    bool is_abandoned = false;  // Its default cannot run, so nothing can be checked.
  };

  absl::Status WriteTable() const {
    return flags_.output.empty() ? absl::OkStatus() : WriteFile(flags_.output, table_.Json());
  }

  bool HasTime() const {
    return std::chrono::duration<double>(Clock::now() - start_).count() < flags_.sweep_seconds;
  }

  // Until a kernel's default has been timed, it is taken to get through its work as fast as the
  // others did.
  std::optional<size_t> NextKernel() const {
    const double work_per_second = timed_seconds_ > 0 ? timed_work_ / timed_seconds_ : 1;
    std::optional<size_t> next;
    double highest = -1;
    for (auto [index, subject, kernel] : llvm::enumerate(subjects_, table_.kernels)) {
      if (kernel.is_complete || subject.is_abandoned) continue;
      const double guess = subject.work / work_per_second;
      const double seconds = kernel.rows.empty() ? guess : kernel.rows[0].seconds.value_or(guess);
      const double claim = kernel.launches * seconds / (1 + subject.turns);
      if (claim <= highest) continue;
      highest = claim;
      next = index;
    }
    return next;
  }

  absl::Status TakeTurn(Subject& subject, SweepTable::Kernel& kernel) {
    Trials trials(subject.kernel, loader_);
    const bool is_first = subject.turns++ == 0;
    const std::optional<Candidate> usual =
        is_first ? subject.search.Next() : kernel.rows[0].candidate;
    if (!usual) return absl::InternalError("a kernel has no default schedule");
    const absl::StatusOr<Trial> wanted = RunIfItFits(trials, *usual);
    // A machine that cannot run the target's code fails here at once.
    if (!wanted.ok() && (table_.device.empty() || !absl::IsResourceExhausted(wanted.status())))
      return wanted.status();
    subject.is_abandoned = !wanted.ok();
    if (subject.is_abandoned) return absl::OkStatus();
    if (is_first) RecordDefault(*usual, *wanted, subject, kernel);
    kernel.rows[0].seconds = std::min(kernel.rows[0].seconds, wanted->seconds);

    for (int count = 0; count < kCandidatesPerTurn && HasTime(); ++count) {
      const std::optional<Candidate> candidate = subject.search.Next();
      kernel.is_complete = !candidate;
      if (!candidate) break;
      const SweepTable::Row& row = kernel.rows.emplace_back(Try(*candidate, trials, *wanted));
      if (row.seconds) subject.search.SetTime(*row.seconds);
    }
    return absl::OkStatus();
  }

  void RecordDefault(const Candidate& usual, const Trial& trial, const Subject& subject,
                     SweepTable::Kernel& kernel) {
    table_.device = trial.device;
    table_.is_emulated = !trial.seconds;
    kernel.described = trial.kernel;
    kernel.rows.push_back({.candidate = usual, .seconds = trial.seconds});
    timed_seconds_ += trial.seconds.value_or(0);
    timed_work_ += subject.work;
  }

  SweepTable::Row Try(const Candidate& candidate, Trials& trials, const Trial& wanted) {
    const absl::StatusOr<Trial> got = RunIfItFits(trials, candidate);
    const std::optional<std::string> error =
        got.ok() ? trials.Mismatch(*got, wanted) : std::string(got.status().message());
    if (!error) return {.candidate = candidate, .seconds = got->seconds};
    if (!absl::IsResourceExhausted(got.status())) {
      failures_.push_back(
          absl::StrFormat("%s with %s: %s", wanted.kernel.name(), Changes(candidate), *error));
    }
    return {.candidate = candidate, .error = *error};
  }

  const Flags& flags_;
  Loader& loader_;
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> modules_;
  std::vector<Subject> subjects_;  // In the order of the table's kernels.
  SweepTable table_;
  std::vector<std::string> failures_;
  Clock::time_point start_;
  double timed_seconds_ = 0, timed_work_ = 0;  // Of the defaults so far.
};

}  // namespace

absl::Status Sweep(const Flags& flags) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Loader> loader, Loader::Open(flags));
  ASSIGN_OR_RETURN(const std::unique_ptr<api::Compilation> compilation, loader->StartCompilation());
  Sweeper sweeper(flags, *loader);
  const std::vector<Variant>& variants = compilation->variants();
  for (auto [index, variant] : llvm::enumerate(variants)) {
    ASSIGN_OR_RETURN(auto module, compilation->Import(variant));
    RETURN_IF_ERROR(
        sweeper.Add(std::move(module), variants.size() > 1 ? absl::StrCat("_v", index) : ""));
  }
  const absl::Status status = sweeper.Run();
  if (status.ok() || !sweeper.table().device.empty()) std::cout << sweeper.table().Summary();
  // A candidate that faults can leave a GPU unusable, and is then the cause of the later error.
  RETURN_IF_ERROR(sweeper.Verdict());
  return status;
}

}  // namespace modelc::cli
