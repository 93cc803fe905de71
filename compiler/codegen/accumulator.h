// Combines elements one after another, without the drift of a long running sum.
//
// Past kSumBlock terms, a sum of floats is Kahan's: it keeps beside it how much its last addition
// rounded up, and takes that off the next term. Its error then does not grow with its length. The
// values that a loop carries are the combiner's accumulators, followed by these excesses.

#ifndef MODELC_COMPILER_CODEGEN_ACCUMULATOR_H_
#define MODELC_COMPILER_CODEGEN_ACCUMULATOR_H_

#include "compiler/codegen/kernel_builder.h"
#include "compiler/combiners.h"

namespace modelc {

// One step of Kahan's sum. It takes and gives {sum, excess}, which start as zeros.
Vals AddCompensated(const Vals& state, Val term);

class Accumulator {
 public:
  // `terms` is how many times Add will run for one result. An open number counts as its most.
  Accumulator(mlir::Region& combiner, Size terms);

  // The type of each carried value.
  llvm::SmallVector<DType> CarriedTypes() const;
  Vals Start(Vals inits) const;
  Vals Add(const Vals& carried, const Vals& elements) const;
  Vals Finish(Vals carried) const;

 private:
  mlir::Region& combiner_;
  size_t results_;
  llvm::SmallVector<unsigned, 2> compensated_;  // The results that have an excess.
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_ACCUMULATOR_H_
