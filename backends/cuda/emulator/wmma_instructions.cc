// wmma.load, wmma.mma and wmma.store.
//
// The manual does not say which lane holds what. Here the elements are dealt to the lanes in
// row-major order, and dealt again if the fragment has room for more.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/cuda/emulator/floats.h"
#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"

namespace modelc::cuda::emulator {
namespace {

struct Shape {
  int m, n, k;
};
constexpr Shape kShapes[] = {{16, 16, 16}, {8, 32, 16}, {32, 8, 16}, {16, 16, 8}};
constexpr Type kTypes[] = {kF16, kBf16, kTf32, kF32};
constexpr int kMatrixAlignment = 32, kStrideAlignment = 16;

enum Matrix { kA, kB, kC };

// An instruction's mode.
struct Form {
  uint32_t shape : 2, matrix : 2, by_column : 1, input_type : 2, sum_type : 2, result_type : 2,
      unused : 21;
};

struct Fragment {
  Fragment(Form form, int matrix, int type_index)
      : type(kTypes[type_index]),
        rows(matrix == kB ? kShapes[form.shape].k : kShapes[form.shape].m),
        columns(matrix == kA ? kShapes[form.shape].k : kShapes[form.shape].n),
        registers(type == kF16 && matrix != kC ? 8 : rows * columns * type.bits / (32 * kLanes)) {}

  int per_register() const { return 32 / type.bits; }
  int per_lane() const { return registers * per_register(); }
  int Element(int lane, int i) const { return (i * kLanes + lane) % (rows * columns); }

  uint32_t Get(const Warp& warp, const Slot* slots, int lane, int i) const {
    return LowBits(warp.Lanes(slots[i / per_register()])[lane] >> (i % per_register() * type.bits),
                   type.bits);
  }
  // In increasing order of `i`.
  void Set(const Warp& warp, const Slot* slots, int lane, int i, uint32_t bits) const {
    uint32_t& word = warp.Lanes(slots[i / per_register()])[lane];
    word = i % per_register() == 0 ? bits : word | bits << 16;
  }

  std::vector<float> Gather(const Warp& warp, const Slot* slots) const {
    std::vector<float> values(rows * columns);
    for (int i = 0; i < rows * columns; ++i)
      values[i] = Widen(Get(warp, slots, i % kLanes, i / kLanes), type);
    return values;
  }

  Type type;
  int rows, columns, registers;
};

template <bool kStore>
bool Transfer(Warp& warp, const Instruction& instruction, LaneMask) {
  const Form form = std::bit_cast<Form>(instruction.mode);
  const Fragment fragment(form, form.matrix, form.input_type);
  const Slot* const slots = instruction.slots + (kStore ? 1 : 0);

  const uint64_t base = warp.Get(instruction, instruction.results, 0) + instruction.offsets[0];
  const uint64_t size = instruction.size,
                 stride = size * warp.Lanes(instruction.slots[instruction.slot_count - 1])[0];
  if (base % kMatrixAlignment != 0 || stride % kStrideAlignment != 0) {
    return warp.Fail(
        instruction, 0,
        "misaligned: the matrix must be at a multiple of 32 bytes, and its stride one of 16");
  }
  CountExecution(warp, instruction);
  for (int i = 0; i < fragment.per_lane(); ++i) {
    MemoryAccess access(kStore ? Access::kWrite : Access::kMatrixRead, instruction.space, kAllLanes,
                        size);
    for (int lane = 0; lane < kLanes; ++lane) {
      const int row = fragment.Element(lane, i) / fragment.columns,
                column = fragment.Element(lane, i) % fragment.columns;
      access.addresses[lane] =
          base + (form.by_column ? column * stride + row * size : row * stride + column * size);
    }
    if (!Locate(warp, instruction, access)) return false;
    for (int lane = 0; lane < kLanes; ++lane) {
      uint32_t bits = kStore ? fragment.Get(warp, slots, lane, i) : 0;
      if (kStore) {
        std::memcpy(access.pointers[lane], &bits, size);
      } else {
        std::memcpy(&bits, access.pointers[lane], size);
        fragment.Set(warp, slots, lane, i, bits);
      }
    }
  }
  return true;
}

bool Multiply(Warp& warp, const Instruction& instruction, LaneMask) {
  const Form form = std::bit_cast<Form>(instruction.mode);
  const Fragment result(form, kC, form.result_type), a(form, kA, form.input_type),
      b(form, kB, form.input_type), c(form, kC, form.sum_type);
  const Slot* sources = instruction.slots + result.registers;
  const std::vector<float> left = a.Gather(warp, sources),
                           right = b.Gather(warp, sources + a.registers),
                           sums = c.Gather(warp, sources + a.registers + b.registers);
  for (int i = 0; i < c.rows * c.columns; ++i) {
    float sum = sums[i];
    for (int k = 0; k < a.columns; ++k)
      sum =
          std::fma(left[i / c.columns * a.columns + k], right[k * b.columns + i % c.columns], sum);
    result.Set(warp, instruction.slots, i % kLanes, i / kLanes, Narrow(sum, result.type));
  }
  ++warp.block->mma_instructions;
  return true;
}

int TakeTypeIndex(Decoder& d) {
  const Type* found = std::ranges::find(kTypes, d.TakeType());
  if (found != std::end(kTypes)) return found - kTypes;
  d.Unsupported("this type here");
  return 0;
}

void DefineMultiply(Decoder& d, Form& form) {
  d.TakeOneOf({"row", "col"});  // The loads have seen to both layouts.
  form.result_type = TakeTypeIndex(d);
  if (d.PeekType() == kBf16 || d.PeekType() == kTf32) {
    form.input_type = TakeTypeIndex(d);
    if (TakeTypeIndex(d) != form.input_type) d.Unsupported();
  }
  form.sum_type = TakeTypeIndex(d);
  d.Results(kB32, Fragment(form, kC, form.result_type).registers);
  d.Sources(kB32, Fragment(form, kA, form.input_type).registers);
  d.Sources(kB32, Fragment(form, kB, form.input_type).registers);
  d.Sources(kB32, Fragment(form, kC, form.sum_type).registers);
  d.instruction().handler = Multiply;
}

void DefineTransfer(Decoder& d, Form& form, bool store) {
  const int matrix = d.TakeOneOf({"a", "b", "c", "d"});
  if (matrix < 0 || store != (matrix == 3)) return d.Unsupported();
  form.matrix = std::min<int>(matrix, kC);
  form.input_type = TakeTypeIndex(d);
  const Fragment fragment(form, form.matrix, form.input_type);
  const Space space = d.TakeSpace();
  if (space != Space::kGeneric && space != Space::kGlobal && space != Space::kShared)
    return d.Unsupported();
  d.AccessesMemory(space, fragment.type.bits / 8);
  if (!store) d.Results(kB32, fragment.registers);
  d.Address(space);
  if (store) d.Sources(kB32, fragment.registers);
  if (d.HasOperand()) {
    d.Source(kB32);
  } else {
    d.Constant(form.by_column ? fragment.rows : fragment.columns);
  }
  d.instruction().handler = store ? Transfer<true> : Transfer<false>;
}

void DefineWmma(Decoder& d) {
  d.Require("sync");
  d.Require("aligned");
  const int action = d.TakeOneOf({"load", "store", "mma"}), layout = d.TakeOneOf({"row", "col"});
  const int shape = d.TakeOneOf({"m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8"});
  if (action < 0 || layout < 0 || shape < 0) return d.Unsupported();
  Form form{.shape = static_cast<uint32_t>(shape), .by_column = layout == 1};
  action == 2 ? DefineMultiply(d, form) : DefineTransfer(d, form, action == 1);
  d.instruction().mode = std::bit_cast<uint32_t>(form);
  d.instruction().control = Control::kWholeWarp;
}

}  // namespace

Definitions WmmaDefinitions() { return {{"wmma", DefineWmma}}; }

}  // namespace modelc::cuda::emulator
