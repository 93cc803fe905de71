// Emits the gradient of attention, for the blocks of queries of query_block.h. For each block of
// queries and each block of keys:
//
//   products           = keys · queriesᵀ
//   weights' gradient  = values · output_gradientᵀ
//   terms              = what the op's regions make of those two
//   queries' gradientᵀ += keysᵀ · terms                      on the stack
//   keys' gradient     += terms · queries                    in the result, as for the values
//
// A work item owns whatever it adds to, so the sums have a fixed order. With enough members of the
// batch, each is one item. Otherwise some items take a block of queries past all the keys, and
// others take all the queries past a block of keys, which computes the first two products twice.

#include "backends/cpu/codegen/query_block.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/math.h"
#include "compiler/constants.h"

namespace modelc::cpu {
namespace {

// Which results a work item computes. Stored terms go with the gradient of the queries.
struct Sides {
  bool queries, keys;
};

class GradientEmitter {
 public:
  GradientEmitter(Kernel& kernel, const AttentionGradientTiling& tiling)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        op_(mlir::cast<graph::AttentionGradientOp>(kernel.root())),
        attention_(op_),
        tiling_(tiling),
        query_blocks_(CeilDiv(attention_.query_count, tiling.queries)),
        key_blocks_(CeilDiv(attention_.key_count, tiling.keys)),
        queries_(Array(attention_.key_width)),
        gradients_(Array(attention_.value_width)),
        plain_queries_(Array(attention_.key_width)),
        plain_gradients_(Array(attention_.value_width)),
        sums_(Array(attention_.key_width)),
        staged_(AllocateStagedArrays(builder_, attention_, tiling)),
        distinct_terms_(DistinctTerms(op_)) {
    for (size_t i = 0; i < std::max<size_t>(distinct_terms_.size(), 2); ++i)
      terms_.push_back(Array(tiling.keys));
  }

  void Emit() {
    const Sides all{attention_.GradientOf(Attention::kQueries) || !attention_.StoredTerms().empty(),
                    op_.getOf().back() != Attention::kQueries};
    const Size of_queries = all.queries ? query_blocks_ : 0;
    Sizes items = attention_.batch;
    items.push_back(tiling_.in_one_pass ? 1 : of_queries + (all.keys ? key_blocks_ : 0));
    const Val zero = builder_.Integer(0);
    const Range every_query{zero, builder_.Emit(query_blocks_)},
        every_key{zero, builder_.Emit(key_blocks_)};

    const Size queries = attention_.query_count, keys = attention_.key_count;
    const Kernel::Cost cost(attention_.Flops() / 2,
                            tiling_.in_one_pass ? queries * keys : queries + keys);
    kernel_.ForEachItem(items, cost, [&](PointRef item) {
      member_.assign(item.begin(), item.end() - 1);
      if (tiling_.in_one_pass) return EmitItem(all, every_query, every_key);
      const Val part = indices_.Emit(item.back());
      builder_.When(
          part < of_queries,
          [&] {
            if (all.queries) EmitItem({.queries = true}, {part, part + 1}, every_key);
          },
          [&] {
            const Val key = part - of_queries;
            if (all.keys) EmitItem({.keys = true}, every_query, {key, key + 1});
          });
    });
  }

 private:
  // Of blocks.
  struct Range {
    Val first, end;
  };

  Pointer Array(int64_t rows) { return builder_.Scratch(DType::kF32, rows * tiling_.queries); }

  Pointer TermsOf(unsigned result) {
    const mlir::Value term = op_.getTerms().front().back().getOperand(result);
    return terms_[llvm::find(distinct_terms_, term) - distinct_terms_.begin()];
  }

  void ForKeyBlocks(const Range& range, BlockLength::Body body) {
    indices_.For(range.first, range.end, key_blocks_, [&](const Index& number) {
      InBlockOf(indices_, attention_.key_count, tiling_.keys, number, body);
    });
  }

  void EmitItem(Sides sides, const Range& queries, const Range& keys) {
    for (int64_t operand : op_.getOf()) {
      if (sides.keys && operand != Attention::kQueries) ClearGradient(operand, keys);
    }
    indices_.For(queries.first, queries.end, query_blocks_, [&](const Index& number) {
      QueryBlock::ForNumber(kernel_, attention_, tiling_, member_, number,
                            [&](const QueryBlock& block) { EmitQueries(sides, block, keys); });
    });
  }

  void ClearGradient(int64_t operand, const Range& keys) {
    const unsigned number = *attention_.GradientOf(operand);
    const mlir::Value result = op_->getResult(number);
    const Val end = Min(keys.end * tiling_.keys, attention_.key_count);
    indices_.For(keys.first * tiling_.keys, end, attention_.key_count, [&](const Index& key) {
      indices_.ForVectors(
          graph::SizesOf(result).back(), tiling_.queries, [&](const Index& columns) {
            indices_.Store(kernel_.results()[number],
                           OffsetOf({result, Attention::OfKey(member_, key, columns)}),
                           builder_.Zero(DType::kF32));
          });
    });
  }

  void EmitQueries(Sides sides, const QueryBlock& block, const Range& keys) {
    Elements elements = kernel_.NewElementEmitter();
    const Val largest = block.Evaluate(elements, attention_.largest);
    Range visible = keys;
    if (attention_.hidden_score) {
      const auto [first, end] = block.VisibleBlocks(elements);
      const Val needs_all = block.NeedsHiddenKeys(largest);
      visible = {Select(needs_all, keys.first, Max(keys.first, first)),
                 Select(needs_all, keys.end, Min(keys.end, end))};
    }

    const BlockLength features(attention_.key_width);
    if (sides.queries) block.Clear(sums_, features);
    builder_.When(visible.first < visible.end, [&] {
      block.TransposeIn(attention_.queries, queries_);
      block.TransposeIn(attention_.output_gradient, gradients_);
      if (sides.keys) {
        CopyRows(block, attention_.queries, plain_queries_);
        CopyRows(block, attention_.output_gradient, plain_gradients_);
      }
      ForKeyBlocks(visible, [&](const Index& first, const BlockLength& count) {
        ComputeTerms(block, elements, largest, first, count);
        UseTerms(sides, block, first, count);
      });
    });
    if (!sides.queries) return;
    if (const auto result = attention_.GradientOf(Attention::kQueries))
      block.TransposeOut(sums_, features, op_->getResult(*result), 0);
    if (attention_.hidden_score) ClearHiddenTerms(block, visible);
  }

  // In memory, the rows of a block may be so far apart that they share a few sets of the cache.
  void CopyRows(const QueryBlock& block, mlir::Value matrix, Pointer copy) {
    const Size width = graph::SizesOf(matrix).back();
    ForEachIn(indices_, block.count(), [&](const Index& query) {
      indices_.ForVectors(width, tiling_.queries, [&](const Index& columns) {
        indices_.Store(
            copy, query * width + columns,
            indices_.Load(kernel_.MemoryOf(matrix), block.QueryOffset(matrix, query, columns)));
      });
    });
  }

  // The terms replace the two products in their arrays.
  void ComputeTerms(const QueryBlock& block, Elements& elements, Val largest, const Index& first,
                    const BlockLength& count) {
    const bool needs_gradient = !op_.getTerms().getArgument(2).use_empty();
    block.StageExtras(elements, staged_, first, count, terms_[0]);
    block.ScoreInto(terms_[0], attention_.keys, first, count, queries_);
    if (needs_gradient) block.ScoreInto(terms_[1], attention_.values, first, count, gradients_);
    ForEachIn(indices_, count, [&](const Index& key) {
      const Vals extras = block.Extras(elements, staged_, first, key);
      const Val product = indices_.Load(terms_[0], block.Row(key));
      const Val score = Convert(EmitCombiner(op_.getScore(), {product}, extras)[0], DType::kF32);
      const Val gradient = needs_gradient ? indices_.Load(terms_[1], block.Row(key)) : product;
      const Vals terms = EmitCombiner(
          op_.getTerms(), {product, math::ExpOfNegative(score - largest), gradient}, extras);
      for (auto [result, term] : llvm::enumerate(terms))
        indices_.Store(TermsOf(result), block.Row(key), Convert(term, DType::kF32));
    });
  }

  void UseTerms(Sides sides, const QueryBlock& block, const Index& first,
                const BlockLength& count) {
    for (auto [result, operand] : llvm::enumerate(op_.getOf())) {
      if (operand == Attention::kQueries && sides.queries) {
        block.MultiplyInto(
            sums_, BlockLength(attention_.key_width), count, TermsOf(result),
            [&](const Index& row, const Index& key) {
              return block.LoadOfKey(attention_.keys, first + key, row);
            },
            [&](const Index& row, Val own) { return indices_.Load(sums_, block.Row(row)) + own; });
      } else if (operand != Attention::kQueries && sides.keys) {
        AddToKeys(block, op_->getResult(result),
                  operand == Attention::kKeys ? plain_queries_ : plain_gradients_, first, count);
      }
    }
    for (mlir::OpResult stored : attention_.StoredTerms()) {
      if (sides.queries)
        block.TransposeOut(TermsOf(stored.getResultNumber()), count, stored, first);
    }
  }

  // result[first + key] += Σ over the queries of terms[key][query] · matrix[query]. Here the lanes
  // lie along the features.
  void AddToKeys(const QueryBlock& block, mlir::OpResult result, Pointer matrix, const Index& first,
                 const BlockLength& count) {
    const Pointer terms = TermsOf(result.getResultNumber());
    const Pointer memory = kernel_.results()[result.getResultNumber()];
    const Size width = graph::SizesOf(result).back();
    ForTilesIn(indices_, count, tiling_.rows, [&](const Index& top, int height) {
      indices_.ForVectors(width, tiling_.queries, [&](const Index& columns) {
        auto add = [&](const Index& query, Vals sums) {
          const Val vector = indices_.Load(matrix, query * width + columns);
          for (auto [row, sum] : llvm::enumerate(sums))
            sum = Fma(indices_.Load(terms, (top + row) * tiling_.queries + query), vector, sum);
          return sums;
        };
        const Vals zeros(height, builder_.Zero(DType::kF32, columns.lanes()));
        for (auto [row, sum] : llvm::enumerate(ForEachIn(indices_, block.count(), zeros, add))) {
          const Index offset = block.KeyOffset(result, first + top + row, columns);
          indices_.Store(memory, offset, indices_.Load(memory, offset) + sum);
        }
      });
    });
  }

  void ClearHiddenTerms(const QueryBlock& block, const Range& visible) {
    const Val zero = builder_.Integer(0);
    for (mlir::OpResult stored : attention_.StoredTerms()) {
      auto clear = [&](const Index& first, const BlockLength& count) {
        ForEachIn(indices_, block.count(), [&](const Index& query) {
          ForVectorsIn(indices_, count, tiling_.queries, [&](const Index& keys) {
            indices_.Store(kernel_.results()[stored.getResultNumber()],
                           block.QueryOffset(stored, query, first + keys),
                           builder_.Zero(DTypeOf(stored)));
          });
        });
      };
      ForKeyBlocks({zero, visible.first}, clear);
      ForKeyBlocks({visible.end, builder_.Emit(key_blocks_)}, clear);
    }
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  graph::AttentionGradientOp op_;
  const Attention attention_;
  const AttentionGradientTiling tiling_;
  const Size query_blocks_, key_blocks_;
  // A block's queries and gradients of the output: as arrays, and with a row for each query.
  Pointer queries_, gradients_, plain_queries_, plain_gradients_;
  Pointer sums_;  // The gradient of the queries, as an array.
  StagedArrays staged_;
  llvm::SmallVector<mlir::Value> distinct_terms_;
  llvm::SmallVector<Pointer> terms_;  // An array for each of those, and at least two.
  Point member_;                      // Of the batch, in the work item that is being emitted.
};

}  // namespace

void Emit(Kernel& kernel, const AttentionGradientTiling& tiling) {
  GradientEmitter(kernel, tiling).Emit();
}

}  // namespace modelc::cpu
