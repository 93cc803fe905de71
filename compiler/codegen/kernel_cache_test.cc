#include "compiler/codegen/kernel_cache.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "mlir/IR/Builders.h"

namespace modelc {
namespace {

class KernelCacheTest : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(folder_);
    setenv("MODELC_KERNEL_CACHE", folder_.c_str(), /*overwrite=*/1);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  // The code tells which call of the compiler made it.
  std::string Compile(float constant, std::string_view machine) {
    mlir::Builder builder(&context_);
    mlir::OwningOpRef<mlir::ModuleOp> kernel = mlir::ModuleOp::create(builder.getUnknownLoc());
    (*kernel)->setAttr("test.constant", builder.getF32FloatAttr(constant));
    return *CompileOnce(*kernel, machine, [&] { return "call\n" + std::to_string(++calls_); });
  }

  const std::filesystem::path folder_ = testing::TempDir() + "kernels";
  mlir::MLIRContext context_;
  int calls_ = 0;
};

TEST_F(KernelCacheTest, OnlyAnEqualKernelForAnEqualMachineIsReused) {
  EXPECT_EQ(Compile(1, "avx2"), "call\n1");
  EXPECT_EQ(Compile(1 + 0x1p-23f, "avx2"), "call\n2");
  EXPECT_EQ(Compile(1, "avx512"), "call\n3");
  EXPECT_EQ(Compile(1, "avx2"), "call\n1");
}

TEST_F(KernelCacheTest, ADamagedEntryIsReplaced) {
  Compile(1, "avx2");
  const std::filesystem::path entry = *std::filesystem::directory_iterator(folder_);
  std::filesystem::resize_file(entry, file_size(entry) - 1);
  EXPECT_EQ(Compile(1, "avx2"), "call\n2");
  EXPECT_EQ(Compile(1, "avx2"), "call\n2");
}

TEST_F(KernelCacheTest, WithoutAFolderEveryKernelIsCompiled) {
  std::filesystem::remove(folder_);
  EXPECT_EQ(Compile(1, "avx2"), "call\n1");
  EXPECT_EQ(Compile(1, "avx2"), "call\n2");
  unsetenv("MODELC_KERNEL_CACHE");
  EXPECT_EQ(Compile(1, "avx2"), "call\n3");
}

}  // namespace
}  // namespace modelc
