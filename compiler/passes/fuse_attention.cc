// graph-fuse-attention: makes one op of two products around a softmax, and another of its gradient.
//
// The files in attention/ do the work: forward_match.h finds the attention, uses_match.h whatever
// else reads its scores, masks.h the keys that it can skip, and rewrite.h builds the ops.

#include "compiler/combiners.h"
#include "compiler/passes/attention/rewrite.h"
#include "compiler/passes/passes.h"

namespace modelc {
namespace {

using attention::ForwardMatch;
using attention::SizesOf;
using attention::UsesMatch;

// The fused ops add up blocks of some 64 keys or queries, one after another. With very many, that
// sum drifts, where a product's does not, so the scores are stored if they fit a few gigabytes.
// Open sizes count as their typical values.
bool IsBetterSummedApart(const ForwardMatch& forward, const AttentionSizes& sizes) {
  constexpr int64_t kManyTerms = 64 * kLongestWholeSum;
  constexpr int64_t kMostScores = int64_t{1} << 29;
  const int64_t terms =
      std::max((forward.key.max() + 1).typical(), sizes.has_gradient ? sizes.queries.typical() : 0);
  return terms > kManyTerms && graph::TypicalCountOf(forward.products.value) <= kMostScores;
}

bool TryToFuse(graph::DotOp dot, int side, const AttentionFilter& can_compute,
               attention::MaskFinder& masks, BlockOrder& order) {
  std::optional<ForwardMatch> forward = ForwardMatch::Find(dot, side);
  const std::optional<UsesMatch> uses = forward ? UsesMatch::Find(*forward, order) : std::nullopt;
  if (!uses) return false;
  // With a gradient, each repetition of a head gets its own.
  if (uses->gradients.empty()) forward->ShareRepeatedHeads();
  const AttentionSizes sizes{.element = graph::ElementOf(forward->keys.value),
                             .key_width = (forward->depth.max() + 1).fixed(),
                             .value_width = graph::Product(SizesOf(forward->columns)).fixed(),
                             .queries = graph::Product(SizesOf(forward->rows)),
                             .has_gradient = !uses->gradients.empty()};
  if (IsBetterSummedApart(*forward, sizes) || !can_compute(sizes)) return false;
  attention::Rewrite(*forward, *uses, masks.Find(*forward, *uses), order);
  return true;
}

void DropUnusedStatistics(graph::AttentionOp old) {
  if (!old.getStatistics().use_empty()) return;
  mlir::OpBuilder builder(old);
  auto fresh = graph::AttentionOp::create(builder, old.getLoc(), old.getOutput().getType(),
                                          old.getOperands(), old.getProperties());
  fresh.getScore().takeBody(old.getScore());
  old.getOutput().replaceAllUsesWith(fresh.getOutput());
  old.erase();
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const AttentionFilter& can_compute) {
  llvm::SmallVector<graph::DotOp> dots;
  function.walk([&](graph::DotOp dot) { dots.push_back(dot); });
  BlockOrder order;
  attention::MaskFinder masks(order);
  bool changed = false;
  for (graph::DotOp dot : dots) {
    if (dot->use_empty()) continue;  // It was part of an earlier gradient.
    changed |= TryToFuse(dot, 0, can_compute, masks, order) ||
               TryToFuse(dot, 1, can_compute, masks, order);
  }
  if (!changed) return mlir::success();
  if (failed(ApplyRewrites(function))) return mlir::failure();
  function.walk(DropUnusedStatistics);
  return mlir::success();
}

}  // namespace

Pass FuseAttention(AttentionFilter can_compute) {
  return {"graph-fuse-attention", "Makes one op of attention, and one of its gradient",
          [can_compute = std::move(can_compute)](mlir::func::FuncOp function) {
            return RunOn(function, can_compute);
          }};
}

}  // namespace modelc
