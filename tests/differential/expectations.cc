#include "tests/differential/expectations.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>

#include "compiler/interpreter/interpreter.h"

namespace modelc {
namespace {

testing::AssertionResult Matches(const HostTensor& got, const HostTensor& wanted, bool exact) {
  const DType dtype = wanted.dtype();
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
  const HostTensors wanted = *interpreter::Run(model.block(), model.inputs());
  for (size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_TRUE(Matches((*got)[i], wanted[i], exact.empty() || exact[i])) << "result " << i << "\n"
                                                                          << model.ToString();
  }
}

void ExpectNearInterpreted(TestModel& model, const absl::StatusOr<HostTensors>& got, double share) {
  ASSERT_TRUE(model.builder().ok());
  ASSERT_TRUE(got.ok()) << got.status() << "\n" << model.ToString();
  const HostTensors all_wanted = *interpreter::Run(model.block(), model.inputs());
  for (auto [result, wanted] : llvm::zip_equal(*got, all_wanted)) {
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

}  // namespace modelc
