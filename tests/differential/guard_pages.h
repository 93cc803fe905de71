// Shows that an artifact's CPU kernels stay inside their buffers, which no sanitizer can, since the
// kernels are not instrumented.
//
// At each launch, every operand (an input, an output, weights or a part of the arena) is moved to
// memory of its own, where an inaccessible page touches its end. A second run does the same at the
// start. Operands that share memory go on sharing it.

#ifndef MODELC_TESTS_DIFFERENTIAL_GUARD_PAGES_H_
#define MODELC_TESTS_DIFFERENTIAL_GUARD_PAGES_H_

#include <span>
#include <string_view>

#include "runtime/artifact/artifact.h"
#include "runtime/artifact/sizes.h"

namespace modelc {

// Fails if a kernel leaves an operand or changes what it should only read, or if the outputs differ
// from those given in any bit. It handles SIGSEGV meanwhile, so only one thread may call it.
// Open inputs need their `shapes`.
absl::Status RunBetweenGuardPages(const Artifact& artifact,
                                  std::span<const std::string_view> inputs,
                                  std::span<const std::string_view> outputs,
                                  InputShapes shapes = {});

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_GUARD_PAGES_H_
