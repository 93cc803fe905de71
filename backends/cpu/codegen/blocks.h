// Loops over blocks, and the transposition of a block, for the emitters that keep tiles in
// registers.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_BLOCKS_H_
#define MODELC_BACKENDS_CPU_CODEGEN_BLOCKS_H_

#include "compiler/codegen/index_emitter.h"

namespace modelc::cpu {

inline constexpr int kCacheLineBytes = 64;
// A square of 8 needs 24 shuffles. One of 16 would need twice the registers for little gain.
inline constexpr int kSquare = 8;

// Each length is a constant of the code, so the body is emitted once for each.
using BlockBody = llvm::function_ref<Vals(const Index& first, int length, const Vals& carried)>;
using PlainBlockBody = llvm::function_ref<void(const Index& first, int length)>;

// Covers 0 to size - 1 with blocks of `length`, and a shorter one for what is left.
Vals ForBlocks(IndexEmitter& indices, int64_t size, int length, const Vals& initial,
               BlockBody body);
void ForBlocks(IndexEmitter& indices, int64_t size, int length, PlainBlockBody body);

// The same with as few blocks, whose lengths differ by at most one.
void ForEvenBlocks(IndexEmitter& indices, int64_t size, int longest, PlainBlockBody body);

// Emits `body` for the block of this number, among those that ForBlocks would visit.
void InBlock(IndexEmitter& indices, int64_t size, int length, const Index& block,
             PlainBlockBody body);

// The columns of up to kSquare rows of up to kSquare lanes.
Vals Transposed(Vals rows);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_BLOCKS_H_
