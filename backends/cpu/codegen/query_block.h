// A few queries of attention, which the emitters of it and of its gradient take past the keys.
//
// Everything is transposed, so that the queries lie in the lanes. Keys and values are then only
// broadcast, and need no packing, and a softmax never combines lanes. An *array* is on the stack,
// and has a column for each query. Lanes beyond the last query compute with zeros, and are never
// stored.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_QUERY_BLOCK_H_
#define MODELC_BACKENDS_CPU_CODEGEN_QUERY_BLOCK_H_

#include "backends/cpu/codegen/kernel.h"
#include "compiler/indexing/attention.h"

namespace modelc::cpu {

// The array of each of StagedExtras.
using StagedArrays = llvm::SmallDenseMap<mlir::Value, Pointer>;
StagedArrays AllocateStagedArrays(KernelBuilder& builder, const Attention& attention,
                                  const AttentionTiling& tiling);

class QueryBlock {
 public:
  // `count` queries from `first` on, in one `member` of the batch.
  QueryBlock(Kernel& kernel, const Attention& attention, const AttentionTiling& tiling,
             PointRef member, const Index& first, int count);

  int count() const { return count_; }
  Val Zero() const { return builder_.Zero(DType::kF32, lanes_); }

  // The offsets of a row of an array.
  Index Row(const Index& row) const { return PartOfRow(row, 0, lanes_); }
  void Clear(Pointer array, int64_t rows) const;

  // Of a matrix with a row for each query, and of one with a row for each key.
  Index QueryOffset(mlir::Value matrix, const Index& query, const Index& column) const;
  Index KeyOffset(mlir::Value matrix, const Index& key, const Index& column) const;
  Val LoadOfKey(mlir::Value matrix, const Index& key, const Index& column) const {
    return indices_.Load(kernel_.MemoryOf(matrix), KeyOffset(matrix, key, column));
  }

  // Transposes the queries' rows of an argument into an array.
  void TransposeIn(mlir::Value matrix, Pointer array) const;
  // Transposes `rows` rows of an array into a result, from its column `first` on, times `scale`.
  void TransposeOut(Pointer array, int64_t rows, mlir::OpResult result, const Index& first,
                    std::optional<Val> scale = std::nullopt) const;

  // result[row] = finish(row, Σ over k of factor(row, k) · vectors[k])
  void MultiplyInto(Pointer result, int64_t rows, int64_t depth, Pointer vectors,
                    llvm::function_ref<Val(const Index&, const Index&)> factor,
                    llvm::function_ref<Val(const Index&, Val)> finish) const;
  // result[key] = matrix[first + key] · vectors, for `count` keys.
  void ScoreInto(Pointer result, mlir::Value matrix, const Index& first, int count,
                 Pointer vectors) const;

  // Between the lanes and a tensor with a value for each query.
  Val Evaluate(Elements& elements, mlir::Value tensor) const;
  void Store(mlir::OpResult result, Val values) const;
  // Fills the staged arrays for `count` keys from `first` on. It overwrites the array `spare`.
  void StageExtras(Elements& elements, const StagedArrays& staged, const Index& first, int count,
                   Pointer spare) const;
  // The extras of one of those keys.
  Vals Extras(Elements& elements, const StagedArrays& staged, const Index& first,
              const Index& key) const;

  // The first of the blocks of keys that any of the queries sees, and the end of them.
  std::pair<Val, Val> VisibleBlocks(Elements& elements) const;
  // Whether, with these largest scores, a key outside those blocks could still get a share.
  Val NeedsHiddenKeys(Val largest) const;

 private:
  Index PartOfRow(const Index& row, int query, int count) const {
    return row * tiling_.queries + query + indices_.Lane(count);
  }
  Val Widened(Val values) const;
  // Fills `width` rows of an array from what `load` gives for a query and a vector of columns.
  void Transpose(int64_t width, Pointer array,
                 llvm::function_ref<Val(int, const Index&)> load) const;

  // Cuts the matrix of the queries by `features` into squares that can be transposed in registers.
  // Visits each with its first query, its queries, its first feature and its features.
  void ForSquares(int64_t features,
                  llvm::function_ref<void(int, int, const Index&, int)> visit) const;

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  const Attention& attention_;
  const AttentionTiling& tiling_;
  Point member_;
  Index first_;
  int count_;
  int lanes_;  // The count, rounded up to whole vectors.
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_QUERY_BLOCK_H_
