// cvt, and cvta.

#include <algorithm>
#include <cmath>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

struct Conversion {
  Type to, from;
  Rounding rounding = Rounding::kNearestEven;
  bool to_integral = false, flush = false, saturate = false, relu = false, finite = false;

  __int128 Lowest() const { return to.kind == Type::kSigned ? -(__int128{1} << (to.bits - 1)) : 0; }
  __int128 Highest() const { return Lowest() + (__int128{1} << to.bits) - 1; }

  // An integer is extended by its own type to whatever register takes it.
  uint64_t operator()(uint64_t bits) const {
    if (from.is_integer()) return FromInt(Extend(bits, from));
    double value = Widen(flush && from == kF32 ? FlushSubnormal(bits, from) : bits, from);
    if (to_integral) value = RoundToInteger(value, rounding);
    return to.is_integer() ? ToInt(value) : ToFloat(value);
  }

  uint64_t FromInt(__int128 value) const {
    if (to.is_integer())
      return Extend(saturate ? std::clamp(value, Lowest(), Highest()) : value, to);
    if (saturate) value = value > 0;
    return FromInteger(value < 0, value < 0 ? -value : value, to, rounding);
  }

  uint64_t ToInt(double value) const {
    if (std::isnan(value))
      return from == kF64 || to.bits == 64 ? Extend(uint64_t{1} << (to.bits - 1), to) : 0;
    if (std::abs(value) < 0x1p63)
      return std::clamp<__int128>(static_cast<int64_t>(value), Lowest(), Highest());
    return value < 0         ? Lowest()
           : value >= 0x1p64 ? Highest()
                             : std::min<__int128>(static_cast<uint64_t>(value), Highest());
  }

  uint64_t ToFloat(double value) const {
    if (saturate) value = Saturate(value);
    if (relu && value <= 0) value = 0;
    const uint64_t bits = Narrow(value, to, rounding);
    if (finite && std::isinf(Widen(bits, to)))
      return Narrow(std::copysign(0x1p1023, value), to, Rounding::kTowardsZero);
    return flush && to == kF32 ? FlushSubnormal(bits, to) : bits;
  }
};

template <typename To, typename From>
void DefineCast(Decoder& d) {
  d.Map([](From a) { return static_cast<To>(a); });
}

// The conversions that generated kernels are full of. Operands must be exactly as wide as their
// types.
bool DefineCommon(Decoder& d, const Conversion& c) {
  if (c.flush || c.saturate || c.relu || c.finite) return false;
  if (d.RegisterBits(0) != c.to.width() || d.RegisterBits(1) != c.from.width()) return false;
  constexpr Type kS32{Type::kSigned, 32}, kU32{Type::kUnsigned, 32};
  const bool nearest = c.rounding == Rounding::kNearestEven;
  if (c.to.is_integer() && c.from.is_integer() && c.to.bits > 8 && c.from.bits > 8) {
    WithBits(d, c.to, [&]<typename To>(To) {
      WithInteger(d, c.from, [&]<typename From>(From) { DefineCast<To, From>(d); });
    });
  } else if (c.to == kS32 && c.from == kF32 && c.rounding == Rounding::kTowardsZero) {
    d.Map([](float a) {
      return a >= 0x1p31f ? INT32_MAX : static_cast<int32_t>(a != a ? 0 : std::max(a, -0x1p31f));
    });
  } else if (c.to == kF32 && c.from == kF32 && c.to_integral && nearest) {
    d.Map([](float a) { return Canonical(std::nearbyint(a)); });
  } else if (c.to_integral || !nearest) {
    if (c.to != kTf32 || c.rounding != Rounding::kNearestAway) return false;
    d.Map([](float a) { return (a != a ? 0x7fffffff : ToLane(a) + 0x1000) & ~0x1fffu; });
  } else if (c.to == kF32 && (c.from == kS32 || c.from == kU32)) {
    c.from == kS32 ? DefineCast<float, int32_t>(d) : DefineCast<float, uint32_t>(d);
  } else if (c.to == kF64 && c.from == kF32) {
    DefineCast<double, float>(d);
  } else if (c.to == kF32 && c.from == kF64) {
    d.Map([](double a) { return Canonical(static_cast<float>(a)); });
  } else if (c.to == kF32 && c.from == kF16) {
    d.Map([](uint16_t a) { return Canonical(HalfToFloat(a)); });
  } else if (c.to == kF32 && c.from == kBf16) {
    d.Map([](uint16_t a) { return Canonical(BfloatToFloat(a)); });
  } else if (c.from == kF32 && c.to == kF16) {
    d.Map([](float a) { return FloatToHalf(a); });
  } else if (c.from == kF32 && c.to == kBf16) {
    d.Map([](float a) { return FloatToBfloat(a); });
  } else if (c.from == kF32 && c.to == Type{Type::kBfloat, 16, 2}) {
    d.Map([](float a, float b) { return uint32_t{FloatToBfloat(a)} << 16 | FloatToBfloat(b); });
  } else {
    return false;
  }
  return true;
}

void DefineCvt(Decoder& d) {
  Conversion c{.to = d.TakeType(),
               .from = d.TakeType(),
               .flush = d.Take("ftz"),
               .saturate = d.Take("sat"),
               .relu = d.Take("relu"),
               .finite = d.Take("satfinite")};
  const int integral = d.TakeOneOf({"rni", "rzi", "rmi", "rpi"});
  c.to_integral = integral >= 0;
  c.rounding = static_cast<Rounding>(
      c.to_integral ? integral : std::max(d.TakeOneOf({"rn", "rz", "rm", "rp", "rna"}), 0));
  if (c.to == kPred || c.from == kPred || c.from.count != 1 || (c.to.count != 1 && c.from != kF32))
    return d.Unsupported();
  if (c.to.is_integer() && c.from.is_float() && !c.to_integral)
    return d.Malformed("it needs an integer rounding");
  if (DefineCommon(d, c)) return;
  d.Result(c.to, Decoder::kOrWider);
  for (int i = 0; i < c.to.count; ++i) d.Source(c.from, Decoder::kOrWider);
  d.PerLane(
      [c](const LaneValues& v) { return c.to.count == 2 ? c(v[0]) << 16 | c(v[1]) : c(v[0]); });
}

void DefineCvta(Decoder& d) {
  const bool from_generic = d.Take("to");
  const Space space = d.TakeSpace();
  d.Require("u64");
  if (space == Space::kGeneric) return d.Unsupported();
  d.Result(kB64);
  d.Source(kB64);
  d.Constant(from_generic ? -WindowOf(space) : WindowOf(space), kB64);
  d.instruction().handler = Vectorised<MapLanes<std::plus<>, uint64_t, uint64_t, uint64_t>>();
}

}  // namespace

Definitions ConversionDefinitions() { return {{"cvt", DefineCvt}, {"cvta", DefineCvta}}; }

}  // namespace modelc::cuda::emulator
