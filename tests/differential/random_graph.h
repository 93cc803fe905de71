// Seeded random graphs whose results are exact, so that any difference is a fault.
//
// Sums only see small integers, which add up alike in any order. The results of functions such as
// exp are marked inexact, and are only moved from then on.

#ifndef MODELC_TESTS_DIFFERENTIAL_RANDOM_GRAPH_H_
#define MODELC_TESTS_DIFFERENTIAL_RANDOM_GRAPH_H_

#include "tests/differential/harness.h"

namespace modelc {

// Fills `model` with ops, and says for each of its results whether it is exact.
std::vector<bool> BuildRandomGraph(uint32_t seed, TestModel& model, bool has_f64 = true);

struct OpenGraph {
  std::vector<bool> exact;
  std::vector<graph::Shape> all_values;  // Of its symbols. Some are 0 or 1, and it stays small.
};

// The same with open sizes, of the inputs and that depend on data.
OpenGraph BuildOpenGraph(uint32_t seed, TestModel& model);

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_RANDOM_GRAPH_H_
