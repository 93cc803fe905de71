#include "backends/cpu/codegen/description.h"

#include <unistd.h>

#include <algorithm>

#include "backends/cpu/host_features.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/TargetParser/Host.h"

namespace modelc::cpu {
namespace {

Description Avx2() {
  return {.arch = "x86-64-v3",
          .tuning = "x86-64-v3",
          .features = {"avx2", "bmi", "bmi2", "f16c", "fma"},
          .vector_bytes = 32,
          .vector_registers = 16,
          .l2_bytes = 512 << 10};
}

Description Avx512() {
  Description cpu = Avx2();
  cpu.arch = cpu.tuning = "x86-64-v4";
  cpu.features.insert(cpu.features.end(),
                      {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"});
  cpu.vector_bytes = 64;
  cpu.vector_registers = 32;
  cpu.l2_bytes = 1 << 20;
  return cpu;
}

Description WithVnni(Description cpu) {
  cpu.arch += "+vnni";
  cpu.vnni = cpu.vector_bytes == 64 ? "avx512vnni" : "avxvnni";
  return cpu;
}

}  // namespace

absl::StatusOr<Description> Description::Of(const std::string& arch) {
  const Description best_first[] = {WithVnni(Avx512()), Avx512(), WithVnni(Avx2()), Avx2()};
  for (const Description& cpu : best_first) {
    if (arch == cpu.arch) return cpu;
  }
  if (arch == "aarch64")
    return absl::UnimplementedError("the cpu target cannot generate aarch64 code");
  if (arch != "host") {
    return absl::NotFoundError("the cpu target has no --arch '" + arch +
                               "': use host, x86-64-v3 or x86-64-v4, the last two also with +vnni");
  }
  for (Description cpu : best_first) {
    if (!std::ranges::all_of(cpu.features, HostHas)) continue;
    if (!cpu.vnni.empty() && !HostHas(cpu.vnni)) continue;
    // For a processor that is newer than itself, LLVM gives a name that would tune for SSE.
    const llvm::StringRef name = llvm::sys::getHostCPUName();
    if (name != "generic" && !name.starts_with("x86-64")) cpu.tuning = name;
    if (const int64_t l2 = sysconf(_SC_LEVEL2_CACHE_SIZE); l2 > 0) cpu.l2_bytes = l2;
    return cpu;
  }
  return absl::UnimplementedError(
      "this CPU lacks AVX2, which modelc needs: to compile for another, give --arch x86-64-v3");
}

}  // namespace modelc::cpu
