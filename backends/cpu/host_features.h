// Asks this machine's CPU which instructions it has.

#ifndef MODELC_BACKENDS_CPU_HOST_FEATURES_H_
#define MODELC_BACKENDS_CPU_HOST_FEATURES_H_

#include <string_view>

namespace modelc::cpu {

// How the names of this machine's architectures begin, and the one that any supported CPU runs.
#ifdef __aarch64__
inline constexpr std::string_view kHostFamily = "aarch64", kHostBaseline = "aarch64";
#else
inline constexpr std::string_view kHostFamily = "x86-64", kHostBaseline = "x86-64-v3";
#endif

// `feature` is LLVM's name for it, such as "avx2". An unknown name gives false, and so does a
// feature whose registers the operating system does not save.
bool HostHas(std::string_view feature);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_HOST_FEATURES_H_
