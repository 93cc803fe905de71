// Lets the tests run code for any processor on this one.

#ifndef MODELC_TESTS_DIFFERENTIAL_PROCESSORS_H_
#define MODELC_TESTS_DIFFERENTIAL_PROCESSORS_H_

#include "backends/cpu/codegen/cpu_target.h"
#include "backends/cpu/host_features.h"

namespace modelc {

// AArch64 runs under qemu. What else the host cannot run keeps its packing and its tiles, with its
// products spelled out. Some seeds have a tiny cache, so that small operands are cut into blocks.
inline cpu::Description Runnable(const std::string& arch, uint32_t seed) {
  cpu::Description cpu = *cpu::Description::Of(arch);
  auto runs = [](const std::string& feature) { return feature.empty() || cpu::HostHas(feature); };
  if (cpu.family == cpu::Description::Family::kX86 &&
      !(llvm::all_of(cpu.features, runs) && runs(cpu.byte_dots) && runs(cpu.bf16_dots))) {
    cpu.features = cpu::Description::Of("x86-64-v3")->features;
    cpu.spells_out_products = true;
  }
  if (seed % 7 < 2) cpu.l1_bytes = cpu.l2_bytes = cpu.l3_bytes = 4096;
  return cpu;
}

}  // namespace modelc

#endif  // MODELC_TESTS_DIFFERENTIAL_PROCESSORS_H_
