// Comparisons and selections.

#include <cmath>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

// A comparison is the set of relations that satisfy it.
enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
uint32_t Relate(T a, T b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

uint32_t TakeComparison(Decoder& d) {
  // In the order of their sets, from 1.
  int index = d.TakeOneOf(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (index >= 0) return index + 1;
  index = d.TakeOneOf({"lo", "ls", "hi", "hs"});
  if (index < 0) d.Unsupported("this comparison");
  return (index < 2 ? kLess : kGreater) | (index % 2 ? kEqual : 0u);
}

// What set and setp have in common.
struct Comparison {
  enum Combination { kAlone = -1, kAnd, kOr, kXor };

  explicit Comparison(Decoder& d)
      : accepted(TakeComparison(d)),
        combination(d.TakeOneOf({"and", "or", "xor"})),
        flush(d.Take("ftz")),
        type(d.TakeType()) {}

  void TakeSources(Decoder& d) {
    d.Source(type);
    d.Source(type);
    if (combination != kAlone) negated = d.NegatableSource();
  }

  bool Holds(const LaneValues& v, int element) const {
    const uint64_t a = v[0] >> element * type.bits, b = v[1] >> element * type.bits;
    if (!type.is_float()) return accepted & Relate(Extend(a, type), Extend(b, type));
    const auto value = [&](uint64_t bits) {
      return Widen(flush ? FlushSubnormal(bits, type) : bits, type);
    };
    return accepted & Relate(value(a), value(b));
  }

  bool Combine(bool holds, const LaneValues& v) const {
    const bool other = (v[2] != 0) != negated;
    return combination == kAnd  ? holds && other
           : combination == kOr ? holds || other
                                : holds != other;
  }

  uint32_t accepted;
  int combination;
  bool flush;
  Type type;
  bool negated = false;
};

void DefineSetp(Decoder& d) {
  Comparison c(d);
  if (c.combination == Comparison::kAlone && !c.flush && d.Peek().form != Operand::kPair) {
    const auto define = [&]<typename T>(T) {
      d.Map([](T a, T b, uint32_t accepted) { return (accepted & Relate(a, b)) != 0; }, c.accepted);
    };
    if (c.type == kF32) return define(float{});
    if (c.type == kF64) return define(double{});
    if (c.type.is_integer()) return WithInteger(d, c.type, define);
  }
  d.ResultAndPredicate(kPred);
  c.TakeSources(d);
  d.PerLane(
      [c](const LaneValues& v) {
        const bool first = c.Holds(v, 0), second = c.type.count == 2 ? c.Holds(v, 1) : !first;
        return c.Combine(first, v) + 2 * c.Combine(second, v);
      },
      1);
}

void DefineSet(Decoder& d) {
  const Type result = d.TakeType();
  Comparison c(d);
  d.Result(result);
  c.TakeSources(d);
  const int bits = result.width() / c.type.count;
  const uint64_t truth = result.is_float() ? Narrow(1, result) : LowBits(~uint64_t{0}, bits);
  d.PerLane([=](const LaneValues& v) {
    uint64_t value = 0;
    for (int i = 0; i < c.type.count; ++i)
      value |= c.Combine(c.Holds(v, i), v) ? truth << i * bits : 0;
    return value;
  });
}

void DefineSelp(Decoder& d) {
  const Type type = d.TakeType();
  const auto define = [&]<typename T>(T) {
    d.Map([](T a, T b, bool first) { return first ? a : b; });
  };
  if (type == kF32) return define(float{});
  if (type == kF64) return define(double{});
  WithBits(d, type, define);
}

void DefineSlct(Decoder& d) {
  const bool flush = d.Take("ftz");
  const Type type = d.TakeType(), selector = d.TakeType();
  d.Result(type);
  d.Source(type);
  d.Source(type);
  d.Source(selector);
  d.PerLane([=](const LaneValues& v) {
    if (!selector.is_float()) return Extend(v[2], selector) >= 0 ? v[0] : v[1];
    return Widen(flush ? FlushSubnormal(v[2], selector) : v[2], selector) >= 0 ? v[0] : v[1];
  });
}

void DefineTestp(Decoder& d) {
  const int test =
      d.TakeOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.TakeType();
  if (test < 0 || (type != kF32 && type != kF64)) return d.Unsupported();
  d.Result(kPred);
  d.Source(type);
  d.PerLane([=](const LaneValues& v) {
    const double value = Widen(v[0], type);
    const bool subnormal = FlushSubnormal(v[0], type) != v[0];
    // Zero counts as normal here.
    const bool results[] = {std::isfinite(value),
                            std::isinf(value),
                            !std::isnan(value),
                            std::isnan(value),
                            std::isfinite(value) && !subnormal,
                            subnormal};
    return results[test];
  });
}

}  // namespace

Definitions ComparisonDefinitions() {
  return {
      {"selp", DefineSelp}, {"set", DefineSet},     {"setp", DefineSetp},
      {"slct", DefineSlct}, {"testp", DefineTestp},
  };
}

}  // namespace modelc::cuda::emulator
