#include "backends/tpu/device/alu.h"

#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "backends/tpu/device/numbers.h"

namespace modelc::tpu {
namespace {

// Applies a function of one to three elements to each.
template <typename A, typename B = A, typename C = B, typename Function>
AluFunction Each(Function) {
  return [](const void* a, const void* b, const void* c, void* result, int64_t count) {
    auto at = [&](int64_t i) {
      const A first = static_cast<const A*>(a)[i];
      if constexpr (std::invocable<Function, A>) {
        return Function()(first);
      } else if constexpr (std::invocable<Function, A, B>) {
        return Function()(first, static_cast<const B*>(b)[i]);
      } else {
        return Function()(first, static_cast<const B*>(b)[i], static_cast<const C*>(c)[i]);
      }
    };
    auto* results = static_cast<decltype(at(0))*>(result);
    if (count == 1) return void(results[0] = at(0));
    for (int64_t i = 0; i < count; ++i) results[i] = at(i);
  };
}

template <typename T>
AluFunction Comparison(Opcode opcode) {
  switch (opcode) {
      // clang-format off
    case EQ: return Each<T>([](T a, T b) { return a == b; });
    case NE: return Each<T>([](T a, T b) { return a != b; });
    case LT: return Each<T>([](T a, T b) { return a < b; });
    case LE: return Each<T>([](T a, T b) { return a <= b; });
    default: return nullptr;
      // clang-format on
  }
}

template <typename T>
AluFunction OnIntegers(Opcode opcode) {
  using Wide = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;  // It wraps.
  static constexpr Wide kShifts = 8 * sizeof(T) - 1;
  static constexpr auto kNegates = [](T b) { return std::is_signed_v<T> && b == T(-1); };
  switch (opcode) {
      // clang-format off
    case ADD: return Each<T>([](T a, T b) -> T { return Wide(a) + Wide(b); });
    case SUB: return Each<T>([](T a, T b) -> T { return Wide(a) - Wide(b); });
    case MUL: return Each<T>([](T a, T b) -> T { return Wide(a) * Wide(b); });
    case DIV: return Each<T>([](T a, T b) -> T { return b == 0 ? -1 : kNegates(b) ? -Wide(a) : a / b; });
    case REM: return Each<T>([](T a, T b) -> T { return b == 0 ? a : kNegates(b) ? 0 : a % b; });
    case MIN: return Each<T>([](T a, T b) -> T { return a < b ? a : b; });
    case MAX: return Each<T>([](T a, T b) -> T { return a < b ? b : a; });
    case AND: return Each<T>([](T a, T b) -> T { return a & b; });
    case OR: return Each<T>([](T a, T b) -> T { return a | b; });
    case XOR: return Each<T>([](T a, T b) -> T { return a ^ b; });
    case SHL: return Each<T>([](T a, T b) -> T { return Wide(a) << (b & kShifts); });
    case SHR: return Each<T>([](T a, T b) -> T { return a >> (b & kShifts); });
      // clang-format on
    case POW:
      return Each<T>([](T base, T exponent) -> T {
        if (exponent < T{0} && base != 1 && !kNegates(base)) return 0;
        Wide power = 1, factor = std::make_unsigned_t<T>(base);
        for (auto bits = std::make_unsigned_t<T>(exponent); bits != 0;
             bits >>= 1, factor *= factor) {
          if (bits & 1) power *= factor;
        }
        return power;
      });
    default:
      return Comparison<T>(opcode);
  }
}

// NaN wins, and -0 < +0.
float Extreme(float a, float b, bool larger) {
  const auto x = std::bit_cast<uint32_t>(a), y = std::bit_cast<uint32_t>(b);
  const float tie = a == b ? std::bit_cast<float>(larger ? x & y : x | y) : a + b;
  return a < b ? (larger ? b : a) : b < a ? (larger ? a : b) : tie;
}

// Transcendental functions are computed in f64, and so round correctly nearly always.
AluFunction OnFloats(Opcode opcode) {
  using T = float;
  switch (opcode) {
      // clang-format off
    case ADD: return Each<T>([](T a, T b) { return a + b; });
    case SUB: return Each<T>([](T a, T b) { return a - b; });
    case MUL: return Each<T>([](T a, T b) { return a * b; });
    case DIV: return Each<T>([](T a, T b) { return a / b; });
    case REM: return Each<T>([](T a, T b) { return std::fmod(a, b); });
    case MIN: return Each<T>([](T a, T b) { return Extreme(a, b, false); });
    case MAX: return Each<T>([](T a, T b) { return Extreme(a, b, true); });
    case FMA: return Each<T>([](T a, T b, T c) { return std::fma(a, b, c); });
    case NEG: return Each<T>([](T a) { return -a; });
    case ABS: return Each<T>([](T a) { return std::fabs(a); });
    case COPYSIGN: return Each<T>([](T a, T b) { return std::copysign(a, b); });
    case FLOOR: return Each<T>([](T a) { return std::floor(a); });
    case CEIL: return Each<T>([](T a) { return std::ceil(a); });
    case ROUND: return Each<T>([](T a) { return std::nearbyint(a); });
    case SQRT: return Each<T>([](T a) { return std::sqrt(a); });
    case EXP: return Each<T>([](double a) -> T { return std::exp(a); });
    case LOG: return Each<T>([](double a) -> T { return std::log(a); });
    case TANH: return Each<T>([](double a) -> T { return std::tanh(a); });
    case LOGISTIC: return Each<T>([](double a) -> T { return 1 / (1 + std::exp(-a)); });
    case SIN: return Each<T>([](double a) -> T { return std::sin(a); });
    case COS: return Each<T>([](double a) -> T { return std::cos(a); });
    case POW: return Each<T>([](double a, double b) -> T { return std::pow(a, b); });
    default: return Comparison<T>(opcode);
      // clang-format on
  }
}

template <typename To, typename From>
To Converted(From value) {
  if constexpr (std::same_as<From, Bool>) {
    return Converted<To>(static_cast<uint8_t>(value.byte != 0));
  } else if constexpr (!std::integral<From> && !std::same_as<From, float>) {
    return Converted<To>(static_cast<float>(value));
  } else if constexpr (std::same_as<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::integral<To> && !std::integral<From>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<float>(Limits::max())) return Limits::max();
    return value > Limits::min() ? static_cast<To>(value) : std::isnan(value) ? 0 : Limits::min();
  } else if constexpr (std::integral<To> || std::same_as<To, float>) {
    return static_cast<To>(value);
  } else if constexpr (std::integral<From>) {
    return To(static_cast<double>(value));  // A float could round it, before it is rounded again.
  } else {
    return To::Round(value);
  }
}

}  // namespace

AluFunction FindAluFunction(Opcode opcode, DType dtype, DType source) {
  if (opcode == SELECT) {
    return VisitWidth(SizeOf(dtype), []<typename T>(T) {
      return Each<uint8_t, T>([](uint8_t condition, T yes, T no) { return condition ? yes : no; });
    });
  }
  return VisitNumber(dtype, [&]<typename T>(T) -> AluFunction {
    if (opcode == CONVERT) {
      return VisitNumber(source, []<typename From>(From) {
        return Each<From>([](From value) { return Converted<T>(value); });
      });
    }
    if constexpr (std::same_as<T, Bool>) return OnIntegers<uint8_t>(opcode);
    if constexpr (std::integral<T>) return OnIntegers<T>(opcode);
    return std::same_as<T, float> ? OnFloats(opcode) : nullptr;
  });
}

}  // namespace modelc::tpu
