// AArch64 code: its inner loops, and its results under qemu against the interpreter.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/diagnostics.h"
#include "compiler/interpreter/interpreter.h"
#include "tests/differential/assembly.h"
#include "tests/differential/expectations.h"
#include "tests/differential/processors.h"
#include "tests/differential/random_graph.h"

namespace modelc {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST(Aarch64Test, CompiledGraphsMatchTheInterpreter) {
  for (uint32_t seed : Seeds(120)) {
    TestModel model;
    const std::vector<bool> exact = BuildRandomGraph(seed, model);
    SCOPED_TRACE("seed " + std::to_string(seed));
    const auto target =
        cpu::CreateTarget(Runnable("aarch64", seed), {.schedule_seed = ScheduleSeed(seed)});
    ExpectAsInterpreted(model, model.Run(*target, 1 + seed % 2), exact);
  }
}

TEST(Aarch64Test, OpenGraphsMatchTheInterpreter) {
  int compared = 0;
  for (uint32_t seed : Seeds(40)) {
    TestModel model;
    const OpenGraph graph = BuildOpenGraph(seed, model);
    const auto target =
        cpu::CreateTarget(Runnable("aarch64", seed), {.schedule_seed = ScheduleSeed(seed)});
    for (const graph::Shape& values : graph.all_values) {
      SCOPED_TRACE("seed " + std::to_string(seed) + ", symbols " + graph::Show(values));
      const FirstError rejection(model.context());
      if (!model.SetSymbols(values) || failed(interpreter::Run(model.block(), model.inputs())))
        continue;
      ExpectAsInterpreted(model, model.Run(*target, 1 + seed % 2), graph.exact);
      ++compared;
    }
  }
  EXPECT_GT(compared, 0);
}

TEST(Aarch64Test, InnerLoopsKeepAWholeTileInRegisters) {
  constexpr int kAccumulators = 24;
  for (const bool is_convolution : {false, true}) {
    for (const auto& [arch, precision, dtype, instruction] :
         {std::tuple("aarch64", "f32", DType::kF32, "fmla"),
          {"aarch64", "f32", DType::kI8, "smlal"},
          {"aarch64+i8mm", "f32", DType::kI8, "usdot"},
          {"aarch64+bf16", "bf16", DType::kF32, "bfdot"}}) {
      const std::string loop =
          CompiledLayer({.arch = arch, .precision = precision}, is_convolution, dtype)
              .LoopOf(instruction);
      EXPECT_GE(llvm::StringRef(loop).count(instruction), kAccumulators) << instruction;
      EXPECT_THAT(loop, Not(ContainsRegex("\t[qds][0-9]+,[^\n]*\\[(sp|x29)")));
    }
  }
}

// The message with which a product of bf16 is refused on ARMv8.0.
std::string RefusalOf(const std::string& arch) {
  TestModel model;
  const mlir::Value x = model.AddInput(HostTensor::Zeros({DType::kF32, {8, 8}}));
  model.Return(model.builder().Dot(x, x, {.lhs_contracting = {1}, .rhs_contracting = {0}}));
  return model.RunOnQemu("aarch64", **CreateTarget({.arch = arch, .precision = "bf16"}))
      .status()
      .ToString();
}

TEST(Aarch64Test, TheRuntimeRefusesCodeThatItCannotRun) {
  EXPECT_THAT(RefusalOf("x86-64-v3"),
              HasSubstr("the code is for x86-64-v3, but this CPU is aarch64"));
  EXPECT_THAT(RefusalOf("aarch64+bf16"),
              HasSubstr("this CPU lacks bf16: compile the model again with --arch aarch64"));
}

TEST(Aarch64Test, AHostGetsAllThatItHas) {
  auto best = [](llvm::ArrayRef<std::string_view> features) {
    return cpu::Description::Best(
               [&](std::string_view name) { return llvm::is_contained(features, name); })
        ->arch;
  };
  EXPECT_EQ(best({"neon"}), "aarch64");
  EXPECT_EQ(best({"neon", "bf16", "i8mm"}), "aarch64+i8mm+bf16");
  EXPECT_EQ(cpu::Description::Best([](std::string_view) { return true; })->arch,
            "x86-64-v4+vnni+bf16");
}

TEST(Aarch64Test, ExtensionsComeInAnyOrderButOnlyWithTheirOwnBase) {
  EXPECT_EQ(cpu::Description::Of("aarch64+bf16+i8mm")->arch, "aarch64+i8mm+bf16");
  for (const char* arch : {"aarch64+vnni", "x86-64-v3+bf16", "aarch64+", "aarch64+bf16+bf16",
                           "bf16+aarch64", "host+bf16"})
    EXPECT_TRUE(absl::IsNotFound(cpu::Description::Of(arch).status())) << arch;
}

}  // namespace
}  // namespace modelc
