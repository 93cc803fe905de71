#include "backends/cuda/emulator/test_kernel.h"

namespace modelc::cuda::emulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The input's 1024 words count up from 0, and the map starts as 10 rows of 6 of each 16.
class BulkCopyTest : public KernelTest {
 protected:
  BulkCopyTest() {
    map_ = {.address = input_,
            .rank = 2,
            .element_bytes = 4,
            .box = {4, 2},
            .sizes = {6, 10},
            .strides = {64}};
  }

  // The map is at %d0, and there is an mbarrier for one arrival at %s+2048.
  std::string RunWith(const std::string& body, int threads = 1) {
    return RunBody("cvta.param.u64 %d0, map; prefetch.tensormap [%d0];" +
                       In(0, 1, "mbarrier.init.shared.b64 [%s+2048], 1;" + init_fence_) +
                       "bar.sync 0;" + body,
                   threads);
  }

  static std::string Expect(int bytes) {
    return "mbarrier.arrive.expect_tx.shared.b64 _, [%s+2048], " + std::to_string(bytes) + ";";
  }
  std::string Load(const std::string& corner, const std::string& to = "%s") const {
    return "cp.async.bulk.tensor." + std::to_string(map_.rank) +
           "d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [" + to + "], [%d0, {" +
           corner + "}], [%s+2048];";
  }
  static std::string Store(const std::string& corner) {
    return "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%d0, {" + corner +
           "}], [%s]; cp.async.bulk.commit_group;";
  }

  // The words of shared memory after a load.
  std::vector<uint32_t> Loaded(const std::string& corner, int words) {
    EXPECT_EQ(RunWith(In(0, 1, Expect(4 * words) + Load(corner)) + wait_ + read_, words), "");
    return Output(words);
  }

  std::string init_fence_ = "fence.mbarrier_init.release.cluster;";
  const std::string wait_ = Wait("%s+2048", 0);
  const std::string read_ = "ld.shared.u32 %r0, [%s4]; st.global.u32 [%out4], %r0;";
  const std::string write_ = "st.shared.u32 [%s4], %t;", fence_ = "fence.proxy.async.shared::cta;";
  const std::string drain_ = "cp.async.bulk.wait_group.read 0;";
};

TEST_F(BulkCopyTest, ALoadFillsWhatIsOutsideWithZeros) {
  EXPECT_THAT(Loaded("0, 1", 8), ElementsAre(16, 17, 18, 19, 32, 33, 34, 35));
  EXPECT_THAT(Loaded("4, 9", 8), ElementsAre(148, 149, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(Loaded("4, -1", 8), ElementsAre(0, 0, 0, 0, 4, 5, 0, 0));
  map_.box[0] = 8;
  map_.box[1] = 1;
  EXPECT_THAT(Loaded("-4, 1", 8), ElementsAre(0, 0, 0, 0, 16, 17, 18, 19));
}

TEST_F(BulkCopyTest, OneToFiveDimensions) {
  map_.rank = 1;
  EXPECT_THAT(Loaded("4", 4), ElementsAre(4, 5, 0, 0));
  map_ = {.address = input_,
          .rank = 5,
          .element_bytes = 8,
          .box = {2, 1, 2, 1, 2},
          .sizes = {2, 2, 2, 2, 2},
          .strides = {16, 160, 400, 1600}};
  EXPECT_THAT(Loaded("0, 1, 0, 1, 0", 16), ElementsAre(104, 105, 106, 107, 144, 145, 146, 147, 504,
                                                       505, 506, 507, 544, 545, 546, 547));
}

TEST_F(BulkCopyTest, SwizzlesExchangeTheCellsOfEach128Bytes) {
  for (const uint32_t bytes : {32, 64, 128}) {
    map_ = {.address = input_,
            .rank = 2,
            .element_bytes = 4,
            .swizzle_bytes = bytes,
            .box = {bytes / 4, 1024 / bytes},
            .sizes = {bytes / 4, 32},
            .strides = {bytes}};
    EXPECT_EQ(Loaded("0, 0", 256),
              Tabulate(256, [&](int word) { return word ^ word / 32 % (bytes / 16) * 4; }));
  }
}

TEST_F(BulkCopyTest, RefusesWhatTheHardwareDoes) {
  EXPECT_THAT(RunWith(Load("0, 0", "%s+64")), HasSubstr("needs 128 bytes"));
  EXPECT_THAT(RunWith(Load("1, 0")), HasSubstr("no multiple of 16 bytes"));
  EXPECT_THAT(RunWith(Load("0, 0", "%s+4096")), HasSubstr("out of bounds"));
  EXPECT_THAT(RunWith(Store("0, -1")), HasSubstr("negative"));
  EXPECT_THAT(RunWith("mov.u64 %d0, map;" + Load("0, 0")), HasSubstr("not the generic address"));
  EXPECT_THAT(RunWith(Load("0")), HasSubstr("2 coordinates"));
  map_.sizes[1] = 100;
  EXPECT_THAT(RunWith(Load("0, 70")), HasSubstr("out of bounds of every allocation"));
  map_.address = memory_.Allocate(4096).value();
  EXPECT_THAT(RunWith(Load("0, 0")), HasSubstr("uninitialised"));
  map_.box[0] = 16;
  map_.swizzle_bytes = 64;
  EXPECT_THAT(RunWith(Load("0, 0", "%s+256")), HasSubstr("needs 512 bytes"));
  map_.rank = 3;
  EXPECT_THAT(RunWith(Store("0, 0")), HasSubstr("has 3 dimensions"));
  map_.magic = 0;
  EXPECT_THAT(RunWith(""), HasSubstr("not a tensor map"));
}

TEST_F(BulkCopyTest, TheMbarrierNeedsAFenceAfterItsInitialisation) {
  const std::string body = In(32, 33, Expect(32) + Load("0, 0") + wait_);
  EXPECT_EQ(RunWith(body, 64), "");
  init_fence_ = fence_;
  EXPECT_EQ(RunWith(body, 64), "");
  init_fence_ = "";
  EXPECT_THAT(RunWith(body, 64), HasSubstr("missing proxy fence"));
}

TEST_F(BulkCopyTest, ALoadIsReadOnlyAfterItsPhaseIsSeen) {
  const std::string load = In(0, 1, Expect(32) + Load("0, 0"));
  EXPECT_THAT(RunWith(load + "bar.sync 0;" + read_, 8), HasSubstr("race with a bulk load"));
  EXPECT_THAT(RunWith(load + In(0, 1, wait_) + read_, 8),
              HasSubstr("race: written by the asynchronous"));
  EXPECT_EQ(RunWith(load + In(0, 1, wait_) + "bar.sync 0;" + read_, 8), "");
  EXPECT_THAT(RunWith(load), HasSubstr("was not waited for"));
}

TEST_F(BulkCopyTest, TheExpectedBytesMatchTheLoads) {
  const std::string loads = Load("0, 0") + Load("0, 2", "%s+128");
  EXPECT_EQ(RunWith(Expect(64) + loads + wait_), "");
  EXPECT_EQ(RunWith(loads + Expect(64) + wait_), "");
  EXPECT_THAT(RunWith(Expect(32) + loads + wait_), HasSubstr("no wait for phase 0"));
  EXPECT_THAT(RunWith(Expect(96) + loads + wait_), HasSubstr("deadlock"));
  EXPECT_THAT(RunWith(loads + "mbarrier.arrive.shared.b64 _, [%s+2048];"
                              "mbarrier.expect_tx.shared.b64 [%s+2048], 64;"),
              HasSubstr("expected only after"));
}

TEST_F(BulkCopyTest, AStageIsRefilledOnlyAfterItsReaders) {
  const std::string load = In(0, 1, Expect(32) + Load("0, 0")), again = load + Wait("%s+2048", 1);
  EXPECT_EQ(RunWith(load + wait_ + read_ + "bar.sync 0;" + again, 8), "");
  EXPECT_THAT(RunWith(load + wait_ + read_ + again, 8), HasSubstr("race: read by thread 1"));
  EXPECT_EQ(RunWith(write_ + fence_ + "bar.sync 0;" + load + wait_, 8), "");
  EXPECT_THAT(RunWith(write_ + "bar.sync 0;" + load + wait_, 8), HasSubstr("missing proxy fence"));
}

TEST_F(BulkCopyTest, AStoreLeavesOutWhatIsOutside) {
  ASSERT_EQ(RunWith(write_ + fence_ + "bar.sync 0;" + In(0, 1, Store("4, 9") + drain_), 8), "");
  EXPECT_EQ(Download<uint32_t>(input_, 1024),
            Tabulate(1024, [](int i) { return i == 148 || i == 149 ? i - 148 : i; }));
}

TEST_F(BulkCopyTest, AStoreNeedsAFenceBeforeAndAWaitAfter) {
  const std::string sync = "bar.sync 0;", store = In(0, 1, Store("0, 0"));
  EXPECT_EQ(RunWith(write_ + sync + fence_ + store + drain_ + sync + write_, 8), "");
  EXPECT_THAT(RunWith(fence_ + write_ + sync + store, 8), HasSubstr("missing proxy fence"));
  EXPECT_THAT(RunWith(write_ + In(0, 1, fence_) + sync + store, 8),
              HasSubstr("missing proxy fence"));
  EXPECT_THAT(RunWith(write_ + fence_ + store, 8), HasSubstr("race"));
  const std::string stored = write_ + fence_ + sync + store;
  EXPECT_THAT(RunWith(stored + "cp.async.bulk.wait_group 1;" + sync + write_, 8),
              HasSubstr("has not been waited for"));
  EXPECT_THAT(RunWith(stored + drain_ + write_, 8), HasSubstr("race: read by thread 0"));
  EXPECT_THAT(RunWith(stored, 8), HasSubstr("bulk store at line 2 was not waited for"));
}

TEST_F(BulkCopyTest, RunsOfBytes) {
  const auto copy = [&](const std::string& from) {
    return RunWith(Expect(16) +
                   "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [" +
                   from + "], 16, [%s+2048];" + wait_ +
                   "cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16;"
                   "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
  };
  ASSERT_EQ(copy("%in+32"), "");
  EXPECT_THAT(Output(4), ElementsAre(8, 9, 10, 11));
  EXPECT_THAT(copy("%in+8"), HasSubstr("misaligned"));
}

}  // namespace

}  // namespace modelc::cuda::emulator
