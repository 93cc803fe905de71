// Compares compiled random graphs with the interpreter. MODELC_SEEDS=FIRST:END tries other seeds.

#include <gtest/gtest.h>

#include "backends/cpu/codegen/cpu_target.h"
#include "mlir/Parser/Parser.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_graph.h"

namespace modelc {
namespace {

// The host's own tiles and blocks, or those of another processor with the host's instructions.
cpu::Description DescriptionFor(uint32_t seed) {
  cpu::Description cpu = *cpu::Description::Of("host");
  if (seed % 3 == 1) cpu.l2_bytes = cpu.l3_bytes = 4096;
  if (seed % 4 == 3) {
    const cpu::Description other =
        *cpu::Description::Of(cpu.vector_bytes == 32 ? "x86-64-v4" : "x86-64-v3");
    cpu.vector_bytes = other.vector_bytes;
    cpu.vector_registers = other.vector_registers;
    cpu.spells_out_products = true;
  }
  return cpu;
}

TEST(DifferentialTest, CompiledGraphsMatchTheInterpreter) {
  for (uint32_t seed : Seeds(1500)) {
    TestModel model;
    const std::vector<bool> exact = BuildRandomGraph(seed, model);
    SCOPED_TRACE("seed " + std::to_string(seed));
    const auto target =
        cpu::CreateTarget(DescriptionFor(seed), {.schedule_seed = ScheduleSeed(seed)});
    ExpectAsInterpreted(model, model.Run(*target, 1 + seed % 2), exact);
  }
}

TEST(DifferentialTest, WhatEachStagePrintsParsesBack) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    TestModel model;
    BuildRandomGraph(seed, model);
    auto parse = [&](const std::string& name, std::string_view text) {
      if (!llvm::isDigit(name[0])) return;  // It is a kernel.
      EXPECT_TRUE(mlir::parseSourceString(text, model.context()))
          << "seed " << seed << ", " << name;
    };
    ASSERT_TRUE(model.Run(*cpu::CreateTarget(DescriptionFor(0)), 1, {.dump = parse}).ok());
  }
}

// Where the host has AVX-512, the first test runs its code. Elsewhere it can only be compiled.
TEST(DifferentialTest, EveryGraphCompilesForBothInstructionSets) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    TestModel model;
    BuildRandomGraph(seed, model);
    const absl::Status status =
        model.Run(*cpu::CreateTarget(*cpu::Description::Of(seed % 4 ? "x86-64-v4" : "x86-64-v3")))
            .status();
    EXPECT_TRUE(status.ok() || llvm::StringRef(status.ToString()).contains("this CPU lacks avx512"))
        << "seed " << seed << ": " << status;
  }
}

}  // namespace
}  // namespace modelc
