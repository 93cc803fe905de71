// Kernels that do leave their buffers, which the guards have to notice.

#include "tests/differential/guard_pages.h"

#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_format.h"
#include "runtime/artifact/writer.h"

namespace modelc {
namespace {

using testing::HasSubstr;

// The complaint about a run whose only output should be `output`.
std::string Complaint(ArtifactWriter& writer, std::string_view output) {
  const std::string input(writer.manifest().inputs(0).bytes(), '\x3c');
  const std::string_view inputs[] = {input};
  return std::string(
      RunBetweenGuardPages(Artifact::CopyOf(writer.Finish()).value(), inputs, {&output, 1})
          .message());
}

class GuardPagesTest : public testing::Test {
 protected:
  enum class Access : char { kLoad = '\x8a', kStore = '\x88' };

  GuardPagesTest() {
    writer_.manifest() = cnn_.manifest();
    writer_.SetCode(std::string(cnn_.code()));
    writer_.AddWeights(cnn_.weights());
  }

  // Leaves only the first launch, with a kernel that does nothing but access one byte.
  std::string ComplaintAbout(Access access, int operand, int64_t byte) {
    struct {
      Elf64_Ehdr header;
      Elf64_Phdr segment;
      // xor ecx, ecx; mov rax, [rdi + place]; mov between cl and [rax + offset]; ret
      char before[5] = {'\x31', '\xc9', '\x48', '\x8b', '\x47'}, place, move[2] = {0, '\x88'};
      int32_t offset;
      char after = '\xc3';
    } image = {
        {.e_ident = ELFMAG, .e_machine = EM_X86_64, .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 1},
        {.p_type = PT_LOAD, .p_flags = PF_X}};
    image.segment.p_filesz = image.segment.p_memsz = sizeof(image);
    image.place = static_cast<char>(operand * sizeof(char*));
    image.move[0] = static_cast<char>(access);
    image.offset = static_cast<int32_t>(byte);
    writer_.SetCode({reinterpret_cast<const char*>(&image), sizeof(image)});
    format::Manifest& manifest = writer_.manifest();
    for (format::Kernel& kernel : *manifest.mutable_kernels())
      kernel.set_entry(sizeof(image.header) + sizeof(image.segment));
    manifest.mutable_steps()->DeleteSubrange(1, manifest.steps_size() - 1);
    return Complaint(writer_, std::string(manifest.outputs(0).bytes(), '\xff'));
  }

  const Artifact cnn_ = Artifact::Open("examples/tiny_cnn.mcx").value();
  ArtifactWriter writer_;
};

TEST_F(GuardPagesTest, CatchOneByteBeyondEitherEdge) {
  for (const int operand : {0, 1}) {
    const int64_t bytes = cnn_.manifest().steps(0).launch().buffers(operand).bytes();
    for (const int64_t byte : {int64_t{0}, bytes - 1})
      EXPECT_EQ(ComplaintAbout(Access::kLoad, operand, byte), "");
    for (const int64_t byte : {int64_t{-1}, bytes, bytes + 100'000}) {
      for (const Access access : {Access::kLoad, Access::kStore}) {
        EXPECT_THAT(ComplaintAbout(access, operand, byte),
                    HasSubstr(absl::StrFormat("touches byte %d of operand %d", byte, operand)));
      }
    }
  }
}

TEST_F(GuardPagesTest, CatchAWriteToAnInput) {
  EXPECT_THAT(ComplaintAbout(Access::kStore, 0, 5), HasSubstr("it writes to its input 0"));
  EXPECT_EQ(ComplaintAbout(Access::kStore, 1, 5), "");
}

TEST_F(GuardPagesTest, CatchGeneratedKernelsWhoseOperandsLackAnElement) {
  EXPECT_THAT(Complaint(writer_, "wrong"), HasSubstr("the outputs depend"));
  int operands = 0;
  for (format::Step& step : *writer_.manifest().mutable_steps()) {
    for (format::Buffer& buffer : *step.mutable_launch()->mutable_buffers()) {
      buffer.set_bytes(buffer.bytes() - sizeof(float));
      EXPECT_THAT(Complaint(writer_, "wrong"), HasSubstr("it touches byte")) << operands;
      buffer.set_bytes(buffer.bytes() + sizeof(float));
      ++operands;
    }
  }
  EXPECT_GT(operands, 10);
}

}  // namespace
}  // namespace modelc
