// A GPU for tests, and a frame for kernels that are a few lines of PTX.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_TEST_KERNEL_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_TEST_KERNEL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "backends/cuda/emulator/emulator.h"
#include "backends/cuda/emulator/tensor_view.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace modelc::cuda::emulator {

class KernelTest : public testing::Test {
 protected:
  static constexpr int kOutputWords = 2048;

  template <typename T>
  uint64_t Upload(const std::vector<T>& values) {
    const uint64_t address = memory_.Allocate(values.size() * sizeof(T)).value();
    EXPECT_TRUE(memory_.Write(address, values.data(), values.size() * sizeof(T)).ok());
    return address;
  }

  template <typename T>
  std::vector<T> Download(uint64_t address, size_t count) {
    std::vector<T> values(count);
    EXPECT_TRUE(memory_.Read(address, values.data(), count * sizeof(T)).ok());
    return values;
  }

  template <typename T = uint32_t>
  std::vector<T> Output(size_t count) {
    return Download<T>(output_, count);
  }

  // Runs kernel `k`, whose parameters are `input_`, a new `output_` and perhaps `map_`. Gives the
  // error, or "".
  std::string RunPtx(const std::string& ptx, const LaunchShape& shape) {
    const auto module = Module::Parse(ptx);
    if (!module.ok()) return module.status().ToString();
    const Function* kernel = (*module)->Find("k");
    if (!kernel) return "there is no kernel k";
    output_ = memory_.Allocate(4 * kOutputWords).value();
    counters_ = {};
    void* parameters[] = {&input_, &output_, &map_};
    const absl::Status status = Launch(*kernel, shape, parameters, memory_, &counters_);
    return status.ok() ? "" : status.ToString();
  }

  // `body` starts on line 2. It has the thread's index in %t, the addresses %in, %out and %s (4096
  // bytes of shared memory), and in %in4, %out4 and %s4 those of the thread's own word in each.
  std::string RunBody(const std::string& body, uint32_t threads = 32, uint32_t blocks = 1) {
    return RunPtx(
        ".version 8.0 .target sm_90 .address_size 64 .visible .entry k(.param .u64 in, .param .u64 "
        "out" +
            std::string(map_.rank ? ", .param .align 64 .b8 map[128]" : "") + ")" + directives_ +
            " {"
            ".reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>, %t, %s, %s4; .reg .b64 %d<4>, "
            "%in, "
            "%out, %in4, %out4;"
            ".shared .align 16 .b8 tile[4096]; ld.param.u64 %in, [in]; ld.param.u64 %out, [out];"
            "mov.u32 %t, %tid.x; mov.u32 %s, tile; mad.lo.u32 %s4, %t, 4, %s;"
            "mad.wide.u32 %in4, %t, 4, %in; mad.wide.u32 %out4, %t, 4, %out;\n" +
            body + "\nret; }",
        {{blocks, 1, 1}, {threads, 1, 1}});
  }

  // Spins until the mbarrier at `address` has completed the phase of this parity.
  static std::string Wait(const std::string& address, int parity) {
    return "{ .reg .pred %done; spin: mbarrier.try_wait.parity.shared.b64 %done, [" + address +
           "], " + std::to_string(parity) + "; @!%done bra spin; }";
  }

  // Only the threads from `first` and below `end` run `code`.
  static std::string In(int first, int end, const std::string& code) {
    return "{ .reg .pred %skips; setp.lt.u32 %skips, %t, " + std::to_string(first) +
           "; setp.ge.or.u32 %skips, %t, " + std::to_string(end) + ", %skips; @%skips bra after;" +
           code + " after: }";
  }

  template <typename T = uint32_t, typename Function>
  static std::vector<T> Tabulate(int count, Function function) {
    std::vector<T> values(count);
    for (int i = 0; i < count; ++i) values[i] = function(i);
    return values;
  }

  GlobalMemory memory_;
  uint64_t input_ = Upload(Tabulate(1024, [](int i) { return i; }));
  uint64_t output_ = 0;
  std::string directives_;  // Of RunBody's kernel.
  TensorView map_;          // If it has a rank, RunBody's kernel has it as the parameter `map`.
  Counters counters_;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_TEST_KERNEL_H_
