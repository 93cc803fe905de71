// Floating-point arithmetic. Plain f32 and f64 run on all lanes at once. Every other form goes
// through f64, lane by lane, and is rounded from there.

#include <cfenv>
#include <cmath>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

struct Modifiers {
  Type type;
  Rounding rounding = Rounding::kNearestEven;
  bool flush = false, saturate = false, relu = false;
};

using Operation = double (*)(double, double, double);

// Rounding twice in one direction is rounding once.
double InDirection(Rounding rounding, Operation operation, const double (&sources)[3]) {
  if (rounding == Rounding::kNearestEven) return operation(sources[0], sources[1], sources[2]);
  std::fesetround(rounding == Rounding::kUp     ? FE_UPWARD
                  : rounding == Rounding::kDown ? FE_DOWNWARD
                                                : FE_TOWARDZERO);
  // Volatile keeps the operation between the two changes of mode.
  const volatile Operation opaque = operation;
  const volatile double result = opaque(sources[0], sources[1], sources[2]);
  std::fesetround(FE_TONEAREST);
  return result;
}

void DefineGeneral(Decoder& d, const Modifiers& m, int sources, Operation operation) {
  d.Result(m.type);
  for (int i = 0; i < sources; ++i) d.Source(m.type);
  d.PerLane([m, operation](const LaneValues& v) {
    const auto flushed = [&](uint64_t bits) {
      return m.flush ? FlushSubnormal(bits, m.type) : bits;
    };
    uint64_t result = 0;
    for (int shift = 0; shift < m.type.width(); shift += m.type.bits) {
      double values[3];
      for (int i = 0; i < 3; ++i) values[i] = Widen(flushed(v[i] >> shift), m.type);
      double value = InDirection(m.rounding, operation, values);
      if (m.saturate) value = Saturate(value);
      if (m.relu && value <= 0) value = 0;
      result |= flushed(Narrow(value, m.type, m.rounding)) << shift;
    }
    return result;
  });
}

Modifiers TakeType(Decoder& d) {
  Modifiers m{.type = d.TakeType(), .flush = d.Take("ftz")};
  if (!m.type.is_float()) d.Unsupported("this type here");
  return m;
}

Modifiers TakeRounded(Decoder& d) {
  Modifiers m = TakeType(d);
  m.rounding = static_cast<Rounding>(std::max(d.TakeOneOf({"rn", "rz", "rm", "rp"}), 0));
  m.saturate = d.Take("sat");
  return m;
}

// Calls `define` with a float or a double if that is all there is to the instruction.
template <typename Define>
bool IfPlain(const Modifiers& m, Define define) {
  if (m.rounding != Rounding::kNearestEven || m.flush || m.saturate || m.relu) return false;
  if (m.type == kF32) define(float{});
  if (m.type == kF64) define(double{});
  return m.type == kF32 || m.type == kF64;
}

// f64 has over twice the digits of the other formats, so these round through it without harm.
template <typename Arithmetic>
void DefineBinary(Decoder& d) {
  const Modifiers m = TakeRounded(d);
  if (IfPlain(
          m, [&]<typename T>(T) { d.Map([](T a, T b) { return Canonical(Arithmetic()(a, b)); }); }))
    return;
  DefineGeneral(d, m, 2, [](double a, double b, double) { return Arithmetic()(a, b); });
}

// Of narrow values, whose product is exact. An odd last bit tells the next rounding that it is no
// tie.
double FmaToOdd(double a, double b, double c) {
  const double product = a * b, sum = product + c;
  const double c_part = sum - product;
  const double error = (product - (sum - c_part)) + (c - c_part);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<uint64_t>(sum) % 2 == 1) return sum;
  return std::nextafter(sum, error * INFINITY);
}

void DefineFma(Decoder& d) {
  Modifiers m = TakeRounded(d);
  m.relu = m.type.bits == 16 && d.Take("relu");
  if (IfPlain(m, [&]<typename T>(T) {
        d.Map([](T a, T b, T c) { return Canonical(std::fma(a, b, c)); });
      }))
    return;
  if (m.type != kF64 && m.rounding == Rounding::kNearestEven)
    return DefineGeneral(d, m, 3, FmaToOdd);
  DefineGeneral(d, m, 3, [](double a, double b, double c) { return std::fma(a, b, c); });
}

// The approximate forms give the nearest value, which is within every bound in the manual.
void DefineDiv(Decoder& d) {
  if (d.TakeOneOf({"full", "approx"}) != 1) return DefineBinary<std::divides<>>(d);
  DefineGeneral(d, TakeType(d), 2, [](double a, double b, double) {
    return std::abs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b;
  });
}

void DefineSqrt(Decoder& d) {
  const Modifiers m = d.Take("approx") ? TakeType(d) : TakeRounded(d);
  if (IfPlain(m, [&]<typename T>(T) {
        d.Map([](T a) { return Canonical(__builtin_elementwise_sqrt(a)); });
      }))
    return;
  DefineGeneral(d, m, 1, [](double a, double, double) { return std::sqrt(a); });
}

void DefineRcp(Decoder& d) {
  const Modifiers m = d.Take("approx") ? TakeType(d) : TakeRounded(d);
  if (IfPlain(m, [&]<typename T>(T) { d.Map([](T a) { return Canonical(1 / a); }); })) return;
  DefineGeneral(d, m, 1, [](double a, double, double) { return 1 / a; });
}

template <double (*Function)(double)>
void DefineApproximate(Decoder& d) {
  d.Require("approx");
  DefineGeneral(d, TakeType(d), 1, [](double a, double, double) { return Function(a); });
}

double Rsqrt(double value) { return 1 / std::sqrt(value); }

// -0 is less than +0.
template <bool kMax, bool kPropagateNan, typename T>
T Extreme(T a, T b) {
  const Lane<T> of_equals = kMax ? ToLane(a) & ToLane(b) : ToLane(a) | ToLane(b);
  const T ordered = a == b ? FromLane<T>(of_equals) : (a < b) == kMax ? b : a;
  if (kPropagateNan) return Canonical(std::isnan(a) ? a : std::isnan(b) ? b : ordered);
  return Canonical(std::isnan(a) ? b : std::isnan(b) ? a : ordered);
}

template <bool kMax, bool kPropagateNan = false>
void DefineExtreme(Decoder& d) {
  if (!kPropagateNan && d.Take("NaN")) return DefineExtreme<kMax, true>(d);
  const Modifiers m = TakeType(d);
  if (IfPlain(m, [&]<typename T>(T) {
        d.Map([](T a, T b) { return Extreme<kMax, kPropagateNan>(a, b); });
      }))
    return;
  DefineGeneral(d, m, 2,
                [](double a, double b, double) { return Extreme<kMax, kPropagateNan>(a, b); });
}

void DefineAbs(Decoder& d) {
  const Modifiers m = TakeType(d);
  if (IfPlain(m, [&]<typename T>(T) { d.Map([](T a) { return std::abs(a); }); })) return;
  DefineGeneral(d, m, 1, [](double a, double, double) { return std::abs(a); });
}

void DefineNeg(Decoder& d) {
  const Modifiers m = TakeType(d);
  if (IfPlain(m, [&]<typename T>(T) { d.Map([](T a) { return -a; }); })) return;
  DefineGeneral(d, m, 1, [](double a, double, double) { return -a; });
}

void DefineCopysign(Decoder& d) {
  IfPlain({d.TakeType()}, [&]<typename T>(T) {
    d.Map([](T sign, T magnitude) { return std::copysign(magnitude, sign); });
  });
}

}  // namespace

Definitions FloatDefinitions() {
  return {
      {"abs", DefineAbs},
      {"add", DefineBinary<std::plus<>>},
      {"copysign", DefineCopysign},
      {"cos", DefineApproximate<std::cos>},
      {"div", DefineDiv},
      {"ex2", DefineApproximate<std::exp2>},
      {"fma", DefineFma},
      {"lg2", DefineApproximate<std::log2>},
      {"mad", DefineFma},
      {"max", DefineExtreme<true>},
      {"min", DefineExtreme<false>},
      {"mul", DefineBinary<std::multiplies<>>},
      {"neg", DefineNeg},
      {"rcp", DefineRcp},
      {"rsqrt", DefineApproximate<Rsqrt>},
      {"sin", DefineApproximate<std::sin>},
      {"sqrt", DefineSqrt},
      {"sub", DefineBinary<std::minus<>>},
      {"tanh", DefineApproximate<std::tanh>},
  };
}

}  // namespace modelc::cuda::emulator
