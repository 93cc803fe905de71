#include "tests/differential/expectations.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>

#include "compiler/diagnostics.h"
#include "compiler/interpreter/interpreter.h"

namespace modelc {
namespace {

testing::AssertionResult Matches(const HostTensor& got, const HostTensor& wanted, bool exact) {
  const DType dtype = wanted.dtype();
  if (got.spec() != wanted.spec())
    return testing::AssertionFailure()
           << got.spec().ToString() << ", not " << wanted.spec().ToString();
  if (got.bytes() == wanted.bytes()) return testing::AssertionSuccess();
  const double tolerance = exact                  ? 0
                           : dtype == DType::kF64 ? 1e-14
                           : dtype == DType::kF32 ? 1e-6
                                                  : 1e-2;
  const double floor = dtype == DType::kF16 ? 0x1p-14 : dtype == DType::kF64 ? 0x1p-1022 : 0x1p-126;
  for (int64_t i = 0; i < wanted.count(); ++i) {
    const double a = got.DoubleAt(i), b = wanted.DoubleAt(i);
    const bool is_near =
        std::isfinite(b) && std::fabs(a - b) <= tolerance * std::max(std::fabs(b), floor);
    if (a != b && !is_near && !(std::isnan(a) && std::isnan(b))) {
      return testing::AssertionFailure() << "element " << i << " is " << a << ", not " << b;
    }
  }
  return IsFloat(dtype) ? testing::AssertionSuccess()
                        : testing::AssertionFailure() << "low bits differ";
}

}  // namespace

llvm::iota_range<uint32_t> Seeds(uint32_t end) {
  uint32_t first = 0;
  const auto [from, to] = llvm::StringRef(std::getenv("MODELC_SEEDS")).split(':');
  llvm::to_integer(from, first);
  llvm::to_integer(to, end);
  return llvm::seq(first, end);
}

std::optional<uint32_t> ScheduleSeed(uint32_t seed) {
  return std::popcount(seed) % 2 == 1 ? std::optional(seed) : std::nullopt;
}

void ExpectAsInterpreted(TestModel& model, const absl::StatusOr<HostTensors>& got,
                         const std::vector<bool>& exact) {
  ASSERT_TRUE(model.builder().ok());
  ASSERT_TRUE(got.ok()) << got.status() << "\n" << model.ToString();
  const auto interpreted = interpreter::Run(model.block(), model.inputs());
  ASSERT_TRUE(succeeded(interpreted)) << "only the interpreter fails\n" << model.ToString();
  const HostTensors& wanted = *interpreted;
  for (size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_TRUE(Matches((*got)[i], wanted[i], exact.empty() || exact[i])) << "result " << i << "\n"
                                                                          << model.ToString();
  }
}

void ExpectNearInterpreted(TestModel& model, const absl::StatusOr<HostTensors>& got, double share) {
  ASSERT_TRUE(model.builder().ok());
  ASSERT_TRUE(got.ok()) << got.status() << "\n" << model.ToString();
  const auto interpreted = interpreter::Run(model.block(), model.inputs());
  ASSERT_TRUE(succeeded(interpreted)) << "only the interpreter fails\n" << model.ToString();
  for (auto [result, wanted] : llvm::zip_equal(*got, *interpreted)) {
    ASSERT_EQ(result.count(), wanted.count());
    double largest = 0;
    for (int64_t i = 0; i < wanted.count(); ++i)
      largest = std::fmax(largest, std::fabs(wanted.DoubleAt(i)));
    ASSERT_LT(largest, INFINITY);
    for (int64_t i = 0; i < wanted.count(); ++i) {
      const double a = result.DoubleAt(i), b = wanted.DoubleAt(i);
      ASSERT_TRUE(std::isnan(b) ? std::isnan(a) : std::fabs(a - b) <= share * largest)
          << "element " << i << " is " << a << ", not " << b << "\n"
          << model.ToString();
    }
  }
}

int ExpectAsInterpretedAt(TestModel& model, const Target& target,
                          llvm::ArrayRef<graph::Shape> all_values, const Closeness& closeness,
                          int threads) {
  EXPECT_TRUE(model.builder().ok());
  if (!model.builder().ok()) return 0;
  const absl::StatusOr<Artifact> artifact = model.Compile(target);
  absl::StatusOr<TestRunner> runner =
      artifact.ok() ? TestRunner::Open(*artifact, threads) : artifact.status();
  EXPECT_TRUE(runner.ok()) << runner.status() << "\n" << model.ToString();
  int compared = 0;
  for (const graph::Shape& values : all_values) {
    SCOPED_TRACE("symbols " + graph::Show(values));
    if (!runner.ok() || !model.SetSymbols(values)) continue;
    const absl::StatusOr<HostTensors> got = runner->Run(model.inputs());
    if (const FirstError error(model.context());
        !got.ok() && failed(interpreter::Run(model.block(), model.inputs()))) {
      EXPECT_TRUE(absl::IsInvalidArgument(got.status()) || absl::IsFailedPrecondition(got.status()))
          << got.status() << "\n"
          << model.ToString();
      continue;
    }
    if (closeness.share > 0) {
      ExpectNearInterpreted(model, got, closeness.share);
    } else {
      ExpectAsInterpreted(model, got, closeness.exact);
    }
    ++compared;
  }
  return compared;
}

}  // namespace modelc
