#include "backends/cuda/emulator/test_kernel.h"

namespace modelc::cuda::emulator {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class MbarrierTest : public KernelTest {
 protected:
  // There are mbarriers for `count` arrivals at %s+2048, and for 32 at %s+2056.
  std::string RunWith(int count, const std::string& body, int threads = 1) {
    return RunBody(In(0, 1,
                      "mbarrier.init.shared.b64 [%s+2048], " + std::to_string(count) +
                          "; mbarrier.init.shared.b64 [%s+2056], 32;") +
                       "bar.sync 0;" + body,
                   threads, 2);
  }

  const std::string arrive_ = "mbarrier.arrive.shared.b64 _, [%s+2048];";
  const std::string wait_ = Wait("%s+2048", 0);
};

TEST_F(MbarrierTest, APhaseNeedsAllOfItsArrivals) {
  auto store = [](int word) {
    return "selp.u32 %r0, 1, 0, %p0; st.global.u32 [%out+" + std::to_string(4 * word) + "], %r0;";
  };
  const std::string test = "mbarrier.test_wait.shared.b64 %p0, [%s+2048], %d0;";
  ASSERT_EQ(
      RunWith(3, "mbarrier.test_wait.parity.shared.b64 %p0, [%s+2048], 1;" + store(0) +
                     "mbarrier.arrive.shared.b64 %d0, [%s+2048], 2;" + test + store(1) + arrive_ +
                     test + store(2) +
                     "mbarrier.try_wait.parity.acquire.cta.shared::cta.b64 %p0, [%s+2048], 1, 99;" +
                     store(3)),
      "");
  EXPECT_THAT(Output(4), ElementsAre(1, 0, 1, 0));
}

TEST_F(MbarrierTest, CountsStayInRange) {
  EXPECT_THAT(RunWith(0, ""), HasSubstr("not from 1 to 2^20 - 1"));
  EXPECT_THAT(RunWith(1 << 20, ""), HasSubstr("not from 1 to 2^20 - 1"));
  EXPECT_THAT(RunWith(1, "mbarrier.arrive.shared.b64 _, [%s+2048], 2;"),
              HasSubstr("cannot take 2"));
  EXPECT_THAT(RunWith(1, "mbarrier.arrive.expect_tx.shared.b64 _, [%s+2048], 16;" + arrive_),
              HasSubstr("cannot take 1"));
  EXPECT_EQ(RunWith(1, "mbarrier.expect_tx.relaxed.cta.shared.b64 [%s+2048], 1048575;"), "");
  EXPECT_THAT(RunWith(1, "mbarrier.expect_tx.shared.b64 [%s+2048], 1048576;"),
              HasSubstr("20 bits"));
  EXPECT_THAT(RunWith(1, Wait("%s+2048", 2)), HasSubstr("0 or 1"));
}

TEST_F(MbarrierTest, EachPhaseIsWaitedForBeforeTheNext) {
  EXPECT_EQ(RunWith(1, arrive_ + wait_ + arrive_), "");
  EXPECT_THAT(RunWith(1, arrive_ + arrive_), HasSubstr("no wait for phase 0"));
  EXPECT_THAT(RunWith(1, In(0, 1, arrive_ + wait_) + In(32, 33, arrive_), 64),
              HasSubstr("no wait for phase 0"));
  EXPECT_THAT(RunWith(1, "mbarrier.arrive.shared.b64 %d0, [%s+2048];" + wait_ + arrive_ +
                             "mbarrier.test_wait.shared.b64 %p0, [%s+2048], %d0;"),
              HasSubstr("not of this phase"));
}

TEST_F(MbarrierTest, LivesFromInitialisationToInvalidation) {
  const std::string init = "mbarrier.init.shared.b64 [%s+2048], 1;",
                    inval = "mbarrier.inval.shared.b64 [%s+2048];",
                    store = "st.shared.u32 [%s+2052], 0;";
  EXPECT_THAT(RunBody(arrive_), HasSubstr("no mbarrier has been initialised"));
  EXPECT_THAT(RunWith(1, inval + arrive_), HasSubstr("no mbarrier has been initialised"));
  EXPECT_THAT(RunBody(In(0, 1, init) + In(32, 33, arrive_), 64), HasSubstr("race"));
  EXPECT_THAT(RunWith(1, store), HasSubstr("holds an mbarrier"));
  EXPECT_THAT(RunWith(1, init), HasSubstr("holds an mbarrier"));
  EXPECT_EQ(RunWith(1, inval + store + init + arrive_ + wait_), "");
  EXPECT_THAT(RunBody("mbarrier.init.shared.b64 [%s+4], 1;", 1), HasSubstr("misaligned"));
}

TEST_F(MbarrierTest, OrdersOnlyTheThreadsThatArriveBeforeThoseThatWait) {
  const std::string write = "st.shared.u32 [%s4], %t;", read = "ld.shared.u32 %r0, [%s+132];";
  const std::string reader = In(0, 32, wait_ + read);
  EXPECT_EQ(RunWith(32, reader + In(32, 64, write + arrive_), 64), "");
  EXPECT_THAT(RunWith(32, reader + In(32, 64, arrive_ + write), 64), HasSubstr("race"));
  EXPECT_THAT(RunWith(1, reader + In(32, 64, write + In(32, 33, arrive_)), 64), HasSubstr("race"));
  EXPECT_EQ(RunWith(1, reader + In(32, 64, write + "bar.warp.sync -1;" + In(32, 33, arrive_)), 64),
            "");
  EXPECT_THAT(RunWith(32,
                      In(0, 32, In(0, 1, wait_) + "shfl.sync.idx.b32 %r1, %t, 0, 31, -1;" + read) +
                          In(32, 64, write + arrive_),
                      64),
              HasSubstr("race"));
}

TEST_F(MbarrierTest, OrderPassesThroughOtherBarriers) {
  EXPECT_EQ(RunWith(32,
                    In(0, 32, "bar.sync 1, 64; ld.shared.u32 %r0, [%s+256];") +
                        In(32, 64, wait_ + "bar.arrive 1, 64;") +
                        In(64, 96, "st.shared.u32 [%s4], %t;" + arrive_),
                    96),
            "");
}

TEST_F(MbarrierTest, AWriteWaitsForEveryReader) {
  const auto refill = [&](int count, int arriving_end) {
    return RunWith(count,
                   "st.shared.u32 [%s4], 0; bar.sync 0;" +
                       In(0, 1, wait_ + "st.shared.u32 [%s], 1;") +
                       In(32, 96, "ld.shared.u32 %r0, [%s];") + In(32, arriving_end, arrive_),
                   96);
  };
  EXPECT_EQ(refill(64, 96), "");
  EXPECT_THAT(refill(32, 64), HasSubstr("race: read"));
}

TEST_F(MbarrierTest, TracksAsyncCopies) {
  const std::string copy = "cp.async.ca.shared.global [%s4], [%in4], 4;",
                    read = "ld.shared.u32 %r0, [%s+28]; st.global.u32 [%out], %r0;",
                    counted = "cp.async.mbarrier.arrive.noinc.shared.b64 [%s+2048];",
                    uncounted = "cp.async.mbarrier.arrive.shared.b64 [%s+2048];";
  ASSERT_EQ(RunWith(32, In(0, 32, copy + counted) + wait_ + read, 64), "");
  EXPECT_THAT(Output(1), ElementsAre(7));
  EXPECT_EQ(RunWith(32, copy + uncounted + arrive_ + wait_ + read, 32), "");
  EXPECT_THAT(RunWith(32, copy + uncounted + wait_, 32), HasSubstr("deadlock"));
  EXPECT_THAT(RunWith(32, copy + counted + read, 32), HasSubstr("has not been waited for"));
  EXPECT_THAT(RunWith(32, counted + copy + wait_ + read, 32), HasSubstr("has not been waited for"));
}

TEST_F(MbarrierTest, SpinningForeverIsADeadlock) {
  EXPECT_EQ(RunWith(1, In(0, 1, wait_) + In(1, 2, arrive_), 32), "");
  EXPECT_THAT(RunWith(2, In(0, 1, arrive_ + wait_) + "bar.sync 0;", 64),
              AllOf(HasSubstr("deadlock"), HasSubstr("try_wait"),
                    HasSubstr("0xc00, whose phase 0 lacks 1 of 2 arrivals")));
  EXPECT_THAT(RunWith(1, "mbarrier.arrive.expect_tx.shared.b64 _, [%s+2048], 64;" + wait_),
              AllOf(HasSubstr("deadlock"), HasSubstr("64 bytes")));
}

TEST_F(MbarrierTest, ElectsOneLaneOfTheMask) {
  ASSERT_EQ(RunBody(In(2, 4, "elect.sync %r0|%p0, 12; @%p0 add.u32 %r0, %r0, 10;") +
                    "st.global.u32 [%out4], %r0;"),
            "");
  EXPECT_THAT(Output(4), ElementsAre(0, 0, 12, 2));
}

}  // namespace

}  // namespace modelc::cuda::emulator
