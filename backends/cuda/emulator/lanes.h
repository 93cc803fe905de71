// Loops over a warp's lanes, compiled for the host's vector unit.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_LANES_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_LANES_H_

#include <bit>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "backends/cuda/emulator/machine.h"

namespace modelc::cuda::emulator {

#if defined(__x86_64__)
template <auto Body, typename Result, typename... Arguments>
[[gnu::target("avx2,fma,bmi,bmi2")]] Result WithAvx2(Arguments... arguments) {
  return Body(arguments...);
}
#endif

// `Body`, which must always be inlined, in the best form that this host runs. target_clones would
// do, but it does not take templates.
template <auto Body>
decltype(Body) Vectorised() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    return WithAvx2<Body>;
  }
#endif
  return Body;
}

// How a register holds a T.
template <typename T>
using Lane = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
T FromLane(Lane<T> bits) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <typename T>
Lane<T> ToLane(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Lane<T>>(value);
  } else {
    return static_cast<Lane<T>>(
        value);  // NOLINT(bugprone-signed-char-misuse): it is meant to extend.
  }
}

// Writes the active lanes of a register.
template <typename T>
[[gnu::always_inline]] inline void Commit(const Warp& warp, Slot slot, const T (&values)[kLanes],
                                          LaneMask active) {
  T* __restrict lanes = reinterpret_cast<T*>(warp.banks[0] + slot);
  if (active == kAllLanes) [[likely]] {
    std::memcpy(lanes, values, sizeof(values));
    return;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    const T chosen = -T{active >> lane & 1};
    lanes[lane] = (values[lane] & chosen) | (lanes[lane] & ~chosen);
  }
}

// Applies `Function` in every lane, active or not, so it must be defined for all values.
template <typename Function, typename Result, typename... Sources>
[[gnu::always_inline]] inline bool MapLanes(Warp& warp, const Instruction& instruction,
                                            LaneMask active) {
  Lane<Result> results[kLanes];
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) __attribute__((always_inline)) {
    const std::tuple sources = {warp.Lanes<Lane<Sources>>(instruction.slots[1 + kIndex])...};
    for (int lane = 0; lane < kLanes; ++lane) {
      [[clang::always_inline]] results[lane] =
          ToLane<Result>(Function()(FromLane<Sources>(std::get<kIndex>(sources)[lane])...));
    }
  }(std::index_sequence_for<Sources...>());
  Commit(warp, instruction.slots[0], results, active);
  return true;
}

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_LANES_H_
