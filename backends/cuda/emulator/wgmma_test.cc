#include "absl/strings/str_cat.h"
#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/test_kernel.h"

namespace modelc::cuda::emulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class WgmmaTest : public KernelTest {
 protected:
  // Copies the input to shared memory, and puts a descriptor of it with these fields in %d0.
  std::string RunWith(const std::string& body, uint64_t fields = uint64_t{1} << 62,
                      int threads = 128) {
    std::string start;
    for (int offset = 0; offset < 4096; offset += 512) {
      absl::StrAppend(&start, "ld.global.u32 %r0, [%in4+", offset, "]; st.shared.u32 [%s4+", offset,
                      "], %r0;");
    }
    return RunBody(In(0, 128, start) + ".reg .f32 %f<16>;" + publish_ +
                       "cvt.u64.u32 %d0, %s; shr.u64 %d0, %d0, 4; or.b64 %d0, %d0, " +
                       std::to_string(fields) + ";" + body,
                   threads);
  }

  static std::string Product(const std::string& a = "%d0") {
    return "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%f0, %f1, %f2, %f3}, " + a +
           ", %d0, 0, 1, 1;";
  }

  std::string publish_ = "fence.proxy.async; bar.sync 0;";
  const std::string fence_ = "wgmma.fence.sync.aligned;",
                    commit_ = "wgmma.commit_group.sync.aligned;",
                    wait_ = "wgmma.wait_group.sync.aligned 0;";
  const std::string started_ = fence_ + Product() + commit_;
  const std::string from_registers_ = Product("{%r4, %r5, %r6, %r7}");
  const std::string read_ = "st.global.f32 [%out4], %f0;";
};

TEST_F(WgmmaTest, Tf32DropsTheLowBitsOfBothOperands) {
  constexpr uint32_t kOperand = 0x3f803fff;  // Just below 1 + 2^-9.
  input_ = Upload(std::vector<uint32_t>(1024, kOperand));
  const std::vector<float> wanted(128, 8 * (1 + 0x1p-10f) * (1 + 0x1p-10f));
  ASSERT_EQ(RunWith(started_ + wait_ + read_), "");
  EXPECT_EQ(Output<float>(128), wanted);
  ASSERT_EQ(RunWith("ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%in];" + fence_ + from_registers_ +
                    commit_ + wait_ + read_),
            "");
  EXPECT_EQ(Output<float>(128), wanted);
}

// `a` is the identity, so the first warp's sums are `b`, whose elements are their own positions.
TEST_F(WgmmaTest, DescriptorsHaveTheManualsLayouts) {
  constexpr int kLeading = 960, kStride = 512;  // In elements.
  input_ = Upload(Tabulate<uint16_t>(2048, [](int i) { return FloatToHalf(i); }));
  std::string sums = "%f0", stores;
  for (int i = 1; i < 12; ++i) sums += ", %f" + std::to_string(i);
  for (int i = 0; i < 12; ++i)
    stores += "st.global.f32 [%out4+" + std::to_string(512 * i) + "], %f" + std::to_string(i) + ";";
  const std::string identity = R"(and.b32 %r1, %t, 3; shr.u32 %r2, %t, 3; setp.eq.u32 %p0, %r1, %r2;
      and.b32 %r1, %t, 4; shl.b32 %r1, %r1, 2; shl.b32 %r1, 0x3c00, %r1; selp.b32 %r4, %r1, 0, %p0;
      mov.b32 %r5, 0;)";
  for (const bool transposed : {false, true}) {
    for (const auto [code, width] : {std::pair{0ul, 8}, {3, 16}, {2, 32}, {1, 64}}) {
      const std::string body = absl::StrCat(
          identity, fence_, "wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16 {", sums,
          "}, {%r4, %r5, %r5, %r4}, %d0, 0, 1, 1, ", int{transposed}, ";", commit_, wait_, stores);
      ASSERT_EQ(RunWith(body, code << 62 | uint64_t{kStride / 8} << 32 | kLeading / 8 << 16), "");
      const std::vector<float> got = Output<float>(12 * 128);
      for (int k = 0; k < 16; ++k) {
        for (int n = 0; n < 24; ++n) {
          int at = n / 8 * kStride + n % 8 * width + (width == 8 ? k / 8 * kLeading + k % 8 : k);
          if (transposed) {
            at = k % 8 * width + n % width +
                 (width == 8 ? n / 8 * kStride + k / 8 * kLeading
                             : n / width * kLeading + k / 8 * kStride);
          }
          at ^= at / 64 % (width / 8) * 8;
          ASSERT_EQ(got[(n / 8 * 4 + k / 8 * 2 + n % 2) * 128 + k % 8 * 4 + n % 8 / 2], at)
              << transposed << " " << width << " " << k << " " << n;
        }
      }
    }
  }
}

TEST_F(WgmmaTest, OrdinaryWritesNeedAProxyFence) {
  publish_ = "bar.sync 0; fence.proxy.async;";
  EXPECT_EQ(RunWith(started_ + wait_), "");
  publish_ = "bar.sync 0; fence.proxy.async.global;";
  EXPECT_THAT(RunWith(started_ + wait_), HasSubstr("missing proxy fence"));
}

TEST_F(WgmmaTest, ReadsSharedMemoryUntilEveryWarpHasWaited) {
  const std::string refill = In(0, 1, "st.shared.u32 [%s], 0;");
  EXPECT_EQ(RunWith(started_ + wait_ + "bar.sync 0;" + refill), "");
  EXPECT_THAT(RunWith(started_ + "bar.sync 0;" + refill + "bar.sync 0;" + wait_),
              HasSubstr("race with a wgmma"));
  EXPECT_THAT(RunWith(started_ + wait_ + In(127, 128, "st.shared.u32 [%s], 0;")),
              HasSubstr("race: read by the wgmma of warp 0"));
  EXPECT_THAT(RunWith(started_), HasSubstr("was not waited for"));
}

TEST_F(WgmmaTest, RegistersAreLeftAloneUntilTheWait) {
  const auto early = HasSubstr("race with a wgmma that uses the register");
  EXPECT_THAT(RunWith(started_ + read_ + wait_), early);
  EXPECT_THAT(RunWith(started_ + "mov.f32 %f1, 0f00000000;" + wait_), early);
  EXPECT_THAT(RunWith(fence_ + Product() + wait_ + read_), early);
  EXPECT_THAT(RunWith(started_ + "wgmma.wait_group.sync.aligned 1;" + read_), early);
  EXPECT_EQ(RunWith(started_ + commit_ + "wgmma.wait_group.sync.aligned 1;" + read_), "");
  const std::string copy = "mov.f32 %f9, %f0;", use = "st.global.f32 [%out4], %f9;";
  EXPECT_EQ(RunWith(started_ + copy + wait_ + use), "");
  EXPECT_THAT(RunWith(started_ + copy + use + wait_), early);
  const std::string write_a = "add.u32 %r4, %t, 1;";
  EXPECT_EQ(RunWith(fence_ + from_registers_ + commit_ + wait_ + write_a), "");
  EXPECT_THAT(RunWith(fence_ + from_registers_ + commit_ + write_a + wait_), early);
}

TEST_F(WgmmaTest, TouchedRegistersNeedAFence) {
  const auto unfenced = HasSubstr("missing wgmma.fence");
  const std::string end = commit_ + wait_;
  EXPECT_THAT(RunWith(Product() + end), unfenced);
  EXPECT_EQ(RunWith(started_ + Product() + end), "");
  EXPECT_THAT(RunWith(started_ + wait_ + read_ + Product() + end), unfenced);
  EXPECT_EQ(RunWith(started_ + wait_ + read_ + started_ + wait_), "");
  EXPECT_THAT(RunWith(fence_ + "add.u32 %r4, %t, 1;" + from_registers_ + end), unfenced);
}

TEST_F(WgmmaTest, NeedsTheWholeWarpGroup) {
  EXPECT_EQ(RunWith(In(128, 256, started_ + wait_), 0, 256), "");
  EXPECT_THAT(RunWith(In(64, 192, started_ + wait_), 0, 256), HasSubstr("the four warps"));
}

TEST_F(WgmmaTest, WarpGroupsShareAPoolOfRegisters) {
  auto lower = [](int to) { return "setmaxnreg.dec.sync.aligned.u32 " + std::to_string(to) + ";"; };
  auto raise = [](int to) { return "setmaxnreg.inc.sync.aligned.u32 " + std::to_string(to) + ";"; };
  auto trade = [&](int consumers, int producer) {
    return RunBody(In(0, 256, raise(consumers)) + In(256, 384, lower(producer)), 384, 2);
  };
  EXPECT_THAT(trade(232, 40), HasSubstr("needs .maxnreg"));
  directives_ = " .maxntid 384 .minnctapersm 1";  // Each thread starts with 168.
  EXPECT_EQ(trade(232, 40), "");
  EXPECT_EQ(trade(240, 24), "");
  EXPECT_THAT(trade(240, 32), HasSubstr("waits for registers"));
  EXPECT_THAT(trade(160, 40), HasSubstr("has 168 registers"));
  EXPECT_THAT(trade(232, 176), HasSubstr("has 168 registers"));
  EXPECT_THAT(trade(232, 44), HasSubstr("multiple of 8"));
  EXPECT_THAT(RunBody(In(0, 96, lower(40)), 128), HasSubstr("the four warps"));
  EXPECT_THAT(RunBody(lower(40), 160), HasSubstr("all four warps"));
  EXPECT_EQ(RunBody(lower(40) + "bar.sync 0;" + raise(168), 128), "");
  EXPECT_THAT(RunBody(lower(40) + raise(168), 128), HasSubstr("has not met"));
}

TEST_F(WgmmaTest, StmatrixStoresRowsOrColumns) {
  const auto store = [&](const std::string& modifier, const std::string& barrier) {
    return RunBody(
        "mad.lo.u32 %r0, %t, 0x20002, 0x10000; add.u32 %r1, %r0, 0x400040;"
        "mad.lo.u32 %r2, %t, 16, %s; stmatrix.sync.aligned.m8n8.x2" +
        modifier + ".shared.b16 [%r2], {%r0, %r1};" + barrier +
        "ld.shared.u32 %r0, [%s4+128]; st.global.u32 [%out4], %r0;");
  };
  ASSERT_EQ(store("", "bar.warp.sync -1;"), "");
  EXPECT_THAT(Output<uint16_t>(3), ElementsAre(64, 65, 66));
  ASSERT_EQ(store(".trans", "bar.warp.sync -1;"), "");
  EXPECT_EQ(Output<uint16_t>(64),
            Tabulate<uint16_t>(64, [](int i) { return 64 + i % 8 * 8 + i / 8; }));
  EXPECT_THAT(store("", ""), HasSubstr("race"));
}

}  // namespace

}  // namespace modelc::cuda::emulator
