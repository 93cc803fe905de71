// The instructions of a warp group: wgmma, for f16, bf16 and tf32 with f32 sums, and setmaxnreg.
//
// Each of a group's four warps has 16 of the 64 rows, in the layout of mma's fragments, and works
// alone here. It computes at once, but holds its operands until it waits: see shared_memory.h and
// product_registers.h.

#include <algorithm>
#include <cstring>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"
#include "backends/cuda/emulator/tensor_core_sums.h"
#include "backends/cuda/emulator/tensor_view.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

// The depth is two cells of any type.
constexpr int kWarpRows = 16, kMostDepth = 16, kMostColumns = 256;

struct Mode {
  bool a_in_registers, a_transposed, b_transposed, unused;
};

template <Type::Kind kKind>
using Element = std::conditional_t<kKind == Type::kTf32, uint32_t, uint16_t>;

// The tensor cores ignore the low bits of a tf32.
template <Type::Kind kKind>
float ToFloat(Element<kKind> bits) {
  if (kKind == Type::kTf32) return std::bit_cast<float>(bits & ~0x1fffu);
  return kKind == Type::kBfloat ? BfloatToFloat(bits) : HalfToFloat(bits);
}

// How a descriptor lays a matrix out. It has groups of 8 rows of `width` bytes.
struct MatrixLayout {
  explicit MatrixLayout(uint64_t descriptor)
      : start((descriptor & 0x3fff) * kCellSize),
        leading((descriptor >> 16 & 0x3fff) * kCellSize),
        stride((descriptor >> 32 & 0x3fff) * kCellSize),
        width(descriptor >> 62 == 0 ? kCellSize : 256 >> (descriptor >> 62)) {}

  // Where each row holds one line. `half` is 0 or 1, for the two cells of the depth.
  uint64_t CellOfLine(uint32_t line, uint32_t half) const {
    const uint32_t along = half * (width == kCellSize ? leading : kCellSize);
    return Swizzled(start + line / 8 * stride + line % 8 * width + along, width);
  }

  // Transposed, each row holds 16-bit elements of one depth.
  uint64_t CellOfDepth(uint32_t line, uint32_t depth) const {
    const bool plain = width == kCellSize;
    const uint32_t byte = 2 * line;
    return Swizzled(start + (byte >> std::countr_zero(width)) * (plain ? stride : leading) +
                        (byte & (width - 1)) + depth / 8 * (plain ? leading : stride) +
                        depth % 8 * width,
                    width);
  }

  uint32_t start, leading, stride, width;
};

// Fills matrix[depth][line - first] for `count` lines, which is a multiple of 8.
template <Type::Kind kKind>
[[gnu::always_inline]] inline bool ReadMatrix(Warp& warp, const Instruction& instruction,
                                              int operand, bool transposed, int first, int count,
                                              float (*matrix)[kMostColumns]) {
  constexpr int kChunk = kCellSize / sizeof(Element<kKind>);
  const uint64_t* descriptors = warp.Lanes<uint64_t>(instruction.slots[operand]);
  const uint64_t descriptor = descriptors[0];
  if (std::count(descriptors, descriptors + kLanes, descriptor) != kLanes)
    return warp.Fail(instruction, 0, "the lanes have different descriptors");
  if (descriptor >> 46 & 0xffff)
    return warp.Fail(instruction, 0, "a descriptor with a base offset is not emulated");
  warp.group.Trace(instruction, descriptor);
  const MatrixLayout layout(descriptor);
  for (int block = 0; block < count; block += kWarpRows) {
    auto line_of = [&](int lane) { return block + (transposed ? lane / 16 * kChunk : lane % 16); };
    auto depth_of = [&](int lane) { return transposed ? lane % 16 : lane / 16 * kChunk; };
    const LaneMask lanes = count - block >= kWarpRows ? kAllLanes : transposed ? 0xffff : 0xff00ff;
    MemoryAccess access(Access::kGroupRead, Space::kShared, lanes, kCellSize);
    for (int lane = 0; lane < kLanes; ++lane) {
      access.addresses[lane] = transposed ? layout.CellOfDepth(first + line_of(lane), lane % 16)
                                          : layout.CellOfLine(first + line_of(lane), lane / 16);
    }
    if (!Locate(warp, instruction, access)) return false;
    for (const int lane : LanesOf{lanes}) {
      Element<kKind> chunk[kChunk];
      std::memcpy(chunk, access.pointers[lane], sizeof(chunk));
      for (int i = 0; i < kChunk; ++i) {
        matrix[depth_of(lane) + (transposed ? 0 : i)][line_of(lane) + (transposed ? i : 0)] =
            ToFloat<kKind>(chunk[i]);
      }
    }
  }
  return true;
}

// Adds one block of the depth of tf32 matrices to the sums of a row.
[[gnu::always_inline]] inline void AddBlock(const float (*a)[kMostColumns], int row,
                                            const float (*b)[kMostColumns], int columns,
                                            float* sums) {
  for (int column = 0; column < columns; column += 8) {
    EightFloats sum, products[kTf32Block];
    std::memcpy(&sum, sums + column, sizeof(sum));
    for (int k = 0; k < kTf32Block; ++k) {
      std::memcpy(&products[k], b[k] + column, sizeof(sum));
      products[k] *= a[k][row];
    }
    AddTruncating(sum, products);
    std::memcpy(sums + column, &sum, sizeof(sum));
  }
}

// The slots are the new sums, the old ones, `a`, `b` and whether to add.
template <Type::Kind kKind>
[[gnu::always_inline]] inline bool Multiply(Warp& warp, const Instruction& instruction, LaneMask) {
  constexpr int kChunk = kCellSize / sizeof(Element<kKind>), kDepth = 2 * kChunk;
  const Mode mode = std::bit_cast<Mode>(instruction.mode);
  const int registers = instruction.results, columns = 2 * registers;
  const int b_operand = 2 * registers + (mode.a_in_registers ? 4 : 1);
  float a[kMostDepth][kMostColumns], b[kMostDepth][kMostColumns], sums[kWarpRows][kMostColumns];
  CountExecution(warp, instruction);
  for (int word = 0; mode.a_in_registers && word < 4; ++word) {
    Element<kKind> block[8 * kChunk];
    std::memcpy(block, warp.Lanes(instruction.slots[2 * registers + word]), sizeof(block));
    for (int i = 0; i < 8 * kChunk; ++i)
      a[word / 2 * kChunk + i % kChunk][word % 2 * 8 + i / kChunk] = ToFloat<kKind>(block[i]);
  }
  if ((!mode.a_in_registers &&
       !ReadMatrix<kKind>(warp, instruction, 2 * registers, mode.a_transposed,
                          warp.index % kGroupWarps * kWarpRows, kWarpRows, a)) ||
      !ReadMatrix<kKind>(warp, instruction, b_operand, mode.b_transposed, 0, columns, b)) {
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
    if constexpr (kKind == Type::kTf32) {
      for (int k = 0; k < kDepth; k += kTf32Block) AddBlock(a + k, row, b + k, columns, sums[row]);
    } else {
      for (int k = 0; k < kDepth; ++k) {
        for (int column = 0; column < columns; ++column)
          sums[row][column] = __builtin_fmaf(a[k][row], b[k][column], sums[row][column]);
      }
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
  GroupState& group = warp.group;
  if (group.committed - group.completed > instruction.mode)
    group.completed = group.committed - instruction.mode;
  auto read = group.reads.begin();
  for (; read != group.reads.end() && read->group < group.completed; ++read)
    warp.block->shared.CompleteRead(read->source);
  group.reads.erase(group.reads.begin(), read);
  return true;
}

// Takes a shape of this depth, and gives its columns, or 0.
int TakeColumns(Decoder& d, int depth) {
  for (int columns = 8; columns <= kMostColumns; columns += 8) {
    if (d.Take(Format("m64n%dk%d", columns, depth))) return columns;
  }
  return 0;
}

void DefineProduct(Decoder& d) {
  const Type result = d.TakeType(), a = d.TakeType(), b = d.TakeType();
  const int columns = TakeColumns(d, a == kTf32 ? 8 : 16);
  if (columns == 0 || result != kF32 || a != b || (a != kF16 && a != kBf16 && a != kTf32))
    return d.Unsupported("this shape with these types");
  d.AccessesMemory(Space::kShared, kCellSize);
  d.Updated(kF32, columns / 2);
  Mode mode{.a_in_registers = d.Peek().terms.size() > 1};
  mode.a_in_registers ? d.Sources(kB32, 4) : d.Source(kB64);
  d.Source(kB64);
  d.Source(kPred);
  if (d.Integer() != 1 || d.Integer() != 1) return d.Unsupported("a negated operand");
  if (a != kTf32) {
    mode.a_transposed = !mode.a_in_registers && d.Integer() != 0;
    mode.b_transposed = d.Integer() != 0;
  }
  d.annotation().role =
      mode.a_in_registers ? Annotation::kProductOfRegisters : Annotation::kProduct;
  d.instruction().mode = std::bit_cast<uint32_t>(mode);
  d.instruction().handler = a == kF16    ? Vectorised<Multiply<Type::kFloat>>()
                            : a == kBf16 ? Vectorised<Multiply<Type::kBfloat>>()
                                         : Vectorised<Multiply<Type::kTf32>>();
}

void TakeAligned(Decoder& d) {
  for (const char* modifier : {"sync", "aligned"}) d.Require(modifier);
  d.instruction().control = Control::kWholeWarp;
}

void DefineWgmma(Decoder& d) {
  TakeAligned(d);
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
    ++(instruction.mode == 0 ? warp.group.fences : warp.group.committed);
    return true;
  };
}

// Whether every warp of the group has been heard from since its previous setmaxnreg.
bool FollowsLastLimitChange(const Warp& warp) {
  const size_t count = warp.group.limit_changes.size();
  const Warp* first = warp.block->warps + warp.index / kGroupWarps * kGroupWarps;
  return count == 0 || std::all_of(first, first + kGroupWarps, [&](const Warp& other) {
           const std::vector<Event>& changes = other.group.limit_changes;
           return changes.size() >= count &&
                  warp.block->shared.ordering().Precedes(changes[count - 1], warp.index, 0);
         });
}

// The mode is the new limit. A warp that wants more waits until others have given as many up.
template <bool kRaises>
bool ChangeRegisterLimit(Warp& warp, const Instruction& instruction, LaneMask) {
  Block& block = *warp.block;
  GroupState& group = warp.group;
  const int64_t more = int64_t{instruction.mode} - group.register_limit;
  if (group.register_limit == 0)
    return warp.Fail(instruction, 0, "the kernel needs .maxnreg, or .maxntid and .minnctapersm");
  if (warp.index >= block.warp_count / kGroupWarps * kGroupWarps)
    return warp.Fail(instruction, 0, "it needs all four warps of the warp group");
  if (kRaises ? more < 0 : more > 0)
    return warp.Fail(instruction, 0, Format("the thread has %d registers", group.register_limit));
  if (!FollowsLastLimitChange(warp))
    return warp.Fail(instruction, 0, "the warp group has not met since its last setmaxnreg");
  if (more > block.spare_registers) {
    warp.poll = {&instruction};
    warp.polled = true;
    return true;
  }
  ++block.progress;
  block.spare_registers -= more;
  group.register_limit = instruction.mode;
  group.limit_changes.push_back(block.shared.ordering().Mark(warp.index, 0));
  group.Trace(instruction);
  return true;
}

void DefineSetmaxnreg(Decoder& d) {
  TakeAligned(d);
  d.Require("u32");
  const int direction = d.TakeOneOf({"dec", "inc"});
  if (direction < 0) return d.Unsupported();
  const uint64_t limit = d.Integer();
  if (limit < 24 || limit > 256 || limit % 8 != 0)
    return d.Malformed("the count must be a multiple of 8 from 24 to 256");
  d.instruction().mode = limit;
  d.instruction().handler = direction == 0 ? ChangeRegisterLimit<false> : ChangeRegisterLimit<true>;
}

}  // namespace

Definitions WgmmaDefinitions() {
  return {{"setmaxnreg", DefineSetmaxnreg}, {"wgmma", DefineWgmma}};
}

}  // namespace modelc::cuda::emulator
