#include "compiler/passes/attention/rewrite.h"

#include "compiler/indexing/accuracy.h"
#include "compiler/indexing/attention.h"
#include "compiler/passes/attention/regions.h"
#include "compiler/passes/open_sizes.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/IRMapping.h"

namespace modelc::attention {
namespace {

using graph::Builder;
using mlir::Operation;
using mlir::Value;

// A bias that is itself a product, such as the scores of relative positions, is as large as the
// scores. Gives a copy that is computed again, at the builder's place, so that it need not be kept.
Value Recomputed(Value bias, mlir::OpBuilder& op_builder, int steps = 16) {
  constexpr int64_t kLeastGrowth = 2;
  constexpr int kStepsOfArithmetic = 3;  // It has several operands, so it widens the search.
  Operation* op = bias.getDefiningOp();
  if (!op || steps <= 0) return bias;
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
    const int64_t read = LargeCountOf(dot.getLhs()) + LargeCountOf(dot.getRhs());
    return LargeCountOf(bias) > kLeastGrowth * read ? op_builder.clone(*op)->getResult(0) : bias;
  }
  if (!IsMove(op) && !mlir::isa<graph::Elementwise, graph::PadOp>(op)) return bias;
  for (Value operand : op->getOperands()) {
    const Value copy =
        Recomputed(operand, op_builder, steps - (IsMove(op) ? 1 : kStepsOfArithmetic));
    if (copy == operand) continue;
    mlir::IRMapping mapping;
    mapping.map(operand, copy);
    return op_builder.clone(*op, mapping)->getResult(0);
  }
  return bias;
}

// The type of a gradient: that of its dot, or of the operands if it is only rounded to that.
mlir::Type StoredType(Value gradient, mlir::Type operands) {
  Value value = gradient;
  while (value.hasOneUse() && mlir::isa<graph::TransposeOp, graph::ReshapeOp>(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  const bool is_rounded = llvm::all_of(value.getUsers(), [&](Operation* user) {
    return mlir::isa<graph::ConvertOp>(user) && graph::ElementOf(user->getResult(0)) == operands;
  });
  return is_rounded ? operands : graph::ElementOf(gradient);
}

class Rewriter {
 public:
  Rewriter(const ForwardMatch& forward, const UsesMatch& uses,
           const std::optional<Visibility>& visibility, BlockOrder& order)
      : forward_(forward),
        uses_(uses),
        visibility_(visibility),
        order_(order),
        of_queries_(forward.OfQueries()),
        of_scores_(Concat(of_queries_, forward.key)),
        op_builder_(forward.output.value.getDefiningOp()),
        builder_(op_builder_, forward.output.value.getLoc()) {}

  void Run() {
    BuildAttention();
    EndStage();
    for (const UsesMatch::Correction& correction : uses_.corrections) {
      BuildCorrection(correction);
      EndStage();
    }
    if (!uses_.gradients.empty()) {
      BuildGradient();
      EndStage();
    }
    // The replacements come last, so that the old ops stay as they were matched until then.
    auto is_inner = [&](Value value) { return uses_.IsInner(value); };
    for (auto [old, fresh] : replacements_) {
      old.replaceUsesWithIf(fresh, [&](mlir::OpOperand& use) {
        return !is_inner(old) || llvm::none_of(use.getOwner()->getResults(), is_inner);
      });
    }
    for (const Stage& stage : stages_) order_.MoveDependentsAfter(stage.results, stage.end);
  }

 private:
  // New ops that stand together. Some users of the values that they replace may come before them.
  struct Stage {
    llvm::SmallVector<Value> results;
    Operation* end;  // An unused constant, which only marks the place.
  };

  void EndStage() {
    stages_.push_back(
        {std::exchange(unstaged_, {}), builder_.Splat(0, op_builder_.getI1Type()).getDefiningOp()});
  }

  mlir::RankedTensorType TypeWith(PointRef variables, mlir::Type element) const {
    return graph::TensorOf(SizesOf(variables), element);
  }

  // With all the columns as one dimension.
  Sizes JoinColumns(PointRef leading) const {
    return graph::Join(SizesOf(leading), graph::Product(SizesOf(forward_.columns)));
  }

  void Replace(const Access& old, Value tensor, PointRef variables) {
    replacements_.emplace_back(
        old.value, unstaged_.emplace_back(ArrangeLike(builder_, tensor, variables, old)));
  }

  // Names the ops that lead to these values, back to the first dots.
  void LocateAt(llvm::ArrayRef<Value> ends) {
    llvm::SetVector<Value> found(ends.begin(), ends.end());
    for (size_t i = 0; i < found.size(); ++i) {
      for (Value operand : found[i].getDefiningOp()->getOperands()) {
        if (uses_.IsInner(operand)) found.insert(operand);
      }
    }
    builder_.set_location(op_builder_.getFusedLoc(
        llvm::map_to_vector(llvm::reverse(found), [](Value value) { return value.getLoc(); })));
  }

  // That of the scores' product and these dots.
  Accuracy AccuracyWith(llvm::ArrayRef<Value> dots) const {
    llvm::SmallVector<Operation*> ops = {forward_.products.value.getDefiningOp()};
    for (Value dot : dots) ops.push_back(dot.getDefiningOp());
    return JointAccuracy(ops);
  }

  void BuildAttention() {
    const Value output = forward_.output.value;
    LocateAt({output, forward_.total.value, forward_.largest.value});
    const Point of_keys = Concat(forward_.batch, forward_.key);
    const Value queries = Arrange(builder_, forward_.queries, Concat(of_queries_, forward_.depth));
    const Value keys = Arrange(builder_, forward_.keys, Concat(of_keys, forward_.depth));
    const Value values =
        builder_.Reshape(Arrange(builder_, forward_.values, Concat(of_keys, forward_.columns)),
                         JoinColumns(of_keys));
    llvm::SmallVector<Value> visible;
    mlir::FloatAttr hidden_score;
    if (visibility_) {
      for (const Access& end : visibility_->range)
        visible.push_back(Arrange(builder_, end, of_queries_));
      hidden_score = op_builder_.getF64FloatAttr(visibility_->hidden_score);
    }

    Regions regions(uses_, forward_.total, builder_, of_scores_);
    llvm::SmallVector<Access> yielded = {forward_.scores};
    if (!forward_.factor.IsOne())
      yielded.push_back({forward_.factor.Build(builder_, of_scores_), of_scores_});
    regions.Add(forward_.products.value, yielded);

    const mlir::Type statistic = TypeWith(of_queries_, op_builder_.getF32Type());
    attention_ = graph::AttentionOp::create(
        op_builder_, builder_.location(),
        graph::WithSizes(graph::TypeOf(output), JoinColumns(of_queries_)),
        mlir::TypeRange{statistic, statistic}, queries, keys, values, visible, regions.extras(),
        hidden_score, /*highest=*/false);
    AskFor(AccuracyWith(output), attention_);
    regions.MoveInto(attention_);
    output_ = ZeroWhereNothingIsKept(attention_.getOutput());

    const Point of_output = Concat(of_queries_, forward_.columns);
    Replace(forward_.output, builder_.Reshape(output_, SizesOf(of_output)), of_output);
    Replace(forward_.largest, attention_.getStatistics()[0], of_queries_);
    Replace(forward_.total, attention_.getStatistics()[1], of_queries_);
  }

  // A query whose softmax is NaN gets NaN from the op, whatever its factors are. But if the program
  // selects 0 for every one of its weights, its output is 0.
  Value ZeroWhereNothingIsKept(Value output) {
    auto zero_unless = [&](Value condition) {
      const Value spread = builder_.Broadcast(condition, graph::SizesOf(output),
                                              graph::Sequence(0, std::ssize(of_queries_)));
      output = builder_.Select(spread, output, builder_.SplatLike(0, output));
    };
    if (forward_.zeroes_nan) {
      const Value total = attention_.getStatistics()[1];
      zero_unless(builder_.Compare(graph::Predicate::kEq, total, total));
    }
    Monomial conditions;
    Point varied;
    for (const Monomial::Factor& factor : forward_.factor.factors) {
      if (factor.kind == Monomial::Factor::Kind::kNumber) continue;
      conditions.MultiplyBy(factor);
      varied.append(*VariablesOf(factor.base));
    }
    if (conditions.IsOne()) return output;
    auto is_varied = [&](const Index& variable) { return llvm::is_contained(varied, variable); };
    const Point of_rows = llvm::filter_to_vector<4>(of_queries_, is_varied);
    const Point of_keys = is_varied(forward_.key) ? Point{forward_.key} : Point(1);
    const Value kept = builder_.Reduce<graph::MaxOp>(
        conditions.Build(builder_, Concat(of_rows, of_keys)), std::ssize(of_rows));
    zero_unless(Arrange(builder_, {builder_.Compare(graph::Predicate::kGt, kept, 0.0), of_rows},
                        of_queries_));
    return output;
  }

  Value OutputGradient() {
    return Arrange(builder_, uses_.output_gradient, Concat(of_queries_, forward_.columns));
  }

  // Goes to after the last of these values and the old output, which follows the attention.
  void InsertAfter(llvm::ArrayRef<Value> values) {
    Operation* last = forward_.output.value.getDefiningOp();
    for (Value value : values) {
      if (order_.IsBefore(last, value.getDefiningOp())) last = value.getDefiningOp();
    }
    op_builder_.setInsertionPointAfter(last);
  }

  void BuildCorrection(const UsesMatch::Correction& correction) {
    InsertAfter(correction.result.value);
    builder_.set_location(correction.result.value.getLoc());
    const Value gradient = builder_.Widen(OutputGradient());
    const Value products = builder_.Mul(gradient, builder_.Widen(output_));
    const Value sums = builder_.Reduce<graph::AddOp>(products, std::ssize(of_queries_));
    Replace(correction.result, builder_.Mul(sums, correction.scale.Build(builder_, of_queries_)),
            of_queries_);
  }

  void BuildGradient() {
    const mlir::Type element = graph::ElementOf(attention_.getQueries());
    const Point of_keys = Concat(forward_.batch, forward_.key);
    const Point of_operands[] = {Concat(of_queries_, forward_.depth),
                                 Concat(of_keys, forward_.depth),
                                 Concat(of_keys, forward_.columns)};
    graph::Shape of;
    llvm::SmallVector<Access> terms, replaced;
    llvm::SmallVector<Point> variables;
    llvm::SmallVector<mlir::Type> types;
    for (const UsesMatch::Gradient& gradient : uses_.gradients) {
      of.push_back(gradient.operand);
      terms.push_back(gradient.terms);
      replaced.push_back(gradient.result);
      variables.push_back(of_operands[gradient.operand]);
      types.push_back(TypeWith(variables.back(), StoredType(gradient.result.value, element)));
    }
    for (const Access& stored : uses_.stored) {
      terms.push_back(stored);
      replaced.push_back(stored);
      variables.push_back(of_scores_);
      types.push_back(TypeWith(of_scores_, graph::ElementOf(stored.value)));
    }
    const auto ends = llvm::map_to_vector(replaced, [](const Access& own) { return own.value; });
    InsertAfter(ends);
    LocateAt(ends);

    Regions regions(uses_, forward_.total, builder_, of_scores_);
    regions.Add(forward_.products.value, forward_.scores);
    regions.Add({forward_.products.value, forward_.shares.value, uses_.weights_gradient.value},
                terms);
    const auto extras = llvm::map_to_vector(
        regions.extras(), [&](Value extra) { return Recomputed(extra, op_builder_); });
    const bool skips = llvm::all_of(
        terms, [&](const Access& term) { return VanishesWithShare(term.value, forward_, uses_); });
    const Value output_gradient = OutputGradient();
    auto gradient = graph::AttentionGradientOp::create(
        op_builder_, builder_.location(), types, attention_.getQueries(), attention_.getKeys(),
        attention_.getValues(), output_gradient, attention_.getStatistics()[0], of,
        skips ? mlir::ValueRange(attention_.getVisible()) : mlir::ValueRange(), extras,
        skips ? attention_.getHiddenScoreAttr() : nullptr,
        /*highest=*/false);
    AskFor(AccuracyWith(llvm::ArrayRef(ends).take_front(of.size())), gradient);
    regions.MoveInto(gradient);
    for (auto [old, result, own] : llvm::zip_equal(replaced, gradient.getResults(), variables))
      Replace(old, result, own);
  }

  const ForwardMatch& forward_;
  const UsesMatch& uses_;
  const std::optional<Visibility>& visibility_;
  BlockOrder& order_;
  const Point of_queries_, of_scores_;  // The variables of the new op's dimensions.
  mlir::OpBuilder op_builder_;
  Builder builder_;
  graph::AttentionOp attention_;
  Value output_;  // With the dimensions of the op's.
  llvm::SmallVector<std::pair<Value, Value>> replacements_;
  llvm::SmallVector<Stage> stages_;
  llvm::SmallVector<Value> unstaged_;  // The results of the current stage.
};

}  // namespace

void Rewrite(const ForwardMatch& forward, const UsesMatch& uses,
             const std::optional<Visibility>& visibility, BlockOrder& order) {
  Rewriter(forward, uses, visibility, order).Run();
}

}  // namespace modelc::attention
