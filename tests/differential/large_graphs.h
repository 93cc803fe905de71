// Seeded graphs around one op that is large and ragged enough to take several tiles or steps.
//
// Their tensors hold small integers, so their results are exact in any order and any precision.

#ifndef MODELC_TESTS_DIFFERENTIAL_LARGE_GRAPHS_H_
#define MODELC_TESTS_DIFFERENTIAL_LARGE_GRAPHS_H_

#include "tests/differential/harness.h"

namespace modelc {

struct LargeGraph {
  const char* name;
  uint32_t seeds;  // How many are worth trying.
  void (*build)(uint32_t seed, TestModel& model);
};

llvm::ArrayRef<LargeGraph> LargeGraphs();

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_LARGE_GRAPHS_H_
