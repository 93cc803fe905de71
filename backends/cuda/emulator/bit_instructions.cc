// Moves, logic, shifts and bit fields.

#include <algorithm>
#include <bit>

#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

template <typename Whole, int kParts>
[[gnu::always_inline]] inline bool Unpack(Warp& warp, const Instruction& instruction,
                                          LaneMask active) {
  Whole whole[kLanes];
  std::memcpy(whole, warp.Lanes<Whole>(instruction.slots[kParts]), sizeof(whole));
  for (int part = 0; part < kParts; ++part) {
    uint32_t values[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      values[lane] = whole[lane] >> (part * instruction.mode);
    Commit(warp, instruction.slots[part], values, active);
  }
  return true;
}

template <typename Whole, int kParts>
[[gnu::always_inline]] inline bool Pack(Warp& warp, const Instruction& instruction,
                                        LaneMask active) {
  Whole whole[kLanes] = {};
  const uint32_t mask = LowBits(~0u, instruction.mode);
  for (int part = 0; part < kParts; ++part) {
    const uint32_t* values = warp.Lanes(instruction.slots[1 + part]);
    for (int lane = 0; lane < kLanes; ++lane)
      whole[lane] |= Whole{values[lane] & mask} << (part * instruction.mode);
  }
  Commit(warp, instruction.slots[0], whole, active);
  return true;
}

template <typename Whole, int kParts>
Handler Repacker(bool unpack) {
  return unpack ? Vectorised<Unpack<Whole, kParts>>() : Vectorised<Pack<Whole, kParts>>();
}

void DefineMov(Decoder& d) {
  const Type type = d.TakeType();
  const size_t results = d.Peek().terms.size(), sources = d.Peek(1).terms.size();
  const int parts = results * sources;
  if (parts == 1) {
    if (d.RegisterBits(1) != 0) d.annotation().role = Annotation::kCopy;
    if (type == kPred) return d.Map([](bool a) { return a; });
    if (type == kF32) return d.Map([](float a) { return a; });
    if (type == kF64) return d.Map([](double a) { return a; });
    return WithBits(d, type, [&]<typename T>(T) { d.Map([](T a) { return a; }); });
  }
  if ((parts != 2 && parts != 4) || (results > 1 && sources > 1) || type.width() < 8 * parts)
    return d.Unsupported();
  d.Results({Type::kBits, type.width() / static_cast<int>(results)}, results);
  d.Sources({Type::kBits, type.width() / static_cast<int>(sources)}, sources);
  d.instruction().mode = type.width() / parts;
  const bool unpack = results > 1;
  if (type.width() == 64) {
    d.instruction().handler =
        parts == 2 ? Repacker<uint64_t, 2>(unpack) : Repacker<uint64_t, 4>(unpack);
  } else {
    d.instruction().handler =
        parts == 2 ? Repacker<uint32_t, 2>(unpack) : Repacker<uint32_t, 4>(unpack);
  }
}

template <typename Operation>
void DefineLogic(Decoder& d) {
  const Type type = d.TakeType();
  if (type == kPred) return d.Map([](bool a, bool b) -> bool { return Operation()(a, b); });
  WithBits(d, type, [&]<typename T>(T) { d.Map([](T a, T b) -> T { return Operation()(a, b); }); });
}

void DefineNot(Decoder& d) {
  const Type type = d.TakeType();
  if (type == kPred) return d.Map([](bool a) { return !a; });
  WithBits(d, type, [&]<typename T>(T) { d.Map([](T a) -> T { return ~a; }); });
}

void DefineCnot(Decoder& d) {
  WithBits(d, d.TakeType(), [&]<typename T>(T) { d.Map([](T a) -> T { return a == 0; }); });
}

void DefineLop3(Decoder& d) {
  d.Require("b32");
  d.Map([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row) {
      result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    }
    return result;
  });
}

void DefineShl(Decoder& d) {
  WithBits(d, d.TakeType(), [&]<typename T>(T) {
    d.Map([](T a, uint32_t by) -> T { return by < 8 * sizeof(T) ? Lane<T>{a} << by : 0; });
  });
}

void DefineShr(Decoder& d) {
  WithInteger(d, d.TakeType(), [&]<typename T>(T) {
    d.Map([](T a, uint32_t by) -> T {
      constexpr uint32_t kLast = 8 * sizeof(T) - 1;
      if (std::is_signed_v<T>) return a >> (by < kLast ? by : kLast);
      return by <= kLast ? a >> by : 0;
    });
  });
}

void DefineShf(Decoder& d) {
  const int direction = d.TakeOneOf({"l", "r"}), overflow = d.TakeOneOf({"wrap", "clamp"});
  d.Require("b32");
  if (direction < 0 || overflow < 0) return d.Unsupported();
  d.Map(
      [](uint32_t low, uint32_t high, uint32_t by, uint32_t mode) -> uint32_t {
        by = mode & 1 ? std::min(by, 32u) : by % 32;
        return (uint64_t{high} << 32 | low) >> (mode & 2 ? by : 32 - by);
      },
      2 * direction + overflow);
}

void DefinePrmt(Decoder& d) {
  d.Require("b32");
  d.Map([](uint32_t a, uint32_t b, uint32_t selectors) {
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i) {
      const uint32_t selector = selectors >> 4 * i;
      const uint32_t byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
      result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
  });
}

void DefineBfe(Decoder& d) {
  WithInteger(d, d.TakeType(), [&]<typename T>(T) {
    d.Map([](T a, uint32_t position, uint32_t length) -> T {
      constexpr uint32_t kBits = 8 * sizeof(T);
      position %= 256;
      length %= 256;
      if (length == 0 || (position >= kBits && !std::is_signed_v<T>)) return 0;
      const uint32_t above = kBits - std::min(position + length, kBits);
      return static_cast<T>(ToLane(a) << above) >> std::min(above + position, kBits - 1);
    });
  });
}

void DefineBfi(Decoder& d) {
  WithBits(d, d.TakeType(), [&]<typename T>(T) {
    d.Map([](T field, T base, uint32_t position, uint32_t length) -> T {
      position %= 256;
      if (position >= 8 * sizeof(T)) return base;
      const T mask = LowBits(~uint64_t{0}, length % 256) << position;
      return (base & ~mask) | (field << position & mask);
    });
  });
}

void DefinePopc(Decoder& d) {
  WithBits(d, d.TakeType(),
           [&]<typename T>(T) { d.Map([](T a) -> uint32_t { return std::popcount(a); }); });
}

void DefineClz(Decoder& d) {
  WithBits(d, d.TakeType(),
           [&]<typename T>(T) { d.Map([](T a) -> uint32_t { return std::countl_zero(a); }); });
}

void DefineBrev(Decoder& d) {
  const Type type = d.TakeType();
  d.Result(type);
  d.Source(type);
  d.PerLane(
      [=](const LaneValues& v) { return __builtin_bitreverse64(v[0]) >> (64 - type.width()); });
}

void DefineBfind(Decoder& d) {
  const bool shift_amount = d.Take("shiftamt");
  const Type type = d.TakeType();
  d.Result(kB32);
  d.Source(type);
  d.PerLane([=](const LaneValues& v) -> uint32_t {
    const __int128 value = Extend(v[0], type);
    const int position = 63 - std::countl_zero<uint64_t>(value < 0 ? ~value : value);
    return shift_amount && position >= 0 ? type.bits - 1 - position : position;
  });
}

}  // namespace

Definitions BitDefinitions() {
  return {
      {"and", DefineLogic<std::bit_and<>>},
      {"bfe", DefineBfe},
      {"bfi", DefineBfi},
      {"bfind", DefineBfind},
      {"brev", DefineBrev},
      {"clz", DefineClz},
      {"cnot", DefineCnot},
      {"lop3", DefineLop3},
      {"mov", DefineMov},
      {"not", DefineNot},
      {"or", DefineLogic<std::bit_or<>>},
      {"popc", DefinePopc},
      {"prmt", DefinePrmt},
      {"shf", DefineShf},
      {"shl", DefineShl},
      {"shr", DefineShr},
      {"xor", DefineLogic<std::bit_xor<>>},
  };
}

}  // namespace modelc::cuda::emulator
