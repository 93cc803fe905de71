#include "compiler/mapped_file.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace modelc {
namespace {

constexpr size_t kBytes = 1 << 20;

class MappedFileTest : public testing::Test {
 protected:
  MappedFileTest() { Write('a'); }

  void Write(char fill) const { std::ofstream(path_) << std::string(kBytes, fill); }

  const std::string path_ = testing::TempDir() + "/weights";
};

TEST_F(MappedFileTest, AFileThatShrinksReadsAsZerosAndIsReported) {
  const auto file = MappedFile::Open(path_).value();
  EXPECT_EQ(std::ranges::count(file->bytes(), 'a'), kBytes);
  EXPECT_EQ(file->CheckUnchanged(), absl::OkStatus());
  std::filesystem::resize_file(path_, 0);
  EXPECT_EQ(std::ranges::count(file->bytes(), '\0'), kBytes);
  EXPECT_EQ(file->CheckUnchanged(), FileChangedError(path_));
}

TEST_F(MappedFileTest, CallersShareAFileUntilItChanges) {
  const auto file = MappedFile::Open(path_).value();
  EXPECT_EQ(MappedFile::Open(path_).value(), file);
  std::ofstream(path_, std::ios::app) << 'b';
  EXPECT_EQ(MappedFile::Open(path_).value()->bytes().back(), 'b');
  EXPECT_EQ(file->CheckUnchanged(), FileChangedError(path_));
}

TEST_F(MappedFileTest, TheSignalIsHandledOnlyWhileAFileIsOpen) {
  struct sigaction before = {}, after = {};
  sigaction(SIGBUS, nullptr, &before);
  EXPECT_EQ(MappedFile::Open(path_).status(), absl::OkStatus());
  sigaction(SIGBUS, nullptr, &after);
  EXPECT_EQ(after.sa_handler, before.sa_handler);
}

TEST_F(MappedFileTest, TheFaultOfAnotherMappingGoesToTheHost) {
  auto fault = [&] {
    std::signal(SIGBUS, [](int) { _exit(7); });
    const auto file = MappedFile::Open(path_).value();
    const Mapping other = Mapping::ViewOf(InputFile::Open(path_).value()).value();
    std::filesystem::resize_file(path_, 0);
    _exit(other.bytes()[0]);
  };
  EXPECT_EXIT(fault(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace modelc
