// Sizes that are too large to try with a model. tests/hosts/test_linking.py links real libraries.

#include "tools/cli/linking/static_library.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <string>

namespace modelc::cli {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

int64_t PeakKibibytes() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST(StaticLibraryTest, WrapsGigabytesInLittleMemory) {
  constexpr uint64_t kBytes = 9'000'000'000;
  const int64_t before = PeakKibibytes();
  const Wrapping library = WrapAsLibrary(kBytes, "weights", Machine::kX86).value();
  EXPECT_LT(PeakKibibytes() - before, 64 << 10);

  const Wrapping object = WrapAsObject(kBytes, "weights", Machine::kX86);
  const std::string size = std::to_string(object.front.size() + kBytes + object.back.size());
  EXPECT_THAT(library.front, StartsWith("!<arch>\n/ "));
  EXPECT_THAT(library.front, HasSubstr("weights"));                   // In the index of symbols.
  EXPECT_TRUE(library.front.ends_with(size + "`\n" + object.front));  // The member's header.
  EXPECT_EQ(library.back, object.back);
}

TEST(StaticLibraryTest, RefusesTenGigabytes) {
  const absl::Status status = WrapAsLibrary(10'000'000'000, "weights", Machine::kX86).status();
  EXPECT_TRUE(absl::IsUnimplemented(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("leave out --header"));
}

}  // namespace
}  // namespace modelc::cli
