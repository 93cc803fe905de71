// Blocks whose length only a run knows, as that of the last block of an open size.
//
// With a fixed size, an emitter has one copy of its code for the whole blocks and one for the last.
// With an open size it has a single copy, whose loops end where the block does. The functions here
// serve both, so that an emitter is written once.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_BLOCK_LENGTH_H_
#define MODELC_BACKENDS_CPU_CODEGEN_BLOCK_LENGTH_H_

#include <optional>

#include "compiler/codegen/index_emitter.h"

namespace modelc::cpu {

class BlockLength {
 public:
  using Body = llvm::function_ref<void(const Index& first, const BlockLength& length)>;

  explicit BlockLength(Size length) : most_(length) {}
  // `actual` is from 0 to `most`.
  BlockLength(int64_t most, Val actual) : most_(most), actual_(actual) {}
  // Of the block of at most `longest` that begins at `first`, among `size` elements.
  static BlockLength From(IndexEmitter& indices, const Index& first, Val size, int64_t longest);

  // Whether it is a constant of the code, and so is most().
  bool is_constant() const { return !actual_ && most_.is_fixed(); }
  Size most() const { return most_; }
  Val Emit(KernelBuilder& builder) const { return actual_ ? *actual_ : builder.Emit(most_); }

 private:
  Size most_;
  std::optional<Val> actual_;
};

// Emits `body` for the block of this number, among those of `longest` that cover `size`.
void InBlockOf(IndexEmitter& indices, Size size, int longest, const Index& block,
               BlockLength::Body body);

// Covers a block with shorter blocks of at most `longest`.
void ForBlocksIn(IndexEmitter& indices, const BlockLength& length, int longest,
                 BlockLength::Body body);

// Loops over the elements of a block.
Vals ForEachIn(IndexEmitter& indices, const BlockLength& length, const Vals& initial,
               IndexEmitter::Body body);
void ForEachIn(IndexEmitter& indices, const BlockLength& length,
               llvm::function_ref<void(const Index&)> body);

// Covers a block with *strips*, whose lengths are constants of the code. It takes as many of the
// first length as fit, then as many of the next, and so on. Each must divide the one before it, and
// elements remain unless the last is 1. A block of constant length instead gets strips of the first
// length, and one for all that remains.
Vals ForStripsIn(IndexEmitter& indices, const BlockLength& length, llvm::ArrayRef<int> strips,
                 const Vals& initial, IndexEmitter::BlockBody body);
void ForStripsIn(IndexEmitter& indices, const BlockLength& length, llvm::ArrayRef<int> strips,
                 IndexEmitter::PlainBlockBody body);

// Covers a block with vectors. The last is narrower if the length is constant, and else partial.
void ForVectorsIn(IndexEmitter& indices, const BlockLength& length, int lanes,
                  llvm::function_ref<void(const Index&)> body);

// Covers a block with the rows of register tiles, of at most `height`.
void ForTilesIn(IndexEmitter& indices, const BlockLength& length, int height,
                IndexEmitter::PlainBlockBody body);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_BLOCK_LENGTH_H_
