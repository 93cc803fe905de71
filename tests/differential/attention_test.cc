// Attention with its gradient under random schedules, against the interpreter, and the work it
// skips.

#include "backends/cuda/codegen/cuda_target.h"
#include "backends/cuda/device/emulated_driver.h"
#include "gtest/gtest.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::ShapeOf;
using mlir::Value;

struct Step {
  void Build(RandomTensors& random, TestModel& model) const {
    Builder& b = model.builder();
    auto operand = [&](int64_t rows, int64_t columns) {
      return model.AddInput(random.RandomTensor(dtype, {batch, rows, columns}, /*small=*/true));
    };
    const Value q = operand(queries, width), k = operand(keys, width);
    const Value v = operand(keys, value_width), output_gradient = operand(queries, value_width);
    auto dot = [&](Value lhs, Value rhs, int64_t left, int64_t right) {
      return b.Dot(b.Convert(lhs, graph::ElementOf(q)), rhs, {{0}, {0}, {left}, {right}},
                   {.widens = dtype != DType::kF32});
    };
    const Value products = b.Mul(dot(q, k, 2, 2), 1.0 / 32);
    auto spread = [&](Value rows) { return b.Broadcast(rows, ShapeOf(products), {0, 1}); };

    // A query sees the keys from `behind` before it to `ahead` after it.
    const mlir::Type i32 = b.op_builder().getI32Type();
    const Value distance = b.Sub(b.Iota(i32, {queries, keys}, 1), b.Iota(i32, {queries, keys}, 0));
    const Value sees = b.And(b.Compare(graph::Predicate::kLe, distance, ahead),
                             b.Compare(graph::Predicate::kGe, distance, -behind));
    const Value scores = b.Select(sees, products, b.SplatLike(hidden, products));
    const Value shares =
        b.Unary<graph::ExpOp>(b.Sub(scores, spread(b.Reduce<graph::MaxOp>(scores, 2))));
    const Value weights = b.Div(shares, spread(b.Reduce<graph::AddOp>(shares, 2)));

    const Value of_weights = dot(output_gradient, v, 2, 2);
    const Value correction = spread(b.Reduce<graph::AddOp>(b.Mul(weights, of_weights), 2));
    const Value of_scores = b.Mul(weights, b.Sub(of_weights, correction));
    const Value terms = b.Select(sees, of_scores, b.SplatLike(0, of_scores));
    Builder::Values results = {dot(weights, v, 2, 1), dot(terms, k, 2, 1), dot(terms, q, 1, 1),
                               dot(weights, output_gradient, 1, 1)};
    if (has_bias) results.push_back(of_scores);
    model.Return(results);
  }

  DType dtype;
  int64_t batch, queries, keys, width, value_width;
  double hidden, ahead, behind;
  bool has_bias = false;
};

Step RandomStep(DType dtype, RandomTensors& random) {
  Step step{dtype,
            random.Between(1, 2),
            random.Between(2, 140),
            random.Between(2, 280),
            random.Between(2, 80),
            random.Between(2, 80)};
  // With -1e30, a query that sees no key takes the mean. With -3, hidden keys still have a share.
  step.hidden = random.OneOf(std::array{-1e30, -1e30, -3.0});
  step.ahead = random.OneOf(std::array<int64_t, 4>{0, 100, -step.queries / 2, 1000});
  step.behind = random.OneOf(std::array{50, 1000});
  step.has_bias = random.Chance(0.3);
  return step;
}

void ExpectFusedAndNear(TestModel& model, const Target& target, double error) {
  ExpectNearInterpreted(model, model.Run(target), error);
  EXPECT_TRUE(llvm::none_of(model.Compile(target)->manifest().kernels(), [](const auto& kernel) {
    return kernel.emitter() == "contraction";
  })) << model.ToString();
}

TEST(AttentionGradientTest, IsNearTheInterpreterOnCuda) {
  constexpr const char* kArchs[] = {"sm_80", "sm_90", "sm_90a", "sm_90a+tma"};
  for (uint32_t seed : Seeds(24)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomTensors random(seed);
    const DType dtype = random.OneOf(std::array{DType::kF32, DType::kF16});
    TestModel model;
    cuda::Description gpu = *cuda::Description::Of(kArchs[seed % std::size(kArchs)]);
    Step step = RandomStep(dtype, random);
    // TMA needs aligned rows.
    for (int64_t* width : {&step.width, &step.value_width})
      *width = llvm::alignTo(*width, gpu.has_tensor_maps ? 8 : 1);
    step.Build(random, model);
    if (random.Chance(0.5)) gpu.multiprocessors = 1;
    ExpectFusedAndNear(model, *cuda::CreateTarget(gpu, {.schedule_seed = ScheduleSeed(seed)}),
                       dtype == DType::kF32 ? 1e-5 : 2e-3);
  }
}

TEST(AttentionGradientTest, IsNearTheInterpreterOnTheCpu) {
  for (uint32_t seed : Seeds(18)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomTensors random(seed);
    TestModel model;
    RandomStep(DType::kF32, random).Build(random, model);
    const auto cpu =
        CreateTarget({.arch = seed % 3 ? "" : "x86-64-v3", .schedule_seed = ScheduleSeed(seed)});
    ExpectFusedAndNear(model, **cpu, 1e-5);
  }
}

TEST(AttentionGradientTest, EveryPassSkipsTheBlocksOutsideAWindow) {
  auto products = [](double ahead, double behind) {
    RandomTensors random(0);
    TestModel model;
    Step{DType::kBF16, 1, 256, 256, 64, 64, -1e30, ahead, behind}.Build(random, model);
    cuda::Description gpu = *cuda::Description::Of("sm_80");
    gpu.multiprocessors = 2;
    const cuda::LaunchRecorder recorder;
    EXPECT_TRUE(model.Run(*cuda::CreateTarget(gpu, {})).ok());
    int64_t count = 0;
    for (const auto& launch : recorder.launches) count += launch.counters.mma_instructions;
    return count;
  };
  // Of the 16 blocks of 64×64 scores, a causal mask leaves 10, and this window 7.
  const int64_t all = products(1000, 1000);
  EXPECT_EQ(products(0, 1000), all * 10 / 16);
  EXPECT_EQ(products(0, 64), all * 7 / 16);
}

}  // namespace
}  // namespace modelc
