// The rewrites of the passes on open sizes, each at sizes on both sides of what it was chosen for.

#include "compiler/constants.h"
#include "tests/differential/every_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::kNoDim;
using graph::Predicate;
using graph::Shape;
using mlir::Value;
using mlir::ValueRange;
using Values = Builder::Values;

class OpenPassesTest : public EveryTargetTest {
 protected:
  // Small whole numbers, so that sums are exact.
  Value Input(SizesRef sizes, DType dtype = DType::kF32) {
    return model.AddInput(dtype, sizes, [=, this](graph::ShapeRef shape) {
      return random.RandomTensor(dtype, shape, /*small=*/true);
    });
  }
  Value Wide(Value narrow) { return b.Convert(narrow, b.op_builder().getI32Type()); }
  Value AddAt(Value table, Value ids, Value updates) {
    return b.Scatter(table, updates, ids, 0, kNoDim, [&](ValueRange old, ValueRange fresh) {
      return Values{b.Add(old[0], fresh[0])};
    })[0];
  }

  // Each list has the batch and the length.
  void Check(const Values& results, llvm::ArrayRef<Shape> all_values) {
    model.Return(results);
    EXPECT_EQ(ExpectAsInterpretedAt(model, *TargetFor(0), all_values), std::ssize(all_values));
  }

  RandomTensors random{0};
  TestModel model;
  Builder& b = model.builder();
  Size batch = model.AddSymbol("batch", 1), length = model.AddSymbol("length");
};

TEST_P(OpenPassesTest, ReductionsInTwoStages) {
  const Value x = Input({batch, length});
  Check({b.Sub(x, b.Reduce<graph::AddOp>(x, {0, 1})),
         b.Reduce<graph::MaxOp>(Input({batch, length}), 1),
         b.Reduce<graph::AddOp>(Input({length, 3}), 0)},
        {{0, 4}, {2, 0}, {1, 1}, {5, 3}, {1, 2048}, {2, 2049}, {1, 9000}});
}

TEST_P(OpenPassesTest, ARunningProductInBlocks) {
  const Value x = Input({batch, length});
  const Value signs =
      b.Select(b.Compare(Predicate::kLt, x, 0), b.SplatLike(-1, x), b.SplatLike(1, x));
  auto multiply = [&](ValueRange p, ValueRange q) { return Values{b.Mul(p[0], q[0])}; };
  Check(b.Scan(signs, b.Splat(1, graph::ElementOf(x)), 1, multiply),
        {{0, 4}, {2, 0}, {3, 1}, {2, 1024}, {2, 1025}, {1, 5000}});
}

TEST_P(OpenPassesTest, ScattersOfFewUpdatesAndOfMany) {
  const Value ids = Input(length, DType::kI32);
  Check({AddAt(Input(8000), ids, Input(length)), AddAt(Input(4), ids, Input(length)),
         AddAt(Input(4, DType::kI32), ids, Input(length, DType::kI32))},
        {{0, 0}, {0, 1}, {0, 1999}, {0, 2000}, {0, 12'295}});
}

TEST_P(OpenPassesTest, ZeroPointsLeaveTheSum) {
  auto quantised = [&](SizesRef sizes, DType dtype) {
    const Value elements = Wide(Input(sizes, dtype));
    return b.Sub(elements, Wide(Input({}, dtype)));
  };
  const Value rows = quantised({batch, length}, DType::kU8);
  const Value image = quantised({batch, 3, length + 1}, DType::kU8);
  Check({b.Dot(rows, quantised({length, 5}, DType::kI8), {{}, {}, {1}, {0}}),
         b.Conv(image, quantised({4, 3, 3}, DType::kI8), {{1}, {1}, {1}, {1}})},
        {{0, 3}, {2, 0}, {1, 1}, {7, 18}});
}

TEST_P(OpenPassesTest, OnlyWhatSlicesReadIsComputed) {
  auto layer = [&] {
    const Value x = Input({batch, length + 2, 64});
    return b.Max(b.Dot(x, Input({64, 64}), {{}, {}, {2}, {0}}), 0);
  };
  const Value ends = layer(), flat = b.Reshape(layer(), {batch * (length + 2), 64});
  Check({b.SliceDim(layer(), 1, length + 1, 1), b.SliceDim(ends, 1, 0, 1),
         b.SliceDim(ends, 1, length + 1, 1), b.SliceDim(layer(), 1, length, length / 3, -3),
         b.SliceDim(flat, 1, 5, 2)},
        {{0, 3}, {2, 0}, {1, 1}, {3, 10}});
}

TEST_P(OpenPassesTest, AConcatOfManyOpenInputs) {
  const Value x = Input({2, length}), y = Input({2, batch});
  Values parts;
  for (int i = 0; i < 70; ++i) parts.push_back(i % 3 == 0 ? x : y);
  Check({b.Concat(parts, 1)}, {{0, 0}, {0, 2}, {3, 0}, {1, 9}});
}

// On CUDA, the sum is a summary of the product.
TEST_P(OpenPassesTest, TheColumnsOfAProductAreSummed) {
  const Value product = b.Dot(Input({length, 16}), Input({16, 24}), {{}, {}, {1}, {0}});
  Check({product, b.Reduce<graph::AddOp>(product, 0)}, {{0, 0}, {0, 1}, {0, 130}, {0, 700}});
}

// The body is invalid for an empty sequence, but then it never runs.
TEST_P(OpenPassesTest, ALoopChecksItsSizesOnlyIfItTakesATurn) {
  const Value steps = Input({length, 8});
  auto goes_on = [&](ValueRange state) {
    return Values{b.Compare(Predicate::kLt, state[0], b.SizeValue(length))};
  };
  auto step = [&](ValueRange state) {
    const Value first = b.Reduce<graph::MaxOp>(b.SliceDim(steps, 0, 0, 1), 1);
    const Value row = b.DynamicSlice(steps, {state[0], nullptr}, {1, 8});
    return Values{b.Add(state[0], 1), b.Add(state[1], b.Mul(row, first))};
  };
  Check(b.While({b.SizeValue(0), Input({1, 8})}, goes_on, step), {{0, 0}, {0, 1}, {0, 40}});
}

TEST_P(OpenPassesTest, ALoopOverLayersTakesOpenParts) {
  const Value caches = Input({3, batch, 16});
  auto goes_on = [&](ValueRange state) { return Values{b.Compare(Predicate::kLt, state[0], 3)}; };
  auto layer = [&](ValueRange state) {
    const Value starts[] = {state[0], nullptr, nullptr};
    const Value sum = b.Add(state[1], b.DynamicSlice(caches, starts, {1, batch, 16}));
    return Values{b.Add(state[0], 1), sum, b.DynamicUpdate(state[2], sum, starts)};
  };
  const Values initial = {b.Splat(0, b.op_builder().getI32Type()), Input({1, batch, 16}),
                          b.SplatLike(0, caches)};
  Check(b.While(initial, goes_on, layer), {{0, 0}, {1, 0}, {37, 0}});
}

// The second sum could join the first, but its operand needs a size that the first gives.
TEST_P(OpenPassesTest, NothingMovesAboveTheDefinitionOfItsSize) {
  const Value x = Wide(b.Compare(Predicate::kGt, Input(length), 0));
  const Size count = b.DefineSize(b.Reduce<graph::AddOp>(x, 0), {.name = "count"});
  const Value scaled = b.Mul(x, Wide(b.SizeValue(count)));
  Check({b.Reduce<graph::AddOp>(scaled, 0), b.Splat(7, graph::ElementOf(x), count),
         b.SliceDim(b.Mul(x, x), 0, 0, count)},
        {{0, 0}, {0, 1}, {0, 300}});
}

TEST(OpenWinogradTest, TheBatchMayBeOpen) {
  RandomTensors random(0);
  TestModel model;
  graph::Builder& b = model.builder();
  auto fill = [&](graph::ShapeRef shape) {
    return random.RandomTensor(DType::kF32, shape, /*small=*/true);
  };
  const Value images = model.AddInput(DType::kF32, {model.AddSymbol("batch", 1), 48, 16, 16}, fill);
  const Value filters = b.Constant(ToAttribute(model.context(), fill({48, 48, 3, 3})));
  model.Return(b.Conv(images, filters, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}));
  const auto target = cpu::CreateTarget(Runnable("x86-64-v3", 1), {.winograd = true});
  bool has_tiles = false;
  auto look = [&](const std::string& name, std::string_view text) {
    if (name.ends_with("graph-use-winograd.mlir")) has_tiles = text.find("to_tiles") != text.npos;
  };
  ASSERT_TRUE(model.Compile(*target, {.dump = look}).ok());
  EXPECT_TRUE(has_tiles);
  EXPECT_EQ(ExpectAsInterpretedAt(model, *target, {{0}, {1}, {3}}, {.share = 1e-5}), 3);
}

INSTANTIATE_TEST_SUITE_P(On, OpenPassesTest, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace modelc
