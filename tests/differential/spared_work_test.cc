// The passes that spare a graph work keep its results. Each test also checks that its pass fired.

#include <cmath>

#include "compiler/constants.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/passes.h"
#include "mlir/IR/Verifier.h"
#include "tests/differential/every_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;
using mlir::ValueRange;
using Values = Builder::Values;

// With these, the passes find their rewrites worthwhile on tensors that are quick to interpret.
constexpr Costs kSlowMemory{.per_byte = 100,
                            .per_launch = 0,
                            .min_parallelism = 1,
                            .longest_row = 1000,
                            .per_product = 1e4};

mlir::func::FuncOp FunctionOf(TestModel& model) {
  return mlir::cast<mlir::func::FuncOp>(model.block().getParentOp());
}

// Runs the pass on the model, which it must change. Gives the results from before.
HostTensors InterpretAndRewrite(TestModel& model, const Pass& pass) {
  EXPECT_TRUE(model.builder().ok());
  const HostTensors results = *interpreter::Run(model.block(), model.inputs());
  const std::string before = model.ToString();
  EXPECT_TRUE(succeeded(pass.run(FunctionOf(model))));
  EXPECT_NE(model.ToString(), before);
  return results;
}

// Within this share of each element. Zeros must have the same sign.
void ExpectSame(const HostTensors& got, const HostTensors& wanted, double share) {
  for (auto [number, ours, theirs] : llvm::enumerate(got, wanted)) {
    for (int64_t i = 0; i < theirs.count(); ++i) {
      const double a = ours.DoubleAt(i), b = theirs.DoubleAt(i);
      const bool is_near = a == b || (std::isfinite(b) && std::fabs(a - b) <= share * std::fabs(b));
      ASSERT_TRUE(std::isnan(b) ? std::isnan(a) : is_near && std::signbit(a) == std::signbit(b))
          << "element " << i << " of result " << number << " is " << a << ", not " << b;
    }
  }
}

Value RandomSlice(Value input, RandomTensors& random, Builder& builder) {
  for (auto [dim, size] : llvm::enumerate(Shape(ShapeOf(input)))) {
    if (random.Chance(0.4)) continue;
    const int64_t start = random.Between(0, size - 1), stride = random.OneOf(Shape{1, 1, 2, 3, -1});
    const int64_t most = stride > 0 ? (size - 1 - start) / stride + 1 : start + 1;
    input = builder.SliceDim(input, dim, start, random.Between(1, most), stride);
  }
  return input;
}

// Small integers, so that every order of a sum is exact.
TEST(ShrinkToSlicesTest, RandomSlicesOfRandomOpsAreUnchanged) {
  const std::vector<Shape> shapes = {{4, 6, 12}, {24, 1, 12}, {8, 3, 12}, {4, 9, 8}, {288, 1, 1}};
  int shrunk = 0;
  for (uint32_t seed : Seeds(300)) {
    RandomTensors random(seed);
    TestModel model;
    Builder& b = model.builder();
    auto input = [&](ShapeRef shape) {
      return model.AddInput(random.RandomTensor(DType::kI32, shape, /*small=*/true));
    };
    Value x = input(shapes[0]);
    for (int step = 0; step < 4; ++step) {
      const Shape shape(ShapeOf(x));
      const int64_t dim = random.Between(0, 2);
      const std::function<Value()> ops[] = {
          [&] { return b.Reshape(x, random.OneOf(shapes)); },
          [&] { return b.Transpose(x, random.Permutation(3)); },
          [&] { return b.Mul(b.Reverse(x, dim), input({shape[1], 1})); },
          [&] { return b.Sub(x, b.Broadcast(b.Reduce<graph::AddOp>(x, 1), shape, {0, 2})); },
          [&] { return b.Dot(x, input({shape[2], shape[0], shape[2]}), {{0}, {1}, {2}, {0}}); },
          [&] { return b.SliceDim(b.Concat({input(shape), x}, dim), dim, 1, shape[dim]); }};
      x = ops[random.Between(0, std::size(ops) - 1)]();
    }
    model.Return({RandomSlice(x, random, b), RandomSlice(x, random, b)});
    SCOPED_TRACE(model.ToString());
    const HostTensors wanted = *interpreter::Run(model.block(), model.inputs());
    ASSERT_TRUE(succeeded(ApplyRewrites(FunctionOf(model))));
    const std::string before = model.ToString();
    ASSERT_TRUE(succeeded(ShrinkToSlices(kSlowMemory).run(FunctionOf(model))));
    ASSERT_TRUE(succeeded(mlir::verify(FunctionOf(model))));
    shrunk += model.ToString() != before;
    ExpectSame(*interpreter::Run(model.block(), model.inputs()), wanted, 0);
  }
  EXPECT_GT(shrunk, 100);
}

class SparedWorkTest : public EveryTargetTest {
 protected:
  template <typename T>
  Value Input(DType dtype, ShapeRef shape, std::vector<T> elements) {
    const HostTensor tensor = HostTensor::Zeros({dtype, shape.vec()});
    llvm::copy(elements, tensor.elements<T>().begin());
    return model_.AddInput(tensor);
  }

  // Each row is a function of the position.
  Value Rows(int64_t length, const std::vector<std::function<float(int64_t)>>& rows) {
    std::vector<float> elements;
    for (const auto& row : rows)
      llvm::append_range(elements, llvm::map_range(llvm::seq(length), row));
    return Input(DType::kF32, {std::ssize(rows), length}, elements);
  }

  Value SumOfPowers(Value logits, Value shift) {
    const Value shifted = b_.Sub(logits, b_.Broadcast(shift, ShapeOf(logits), 0));
    return b_.Reduce<graph::AddOp>(b_.Unary<graph::ExpOp>(shifted), 1);
  }

  // On both variants of the target, and under a random schedule.
  void ExpectUnchangedBy(const Pass& pass, llvm::ArrayRef<double> shares) {
    const HostTensors wanted = InterpretAndRewrite(model_, pass);
    for (uint32_t seed : Seeds(3)) {
      const absl::StatusOr<HostTensors> got =
          model_.Run(*TargetFor(seed, seed < 2 ? std::nullopt : std::optional(seed)));
      ASSERT_TRUE(got.ok()) << got.status();
      for (auto [result, expected, share] : llvm::zip_equal(*got, wanted, shares))
        ExpectSame({result}, {expected}, share);
    }
  }

  TestModel model_;
  Builder& b_ = model_.builder();
};

TEST_P(SparedWorkTest, OneHotsDropWhatIsOutOfRangeAndKeepSignedZeros) {
  const Value updates =
      Input<float>(DType::kF32, 7, {1.5, -0.0F, 0, NAN, INFINITY, NAN, -INFINITY});
  const Value wide = Input<int64_t>(DType::kI64, 7, {0, 299, 5, (1LL << 32) + 1, -1, 7, 300});
  const Value narrow = Input<int8_t>(DType::kI8, 7, {0, 127, 5, -128, -1, 7, 1});
  auto add = [&](ValueRange old, ValueRange fresh) { return Values{b_.Add(old[0], fresh[0])}; };
  auto replace = [](ValueRange, ValueRange fresh) { return Values(fresh); };
  auto zeros = [&](double zero) { return b_.Splat(zero, graph::ElementOf(updates), {7, 300}); };
  const Value added = b_.Scatter(zeros(0), updates, wide, 1, {0, graph::kNoDim}, add)[0];
  const Value set = b_.Scatter(zeros(-0.0), updates, narrow, 1, {0, graph::kNoDim}, replace)[0];
  const Value cube = b_.Scatter(b_.Splat(2, graph::ElementOf(updates), {8, 7, 9}), updates,
                                {wide, narrow}, {0, 2}, {graph::kNoDim, 0, graph::kNoDim}, add)[0];
  model_.Return({added, set, b_.Unary<graph::NegOp>(cube),
                 b_.Reduce<graph::AddOp>(b_.Unary<graph::NegOp>(added), 1),
                 b_.Reduce<graph::AddOp>(set, 1), b_.Reduce<graph::AddOp>(added, {0, 1})});
  ExpectUnchangedBy(SelectOneHots(), {0, 0, 0, 0, 0, 0});
  EXPECT_TRUE(model_.block().getOps<graph::ScatterOp>().empty());
}

TEST_P(SparedWorkTest, OnePassOverLogitsKeepsInfinitiesAndNan) {
  constexpr int64_t kLength = 1500;
  auto with = [](float special, int64_t every) {
    return [=](int64_t i) { return i % every == every - 1 ? special : 9 * std::sin(1.0F * i); };
  };
  const Value logits =
      Rows(kLength,
           {with(0, 1), with(-0.0F, 1), with(3, 99), with(-INFINITY, 1), with(-INFINITY, 2),
            with(INFINITY, 700), with(INFINITY, kLength), with(NAN, 800), with(NAN, kLength),
            with(3e38, 600), with(-3e38, 1), [](int64_t i) { return i < 1400 ? -INFINITY : 1; }});
  const Value max = b_.Reduce<graph::MaxOp>(logits, 1);
  // As in JAX's logsumexp.
  const Value copy = model_.AddInput(model_.inputs()[0]), top = b_.Reduce<graph::MaxOp>(copy, 1);
  const Value is_finite = b_.Compare(graph::Predicate::kLt, b_.Unary<graph::AbsOp>(top), INFINITY);
  model_.Return({max, SumOfPowers(logits, b_.Max(-INFINITY, max)),
                 SumOfPowers(copy, b_.Select(is_finite, top, b_.SplatLike(0, top)))});
  ExpectUnchangedBy(MergeSoftmaxPasses(kSlowMemory), {0, 2e-6, 2e-6});
  for (graph::ReduceOp reduce : model_.block().getOps<graph::ReduceOp>())
    EXPECT_EQ(reduce.getNumResults(), 2);
}

// Equal terms round the sum the same way at each step, and a steady rise does so to its factor.
TEST_P(SparedWorkTest, OnePassOverLogitsDoesNotDrift) {
  const Value logits = Rows(
      65'500, {[](int64_t i) { return i < 128 ? 2.3F : 0; }, [](int64_t i) { return i * 0x1p-22F; },
               [](int64_t i) { return i * 0x1p-31F; }});
  model_.Return(SumOfPowers(logits, b_.Reduce<graph::MaxOp>(logits, 1)));
  ExpectUnchangedBy(MergeSoftmaxPasses(kSlowMemory), 3e-5);
}

TEST_P(SparedWorkTest, SpreadLookupsCountOnce) {
  RandomTensors random(0);
  const Value table = model_.AddInput(random.RandomTensor(DType::kI32, 7, /*small=*/false));
  const Value ids = model_.AddInput(random.RandomTensor(DType::kI32, {3, 1500}, /*small=*/true));
  model_.Return(b_.Reduce<graph::AddOp>(b_.Gather(table, ids, 0, graph::kNoDim), {0, 1}));
  ExpectUnchangedBy(SpreadGathers({.longest_row = 5000}), 0.0);
}

MODELC_ON_EVERY_TARGET(SparedWorkTest);

}  // namespace
}  // namespace modelc
