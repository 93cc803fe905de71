#include "backends/cuda/emulator/test_kernel.h"

namespace modelc::cuda::emulator {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using FaultsTest = KernelTest;

TEST_F(FaultsTest, NameTheKernelLineInstructionThreadAndAddress) {
  EXPECT_EQ(RunBody("mov.u32 %r0, 1;\nld.global.u32 \t%r0, [%in4+4000];"),
            "INTERNAL: kernel k: PTX line 3 `ld.global.u32 %r0, [%in4+4000]`, block (0,0,0), "
            "thread (24,0,0): "
            "reading 4 bytes at global address 0xc0000000001000: out of bounds of the 4096 bytes "
            "at 0xc0000000000000");
}

TEST_F(FaultsTest, OutOfBounds) {
  for (const char* body :
       {"st.global.u32 [%in4+-4], 0;", "ld.u32 %r0, [0];", "st.shared.u32 [%s4+3972], 0;",
        "st.shared.u32 [%s4+-4], 0;", "ld.global.u32 %r0, [%s];", "ld.param.u32 %r0, [out+8];",
        ".local .align 4 .b8 own[8]; st.local.u32 [own+8], 0;"}) {
    EXPECT_THAT(RunBody(body), HasSubstr("out of bounds")) << body;
  }
  EXPECT_EQ(RunBody("setp.lt.u32 %p0, %t, 24; @%p0 ld.global.u32 %r0, [%in4+4000];"), "");
  ASSERT_TRUE(memory_.Free(input_).ok());
  EXPECT_THAT(RunBody("ld.global.u32 %r0, [%in];"), HasSubstr("out of bounds"));
}

TEST_F(FaultsTest, Misaligned) {
  for (const char* body :
       {"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%in4];", "st.shared.u16 [%s4+1], 0;",
        "cp.async.cg.shared.global [%s], [%in+8], 16;",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s4];"}) {
    EXPECT_THAT(RunBody(body), HasSubstr("misaligned")) << body;
  }
}

TEST_F(FaultsTest, Uninitialised) {
  for (const char* body :
       {"st.global.u16 [%out4], 0; ld.global.u32 %r0, [%out4];",
        "st.shared.u16 [%s4], 0; ld.shared.u32 %r0, [%s4];", "red.global.add.u32 [%out], 1;",
        "red.shared.add.u32 [%s], 1;", "cp.async.ca.shared.global [%s4], [%out4], 4;",
        ".local .align 4 .b8 own[8]; st.local.u32 [own], 0; ld.local.u32 %r0, [own+4];"}) {
    EXPECT_THAT(RunBody(body), HasSubstr("uninitialised")) << body;
  }
}

TEST_F(FaultsTest, SharedMemoryIsNewInEachBlock) {
  EXPECT_THAT(
      RunBody(
          "setp.eq.u32 %p0, %ctaid.x, 0; @%p0 st.shared.u32 [%s4], 0; ld.shared.u32 %r0, [%s4];",
          32, 2),
      AllOf(HasSubstr("block (1,0,0)"), HasSubstr("uninitialised")));
}

TEST_F(FaultsTest, TheFirstFaultyBlockIsReported) {
  for (int i = 0; i < 5; ++i) {
    // Block 700 takes long to reach its fault, and the later ones do not.
    EXPECT_THAT(RunBody(R"(setp.eq.u32 %p0, %ctaid.x, 700; selp.u32 %r0, 50000, 1, %p0;
                       again: sub.u32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra again;
                       setp.ge.u32 %p0, %ctaid.x, 700; @%p0 trap;)",
                        64, 5000),
                HasSubstr("block (700,0,0)"));
  }
}

TEST_F(FaultsTest, ReadAfterWriteNeedsABarrier) {
  const auto exchange = [&](const std::string& distance, const std::string& barrier) {
    return RunBody("st.shared.u32 [%s4], 0; bar.sync 0;\nst.shared.u32 [%s4], %t;\n" + barrier +
                       " xor.b32 %r0, %s4, " + distance + "; ld.shared.u32 %r1, [%r0];",
                   64);
  };
  EXPECT_THAT(exchange("4", ""), HasSubstr("race: written by thread 1 at line 3"));
  EXPECT_EQ(exchange("4", "bar.warp.sync -1;"), "");
  EXPECT_THAT(exchange("128", "bar.warp.sync -1;"), HasSubstr("race: read by thread 0 at line 4"));
  EXPECT_EQ(exchange("128", "bar.sync 0;"), "");
  // Each half of a warp meets by itself.
  const std::string halves = "and.b32 %r2, %t, 16; shl.b32 %r2, 0xffff, %r2; bar.warp.sync %r2;";
  EXPECT_EQ(exchange("4", halves), "");
  EXPECT_THAT(exchange("64", halves), HasSubstr("race"));
}

TEST_F(FaultsTest, WriteAfterSeveralReadsNeedsABarrier) {
  const auto overwrite = [&](const std::string& barrier, int threads) {
    return RunBody("st.shared.u32 [%s4], 0; bar.sync 0; ld.shared.u32 %r0, [%s];" + barrier +
                       "setp.eq.u32 %p0, %t, " + std::to_string(threads - 1) +
                       "; @%p0 st.shared.u32 [%s], 1;",
                   threads);
  };
  EXPECT_THAT(overwrite("", 32), HasSubstr("race: read by several threads"));
  EXPECT_EQ(overwrite("bar.warp.sync -1;", 32), "");
  EXPECT_THAT(overwrite("bar.warp.sync -1;", 64), HasSubstr("race"));
  EXPECT_EQ(overwrite("bar.sync 0;", 64), "");
}

TEST_F(FaultsTest, WritesRaceOnlyOnTheSameByte) {
  EXPECT_THAT(RunBody("st.shared.u32 [%s], %t;"), HasSubstr("race: written by thread 0"));
  EXPECT_EQ(RunBody("add.u32 %r0, %s, %t; st.shared.u8 [%r0], 1; ld.shared.u8 %r1, [%r0];"), "");
}

TEST_F(FaultsTest, AtomicsRaceOnlyWithPlainAccesses) {
  const std::string count = "st.shared.u32 [%s4], 0; bar.sync 0; red.shared.add.u32 [%s], 1;";
  EXPECT_THAT(RunBody(count + "ld.shared.u32 %r0, [%s];", 64), HasSubstr("race"));
  ASSERT_EQ(RunBody(count + "bar.sync 0; ld.shared.u32 %r0, [%s]; st.global.u32 [%out4], %r0;", 64),
            "");
  EXPECT_THAT(Output(1), ElementsAre(64));
}

TEST_F(FaultsTest, ANamedBarrierOrdersOnlyItsWarps) {
  const std::string pairs =
      "st.shared.u32 [%s4], 0; bar.sync 0; st.shared.u32 [%s4], 1; shr.u32 %r0, %t, 6; add.u32 "
      "%r0, %r0, 1; bar.sync %r0, 64;";
  EXPECT_EQ(RunBody(pairs + "xor.b32 %r0, %s4, 128; ld.shared.u32 %r1, [%r0];", 128), "");
  EXPECT_THAT(RunBody(pairs + "xor.b32 %r0, %s4, 256; ld.shared.u32 %r1, [%r0];", 128),
              HasSubstr("race"));
}

TEST_F(FaultsTest, AnAsyncCopyNeedsItsWaitAndOthersABarrierToo) {
  const std::string copies = R"(cp.async.ca.shared.global [%s4], [%in4], 4; cp.async.commit_group;
                                cp.async.ca.shared.global [%s4+128], [%in4], 4; cp.async.commit_group;)";
  const auto early = HasSubstr("has not been waited for");
  EXPECT_THAT(RunBody(copies + "bar.sync 0; ld.shared.u32 %r0, [%s4];"), early);
  EXPECT_THAT(RunBody(copies + "st.shared.u32 [%s4], 0;"), early);
  EXPECT_EQ(RunBody(copies + "cp.async.wait_group 1; ld.shared.u32 %r0, [%s4];"), "");
  EXPECT_THAT(RunBody(copies + "cp.async.wait_group 1; ld.shared.u32 %r0, [%s4+128];"), early);
  EXPECT_THAT(RunBody(copies + "bar.sync 0; cp.async.wait_all; ld.shared.u32 %r0, [%s];"),
              HasSubstr("race: written"));
  EXPECT_EQ(RunBody(copies + "cp.async.wait_all; bar.sync 0; ld.shared.u32 %r0, [%s];"), "");
  EXPECT_THAT(RunBody("cp.async.ca.shared.global [%s4], [%in4], 4; cp.async.wait_group 0; "
                      "ld.shared.u32 %r0, [%s4];"),
              early);
  EXPECT_THAT(RunBody(copies + "cp.async.wait_all; bar.sync 0; ld.shared.u32 %r0, [%s];" + copies),
              HasSubstr("race: read"));
}

TEST_F(FaultsTest, ArrivingAtANamedBarrierOrdersOneWay) {
  const auto pass = [&](const std::string& before, const std::string& after) {
    return RunBody("st.shared.u32 [%s4], 0; bar.sync 0;" +
                       In(0, 32, before + "bar.arrive 1, 64;" + after) +
                       In(32, 64, "bar.sync 1, 64; ld.shared.u32 %r0, [%s];"),
                   96);
  };
  EXPECT_EQ(pass("st.shared.u32 [%s4], 1;", ""), "");
  EXPECT_THAT(pass("", "st.shared.u32 [%s4], 1;"), HasSubstr("race"));
  EXPECT_THAT(RunBody("bar.arrive 1, 64; bar.sync 1, 64;"), HasSubstr("already arrived"));
  EXPECT_THAT(RunBody("bar.arrive 1, 48;"), HasSubstr("whole warps"));
  EXPECT_THAT(RunBody("bar.sync 16;"), HasSubstr("no barrier 16"));
  EXPECT_THAT(RunBody(In(0, 32, "bar.arrive 1, 96;") + In(32, 64, "bar.sync 1, 64;"), 64),
              HasSubstr("another thread count"));
}

TEST_F(FaultsTest, WarpsThatHaveExitedCountOnlyAtABarrierWithAThreadCount) {
  const auto exchange = [&](const std::string& barrier) {
    return RunBody(
        "bar.sync 0;" + In(32, 96,
                           "st.shared.u32 [%s4], %t;" + barrier +
                               "ld.shared.u32 %r0, [%s+380]; st.global.u32 [%out], %r0;" + barrier),
        128, 2);
  };
  ASSERT_EQ(exchange("bar.sync 0;"), "");
  EXPECT_THAT(Output(1), ElementsAre(95));
  EXPECT_THAT(exchange("bar.sync 0, 128;"), HasSubstr("deadlock"));
}

TEST_F(FaultsTest, AnAsyncCopyReadsOnlyItsSourceSize) {
  input_ = Upload<uint32_t>({7, 8});
  ASSERT_EQ(
      RunBody(
          R"(cp.async.cg.shared.global [%s], [%in], 16, 8; cp.async.cg.shared.global [%s+16], [1], 16, 0;
                   cp.async.wait_all;
                   ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [%s]; st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3};
                   ld.shared.u32 %r0, [%s+28]; st.global.u32 [%out+16], %r0;)",
          1),
      "");
  EXPECT_THAT(Output(5), ElementsAre(7, 8, 0, 0, 0));
  EXPECT_THAT(RunBody("cp.async.cg.shared.global [%s], [%in], 16, 12;", 1),
              HasSubstr("out of bounds"));
}

TEST_F(FaultsTest, BarriersThatCannotComplete) {
  const auto split = [&](const std::string& at, const std::string& first,
                         const std::string& second) {
    return RunBody(
        "setp.lt.u32 %p0, %t, " + at + "; @%p0 bra other;" + first + "ret;\nother:" + second, 64);
  };
  EXPECT_THAT(split("32", "bar.sync 0;", "bar.sync 1;"), HasSubstr("deadlock"));
  EXPECT_THAT(split("5", "bar.sync 0;", "bar.warp.sync -1;"), HasSubstr("deadlock"));
  EXPECT_THAT(split("5", "bar.sync 0;", "bar.sync 0;"), HasSubstr("divergent barrier"));
  EXPECT_EQ(split("5", "barrier.sync 0;", "barrier.sync 0;"), "");
  EXPECT_EQ(split("5", "bar.warp.sync -1;", "bar.warp.sync -1;"), "");
  EXPECT_EQ(split("40", "", "bar.sync 0;"), "");
  EXPECT_THAT(RunBody("shfl.sync.idx.b32 %r0, %t, 0, 31, 1;"), HasSubstr("not in its own mask"));
  EXPECT_THAT(RunBody("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];", 31),
              HasSubstr("all 32 threads"));
}

}  // namespace

}  // namespace modelc::cuda::emulator
