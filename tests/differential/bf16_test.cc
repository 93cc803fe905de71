// --precision bf16 on the CPU. The operands are small integers, so the results are exact.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/constants.h"
#include "tests/differential/assembly.h"
#include "tests/differential/expectations.h"
#include "tests/differential/processors.h"
#include "tests/differential/random_contraction.h"
#include "tests/differential/random_graph.h"

namespace modelc {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

std::unique_ptr<Target> TargetFor(uint32_t seed) {
  constexpr const char* kArchs[] = {"x86-64-v4+bf16", "aarch64+bf16", "x86-64-v4+bf16", "x86-64-v3",
                                    "aarch64"};
  return cpu::CreateTarget(Runnable(kArchs[seed % std::size(kArchs)], seed),
                           {.precision = "bf16", .schedule_seed = ScheduleSeed(seed)});
}

TEST(Bf16Test, ContractionsAreExact) {
  for (uint32_t seed : Seeds(150)) {
    TestModel model;
    RandomTensors random(seed);
    const DType dtype = random.Chance(0.8) ? DType::kF32 : DType::kBF16;
    auto operand = [&](graph::ShapeRef shape, int64_t, double constant_share) {
      const HostTensor tensor = random.RandomTensor(dtype, shape, /*small=*/true);
      return random.Chance(constant_share)
                 ? model.builder().Constant(ToAttribute(model.context(), tensor))
                 : model.AddInput(tensor);
    };
    model.Return(RandomContraction(random, model.builder(), operand));
    SCOPED_TRACE("seed " + std::to_string(seed));
    ExpectAsInterpreted(model, model.Run(*TargetFor(seed)));
  }
}

TEST(Bf16Test, CompiledGraphsMatchTheInterpreter) {
  for (uint32_t seed : Seeds(100)) {
    TestModel model;
    const std::vector<bool> exact = BuildRandomGraph(seed, model);
    SCOPED_TRACE("seed " + std::to_string(seed));
    ExpectAsInterpreted(model, model.Run(*TargetFor(seed)), exact);
  }
}

TEST(Bf16Test, TheX86TileIsDotProductsInRegisters) {
  for (const bool is_convolution : {false, true}) {
    const CompiledLayer layer({.arch = "x86-64-v4+bf16", .precision = "bf16"}, is_convolution);
    const std::string loop = layer.LoopOf("vdpbf16ps");
    EXPECT_GE(llvm::StringRef(loop).count("vdpbf16ps"), 24);
    EXPECT_THAT(loop, Not(HasSubstr("(%rsp)")));
    EXPECT_THAT(layer.features, Contains("avx512bf16"));
  }
}

TEST(Bf16Test, TheInstructionsAreUsedOnlyOnRequestAndNeverForTheHighestPrecision) {
  for (const auto& [arch, feature] :
       {std::pair("x86-64-v4+bf16", "avx512bf16"), {"aarch64+bf16", "bf16"}}) {
    const TargetOptions plain{.arch = arch}, rounding{.arch = arch, .precision = "bf16"};
    for (const DType dtype : {DType::kF32, DType::kBF16}) {
      EXPECT_THAT(CompiledLayer(rounding, false, dtype).features, Contains(feature));
      EXPECT_THAT(CompiledLayer(plain, false, dtype).features, Not(Contains(feature)));
      EXPECT_THAT(CompiledLayer(rounding, false, dtype, {.highest = true}).features,
                  Not(Contains(feature)));
    }
  }
}

}  // namespace
}  // namespace modelc
