#include "backends/cpu/codegen/block_length.h"

#include <numeric>

#include "backends/cpu/codegen/blocks.h"
#include "dialects/assertion.h"

namespace modelc::cpu {

BlockLength BlockLength::From(IndexEmitter& indices, const Index& first, Val size,
                              int64_t longest) {
  return {longest, Min(size - indices.Emit(first), longest)};
}

void InBlockOf(IndexEmitter& indices, Size size, int longest, const Index& block,
               BlockLength::Body body) {
  if (size.is_fixed()) {
    return InBlock(indices, size.fixed(), longest, block,
                   [&](const Index& first, int length) { body(first, BlockLength(length)); });
  }
  const Index first = block * longest;
  if (size.IsMultipleOf(longest)) return body(first, BlockLength(longest));
  body(first, BlockLength::From(indices, first, indices.builder().Emit(size), longest));
}

void ForBlocksIn(IndexEmitter& indices, const BlockLength& length, int longest,
                 BlockLength::Body body) {
  if (length.is_constant()) {
    return indices.ForBlocks(length.most(), longest,
                             [&](const Index& first, int own) { body(first, BlockLength(own)); });
  }
  if (SurelyAtMost(length.most(), longest)) return body(0, length);
  const Val size = length.Emit(indices.builder());
  indices.For(size.Like(0), (size + (longest - 1)) / longest, CeilDiv(length.most(), longest),
              [&](const Index& block) {
                body(block * longest, BlockLength::From(indices, block * longest, size, longest));
              });
}

Vals ForEachIn(IndexEmitter& indices, const BlockLength& length, const Vals& initial,
               IndexEmitter::Body body) {
  if (length.is_constant()) return indices.For(length.most(), initial, body);
  const Val size = length.Emit(indices.builder());
  return indices.For(size.Like(0), size, length.most(), initial, body);
}

void ForEachIn(IndexEmitter& indices, const BlockLength& length,
               llvm::function_ref<void(const Index&)> body) {
  ForEachIn(indices, length, {}, [&](const Index& index, const Vals& none) {
    body(index);
    return none;
  });
}

Vals ForStripsIn(IndexEmitter& indices, const BlockLength& length, llvm::ArrayRef<int> strips,
                 const Vals& initial, IndexEmitter::BlockBody body) {
  if (length.is_constant()) return indices.ForBlocks(length.most(), strips[0], initial, body);
  const Val size = length.Emit(indices.builder());
  // The size is never negative, and LLVM divides it faster if it knows so.
  auto how_many = [&](int strip) {
    return Bitcast(Bitcast(size, DType::kU64) / strip, DType::kI64);
  };
  Vals carried = initial;
  int before = 0;
  for (const int strip : strips) {
    MODELC_ASSERT(before % strip == 0 && "each length divides the one before it");
    if (strip == before || SurelyLess(length.most(), strip)) continue;
    const Val begin = before == 0 ? size.Like(0) : how_many(before) * (before / strip);
    carried = indices.For(begin, how_many(strip), length.most() / strip, carried,
                          [&](const Index& number, const Vals& values) {
                            return body(number * strip, strip, values);
                          });
    before = strip;
  }
  return carried;
}

void ForStripsIn(IndexEmitter& indices, const BlockLength& length, llvm::ArrayRef<int> strips,
                 IndexEmitter::PlainBlockBody body) {
  ForStripsIn(indices, length, strips, {}, [&](const Index& first, int own, const Vals& none) {
    body(first, own);
    return none;
  });
}

void ForVectorsIn(IndexEmitter& indices, const BlockLength& length, int lanes,
                  llvm::function_ref<void(const Index&)> body) {
  if (length.is_constant()) return indices.ForVectors(length.most(), lanes, body);
  indices.CoverWithVectors(length.Emit(indices.builder()), length.most(), lanes, body);
}

void ForTilesIn(IndexEmitter& indices, const BlockLength& length, int height,
                IndexEmitter::PlainBlockBody body) {
  // A tile of fewer rows takes no less time, since it waits for its FMAs.
  constexpr int kLowTile = 4;
  if (length.is_constant()) return ForEvenBlocks(indices, length.most().fixed(), height, body);
  ForStripsIn(indices, length, {height, std::gcd(height, kLowTile), 1}, body);
}

}  // namespace modelc::cpu
