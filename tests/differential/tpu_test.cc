// Compares the simulated TPU with the interpreter, on real chips and on odd and cramped ones.

#include <gtest/gtest.h>

#include "api/runner.h"
#include "backends/tpu/codegen/tpu_target.h"
#include "runtime/profiler.h"
#include "runtime/status_macros.h"
#include "tests/differential/expectations.h"
#include "tests/differential/large_graphs.h"
#include "tests/differential/random_graph.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Shape;

// Most have so little VMEM that small tensors take several steps, or find no window at all.
std::unique_ptr<Target> RandomChip(uint32_t seed) {
  RandomTensors random(~seed);
  tpu::ChipFile file = *tpu::ChipFile::Of(random.OneOf(std::array{"v2", "v3", "v4", "v5p", "v6e"}));
  tpu::Chip& chip = file.chip;
  if (random.Chance(0.8)) {
    const Shape sides = {8, 24, 100, 128, 160};
    chip.set_cores(random.Between(1, 3));
    chip.set_matrix_units(random.Between(1, 4));
    chip.set_array_rows(random.OneOf(sides));
    chip.set_array_columns(random.OneOf(sides));
    chip.set_vmem_mib(random.OneOf(std::array{0.25, 0.25, 0.5, 1.0}));
    chip.set_dma_latency_ns(random.OneOf(Shape{0, 20, 500}));
  }
  const TargetOptions options{.precision = random.Chance(0.5) ? "f32" : "bf16",
                              .fusion = random.Chance(0.9),
                              .double_buffering = random.Chance(0.8),
                              .schedule_seed = ScheduleSeed(seed)};
  return *tpu::CreateTarget(file, options);
}

struct Simulated {
  HostTensors outputs;
  int64_t cycles;
};

absl::StatusOr<Simulated> Simulate(TestModel& model, const Target& target, api::Purpose purpose) {
  ASSIGN_OR_RETURN(Artifact artifact, model.Compile(target));
  ASSIGN_OR_RETURN(api::Runner runner,
                   api::Runner::Open(std::move(artifact), {.threads = 1}, purpose));
  RETURN_IF_ERROR(runner.SetInputs(model.inputs()));
  Profiler profiler = Profiler::TotalsOnly(runner.manifest(), runner.instance().simulation());
  RETURN_IF_ERROR(runner.Run(&profiler));
  return Simulated{runner.outputs(), profiler.Total().ticks};
}

// The values are the interpreter's, and the cycles are the same without them.
void ExpectRight(TestModel& model, uint32_t seed, const std::vector<bool>& exact = {}) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  const std::unique_ptr<Target> target = RandomChip(seed);
  const auto whole = Simulate(model, *target, api::Purpose::kValues),
             timed = Simulate(model, *target, api::Purpose::kTime);
  ASSERT_TRUE(whole.ok() && timed.ok()) << whole.status() << ", " << timed.status() << "\n"
                                        << model.ToString();
  ExpectAsInterpreted(model, whole->outputs, exact);
  EXPECT_EQ(timed->cycles, whole->cycles) << model.ToString();
}

TEST(TpuTest, RandomGraphs) {
  for (uint32_t seed : Seeds(1500)) {
    TestModel model;
    ExpectRight(model, seed, BuildRandomGraph(seed, model, /*has_f64=*/false));
  }
}

TEST(TpuTest, ThinContractionsFitTheLeastVmem) {
  tpu::ChipFile file = *tpu::ChipFile::Of("v4");
  file.chip.set_vmem_mib(0.25);
  TestModel model;
  RandomTensors random(0);
  auto input = [&](graph::ShapeRef shape) {
    return model.AddInput(random.RandomTensor(DType::kF32, shape, /*small=*/true));
  };
  graph::Builder& b = model.builder();
  model.Return(
      {b.Dot(input({192, 8, 24}), input({192}), {{}, {}, {0}, {0}}),
       b.Conv(input({17, 4, 2, 70}), input({4, 4, 2, 70}), {{1, 1}, {1, 1}, {0, 0}, {0, 0}})});
  ExpectAsInterpreted(model, model.Run(**tpu::CreateTarget(file, {})));
}

// Arrays of 8 rows add to each sum so often that it is taken in parts.
TEST(TpuTest, ASumInPartsCountsEveryTermOnce) {
  for (uint32_t seed : Seeds(8)) {
    RandomTensors random(seed);
    tpu::ChipFile file = *tpu::ChipFile::Of("v4");
    file.chip.set_cores(random.Between(1, 3));
    file.chip.set_array_rows(8);
    file.chip.set_vmem_mib(random.OneOf(std::array{0.25, 0.5, 16.0}));
    TestModel model;
    auto input = [&](graph::ShapeRef shape) {
      const HostTensor tensor = HostTensor::Zeros({DType::kF32, shape.vec()});
      for (float& element : tensor.elements<float>()) element = random.Between(-3, 3);
      return model.AddInput(tensor);
    };
    graph::Builder& b = model.builder();
    const int64_t depth = random.Between(5500, 7000), side = random.Between(27, 31);
    model.Return({b.Dot(input({2, random.Between(2, 70), depth}),
                        input({2, depth, random.Between(2, 200)}), {{0}, {0}, {2}, {1}}),
                  b.Conv(input({3, 8, side, side}), input({5, 8, side, side}),
                         {{1, 1}, {1, 1}, {1, 1}, {1, 1}})});
    SCOPED_TRACE("seed " + std::to_string(seed));
    const TargetOptions options{
        .precision = "f32", .double_buffering = seed % 4 != 3, .schedule_seed = ScheduleSeed(seed)};
    ExpectAsInterpreted(model, model.Run(**tpu::CreateTarget(file, options)));
  }
}

using LargeGraphTest = testing::TestWithParam<LargeGraph>;

TEST_P(LargeGraphTest, MatchesTheInterpreter) {
  for (uint32_t seed : Seeds(GetParam().seeds)) {
    TestModel model;
    GetParam().build(seed, model);
    ExpectRight(model, seed);
  }
}

INSTANTIATE_TEST_SUITE_P(Tpu, LargeGraphTest, testing::ValuesIn(LargeGraphs()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace modelc
