#include "compiler/passes/attention/forward_match.h"

#include "compiler/constants.h"
#include "compiler/passes/open_sizes.h"

namespace modelc::attention {
namespace {

using graph::Join;
using graph::Shape;
using graph::SizesOf;

// A variable that should have been two, of which the second has this size.
struct Split {
  const Atom* variable;
  Size minor;
};

// Visits what element-wise ops and moves lead back to from an access, nearest first. It does not go
// beyond an access for which `visit` returns false.
void WalkBack(const Access& start, llvm::function_ref<bool(const Access&)> visit) {
  constexpr size_t kMostVisits = 128;
  llvm::SmallVector<Access> found = {start};
  auto add = [&](const Access& access) {
    if (!llvm::is_contained(found, access)) found.push_back(access);
  };
  for (size_t i = 0; i < found.size() && i < kMostVisits; ++i) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `found` grows below.
    const Access access = found[i];
    if (!visit(access)) continue;
    if (const std::optional<Access> before = BeforeMove(access)) add(*before);
    if (auto op = access.value.getDefiningOp<graph::Elementwise>()) {
      for (mlir::Value operand : op->getOperands()) add({operand, access.point});
    }
  }
}

// Looks past conversions, and past the maximum with -infinity that JAX adds.
Access Behind(Access access) {
  while (true) {
    access = BehindConversions(access);
    auto max = access.value.getDefiningOp<graph::MaxOp>();
    if (!max) return access;
    const bool is_left = IsSplatOf(max.getLhs(), -INFINITY);
    if (!is_left && !IsSplatOf(max.getRhs(), -INFINITY)) return access;
    access.value = is_left ? max.getRhs() : max.getLhs();
  }
}

class Matcher {
 public:
  // `digits` has the sizes of the variables of each dimension of the probabilities.
  Matcher(graph::DotOp second, int side, llvm::ArrayRef<Sizes> digits)
      : second_(second), side_(side), own_(DotSide::Of(second, side)) {
    match_.space = std::make_unique<IndexSpace>();
    for (const Sizes& sizes : digits) {
      const Point& variables = variables_.emplace_back(
          llvm::map_to_vector<4>(sizes, [&](Size size) { return match_.space->Variable(size); }));
      point_.push_back(Linearize(variables, sizes));
    }
  }

  std::optional<ForwardMatch> Match() {
    LabelSecondDot();
    const Access weights{own_.value, point_};
    NoteSplits(weights);
    NoteSplits(match_.values);
    if (!MatchSoftmax(weights) || !MatchProducts()) return std::nullopt;
    return std::move(match_);
  }

  // After Match: splits a variable that a reshape divides, if there was one.
  bool Refine(llvm::MutableArrayRef<Sizes> digits) const {
    for (auto [variables, sizes] : llvm::zip(variables_, digits)) {
      if (!split_ || !llvm::is_contained(variables, Index(split_->variable))) continue;
      const size_t digit = llvm::find(variables, Index(split_->variable)) - variables.begin();
      sizes[digit] = *ExactQuotient(sizes[digit], split_->minor);
      sizes.insert(sizes.begin() + digit + 1, split_->minor);
      return true;
    }
    return false;
  }

 private:
  Point VariablesAlong(graph::ShapeRef dims) const {
    return *VariablesOf(graph::Pick(point_, dims), graph::Pick(SizesOf(own_.value), dims));
  }

  void LabelSecondDot() {
    match_.batch = VariablesAlong(own_.batch);
    match_.rows = VariablesAlong(own_.free);
    // The longest comes last, so that neighbouring queries are neighbours in the sequence.
    llvm::stable_sort(match_.rows, [](const Index& a, const Index& b) {
      return LargeValueOf(a.max()) < LargeValueOf(b.max());
    });
    match_.key = point_[own_.depth[0]];

    const DotSide other = DotSide::Of(second_, 1 - side_);
    Point values = LoopPoint(graph::TypeOf(other.value), *match_.space);
    for (auto [dim, shared] :
         llvm::zip(Join(other.batch, other.depth), Join(own_.batch, own_.depth))) {
      values[dim] = point_[shared];
    }
    match_.columns = graph::Pick(values, other.free);
    llvm::erase(match_.columns, Index());
    match_.values = BehindMoves({other.value, values});
    match_.output =
        side_ == 0 ? ResultOf(second_, point_, values) : ResultOf(second_, values, point_);
  }

  // A reshape may part what the second dot takes as one dimension, such as its batch and its heads.
  void NoteSplits(const Access& start) {
    WalkBack(start, [&](const Access& access) {
      for (const Index& index : access.point) {
        for (auto [atom, factor] : index.terms()) {
          const Atom* whole = atom->IsLeaf() ? nullptr : atom->dividend.AsAtom();
          if (!whole || !ExactQuotient(whole->size, atom->divisor)) continue;
          if (llvm::is_contained(Concat(match_.batch, match_.rows), Index(whole)))
            split_ = Split{whole, atom->divisor};
        }
      }
      const std::optional<Point> variables = VariablesOf(access);
      return variables && llvm::is_contained(*variables, match_.key);
    });
  }

  // What `access` combines over all the keys, if it does so by this op.
  template <typename Op>
  std::optional<Access> Reduced(const Access& access, double identity) const {
    auto reduce = access.value.getDefiningOp<graph::ReduceOp>();
    if (!reduce || !mlir::isa_and_present<Op>(graph::SoleCombinerOp(reduce.getCombiner())) ||
        !IsSplatOf(reduce.getInits()[0], identity) || ReducedOrder(reduce).size() != 1 ||
        !Has(access, Concat(match_.batch, match_.rows))) {
      return std::nullopt;
    }
    Access input{reduce.getInputs()[0], UnreducedPoint(reduce, access.point)};
    input.point[ReducedOrder(reduce)[0]] = match_.key;
    return Has(input, match_.OfScores()) ? std::optional(Behind(input)) : std::nullopt;
  }

  bool MatchSoftmax(const Access& weights) {
    match_.weights = Monomial::Of(weights);
    for (const Monomial::Factor& factor : match_.weights.factors) {
      const auto shares = Reduced<graph::AddOp>(factor.base, 0);
      if (factor.exponent != -1 || !shares || match_.weights.ExponentOf(*shares) != 1) continue;
      match_.total = factor.base;
      match_.shares = *shares;
    }
    auto power = match_.shares.value ? match_.shares.value.getDefiningOp<graph::ExpOp>() : nullptr;
    if (!power) return false;
    const Access shifted = BehindConversions({power->getOperand(0), match_.shares.point});
    auto difference = shifted.value.getDefiningOp<graph::SubOp>();
    if (!difference) return false;
    match_.scores = {difference.getLhs(), shifted.point};
    match_.largest = Behind({difference.getRhs(), shifted.point});

    const Monomial softmax{
        .factors = {{.base = match_.shares}, {.base = match_.total, .exponent = -1}}};
    match_.factor = match_.weights;
    match_.factor.DivideBy(softmax);
    // PyTorch exports this for the queries whose keys are all masked.
    llvm::erase_if(match_.factor.factors, [&](const Monomial::Factor& factor) {
      auto test = factor.base.value.getDefiningOp<graph::CompareOp>();
      if (factor.kind != Monomial::Factor::Kind::kIfFalse || !test ||
          test.getPredicate() != graph::Predicate::kNe || test.getLhs() != test.getRhs()) {
        return false;
      }
      Monomial tested = Monomial::Of({test.getLhs(), factor.base.point});
      tested.DivideBy(softmax);
      match_.zeroes_nan |= tested.IsOne();
      return tested.IsOne();
    });
    return Reduced<graph::MaxOp>(match_.largest, -INFINITY) == Behind(match_.scores);
  }

  bool MatchProducts() {
    for (const Access& products : DotsBehind(match_.scores)) {
      if (products.value.getDefiningOp()->getBlock() != second_->getBlock()) continue;
      auto operands =
          OperandsOf(products.value.getDefiningOp<graph::DotOp>(), products.point,
                     [&](Size size) { return match_.depth = match_.space->Variable(size); });
      if (!operands) continue;
      auto& [queries, keys] = *operands;
      const Point of_keys = Concat(match_.batch, match_.key, match_.depth);
      if (Has(queries, of_keys)) std::swap(queries, keys);
      if (!Has(keys, of_keys) || !Has(queries, Concat(match_.batch, match_.rows, match_.depth)))
        continue;
      NoteSplits(keys);
      match_.products = products;
      match_.queries = BehindMoves(queries);
      match_.keys = BehindMoves(keys);
      return graph::ElementOf(keys.value) == graph::ElementOf(match_.values.value);
    }
    return false;
  }

  graph::DotOp second_;
  int side_;
  DotSide own_;
  llvm::SmallVector<Point> variables_;  // Of each dimension of the probabilities.
  Point point_;                         // Of the probabilities.
  ForwardMatch match_;
  std::optional<Split> split_;
};

}  // namespace

DotSide DotSide::Of(graph::DotOp dot, int side) {
  if (side == 0)
    return {dot.getLhs(), Shape(dot.getLhsBatch()), dot.getLhsFree(),
            Shape(dot.getLhsContracting())};
  return {dot.getRhs(), Shape(dot.getRhsBatch()), dot.getRhsFree(), Shape(dot.getRhsContracting())};
}

Access ResultOf(graph::DotOp dot, PointRef lhs, PointRef rhs) {
  return {dot, Concat(graph::Pick(lhs, Join(dot.getLhsBatch(), dot.getLhsFree())),
                      graph::Pick(rhs, dot.getRhsFree()))};
}

std::optional<std::array<Access, 2>> OperandsOf(graph::DotOp dot, PointRef point,
                                                llvm::function_ref<Index(Size)> depth) {
  const Sizes summed = graph::Pick(SizesOf(dot.getLhs()), dot.getLhsContracting());
  if (llvm::count_if(summed, [](Size size) { return size != 1; }) != 1) return std::nullopt;
  const Point along =
      llvm::map_to_vector<4>(summed, [&](Size size) { return size != 1 ? depth(size) : Index(); });
  const PointRef batch = point.take_front(dot.getLhsBatch().size());
  PointRef free = point.drop_front(batch.size());
  std::array<Access, 2> operands;
  for (auto [number, operand] : llvm::enumerate(operands)) {
    const DotSide side = DotSide::Of(dot, number);
    operand = {side.value,
               graph::Pick(Concat(batch, free.take_front(side.free.size()), along),
                           graph::InversePermutation(Join(side.batch, side.free, side.depth)))};
    free = free.drop_front(side.free.size());
  }
  return operands;
}

llvm::SmallVector<Access> DotsBehind(const Access& access) {
  const Point variables = *VariablesOf(access);
  llvm::SmallVector<Access> dots;
  WalkBack(access, [&](const Access& found) {
    if (!Has(found, variables)) return false;
    if (found.value.getDefiningOp<graph::DotOp>()) dots.push_back(found);
    return true;
  });
  return dots;
}

std::optional<ForwardMatch> ForwardMatch::Find(graph::DotOp second, int side) {
  constexpr int kMostSplits = 4;
  const DotSide own = DotSide::Of(second, side);
  if (own.depth.size() != 1 || SizesOf(own.value)[own.depth[0]].most() < 2 ||
      !graph::IsFloat(second))
    return std::nullopt;
  auto digits = llvm::map_to_vector(SizesOf(own.value), [](Size size) { return Sizes{size}; });
  std::optional<ForwardMatch> finest;
  for (int splits = 0; splits <= kMostSplits; ++splits) {
    Matcher matcher(second, side, digits);
    if (std::optional<ForwardMatch> match = matcher.Match()) finest = std::move(match);
    if (!matcher.Refine(digits)) break;
  }
  // The kernels keep a query and its output in fast memory.
  if (finest && SizesRef(SizesOf(Concat(finest->depth, finest->columns))).is_open())
    return std::nullopt;
  return finest;
}

void ForwardMatch::ShareRepeatedHeads() {
  const Point own = Concat(*VariablesOf(keys), *VariablesOf(values));
  auto is_own = [&](const Index& variable) { return llvm::is_contained(own, variable); };
  rows = Concat(llvm::filter_to_vector(batch, std::not_fn(is_own)), rows);
  llvm::erase_if(batch, std::not_fn(is_own));
}

}  // namespace modelc::attention
