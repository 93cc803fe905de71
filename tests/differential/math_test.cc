// The error bounds of the math library, in units in the last place, against long double.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "backends/cpu/codegen/cpu_target.h"
#include "tests/differential/harness.h"

namespace modelc {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace): the table names most of its ops.
using mlir::Value;
using Real = long double;

struct Function {
  const char* name;
  Value (*build)(Builder&, Value, Value);
  Real (*exact)(Real, Real);
  double f32_ulps, f64_ulps;
};

template <typename Op>
Value Unary(Builder& builder, Value x, Value) {
  return builder.Unary<Op>(x);
}

template <typename Op>
Value Binary(Builder& builder, Value x, Value y) {
  return builder.Binary<Op>(x, y);
}

constexpr Function kFunctions[] = {
    {"exp", Unary<ExpOp>, [](Real x, Real) { return std::exp(x); }, 1.5, 1.5},
    {"expm1", Unary<Expm1Op>, [](Real x, Real) { return std::expm1(x); }, 2, 2},
    {"log", Unary<LogOp>, [](Real x, Real) { return std::log(x); }, 1.5, 1.5},
    {"log1p", Unary<Log1pOp>, [](Real x, Real) { return std::log1p(x); }, 2, 2},
    {"tanh", Unary<TanhOp>, [](Real x, Real) { return std::tanh(x); }, 3, 3},
    {"logistic", Unary<LogisticOp>, [](Real x, Real) { return 1 / (1 + std::exp(-x)); }, 3, 3},
    {"erf", Unary<ErfOp>, [](Real x, Real) { return std::erf(x); }, 3, 3},
    {"sin", Unary<SinOp>, [](Real x, Real) { return std::sin(x); }, 2, 2},
    {"cos", Unary<CosOp>, [](Real x, Real) { return std::cos(x); }, 2, 2},
    {"pow", Binary<PowOp>, [](Real x, Real y) { return std::pow(x, y); }, 0.51, 8},
    {"rem", Binary<RemOp>, [](Real x, Real y) { return std::fmod(x, y); }, 0, 0},
};

// Every pair of special values, then any bits, ordinary sizes, and the neighbours of 1 and of
// k·π/2.
template <typename T>
std::array<std::vector<T>, 2> Arguments() {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  std::vector<T> specials = {
      0, 0.5, 1, 2, 3, Limits::denorm_min(), Limits::min(), Limits::max(), INFINITY, NAN};
  for (size_t i = 0, count = specials.size(); i < count; ++i) specials.push_back(-specials[i]);
  std::array<std::vector<T>, 2> arguments;
  for (T x : specials) {
    arguments[0].insert(arguments[0].end(), specials.size(), x);
    llvm::append_range(arguments[1], specials);
  }
  std::mt19937_64 random(1);
  auto within = [&](double size) { return std::uniform_real_distribution(-size, size)(random); };
  for (int i = 0; i < 400'000; ++i) {
    for (std::vector<T>& list : arguments) {
      const Real kinds[] = {std::bit_cast<T>(static_cast<Bits>(random())),
                            within(1.5),
                            within(8),
                            within(110),
                            within(2000),
                            1 + within(0.4),
                            std::round(within(30'000)) * std::numbers::pi_v<Real> / 2};
      list.push_back(static_cast<T>(kinds[random() % std::size(kinds)]));
    }
  }
  return arguments;
}

template <typename T>
double UlpsOff(T got, Real exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(exact) || std::isnan(got))
    return std::isnan(exact) == std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(rounded)) return INFINITY;
  if (got == rounded && std::isinf(got)) return 0;
  const int exponent = std::max(std::ilogb(rounded), Limits::min_exponent - 1);
  return std::fabs(got - exact) / std::ldexp(1.0L, exponent - Limits::digits + 1);
}

template <typename T>
void ExpectWithin(const Function& function, DType dtype, double ulps) {
  static const auto kArguments = Arguments<T>();
  const auto& [xs, ys] = kArguments;
  TestModel model;
  const Value x = model.AddInput(HostTensor::View({dtype, {std::ssize(xs)}}, xs.data()));
  const Value y = model.AddInput(HostTensor::View({dtype, {std::ssize(ys)}}, ys.data()));
  model.Return(function.build(model.builder(), x, y));
  const HostTensor results =
      model.Run(*cpu::CreateTarget(*cpu::Description::Of("host"))).value()[0];
  double worst = 0;
  size_t at = 0;
  for (auto [i, got] : llvm::enumerate(results.elements<T>())) {
    if (const double off = UlpsOff(got, function.exact(xs[i], ys[i])); off > worst) {
      worst = off;
      at = i;
    }
  }
  EXPECT_LE(worst, ulps) << std::hexfloat << "at " << xs[at] << ", " << ys[at];
}

using MathTest = testing::TestWithParam<Function>;

TEST_P(MathTest, F32) { ExpectWithin<float>(GetParam(), DType::kF32, GetParam().f32_ulps); }
TEST_P(MathTest, F64) { ExpectWithin<double>(GetParam(), DType::kF64, GetParam().f64_ulps); }

INSTANTIATE_TEST_SUITE_P(All, MathTest, testing::ValuesIn(kFunctions),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace modelc
