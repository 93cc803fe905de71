#include "backends/cuda/device/tensor_maps.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <numeric>

#include "backends/cuda/device/emulated_driver.h"
#include "backends/cuda/device/launcher.h"
#include "backends/cuda/device/test_artifact.h"
#include "runtime/context.h"

namespace modelc::cuda {
namespace {

using testing::HasSubstr;

constexpr int kWords = 64, kBytes = 4 * kWords;
using Words = std::array<int32_t, kWords>;

// Moves a box of 8 by 8 words from (0, -1) in the first map to (0, 0) in the second.
constexpr char kShiftPtx[] = R"(
.version 8.1
.target sm_90a
.address_size 64
.visible .entry shift(.param .u64 from, .param .u64 to, .param .u64 status,
                      .param .align 64 .b8 source[128], .param .align 64 .b8 target[128]) {
  .reg .pred %p;
  .reg .b64 %source, %target;
  .shared .align 256 .b8 tile[256];
  .shared .align 8 .b64 full;
  cvta.param.u64 %source, source;
  cvta.param.u64 %target, target;
  mbarrier.init.shared.b64 [full], 1;
  fence.proxy.async;
  mbarrier.arrive.expect_tx.shared.b64 _, [full], 256;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
      [tile], [%source, {0, -1}], [full];
again:
  mbarrier.try_wait.parity.shared.b64 %p, [full], 0;
  @!%p bra again;
  cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%target, {0, 0}], [tile];
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
}
)";

TensorMap Square(uint32_t buffer) {
  TensorMap map;
  map.set_buffer(buffer);
  map.set_element_bytes(4);
  for (int dim = 0; dim < 2; ++dim) {
    map.add_sizes(8);
    map.add_box(8);
  }
  map.add_strides(32);
  map.set_swizzle_bytes(32);
  return map;
}

// Moves the rows of its input down by one in each of `launches` steps.
TestArtifact Shifts(int launches) {
  TestArtifact test(1, 1);
  test.program.set_compute_capability(90);
  for (format::Port* port : {test.manifest.mutable_inputs(0), test.manifest.mutable_outputs(0)}) {
    port->add_shape(kWords);
    port->set_bytes(kBytes);
  }
  for (int i = 0; i < launches; ++i) {
    format::Buffer from = i == 0 ? In(0) : Out(0), to = Out(0);
    from.set_bytes(kBytes);
    to.set_bytes(kBytes);
    Routine& routine = test.Decrement(from, to);
    routine.set_ptx(kShiftPtx);
    Entry& entry = *routine.mutable_entries(0);
    entry.set_name("shift");
    for (const uint32_t buffer : {0, 1}) *entry.add_tensor_maps() = Square(buffer);
  }
  return test;
}

TensorMap& FirstMap(TestArtifact& test) {
  return *test.program.mutable_routines(0)->mutable_entries(0)->mutable_tensor_maps(0);
}

// Runs on new memory, whose input counts up from `first`.
Words RunFrom(const Model& model, Context& context, int first) {
  Words words;
  std::iota(words.begin(), words.end(), first);
  const DeviceMemory input = model.Allocate(kBytes).value(),
                     output = model.Allocate(kBytes).value();
  EXPECT_EQ(model.device().Write(words.data(), input.get(), kBytes), absl::OkStatus());
  const modelc_buffer buffers[] = {{input.get(), kBytes}, {output.get(), kBytes}};
  EXPECT_EQ(context.RunOnDevice({buffers, 1}, {buffers + 1, 1}, nullptr, std::nullopt),
            absl::OkStatus());
  EXPECT_EQ(model.device().Read(output.get(), words.data(), kBytes), absl::OkStatus());
  return words;
}

Words AfterZeros(int zeros, int first) {
  Words words = {};
  std::iota(words.begin() + zeros, words.end(), first);
  return words;
}

TEST(TensorMapsTest, FollowTheAddressesOfLoneLaunchesAndOfNewAndUpdatedGraphs) {
  constexpr int kRuns = Launcher::kVariants + 3;
  for (const int launches : {1, 2}) {
    const auto model = Model::Load(Shifts(launches).Build(), {.emulate = true}).value();
    const auto context = Context::Create(model, {}).value();
    const EmulatedUse before = UseOfEmulatedDriver();
    for (int run = 1; run <= kRuns; ++run)
      EXPECT_EQ(RunFrom(*model, *context, 100 * run), AfterZeros(8 * launches, 100 * run));
    const EmulatedUse after = UseOfEmulatedDriver();
    EXPECT_EQ(after.lone_launches - before.lone_launches, launches == 1 ? kRuns : 0);
    EXPECT_EQ(after.node_updates - before.node_updates, launches == 1 ? 0 : 6);
  }
}

TEST(TensorMapsTest, StartAtTheirOffset) {
  TestArtifact test = Shifts(1);
  FirstMap(test).set_offset(32);
  FirstMap(test).set_sizes(1, 7);
  const auto model = Model::Load(test.Build(), {.emulate = true}).value();
  EXPECT_EQ(RunFrom(*model, *Context::Create(model, {}).value(), 0), AfterZeros(8, 8));
}

TEST(TensorMapsTest, MalformedOnesAreRefusedAtLoading) {
  const std::pair<std::function<void(TensorMap&)>, const char*> cases[] = {
      {[](TensorMap& map) { map.clear_sizes(); }, "from 1 to 5 dimensions"},
      {[](TensorMap& map) { map.clear_strides(); }, "a stride for each"},
      {[](TensorMap& map) { map.add_box(1); }, "a box size for each"},
      {[](TensorMap& map) { map.set_element_bytes(3); }, "1, 2, 4 or 8 bytes"},
      {[](TensorMap& map) { map.set_offset(8); }, "offset that is a multiple of 16"},
      {[](TensorMap& map) { map.set_sizes(1, 0); }, "sizes from 1 to 2^32"},
      {[](TensorMap& map) { map.set_box(1, 257); }, "box sizes from 1 to 256"},
      {[](TensorMap& map) { map.set_strides(0, 24); }, "strides that are multiples of 16"},
      {[](TensorMap& map) { map.set_box(0, 6); }, "rows are multiples of 16"},
      {[](TensorMap& map) { map.set_swizzle_bytes(16); }, "swizzle of 0, 32"},
      {[](TensorMap& map) { map.set_swizzle_bytes(64); }, "as wide as its swizzle"},
      {[](TensorMap& map) { map.set_buffer(2); }, "does not have"},
      {[](TensorMap& map) { map.set_sizes(0, 9); }, "beyond its buffer"},
      {[](TensorMap& map) { map.set_offset(-uint64_t{16}); }, "beyond its buffer"}};
  for (const auto& [spoil, message] : cases) {
    TestArtifact test = Shifts(1);
    spoil(FirstMap(test));
    const absl::Status status = Model::Load(test.Build(), {.emulate = true}).status();
    EXPECT_TRUE(absl::IsDataLoss(status)) << status;
    EXPECT_THAT(status.ToString(), HasSubstr("tensor map 0 of kernel decrement_0"));
    EXPECT_THAT(status.ToString(), HasSubstr(message));
  }
  TestArtifact old = Shifts(1);
  old.program.set_compute_capability(80);
  EXPECT_THAT(Model::Load(old.Build(), {.emulate = true}).status().ToString(),
              HasSubstr("a GPU that has none"));
}

TEST(TensorMapsTest, TheDriversRefusalFailsTheLaunch) {
  const std::unique_ptr<Gpu> gpu = Gpu::Open(EmulatedDriver()).value();
  const Gpu::Scope scope(*gpu);
  const std::pair<std::function<void(TensorMap&)>, const char*> cases[] = {
      {[](TensorMap& map) { map.set_offset(8); }, "not aligned to 16"},
      {[](TensorMap& map) { map.set_sizes(1, 0); }, "a size is not"},
      {[](TensorMap& map) { map.set_box(1, 257); }, "a size of the box"},
      {[](TensorMap& map) { map.set_strides(0, 24); }, "a stride"},
      {[](TensorMap& map) { map.set_box(0, 6); }, "not a multiple of 16 bytes"},
      {[](TensorMap& map) { map.set_box(0, 16); }, "wider than the swizzle"}};
  for (const auto& [spoil, message] : cases) {
    LoadedEntry entry{.tensor_maps = {Square(0)}};
    spoil(entry.tensor_maps[0]);
    const Batch batch{{{.launch = &entry, .parameter_count = 1}}, {4096}};
    const std::string error = Launcher(*gpu).Submit(batch, nullptr).ToString();
    EXPECT_THAT(error, HasSubstr("cuTensorMapEncodeTiled failed"));
    EXPECT_THAT(error, HasSubstr(message));
  }
}

}  // namespace

}  // namespace modelc::cuda
