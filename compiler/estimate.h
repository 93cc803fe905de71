// A cost model's estimate of a kernel's time, in a form whose constants can be fitted to timings.

#ifndef MODELC_COMPILER_ESTIMATE_H_
#define MODELC_COMPILER_ESTIMATE_H_

#include <vector>

namespace modelc {

// A sum of terms. It has no unit, and compares only the schedules of one kernel.
struct Estimate {
  struct Term {
    const char* name;  // Of the constant, as the target's description calls it.
    double constant, amount;
  };

  double Total() const {
    double total = 0;
    for (const Term& term : terms) total += term.constant * term.amount;
    return total;
  }

  // The first one's constant is 1, and sets the scale of the others.
  std::vector<Term> terms;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_ESTIMATE_H_
