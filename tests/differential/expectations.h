// What the differential tests of all back ends share.

#ifndef MODELC_TESTS_DIFFERENTIAL_EXPECTATIONS_H_
#define MODELC_TESTS_DIFFERENTIAL_EXPECTATIONS_H_

#include "tests/differential/harness.h"

namespace modelc {

// From 0 to `end`, unless MODELC_SEEDS=FIRST:END says otherwise.
llvm::iota_range<uint32_t> Seeds(uint32_t end);

// For TargetOptions::schedule_seed. Half of the seeds draw random legal schedules, and the others,
// among them 0, keep the best ones. The halves follow no pattern of remainders.
std::optional<uint32_t> ScheduleSeed(uint32_t seed);

// `exact` says for each result whether it has to be. If it is empty, all do.
void ExpectAsInterpreted(TestModel& model, const absl::StatusOr<HostTensors>& got,
                         const std::vector<bool>& exact = {});

// For results in which rounding errors add up: within this share of the largest element.
void ExpectNearInterpreted(TestModel& model, const absl::StatusOr<HostTensors>& got, double share);

// Compiles a model with open sizes once, and runs it for each list of its symbols' values. A run
// must fail exactly where the interpreter does. With a `share`, results are compared as above, and
// otherwise by `exact`. It gives the number of runs whose results were compared.
struct Closeness {
  std::vector<bool> exact;
  double share = 0;
};
int ExpectAsInterpretedAt(TestModel& model, const Target& target,
                          llvm::ArrayRef<graph::Shape> all_values, const Closeness& closeness = {},
                          int threads = 2);

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_EXPECTATIONS_H_
