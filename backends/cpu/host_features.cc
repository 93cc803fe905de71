#include "backends/cpu/host_features.h"

namespace modelc::cpu {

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
  MODELC_FEATURE("avx512vnni");
  MODELC_FEATURE("avxvnni");
#undef MODELC_FEATURE
  return false;
}

}  // namespace modelc::cpu
