// Contractions whose operands come by TMA, on the emulator and against the interpreter.

#include <gtest/gtest.h>

#include <set>

#include "backends/cuda/codegen/cuda_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using mlir::Value;

std::unique_ptr<Target> Hopper(int64_t multiprocessors, TargetOptions options,
                               const char* arch = "sm_90a+tma") {
  cuda::Description gpu = *cuda::Description::Of(arch);
  gpu.multiprocessors = multiprocessors;
  options.precision = "tf32";
  return cuda::CreateTarget(gpu, options);
}

// The choice of this name, of the model's first contraction.
format::Choice ChoiceOf(TestModel& model, const Target& target, const std::string& name) {
  const absl::StatusOr<Artifact> artifact = model.Compile(target);
  for (const format::Kernel& kernel : artifact->manifest().kernels()) {
    for (const format::Choice& choice : kernel.schedule()) {
      if (kernel.emitter() == "contraction" && choice.name() == name) return choice;
    }
  }
  return {};
}

// With few multiprocessors, a block takes several tiles and goes round its stages many times.
TEST(TmaTest, RaggedProductsInEveryOrderAndTile) {
  std::set<std::array<int64_t, 2>> tiles;
  for (uint32_t seed : Seeds(72)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomTensors random(seed);
    TestModel model;
    Builder& b = model.builder();
    const DType dtype = std::array{DType::kF16, DType::kBF16, DType::kF32}[seed / 4 % 3];
    const int64_t batch = random.OneOf(std::array{1, 1, 3});
    const int64_t depth =
        8 * (random.Chance(0.25) ? random.Between(100, 140) : random.Between(1, 40));
    auto operand = [&](bool depth_is_minor) {
      // Only the contiguous side has to be aligned.
      const int64_t lines =
          8 * random.Between(2, 64 / batch) + (depth_is_minor ? random.Between(0, 7) : 0);
      const Shape shape = depth_is_minor ? Shape{batch, lines, depth} : Shape{batch, depth, lines};
      return model.AddInput(random.RandomTensor(dtype, shape, /*small=*/true));
    };
    const int64_t a_depth = 1 + seed % 2, b_depth = 1 + seed / 2 % 2;
    const Value lhs = operand(a_depth == 2), rhs = operand(b_depth == 2);
    const bool widens = dtype != DType::kF32 && random.Chance(0.3);
    const Value product = b.Dot(lhs, rhs, {{0}, {0}, {a_depth}, {b_depth}}, {.widens = widens});
    model.Return(random.Chance(0.5) ? product : b.Max(product, 0.0));
    const std::optional<uint32_t> schedule_seed = seed % 5 < 2 ? std::optional(seed) : std::nullopt;
    const auto gpu =
        Hopper(random.OneOf(std::array{1, 1, 2, 5, 132}), {.schedule_seed = schedule_seed});
    ExpectAsInterpreted(model, model.Run(*gpu));
    if (ChoiceOf(model, *gpu, "loads").word() == "tma") {
      tiles.insert({ChoiceOf(model, *gpu, "tile_rows").number(),
                    ChoiceOf(model, *gpu, "tile_columns").number()});
    } else {
      EXPECT_TRUE(schedule_seed) << "the best schedule has TMA";
    }
  }
  EXPECT_EQ(tiles.size(), 6);
}

// wgmma by itself would drop the bits that are rounded up here.
TEST(TmaTest, Tf32IsRoundedToNearest) {
  constexpr int64_t kSide = 72;
  for (int64_t order = 0; order < 4; ++order) {
    TestModel model;
    auto filled = [&](float value) {
      const HostTensor tensor = HostTensor::Zeros({DType::kF32, {kSide, kSide}});
      std::ranges::fill(tensor.elements<float>(), value);
      return model.AddInput(tensor);
    };
    const Value a = filled(std::nextafter(2.0f, 0.0f)), b = filled(std::nextafter(-3.0f, 0.0f));
    model.Return(model.builder().Dot(a, b, {{}, {}, {order % 2}, {order / 2}}));
    const auto gpu = Hopper(1, {});
    EXPECT_EQ(ChoiceOf(model, *gpu, "units").word(), "wgmma");
    const absl::StatusOr<HostTensors> got = model.Run(*gpu);
    ASSERT_TRUE(got.ok()) << got.status();
    for (float sum : got->at(0).elements<float>()) ASSERT_EQ(sum, -6 * kSide);
  }
}

TEST(TmaTest, OnlyWhatBoxesDescribeIsLoadedByTma) {
  struct Case {
    int64_t side, channels, taps, stride, padding;
    const char* loads;
  };
  // A box has whole lines of the image, or a part of one, and does not know of padding.
  for (const auto [side, channels, taps, stride, padding, loads] : {Case{9, 24, 1, 1, 0, "tma"},
                                                                    {31, 64, 1, 2, 0, "tma"},
                                                                    {18, 64, 3, 1, 0, "tma"},
                                                                    {13, 64, 1, 2, 0, "cp_async"},
                                                                    {16, 64, 3, 1, 1, "cp_async"},
                                                                    {9, 10, 1, 1, 0, "cp_async"}}) {
    SCOPED_TRACE(testing::Message() << "side " << side << ", " << channels << " channels");
    TestModel model;
    Builder& b = model.builder();
    RandomTensors random(0);
    auto input = [&](const Shape& shape, const Shape& order) {
      return b.Transpose(model.AddInput(random.RandomTensor(DType::kBF16, shape, /*small=*/true)),
                         order);
    };
    const Value image = input({2, side, side, channels}, {0, 3, 1, 2});
    const Value filter = input({taps, taps, channels, 40}, {3, 2, 0, 1});
    const Value sums =
        b.Conv(image, filter, {{stride, stride}, {1, 1}, {padding, padding}, {padding, padding}}, 1,
               {.widens = true});
    model.Return(b.Transpose(sums, {0, 2, 3, 1}));
    const auto gpu = Hopper(2, {});
    EXPECT_EQ(ChoiceOf(model, *gpu, "loads").word(), loads);
    ExpectAsInterpreted(model, model.Run(*gpu));
    EXPECT_EQ(ChoiceOf(model, *Hopper(2, {}, "sm_90a"), "loads").word(), "cp_async");
  }
}

// Two crews finish their tiles at the same time, each in shared memory of its own.
TEST(TmaTest, PairsAndSummariesOfSeveralTiles) {
  for (uint32_t seed : Seeds(16)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    TestModel model;
    Builder& b = model.builder();
    RandomTensors random(seed);
    auto input = [&](const Shape& shape) {
      return model.AddInput(
          random.RandomTensor(seed % 8 < 6 ? DType::kBF16 : DType::kF32, shape, /*small=*/true));
    };
    const Value x = input({300, 136});
    const int64_t depth_dim = seed / 2 % 2;
    auto product = [&] {
      return b.Dot(x, input(depth_dim == 0 ? Shape{136, 200} : Shape{200, 136}),
                   {{}, {}, {1}, {depth_dim}});
    };
    const Value first = product();
    if (seed % 2 == 0) {
      model.Return(b.Mul(b.Unary<graph::SignOp>(first), product()));
    } else {
      const Value wide = b.Widen(first);
      model.Return({first, b.Reduce<graph::AddOp>(wide, 0), b.Reduce<graph::MaxOp>(wide, 0)});
    }
    const auto gpu = Hopper(2, {.schedule_seed = seed < 8 ? std::nullopt : std::optional(seed)});
    ExpectAsInterpreted(model, model.Run(*gpu));
    if (seed >= 8) continue;
    EXPECT_EQ(ChoiceOf(model, *gpu, "loads").word(), "tma");
    EXPECT_EQ(model.Compile(*gpu)->manifest().kernels_size(), 1);
  }
}

}  // namespace
}  // namespace modelc
