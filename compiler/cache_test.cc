#include "compiler/cache.h"

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "compiler/target.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/artifact/writer.h"

namespace modelc {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class CacheTest : public testing::Test {
 protected:
  // Whether it had to compile. The artifact's code is the key's program.
  bool Compiles(const CacheKey& key) const {
    bool compiled = false;
    const absl::StatusOr<Artifact> artifact = cache_.Get(key, [&] {
      compiled = true;
      ArtifactWriter writer;
      writer.SetCode(key.program);
      return Artifact::CopyOf(writer.Finish());
    });
    EXPECT_TRUE(artifact.ok() && artifact->code() == key.program);
    return compiled;
  }
  bool Compiles(int program) const { return Compiles({"f", std::to_string(program)}); }

  std::vector<fs::path> Entries() const {
    std::vector<fs::path> entries;
    for (const fs::path& path : fs::directory_iterator(cache_.folder)) {
      if (path.extension() == ".mcx") entries.push_back(path);
    }
    return entries;
  }

  static constexpr uint64_t kEntryBytes = 2 * format::kPageBytes;
  std::string logged_;
  CompileCache cache_{.folder = fs::path(testing::TempDir()) / "caches" /
                                testing::UnitTest::GetInstance()->current_test_info()->name(),
                      .log = [this](const std::string& line) { logged_ = line; }};
};

TEST_F(CacheTest, CompilesAgainForEachPartOfTheKeyAndSaysWhich) {
  EXPECT_TRUE(Compiles({"f", "a", "x", "cpu"}));
  EXPECT_THAT(logged_, HasSubstr("new to the cache"));
  EXPECT_FALSE(Compiles({"f", "a", "x", "cpu"}));
  EXPECT_THAT(logged_, HasSubstr("loaded f"));
  EXPECT_TRUE(Compiles({"f", "a", "x", "tpu"}));
  EXPECT_THAT(logged_, HasSubstr("only for another target"));
  EXPECT_TRUE(Compiles({"f", "a", "y", "cpu"}));
  EXPECT_THAT(logged_, testing::EndsWith("only for another set of shapes or options"));
  EXPECT_TRUE(Compiles({"f", "b", "x", "cpu"}));
  EXPECT_THAT(logged_, HasSubstr("has 3 of that name"));
}

TEST_F(CacheTest, IgnoresTheEntriesOfAnotherBuild) {
  Compiles(1);
  std::string other = Entries()[0];
  char& digit = other[other.size() - 5];
  digit = digit == '0' ? '1' : '0';
  fs::rename(Entries()[0], other);
  EXPECT_TRUE(Compiles(1));
  EXPECT_THAT(logged_, HasSubstr("another build of modelc"));
}

TEST_F(CacheTest, ATargetsDigestFollowsItsChipFile) {
  const std::string file = testing::TempDir() + "/chip.textproto";
  std::ofstream(file) << "cores: 1";
  const std::string before = Digest(TargetOptions{.name = "tpu", .arch = file});
  std::ofstream(file) << "cores: 2";
  EXPECT_NE(Digest(TargetOptions{.name = "tpu", .arch = file}), before);
  EXPECT_NE(Digest(TargetOptions{.fusion = false}), Digest(TargetOptions{}));
}

TEST_F(CacheTest, ReplacesADamagedEntry) {
  Compiles(1);
  std::fstream(Entries()[0]).seekp(format::kPageBytes).put('x');
  EXPECT_TRUE(Compiles(1));
  EXPECT_THAT(logged_, HasSubstr("damaged"));
  for (const uint64_t bytes : {0, 100, 5000}) {
    fs::resize_file(Entries()[0], bytes);
    EXPECT_TRUE(Compiles(1));
    EXPECT_FALSE(Compiles(1));
  }
}

TEST_F(CacheTest, EvictsTheLeastRecentlyUsedAndNoOtherFiles) {
  cache_.max_bytes = 5 * kEntryBytes;
  fs::create_directories(cache_.folder);
  std::ofstream(cache_.folder / "mine.mcx") << std::string(10 * kEntryBytes, 'x');
  for (int program = 0; program < 20; ++program) {
    for (const fs::path& entry : Entries()) {
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::seconds(1));
    }
    Compiles(program);
    EXPECT_FALSE(Compiles(0));
    EXPECT_LE(Entries().size(), 5 + 1);
  }
  EXPECT_TRUE(fs::exists(cache_.folder / "mine.mcx"));
  EXPECT_FALSE(Compiles(19));
  EXPECT_TRUE(Compiles(1));
}

TEST_F(CacheTest, CompilesWhenNothingCanBeStored) {
  cache_.max_bytes = 1;
  EXPECT_TRUE(Compiles(1));
  EXPECT_THAT(logged_, HasSubstr("not stored: it is larger"));
  cache_.max_bytes = kEntryBytes;
  const std::string file = testing::TempDir() + "/not_a_folder";
  std::ofstream(file) << "x";
  cache_.folder = file;
  EXPECT_TRUE(Compiles(1));
  EXPECT_THAT(logged_, HasSubstr("cannot write in it"));
}

TEST_F(CacheTest, StaysRightAndBoundedBetweenProcesses) {
  constexpr int kProcesses = 4;
  cache_.max_bytes = 10 * kEntryBytes;
  for (int process = 0; process < kProcesses; ++process) {
    if (fork() != 0) continue;
    for (int i = 0; i < 200; ++i) Compiles(i * (process + 1) % 17);
    _exit(HasFailure());
  }
  for (int process = 0, status = 0; process < kProcesses; ++process) {
    wait(&status);
    EXPECT_EQ(status, 0);
  }
  EXPECT_THAT(Entries().size(), testing::AllOf(testing::Gt(0), testing::Le(10)));
}

}  // namespace
}  // namespace modelc
