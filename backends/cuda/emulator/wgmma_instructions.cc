// wgmma, for f16 and bf16 with f32 sums and the swizzle of 128 bytes.
//
// Each of a group's four warps has 16 of the 64 rows, in the layout of mma's fragments, and works
// alone here. It computes at once, but counts as reading shared memory again when it waits.

#include <algorithm>
#include <cstring>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"

namespace modelc::cuda::emulator {
namespace {

constexpr int kWarpRows = 16, kDepth = 16, kMostColumns = 256;
constexpr int kChunk = kCellSize / sizeof(uint16_t);  // Elements.

struct Mode {
  bool is_bfloat, a_in_registers, a_transposed, b_transposed;
};

float ToFloat(uint16_t bits, Mode mode) {
  return mode.is_bfloat ? BfloatToFloat(bits) : HalfToFloat(bits);
}

// Of the chunk that starts at this line and depth.
uint64_t AddressOf(uint64_t descriptor, bool transposed, int line, int depth) {
  auto field = [&](int shift) { return (descriptor >> shift & 0x3fff) * kCellSize; };
  const uint64_t start = field(0), leading = field(16), stride = field(32);
  const uint64_t plain = start + (transposed ? line / 64 * leading + line % 64 * 2 +
                                                   depth / 8 * stride + depth % 8 * 128
                                             : line / 8 * stride + line % 8 * 128 + depth * 2);
  return plain ^ (plain >> 7 & 7) << 4;
}

// Fills matrix[depth][line - first] for `count` lines, which is a multiple of 16.
[[gnu::always_inline]] inline bool ReadMatrix(Warp& warp, const Instruction& instruction,
                                              int operand, bool transposed, int first, int count,
                                              float (*matrix)[kMostColumns]) {
  const uint64_t* descriptors = warp.Lanes<uint64_t>(instruction.slots[operand]);
  const uint64_t descriptor = descriptors[0];
  if (std::count(descriptors, descriptors + kLanes, descriptor) != kLanes)
    return warp.Fail(instruction, 0, "the lanes have different descriptors");
  if (descriptor >> 46 != 1 << 16)
    return warp.Fail(instruction, 0, "only the swizzle of 128 bytes, with no offset, is emulated");
  const Mode mode = std::bit_cast<Mode>(instruction.mode);
  for (int block = 0; block < count; block += kWarpRows) {
    auto line_of = [&](int lane) { return block + (transposed ? lane / 16 * kChunk : lane % 16); };
    auto depth_of = [&](int lane) { return transposed ? lane % 16 : lane / 16 * kChunk; };
    MemoryAccess access(Access::kGroupRead, Space::kShared, kAllLanes, kCellSize);
    for (int lane = 0; lane < kLanes; ++lane) {
      access.addresses[lane] =
          AddressOf(descriptor, transposed, first + line_of(lane), depth_of(lane));
    }
    if (!Locate(warp, instruction, access)) return false;
    for (int lane = 0; lane < kLanes; ++lane) {
      uint16_t chunk[kChunk];
      std::memcpy(chunk, access.pointers[lane], sizeof(chunk));
      for (int i = 0; i < kChunk; ++i) {
        matrix[depth_of(lane) + (transposed ? 0 : i)][line_of(lane) + (transposed ? i : 0)] =
            ToFloat(chunk[i], mode);
      }
    }
  }
  return true;
}

// The slots are the new sums, the old ones, `a`, `b` and whether to add.
[[gnu::always_inline]] inline bool Multiply(Warp& warp, const Instruction& instruction, LaneMask) {
  const Mode mode = std::bit_cast<Mode>(instruction.mode);
  const int registers = instruction.results, columns = 2 * registers;
  const int b_operand = 2 * registers + (mode.a_in_registers ? 4 : 1);
  float a[kDepth][kMostColumns], b[kDepth][kMostColumns], sums[kWarpRows][kMostColumns];
  CountExecution(warp, instruction);
  for (int word = 0; mode.a_in_registers && word < 4; ++word) {
    const uint32_t* pairs = warp.Lanes(instruction.slots[2 * registers + word]);
    for (int i = 0; i < 2 * kLanes; ++i)
      a[word / 2 * 8 + i % 8][word % 2 * 8 + i / 8] = ToFloat(pairs[i / 2] >> i % 2 * 16, mode);
  }
  if ((!mode.a_in_registers && !ReadMatrix(warp, instruction, 2 * registers, mode.a_transposed,
                                           warp.index % 4 * kWarpRows, kWarpRows, a)) ||
      !ReadMatrix(warp, instruction, b_operand, mode.b_transposed, 0, columns, b)) {
    return false;
  }
  auto sum_of = [&](int number, int lane) -> float& {
    return sums[number / 2 % 2 * 8 + lane / 4][number / 4 * 8 + lane % 4 * 2 + number % 2];
  };
  const bool adds = warp.Lanes(instruction.slots[b_operand + 1])[0] != 0;
  for (int number = 0; number < registers; ++number) {
    const uint32_t* old = warp.Lanes(instruction.slots[registers + number]);
    for (int lane = 0; lane < kLanes; ++lane)
      sum_of(number, lane) = adds ? std::bit_cast<float>(old[lane]) : 0;
  }
  for (int row = 0; row < kWarpRows; ++row) {
    for (int k = 0; k < kDepth; ++k) {
      for (int column = 0; column < columns; ++column)
        sums[row][column] = __builtin_fmaf(a[k][row], b[k][column], sums[row][column]);
    }
  }
  for (int number = 0; number < registers; ++number) {
    uint32_t* results = warp.Lanes(instruction.slots[number]);
    for (int lane = 0; lane < kLanes; ++lane)
      results[lane] = ToLane(Canonical(sum_of(number, lane)));
  }
  ++warp.block->mma_instructions;
  return true;
}

// The mode is how many of the latest groups may stay in flight.
bool WaitForProducts(Warp& warp, const Instruction& instruction, LaneMask) {
  std::vector<GroupRead>& reads = warp.group_reads;
  const auto done = std::ranges::find_if(reads, [&](const GroupRead& read) {
    return warp.committed_products - read.group <= instruction.mode;
  });
  for (auto read = reads.begin(); read != done; ++read) {
    if (const std::optional<Hazard> hazard = warp.block->shared.Read(read->source))
      return warp.Fail(instruction, hazard->lane, "what wgmma reads: " + hazard->description);
  }
  reads.erase(reads.begin(), done);
  return true;
}

void DefineProduct(Decoder& d) {
  const int shape = d.TakeOneOf({"m64n64k16", "m64n128k16", "m64n192k16", "m64n256k16"});
  const Type result = d.TakeType(), a = d.TakeType(), b = d.TakeType();
  if (shape < 0 || result != kF32 || a != b || (a != kF16 && a != kBf16))
    return d.Unsupported("this shape with these types");
  d.AccessesMemory(Space::kShared, kCellSize);
  d.Updated(kF32, 32 * (shape + 1));
  Mode mode{.is_bfloat = a == kBf16, .a_in_registers = d.Peek().terms.size() > 1};
  mode.a_in_registers ? d.Sources(kB32, 4) : d.Source(kB64);
  d.Source(kB64);
  d.Source(kPred);
  if (d.Integer() != 1 || d.Integer() != 1) return d.Unsupported("a negated operand");
  mode.a_transposed = !mode.a_in_registers && d.Integer() != 0;
  mode.b_transposed = d.Integer() != 0;
  d.instruction().mode = std::bit_cast<uint32_t>(mode);
  d.instruction().handler = Vectorised<Multiply>();
}

void DefineWgmma(Decoder& d) {
  for (const char* modifier : {"sync", "aligned"}) d.Require(modifier);
  d.instruction().control = Control::kWholeWarp;
  if (d.Take("mma_async")) return DefineProduct(d);
  if (d.Take("wait_group")) {
    d.instruction().mode = d.Integer();
    d.instruction().handler = WaitForProducts;
    return;
  }
  const int kind = d.TakeOneOf({"fence", "commit_group"});
  if (kind < 0) return d.Unsupported();
  d.instruction().mode = kind;
  d.instruction().handler = [](Warp& warp, const Instruction& instruction, LaneMask) {
    warp.committed_products += instruction.mode;
    return true;
  };
}

}  // namespace

Definitions WgmmaDefinitions() { return {{"wgmma", DefineWgmma}}; }

}  // namespace modelc::cuda::emulator
