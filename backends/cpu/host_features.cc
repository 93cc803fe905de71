#include "backends/cpu/host_features.h"

#include <sys/auxv.h>

namespace modelc::cpu {

#ifdef __aarch64__

bool HostHas(std::string_view feature) {
  if (feature == "neon") return (getauxval(AT_HWCAP) & HWCAP_ASIMD) != 0;
  if (feature == "i8mm") return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  if (feature == "bf16") return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  return false;
}

#else

bool HostHas(std::string_view feature) {
  __builtin_cpu_init();
// The builtin only takes literals.
#define MODELC_FEATURE(name) \
  if (feature == (name)) return __builtin_cpu_supports(name)
  MODELC_FEATURE("avx2");
  MODELC_FEATURE("bmi");
  MODELC_FEATURE("bmi2");
  MODELC_FEATURE("f16c");
  MODELC_FEATURE("fma");
  MODELC_FEATURE("avx512f");
  MODELC_FEATURE("avx512bw");
  MODELC_FEATURE("avx512cd");
  MODELC_FEATURE("avx512dq");
  MODELC_FEATURE("avx512vl");
  MODELC_FEATURE("avx512bf16");
  MODELC_FEATURE("avx512vnni");
  MODELC_FEATURE("avxvnni");
#undef MODELC_FEATURE
  return false;
}

#endif

}  // namespace modelc::cpu
