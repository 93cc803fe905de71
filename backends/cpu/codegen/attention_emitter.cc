// Emits attention for a few queries at a time, with their scores on the stack.
//
// Everything is transposed, so that the queries lie in the lanes. Keys and values are then only
// broadcast, and need no packing, and softmax never combines lanes. For each block of keys:
//
//   scores   = keys · queriesᵀ
//   highest  = the largest score so far;  fade = exp(the one before - highest)
//   shares   = exp(scores - highest);     total = total · fade + Σ shares
//   mixedᵀ   = mixedᵀ · fade + valuesᵀ · shares
//
// A key's *share* is its weight in the softmax before the division, and `mixed` is the sum of the
// values times their shares. Both are relative to the highest score, so `fade` scales down what has
// been summed so far whenever that grows. The result is mixed / total.

#include "backends/cpu/codegen/attention_tiling.h"
#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/kernel.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/math.h"
#include "compiler/constants.h"

namespace modelc::cpu {
namespace {

using graph::ShapeOf;

// How many steps of a product's sum make one trip of its loop.
constexpr int kUnroll = 4;

class AttentionEmitter {
 public:
  AttentionEmitter(Kernel& kernel, graph::AttentionOp op, const AttentionTiling& tiling)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        op_(op),
        key_count_(ShapeOf(op.getKeys()).drop_back().back()),
        key_width_(ShapeOf(op.getKeys()).back()),
        value_width_(ShapeOf(op).back()),
        tiling_(tiling),
        block_keys_(
            llvm::alignTo(llvm::divideCeil(key_count_, llvm::divideCeil(key_count_, tiling_.keys)),
                          tiling_.rows)),
        queries_(builder_.Scratch(DType::kF32, key_width_ * tiling_.queries)),
        scores_(builder_.Scratch(DType::kF32, int64_t{block_keys_} * tiling_.queries)),
        mixed_(builder_.Scratch(DType::kF32, value_width_ * tiling_.queries)) {}

  void Emit() {
    graph::Shape items(ShapeOf(op_).drop_back());
    const double cost = 1.0 * graph::Product(items) * key_count_ * (key_width_ + value_width_);
    const int64_t queries = items.back();
    items.back() = llvm::divideCeil(queries, tiling_.queries);
    kernel_.ForEachItem(items, cost, [&](PointRef item) {
      batch_.assign(item.begin(), item.end() - 1);
      InBlock(indices_, queries, tiling_.queries, item.back(),
              [&](const Index& first, int width) { EmitItem(first, width); });
    });
  }

 private:
  // A work item: `queries` queries from `first` on, against all keys. Lanes beyond the last query
  // compute with zeros, and are never stored.
  void EmitItem(const Index& first, int queries) {
    first_query_ = first;
    queries_in_item_ = queries;
    lanes_ = llvm::alignTo(queries, kernel_.cpu().LoopLanes(sizeof(float)));
    const Val zero = builder_.Zero(DType::kF32, lanes_);
    auto clear = [&](Pointer array, int64_t rows) {
      indices_.For(rows, [&](const Index& row) { indices_.Store(array, Row(row), zero); });
    };
    clear(mixed_, value_width_);
    if (lanes_ > queries) clear(queries_, key_width_);
    // Transpose the queries onto the stack.
    ForSquares(key_width_, [&](int query, int count, const Index& feature, int features) {
      const Vals rows = llvm::map_to_vector<2>(llvm::seq(query, query + count), [&](int row) {
        return Load(op_.getQueries(), first + row, feature + indices_.Lane(features));
      });
      for (auto [k, column] : llvm::enumerate(Transposed(rows)))
        indices_.Store(queries_, PartOfRow(feature + k, query, count), column);
    });

    const Vals start = {Splat(zero.Like(-INFINITY), lanes_), zero};
    const Val total = indices_.ForBlocks(key_count_, block_keys_, start,
                                         [&](const Index& key, int count, const Vals& state) {
                                           return AddBlock(key, count, state[0], state[1]);
                                         })[1];

    // Divide by the total, and transpose back into the result.
    const Val scale = 1 / total;
    ForSquares(value_width_, [&](int query, int count, const Index& feature, int features) {
      const Vals columns = llvm::map_to_vector<2>(llvm::seq(features), [&](int k) {
        return indices_.Load(mixed_, PartOfRow(feature + k, query, count)) *
               LanesOf(scale, query, count);
      });
      for (auto [row, value] : llvm::enumerate(Transposed(columns))) {
        const Point point = At(first + query + row, feature + indices_.Lane(features));
        indices_.Store(kernel_.results()[0], OffsetOf({op_, point}), value);
      }
    });
  }

  // Takes in `count` keys from `first` on. Updates `mixed_`, and gives the new highest score and
  // total.
  Vals AddBlock(const Index& first, int count, Val old_highest, Val old_total) {
    const Val zero = builder_.Zero(DType::kF32, lanes_);
    MultiplyInto(
        scores_, count, key_width_, queries_,
        [&](const Index& key, const Index& k) { return Load(op_.getKeys(), first + key, k); },
        [](const Index&, Val product) { return product; });

    // The op's own region turns each product into a score, as by scaling and masking it. The
    // maximum ignores a NaN, but that key's share is then NaN, and so is the total.
    Elements elements = kernel_.NewElementEmitter();
    const Val highest = indices_.For(count, {old_highest}, [&](const Index& key, const Vals& most) {
      const Point point = At(first_query_ + indices_.Lane(queries_in_item_), first + key);
      Vals arguments = {
          Convert(indices_.Load(scores_, Row(key)), DTypeOf(op_.getScore().getArgument(0)))};
      for (Val extra : elements.EvaluateAll(op_.getExtras(), point, 1))
        arguments.push_back(extra.lanes() == 1 ? extra
                                               : Extend(extra, lanes_, builder_.Zero(extra.dtype)));
      const Val score = Convert(EmitScalarRegion(op_.getScore(), arguments)[0], DType::kF32);
      indices_.Store(scores_, Row(key), score);
      return Vals{Select(score > most[0], score, most[0])};
    })[0];

    // If all keys so far are masked, the highest score is -∞, and subtracting it would give NaN.
    // With a shift of 0 their shares are 0, so a later key that is not masked still gives the right
    // result.
    const Val shift = Select(Equal(highest, -INFINITY), 0, highest);
    const Val fade = math::ExpOfNegative(old_highest - shift);
    const Val sum = indices_.For(count, {zero}, [&](const Index& key, const Vals& partial) {
      const Val share = math::ExpOfNegative(indices_.Load(scores_, Row(key)) - shift);
      indices_.Store(scores_, Row(key), share);
      return Vals{partial[0] + share};
    })[0];

    // The block is summed from zero, and then added. One running sum over all the keys would drift.
    MultiplyInto(
        mixed_, value_width_, count, scores_,
        [&](const Index& row, const Index& key) { return Load(op_.getValues(), first + key, row); },
        [&](const Index& row, Val own) { return Fma(indices_.Load(mixed_, Row(row)), fade, own); });
    return {highest, Fma(old_total, fade, sum)};
  }

  // result[row] = finish(row, Σ over k of factor(row, k) · vectors[k])
  void MultiplyInto(Pointer result, int64_t rows, int64_t depth, Pointer vectors,
                    llvm::function_ref<Val(const Index&, const Index&)> factor,
                    llvm::function_ref<Val(const Index&, Val)> finish) {
    ForEvenBlocks(indices_, rows, tiling_.rows, [&](const Index& top, int height) {
      auto add = [&](const Index& first, int steps, Vals sums) {
        for (int k = 0; k < steps; ++k) {
          const Val vector = indices_.Load(vectors, Row(first + k));
          for (auto [row, sum] : llvm::enumerate(sums))
            sum = Fma(factor(top + row, first + k), vector, sum);
        }
        return sums;
      };
      const Vals zeros(height, builder_.Zero(DType::kF32, lanes_));
      for (auto [row, sum] : llvm::enumerate(indices_.ForBlocks(depth, kUnroll, zeros, add)))
        indices_.Store(result, Row(top + row), finish(top + row, sum));
    });
  }

  // Cuts the matrix of the item's queries by `features` into squares that can be transposed in
  // registers. Visits each with its first query, its queries, its first feature and its features.
  void ForSquares(int64_t features, llvm::function_ref<void(int, int, const Index&, int)> visit) {
    indices_.ForBlocks(features, kSquare, [&](const Index& feature, int length) {
      for (int query = 0; query < queries_in_item_; query += kSquare)
        visit(query, std::min(kSquare, queries_in_item_ - query), feature, length);
    });
  }

  Point At(const Index& row, const Index& column) const {
    Point point = batch_;
    point.append({row, column});
    return point;
  }
  Val Load(mlir::Value matrix, const Index& row, const Index& column) {
    return indices_.Load(kernel_.MemoryOf(matrix), OffsetOf({matrix, At(row, column)}));
  }

  // The arrays on the stack have a column for each query. These give the offsets of `count` columns
  // of a row, and of the whole row.
  Index PartOfRow(const Index& row, int query, int count) {
    return row * tiling_.queries + query + indices_.Lane(count);
  }
  Index Row(const Index& row) { return PartOfRow(row, 0, lanes_); }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  graph::AttentionOp op_;
  int64_t key_count_, key_width_, value_width_;
  AttentionTiling tiling_;
  int block_keys_;  // The keys of a block. The last may have fewer.
  // On the stack, with a row for each feature of a key, each key of a block, and each feature of a
  // value. The shares replace the scores.
  Pointer queries_, scores_, mixed_;

  // Of the work item that is being emitted.
  Point batch_;
  Index first_query_;
  int queries_in_item_ = 0;
  int lanes_ = 0;  // Its queries, rounded up to whole vectors.
};

}  // namespace

void Emit(Kernel& kernel, const AttentionTiling& tiling) {
  AttentionEmitter(kernel, mlir::cast<graph::AttentionOp>(kernel.root()), tiling).Emit();
}

}  // namespace modelc::cpu
