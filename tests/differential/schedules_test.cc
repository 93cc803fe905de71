// A kernel's code follows from its schedule, and from nothing else that a seed changes.

#include <map>

#include "tests/differential/every_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using SchedulesTest = EveryTargetTest;

TEST_P(SchedulesTest, EachDrawIsRecordedAndObeyed) {
  constexpr uint32_t kDraws = 8;
  TestModel model;
  RandomTensors random(0);
  auto input = [&](graph::ShapeRef shape) {
    return model.AddInput(random.RandomTensor(DType::kF32, shape, /*small=*/true));
  };
  model.Return(model.builder().Dot(input({70, 300}), input({300, 140}), {{}, {}, {1}, {0}}));

  std::map<std::string, uint64_t> code_by_schedules;
  llvm::SmallDenseSet<uint64_t> codes;
  // Each seed comes twice.
  for (uint32_t draw = 0; draw < 2 * kDraws; ++draw) {
    const absl::StatusOr<Artifact> artifact = model.Compile(*TargetFor(0, draw % kDraws));
    ASSERT_TRUE(artifact.ok()) << artifact.status();
    std::string schedules;
    for (const format::Kernel& kernel : artifact->manifest().kernels()) {
      for (const format::Choice& choice : kernel.schedule())
        schedules += choice.SerializeAsString();
    }
    const uint64_t code = artifact->manifest().code().checksum();
    const auto [known, is_new] = code_by_schedules.try_emplace(schedules, code);
    EXPECT_EQ(known->second, code) << "equal schedules gave different code";
    EXPECT_TRUE(draw < kDraws || !is_new) << "a seed gave two schedules";
    codes.insert(code);
  }
  // Two draws may agree by chance.
  EXPECT_GT(codes.size(), kDraws / 2);
}

MODELC_ON_EVERY_TARGET(SchedulesTest);

}  // namespace
}  // namespace modelc
