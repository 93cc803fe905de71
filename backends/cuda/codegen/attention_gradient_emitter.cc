// Emits the gradient of attention, as passes whose blocks own either queries or keys.
//
// The two kinds mirror each other. Each side has two matrices: the queries and the output's
// gradient, or the keys and the values. In every step, a block scores its own two against the other
// side's two. That gives each cell its product and the gradient of its weight, from which the op's
// regions compute the terms. Mixing then sums
//
//   for the queries:  terms · keys
//   for the keys:     terms · queries,  and for the values:  terms · output's gradient

#include "backends/cuda/codegen/attention_block.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

using Pass = AttentionGradientSchedule::Pass;

class PassEmitter {
 public:
  PassEmitter(Function& function, const Attention& attention, const Pass& pass)
      : function_(function),
        attention_(attention),
        op_(mlir::cast<graph::AttentionGradientOp>(attention.op)),
        pass_(pass),
        block_(function, attention, pass.tiling, pass.owns_keys, function.block()) {
    own_matrices_ = {attention.queries, attention.output_gradient};
    other_matrices_ = {attention.keys, attention.values};
    if (pass.owns_keys) std::swap(own_matrices_, other_matrices_);
  }

  void Emit() {
    // Stored terms have to be written even where they are zero.
    const Val one = function_.builder().Integer(1, DType::kI32);
    const AttentionBlock::Steps steps =
        IsStored(pass_.results.back())
            ? AttentionBlock::Steps{one.Like(0), one.Like(block_.step_count())}
            : block_.VisibleSteps();

    scored_ = NeedsWeightsGradient() ? 2 : 1;
    const bool mixes_second =
        llvm::any_of(pass_.results, [&](int64_t own) { return MixedMatrix(own) == 1; });
    for (size_t i = 0; i < scored_; ++i) own_.push_back(block_.FetchOwn(own_matrices_[i]));
    for (size_t i = 0; i < (mixes_second ? 2 : scored_); ++i)
      other_.push_back(block_.AllocateStages(other_matrices_[i], /*is_scored=*/i < scored_));
    block_.CreateScoring(own_[0], other_[0]);

    Vals sums;
    for (int64_t result : pass_.results) {
      if (IsStored(result)) continue;
      mixings_.push_back(block_.CreateMixing(own_[0], other_[MixedMatrix(result)]));
      sums.append(mixings_.back()->Zeros());
    }
    sums = block_
               .ForSteps({sums, steps.first, one.Like(0)}, steps.first + steps.count, one,
                         std::bind_front(&PassEmitter::StepAt, this),
                         std::bind_front(&PassEmitter::EmitStep, this))
               .state;
    ForMixings(sums, [&](const TileProduct& mixing, size_t number, const Vals& own) {
      block_.StoreResult(mixing, own, op_->getResult(pass_.results[number]));
    });
  }

 private:
  bool IsStored(int64_t result) { return result >= std::ssize(op_.getOf()); }

  // Which of the other side's matrices the result's terms are multiplied by.
  size_t MixedMatrix(int64_t result) {
    return !IsStored(result) && op_.getOf()[result] == Attention::kValues;
  }

  // Whether any of the pass's terms depends on it. Those of the values do not.
  bool NeedsWeightsGradient() {
    mlir::Block& body = op_.getTerms().front();
    llvm::SmallDenseSet<mlir::Value> needed;
    for (int64_t result : pass_.results) needed.insert(body.back().getOperand(result));
    for (mlir::Operation& op : llvm::reverse(body.without_terminator())) {
      if (needed.contains(op.getResult(0))) needed.insert_range(op.getOperands());
    }
    return needed.contains(body.getArgument(2));
  }

  Index StepAt(Val position) { return function_.indices().Bind(position, block_.step_count()); }

  // Visits each mixing with its number and its part of the sums.
  void ForMixings(llvm::ArrayRef<Val> sums,
                  llvm::function_ref<void(const TileProduct&, size_t, const Vals&)> visit) {
    for (auto [number, mixing] : llvm::enumerate(mixings_)) {
      const size_t count = mixing->rows().size() * mixing->columns().size();
      visit(*mixing, number, Vals(sums.take_front(count)));
      sums = sums.drop_front(count);
    }
  }

  Vals EmitStep(const Index& step, const Index& stage, const Vals& sums,
                llvm::function_ref<void()> prefetch) {
    const TileProduct& scoring = block_.scoring();
    llvm::SmallVector<Vals, 2> products;
    for (size_t i = 0; i < scored_; ++i) {
      products.push_back(
          scoring.Multiply(own_[i], other_[i].Stage(stage).WithDepth(WidthOf(other_matrices_[i]))));
    }
    prefetch();
    for (Vals& own : products) own = scoring.Await(own);

    llvm::SmallVector<Vals, 2> weights(mixings_.size(), Vals(products[0].size()));
    block_.ForCells(step, [&](const AttentionBlock::Cells& cells) {
      const Vals terms = TermsOf(cells, cells.Of(products.front()), cells.Of(products.back()));
      for (auto [number, result] : llvm::enumerate(pass_.results)) {
        if (IsStored(result)) {
          Store(cells, op_->getResult(result), terms[result]);
        } else {
          // Beyond the last line, a term might be infinite, and the zeros there would not cancel
          // it.
          cells.Put(Select(cells.columns_exist, Convert(terms[result], DType::kF32), 0),
                    weights[number]);
        }
      }
    });

    Vals next;
    ForMixings(sums, [&](const TileProduct& mixing, size_t number, const Vals& own) {
      const SharedTile& lines = other_[MixedMatrix(pass_.results[number])];
      next.append(block_.Mix(mixing, own, weights[number], lines.Stage(stage)));
    });
    return next;
  }

  Vals TermsOf(const AttentionBlock::Cells& cells, Val product, Val weights_gradient) {
    const Vals extras = block_.elements().EvaluateAll(attention_.extras, cells.of_score, 1);
    const Val score = Convert(EmitCombiner(op_.getScore(), {product}, extras)[0], DType::kF32);
    const Val share =
        block_.ShareOf(score, block_.elements().Evaluate(attention_.largest, cells.of_query));
    return EmitCombiner(op_.getTerms(), {product, share, weights_gradient}, extras);
  }

  void Store(const AttentionBlock::Cells& cells, mlir::OpResult result, Val terms) {
    function_.builder().When(cells.row_exists & cells.columns_exist, [&] {
      function_.indices().Store(function_.memory().results[result.getResultNumber()],
                                OffsetOf({result, cells.of_score}),
                                Convert(terms, DTypeOf(result)));
    });
  }

  Function& function_;
  const Attention& attention_;
  graph::AttentionGradientOp op_;
  const Pass& pass_;
  AttentionBlock block_;
  std::array<mlir::Value, 2> own_matrices_, other_matrices_;
  llvm::SmallVector<SharedTile, 2> own_, other_;  // As many of those as the pass uses.
  size_t scored_ = 0;                             // How many pairs of them are multiplied.
  llvm::SmallVector<std::unique_ptr<TileProduct>, 2> mixings_;  // For its first results.
};

}  // namespace

void Emit(Kernel& kernel, const AttentionGradientSchedule& schedule) {
  const Attention attention(kernel.root());
  for (const Pass& pass : schedule.passes) {
    Function& function =
        AttentionBlock::AddFunction(kernel, attention, pass.tiling, pass.owns_keys);
    PassEmitter(function, attention, pass).Emit();
  }
}

}  // namespace modelc::cuda
