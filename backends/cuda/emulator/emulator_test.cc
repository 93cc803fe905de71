#include "backends/cuda/emulator/test_kernel.h"

namespace modelc::cuda::emulator {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using EmulatorTest = KernelTest;

constexpr char kModule[] = R"(// A comment.
.version 7.8
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.const .align 8 .b64 table[3] = {0d3FF0000000000000, -2};
.global .align 2 .b8 bytes[] = {1, 2};
.visible .entry k(.param .u64 .ptr .global .align 16 in, .param .align 8 .b8 out[8])
.maxntid 8, 2, 1 .minnctapersm 2 {
  .reg .b64 %rd<4>; .reg .b32 %r<2>; .shared .u32 word; .local .u64 own;
  .pragma "nounroll";
  .loc 1 2 3
  ld.param.u64 %rd0, [out];
  ld.const.u64 %rd1, [table+8]; st.local.u64 [own], %rd1;
  cvta.local.u64 %rd2, own; { .reg .b64 %rd1; ld.u64 %rd1, [%rd2]; st.u64 [%rd0], %rd1; }
  st.shared.u32 [word], 5; ld.global.u16 %r0, [bytes]; st.u32 [dynamic], %r0; /* generic */
  ld.shared.u32 %r0, [word]; ld.shared.u32 %r1, [dynamic]; st.global.v2.u32 [%rd0+8], {%r0, %r1};
})";

TEST_F(EmulatorTest, ReadsAModuleAndReachesEveryStateSpace) {
  const auto module = Module::Parse(kModule).value();
  EXPECT_EQ(module->version(), "7.8");
  EXPECT_EQ(module->target(), "sm_80");
  EXPECT_EQ(module->Find("other"), nullptr);
  EXPECT_THAT(module->Find("k")->parameter_sizes, ElementsAre(8, 8));
  ASSERT_EQ(RunPtx(kModule, {.shared_bytes = 4}), "");
  EXPECT_THAT(Output<int32_t>(4), ElementsAre(-2, -1, 5, 0x201));
  EXPECT_THAT(RunPtx(kModule, {}), HasSubstr("out of bounds"));
}

TEST_F(EmulatorTest, RefusesShapes) {
  for (const LaunchShape& shape :
       {LaunchShape{.block = {17, 1, 1}}, LaunchShape{.grid = {0, 1, 1}},
        LaunchShape{.grid = {1, 65536, 1}}, LaunchShape{.shared_bytes = 1 << 20}}) {
    EXPECT_THAT(RunPtx(kModule, shape), StartsWith("INVALID_ARGUMENT: kernel k"));
  }
}

TEST_F(EmulatorTest, NamesWhatItDoesNotKnow) {
  for (const auto& [body, name] : {std::pair{"sad.u32 %r0, %t, %t, %t;", "instruction sad"},
                                   {"prmt.b32.f4e %r0, %t, %t, %t;", "modifier .f4e"},
                                   {"ld.global.v8.b16 {%h0, %h1}, [%in];", "modifier .v8"},
                                   {"mov.u32 %r0, %clock;", "name %clock"},
                                   {".tex .u64 image;", ".tex"}}) {
    EXPECT_THAT(RunBody(body),
                AllOf(StartsWith("UNIMPLEMENTED"), HasSubstr("line 2"), HasSubstr(name)));
  }
}

TEST_F(EmulatorTest, RefusesMalformedText) {
  for (const char* body :
       {"add.u32 %r0, %t;", "add.u32 %r0, %t, %d0;", "add.u32 1, %t, %t;", "bra nowhere;",
        "@%r0 ret;", "mov.u32 %r0, %t, %t;", "mov.u32 %r0, 0f12;"}) {
    EXPECT_THAT(RunBody(body), AllOf(StartsWith("INVALID_ARGUMENT"), HasSubstr("line 2"))) << body;
  }
  const std::string_view text = kModule;
  for (size_t size = text.find(".entry") + 1; size < text.size(); ++size) {
    EXPECT_FALSE(Module::Parse(text.substr(0, size)).ok()) << size;
  }
}

TEST_F(EmulatorTest, AWarpRejoinsAfterALoopAndAColdBlock) {
  ASSERT_EQ(RunBody(R"(mov.u32 %r0, 0; bra loop;
      done: activemask.b32 %r1; st.global.u32 [%out4], %r0; st.global.u32 [%out4+128], %r1; ret;
      loop: add.u32 %r0, %r0, 2; setp.eq.u32 %p0, %r0, 6; @%p0 bra cold;
      latch: setp.gt.u32 %p0, %r0, %t; @%p0 bra done; bra loop;
      cold: add.u32 %r0, %r0, 1; bra latch;)"),
            "");
  EXPECT_EQ(Output(64), Tabulate(64, [](int t) {
              return t >= 32 ? -1 : t < 4 ? t / 2 * 2 + 2 : std::max(7, (t + 1) | 1);
            }));
}

TEST_F(EmulatorTest, BranchesByIndex) {
  ASSERT_EQ(RunBody(R"(list: .branchtargets a, b; brx.idx %t, list;
                   a: st.global.u32 [%out4], 10; ret; b: st.global.u32 [%out4], 20;)",
                    2),
            "");
  EXPECT_THAT(Output(2), ElementsAre(10, 20));
}

TEST_F(EmulatorTest, ThreadsOfAWarpTakeALockInTurn) {
  ASSERT_EQ(
      RunBody(R"(spin: atom.global.cas.b32 %r0, [%in], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
                   ld.global.u32 %r0, [%in+4]; add.u32 %r0, %r0, 1; st.global.u32 [%in+4], %r0;
                   atom.global.exch.b32 %r0, [%in], 0;)",
              4),
      "");
  EXPECT_THAT(Download<uint32_t>(input_, 2), ElementsAre(0, 5));
}

TEST_F(EmulatorTest, ExchangesWithinAWarp) {
  const auto check = [&](const std::string& code, int (*expected)(int)) {
    ASSERT_EQ(RunBody("setp.lt.u32 %p1, %t, 3;" + code + "st.global.u32 [%out4], %r0;"), "");
    EXPECT_EQ(Output(32), Tabulate(32, expected)) << code;
  };
  check("shfl.sync.up.b32 %r0, %t, 2, 0x1800, -1;", [](int t) { return t % 8 < 2 ? t : t - 2; });
  check("shfl.sync.down.b32 %r0|%p0, %t, 3, 31, -1; @!%p0 mov.u32 %r0, 99;",
        [](int t) { return t < 29 ? t + 3 : 99; });
  check("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", [](int t) { return t ^ 5; });
  check("shfl.sync.idx.b32 %r0, %t, 17, 0x101f, -1;", [](int t) { return t / 16 * 16 + 1; });
  check("vote.sync.ballot.b32 %r0, !%p1, -1;", [](int) { return ~7; });
  check("vote.sync.all.pred %p0, %p1, -1; selp.u32 %r0, 1, 2, %p0;", [](int) { return 2; });
  check("redux.sync.add.u32 %r0, %t, -1;", [](int) { return 496; });
  check("bar.red.popc.u32 %r0, 0, %p1;", [](int) { return 3; });
}

TEST_F(EmulatorTest, CountsWavefronts) {
  const auto cost = [&](const std::string& load, int stride) {
    EXPECT_EQ(
        RunBody(R"(mad.lo.u32 %r0, %t, 16, %s; st.shared.v4.u32 [%r0], {0, 0, 0, 0}; bar.sync 0;
                     setp.ge.u32 %p0, %t, 32; @%p0 ret; mad.lo.u32 %r9, %t, )" +
                    std::to_string(stride) + ", %s;" + load + ", [%r9];",
                256),
        "");
    const Traffic traffic = counters_.memory_instructions.at(1);
    return std::pair<int, int>(traffic.wavefronts, traffic.ideal_wavefronts);
  };
  EXPECT_EQ(cost("ld.shared.u32 %r0", 4), std::pair(1, 1));
  EXPECT_EQ(cost("ld.shared.u32 %r0", 0), std::pair(1, 1));
  EXPECT_EQ(cost("ld.shared.u8 %r0", 1), std::pair(1, 1));
  EXPECT_EQ(cost("ld.shared.u32 %r0", 8), std::pair(2, 1));
  EXPECT_EQ(cost("ld.shared.u32 %r0", 128), std::pair(32, 1));
  EXPECT_EQ(cost("ld.shared.u64 %d0", 8), std::pair(2, 2));
  EXPECT_EQ(cost("ld.shared.u64 %d0", 16), std::pair(4, 2));
  EXPECT_EQ(cost("ld.shared.v2.u64 {%d0, %d1}", 16), std::pair(4, 4));
  EXPECT_EQ(cost("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r1}", 64), std::pair(8, 2));
  EXPECT_EQ(cost("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r1}", 80), std::pair(2, 2));
}

TEST_F(EmulatorTest, CountsSectorsAndKnowsLoops) {
  ASSERT_EQ(RunBody(R"(ld.global.u32 %r0, [%in];
      again: ld.global.u32 %r1, [%in4+4]; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 3; @%p0 bra again;
      mad.wide.u32 %d0, %t, 64, %in; cp.async.ca.shared.global [%s4], [%d0], 4;)",
                    32, 2),
            "");
  std::vector<std::vector<int64_t>> rows;
  rows.reserve(counters_.memory_instructions.size());
  for (const MemoryInstruction& i : counters_.memory_instructions) {
    rows.push_back({i.line, i.in_loop, i.executions, i.sectors, i.ideal_sectors, i.wavefronts});
  }
  EXPECT_EQ(rows, (decltype(rows){{2, 0, 2, 2, 2, 0}, {3, 1, 6, 30, 24, 0}, {4, 0, 2, 64, 8, 2}}));
  EXPECT_EQ(counters_.memory_instructions[0].text, "ld.global.u32 %r0, [%in]");
  EXPECT_EQ(counters_.total.sectors, 96);
  EXPECT_EQ(counters_.warp_instructions, 2 * (7 + 1 + 3 * 4 + 2 + 1));
}

TEST_F(EmulatorTest, GlobalMemoryKeepsItsBooks) {
  GlobalMemory memory(1000);
  const uint64_t first = memory.Allocate(601).value();
  EXPECT_TRUE(absl::IsResourceExhausted(memory.Allocate(400).status()));
  EXPECT_EQ(memory.live_bytes(), 601);
  EXPECT_FALSE(memory.Fill(first + 600, 0, 2).ok());
  EXPECT_TRUE(memory.Free(first).ok());
  EXPECT_FALSE(memory.Free(first).ok());
  const uint64_t second = memory.Allocate(1000).value();
  EXPECT_GT(second, first + 601);
  EXPECT_EQ(second % 256, 0);
}

TEST_F(EmulatorTest, ACopyCarriesWhatWasNeverWritten) {
  const uint64_t partial = memory_.Allocate(64).value();
  ASSERT_TRUE(memory_.Fill(partial, 1, 37).ok());
  ASSERT_TRUE(memory_.Copy(input_ + 3, partial, 64).ok());
  EXPECT_THAT(Download<uint32_t>(input_ + 36, 2), ElementsAre(0x01010101, 0xffffffff));
  EXPECT_THAT(RunBody("ld.global.u32 %r0, [%in4];"),
              AllOf(HasSubstr("thread (10,0,0)"), HasSubstr("uninitialised")));
}

}  // namespace

}  // namespace modelc::cuda::emulator
