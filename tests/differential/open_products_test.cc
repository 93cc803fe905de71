// The CPU's products, convolutions and attention with open sizes. Each model is compiled once, and
// runs at sizes that leave every kind of remainder.

#include <gtest/gtest.h>

#include "compiler/constants.h"
#include "tests/differential/expectations.h"
#include "tests/differential/processors.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using graph::ShapeRef;
using mlir::Value;

constexpr int kRuns = 12;

class Model : public RandomTensors, public TestModel {
 public:
  explicit Model(uint32_t seed) : RandomTensors(seed), seed_(seed), all_values_(kRuns) {}

  // Open by the given chance. Each run then has a value from `least` to `most`, and the first few
  // runs have one of the two least.
  Size Dimension(double chance, int64_t most, int64_t least = 0) {
    auto draw = [&] { return Between(least, Chance(0.5) ? std::min(least + 20, most) : most); };
    if (!Chance(chance)) return std::max<int64_t>(draw(), 1);
    const size_t number = all_values_[0].size();
    for (auto [run, values] : llvm::enumerate(all_values_))
      values.push_back(run / 2 == number ? least + run % 2 : std::max<int64_t>(draw(), 1));
    return AddSymbol("n" + std::to_string(number), Chance(0.3) ? least + 1 : most);
  }

  // Of small integers, whose sums are exact in any order.
  Value Input(SizesRef sizes, DType dtype = DType::kF32) {
    return AddInput(dtype, sizes, [this, dtype](ShapeRef shape) {
      return RandomTensor(dtype, shape, /*small=*/true);
    });
  }
  // Mostly weights, if its sizes allow that.
  Value Weights(SizesRef sizes, DType dtype) {
    if (sizes.is_open() || Chance(0.3)) return Input(sizes, dtype);
    return builder().Constant(
        ToAttribute(context(), RandomTensor(dtype, sizes.fixed(), /*small=*/true)));
  }
  DType SomeType() {
    return OneOf(std::array{DType::kF32, DType::kF32, DType::kF32, DType::kF32, DType::kI8,
                            DType::kI8, DType::kF64, DType::kF16});
  }
  // Bytes are multiplied in i32.
  Value Operand(Value value) {
    if (graph::IsFloat(value)) return value;
    return builder().Convert(value, builder().op_builder().getI32Type());
  }

  std::unique_ptr<Target> SomeTarget() const {
    const char* arch = seed_ % 3 == 0 ? "x86-64-v3" : "x86-64-v4+vnni";
    return cpu::CreateTarget(Runnable(arch, seed_), {.schedule_seed = ScheduleSeed(seed_)});
  }
  void ExpectRight(const Closeness& closeness = {}) {
    SCOPED_TRACE("seed " + std::to_string(seed_));
    EXPECT_EQ(ExpectAsInterpretedAt(*this, *SomeTarget(), all_values_, closeness), kRuns);
  }

 private:
  uint32_t seed_;
  std::vector<Shape> all_values_;
};

TEST(OpenProductsTest, DotsAreExact) {
  for (uint32_t seed : Seeds(24)) {
    Model model(seed);
    const bool is_deep = model.Chance(0.25);
    const Size batch = model.Dimension(0.3, 2), rows = model.Dimension(0.7, is_deep ? 14 : 45);
    const Size depth = model.Dimension(0.5, is_deep ? 2500 : 70);
    const Size columns = model.Dimension(0.5, is_deep ? 20 : 140);
    const DType dtype = model.SomeType();
    const bool turns_a = model.Chance(0.3), turns_b = model.Chance(0.5);
    const Value a =
        model.Input(turns_a ? Sizes{batch, depth, rows} : Sizes{batch, rows, depth}, dtype);
    const Value b =
        model.Weights(turns_b ? Sizes{batch, columns, depth} : Sizes{batch, depth, columns}, dtype);
    const Value y = model.builder().Dot(model.Operand(a), model.Operand(b),
                                        {{0}, {0}, {turns_a ? 1 : 2}, {turns_b ? 2 : 1}},
                                        {.widens = dtype == DType::kF16});
    model.Return(model.builder().Add(y, model.Input(columns, DTypeOf(y))));
    model.ExpectRight();
  }
}

// In one or two dimensions. A length may be so small that the window meets only padding.
void ExpectExactConvolution(Model& model, int64_t groups, Size channels, Size features) {
  const int64_t dims = model.Between(1, 2);
  Sizes input = {model.Dimension(0.5, 2), groups * channels};
  Sizes kernel = {groups * features, channels};
  graph::Sliding sliding;
  for (int64_t dim = 0; dim < dims; ++dim) {
    const int64_t taps = model.OneOf(std::array{1, 2, 3, 3, 5}), dilation = model.Between(1, 2);
    const int64_t low = model.Between(0, taps - 1), high = model.Between(0, taps - 1);
    const int64_t least = std::max<int64_t>((taps - 1) * dilation + 1 - low - high, 0);
    input.push_back(model.Dimension(0.8, dims == 1 ? 150 : dim == 0 ? 10 : 24, least));
    kernel.push_back(taps);
    sliding.strides.push_back(model.Between(1, 2));
    sliding.dilations.push_back(dilation);
    sliding.low.push_back(low);
    sliding.high.push_back(high);
  }
  const DType dtype = model.SomeType();
  const Value x = model.Operand(model.Input(input, dtype));
  const Value w = model.Operand(model.Weights(kernel, dtype));
  Builder& b = model.builder();
  model.Return(b.Max(b.Conv(x, w, sliding, groups, {.widens = dtype == DType::kF16}), -5.0));
  model.ExpectRight();
}

TEST(OpenProductsTest, ConvolutionsAreExact) {
  for (uint32_t seed : Seeds(20)) {
    Model model(seed);
    const int64_t groups = model.Chance(0.3) ? 2 : 1;
    const Size channels = model.Dimension(0.15, 8);
    ExpectExactConvolution(model, groups, channels, model.Dimension(0.15, 24));
  }
}

TEST(OpenProductsTest, DepthwiseConvolutionsAreExact) {
  for (uint32_t seed : Seeds(10)) {
    Model model(seed);
    ExpectExactConvolution(model, model.Between(2, 40), 1, 1);
  }
}

// The images are the channels here, and the window is as large as one of them.
TEST(OpenProductsTest, GradientsOfFiltersAreExact) {
  for (uint32_t seed : Seeds(8)) {
    Model model(seed);
    const Size batch = model.Dimension(0.6, 3);
    const Size height = model.Dimension(0.7, 9, 1), width = model.Dimension(0.7, 40, 1);
    const int64_t stride = model.Between(1, 2), padding = model.Between(0, 1);
    const Size more = 2 - 2 * padding;
    const Value x =
        model.Input({model.Between(1, 8), batch, height * stride + more, width * stride + more});
    const Value gradient = model.Input({model.Between(1, 20), batch, height, width});
    model.Return(model.builder().Conv(
        x, gradient, {{1, 1}, {stride, stride}, {padding, padding}, {padding, padding}}));
    model.ExpectRight();
  }
}

// The terms are all equal, so every rounding of a running sum would lean the same way.
TEST(OpenProductsTest, ALongOpenSumDoesNotDrift) {
  constexpr float kTerm = 0.1;
  constexpr int64_t kDepth = 1'000'003;
  Model model(2);
  const Size depth = model.AddSymbol("depth");
  auto filled = [&](SizesRef sizes, float value) {
    return model.AddInput(DType::kF32, sizes, [value](ShapeRef shape) {
      const HostTensor tensor = HostTensor::Zeros({DType::kF32, shape.vec()});
      std::ranges::fill(tensor.elements<float>(), value);
      return tensor;
    });
  };
  const Value a = filled({depth, 2}, kTerm), b = filled({depth, 3}, 1);
  model.Return(model.builder().Dot(a, b, {{}, {}, {0}, {0}}));
  ASSERT_TRUE(model.SetSymbols(kDepth));
  const absl::StatusOr<HostTensors> got = model.Run(*model.SomeTarget());
  ASSERT_TRUE(got.ok()) << got.status();
  for (const float sum : got->front().elements<float>())
    EXPECT_NEAR(sum, kDepth * double{kTerm}, 3e-5 * kDepth * kTerm);
}

// It may have a causal mask, a bias, and a factor for each weight, as dropout does.
void BuildAttention(Model& model, bool has_gradient) {
  Builder& b = model.builder();
  const Size heads = model.Dimension(0.5, 2), queries = model.Dimension(1, 70);
  const Size keys = model.Dimension(0.8, 150) + (model.Chance(0.5) ? queries : 0);
  const int64_t width = model.Between(2, 40), value_width = model.Between(2, 70);
  const Value q = model.Input({heads, queries, width}), k = model.Input({heads, keys, width});
  const Value v = model.Input({heads, keys, value_width});
  auto dot = [&](Value lhs, Value rhs, int64_t left, int64_t right) {
    return b.Dot(lhs, rhs, {{0}, {0}, {left}, {right}});
  };
  Value scores = b.Mul(dot(q, k, 2, 2), 1.0 / 32);
  const bool has_bias = model.Chance(0.5);
  if (has_bias) {
    const Sizes sizes = {heads, queries, keys};
    scores = b.Add(scores, model.Input(SizesRef(sizes).take_back(model.Between(1, 3))));
  }
  Value sees;
  if (model.Chance(0.5)) {
    const mlir::Type i32 = b.op_builder().getI32Type();
    const Value ahead = b.Sub(b.Iota(i32, {queries, keys}, 1), b.Iota(i32, {queries, keys}, 0));
    sees = b.Compare(graph::Predicate::kLe, ahead, 3);
    scores = b.Select(sees, scores, b.SplatLike(-1e30, scores));
  }
  auto spread = [&](Value rows) { return b.Broadcast(rows, graph::SizesOf(scores), {0, 1}); };
  const Value shares =
      b.Unary<graph::ExpOp>(b.Sub(scores, spread(b.Reduce<graph::MaxOp>(scores, 2))));
  const Value weights = b.Div(shares, spread(b.Reduce<graph::AddOp>(shares, 2)));
  const bool drops = !has_gradient && model.Chance(0.4);
  const Value kept = drops ? b.Mul(weights, model.Input({heads, queries, keys})) : weights;
  Builder::Values results = {dot(kept, v, 2, 1)};
  if (has_gradient) {
    const Value output_gradient = model.Input({heads, queries, value_width});
    const Value of_weights = dot(output_gradient, v, 2, 2);
    const Value correction = spread(b.Reduce<graph::AddOp>(b.Mul(weights, of_weights), 2));
    Value terms = b.Mul(weights, b.Sub(of_weights, correction));
    if (sees) terms = b.Select(sees, terms, b.SplatLike(0, terms));
    results.append({dot(terms, k, 2, 1), dot(terms, q, 1, 1), dot(weights, output_gradient, 1, 1)});
    if (has_bias) results.push_back(terms);
  }
  model.Return(results);
}

TEST(OpenProductsTest, AttentionIsFusedAndNearTheInterpreter) {
  for (uint32_t seed : Seeds(6)) {
    Model model(seed);
    BuildAttention(model, /*has_gradient=*/seed % 4 == 1);
    model.ExpectRight({.share = 1e-5});
    const absl::StatusOr<Artifact> artifact = model.Compile(*model.SomeTarget());
    ASSERT_TRUE(artifact.ok());
    for (const format::Kernel& kernel : artifact->manifest().kernels())
      EXPECT_NE(kernel.emitter(), "contraction") << "seed " << seed;
  }
}

}  // namespace
}  // namespace modelc
