#include "dialects/assertion.h"

#include <gtest/gtest.h>

namespace modelc {
namespace {

TEST(AssertionDeathTest, TestsRunWithAssertionsOn) {
  const int rows = 7;
  MODELC_ASSERT(rows > 0 && "there is a row");
  EXPECT_DEATH(MODELC_ASSERT(rows % 2 == 0 && "rows come in pairs"), "rows come in pairs");
}

}  // namespace
}  // namespace modelc
