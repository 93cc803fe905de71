// Gives a fuzzer's seeds and its findings to its reader, with or without a sanitizer.

#include <gtest/gtest.h>

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "runtime/mapping.h"
#include "tests/fuzz/reader.h"

namespace modelc::fuzz {
namespace {

std::vector<std::string> PathsIn(const char* variable) {
  return absl::StrSplit(std::getenv(variable), ' ', absl::SkipEmpty());
}

absl::Status ReadFile(const std::string& path) {
  return Read(Mapping::OfFile(path).value().bytes());
}

TEST(ReplayTest, AcceptsValidFiles) {
  ASSERT_FALSE(PathsIn("VALID").empty());
  for (const std::string& path : PathsIn("VALID"))
    EXPECT_EQ(ReadFile(path), absl::OkStatus()) << path;
}

TEST(ReplayTest, RefusesTheFindings) {
  for (const std::string& path : PathsIn("FINDINGS")) {
    const absl::Status status = ReadFile(path);
    EXPECT_FALSE(status.ok() || absl::IsInternal(status)) << path << ": " << status;
  }
}

TEST(ReplayTest, RefusesAnEmptyFile) { EXPECT_FALSE(Read("").ok()); }

}  // namespace
}  // namespace modelc::fuzz
