// Integer arithmetic.

#include <algorithm>
#include <limits>

#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

// Arithmetic that wraps is done in Lane<T>, which is unsigned and is not promoted to int.
template <typename T>
using Doubled = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t,
                       std::conditional_t<sizeof(T) == 4, int64_t, __int128>>,
    std::conditional_t<sizeof(T) == 2, uint32_t,
                       std::conditional_t<sizeof(T) == 4, uint64_t, unsigned __int128>>>;

template <typename T>
T HighHalf(T a, T b) {
  return static_cast<T>(static_cast<Doubled<T>>(a) * b >> 8 * sizeof(T));
}

// For the forms on pairs, and those that saturate.
template <typename Function>
void DefineByElement(Decoder& d, Type type, Function function) {
  d.Result(type);
  d.Source(type);
  d.Source(type);
  d.PerLane([=](const LaneValues& v) {
    uint64_t result = 0;
    for (int shift = 0; shift < type.width(); shift += type.bits) {
      result |=
          LowBits(function(Extend(v[0] >> shift, type), Extend(v[1] >> shift, type)), type.bits)
          << shift;
    }
    return result;
  });
}

// The bit above the type's in what `sum` gives is the carry, or the borrow.
template <typename Sum>
void DefineWithCarry(Decoder& d, Type type, int sources, Sum sum) {
  const bool carry_out = d.Take("cc"), carry_in = d.opcode().ends_with('c');
  if (!type.is_integer() || type.bits < 32) return d.Unsupported();
  d.Result(type);
  if (carry_out) d.CarryResult();
  for (int i = 0; i < sources; ++i) d.Source(type);
  if (carry_in) d.CarrySource();
  d.PerLane(
      [=](const LaneValues& v) { return sum(v, v[sources]) & ((LaneResult{2} << type.bits) - 1); },
      type.bits);
}

template <int kSign>
void DefineSum(Decoder& d) {
  const Type type = d.TakeType();
  if (d.opcode().ends_with('c') || d.Has("cc")) {
    return DefineWithCarry(d, type, 2, [](const LaneValues& v, uint64_t carry) {
      return v[0] + kSign * (LaneResult{v[1]} + carry);
    });
  }
  if (type == Type{Type::kSigned, 32} && d.Take("sat")) {
    return DefineByElement(d, type, [](__int128 a, __int128 b) {
      return std::clamp<__int128>(a + kSign * b, INT32_MIN, INT32_MAX);
    });
  }
  if (type.count == 2)
    return DefineByElement(d, type, [](__int128 a, __int128 b) { return a + kSign * b; });
  WithBits(d, type,
           [&]<typename T>(T) { d.Map([](T a, T b) -> T { return kSign > 0 ? a + b : a - b; }); });
}

enum Part { kLow, kHigh, kWide };

void DefineMul(Decoder& d) {
  const int part = d.TakeOneOf({"lo", "hi", "wide"});
  const Type type = d.TakeType();
  if (part == kLow) {
    return WithBits(d, type,
                    [&]<typename T>(T) { d.Map([](T a, T b) -> T { return Lane<T>{a} * b; }); });
  }
  WithInteger(d, type, [&]<typename T>(T) {
    if (part == kHigh) d.Map([](T a, T b) { return HighHalf(a, b); });
    if constexpr (sizeof(T) < 8) {
      if (part == kWide) d.Map([](T a, T b) { return static_cast<Doubled<T>>(a) * b; });
    }
  });
}

void DefineMad(Decoder& d) {
  const int part = d.TakeOneOf({"lo", "hi", "wide"});
  const Type type = d.TakeType();
  if (part < 0) return d.Unsupported();
  if (part != kWide && (part == kHigh || d.opcode() == "madc" || d.Has("cc"))) {
    return DefineWithCarry(d, type, 3, [=](const LaneValues& v, uint64_t carry) {
      const LaneResult product = static_cast<LaneResult>(Extend(v[0], type)) * Extend(v[1], type);
      return LaneResult{LowBits(part == kHigh ? product >> type.bits : product, type.bits)} + v[2] +
             carry;
    });
  }
  if (part == kLow) {
    return WithBits(d, type, [&]<typename T>(T) {
      d.Map([](T a, T b, T c) -> T { return Lane<T>{a} * b + c; });
    });
  }
  WithInteger(d, type, [&]<typename T>(T) {
    if constexpr (sizeof(T) < 8) {
      using Sum = std::make_unsigned_t<Doubled<T>>;
      d.Map([](T a, T b, Sum c) -> Sum { return static_cast<Doubled<T>>(a) * b + c; });
    }
  });
}

// The manual leaves division by zero to the machine. It does not trap.
void DefineDiv(Decoder& d) {
  WithInteger(d, d.TakeType(), [&]<typename T>(T) {
    d.Map([](T a, T b) -> T {
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -ToLane(a);
      return b == 0 ? -1 : a / b;
    });
  });
}

void DefineRem(Decoder& d) {
  WithInteger(d, d.TakeType(), [&]<typename T>(T) {
    d.Map([](T a, T b) -> T {
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0;
      return b == 0 ? -1 : a % b;
    });
  });
}

void DefineNeg(Decoder& d) {
  WithBits(d, d.TakeType(), [&]<typename T>(T) { d.Map([](T a) -> T { return -a; }); });
}

void DefineAbs(Decoder& d) {
  WithBits(d, d.TakeType(), [&]<typename T>(T) {
    d.Map([](T a) -> T { return a >> (8 * sizeof(T) - 1) ? -a : a; });
  });
}

template <bool kMax>
void DefineExtreme(Decoder& d) {
  const Type type = d.TakeType();
  const bool relu = type.kind == Type::kSigned && type.width() == 32 && d.Take("relu");
  if (type.count == 2 || relu) {
    return DefineByElement(d, type, [=](__int128 a, __int128 b) {
      const __int128 extreme = (a < b) == kMax ? b : a;
      return relu && extreme < 0 ? 0 : extreme;
    });
  }
  WithInteger(d, type,
              [&]<typename T>(T) { d.Map([](T a, T b) -> T { return (a < b) == kMax ? b : a; }); });
}

}  // namespace

Definitions IntegerDefinitions() {
  return {
      {"abs", DefineAbs},           {"add", DefineSum<1>},
      {"addc", DefineSum<1>},       {"div", DefineDiv},
      {"mad", DefineMad},           {"madc", DefineMad},
      {"max", DefineExtreme<true>}, {"min", DefineExtreme<false>},
      {"mul", DefineMul},           {"neg", DefineNeg},
      {"rem", DefineRem},           {"sub", DefineSum<-1>},
      {"subc", DefineSum<-1>},
  };
}

}  // namespace modelc::cuda::emulator
