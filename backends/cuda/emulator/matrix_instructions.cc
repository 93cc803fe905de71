// mma, ldmatrix and stmatrix.
//
// Every fragment register holds one block of 8 rows: lane l has row l / 4, and within it word l %
// 4, which is two 16-bit elements or one tf32. The rows of B's blocks are its columns. A's
// registers go down its 16 rows first and then along K, and B's go along K. Of the sums, registers
// 0 and 1 are the two elements of the upper block and 2 and 3 those of the lower.

#include <cmath>
#include <cstring>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"
#include "backends/cuda/emulator/tensor_core_sums.h"

namespace modelc::cuda::emulator {
namespace {

constexpr int kBlockRows = 8;
constexpr int kWordsInRow = 4;

// Element `index` of a word. The tensor cores ignore the low bits of a tf32.
template <Type::Kind kKind>
float ElementOf(uint32_t word, int index) {
  if (kKind == Type::kTf32) return std::bit_cast<float>(word & ~0x1fffu);
  return kKind == Type::kBfloat ? BfloatToFloat(word >> 16 * index)
                                : HalfToFloat(word >> 16 * index);
}

// The manual fixes neither the order nor the rounding of the sums. These are in order of K. Those
// of tf32 are truncated, and the others round to nearest.
template <Type::Kind kKind, int kBlocksInK>
[[gnu::always_inline]] inline bool MultiplyAccumulate(Warp& warp, const Instruction& instruction,
                                                      LaneMask) {
  constexpr int kPerWord = kKind == Type::kTf32 ? 1 : 2;
  const Slot* const a_slots = instruction.slots + 4;
  const Slot* const b_slots = a_slots + 2 * kBlocksInK;
  const Slot* const c_slots = b_slots + kBlocksInK;

  // Vectors are eight lanes, that is two rows of a block, so sums never leave their layout.
  EightFloats sums[4][kLanes / 8];
  for (int i = 0; i < 4; ++i) std::memcpy(sums[i], warp.Lanes(c_slots[i]), sizeof(Row));
  for (int block = 0; block < kBlocksInK; ++block) {
    float a[2][kPerWord][kLanes], b[kPerWord][kLanes];
    const uint32_t* upper = warp.Lanes(a_slots[2 * block]);
    const uint32_t* lower = warp.Lanes(a_slots[2 * block + 1]);
    const uint32_t* right = warp.Lanes(b_slots[block]);
    for (int index = 0; index < kPerWord; ++index) {
      for (int lane = 0; lane < kLanes; ++lane) {
        a[0][index][lane] = ElementOf<kKind>(upper[lane], index);
        a[1][index][lane] = ElementOf<kKind>(lower[lane], index);
        b[index][lane] = ElementOf<kKind>(right[lane], index);
      }
    }
    constexpr int kDepth = kWordsInRow * kPerWord;
    EightFloats columns[2][kDepth];  // The even ones and the odd ones.
    for (int k = 0; k < kDepth; ++k) {
      for (int i = 0; i < 8; ++i) {
        columns[0][k][i] = b[k % kPerWord][(2 * (i % 4)) * kWordsInRow + k / kPerWord];
        columns[1][k][i] = b[k % kPerWord][(2 * (i % 4) + 1) * kWordsInRow + k / kPerWord];
      }
    }
    for (int half = 0; half < 2; ++half) {
      for (int pair = 0; pair < kBlockRows / 2; ++pair) {
        EightFloats rows[kDepth];
        for (int k = 0; k < kDepth; ++k) {
          const float* words = &a[half][k % kPerWord][8 * pair + k / kPerWord];
          const float first = words[0], second = words[kWordsInRow];
          rows[k] = EightFloats{first, first, first, first, second, second, second, second};
        }
        for (int parity = 0; parity < 2; ++parity) {
          EightFloats& sum = sums[2 * half + parity][pair];
          if constexpr (kKind == Type::kTf32) {
            EightFloats products[kDepth];
            for (int k = 0; k < kDepth; ++k) products[k] = rows[k] * columns[parity][k];
            AddTruncating(sum, products);
          } else {
            for (int k = 0; k < kDepth; ++k)
              sum = __builtin_elementwise_fma(rows[k], columns[parity][k], sum);
          }
        }
      }
    }
  }
  for (int i = 0; i < 4; ++i) {
    float values[kLanes];
    std::memcpy(values, sums[i], sizeof(values));
    uint32_t* results = warp.Lanes(instruction.slots[i]);
    for (int lane = 0; lane < kLanes; ++lane) results[lane] = ToLane(Canonical(values[lane]));
  }
  ++warp.block->mma_instructions;
  return true;
}

template <Type::Kind kKind>
Handler Multiplier(int blocks_in_k) {
  return blocks_in_k == 1 ? Vectorised<MultiplyAccumulate<kKind, 1>>()
                          : Vectorised<MultiplyAccumulate<kKind, 2>>();
}

void DefineMma(Decoder& d) {
  for (const char* modifier : {"sync", "aligned", "row", "col"}) d.Require(modifier);
  const int shape = d.TakeOneOf({"m16n8k4", "m16n8k8", "m16n8k16"});
  const Type result = d.TakeType(), a = d.TakeType(), b = d.TakeType(), c = d.TakeType();
  const int blocks_in_k = a == kTf32 ? shape + 1 : shape;
  if (result != kF32 || c != kF32 || a != b || (a != kF16 && a != kBf16 && a != kTf32) ||
      blocks_in_k < 1 || blocks_in_k > 2) {
    return d.Unsupported("this shape with these types");
  }
  d.Results(kF32, 4);
  d.Sources(kB32, 2 * blocks_in_k);
  d.Sources(kB32, blocks_in_k);
  d.Sources(kF32, 4);
  d.instruction().control = Control::kWholeWarp;
  d.instruction().handler = a == kF16    ? Multiplier<Type::kFloat>(blocks_in_k)
                            : a == kBf16 ? Multiplier<Type::kBfloat>(blocks_in_k)
                                         : Multiplier<Type::kTf32>(blocks_in_k);
}

// Lanes 8i to 8i + 7 point at the rows of block i.
template <bool kTranspose>
[[gnu::always_inline]] inline bool LoadMatrices(Warp& warp, const Instruction& instruction,
                                                LaneMask) {
  const int blocks = instruction.results;
  MemoryAccess access(Access::kMatrixRead, instruction.space,
                      LowBits(kAllLanes, kBlockRows * blocks), instruction.size);
  CountExecution(warp, instruction);
  ReadAddresses(warp, instruction, blocks, instruction.offsets[0], access);
  AssumeShared(access);
  if (!Locate(warp, instruction, access)) return false;
  for (int block = 0; block < blocks; ++block) {
    uint16_t stored[kBlockRows][kBlockRows], loaded[kBlockRows][kBlockRows];
    for (int row = 0; row < kBlockRows; ++row) {
      std::memcpy(stored[row], access.pointers[kBlockRows * block + row], sizeof(stored[row]));
    }
    for (int i = 0; i < kBlockRows * kBlockRows; ++i)
      loaded[i / kBlockRows][i % kBlockRows] = stored[i % kBlockRows][i / kBlockRows];
    std::memcpy(warp.Lanes(instruction.slots[block]), kTranspose ? loaded : stored, sizeof(Row));
  }
  return true;
}

// The same the other way. The mode is whether it transposes.
bool StoreMatrices(Warp& warp, const Instruction& instruction, LaneMask) {
  const int blocks = instruction.slot_count - 1;
  MemoryAccess access(Access::kMatrixWrite, instruction.space,
                      LowBits(kAllLanes, kBlockRows * blocks), instruction.size);
  CountExecution(warp, instruction);
  ReadAddresses(warp, instruction, 0, instruction.offsets[0], access);
  AssumeShared(access);
  if (!Locate(warp, instruction, access)) return false;
  for (int block = 0; block < blocks; ++block) {
    uint16_t held[kBlockRows][kBlockRows];
    std::memcpy(held, warp.Lanes(instruction.slots[1 + block]), sizeof(held));
    for (int row = 0; row < kBlockRows; ++row) {
      uint16_t stored[kBlockRows];
      for (int i = 0; i < kBlockRows; ++i)
        stored[i] = instruction.mode ? held[i][row] : held[row][i];
      std::memcpy(access.pointers[kBlockRows * block + row], stored, sizeof(stored));
    }
  }
  return true;
}

// Takes what ldmatrix and stmatrix share, and gives the number of blocks.
int TakeMatrixAccess(Decoder& d) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "b16"}) d.Require(modifier);
  const int count = d.TakeOneOf({"x1", "x2", "x4"});
  const Space space = d.TakeSpace();
  if (count < 0 || (space != Space::kShared && space != Space::kGeneric)) d.Unsupported();
  d.AccessesMemory(space, kCellSize);
  d.instruction().control = Control::kWholeWarp;
  return count < 0 ? 1 : 1 << count;
}

void DefineLdmatrix(Decoder& d) {
  d.Results(kB32, TakeMatrixAccess(d));
  d.Address(d.instruction().space);
  d.instruction().handler =
      d.Take("trans") ? Vectorised<LoadMatrices<true>>() : Vectorised<LoadMatrices<false>>();
}

void DefineStmatrix(Decoder& d) {
  const int blocks = TakeMatrixAccess(d);
  d.Address(d.instruction().space);
  d.Sources(kB32, blocks);
  d.instruction().mode = d.Take("trans");
  d.instruction().handler = StoreMatrices;
}

}  // namespace

Definitions MatrixDefinitions() {
  return {{"ldmatrix", DefineLdmatrix}, {"mma", DefineMma}, {"stmatrix", DefineStmatrix}};
}

}  // namespace modelc::cuda::emulator
