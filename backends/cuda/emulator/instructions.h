// The instruction set, by family.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_INSTRUCTIONS_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_INSTRUCTIONS_H_

#include "backends/cuda/emulator/decoder.h"

namespace modelc::cuda::emulator {

const Definitions& AllDefinitions();

Definitions BitDefinitions();
Definitions BulkCopyDefinitions();
Definitions ComparisonDefinitions();
Definitions ControlDefinitions();
Definitions ConversionDefinitions();
Definitions FloatDefinitions();
Definitions IntegerDefinitions();
Definitions MatrixDefinitions();
Definitions MbarrierDefinitions();
Definitions MemoryDefinitions();
Definitions AtomicDefinitions();
Definitions WarpDefinitions();
Definitions WgmmaDefinitions();
Definitions WmmaDefinitions();

// The rest of cp.async.bulk, and of cp.async.mbarrier.
void DefineBulkCopy(Decoder& decoder);
void DefineCopyArrival(Decoder& decoder);

// The mbarrier at a shared address, for a lane that may use it. Null after reporting a fault.
Mbarrier* MbarrierAt(Warp& warp, const Instruction& instruction, int lane, uint64_t address);

// Reports a misuse, if there is one, and then returns false.
inline bool Allow(const Warp& warp, const Instruction& instruction, int lane,
                  const Misuse& misuse) {
  return !misuse || warp.Fail(instruction, lane, *misuse);
}

// Calls `define` with a value of the unsigned C++ type as wide as `type`.
template <typename Define>
void WithBits(Decoder& decoder, Type type, Define define) {
  if (type.width() == 16) return define(uint16_t{});
  if (type.width() == 32) return define(uint32_t{});
  if (type.width() == 64) return define(uint64_t{});
  decoder.Unsupported("this type here");
}

// The same for an integer type, with its sign.
template <typename Define>
void WithInteger(Decoder& decoder, Type type, Define define) {
  if (!type.is_integer() || type.count != 1) return decoder.Unsupported("this type here");
  WithBits(decoder, type, [&]<typename T>(T) {
    type.kind == Type::kSigned ? define(std::make_signed_t<T>{}) : define(T{});
  });
}

inline uint64_t LowBits(uint64_t value, int bits) {
  return bits >= 64 ? value : value & ((uint64_t{1} << bits) - 1);
}

// The value of one element of an integer type.
inline __int128 Extend(uint64_t bits, Type type) {
  if (type.kind != Type::kSigned) return LowBits(bits, type.bits);
  return static_cast<int64_t>(bits << (64 - type.bits)) >> (64 - type.bits);
}

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_INSTRUCTIONS_H_
