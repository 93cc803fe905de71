// The executor and its profiler, on a made-up simulator.

#include "runtime/context.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>

#include "runtime/artifact/writer.h"
#include "runtime/liveness.h"
#include "runtime/profiler.h"
#include "runtime/test_manifest.h"

namespace modelc {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

// A kernel subtracts one from its first buffer, into its second, in 100 cycles. One of the two
// matrix units is busy for 4 cycles in every 10. A copy takes 7 cycles.
class FakeQueue : public Queue, public Simulation {
 public:
  absl::Status Launch(const KernelCall& call) override {
    const std::span<const DeviceAddress> buffers = call.arguments;
    if (computes_) {
      *reinterpret_cast<int32_t*>(buffers[1]) = *reinterpret_cast<int32_t*>(buffers[0]) - 1;
    }
    last_ = {.cycles = 100, .busy = {40, 0, 0}, .hbm_bytes = 8, .vmem_bytes = 512};
    for (int begin = 0; records_ && begin < 100; begin += 10) {
      last_.spans.push_back({0, begin, begin + 4, 4});
    }
    return absl::OkStatus();
  }
  void Copy(DeviceAddress source, DeviceAddress destination, size_t bytes) override {
    if (computes_) std::memcpy(destination, source, bytes);
    last_ = {.cycles = 7, .busy = {0, 0, 7}};
  }
  absl::StatusOr<uint32_t> Finish() override { return kStatusOk; }
  Simulation* simulation() override { return this; }

  const SimulatedChip& chip() const override { return chip_; }
  void set_computes_values(bool computes) override { computes_ = computes; }
  void set_records_spans(bool records) override { records_ = records; }
  const Activity& last_step() const override { return last_; }

 private:
  SimulatedChip chip_{.units = {{.is_matrix = true}, {.is_matrix = true}, {}}};
  bool computes_ = true, records_ = false;
  Activity last_;
};

class FakeDevice : public Device {
 public:
  DeviceAddress weights() const override { return nullptr; }
  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) const override {
    return DeviceMemory(new char[bytes](), [](DeviceAddress address) { delete[] address; });
  }
  absl::Status Read(DeviceAddress source, void* destination, size_t bytes) const override {
    std::memcpy(destination, source, bytes);
    return absl::OkStatus();
  }
  absl::Status Write(const void*, DeviceAddress, size_t) const override {
    return absl::UnimplementedError("");
  }
  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const QueueOptions&) const override {
    return std::make_unique<FakeQueue>();
  }
};

// A loop counts input 0 down to zero, and takes as much off input 1, which is donated.
class ContextTest : public testing::Test {
 protected:
  void SetUp() override {
    TestManifest test(2, 1);
    test.manifest.mutable_inputs(1)->set_donated_to(0);
    test.Copy(In(1), Out(0));
    test.Copy(In(0), Arena(0));
    test.Branch(Arena(0), {6, 3});
    test.Launch({Out(0)}, {Out(0)});
    test.Launch({Arena(0)}, {Arena(0)});
    test.Jump(2);
    test.Launch({Arena(0)}, {Arena(64)});
    ArtifactWriter writer;
    writer.manifest() = test.manifest;
    model_ = Model::Load(Artifact::CopyOf(writer.Finish()).value()).value();
    context_ = Context::Create(model_, {}).value();
  }

  Profiler NewProfiler(TimelineLimits limits = {}) {
    return {model_->manifest(), context_->simulation(), limits};
  }

  int32_t Run(int32_t iterations, Profiler& profiler) {
    int32_t state = 0;
    const modelc_buffer inputs[] = {{&iterations, 4}, {&state, 4}};
    EXPECT_EQ(context_->Run(inputs, std::span(inputs).subspan(1), &profiler), absl::OkStatus());
    return state;
  }

  std::shared_ptr<const Model> model_;
  std::unique_ptr<Context> context_;
};

TEST_F(ContextTest, BranchesAndCopiesInPlaceTakeNoCycles) {
  Profiler profiler = NewProfiler();
  EXPECT_EQ(Run(1, profiler), -1);
  EXPECT_THAT(profiler.timeline().events,
              ElementsAre(FieldsAre(1, 0, 7), FieldsAre(3, 7, 107), FieldsAre(4, 107, 207),
                          FieldsAre(6, 207, 307)));
  EXPECT_EQ(profiler.timeline().spans.size(), 30u);
  EXPECT_THAT(profiler.timeline().spans.back(), FieldsAre(0, 297, 301, 4));
  const Cost total = profiler.Total();
  EXPECT_EQ(total.ticks, 307);
  EXPECT_EQ(total.hbm_bytes, 24);
  EXPECT_EQ(total.vmem_bytes, 512);
  EXPECT_DOUBLE_EQ(MatrixUtilization(*profiler.chip(), total), 120.0 / (2 * 307));
}

TEST_F(ContextTest, ATimingOnlyRunComputesJustItsControlFlow) {
  context_->ComputeOnly(ValuesNeededForTiming(model_->manifest()).steps);
  Profiler profiler = Profiler::TotalsOnly(model_->manifest(), context_->simulation());
  EXPECT_EQ(Run(5, profiler), 0);
  EXPECT_EQ(profiler.Total().ticks, 7 + 5 * 200 + 100);
  EXPECT_TRUE(profiler.timeline().events.empty());
  EXPECT_TRUE(context_->simulation()->last_step().spans.empty());
}

TEST_F(ContextTest, ALongLoopLeavesAGapInTheTimelineButNotInTheTotals) {
  Profiler profiler = NewProfiler({.events = 5});
  Run(1000, profiler);
  const Timeline& timeline = profiler.timeline();
  EXPECT_EQ(timeline.events.size(), 6u);
  EXPECT_EQ(timeline.omitted_events, 2002 - 6);
  EXPECT_THAT(timeline.events.back(), FieldsAre(6, 200'007, 200'107));
  EXPECT_EQ(timeline.ticks, 200'107);
  EXPECT_EQ(profiler.steps()[3].count, 1000);
  EXPECT_THAT(profiler.Total().busy, ElementsAre(2001 * 40, 0, 7));
}

TEST_F(ContextTest, SpansAreJoinedToFitTheirLimit) {
  Profiler profiler = NewProfiler({.spans = 42});  // Two for each of 3 units in each of 7 steps.
  Run(0, profiler);
  EXPECT_THAT(profiler.timeline().spans,
              ElementsAre(FieldsAre(0, 7, 61, 24), FieldsAre(0, 67, 101, 16)));

  Profiler looping = NewProfiler({.spans = 42});
  Run(1000, looping);
  EXPECT_EQ(looping.timeline().spans.size(), 42u + 2);
}

TEST_F(ContextTest, TotalsCoverAllRunsAndTheTimelineTheFastest) {
  Profiler profiler = NewProfiler();
  for (const int iterations : {2, 1, 3}) Run(iterations, profiler);
  EXPECT_EQ(profiler.runs(), 3);
  EXPECT_EQ(profiler.steps()[3].count, 6);
  EXPECT_EQ(profiler.timeline().ticks, 307);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact&, const DeviceOptions&) {
  return std::make_unique<FakeDevice>();
}

}  // namespace modelc
