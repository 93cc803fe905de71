// A few queries of attention, which the emitters of it and of its gradient take past the keys.
//
// Everything is transposed, so that the queries lie in the lanes. Keys and values are then only
// broadcast, and need no packing, and a softmax never combines lanes. An *array* is on the stack,
// and has a column for each query. Lanes beyond the last query compute with zeros, and are never
// stored.
//
// Of an open number of queries, those after the last whole block make blocks of one vector. Only
// the run knows how many queries such a block has, and its further lanes repeat the last query.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_QUERY_BLOCK_H_
#define MODELC_BACKENDS_CPU_CODEGEN_QUERY_BLOCK_H_

#include "backends/cpu/codegen/block_length.h"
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
             PointRef member, const Index& first, const BlockLength& count);
  // Emits `body` for the blocks that cover the `tiling.queries` queries with this number.
  static void ForNumber(Kernel& kernel, const Attention& attention, const AttentionTiling& tiling,
                        PointRef member, const Index& number,
                        llvm::function_ref<void(const QueryBlock&)> body);

  const BlockLength& count() const { return count_; }
  // Whether each lane holds this query.
  Val LanesOfQuery(const Index& query) const;
  Val Zero() const { return builder_.Zero(DType::kF32, lanes_); }

  // The offsets of a row of an array.
  Index Row(const Index& row) const { return PartOfRow(row, 0, lanes_); }
  Index Element(const Index& row, const Index& query) const {
    return row * tiling_.queries + query;
  }
  void Clear(Pointer array, const BlockLength& rows) const;

  // The point of a matrix with a row for each query.
  Point PointOf(const Index& query, const Index& column) const {
    return attention_.OfQuery(member_, first_ + query, column);
  }
  // Of a matrix with a row for each query, and of one with a row for each key.
  Index QueryOffset(mlir::Value matrix, const Index& query, const Index& column) const;
  Index KeyOffset(mlir::Value matrix, const Index& key, const Index& column) const;
  Val LoadOfKey(mlir::Value matrix, const Index& key, const Index& column) const {
    return indices_.Load(kernel_.MemoryOf(matrix), KeyOffset(matrix, key, column));
  }

  // Transposes the queries' rows of an argument into an array.
  void TransposeIn(mlir::Value matrix, Pointer array) const;
  // Transposes `rows` rows of an array into a result, from its column `first` on, times `scale`.
  void TransposeOut(Pointer array, const BlockLength& rows, mlir::OpResult result,
                    const Index& first, std::optional<Val> scale = std::nullopt) const;

  // result[row] = finish(row, Σ over k of factor(row, k) · vectors[k])
  void MultiplyInto(Pointer result, const BlockLength& rows, const BlockLength& depth,
                    Pointer vectors, llvm::function_ref<Val(const Index&, const Index&)> factor,
                    llvm::function_ref<Val(const Index&, Val)> finish) const;
  // result[key] = matrix[first + key] · vectors, for `count` keys.
  void ScoreInto(Pointer result, mlir::Value matrix, const Index& first, const BlockLength& count,
                 Pointer vectors) const;

  // Between the lanes and a tensor with a value for each query.
  Val Evaluate(Elements& elements, mlir::Value tensor) const;
  void Store(mlir::OpResult result, Val values) const;
  // Fills the staged arrays for `count` keys from `first` on. It overwrites the array `spare`.
  void StageExtras(Elements& elements, const StagedArrays& staged, const Index& first,
                   const BlockLength& count, Pointer spare) const;
  // The extras of one of those keys.
  Vals Extras(Elements& elements, const StagedArrays& staged, const Index& first,
              const Index& key) const;

  // The first of the blocks of keys that any of the queries sees, and the end of them.
  std::pair<Val, Val> VisibleBlocks(Elements& elements) const;
  // Whether, with these largest scores, a key outside those blocks could still get a share.
  Val NeedsHiddenKeys(Val largest) const;

 private:
  Index PartOfRow(const Index& row, int query, int count) const {
    return Element(row, query) + indices_.Lane(count);
  }
  // The query that a lane holds.
  Index QueryIn(int lane) const;
  Val Widened(Val values) const;
  // Fills `width` rows of an array from what `load` gives for a query and a vector of columns.
  void Transpose(const BlockLength& width, Pointer array,
                 llvm::function_ref<Val(const Index&, const Index&)> load) const;

  // Cuts the matrix of the queries by `features` into squares that can be transposed in registers.
  // Visits each with its first query, its queries, its first feature and its features.
  void ForSquares(const BlockLength& features,
                  llvm::function_ref<void(int, int, const Index&, int)> visit) const;

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  const Attention& attention_;
  const AttentionTiling& tiling_;
  Point member_;
  Index first_;
  BlockLength count_;
  int filled_;     // The lanes that hold a query.
  int lanes_;      // Those, rounded up to whole vectors.
  Index queries_;  // In the filled lanes.
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_QUERY_BLOCK_H_
