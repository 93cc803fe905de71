// The misuse that the emulated driver must catch.

#include "backends/cuda/device/emulated_driver.h"

#include <gtest/gtest.h>

#include <thread>

#include "backends/cuda/device/gpu.h"
#include "backends/cuda/device/test_artifact.h"

namespace modelc::cuda {
namespace {

class EmulatedDriverTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cu_.ModuleLoadDataEx(&module_, kDecrementPtx, 0, nullptr, nullptr), Result::kSuccess);
    ASSERT_EQ(cu_.ModuleGetFunction(&function_, module_, "decrement"), Result::kSuccess);
    ASSERT_EQ(cu_.MemAlloc(&word_, 4), Result::kSuccess);
    ASSERT_EQ(cu_.MemcpyHtoDAsync(word_, &kStart, 4, nullptr), Result::kSuccess);
  }
  void TearDown() override { cu_.StreamSynchronize(nullptr); }

  Result Launch(unsigned blocks, unsigned threads, unsigned shared_bytes) {
    return cu_.LaunchKernel(function_, blocks, 1, 1, threads, 1, 1, shared_bytes, nullptr,
                            parameters_, nullptr);
  }

  static constexpr int32_t kStart = 10;
  const Driver cu_ = EmulatedDriver();
  const std::unique_ptr<Gpu> gpu_ = Gpu::Open(cu_).value();
  const Gpu::Scope scope_{*gpu_};
  ModuleHandle module_ = nullptr;
  FunctionHandle function_ = nullptr;
  DevicePointer word_ = 0;
  void* parameters_[3] = {&word_, &word_, &word_};
};

TEST_F(EmulatedDriverTest, AContextIsCurrentOnOneThread) {
  std::jthread([&] { EXPECT_EQ(Launch(1, 1, 0), Result::kInvalidContext); });
}

TEST_F(EmulatedDriverTest, NothingHappensUntilTheStreamIsSynchronised) {
  int32_t value = 0;
  ASSERT_EQ(Launch(1, 1, 0), Result::kSuccess);
  ASSERT_EQ(cu_.MemcpyDtoHAsync(&value, word_, 4, nullptr), Result::kSuccess);
  EXPECT_EQ(value, 0);
  ASSERT_EQ(cu_.StreamSynchronize(nullptr), Result::kSuccess);
  EXPECT_EQ(value, kStart - 1);
}

TEST_F(EmulatedDriverTest, LaunchesHaveLimits) {
  EXPECT_EQ(Launch(0, 1, 0), Result::kInvalidValue);
  EXPECT_EQ(Launch(1u << 31, 1, 0), Result::kInvalidValue);
  EXPECT_EQ(Launch(1, 1025, 0), Result::kInvalidValue);
  parameters_[2] = nullptr;
  EXPECT_EQ(Launch(1, 1, 0), Result::kInvalidValue);
}

TEST_F(EmulatedDriverTest, LargeSharedMemoryNeedsAnOptIn) {
  auto opt_in = [&](int bytes) {
    return cu_.FuncSetAttribute(function_, FunctionAttribute::kMaxDynamicSharedBytes, bytes);
  };
  EXPECT_EQ(Launch(1, 1, 48 * 1024), Result::kSuccess);
  EXPECT_EQ(Launch(1, 1, 48 * 1024 + 1), Result::kInvalidValue);
  EXPECT_EQ(opt_in(163 * 1024 + 1), Result::kInvalidValue);
  EXPECT_EQ(opt_in(163 * 1024), Result::kSuccess);
  EXPECT_EQ(Launch(1, 1, 163 * 1024), Result::kSuccess);
}

TEST_F(EmulatedDriverTest, StaleHandlesAndAddressesAreErrors) {
  ASSERT_EQ(cu_.ModuleUnload(module_), Result::kSuccess);
  EXPECT_EQ(Launch(1, 1, 0), Result::kInvalidHandle);
  EXPECT_EQ(cu_.ModuleUnload(module_), Result::kInvalidHandle);
  EXPECT_EQ(cu_.MemcpyHtoDAsync(word_ + 1, &kStart, 4, nullptr), Result::kInvalidValue);
  ASSERT_EQ(cu_.MemFree(word_), Result::kSuccess);
  EXPECT_EQ(cu_.MemFree(word_), Result::kInvalidValue);
  EXPECT_EQ(cu_.StreamSynchronize(nullptr), Result::kLaunchFailed);  // Its upload was pending.
}

TEST_F(EmulatedDriverTest, GraphNodesMustBeOrderedAndOutliveTheirUpdates) {
  const KernelNode kernel{.function = function_, .parameters = parameters_};
  GraphHandle graph = nullptr;
  NodeHandle first = nullptr, second = nullptr;
  ExecutableHandle executable = nullptr;
  ASSERT_EQ(cu_.GraphCreate(&graph, 0), Result::kSuccess);
  ASSERT_EQ(cu_.GraphAddKernelNode(&first, graph, nullptr, 0, &kernel), Result::kSuccess);
  ASSERT_EQ(cu_.GraphInstantiate(&executable, graph, 0), Result::kSuccess);
  ASSERT_EQ(cu_.GraphAddKernelNode(&second, graph, nullptr, 0, &kernel), Result::kSuccess);
  ExecutableHandle unordered = nullptr;
  EXPECT_EQ(cu_.GraphInstantiate(&unordered, graph, 0), Result::kInvalidValue);
  NodeHandle third = nullptr;
  EXPECT_EQ(cu_.GraphAddKernelNode(&third, graph, &first, 1, &kernel), Result::kInvalidValue);
  EXPECT_EQ(cu_.GraphExecKernelNodeSetParams(executable, second, &kernel), Result::kInvalidValue);
  EXPECT_EQ(cu_.GraphExecKernelNodeSetParams(executable, first, &kernel), Result::kSuccess);
  ASSERT_EQ(cu_.GraphDestroy(graph), Result::kSuccess);
  EXPECT_EQ(cu_.GraphExecKernelNodeSetParams(executable, first, &kernel), Result::kInvalidValue);
  EXPECT_EQ(cu_.GraphLaunch(executable, nullptr), Result::kSuccess);
}

}  // namespace
}  // namespace modelc::cuda
