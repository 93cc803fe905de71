#include "backends/cpu/codegen/query_block.h"

#include "backends/cpu/codegen/blocks.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"

namespace modelc::cpu {
namespace {

// How many steps of a product's sum make one trip of its loop.
constexpr int kUnroll = 4;

}  // namespace

StagedArrays AllocateStagedArrays(KernelBuilder& builder, const Attention& attention,
                                  const AttentionTiling& tiling) {
  StagedArrays arrays;
  for (mlir::Value extra : StagedExtras(attention))
    arrays[extra] = builder.Scratch(DType::kF32, int64_t{tiling.keys} * tiling.queries);
  return arrays;
}

QueryBlock::QueryBlock(Kernel& kernel, const Attention& attention, const AttentionTiling& tiling,
                       PointRef member, const Index& first, int count)
    : kernel_(kernel),
      builder_(kernel.builder()),
      indices_(kernel.indices()),
      attention_(attention),
      tiling_(tiling),
      member_(member),
      first_(first),
      count_(count),
      lanes_(std::min<int>(llvm::alignTo(count, kernel.cpu().LoopLanes(sizeof(float))),
                           tiling.queries)) {}

void QueryBlock::Clear(Pointer array, int64_t rows) const {
  indices_.For(rows, [&](const Index& row) { indices_.Store(array, Row(row), Zero()); });
}

Index QueryBlock::QueryOffset(mlir::Value matrix, const Index& query, const Index& column) const {
  return OffsetOf({matrix, attention_.OfQuery(member_, first_ + query, column)});
}

Index QueryBlock::KeyOffset(mlir::Value matrix, const Index& key, const Index& column) const {
  return OffsetOf({matrix, Attention::OfKey(member_, key, column)});
}

void QueryBlock::ForSquares(int64_t features,
                            llvm::function_ref<void(int, int, const Index&, int)> visit) const {
  indices_.ForBlocks(features, kSquare, [&](const Index& feature, int length) {
    for (int query = 0; query < count_; query += kSquare)
      visit(query, std::min(kSquare, count_ - query), feature, length);
  });
}

void QueryBlock::Transpose(int64_t width, Pointer array,
                           llvm::function_ref<Val(int, const Index&)> load) const {
  if (lanes_ > count_) Clear(array, width);
  ForSquares(width, [&](int query, int count, const Index& feature, int features) {
    const Vals rows = llvm::map_to_vector<2>(llvm::seq(query, query + count), [&](int row) {
      return load(row, feature + indices_.Lane(features));
    });
    for (auto [k, column] : llvm::enumerate(Transposed(rows)))
      indices_.Store(array, PartOfRow(feature + k, query, count), column);
  });
}

void QueryBlock::TransposeIn(mlir::Value matrix, Pointer array) const {
  Transpose(graph::ShapeOf(matrix).back(), array, [&](int query, const Index& columns) {
    return indices_.Load(kernel_.MemoryOf(matrix), QueryOffset(matrix, query, columns));
  });
}

void QueryBlock::TransposeOut(Pointer array, int64_t rows, mlir::OpResult result,
                              const Index& first, std::optional<Val> scale) const {
  ForSquares(rows, [&](int query, int count, const Index& feature, int features) {
    const Vals columns = llvm::map_to_vector<2>(llvm::seq(features), [&](int k) {
      const Val column = indices_.Load(array, PartOfRow(feature + k, query, count));
      return scale ? column * LanesOf(*scale, query, count) : column;
    });
    for (auto [row, values] : llvm::enumerate(Transposed(columns))) {
      indices_.Store(kernel_.results()[result.getResultNumber()],
                     QueryOffset(result, query + row, first + feature + indices_.Lane(features)),
                     Convert(values, DTypeOf(result)));
    }
  });
}

void QueryBlock::MultiplyInto(Pointer result, int64_t rows, int64_t depth, Pointer vectors,
                              llvm::function_ref<Val(const Index&, const Index&)> factor,
                              llvm::function_ref<Val(const Index&, Val)> finish) const {
  ForEvenBlocks(indices_, rows, tiling_.rows, [&](const Index& top, int height) {
    auto add = [&](const Index& first, int steps, Vals sums) {
      for (int k = 0; k < steps; ++k) {
        const Val vector = indices_.Load(vectors, Row(first + k));
        for (auto [row, sum] : llvm::enumerate(sums))
          sum = Fma(factor(top + row, first + k), vector, sum);
      }
      return sums;
    };
    const Vals zeros(height, Zero());
    for (auto [row, sum] : llvm::enumerate(indices_.ForBlocks(depth, kUnroll, zeros, add)))
      indices_.Store(result, Row(top + row), finish(top + row, sum));
  });
}

void QueryBlock::ScoreInto(Pointer result, mlir::Value matrix, const Index& first, int count,
                           Pointer vectors) const {
  MultiplyInto(
      result, count, graph::ShapeOf(matrix).back(), vectors,
      [&](const Index& key, const Index& k) { return LoadOfKey(matrix, first + key, k); },
      [](const Index&, Val product) { return product; });
}

Val QueryBlock::Widened(Val values) const {
  return values.lanes() == 1 ? values : Extend(values, lanes_, builder_.Zero(values.dtype));
}

Val QueryBlock::Evaluate(Elements& elements, mlir::Value tensor) const {
  const Point point = attention_.OfQuery(member_, first_ + indices_.Lane(count_));
  return Splat(Widened(elements.Evaluate(tensor, point)), lanes_);
}

void QueryBlock::Store(mlir::OpResult result, Val values) const {
  indices_.Store(kernel_.results()[result.getResultNumber()],
                 OffsetOf({result, attention_.OfQuery(member_, first_ + indices_.Lane(count_))}),
                 LanesOf(values, 0, count_));
}

void QueryBlock::StageExtras(Elements& elements, const StagedArrays& staged, const Index& first,
                             int count, Pointer spare) const {
  for (mlir::Value extra : StagedExtras(attention_)) {
    indices_.For(count_, [&](const Index& query) {
      indices_.ForVectors(count, kernel_.cpu().LoopLanes(sizeof(float)), [&](const Index& keys) {
        const Val values =
            elements.Evaluate(extra, attention_.OfQuery(member_, first_ + query, first + keys));
        indices_.Store(spare, query * count + keys, Convert(values, DType::kF32));
      });
    });
    Transpose(count, staged.at(extra), [&](int query, const Index& keys) {
      return indices_.Load(spare, keys + int64_t{query} * count);
    });
  }
}

Vals QueryBlock::Extras(Elements& elements, const StagedArrays& staged, const Index& first,
                        const Index& key) const {
  const Point point = attention_.OfQuery(member_, first_ + indices_.Lane(count_), first + key);
  return llvm::map_to_vector<2>(attention_.extras, [&](mlir::Value extra) {
    const auto array = staged.find(extra);
    return array == staged.end() ? Widened(elements.Evaluate(extra, point))
                                 : Convert(indices_.Load(array->second, Row(key)), DTypeOf(extra));
  });
}

std::pair<Val, Val> QueryBlock::VisibleBlocks(Elements& elements) const {
  const Vals all = {builder_.Integer(0), builder_.Integer(attention_.key_count)};
  Vals range = all;
  if (attention_.hidden_score) {
    range = indices_.For(count_, {all[1], all[0]}, [&](const Index& query, const Vals& so_far) {
      const Vals own =
          elements.EvaluateAll(attention_.visible, attention_.OfQuery(member_, first_ + query), 1);
      return Vals{Min(so_far[0], Cast(own[0], DType::kI64)),
                  Max(so_far[1], Cast(own[1], DType::kI64))};
    });
    // Queries that see nothing take all the keys. The range is kept within those, too.
    const Val is_empty = range[0] >= range[1];
    range = {Select(is_empty, all[0], Max(range[0], all[0])),
             Select(is_empty, all[1], Min(range[1], all[1]))};
  }
  return {range[0] / tiling_.keys, (range[1] + (tiling_.keys - 1)) / tiling_.keys};
}

Val QueryBlock::NeedsHiddenKeys(Val largest) const {
  return Any(~(LanesOf(largest, 0, count_) > attention_.SettlingScore()));
}

}  // namespace modelc::cpu
