// Emits attention for a few queries at a time, with their scores on the stack, as query_block.h
// lays them out. For each block of keys:
//
//   scores   = keys · queriesᵀ
//   highest  = the largest score so far;  fade = exp(the one before - highest)
//   shares   = exp(scores - highest);     total = total · fade + Σ shares
//   mixedᵀ   = mixedᵀ · fade + valuesᵀ · shares
//
// A key's *share* is its weight in the softmax before the division, and `mixed` is the sum of the
// values times their shares. Both are relative to the highest score, so `fade` scales down what has
// been summed so far whenever that grows. The result is mixed / total.
//
// The blocks that the queries see come first. The others follow only if some query has not met a
// score far above theirs, as when a mask of large numbers hides all its keys.
//
// An open number of keys may make so many blocks that the running sums would drift. After each
// *group* of blocks they are therefore added to those of the earlier groups, and start again at 0.

#include "backends/cpu/codegen/few_queries.h"
#include "backends/cpu/codegen/query_block.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/math.h"

namespace modelc::cpu {
namespace {

constexpr int64_t kBlocksInGroup = 256;

class AttentionEmitter {
 public:
  AttentionEmitter(Kernel& kernel, const AttentionTiling& tiling)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        op_(mlir::cast<graph::AttentionOp>(kernel.root())),
        attention_(op_),
        tiling_(tiling),
        queries_(Array(attention_.key_width)),
        scores_(Array(tiling.keys)),
        mixed_(Array(attention_.value_width)),
        highest_(Array(1)),
        total_(Array(1)),
        staged_(AllocateStagedArrays(builder_, attention_, tiling)) {
    if (tiling.sums_groups) earlier_ = {Array(1), Array(1), Array(attention_.value_width)};
  }

  void Emit() {
    Sizes items = attention_.batch;
    items.push_back(CeilDiv(attention_.query_count, tiling_.queries));
    const Kernel::Cost cost(
        attention_.Flops() / 2,
        MinSize(attention_.query_count, tiling_.queries) * attention_.key_count);
    kernel_.ForEachItem(items, cost, [&](PointRef item) {
      QueryBlock::ForNumber(kernel_, attention_, tiling_, item.drop_back(), item.back(),
                            [&](const QueryBlock& block) { EmitItem(block); });
    });
  }

 private:
  Pointer Array(int64_t rows) { return builder_.Scratch(DType::kF32, rows * tiling_.queries); }

  void EmitItem(const QueryBlock& block) {
    Elements elements = kernel_.NewElementEmitter();
    block.TransposeIn(attention_.queries, queries_);
    const BlockLength features(attention_.value_width);
    const RunningSoftmax running{highest_, total_, mixed_};
    Start(block, running);

    const Size blocks = CeilDiv(attention_.key_count, tiling_.keys);
    auto if_grouped = [&](llvm::function_ref<void()> then) {
      if (earlier_) builder_.When(builder_.Emit(blocks) >= kBlocksInGroup, then);
    };
    if_grouped([&] { Start(block, *earlier_); });
    const auto [first, end] = block.VisibleBlocks(elements);
    auto goes_on = [&](const Vals& done) {
      const Val is_visible = first + done[0] < end;
      if (!attention_.hidden_score || *attention_.hidden_score == -INFINITY) return is_visible;
      return is_visible |
             ((done[0] < blocks) & block.NeedsHiddenKeys(indices_.Load(highest_, block.Row(0))));
    };
    builder_.While({builder_.Integer(0)}, goes_on, [&](const Vals& done) {
      InBlockOf(indices_, attention_.key_count, tiling_.keys,
                indices_.Bind((first + done[0]) % blocks, blocks),
                [&](const Index& key, const BlockLength& count) {
                  AddKeysAnyWay(block, elements, key, count);
                });
      const Val next = done[0] + 1;
      if (earlier_) {
        builder_.When(Equal(next % kBlocksInGroup, 0), [&] {
          AddEarlierGroups(block, *earlier_);
          ClearSums(block, running);
        });
      }
      return Vals{next};
    });
    if_grouped([&] { AddEarlierGroups(block, running); });

    const Val total = indices_.Load(total_, block.Row(0));
    // A sum over no keys is 0.
    auto or_zero = [&](Val value) {
      if (attention_.key_count.least() > 0) return value;
      return Select(builder_.Emit(attention_.key_count) > 0, value, 0);
    };
    block.TransposeOut(mixed_, features, op_->getResult(0), 0, or_zero(1 / total));
    if (op_.getStatistics().empty()) return;
    // The loop's maximum ignores NaN, and its total is 0 where the shares would be exp(∞ - ∞).
    const Val highest = indices_.Load(highest_, block.Row(0));
    block.Store(op_->getResult(1), Select(IsNan(total) & (highest < INFINITY), NAN, highest));
    block.Store(op_->getResult(2), or_zero(Select(Equal(highest, -INFINITY), NAN, total)));
  }

  void ClearSums(const QueryBlock& block, const RunningSoftmax& softmax) {
    block.Clear(softmax.mixed, BlockLength(attention_.value_width));
    block.Clear(softmax.total, BlockLength(1));
  }

  void Start(const QueryBlock& block, const RunningSoftmax& softmax) {
    ClearSums(block, softmax);
    indices_.Store(softmax.highest, block.Row(0), builder_.Float(-INFINITY, DType::kF32));
  }

  // Stores the sums of the current group plus those of the earlier ones in `both`.
  void AddEarlierGroups(const QueryBlock& block, const RunningSoftmax& both) {
    const Val highest = indices_.Load(highest_, block.Row(0));
    const Val fade = math::ExpOfNegative(indices_.Load(earlier_->highest, block.Row(0)) -
                                         Select(Equal(highest, -INFINITY), 0, highest));
    auto add = [&](Pointer sum, Pointer earlier, Pointer current, const Index& row) {
      const Index at = block.Row(row);
      indices_.Store(sum, at, Fma(indices_.Load(earlier, at), fade, indices_.Load(current, at)));
    };
    indices_.Store(both.highest, block.Row(0), highest);
    add(both.total, earlier_->total, total_, 0);
    indices_.For(attention_.value_width,
                 [&](const Index& row) { add(both.mixed, earlier_->mixed, mixed_, row); });
  }

  // Takes in `count` keys from `first` on.
  void AddKeysAnyWay(const QueryBlock& block, Elements& elements, const Index& first,
                     const BlockLength& count) {
    auto in_lanes = [&] { AddKeys(block, elements, first, count); };
    if (block.count().is_constant()) return in_lanes();
    auto one_by_one = [&] {
      AddKeysToEachQuery(kernel_, attention_, block, first, count, {highest_, total_, mixed_},
                         scores_);
    };
    builder_.When(HasFewQueries(kernel_, block), one_by_one, in_lanes);
  }

  // The same with the queries in the lanes.
  void AddKeys(const QueryBlock& block, Elements& elements, const Index& first,
               const BlockLength& count) {
    block.StageExtras(elements, staged_, first, count, scores_);
    block.ScoreInto(scores_, attention_.keys, first, count, queries_);
    // The op's own region turns each product into a score, as by scaling and masking it.
    auto score = [&](const Index& key) {
      return EmitCombiner(op_.getScore(), {indices_.Load(scores_, block.Row(key))},
                          block.Extras(elements, staged_, first, key));
    };

    // The maximum ignores a NaN, but that key's share is then NaN, and so is the total.
    const Val old_highest = indices_.Load(highest_, block.Row(0));
    const Val highest =
        ForEachIn(indices_, count, {old_highest}, [&](const Index& key, const Vals& most) {
          const Val own = Convert(score(key)[0], DType::kF32);
          indices_.Store(scores_, block.Row(key), own);
          return Vals{Select(own > most[0], own, most[0])};
        })[0];

    // If all keys so far are masked, the highest score is -∞, and subtracting it would give NaN.
    // With a shift of 0 their shares are 0, so a later key that is not masked still gives the right
    // result.
    const Val shift = Select(Equal(highest, -INFINITY), 0, highest);
    const Val fade = math::ExpOfNegative(old_highest - shift);
    const bool has_factor = op_.getScore().front().back().getNumOperands() > 1;
    const Val sum =
        ForEachIn(indices_, count, {block.Zero()}, [&](const Index& key, const Vals& partial) {
          const Val share = math::ExpOfNegative(indices_.Load(scores_, block.Row(key)) - shift);
          // The factor does not depend on the product, so the rest of the region is dead code here.
          indices_.Store(scores_, block.Row(key),
                         has_factor ? share * Convert(score(key)[1], DType::kF32) : share);
          return Vals{partial[0] + share};
        })[0];
    indices_.Store(highest_, block.Row(0), highest);
    indices_.Store(total_, block.Row(0), Fma(indices_.Load(total_, block.Row(0)), fade, sum));

    // The block is summed from zero, and then added. One running sum over all the keys would drift.
    block.MultiplyInto(
        mixed_, BlockLength(attention_.value_width), count, scores_,
        [&](const Index& row, const Index& key) {
          return block.LoadOfKey(attention_.values, first + key, row);
        },
        [&](const Index& row, Val own) {
          return Fma(indices_.Load(mixed_, block.Row(row)), fade, own);
        });
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  graph::AttentionOp op_;
  const Attention attention_;
  const AttentionTiling tiling_;
  // Arrays with a row for each feature of a key, each key of a block, and each feature of a value.
  // The shares replace the scores.
  Pointer queries_, scores_, mixed_;
  Pointer highest_, total_;  // Arrays of one row.
  StagedArrays staged_;
  std::optional<RunningSoftmax> earlier_;  // Of the groups before the current one.
};

}  // namespace

void Emit(Kernel& kernel, const AttentionTiling& tiling) {
  AttentionEmitter(kernel, tiling).Emit();
}

}  // namespace modelc::cpu
