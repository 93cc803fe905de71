// The path through dlopen, with a mock library in the place of NVIDIA's.

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "backends/cuda/device/emulated_driver.h"
#include "backends/cuda/device/native_arch.h"
#include "backends/cuda/device/test_artifact.h"
#include "runtime/context.h"

namespace modelc::cuda {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class DriverTest : public testing::Test {
 protected:
  // Once it is loaded, its soname is what dlopen finds.
  void SetUp() override {
    ASSERT_NE(dlopen("backends/cuda/device/libcuda.so.1", RTLD_NOW), nullptr) << dlerror();
    test_.Decrement(In(0), Arena(0));
    test_.Copy(Arena(0), Out(0));
  }

  std::string RefusalWith(const char* variable, const char* value) {
    setenv(variable, value, 1);
    const absl::Status status = Model::Load(test_.Build()).status();
    unsetenv(variable);
    EXPECT_TRUE(absl::IsUnimplemented(status)) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr("--emulate"));
    return std::string(status.message());
  }

  TestArtifact test_{1, 1};
};

TEST_F(DriverTest, RunsThroughTheLibrary) {
  const std::shared_ptr<const Model> model = Model::Load(test_.Build()).value();
  EXPECT_STREQ(model->device().traits().name, "mock GPU");
  EXPECT_FALSE(model->device().traits().emulated);
  int32_t input = 8, output = 0;
  const modelc_buffer buffers[] = {{&input, 4}, {&output, 4}};
  EXPECT_EQ(Context::Create(model, {}).value()->Run({buffers, 1}, {buffers + 1, 1}),
            absl::OkStatus());
  EXPECT_EQ(output, 7);
  EXPECT_EQ(UseOfEmulatedDriver().live_handles, 0u);  // This binary's own copy was not used.
}

TEST_F(DriverTest, TheEnvironmentCanAskForEmulation) {
  for (const bool asks : {true, false}) {
    setenv("MODELC_EMULATE", asks ? "1" : "0", 1);
    EXPECT_EQ(Model::Load(test_.Build()).value()->device().traits().emulated, asks);
  }
}

TEST_F(DriverTest, TheNativeArchitectureIsTheBestThatEveryGpuRuns) {
  auto arch_with = [](const char* variable, const char* value) {
    setenv(variable, value, 1);
    const std::string arch = NativeArch();
    unsetenv(variable);
    return arch;
  };
  EXPECT_EQ(NativeArch(), "sm_90a");
  EXPECT_EQ(arch_with("MOCK_CUDA_MAJOR", "7"), "sm_80");
  EXPECT_EQ(arch_with("MOCK_CUDA_MAJOR", "8"), "sm_80");
  EXPECT_EQ(arch_with("MOCK_CUDA_MAJOR", "10"), "sm_90");
  EXPECT_EQ(arch_with("MOCK_CUDA_SECOND_MAJOR", "7"), "sm_90a");
  EXPECT_EQ(arch_with("MOCK_CUDA_SECOND_MAJOR", "8"), "sm_80");
  EXPECT_EQ(arch_with("MOCK_CUDA_SECOND_MAJOR", "10"), "sm_90");
  EXPECT_EQ(arch_with("MOCK_CUDA_INIT_RESULT", "100"), "sm_80");
  EXPECT_EQ(arch_with("MOCK_CUDA_VERSION", "11040"), "sm_80");
  EXPECT_EQ(BestArch(120, 99 << 10), "sm_80");
}

TEST_F(DriverTest, AnOldDriver) {
  EXPECT_THAT(RefusalWith("MOCK_CUDA_VERSION", "11040"),
              HasSubstr("supports CUDA 11.4, but this needs 12.1: update the driver"));
  test_.program.set_driver_version(12080);
  EXPECT_THAT(RefusalWith("MOCK_CUDA_VERSION", "12020"), HasSubstr("needs 12.8"));
}

TEST_F(DriverTest, ADriverThatDoesNotStart) {
  EXPECT_THAT(RefusalWith("MOCK_CUDA_INIT_RESULT", "100"), HasSubstr("finds no GPU"));
  EXPECT_THAT(RefusalWith("MOCK_CUDA_INIT_RESULT", "34"), HasSubstr("stub"));
  EXPECT_THAT(RefusalWith("MOCK_CUDA_INIT_RESULT", "803"), HasSubstr("restart"));
  EXPECT_THAT(RefusalWith("MOCK_CUDA_INIT_RESULT", "999"),
              AllOf(HasSubstr("(999)"), HasSubstr("nvidia-smi")));
}

TEST_F(DriverTest, AnOldGpu) {
  EXPECT_THAT(RefusalWith("MOCK_CUDA_MAJOR", "7"), HasSubstr("mock GPU is sm_70: use sm_80"));
  test_.program.set_compute_capability(90);
  EXPECT_THAT(RefusalWith("MOCK_CUDA_MAJOR", "8"), HasSubstr("again with --arch sm_80"));
}

TEST_F(DriverTest, CodeForHopperAloneIsRefusedOnALaterGpu) {
  test_.program.set_compute_capability(90);
  test_.program.set_is_exclusive(true);
  EXPECT_TRUE(Model::Load(test_.Build()).ok());
  EXPECT_THAT(
      RefusalWith("MOCK_CUDA_MAJOR", "10"),
      HasSubstr("for sm_90a, but mock GPU is sm_100: compile the model again with --arch sm_90,"));
}

}  // namespace
}  // namespace modelc::cuda
