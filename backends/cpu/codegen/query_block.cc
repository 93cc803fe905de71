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
                       PointRef member, const Index& first, const BlockLength& count)
    : kernel_(kernel),
      builder_(kernel.builder()),
      indices_(kernel.indices()),
      attention_(attention),
      tiling_(tiling),
      member_(member),
      first_(first),
      count_(count),
      filled_(count.most().fixed()),
      lanes_(std::min<int>(llvm::alignTo(filled_, kernel.cpu().LoopLanes(sizeof(float))),
                           tiling.queries)),
      queries_(count.is_constant() ? indices_.Lane(filled_)
                                   : indices_.PartialLanes(count.Emit(builder_), filled_)) {}

void QueryBlock::ForNumber(Kernel& kernel, const Attention& attention,
                           const AttentionTiling& tiling, PointRef member, const Index& number,
                           llvm::function_ref<void(const QueryBlock&)> body) {
  IndexEmitter& indices = kernel.indices();
  auto visit = [&](const Index& first, const BlockLength& count) {
    body(QueryBlock(kernel, attention, tiling, member, first, count));
  };
  auto cover = [&](const Index& first, const BlockLength& count) {
    if (count.is_constant()) return visit(first, count);
    const int lanes = kernel.cpu().LoopLanes(sizeof(float));
    auto by_vectors = [&] {
      ForBlocksIn(indices, count, lanes,
                  [&](const Index& at, const BlockLength& own) { visit(first + at, own); });
    };
    if (SurelyLess(attention.query_count, tiling.queries)) return by_vectors();
    kernel.builder().When(
        Equal(count.Emit(kernel.builder()), tiling.queries),
        [&] { visit(first, BlockLength(tiling.queries)); }, by_vectors);
  };
  InBlockOf(indices, attention.query_count, tiling.queries, number, cover);
}

Val QueryBlock::LanesOfQuery(const Index& query) const {
  return Equal(indices_.Emit(queries_, DType::kI32), indices_.Emit(query, DType::kI32));
}

Index QueryBlock::QueryIn(int lane) const {
  if (count_.is_constant()) return lane;
  return indices_.Bind(Min(count_.Emit(builder_) - 1, lane), lane + 1);
}

void QueryBlock::Clear(Pointer array, const BlockLength& rows) const {
  ForEachIn(indices_, rows, [&](const Index& row) { indices_.Store(array, Row(row), Zero()); });
}

Index QueryBlock::QueryOffset(mlir::Value matrix, const Index& query, const Index& column) const {
  return OffsetOf({matrix, PointOf(query, column)});
}

Index QueryBlock::KeyOffset(mlir::Value matrix, const Index& key, const Index& column) const {
  return OffsetOf({matrix, Attention::OfKey(member_, key, column)});
}

void QueryBlock::ForSquares(const BlockLength& features,
                            llvm::function_ref<void(int, int, const Index&, int)> visit) const {
  ForStripsIn(indices_, features, {kSquare, 1}, [&](const Index& feature, int length) {
    for (int query = 0; query < filled_; query += kSquare)
      visit(query, std::min(kSquare, filled_ - query), feature, length);
  });
}

void QueryBlock::Transpose(const BlockLength& width, Pointer array,
                           llvm::function_ref<Val(const Index&, const Index&)> load) const {
  if (lanes_ > filled_) Clear(array, width);
  ForSquares(width, [&](int query, int count, const Index& feature, int features) {
    const Vals rows = llvm::map_to_vector<2>(llvm::seq(query, query + count), [&](int row) {
      return load(QueryIn(row), feature + indices_.Lane(features));
    });
    for (auto [k, column] : llvm::enumerate(Transposed(rows)))
      indices_.Store(array, PartOfRow(feature + k, query, count), column);
  });
}

void QueryBlock::TransposeIn(mlir::Value matrix, Pointer array) const {
  Transpose(BlockLength(graph::SizesOf(matrix).back()), array,
            [&](const Index& query, const Index& columns) {
              return indices_.Load(kernel_.MemoryOf(matrix), QueryOffset(matrix, query, columns));
            });
}

void QueryBlock::TransposeOut(Pointer array, const BlockLength& rows, mlir::OpResult result,
                              const Index& first, std::optional<Val> scale) const {
  ForSquares(rows, [&](int query, int count, const Index& feature, int features) {
    const Vals columns = llvm::map_to_vector<2>(llvm::seq(features), [&](int k) {
      const Val column = indices_.Load(array, PartOfRow(feature + k, query, count));
      return scale ? column * LanesOf(*scale, query, count) : column;
    });
    for (auto [row, values] : llvm::enumerate(Transposed(columns))) {
      indices_.Store(
          kernel_.results()[result.getResultNumber()],
          QueryOffset(result, QueryIn(query + row), first + feature + indices_.Lane(features)),
          Convert(values, DTypeOf(result)));
    }
  });
}

void QueryBlock::MultiplyInto(Pointer result, const BlockLength& rows, const BlockLength& depth,
                              Pointer vectors,
                              llvm::function_ref<Val(const Index&, const Index&)> factor,
                              llvm::function_ref<Val(const Index&, Val)> finish) const {
  ForTilesIn(indices_, rows, tiling_.rows, [&](const Index& top, int height) {
    auto add = [&](const Index& first, int steps, Vals sums) {
      for (int k = 0; k < steps; ++k) {
        const Val vector = indices_.Load(vectors, Row(first + k));
        for (auto [row, sum] : llvm::enumerate(sums))
          sum = Fma(factor(top + row, first + k), vector, sum);
      }
      return sums;
    };
    const Vals zeros(height, Zero());
    for (auto [row, sum] : llvm::enumerate(ForStripsIn(indices_, depth, {kUnroll, 1}, zeros, add)))
      indices_.Store(result, Row(top + row), finish(top + row, sum));
  });
}

void QueryBlock::ScoreInto(Pointer result, mlir::Value matrix, const Index& first,
                           const BlockLength& count, Pointer vectors) const {
  MultiplyInto(
      result, count, BlockLength(graph::SizesOf(matrix).back()), vectors,
      [&](const Index& key, const Index& k) { return LoadOfKey(matrix, first + key, k); },
      [](const Index&, Val product) { return product; });
}

Val QueryBlock::Widened(Val values) const {
  return values.lanes() == 1 ? values : Extend(values, lanes_, builder_.Zero(values.dtype));
}

Val QueryBlock::Evaluate(Elements& elements, mlir::Value tensor) const {
  const Point point = attention_.OfQuery(member_, first_ + queries_);
  return Splat(Widened(elements.Evaluate(tensor, point)), lanes_);
}

void QueryBlock::Store(mlir::OpResult result, Val values) const {
  indices_.Store(kernel_.results()[result.getResultNumber()],
                 OffsetOf({result, attention_.OfQuery(member_, first_ + queries_)}),
                 LanesOf(values, 0, filled_));
}

void QueryBlock::StageExtras(Elements& elements, const StagedArrays& staged, const Index& first,
                             const BlockLength& count, Pointer spare) const {
  for (mlir::Value extra : StagedExtras(attention_)) {
    ForEachIn(indices_, count_, [&](const Index& query) {
      ForVectorsIn(indices_, count, kernel_.cpu().LoopLanes(sizeof(float)), [&](const Index& keys) {
        const Val values = elements.Evaluate(extra, PointOf(query, first + keys));
        indices_.Store(spare, query * count.most() + keys, Convert(values, DType::kF32));
      });
    });
    Transpose(count, staged.at(extra), [&](const Index& query, const Index& keys) {
      return indices_.Load(spare, query * count.most() + keys);
    });
  }
}

Vals QueryBlock::Extras(Elements& elements, const StagedArrays& staged, const Index& first,
                        const Index& key) const {
  const Point point = PointOf(queries_, first + key);
  return llvm::map_to_vector<2>(attention_.extras, [&](mlir::Value extra) {
    const auto array = staged.find(extra);
    return array == staged.end() ? Widened(elements.Evaluate(extra, point))
                                 : Convert(indices_.Load(array->second, Row(key)), DTypeOf(extra));
  });
}

std::pair<Val, Val> QueryBlock::VisibleBlocks(Elements& elements) const {
  const Vals all = {builder_.Integer(0), builder_.Emit(attention_.key_count)};
  Vals range = all;
  if (attention_.hidden_score) {
    range =
        ForEachIn(indices_, count_, {all[1], all[0]}, [&](const Index& query, const Vals& so_far) {
          const Vals own = elements.EvaluateAll(attention_.visible,
                                                attention_.OfQuery(member_, first_ + query), 1);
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
  return Any(~(LanesOf(largest, 0, filled_) > attention_.SettlingScore()));
}

}  // namespace modelc::cpu
