// graph-simplify: applies the rewrites of rewrites.h and merges equal ops, until nothing changes.

#include "compiler/constants.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrites.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace modelc {
namespace {

// In order of priority.
constexpr Replacement (*kRewrites[])(mlir::Operation*, graph::Builder&) = {
    RemoveEmpty,      FoldConstants,        ApplyIdentities,       RemoveUnitReduction,
    CompareAfterRelu, UndoWidening,         SelectUpdates,         SinkBroadcast,
    FoldPadIntoConv,  FoldTransposeIntoDot, FoldAffineIntoWeights, ExpandOuterProduct,
};

class Rewrite : public mlir::OpInterfaceRewritePattern<graph::Primitive> {
 public:
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  mlir::LogicalResult matchAndRewrite(graph::Primitive op,
                                      mlir::PatternRewriter& rewriter) const override {
    auto has_layout = [](mlir::Value value) { return graph::TypeOf(value).getEncoding(); };
    if (llvm::any_of(op->getOperands(), has_layout) || llvm::any_of(op->getResults(), has_layout)) {
      return rewriter.notifyMatchFailure(op, "layouts are assigned already");
    }
    graph::Builder builder(rewriter, op.getLoc());
    for (auto rewrite : kRewrites) {
      if (const Replacement values = rewrite(op, builder)) {
        rewriter.replaceOp(op, *values);
        return mlir::success();
      }
    }
    return mlir::failure();
  }
};

mlir::LogicalResult RemoveTrueAssertion(graph::AssertOp op, mlir::PatternRewriter& rewriter) {
  if (graph::ElementCount(op.getCondition()) != 0 && !IsSplatOf(op.getCondition(), 1)) {
    return rewriter.notifyMatchFailure(op, "it may fail");
  }
  rewriter.eraseOp(op);
  return mlir::success();
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  constexpr int kMaxRounds = 4;
  mlir::IRRewriter rewriter(function.getContext());
  auto merge = [&] {
    mlir::DominanceInfo dominance;
    bool merged = false;
    mlir::eliminateCommonSubExpressions(rewriter, dominance, function, &merged);
    return merged;
  };
  EraseUnusedSizes(function.front(), /*ignores_requires=*/true);
  // Equal ops are merged before they are folded too, since large constants are never compared.
  merge();
  for (int round = 0; round < kMaxRounds; ++round) {
    if (failed(ApplyRewrites(function))) return mlir::failure();
    if (!merge()) break;
  }
  EraseUnusedSizes(function.front(), /*ignores_requires=*/false);
  function.walk([&](graph::BarrierOp barrier) { rewriter.replaceOp(barrier, barrier.getInput()); });
  return mlir::success();
}

}  // namespace

mlir::LogicalResult ApplyRewrites(mlir::func::FuncOp function) {
  mlir::RewritePatternSet set(function.getContext());
  set.add<Rewrite>(function.getContext()).add(RemoveTrueAssertion);
  const mlir::FrozenRewritePatternSet patterns(std::move(set));
  const auto config = mlir::GreedyRewriteConfig()
                          .setUseTopDownTraversal()
                          .enableConstantCSE(false)
                          .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled)
                          .setMaxIterations(mlir::GreedyRewriteConfig::kNoLimit);
  return mlir::applyPatternsGreedily(function, patterns, config);
}

Pass Simplify() { return {"graph-simplify", "Folds constants and removes needless work", RunOn}; }

}  // namespace modelc
