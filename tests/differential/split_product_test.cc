// Products of f32 on CUDA's tensor cores give what f32 gives, for every kind of number.

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <random>

#include "backends/cuda/codegen/cuda_target.h"
#include "tests/differential/expectations.h"

namespace modelc {
namespace {

class SplitProductTest : public testing::Test {
 protected:
  using Element = llvm::function_ref<float(int64_t line, int64_t depth)>;

  static constexpr int64_t kRows = 150, kColumns = 140;

  // Each result must be within `share` of the sum of its terms' sizes, and `slack` more.
  static void ExpectProduct(int64_t depth, Element a_at, Element b_at, double share,
                            double slack = 0) {
    for (uint32_t seed : Seeds(2)) {
      // The first has the largest tiles. The second has the smallest, and the other layouts.
      const bool by_depth = seed % 2 == 0;
      const HostTensor a = Matrix(kRows, depth, by_depth, a_at);
      const HostTensor b = Matrix(kColumns, depth, by_depth, b_at);
      const HostTensor got = Multiply(a, b, by_depth, by_depth ? 1 : 9);
      for (int64_t i = 0; i < got.count(); ++i) {
        double sum = 0, size = 0;
        for (int64_t k = 0; k < depth; ++k) {
          const int64_t row = i / kColumns, column = i % kColumns;
          const double term =
              1.0 * a.elements<float>()[by_depth ? row * depth + k : k * kRows + row] *
              b.elements<float>()[by_depth ? column * depth + k : k * kColumns + column];
          sum += term;
          size += std::fabs(term);
        }
        if (std::isnan(sum)) {
          ASSERT_TRUE(std::isnan(got.DoubleAt(i))) << i;
        } else if (std::fabs(sum) > FLT_MAX) {
          ASSERT_EQ(got.DoubleAt(i), std::copysign(INFINITY, sum)) << i;
        } else {
          ASSERT_NEAR(got.DoubleAt(i), sum, share * size + slack) << i;
        }
      }
    }
  }

  // With every bit of its fraction in use, and from 2^exponent to twice that in size.
  float Random(int exponent = 0) {
    const float size = std::ldexp(std::uniform_real_distribution<float>(1, 2)(random_), exponent);
    return random_() % 2 == 0 ? size : -size;
  }

  std::mt19937 random_{0};  // NOLINT(cert-msc51-cpp): tests are repeatable.

 private:
  static HostTensor Matrix(int64_t lines, int64_t depth, bool by_depth, Element at) {
    const HostTensor matrix = HostTensor::Zeros(
        {DType::kF32, by_depth ? std::vector{lines, depth} : std::vector{depth, lines}});
    for (auto [i, element] : llvm::enumerate(matrix.elements<float>()))
      element = by_depth ? at(i / depth, i % depth) : at(i % lines, i / lines);
    return matrix;
  }

  static HostTensor Multiply(const HostTensor& a, const HostTensor& b, int64_t depth_dim,
                             int64_t multiprocessors) {
    TestModel model;
    const mlir::Value lhs = model.AddInput(a), rhs = model.AddInput(b);
    model.Return(model.builder().Dot(lhs, rhs, {{}, {}, {depth_dim}, {depth_dim}}));
    cuda::Description gpu = *cuda::Description::Of("sm_80");
    gpu.multiprocessors = multiprocessors;
    const auto target = cuda::CreateTarget(gpu, {});
    EXPECT_TRUE(llvm::any_of(model.Compile(*target)->manifest().kernels(0).schedule(),
                             [](const auto& choice) { return choice.word() == "split_mma"; }));
    return model.Run(*target)->at(0);
  }
};

TEST_F(SplitProductTest, ASumIsAsAccurateAsByFma) {
  auto any = [&](int64_t, int64_t) { return Random(); };
  ExpectProduct(200, any, any, 1e-7);
}

// Each result has a single term, so no errors cancel.
TEST_F(SplitProductTest, AProductOfAnySizeKeepsTwentyBits) {
  ExpectProduct(
      kRows, [&](int64_t row, int64_t k) { return row == k ? Random(row * 276 / kRows - 149) : 0; },
      [&](int64_t column, int64_t) { return Random(column * 276 / kColumns - 149); }, 0x1p-20,
      /*slack=*/FLT_TRUE_MIN);
}

TEST_F(SplitProductTest, LargeNumbersElsewhereLeaveSmallResultsAndZerosAlone) {
  auto scaled = [&](int64_t line, int64_t) {
    return line % 5 == 0 ? 0 : Random(line % 5 * 28 - 56);
  };
  ExpectProduct(128, scaled, scaled, 4e-7);
}

TEST_F(SplitProductTest, InfinitiesAndNanReachOnlyTheirOwnResults) {
  constexpr float kUnusual[] = {INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX};
  ExpectProduct(
      128,
      [&](int64_t row, int64_t k) {
        return row % 7 == 0 && k == row % 128 ? kUnusual[row % 5] : Random();
      },
      [&](int64_t column, int64_t k) -> float {
        if (column == 17 && k == 90) return INFINITY;
        return column % 4 == 0 ? 1 : column % 4 == 1 ? 0 : Random(column % 4 == 2 ? -1 : 1);
      },
      4e-7);
}

TEST_F(SplitProductTest, SmallIntegersStayExact) {
  auto up_to = [&](int64_t most) { return std::uniform_int_distribution(-most, most)(random_); };
  ExpectProduct(
      128, [&](int64_t, int64_t) { return up_to(2048); },
      [&](int64_t, int64_t) { return up_to(60); }, 0);
  ExpectProduct(
      128, [&](int64_t, int64_t) { return up_to(1 << 22); },
      [&](int64_t column, int64_t k) { return column == k ? up_to(3) : 0; }, 0);
}

// Tensor cores truncate, so this sum would drift if it stayed in them.
TEST_F(SplitProductTest, EqualTermsDoNotDrift) {
  ExpectProduct(
      8192, [](int64_t, int64_t) { return 0.1f; }, [](int64_t, int64_t) { return 1.0f; }, 1e-5);
}

}  // namespace
}  // namespace modelc
