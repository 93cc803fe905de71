#include "backends/cpu/codegen/description.h"

#include <unistd.h>

#include <algorithm>

#include "backends/cpu/host_features.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"
#include "runtime/status_macros.h"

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

Description Neon() {
  return {.family = Description::Family::kAarch64,
          .arch = "aarch64",
          .tuning = "generic",
          .features = {"neon"},
          .vector_bytes = 16,
          .vector_registers = 32,
          .l2_bytes = 512 << 10};
}

constexpr Description (*kBestFirst[])() = {Avx512, Avx2, Neon};

struct Extension {
  std::string_view base, name, feature;
  std::string Description::* field;
};

constexpr Extension kExtensions[] = {
    {"x86-64-v3", "vnni", "avxvnni", &Description::byte_dots},
    {"x86-64-v4", "vnni", "avx512vnni", &Description::byte_dots},
    {"x86-64-v4", "bf16", "avx512bf16", &Description::bf16_dots},
    {"aarch64", "i8mm", "i8mm", &Description::byte_dots},
    {"aarch64", "bf16", "bf16", &Description::bf16_dots},
};

Description Extended(const Description& base, absl::FunctionRef<bool(const Extension&)> wants) {
  Description cpu = base;
  for (const Extension& extension : kExtensions) {
    if (extension.base != base.arch || !wants(extension)) continue;
    cpu.arch.append("+").append(extension.name);
    cpu.*extension.field = extension.feature;
  }
  return cpu;
}

absl::StatusOr<Description> Host() {
  ASSIGN_OR_RETURN(Description cpu, Description::Best(HostHas));
  // For a processor that is newer than itself, LLVM gives a name that would tune for SSE.
  const llvm::StringRef name = llvm::sys::getHostCPUName();
  if (name != "generic" && !name.starts_with("x86-64")) cpu.tuning = name;
  auto ask = [](int name, int64_t& bytes) {
    if (const int64_t known = sysconf(name); known > 0) bytes = known;
  };
  ask(_SC_LEVEL1_DCACHE_SIZE, cpu.l1_bytes);
  ask(_SC_LEVEL2_CACHE_SIZE, cpu.l2_bytes);
  return cpu;
}

}  // namespace

absl::StatusOr<Description> Description::Of(const std::string& arch) {
  if (arch == "host") return Host();
  const auto parts = llvm::to_vector(llvm::split(arch, '+'));
  for (const auto base : kBestFirst) {
    const Description cpu = Extended(base(), [&](const Extension& extension) {
      return llvm::is_contained(parts, llvm::StringRef(extension.name));
    });
    const auto own = llvm::to_vector(llvm::split(cpu.arch, '+'));
    if (parts[0] == own[0] && parts.size() == own.size()) return cpu;
  }
  return absl::NotFoundError("the cpu target has no architecture '" + arch +
                             "': use host, x86-64-v3[+vnni], x86-64-v4[+vnni][+bf16] or "
                             "aarch64[+i8mm][+bf16]");
}

absl::StatusOr<Description> Description::Best(absl::FunctionRef<bool(std::string_view)> has) {
  for (const auto base : kBestFirst) {
    if (const Description cpu = base(); std::ranges::all_of(cpu.features, has))
      return Extended(cpu, [&](const Extension& extension) { return has(extension.feature); });
  }
  return absl::UnimplementedError(
      "this CPU lacks AVX2, which modelc needs: to compile for another, name its architecture, "
      "such as x86-64-v3");
}

}  // namespace modelc::cpu
