// Lists the schedules of a kernel that are worth timing, each once, from the default outwards.
//
// A schedule's *neighbours* keep its first few choices, take the next step up or down in one
// choice, and leave the later choices to the target. So after the default {tile = 64, stages = 4},
// there are {tile = 32, stages = 4}, {tile = 128, stages = 2}, {tile = 64, stages = 3} and so on.
// The default's neighbours come first, and then always those of the fastest schedule that has any
// left. Given the time, that reaches every legal schedule, except that Chooser::Decision thins out
// long ranges.

#ifndef MODELC_COMPILER_SCHEDULE_SEARCH_H_
#define MODELC_COMPILER_SCHEDULE_SEARCH_H_

#include <cmath>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "compiler/chooser.h"
#include "compiler/pass.h"

namespace modelc {

struct Candidate {
  mlir::DictionaryAttr schedule;
  // The choices in which it does not take the target's best value. The default has none.
  std::vector<std::string> changed;
  Estimate estimate;  // Empty unless the target has one for this kernel.
};

class ScheduleSearch {
 public:
  // `passes` are those that have made the kernel. Their target must outlive the search.
  ScheduleSearch(plan::KernelOp kernel, const Pipeline& passes);

  // The first is the default. It gives nothing once all have been listed.
  std::optional<Candidate> Next();
  // Of the latest candidate. Those without a time count as slowest.
  void SetTime(double seconds) { origins_.back().seconds = seconds; }

 private:
  // A candidate that has been listed, and the pins that give its remaining neighbours.
  struct Origin {
    double seconds = INFINITY;
    std::deque<mlir::DictionaryAttr> pins;
  };

  // Gives nothing if the schedule is illegal, or has been listed already.
  std::optional<Candidate> Visit(mlir::DictionaryAttr pins);
  Origin* MostPromising();

  plan::KernelOp kernel_;
  Scheduler scheduler_;
  std::vector<Origin> origins_;
  llvm::DenseSet<mlir::DictionaryAttr> listed_, visited_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_SCHEDULE_SEARCH_H_
