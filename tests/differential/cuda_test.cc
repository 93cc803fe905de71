// Runs the generated PTX on the emulator: against the interpreter, and for how it uses memory.

#include <gtest/gtest.h>

#include "api/runner.h"
#include "backends/cuda/codegen/cuda_target.h"
#include "backends/cuda/device/emulated_driver.h"
#include "tests/differential/expectations.h"
#include "tests/differential/large_graphs.h"
#include "tests/differential/random_graph.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::ShapeRef;
using mlir::Value;

constexpr std::array kArchs = {"sm_80", "sm_90", "sm_90a", "sm_90a+tma"};

std::unique_ptr<Target> GpuWith(const std::string& arch, int64_t multiprocessors,
                                const TargetOptions& options = {}) {
  cuda::Description gpu = *cuda::Description::Of(arch);
  gpu.multiprocessors = multiprocessors;
  return cuda::CreateTarget(gpu, options);
}

// A GPU with few multiprocessors gets large tiles and small teams, even for small tensors.
std::unique_ptr<Target> RandomGpu(uint32_t seed) {
  RandomTensors random(~seed);
  cuda::Description gpu = *cuda::Description::Of(random.OneOf(kArchs));
  if (random.Chance(0.6)) gpu.multiprocessors = random.Between(1, 8);
  return cuda::CreateTarget(gpu, {.precision = random.OneOf(std::array{"f32", "tf32", "bf16"}),
                                  .fusion = random.Chance(0.9),
                                  .schedule_seed = ScheduleSeed(seed)});
}

TEST(CudaTest, RandomGraphs) {
  for (uint32_t seed : Seeds(700)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    TestModel model;
    const std::vector<bool> exact = BuildRandomGraph(seed, model);
    ExpectAsInterpreted(model, model.Run(*RandomGpu(seed)), exact);
  }
}

TEST(CudaTest, NeighbouringLoadsAreNotRoundedUpToAVector) {
  for (const DType dtype : {DType::kI8, DType::kI16, DType::kF16, DType::kF32}) {
    TestModel model;
    Builder& b = model.builder();
    RandomTensors random(0);
    const Value seven = model.AddInput(random.RandomTensor(dtype, {7}, /*small=*/true));
    Value sum = b.SliceDim(seven, 0, 0, 1);
    for (int64_t i = 1; i < 7; ++i) sum = b.Add(sum, b.SliceDim(seven, 0, i, 1));
    // Each of six warps leaves its total in shared memory.
    const Value row = model.AddInput(random.RandomTensor(dtype, {168}, /*small=*/true));
    const auto largest = [&](mlir::ValueRange x, mlir::ValueRange y) {
      return Builder::Values{b.Max(x[0], y[0])};
    };
    // Every other element of three or seven is one load of them all.
    const Value three = model.AddInput(random.RandomTensor(dtype, {3}, /*small=*/true));
    model.Return({sum, b.SliceDim(three, 0, 0, 2, 2), b.SliceDim(seven, 0, 0, 4, 2),
                  b.Scan(row, b.Splat(-3, graph::ElementOf(row)), 0, largest)[0]});
    ExpectAsInterpreted(model, model.Run(*RandomGpu(0)));
  }
}

TEST(CudaTest, AllOfAShiftsCountMatters) {
  constexpr int64_t kCounts[] = {0,        63, 64, -1, int64_t{1} << 32, (int64_t{1} << 32) + 1,
                                 INT64_MIN};
  for (const DType dtype : {DType::kI64, DType::kU64}) {
    TestModel model;
    Builder& b = model.builder();
    const Value counts = model.AddInput(HostTensor::CopyOf({dtype, {std::size(kCounts)}}, kCounts));
    model.Return({b.Binary<graph::ShlOp>(counts, counts), b.Binary<graph::ShrOp>(counts, counts)});
    ExpectAsInterpreted(model, model.Run(*RandomGpu(0)));
  }
}

TEST(CudaTest, AReductionForEachElementOfARowIsNotShared) {
  TestModel model;
  Builder& b = model.builder();
  const Value x =
      model.AddInput(RandomTensors(0).RandomTensor(DType::kF32, {48, 3}, /*small=*/true));
  const Value centred = b.Sub(x, b.Broadcast(b.Reduce<graph::AddOp>(x, 1), {48, 3}, 0));
  model.Return(b.Reduce<graph::MaxOp>(b.Broadcast(centred, {48, 2, 3}, {0, 2}), 1));
  ExpectAsInterpreted(model, model.Run(*GpuWith("sm_80", 108)));
}

// One multiprocessor gets the largest tiles, and for sm_90a a long depth gets the widest.
TEST(CudaTest, ProductsOfHalvesInEveryOrderAndTile) {
  for (uint32_t seed : Seeds(48)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomTensors random(seed);
    TestModel model;
    const DType dtype = random.OneOf(std::array{DType::kF16, DType::kBF16});
    const int64_t depth = seed % 3 == 0 ? random.Between(2048, 2100) : random.Between(1, 400);
    auto operand = [&](int64_t lines, bool depth_is_minor) {
      const graph::Shape shape =
          depth_is_minor ? graph::Shape{lines, depth} : graph::Shape{depth, lines};
      return model.AddInput(random.RandomTensor(dtype, shape, /*small=*/true));
    };
    const int64_t a_depth = seed % 2, b_depth = seed / 2 % 2;
    const Value a = operand(8 * random.Between(2, 16), a_depth),
                b = operand(8 * random.Between(2, 32), b_depth);
    model.Return(model.builder().Dot(a, b, {{}, {}, {a_depth}, {b_depth}}, {.widens = true}));
    const auto gpu = GpuWith("sm_90a", random.OneOf(std::array{1, 1, 4, 132}),
                             {.schedule_seed = ScheduleSeed(seed)});
    ExpectAsInterpreted(model, model.Run(*gpu));
  }
}

TEST(CudaTest, AProductWithAVectorFillsTheGpuInOneLaunch) {
  struct Case {
    int64_t depth, columns, blocks;
  };
  // The last two have too few columns to give each of 64 blocks a sector.
  for (const auto [depth, columns, blocks] :
       {Case{2048, 8192, 256}, {2048, 2048, 128}, {3072, 768, 96}, {16384, 128, 64}}) {
    TestModel model;
    auto zeros = [&](std::vector<int64_t> shape) {
      return model.AddInput(HostTensor::Zeros({DType::kBF16, std::move(shape)}));
    };
    model.Return(
        model.builder().Dot(zeros({1, depth}), zeros({depth, columns}), {{}, {}, {1}, {0}}));
    const absl::StatusOr<Artifact> artifact = model.Compile(*GpuWith("sm_90", 132));
    ASSERT_TRUE(artifact.ok()) << artifact.status();
    ASSERT_EQ(artifact->manifest().steps_size(), 1);
    EXPECT_EQ(artifact->manifest().kernels(0).work_items(), blocks) << depth << "x" << columns;
  }
}

TEST(CudaTest, TheFilterGradientOfThreeChannelsIsPadded) {
  TestModel model;
  Builder& b = model.builder();
  RandomTensors random(0);
  auto transposed = [&](ShapeRef shape) {
    return b.Transpose(model.AddInput(random.RandomTensor(DType::kBF16, shape, /*small=*/true)),
                       {3, 0, 1, 2});
  };
  model.Return(b.Conv(transposed({2, 32, 32, 3}), transposed({2, 16, 16, 32}),
                      {{1, 1}, {2, 2}, {3, 3}, {2, 2}}, 1, {.widens = true}));
  const auto gpu = GpuWith("sm_80", 1);
  ExpectAsInterpreted(model, model.Run(*gpu));
  EXPECT_EQ(model.Compile(*gpu)->manifest().kernels(0).name(), "pad_0");
}

// A convolution that is cheap may be computed in two kernels, one of them in strips.
TEST(CudaTest, StripsGiveTheBitsOfLoops) {
  TestModel model;
  Builder& b = model.builder();
  auto input = [&](std::vector<int64_t> shape, ShapeRef order) {
    const HostTensor tensor = api::RandomTensor({DType::kF32, std::move(shape)}, /*seed=*/0);
    return b.Transpose(model.AddInput(tensor), order);
  };
  const Value image = input({2, 11, 19, 8}, {0, 3, 1, 2}),
              filter = input({5, 5, 1, 8}, {3, 2, 0, 1});
  const Value sums = b.Conv(image, filter, {{1, 1}, {1, 1}, {2, 2}, {2, 2}}, 8);
  model.Return(b.Transpose(b.Mul(sums, 3.0), {0, 2, 3, 1}));
  auto run = [&](int64_t multiprocessors, const std::string& method) {
    const auto gpu = GpuWith("sm_80", multiprocessors);
    EXPECT_TRUE(llvm::any_of(model.Compile(*gpu)->manifest().kernels(0).schedule(),
                             [&](const auto& choice) { return choice.word() == method; }));
    return std::string(model.Run(*gpu)->at(0).bytes());
  };
  EXPECT_EQ(run(1, "strips"), run(108, "loops"));
}

// Hides the keys that are more than `ahead` after their query, in one of four spellings.
Value Masked(Builder& b, Value scores, int64_t ahead, double hidden, int spelling) {
  using enum graph::Predicate;
  const ShapeRef shape = graph::ShapeOf(scores).take_back(2);
  const mlir::Type i32 = b.op_builder().getI32Type();
  const Value last = b.Add(b.Iota(i32, shape, 0), 1.0 * ahead), key = b.Iota(i32, shape, 1);
  const Value filler = b.SplatLike(hidden, scores);
  const Value test = spelling % 2 ? b.Compare(spelling < 2 ? kGe : kLt, last, key)
                                  : b.Compare(spelling < 2 ? kLe : kGt, key, last);
  return spelling < 2 ? b.Select(test, scores, filler) : b.Select(test, filler, scores);
}

struct Attention {
  void Build(RandomTensors& random, TestModel& model) const {
    Builder& b = model.builder();
    auto operand = [&](int64_t rows, int64_t columns) {
      return model.AddInput(random.RandomTensor(dtype, {2, rows, columns}, /*small=*/true));
    };
    const Value q = operand(queries, width), k = operand(keys, width),
                v = operand(keys, value_width);
    Value scores =
        b.Mul(b.Dot(q, k, {{0}, {0}, {2}, {2}}, {.widens = dtype != DType::kF32}), 0.0625);
    if (hidden) scores = Masked(b, scores, ahead, *hidden, random.Between(0, 3));
    auto spread = [&](Value rows) { return b.Broadcast(rows, graph::ShapeOf(scores), {0, 1}); };
    const Value powers =
        b.Unary<graph::ExpOp>(b.Sub(scores, spread(b.Reduce<graph::MaxOp>(scores, 2))));
    const Value shares = b.Div(powers, spread(b.Reduce<graph::AddOp>(powers, 2)));
    model.Return(b.Dot(b.Convert(shares, graph::ElementOf(v)), v, {{0}, {0}, {2}, {1}},
                       {.widens = dtype != DType::kF32}));
  }

  DType dtype;
  int64_t queries, keys, width, value_width;
  std::optional<double> hidden;
  int64_t ahead = 0;
};

// A mask of -3 still leaves its keys a share. With one of -1e30, a query with no key takes the
// mean.
TEST(CudaTest, AttentionIsOneKernelAndNearTheInterpreter) {
  for (uint32_t seed : Seeds(60)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomTensors random(seed);
    const DType dtype = random.OneOf(std::array{DType::kF32, DType::kF16, DType::kBF16});
    const int64_t widest = dtype == DType::kF32 ? 64 : 128;
    Attention attention{dtype, random.Between(2, 200), random.Between(2, 260),
                        random.Between(2, widest), random.Between(2, widest)};
    if (random.Chance(0.7)) {
      attention.hidden = random.OneOf(std::array<double, 3>{-INFINITY, -1e30, -3});
      attention.ahead = random.OneOf(std::array<int64_t, 5>{
          0, 1, 63, 64, *attention.hidden == -INFINITY ? 0 : -attention.queries / 2});
    }
    const llvm::StringRef arch = kArchs[seed % kArchs.size()];
    // TMA needs aligned rows.
    for (int64_t* width : {&attention.width, &attention.value_width})
      *width = llvm::alignTo(*width, arch.ends_with("+tma") ? 8 : 1);
    TestModel model;
    attention.Build(random, model);
    const auto gpu =
        GpuWith(arch.str(), random.Chance(0.5) ? 1 : 108, {.schedule_seed = ScheduleSeed(seed)});
    ExpectNearInterpreted(model, model.Run(*gpu),
                          dtype == DType::kF32   ? 1e-5
                          : dtype == DType::kF16 ? 1e-3
                                                 : 1e-2);
    EXPECT_TRUE(llvm::any_of(model.Compile(*gpu)->manifest().kernels(), [](const auto& kernel) {
      return kernel.emitter() == "attention";
    })) << model.ToString();
  }
}

TEST(CountersTest, CausalAttentionSkipsTheKeysThatNoQuerySees) {
  auto products = [](std::optional<double> hidden) {
    RandomTensors random(0);
    TestModel model;
    Attention{DType::kBF16, 256, 256, 64, 64, hidden}.Build(random, model);
    const cuda::LaunchRecorder recorder;
    EXPECT_TRUE(model.Run(*GpuWith("sm_80", 108)).ok());
    int64_t count = 0;
    for (const auto& launch : recorder.launches) count += launch.counters.mma_instructions;
    return count;
  };
  const int64_t all = products(std::nullopt);
  EXPECT_EQ(products(-INFINITY), all * 10 / 16);
  EXPECT_EQ(products(-1e30), all * 10 / 16);
  EXPECT_EQ(products(-3), all);
}

using LargeGraphTest = testing::TestWithParam<LargeGraph>;

TEST_P(LargeGraphTest, MatchesTheInterpreter) {
  for (uint32_t seed : Seeds(GetParam().seeds)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    TestModel model;
    GetParam().build(seed, model);
    ExpectAsInterpreted(model, model.Run(*RandomGpu(seed)));
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, LargeGraphTest, testing::ValuesIn(LargeGraphs()),
                         [](const auto& test) { return test.param.name; });

class Counted {
 public:
  Value Input(DType dtype, ShapeRef shape) {
    return model_.AddInput(RandomTensors(0).RandomTensor(dtype, shape, /*small=*/true));
  }
  Builder& b() { return model_.builder(); }

  // Checks the result, and gives the counters of the first launch.
  cuda::emulator::Counters Run(Value result, int64_t multiprocessors,
                               const char* precision = "f32") {
    model_.Return(result);
    cuda::LaunchRecorder recorder;
    ExpectAsInterpreted(model_,
                        model_.Run(*GpuWith("sm_80", multiprocessors, {.precision = precision})));
    EXPECT_EQ(recorder.launches.size(), 1);
    return recorder.launches.at(0).counters;
  }

 private:
  TestModel model_;
};

TEST(CountersTest, TheMainLoopOfAProductHasNoBankConflicts) {
  for (auto [dtype, precision, highest] : {std::tuple(DType::kBF16, "f32", false),
                                           {DType::kF16, "f32", false},
                                           {DType::kF32, "tf32", false},
                                           {DType::kF32, "f32", false},
                                           {DType::kF32, "f32", true}}) {
    for (int variant = 0; variant < 8; ++variant) {
      const int64_t a_depth = variant % 2, b_depth = variant / 2 % 2, side = 256;
      SCOPED_TRACE(testing::Message()
                   << NameOf(dtype) << " as " << precision << ", variant " << variant);
      Counted test;
      const Value a = test.Input(dtype, {side, side}), b = test.Input(dtype, {side, side});
      // The tiles are 128 or 64 a side.
      const auto counters =
          test.Run(test.b().Dot(a, b, {{}, {}, {a_depth}, {b_depth}},
                                {.highest = highest, .widens = dtype != DType::kF32}),
                   variant < 4 ? 1 : 16, precision);
      EXPECT_EQ(counters.mma_instructions > 0, !highest);
      int64_t in_main_loop = 0;
      for (const auto& instruction : counters.memory_instructions) {
        if (!instruction.in_loop) continue;
        in_main_loop += instruction.wavefronts;
        EXPECT_EQ(instruction.wavefronts, instruction.ideal_wavefronts) << instruction.text;
      }
      EXPECT_GT(in_main_loop, 0);
      EXPECT_EQ(counters.total.sectors, counters.total.ideal_sectors);
    }
  }
}

struct MemoryBound {
  const char* name;
  Value (*build)(Counted&, DType);
  bool moves_128_bits = true;
};

constexpr MemoryBound kMemoryBound[] = {
    {"Loop",
     [](Counted& test, DType dtype) {
       return test.b().Max(test.b().Add(test.Input(dtype, {96, 512}), test.Input(dtype, 512)), 0.0);
     }},
    {"RowReduction",
     [](Counted& test, DType dtype) {
       return test.b().Reduce<graph::MaxOp>(test.Input(dtype, {96, 2048}), 1);
     }},
    {"ColumnReduction",
     [](Counted& test, DType dtype) {
       return test.b().Reduce<graph::MaxOp>(test.Input(dtype, {512, 256}), 0);
     }},
    {"RowsLessTheirLargest",
     [](Counted& test, DType dtype) {
       const Value x = test.Input(dtype, {96, 512});
       return test.b().Sub(x,
                           test.b().Broadcast(test.b().Reduce<graph::MaxOp>(x, 1), {96, 512}, 0));
     }},
    {"Transpose",
     [](Counted& test, DType dtype) {
       return test.b().Transpose(test.Input(dtype, {3, 96, 160}), {0, 2, 1});
     },
     false},
};

using CoalescingTest = testing::TestWithParam<MemoryBound>;

TEST_P(CoalescingTest, TouchesNoSectorThatItDoesNotNeed) {
  for (DType dtype : {DType::kF32, DType::kBF16}) {
    Counted test;
    const auto counters = test.Run(GetParam().build(test, dtype), 108);
    EXPECT_GT(counters.total.sectors, 0);
    EXPECT_EQ(counters.total.sectors, counters.total.ideal_sectors) << NameOf(dtype);
    for (const auto& instruction : counters.memory_instructions) {
      if (!GetParam().moves_128_bits) {
        EXPECT_EQ(instruction.wavefronts, instruction.ideal_wavefronts) << instruction.text;
      } else if (instruction.text.starts_with("ld.global")) {
        EXPECT_TRUE(llvm::StringRef(instruction.text).contains(".v4.b32") ||
                    llvm::StringRef(instruction.text).contains(".v2.b64"))
            << instruction.text;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, CoalescingTest, testing::ValuesIn(kMemoryBound),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace modelc
