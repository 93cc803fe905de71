// The CPU's emitters for large ops, with the tiles of each processor.

#include <gtest/gtest.h>

#include "compiler/constants.h"
#include "tests/differential/expectations.h"
#include "tests/differential/large_graphs.h"
#include "tests/differential/processors.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;

std::unique_ptr<Target> TargetFor(uint32_t seed, TargetOptions options = {}) {
  options.schedule_seed = ScheduleSeed(seed);
  const char* arch = seed % 10 == 9 ? "aarch64" : seed % 3 == 1 ? "x86-64-v4" : "x86-64-v3";
  return cpu::CreateTarget(Runnable(arch, seed), options);
}

// A model of f32 numbers between -1 and 1.
class FloatModel : public RandomTensors, public TestModel {
 public:
  using RandomTensors::RandomTensors;

  HostTensor Numbers(ShapeRef shape) {
    const HostTensor tensor = HostTensor::Zeros({DType::kF32, shape.vec()});
    for (float& element : tensor.elements<float>()) element = Between(-9999, 9999) / 1e4;
    return tensor;
  }

  // In any order in memory.
  Value Operand(ShapeRef shape, double constant_share = 0) {
    const Shape order = Chance(0.5) ? Permutation(shape.size()) : graph::Sequence(0, shape.size());
    const HostTensor tensor = Numbers(graph::Pick(shape, order));
    return builder().Transpose(Chance(constant_share)
                                   ? builder().Constant(ToAttribute(context(), tensor))
                                   : AddInput(tensor),
                               graph::InversePermutation(order));
  }

  bool Uses(const std::string& emitter, const Target& target) {
    return llvm::any_of(Compile(target)->manifest().kernels(),
                        [&](const format::Kernel& kernel) { return kernel.emitter() == emitter; });
  }
};

TEST(CpuKernelsTest, LargeGraphsAreExact) {
  for (const LargeGraph& graph : LargeGraphs()) {
    for (uint32_t seed : Seeds(graph.seeds)) {
      TestModel model;
      graph.build(seed, model);
      SCOPED_TRACE(graph.name + (", seed " + std::to_string(seed)));
      ExpectAsInterpreted(model, model.Run(*TargetFor(seed)));
    }
  }
}

// So deep that the totals of its tiles are f64.
TEST(CpuKernelsTest, AVeryDeepProductIsNearTheInterpreter) {
  for (uint32_t seed : Seeds(4)) {
    FloatModel model(seed);
    const int64_t depth = seed % 2 == 0 ? 140'000 : 131'101;
    model.Return(model.builder().Dot(model.Operand({seed < 2 ? 13 : 2, depth}),
                                     model.Operand({depth, 70}, 0.5), {{}, {}, {1}, {0}}));
    SCOPED_TRACE("seed " + std::to_string(seed));
    ExpectNearInterpreted(model, model.Run(*TargetFor(seed)), 2e-6);
  }
}

// Every third is the gradient of a kernel.
void BuildConvolution(uint32_t seed, FloatModel& model, graph::Summing summing = {}) {
  graph::Builder& b = model.builder();
  const int64_t taps = model.OneOf(std::array{3, 3, 3, 4, 5}), images = model.Between(1, 3);
  const int64_t channels = model.Between(90, 150), features = model.Between(90, 150);
  const Shape low = {model.Between(0, 2), model.Between(0, 2)}, high = {1, model.Between(0, 3)};
  const Shape sides = {model.Between(14, 22), model.Between(14, 22)};
  const graph::Sliding sliding{{1, 1}, {1, 1}, low, high};
  Value y;
  if (seed % 3 == 2) {
    auto window = [&](int dim) { return low[dim] + sides[dim] + high[dim] - 2; };
    y = b.Conv(model.Operand(graph::Join(channels, images, sides)),
               model.Operand({features, images, window(0), window(1)}), sliding, 1, summing);
  } else {
    y = b.Conv(model.Operand(graph::Join(images, channels, sides)),
               model.Operand({features, channels, taps, taps}, 0.6), sliding, 1, summing);
  }
  if (model.Chance(0.5))
    y = b.Max(b.Add(y, b.Broadcast(model.Operand(features), ShapeOf(y), 1)), 0.0);
  if (model.Chance(0.5)) y = b.Add(y, model.Operand(Shape(ShapeOf(y))));
  model.Return(y);
}

TEST(CpuKernelsTest, WinogradIsNearTheInterpreter) {
  int transformed[3] = {};
  for (uint32_t seed : Seeds(45)) {
    FloatModel model(seed);
    BuildConvolution(seed, model);
    SCOPED_TRACE("seed " + std::to_string(seed));
    const auto target = TargetFor(seed, {.winograd = true});
    ExpectNearInterpreted(model, model.Run(*target), 1e-5);
    transformed[seed % 3] += model.Uses("tiles", *target);
  }
  for (int count : transformed) EXPECT_GE(count, 8);
}

TEST(CpuKernelsTest, WinogradHasToBeAskedForAndSparesTheHighestPrecision) {
  FloatModel plain(0), highest(0);
  BuildConvolution(0, plain);
  BuildConvolution(0, highest, {.highest = true});
  EXPECT_FALSE(plain.Uses("tiles", *TargetFor(0)));
  EXPECT_TRUE(plain.Uses("tiles", *TargetFor(0, {.winograd = true})));
  EXPECT_FALSE(highest.Uses("tiles", *TargetFor(0, {.winograd = true})));
}

TEST(CpuKernelsTest, AConvolutionKeepsZerosAndHoldsANanToItsWindow) {
  const Shape image = {1, 64, 32, 32};
  const HostTensor mask = HostTensor::Zeros({DType::kF32, {image.begin(), image.end()}});
  for (int64_t i = 0; i < mask.count(); i += 1031) mask.elements<float>()[i] = 1;
  mask.elements<float>()[10 * 32 + 10] = NAN;
  FloatModel model(0);
  graph::Builder& b = model.builder();
  const Value ones = b.Splat(1, b.op_builder().getF32Type(), {64, 64, 3, 3});
  model.Return(b.Conv(model.AddInput(mask), ones, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}));
  ASSERT_TRUE(model.Uses("tiles", *TargetFor(0, {.winograd = true})));
  ExpectAsInterpreted(model, model.Run(*TargetFor(0)));
}

Value Softmax(graph::Builder& b, Value scores) {
  auto spread = [&](Value rows) { return b.Broadcast(rows, ShapeOf(scores), {0, 1}); };
  const Value powers =
      b.Unary<graph::ExpOp>(b.Sub(scores, spread(b.Reduce<graph::MaxOp>(scores, 2))));
  return b.Div(powers, spread(b.Reduce<graph::AddOp>(powers, 2)));
}

// Masks hide whole blocks of keys and whole rows, and some scores are NaN.
void BuildAttention(FloatModel& model) {
  graph::Builder& b = model.builder();
  const int64_t heads = model.Between(1, 3), queries = model.Between(2, 70),
                keys = model.Between(2, 300), width = model.Between(2, 70);
  Value scores = b.Dot(model.Operand({heads, queries, width}), model.Operand({heads, keys, width}),
                       {{0}, {0}, {2}, {2}});
  if (model.Chance(0.5)) scores = b.Mul(scores, 3.0);
  if (model.Chance(0.5)) scores = b.Add(scores, model.Operand({queries, keys}, 0.5));
  if (model.Chance(0.7)) {
    const HostTensor mask = model.Numbers({model.Chance(0.5) ? queries : 1, keys});
    for (int64_t row = 0; row < mask.shape()[0]; ++row) {
      const std::span<float> own = mask.elements<float>().subspan(row * keys, keys);
      std::ranges::fill(own.first(row == 3 ? keys : model.Between(0, keys - 1)), -INFINITY);
      if (row == 5) own[model.Between(0, keys - 1)] = NAN;
    }
    scores = b.Add(scores, model.AddInput(mask));
  }
  model.Return(b.Dot(Softmax(b, scores), model.Operand({heads, keys, model.Between(2, 70)}),
                     {{0}, {0}, {2}, {1}}));
}

TEST(CpuKernelsTest, AttentionIsOneKernelAndNearTheInterpreter) {
  for (uint32_t seed : Seeds(50)) {
    FloatModel model(seed);
    BuildAttention(model);
    SCOPED_TRACE("seed " + std::to_string(seed));
    ExpectNearInterpreted(model, model.Run(*TargetFor(seed)), 1e-5);
    EXPECT_TRUE(model.Uses("attention", *TargetFor(seed)));
  }
}

TEST(CpuKernelsTest, SoftmaxIsNearTheInterpreter) {
  for (uint32_t seed : Seeds(20)) {
    FloatModel model(seed);
    graph::Builder& b = model.builder();
    const Shape shape = {model.Between(1, 3), model.Between(8, 20), model.Between(2, 3000)};
    model.Return(Softmax(b, b.Mul(model.Operand(shape), 60.0)));
    SCOPED_TRACE("seed " + std::to_string(seed));
    ExpectNearInterpreted(model, model.Run(*TargetFor(seed)), 1e-6);
  }
}

TEST(CpuKernelsTest, BitsDoNotDependOnTheThreads) {
  for (uint32_t seed : Seeds(6)) {
    FloatModel model(seed);
    seed < 3 ? BuildConvolution(seed, model) : BuildAttention(model);
    const auto target = TargetFor(seed, {.winograd = seed % 2 == 0});
    EXPECT_TRUE(model.Run(*target, 1)->front().bytes() == model.Run(*target, 5)->front().bytes());
  }
}

}  // namespace
}  // namespace modelc
