// Layers of the kinds whose fusions merge or share launches, against the interpreter.
//
// All numbers are small integers, so every order of summing gives the same result.

#include "backends/cuda/codegen/cuda_target.h"
#include "gtest/gtest.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using graph::ShapeOf;
using mlir::Value;

class Layers {
 public:
  explicit Layers(uint32_t seed)
      : random_(seed), dtype_(random_.OneOf(std::array{DType::kF32, DType::kBF16, DType::kF16})) {}

  TestModel& model() { return model_; }

  // A product with statistics of its columns, whose scaled result feeds another.
  void AddNormalised() {
    const bool is_image = random_.Chance(0.6);
    const int64_t channels = Width();
    const Shape shape = is_image
                            ? Shape{random_.Between(2, 3), channels, random_.Between(8, 12), 12}
                            : Shape{random_.Between(128, 300), channels};
    const Value product = Layer(Input(shape), /*may_have_taps=*/true);
    const Value wide = b_.Widen(product);
    const Shape dims = graph::OtherDims(std::ssize(shape), 1);
    const Value sums = b_.Reduce<graph::AddOp>(Signs(wide), dims);
    results_.push_back(sums);
    if (random_.Chance(0.7)) results_.push_back(b_.Reduce<graph::MaxOp>(wide, dims));
    if (random_.Chance(0.5)) {
      const Value other = b_.Widen(Input(ShapeOf(product)));
      results_.push_back(b_.Reduce<graph::AddOp>(b_.Mul(Signs(wide), other), dims));
    }
    // Where the padding of the next layer is not left at zero, the shift shows.
    const Value shifted =
        b_.Add(b_.Mul(Signs(wide), b_.Broadcast(Signs(sums), ShapeOf(wide), 1)), 1.0);
    const Value scaled = b_.Convert(shifted, graph::ElementOf(product));
    results_.push_back(Layer(scaled, random_.Chance(0.3)));
    if (!is_image && random_.Chance(0.5))
      results_.push_back(b_.Dot(Input({shape[0], Width()}), scaled, {{}, {}, {0}, {0}}));
  }

  // Two products of one operand that meet, and a third that does not.
  void AddGated() {
    const int64_t depth = random_.Chance(0.3) ? 700 : Width();
    const Value x = Input({random_.Between(2, 150), depth});
    const Shape weights = {depth, Width()};
    auto product = [&](graph::ShapeRef shape) {
      return b_.Dot(x, Input(shape), {{}, {}, {1}, {0}});
    };
    const Value gate = product(weights);
    const Value up = product(weights);
    results_.push_back(b_.Mul(Signs(gate), up));
    if (random_.Chance(0.5)) results_.append({gate, up});
    results_.push_back(product({depth, Width()}));
  }

  // A norm of one row, and products of that with matrices.
  void AddDecoding() {
    const int64_t depth = random_.Between(2, 600);
    const Value x = Input({1, depth});
    const Value largest = b_.Broadcast(b_.Reduce<graph::MaxOp>(x, 1), ShapeOf(x), 0);
    const Value normed = Signs(b_.Add(x, largest));
    for (int64_t count = random_.Between(1, 3); count > 0; --count)
      results_.push_back(b_.Dot(normed, Input({depth, Width()}), {{}, {}, {1}, {0}}));
  }

  // Small kernels of several kinds, some of them alike.
  void AddUpdates() {
    const Shape shape = {random_.Between(1, 40), Width()};
    for (int64_t count = random_.Between(2, 9); count > 0; --count) {
      const Value x = Input(shape);
      switch (random_.Between(0, 3)) {
        case 0:
          results_.push_back(b_.Sub(x, Input(shape)));
          break;
        case 1:
          results_.push_back(b_.Reduce<graph::MaxOp>(x, random_.Between(0, 1)));
          break;
        case 2:
          results_.push_back(b_.Add(b_.Transpose(x, {1, 0}), 1.0));
          break;
        default:
          const Value row = model_.AddInput(random_.RandomTensor(DType::kI32, {}, /*small=*/true));
          results_.push_back(b_.DynamicUpdate(b_.Add(x, x), Input({1, shape[1]}), {row, nullptr}));
      }
    }
  }

  void Finish() { model_.Return(results_); }

 private:
  int64_t Width() {
    return random_.Chance(0.6) ? 8 * random_.Between(1, 20) : random_.Between(2, 70);
  }

  Value Input(graph::ShapeRef shape) {
    return model_.AddInput(random_.RandomTensor(dtype_, shape, /*small=*/true));
  }

  Value Signs(Value x) { return b_.Unary<graph::SignOp>(x); }

  Value Layer(Value x, bool may_have_taps) {
    const int64_t channels = ShapeOf(x)[1];
    if (graph::RankOf(x) == 2) return b_.Dot(x, Input({channels, Width()}), {{}, {}, {1}, {0}});
    const int64_t low = may_have_taps ? random_.Between(0, 1) : 0;
    return b_.Conv(x, Input({Width(), channels, 2 * low + 1, 2 * low + 1}),
                   {{1, 1}, {1, 1}, {low, low}, {low, low}});
  }

  RandomTensors random_;
  DType dtype_;
  TestModel model_;
  Builder& b_ = model_.builder();
  llvm::SmallVector<Value> results_;
};

struct Case {
  const char* name;
  void (Layers::*add)();
  // What the plans of a good part of the seeds have to show.
  bool (*is_merged)(const format::Kernel&);
};

int64_t Count(const format::Kernel& kernel, llvm::ArrayRef<std::string> ops) {
  return llvm::count_if(kernel.ops(),
                        [&](const std::string& op) { return llvm::is_contained(ops, op); });
}

std::vector<Case> Cases() {
  return {
      {"Summaries", &Layers::AddNormalised,
       [](const format::Kernel& kernel) {
         return kernel.emitter() == "contraction" && Count(kernel, {"reduce"}) > 0;
       }},
      {"Pairs", &Layers::AddGated,
       [](const format::Kernel& kernel) { return Count(kernel, {"dot"}) > 1; }},
      {"Preludes", &Layers::AddDecoding,
       [](const format::Kernel& kernel) {
         return kernel.emitter() == "bundle" && Count(kernel, {"sign"}) > 0;
       }},
      {"Bundles", &Layers::AddUpdates,
       [](const format::Kernel& kernel) { return kernel.emitter() == "bundle"; }},
  };
}

using MergedTest = testing::TestWithParam<Case>;

TEST_P(MergedTest, MatchesTheInterpreterOnCuda) {
  constexpr const char* kArchs[] = {"sm_80", "sm_90", "sm_90a", "sm_90a+tma"};
  int seeds = 0, merged = 0;
  for (uint32_t seed : Seeds(24)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Layers layers(seed);
    (layers.*GetParam().add)();
    layers.Finish();
    cuda::Description gpu = *cuda::Description::Of(kArchs[seed % std::size(kArchs)]);
    if (seed / 4 % 2 == 0) gpu.multiprocessors = 2;
    const auto target = cuda::CreateTarget(gpu, {.schedule_seed = ScheduleSeed(seed)});
    ExpectAsInterpreted(layers.model(), layers.model().Run(*target));
    ++seeds;
    merged +=
        llvm::any_of(layers.model().Compile(*target)->manifest().kernels(), GetParam().is_merged);
  }
  EXPECT_GE(3 * merged, seeds);
}

TEST_P(MergedTest, MatchesTheInterpreterOnTheCpu) {
  for (uint32_t seed : Seeds(8)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Layers layers(seed);
    (layers.*GetParam().add)();
    layers.Finish();
    const auto target = CreateTarget({.schedule_seed = ScheduleSeed(seed)});
    ExpectAsInterpreted(layers.model(), layers.model().Run(**target));
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, MergedTest, testing::ValuesIn(Cases()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace modelc
