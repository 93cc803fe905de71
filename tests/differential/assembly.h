// Looks at the code of a large product and a large convolution.

#ifndef MODELC_TESTS_DIFFERENTIAL_ASSEMBLY_H_
#define MODELC_TESTS_DIFFERENTIAL_ASSEMBLY_H_

#include "tests/differential/harness.h"

namespace modelc {

struct CompiledLayer {
  // Operands of 8 bits are multiplied as i32.
  CompiledLayer(const TargetOptions& options, bool is_convolution, DType dtype = DType::kF32,
                graph::Summing summing = {});

  // The lines of the loop of one block in which `instruction` occurs most. Empty if there is none.
  std::string LoopOf(llvm::StringRef instruction) const;

  std::string assembly;
  std::vector<std::string> features;  // That the artifact requires.
};

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_ASSEMBLY_H_
