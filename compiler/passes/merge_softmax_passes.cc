// graph-merge-softmax-passes: takes a long row's maximum and its sum of exponentials in one pass.
//
// A row that is too long for one kernel is read from memory once for max(x), and again for
// sum(exp(x - max)). Instead, one reduction carries pairs (m, s), each of which stands for the sum
// s · e^m. An element is the pair (x, 1), and two pairs with m₁ ≥ m₂ combine to
//
//   (m₁, s₁ + s₂ · exp(m₂ - m₁))
//
// Such a sum cannot be compensated, so it is taken in stages of at most kSumBlock terms. Each stage
// folds the row into lines and combines those, so that lanes and threads never exchange anything:
//
//   [16, 50304]  →  [16, 393, 128] over [1]  →  [16, 128] over [1]  →  [16]

#include <cmath>

#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/passes/estimates.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::ElementCount;
using graph::Predicate;
using graph::ReduceOp;
using graph::SizesOf;
using mlir::Operation;
using mlir::Value;
using Values = Builder::Values;

// A line is a multiple of this long, which is whole vectors on every target.
constexpr int64_t kLineUnit = 128;
// A stage combines at most this many lines.
constexpr int64_t kMostLines = kSumBlock / 2;
// The operations of CombinePairs beyond the maximum, the subtraction, the exponential and the
// addition, which two passes need as well.
constexpr double kExtraOperations = 8;

// sum(exp(logits - shift)), where the shift of each row comes from its maximum.
struct Softmax {
  ReduceOp max, sum;
  Value logits, shift;
};

template <typename Op>
bool ReducesBy(ReduceOp reduce, double identity) {
  return reduce && mlir::isa_and_present<Op>(graph::SoleCombinerOp(reduce.getCombiner())) &&
         IsSplatOf(reduce.getInits()[0], identity);
}

// The other operand of an op that gives either that or a constant. JAX guards a maximum with
// max(-∞, m) in softmax, and with select(is_finite(m), m, 0) in logsumexp.
Value GuardedBy(Operation* op) {
  if (!mlir::isa<graph::MaxOp, graph::SelectOp>(op)) return nullptr;
  Value guarded = op->getOperands().take_back(2)[0], guard = op->getOperands().back();
  if (SplatOf(guarded)) std::swap(guarded, guard);
  const std::optional<HostTensor> constant = SplatOf(guard);
  const bool is_harmless =
      constant && (mlir::isa<graph::MaxOp>(op) || std::isfinite(constant->DoubleAt(0)));
  return is_harmless ? guarded : nullptr;
}

// The reduction that gives each element of `shift` its value, if that is the result for the
// element's own row, which is the dimensions from `first_dim` on.
ReduceOp ReductionBehind(Value shift, size_t first_dim) {
  constexpr int kMostSteps = 8;
  IndexSpace space;
  Point point = LoopPoint(graph::TypeOf(shift), space);
  const Point row(point.begin(), point.begin() + first_dim);
  const Size rows = graph::Product(SizesOf(shift).take_front(first_dim));
  Operation* op = shift.getDefiningOp();
  for (int step = 0; op != nullptr && step < kMostSteps; ++step) {
    if (auto reduce = mlir::dyn_cast<ReduceOp>(op)) return point == row ? reduce : nullptr;
    // The condition of a select must not vary along the row.
    if (mlir::isa<graph::SelectOp>(op) && !SurelyAtMost(ElementCount(op->getResult(0)), rows))
      return nullptr;
    if (IsMove(op)) point = MovedFrom(op, point);
    const Value source = IsMove(op) ? op->getOperand(0) : GuardedBy(op);
    op = source ? source.getDefiningOp() : nullptr;
  }
  return nullptr;
}

std::optional<Softmax> Match(ReduceOp sum) {
  if (!ReducesBy<graph::AddOp>(sum, 0)) return std::nullopt;
  auto exp = sum.getInputs()[0].getDefiningOp<graph::ExpOp>();
  auto sub = exp ? exp.getInput().getDefiningOp<graph::SubOp>() : nullptr;
  // In 16 bits, the model rounds each difference and each exponential.
  if (!sub || graph::ElementBytes(graph::ElementOf(sub)) < 4 || graph::TypeOf(sub).getEncoding() ||
      ElementCount(sub) == 0) {
    return std::nullopt;
  }
  const int64_t first_dim = graph::RankOf(sum.getResult(0));
  // The number of stages depends on the length of a row.
  if (sum.getDims() != graph::ShapeRef(graph::Sequence(first_dim, graph::RankOf(sub))) ||
      SizesOf(sub).drop_front(first_dim).is_open()) {
    return std::nullopt;
  }
  ReduceOp max = ReductionBehind(sub.getRhs(), first_dim);
  if (!ReducesBy<graph::MaxOp>(max, -INFINITY) || max.getInputs()[0] != sub.getLhs() ||
      max.getDims() != sum.getDims() || max->getBlock() != sum->getBlock()) {
    return std::nullopt;
  }
  return Softmax{max, sum, sub.getLhs(), sub.getRhs()};
}

int64_t LineFor(int64_t length) {
  return llvm::alignTo(llvm::divideCeil(length, kMostLines), kLineUnit);
}

// Whether another reduction would have shared one of the two passes, as an argmax or an entropy
// does. That pass would remain.
bool HasSibling(const Softmax& softmax) {
  auto is_other = [&](Operation* user) {
    return mlir::isa<ReduceOp>(user) && user != softmax.max && user != softmax.sum;
  };
  auto leads_to_other = [&](Operation* user) {
    return is_other(user) ||
           (mlir::isa<graph::Elementwise>(user) && llvm::any_of(user->getUsers(), is_other));
  };
  return llvm::any_of(softmax.logits.getUsers(), is_other) ||
         llvm::any_of(softmax.sum->getOperand(0).getUsers(), leads_to_other);
}

int64_t RowLengthOf(const Softmax& softmax) {
  return graph::Product(
             SizesOf(softmax.logits).drop_front(graph::RankOf(softmax.max->getResult(0))))
      .fixed();
}

bool BeatsTwoPasses(const Softmax& softmax, const Costs& costs) {
  const int64_t length = RowLengthOf(softmax),
                rows = graph::TypicalCountOf(softmax.max->getResult(0));
  if (length <= costs.longest_row || rows * LineFor(length) < costs.min_parallelism * kLineUnit ||
      HasSibling(softmax)) {
    return false;
  }
  auto widened = softmax.logits.getDefiningOp<graph::ConvertOp>();
  const int64_t bytes = BytesOf(widened ? widened.getInput() : softmax.logits);
  // The second pass has two stages.
  const double second_pass =
      2 * CostOfLaunch(costs) + (bytes > costs.cache_bytes ? bytes * costs.per_byte : 0);
  return kExtraOperations * rows * length < second_pass;
}

// The sum stays finite unless a maximum is NaN: equal infinities count as equal numbers.
Values CombinePairs(mlir::ValueRange first, mlir::ValueRange second, Builder& builder) {
  const Value rises = builder.Compare(Predicate::kLt, first[0], second[0]);
  const Value is_level = builder.Compare(Predicate::kEq, first[0], second[0]);
  const Value distance = builder.Unary<graph::AbsOp>(builder.Sub(first[0], second[0]));
  const Value fall = builder.Unary<graph::NegOp>(distance);
  const Value scale =
      builder.Unary<graph::ExpOp>(builder.Select(is_level, builder.SplatLike(0, fall), fall));
  const Value higher = builder.Select(rises, second[1], first[1]);
  const Value lower = builder.Select(rises, first[1], second[1]);
  const Value sum = builder.Add(higher, builder.Mul(lower, scale));
  return {builder.Max(first[0], second[0]), sum};
}

Values ReducePairs(const Values& pairs, int64_t dim, const Softmax& softmax, Builder& builder) {
  const Value lowest = softmax.max->getOperand(1);
  return builder.Reduce(pairs, {lowest, builder.SplatLike(0, lowest)}, dim,
                        [&](mlir::ValueRange first, mlir::ValueRange second) {
                          return CombinePairs(first, second, builder);
                        });
}

// Combines the whole lines of each row, which is the last dimension. The pairs that are left over
// follow the result.
Values CombineLines(const Values& pairs, const Softmax& softmax, Builder& builder) {
  const SizesRef rows = SizesOf(pairs[0]).drop_back();
  const int64_t dim = std::ssize(rows), length = SizesOf(pairs[0]).back().fixed();
  const int64_t line = LineFor(length), lines = length / line, left_over = length % line;
  Values folded;
  for (Value part : pairs) {
    folded.push_back(builder.Reshape(builder.SliceDim(part, dim, 0, lines * line),
                                     graph::Join(rows, lines, line)));
  }
  Values combined = ReducePairs(folded, dim, softmax, builder);
  if (left_over == 0) return combined;
  for (auto [result, part] : llvm::zip(combined, pairs))
    result = builder.Concat({result, builder.SliceDim(part, dim, lines * line, left_over)}, dim);
  return combined;
}

void Merge(Softmax softmax) {
  mlir::OpBuilder op_builder(softmax.max);
  Builder builder(op_builder, op_builder.getFusedLoc({softmax.max.getLoc(), softmax.sum.getLoc()}));
  const SizesRef rows = SizesOf(softmax.max.getResult(0));
  const Sizes shape = graph::Join(rows, RowLengthOf(softmax));
  const Value logits = builder.Reshape(softmax.logits, shape);
  Values pairs = {logits, builder.SplatLike(1, logits)};
  while (SizesOf(pairs[0]).back().fixed() > kSumBlock)
    pairs = CombineLines(pairs, softmax, builder);
  pairs = ReducePairs(pairs, std::ssize(rows), softmax, builder);
  softmax.max.getResult(0).replaceAllUsesWith(pairs[0]);

  // The factor is 1 where the shift is the maximum. If that is infinite, it is NaN, 0 or infinite,
  // just as the model's own sum is.
  op_builder.setInsertionPoint(softmax.sum);
  Value shift = softmax.shift;
  for (int64_t dim : softmax.sum.getDims()) shift = builder.SliceDim(shift, dim, 0, 1);
  const Value factor =
      builder.Unary<graph::ExpOp>(builder.Sub(pairs[0], builder.Reshape(shift, rows)));
  softmax.sum.getResult(0).replaceAllUsesWith(builder.Mul(pairs[1], factor));
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const Costs& costs) {
  bool changed = false;
  function.walk([&](ReduceOp sum) {
    const std::optional<Softmax> softmax = Match(sum);
    if (!softmax || !BeatsTwoPasses(*softmax, costs)) return;
    Merge(*softmax);
    changed = true;
  });
  return changed ? ApplyRewrites(function) : mlir::success();
}

}  // namespace

Pass MergeSoftmaxPasses(const Costs& costs) {
  return {"graph-merge-softmax-passes", "Takes a long softmax's maximum and sum in one pass",
          [costs](mlir::func::FuncOp function) { return RunOn(function, costs); }};
}

}  // namespace modelc
