// Each of CUDA's emitters with open sizes: one artifact at sizes on both sides of its tiles, splits
// and parts, 0 and 1 among them. The tensors hold small integers, so most results are exact.

#include <gtest/gtest.h>

#include "backends/cuda/codegen/cuda_target.h"
#include "backends/cuda/device/emulated_driver.h"
#include "compiler/expand/fft.h"
#include "compiler/expand/solvers/solvers.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::AddOp;
using graph::Builder;
using graph::Predicate;
using graph::Shape;
using graph::SizesOf;
using mlir::Value;
using mlir::ValueRange;
using Values = Builder::Values;

// The first seed has the best schedules, and the others have random ones.
class CudaOpenSizesTest : public testing::TestWithParam<uint32_t> {
 protected:
  Value Input(SizesRef sizes, DType dtype = DType::kF32) {
    return model_.AddInput(dtype, sizes, [this, dtype](graph::ShapeRef shape) {
      return random_.RandomTensor(dtype, shape, /*small=*/true);
    });
  }

  Value Zero() { return b_.Splat(0, b_.op_builder().getF32Type()); }

  Builder::Values Sum(ValueRange sums, ValueRange terms) { return {b_.Add(sums[0], terms[0])}; }

  Value CumulativeSum(Value x, int64_t dim) {
    return b_.Scan(x, Zero(), dim, [&](ValueRange a, ValueRange b) { return Sum(a, b); })[0];
  }

  Value Softmax(Value x) {
    const int64_t last = graph::RankOf(x) - 1;
    auto spread = [&](Value y) { return b_.Broadcast(y, SizesOf(x), graph::Sequence(0, last)); };
    const Value shares =
        b_.Unary<graph::ExpOp>(b_.Sub(x, spread(b_.Reduce<graph::MaxOp>(x, last))));
    return b_.Div(shares, spread(b_.Reduce<AddOp>(shares, last)));
  }

  Value MatMul(Value lhs, Value rhs) {
    return b_.Dot(lhs, rhs, {{}, {}, {1}, {0}}, {.widens = !graph::ElementOf(lhs).isF32()});
  }

  // Odd seeds have 16 bits and wgmma.
  DType OperandType() const { return GetParam() % 2 == 0 ? DType::kF32 : DType::kF16; }

  std::unique_ptr<Target> Gpu() const {
    cuda::Description gpu = *cuda::Description::Of(GetParam() % 2 == 0 ? "sm_80" : "sm_90a+tma");
    gpu.multiprocessors = 8;  // Small tensors then fill it, as large ones would.
    return cuda::CreateTarget(
        gpu, {.schedule_seed = GetParam() == 0 ? std::nullopt : std::optional(GetParam())});
  }

  // Some kernel must have this emitter.
  void Check(const std::string& emitter, ValueRange results, llvm::ArrayRef<Shape> all_values,
             double share = 0) {
    model_.Return(results);
    const cuda::LaunchRecorder recorder;
    EXPECT_EQ(ExpectAsInterpretedAt(model_, *Gpu(), all_values, {.share = share}),
              all_values.size());
    EXPECT_TRUE(llvm::any_of(recorder.launches, [&](const cuda::RecordedLaunch& launch) {
      return launch.entry.starts_with(emitter);
    }));
  }

  TestModel model_;
  Builder& b_ = model_.builder();
  RandomTensors random_{GetParam()};
  const Size m_ = model_.AddSymbol("m"), n_ = model_.AddSymbol("n");
};

TEST_P(CudaOpenSizesTest, LoopsAndTransposesInABundle) {
  Check("bundle",
        {b_.Add(Input({m_, 8}), Input({8})), b_.Transpose(Input({m_, n_}), {1, 0}),
         b_.Mul(Input({n_}), 2.0), b_.Concat({Input({m_, 3}), Input({n_, 3})}, 0)},
        {{0, 0}, {0, 5}, {1, 0}, {1, 1}, {33, 70}, {300, 2}});
}

TEST_P(CudaOpenSizesTest, ReductionsOfRowsAndColumns) {
  Check("",
        {b_.Reduce<AddOp>(Input({m_, n_}), 1), b_.Reduce<graph::MaxOp>(Input({m_, n_}), 0),
         b_.Reduce<AddOp>(Input({n_, 12}), 0), b_.Reduce<AddOp>(Input({m_, n_, 4}), {1, 2})},
        {{0, 3}, {3, 0}, {1, 1}, {9, 37}, {2, 2500}});
}

TEST_P(CudaOpenSizesTest, Softmax) {
  Check("", {Softmax(Input({m_, n_})), Softmax(Input({m_, 96}))},
        {{0, 3}, {3, 0}, {1, 1}, {9, 37}, {2, 2500}}, 1e-5);
}

TEST_P(CudaOpenSizesTest, AProductWithOpenRows) {
  const Value product = MatMul(Input({m_, 520}, OperandType()), Input({520, 72}, OperandType()));
  Check("dot", b_.Max(b_.Add(product, Input({72})), 0.0), {{0, 0}, {1, 0}, {65, 0}, {390, 0}});
}

TEST_P(CudaOpenSizesTest, AProductWhoseLastBandIsShort) {
  Check("dot", MatMul(Input({m_, 8}, OperandType()), Input({8, n_}, OperandType())),
        {{1, 1}, {1100, 130}, {70, 0}});
}

TEST_P(CudaOpenSizesTest, ABatchOfProductsWithAnOpenDepth) {
  const Value product =
      b_.Dot(Input({m_, n_, 24}, OperandType()), Input({m_, n_, 9}, OperandType()),
             {{0}, {0}, {1}, {1}}, {.widens = OperandType() != DType::kF32});
  Check("dot", b_.Add(product, 1.0), {{2, 0}, {1, 1}, {5, 70}, {1, 1100}});
}

TEST_P(CudaOpenSizesTest, SiblingAndPairedProducts) {
  const Value x = Input({m_, 264}, OperandType());
  auto project = [&] { return MatMul(x, Input({264, 40}, OperandType())); };
  Check("bundle", {project(), project(), b_.Mul(project(), project())}, {{0, 0}, {3, 0}, {140, 0}});
}

TEST_P(CudaOpenSizesTest, ConvolutionsAndTheirSums) {
  const Value image = Input({2, 8, m_, n_});
  const Value first = b_.Conv(image, Input({16, 8, 3, 3}), {{2, 1}, {1, 1}, {2, 2}, {2, 2}});
  const Value scaled = b_.Max(b_.Mul(first, b_.Reshape(Input({16}), {16, 1, 1})), 0.0);
  const Value second = b_.Conv(scaled, Input({8, 16, 1, 1}), {{1, 1}, {1, 1}, {0, 0}, {0, 0}});
  Check("conv", {first, second, b_.Reduce<AddOp>(second, {0, 2, 3})},
        {{0, 0}, {0, 4}, {1, 1}, {13, 17}});
}

TEST_P(CudaOpenSizesTest, TheGradientOfAFilter) {
  Check("conv",
        b_.Conv(Input({4, 2, m_, n_}), Input({8, 2, m_, n_}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}}),
        {{1, 1}, {5, 3}, {19, 23}});
}

TEST_P(CudaOpenSizesTest, ADepthwiseConvolution) {
  const Value sums = b_.Conv(Input({2, 8, m_, n_}), Input({8, 1, 3, 3}),
                             {{1, 2}, {1, 1}, {2, 2}, {2, 2}}, /*groups=*/8);
  Check("", b_.Max(sums, 0.0), {{0, 0}, {3, 0}, {1, 1}, {6, 37}});
}

TEST_P(CudaOpenSizesTest, AttentionAndItsGradient) {
  const Size batch = model_.AddSymbol("batch", /*typical=*/1);
  const DType dtype = OperandType();
  const Value q = Input({batch, m_, 16}, dtype), k = Input({batch, n_, 16}, dtype);
  const Value v = Input({batch, n_, 8}, dtype), output_gradient = Input({batch, m_, 8}, dtype);
  auto dot = [&](Value lhs, Value rhs, int64_t left, int64_t right) {
    return b_.Dot(b_.Convert(lhs, graph::ElementOf(q)), rhs, {{0}, {0}, {left}, {right}},
                  {.widens = dtype != DType::kF32});
  };
  const mlir::Type i32 = b_.op_builder().getI32Type();
  const Value distance = b_.Sub(b_.Iota(i32, {m_, n_}, 1), b_.Iota(i32, {m_, n_}, 0));
  const Value sees = b_.Compare(Predicate::kLe, distance, 150);
  const Value products = b_.Mul(dot(q, k, 2, 2), 1.0 / 8);
  const Value weights = Softmax(b_.Select(sees, products, b_.SplatLike(-1e30, products)));
  const Value of_weights = dot(output_gradient, v, 2, 2);
  const Value correction =
      b_.Broadcast(b_.Reduce<AddOp>(b_.Mul(weights, of_weights), 2), SizesOf(weights), {0, 1});
  const Value terms = b_.Select(sees, b_.Mul(weights, b_.Sub(of_weights, correction)), Zero());
  Check("attention",
        {dot(weights, v, 2, 1), dot(terms, k, 2, 1), dot(terms, q, 1, 1),
         dot(weights, output_gradient, 1, 1)},
        {{3, 0, 1}, {0, 3, 1}, {2, 2, 0}, {1, 1, 1}, {2, 270, 1}, {70, 67, 2}},
        dtype == DType::kF32 ? 1e-5 : 2e-3);
}

// With equal terms, the rounding errors of one running sum would all lean the same way.
TEST_P(CudaOpenSizesTest, LongSumsDoNotDrift) {
  auto tenths = [&](SizesRef sizes) {
    return model_.AddInput(DType::kF32, sizes, [](graph::ShapeRef shape) {
      const HostTensor tensor = HostTensor::Zeros({DType::kF32, shape.vec()});
      llvm::fill(tensor.elements<float>(), 0.1F);
      return tensor;
    });
  };
  const Value product =
      b_.Dot(tenths({9, n_}), tenths({n_, 9}), {{}, {}, {1}, {0}}, {.highest = true});
  Check("dot", {product, b_.Reduce<AddOp>(tenths({n_, m_}), 0), CumulativeSum(tenths({n_, m_}), 0)},
        {{2, 12000}}, 3e-5);
}

TEST_P(CudaOpenSizesTest, Scans) {
  Check("scan",
        {CumulativeSum(Input({m_, n_}), 1), CumulativeSum(Input({n_, 40}), 0),
         CumulativeSum(Input({m_, 4400}), 1)},
        {{0, 3}, {3, 0}, {1, 1}, {17, 35}, {1, 4200}});
}

TEST_P(CudaOpenSizesTest, SortsOfOpenRows) {
  auto less = [&](ValueRange a, ValueRange b) {
    return Values{b_.Compare(Predicate::kLt, a[0], b[0])};
  };
  // No analysis sees that this is an order of keys.
  auto is_less = [&](ValueRange a, ValueRange b) {
    return Values{b_.Compare(Predicate::kLt, b_.Sub(a[0], b[0]), 0)};
  };
  const Value keys = Input({m_, n_}, DType::kI8);
  Check("sort", {b_.Sort(keys, 1, MinSize(n_, 5), less), b_.Sort(keys, 1, n_, is_less)},
        {{0, 3}, {3, 0}, {1, 1}, {3, 37}, {1, 2100}});
}

TEST_P(CudaOpenSizesTest, SortsOfShortRows) {
  auto less = [&](ValueRange a, ValueRange b) {
    return Values{b_.Compare(Predicate::kLt, a[0], b[0])};
  };
  const Size bounded = MinSize(n_, 20);
  Check("sort",
        {b_.Sort(Input({m_, 50}, DType::kI8), 1, MinSize(n_, 50), less),
         b_.Sort(Input({m_, bounded}, DType::kI8), 1, bounded, less)},
        {{0, 3}, {3, 0}, {1, 1}, {9, 13}, {2, 60}});
}

// The indices are from -3 to 3, so many updates meet, and some do not fit.
TEST_P(CudaOpenSizesTest, Scatters) {
  auto scatter = [&](Size updates, DType dtype) {
    const Value rows = b_.Broadcast(Input({updates}, DType::kI32), {updates, 4}, 0);
    return b_.Scatter(Input({m_, 4}, dtype), Input({updates, 4}, dtype), rows, 0,
                      {graph::kNoDim, 1}, [&](ValueRange a, ValueRange b) { return Sum(a, b); })[0];
  };
  Check("", {scatter(n_, DType::kF32), scatter(n_, DType::kI32), scatter(9, DType::kF32)},
        {{3, 0}, {1, 1}, {3, 400}});
}

TEST_P(CudaOpenSizesTest, FourierTransforms) {
  const expand::Tensor rows = expand::HalfFft(expand::Tensor(b_, Input({m_, 24})), 1);
  const expand::Tensor columns =
      expand::Fft(expand::Tensor(b_, {Input({m_, 6, n_}), Input({m_, 6, n_})}), 1);
  Check("fft", expand::PartsOf({rows, columns}), {{0, 3}, {3, 0}, {1, 1}, {9, 7}}, 1e-5);
}

TEST_P(CudaOpenSizesTest, Solvers) {
  auto factor = [&](Size batch, int64_t size) {
    const expand::Tensor a(b_, Input({batch, size, size}));
    return expand::Cholesky(
        a + expand::IdentityLike(a, size, size) * expand::Tensor(a.re.Like(4 * size)), true);
  };
  Check("", expand::PartsOf({factor(m_, 3), factor(n_, 10)}), {{0, 1}, {1, 0}, {70, 3}}, 1e-5);
}

// The first loop's turns are small enough for one kernel, and those of the second are guarded.
TEST_P(CudaOpenSizesTest, Loops) {
  const Value sequence = Input({m_ + 1, 8}), first = b_.SizeValue(0);
  auto goes_on = [&](ValueRange state) {
    return Values{b_.Compare(Predicate::kLt, state[0], b_.SizeValue(m_))};
  };
  const Values total = b_.While({first, Input({1, 8})}, goes_on, [&](ValueRange state) {
    return Values{b_.Add(state[0], 1.0),
                  b_.Add(state[1], b_.DynamicSlice(sequence, {state[0], nullptr}, {1, 8}))};
  });
  const Values grown = b_.While({first, Input({n_, 8})}, goes_on, [&](ValueRange state) {
    return Values{b_.Add(state[0], 1.0), b_.Add(b_.Reverse(state[1], 0), 1.0)};
  });
  Check("", {total[1], grown[1]}, {{0, 3}, {3, 0}, {1, 1}, {19, 40}});
}

INSTANTIATE_TEST_SUITE_P(Seed, CudaOpenSizesTest, testing::ValuesIn(llvm::to_vector(Seeds(2))));

}  // namespace
}  // namespace modelc
