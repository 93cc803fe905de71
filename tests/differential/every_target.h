// One target of each kind, for tests of what they all promise.

#ifndef MODELC_TESTS_DIFFERENTIAL_EVERY_TARGET_H_
#define MODELC_TESTS_DIFFERENTIAL_EVERY_TARGET_H_

#include <gtest/gtest.h>

#include "backends/cuda/codegen/cuda_target.h"
#include "backends/tpu/codegen/tpu_target.h"
#include "tests/differential/processors.h"

namespace modelc {

class EveryTargetTest : public testing::TestWithParam<std::string> {
 protected:
  // It multiplies in f32. The seed picks the vectors, the caches, or the size of the chip.
  static std::unique_ptr<Target> TargetFor(uint32_t seed,
                                           std::optional<uint32_t> schedule_seed = std::nullopt) {
    const TargetOptions options{.precision = "f32", .schedule_seed = schedule_seed};
    const bool is_other = seed % 2 == 1;
    if (GetParam() == "cpu")
      return cpu::CreateTarget(Runnable(is_other ? "x86-64-v4" : "x86-64-v3", seed + 1), options);
    if (GetParam() == "cuda") {
      cuda::Description gpu = *cuda::Description::Of("sm_80");
      if (!is_other) gpu.multiprocessors = 1;  // Small tensors then fill it, as large ones would.
      return cuda::CreateTarget(gpu, options);
    }
    return *tpu::CreateTarget(*tpu::ChipFile::Of(is_other ? "v3" : "v6e"), options);
  }
};

}  // namespace modelc

#define MODELC_ON_EVERY_TARGET(suite)                                        \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values("cpu", "cuda", "tpu"), \
                           [](const auto& test) { return test.param; })

#endif  // MODELC_TESTS_DIFFERENTIAL_EVERY_TARGET_H_
