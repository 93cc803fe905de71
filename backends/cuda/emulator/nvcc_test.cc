// Runs what NVIDIA's compiler makes of the programs in testdata/, so that the emulator does not
// only agree with modelc's own reading of the manual.

#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/test_kernel.h"

namespace modelc::cuda::emulator {
namespace {

constexpr char kNvcc[] = "/usr/local/cuda/bin/nvcc";

class NvccTest : public KernelTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (access(kNvcc, X_OK) != 0) GTEST_SKIP() << kNvcc << " is not installed";
    const std::string path = testing::TempDir() + "/programs_" + GetParam() + ".ptx";
    const std::string command = std::string(kNvcc) + " -ptx -arch=" + GetParam() +
                                " backends/cuda/emulator/testdata/" + source_ + " -o " + path;
    // NOLINTNEXTLINE(bugprone-command-processor): the command is all our own.
    if (access(path.c_str(), R_OK) != 0) ASSERT_EQ(std::system(command.c_str()), 0);
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    auto module = Module::Parse(text.str());
    ASSERT_EQ(module.status(), absl::OkStatus());
    module_ = *std::move(module);
  }

  // Every program takes an input, an output that starts as zeros, and a size.
  template <typename Out, typename In>
  std::vector<Out> Call(const char* name, const LaunchShape& shape, const std::vector<In>& input,
                        int outputs, int size = 0) {
    input_ = Upload(input);
    output_ = Upload(std::vector<Out>(outputs));
    counters_ = {};
    void* parameters[] = {&input_, &output_, &size};
    EXPECT_EQ(Launch(*module_->Find(name), shape, parameters, memory_, &counters_),
              absl::OkStatus());
    return Output<Out>(outputs);
  }

  static int Small(int i) { return i * 7919 % 17 - 8; }

  // Of the two 32x32 matrices that Small gives, one after the other.
  static std::vector<float> Product() {
    return Tabulate<float>(1024, [](int i) {
      int sum = 0;
      for (int k = 0; k < 32; ++k) sum += Small(i / 32 * 32 + k) * Small(1024 + k * 32 + i % 32);
      return sum;
    });
  }

  std::string source_ = "programs.cu";
  std::unique_ptr<Module> module_;
};

TEST_P(NvccTest, Reduction) {
  EXPECT_EQ(Call<int>("Sum", {{40, 1, 1}, {256, 1, 1}}, Tabulate(50001, [](int i) { return i; }), 1,
                      50001)[0],
            1250025000);
}

TEST_P(NvccTest, Transpose) {
  const auto input = Tabulate(64 * 64, [](int i) { return i; });
  EXPECT_EQ(Call<uint32_t>("Transpose", {{2, 2, 1}, {32, 8, 1}}, input, 64 * 64, 64),
            Tabulate(64 * 64, [](int i) { return i % 64 * 64 + i / 64; }));
  EXPECT_EQ(counters_.total.wavefronts, 2 * 128);
  EXPECT_EQ(counters_.total.sectors, 2 * 512);
}

TEST_P(NvccTest, DivergentLoopsAndLocalMemory) {
  EXPECT_EQ(Call<uint32_t>("Collatz", {{1, 1, 1}, {100, 1, 1}},
                           Tabulate(100, [](int i) { return i + 1; }), 100),
            Tabulate(100, [](int i) {
              int visits = 0;
              for (int n = i + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) visits += n % 16 == i % 16;
              return visits;
            }));
}

TEST_P(NvccTest, AsynchronousCopies) {
  EXPECT_EQ(Call<uint32_t>("SumReversedTiles", {{1, 1, 1}, {64, 1, 1}, 512},
                           Tabulate(64 * 5, [](int i) { return i; }), 64, 5),
            Tabulate(64, [](int i) { return 5 * (63 - i) + 640; }));
}

TEST_P(NvccTest, Math) {
  const auto input = Tabulate<float>(64, [](int i) { return 0.37f * (i + 1); });
  const std::vector<double> results = Call<double>("Math", {{1, 1, 1}, {64, 1, 1}}, input, 64 * 10);
  for (int i = 0; i < 64; ++i) {
    const double x = input[i];
    const double expected[] = {std::exp(x),      std::log(x), std::sin(input[i] * 1e6f + 0.0),
                               std::tanh(x),     std::erf(x), std::pow(x, 2.5),
                               1 / std::sqrt(x), std::exp(x), std::log(x),
                               std::cbrt(x)};
    // NVIDIA bounds these functions by at most 4 units in the last place.
    for (int f = 0; f < 10; ++f) {
      EXPECT_NEAR(results[10 * i + f], expected[f],
                  std::abs(expected[f]) * 4 * (f < 7 ? 0x1p-23 : 0x1p-52))
          << f << " of " << x;
    }
  }
}

TEST_P(NvccTest, WmmaProduct) {
  const auto input = Tabulate<uint16_t>(2048, [](int i) { return FloatToHalf(Small(i)); });
  EXPECT_EQ(Call<float>("WmmaProduct", {{2, 2, 1}, {32, 1, 1}}, input, 1024), Product());
}

TEST_P(NvccTest, MmaProduct) {
  const auto input = Tabulate<uint16_t>(2048, [](int i) { return FloatToBfloat(Small(i)); });
  EXPECT_EQ(Call<float>("MmaProduct", {{1, 1, 1}, {32, 4, 2}}, input, 1024), Product());
  EXPECT_EQ(counters_.mma_instructions, 16);
}

INSTANTIATE_TEST_SUITE_P(Architectures, NvccTest, testing::Values("sm_80", "sm_90"));

class NvccHopperTest : public NvccTest {
 protected:
  NvccHopperTest() { source_ = "hopper.cu"; }
};

TEST_P(NvccHopperTest, BulkCopy) {
  EXPECT_EQ(
      Call<uint32_t>("Reverse", {{1, 1, 1}, {64, 1, 1}}, Tabulate(64, [](int i) { return i; }), 64),
      Tabulate(64, [](int i) { return 63 - i; }));
}

TEST_P(NvccHopperTest, RaggedGemmWithProducerAndConsumerWarps) {
  constexpr int kRows = 600, kColumns = 12, kDepth = 140;
  auto map_of = [](uint64_t address, uint64_t rows, uint64_t columns, uint32_t box_rows,
                   uint32_t box_columns) {
    return TensorView{.address = address,
                      .rank = 2,
                      .element_bytes = 4,
                      .swizzle_bytes = box_columns == 32 ? 128u : 0u,
                      .box = {box_columns, box_rows},
                      .sizes = {columns, rows},
                      .strides = {4 * columns}};
  };
  const auto left = Tabulate<float>(kRows * kDepth, Small),
             right = Tabulate<float>(kColumns * kDepth, [](int i) { return Small(i) + i % 3; });
  output_ = memory_.Allocate(sizeof(float) * kRows * kColumns).value();
  TensorView a = map_of(Upload(left), kRows, kDepth, 128, 32),
             b = map_of(Upload(right), kColumns, kDepth, 16, 32),
             c = map_of(output_, kRows, kColumns, 64, 16);
  int tiles = 5, steps = 5;
  void* parameters[] = {&a, &b, &c, &tiles, &steps};
  ASSERT_EQ(Launch(*module_->Find("Gemm"), {{2, 1, 1}, {384, 1, 1}}, parameters, memory_),
            absl::OkStatus());
  EXPECT_EQ(Output<float>(size_t{kRows} * kColumns), Tabulate<float>(kRows * kColumns, [&](int i) {
              float sum = 0;
              for (int k = 0; k < kDepth; ++k)
                sum += left[i / kColumns * kDepth + k] * right[i % kColumns * kDepth + k];
              return sum;
            }));
}

INSTANTIATE_TEST_SUITE_P(Architectures, NvccHopperTest, testing::Values("sm_90a"));

}  // namespace

}  // namespace modelc::cuda::emulator
