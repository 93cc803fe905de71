// graph-fuse-attention: finds two products around a softmax, and makes them one graph.attention.
//
//   s = any element-wise ops on dot(q, k)       scales, masks and biases
//   e = exp(s - max(s))
//   dot(e / sum(e), v)
//
// Exporters spell the moves between these in many ways. So the match follows one symbolic element
// back from the second product, and only compares the points at which it arrives. Scores that
// something else reads too, as a training step does, have to be stored, and are left alone.

#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"
#include "llvm/ADT/SetVector.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Join;
using graph::Shape;
using graph::ShapeOf;
using mlir::Operation;
using mlir::Value;

struct Side {
  Value value;
  Shape batch, free, depth;
};

std::array<Side, 2> SidesOf(graph::DotOp dot) {
  return {Side{dot.getLhs(), Shape(dot.getLhsBatch()), dot.getLhsFree(),
               Shape(dot.getLhsContracting())},
          Side{dot.getRhs(), Shape(dot.getRhsBatch()), dot.getRhsFree(),
               Shape(dot.getRhsContracting())}};
}

Point WithoutZeros(Point point) {
  llvm::erase(point, Index());
  return point;
}

// A tensor, with a variable or 0 for each of its dimensions.
struct Labelled {
  // Whether its variables are just these, in any order.
  bool Has(PointRef variables) const {
    const Point own = WithoutZeros(point);
    return std::is_permutation(own.begin(), own.end(), variables.begin(), variables.end());
  }

  // With its dimensions in the order of `variables`, and then reshaped.
  Value Arrange(Builder& builder, PointRef variables, graph::ShapeRef shape) const {
    Shape order;
    for (const Index& variable : variables)
      order.push_back(llvm::find(point, variable) - point.begin());
    return builder.Reshape(
        builder.Transpose(value, Join(graph::OtherDims(point.size(), order), order)), shape);
  }

  Value value;
  Point point;
};

Shape SizesOf(PointRef variables) {
  return llvm::map_to_vector<6>(variables,
                                [](const Index& variable) { return variable.max() + 1; });
}

Point Both(PointRef first, PointRef second) {
  return llvm::to_vector_of<Index, 4>(llvm::concat<const Index>(first, second));
}

class Matcher {
 public:
  Matcher(graph::DotOp second, int side) : second_(second), side_(side) {}

  bool Match(const AttentionFilter& can_compute) {
    const Side shares = SidesOf(second_)[side_], values = SidesOf(second_)[1 - side_];
    if (shares.depth.size() != 1 || !graph::IsFloat(second_) ||
        ShapeOf(shares.value)[shares.depth[0]] < 2)
      return false;
    const Point point = LoopPoint(graph::TypeOf(shares.value), space_);
    key_ = point[shares.depth[0]];
    batch_ = WithoutZeros(graph::Pick(point, shares.batch));
    rows_ = WithoutZeros(graph::Pick(point, shares.free));
    values_ = {values.value, LoopPoint(graph::TypeOf(values.value), space_)};
    for (auto [own, shared] :
         llvm::zip(Join(values.batch, values.depth), Join(shares.batch, shares.depth)))
      values_.point[own] = point[shared];
    columns_ = WithoutZeros(graph::Pick(values_.point, values.free));

    const std::optional<Access> scores = MatchSoftmax({shares.value, point});
    if (!scores || !MatchScores(*scores) ||
        graph::ElementOf(keys_.value) != graph::ElementOf(values.value))
      return false;
    if (IsBetterSummedApart()) return false;
    auto is_inside = [&](Operation* user) { return user == second_ || matched_.contains(user); };
    return llvm::all_of(matched_,
                        [&](Operation* op) { return llvm::all_of(op->getUsers(), is_inside); }) &&
           can_compute(graph::ElementOf(values.value), depth_.max() + 1,
                       graph::Product(SizesOf(columns_)));
  }

  void Rewrite() {
    mlir::OpBuilder ops(second_);
    llvm::SmallVector<mlir::Location> locations = {second_.getLoc()};
    for (Operation* op : matched_) locations.push_back(op->getLoc());
    Builder builder(ops, ops.getFusedLoc(llvm::to_vector(llvm::reverse(locations))));
    const int64_t rows = graph::Product(SizesOf(rows_)), keys = key_.max() + 1,
                  depth = depth_.max() + 1;
    const int64_t columns = graph::Product(SizesOf(columns_));
    auto arrange = [&](const Labelled& tensor, PointRef first, PointRef last,
                       graph::ShapeRef matrix) {
      return tensor.Arrange(builder, Both(Both(batch_, first), last),
                            Join(SizesOf(batch_), matrix));
    };

    auto body = std::make_unique<mlir::Block>();
    mlir::OpBuilder inner(ops.getContext());
    inner.setInsertionPointToEnd(body.get());
    auto add_argument = [&](Value value) {
      return body->addArgument(graph::ScalarLike(value.getType()), value.getLoc());
    };
    Value score = add_argument(first_);
    llvm::SmallVector<Value> extras;
    for (const auto& [link, operand] : llvm::reverse(chain_)) {
      Operation* const op = link.value.getDefiningOp();
      Operation* const copy = inner.clone(*op);
      for (mlir::OpOperand& use : copy->getOpOperands()) {
        if (use.get() == operand) {
          use.set(score);
          continue;
        }
        extras.push_back(arrange({use.get(), link.point}, rows_, key_, {rows, keys}));
        use.set(add_argument(use.get()));
      }
      score = copy->getResult(0);
      score.setType(graph::ScalarLike(score.getType()));
    }
    graph::YieldOp::create(inner, second_.getLoc(), score);

    const Value queries = arrange(queries_, rows_, depth_, {rows, depth}),
                all_keys = arrange(keys_, key_, depth_, {keys, depth});
    const Value values = arrange(values_, key_, columns_, {keys, columns});
    auto attention = graph::AttentionOp::create(
        ops, builder.location(), second_.getType().clone(Join(SizesOf(batch_), rows, columns)),
        queries, all_keys, values, extras, first_.getHighest() || second_.getHighest());
    attention.getScore().push_back(body.release());
    const Point own = Both(Both(batch_, rows_), columns_);
    const Labelled result{builder.Reshape(attention, SizesOf(own)), own};
    second_.replaceAllUsesWith(result.Arrange(
        builder, side_ == 0 ? own : Both(Both(batch_, columns_), rows_), ShapeOf(second_)));
  }

 private:
  // The fused op adds up blocks of some 64 keys, one after another. With very many keys that sum
  // drifts, where a product's does not, so the scores are stored if they fit a few gigabytes.
  bool IsBetterSummedApart() const {
    constexpr int64_t kManyKeys = 64 * kLongestWholeSum, kMostScores = int64_t{1} << 29;
    return key_.max() >= kManyKeys && graph::CountOf(SidesOf(second_)[side_].value) <= kMostScores;
  }

  // Behind moves, changes between floats, and the maximum with -infinity that JAX adds.
  Access Behind(Access access) {
    while (Operation* op = access.value.getDefiningOp()) {
      Value input =
          IsMove(op) || (mlir::isa<graph::ConvertOp>(op) && graph::IsFloat(op->getOperand(0)) &&
                         graph::IsFloat(access.value))
              ? op->getOperand(0)
              : nullptr;
      for (int side = 0; mlir::isa<graph::MaxOp>(op) && side < 2; ++side) {
        if (IsSplatOf(op->getOperand(side), -INFINITY)) input = op->getOperand(1 - side);
      }
      if (!input) break;
      matched_.insert(op);
      access = {input, IsMove(op) ? MovedFrom(op, access.point) : access.point};
    }
    return access;
  }

  // The operands of such an op, if that is what lies behind `access`.
  template <typename Op>
  std::optional<std::array<Access, 2>> Operands(const Access& access) {
    const Access found = Behind(access);
    auto op = found.value.getDefiningOp<Op>();
    if (!op) return std::nullopt;
    matched_.insert(op);
    return std::array{Access{op->getOperand(0), found.point},
                      Access{op->getOperands().back(), found.point}};
  }

  // Whether `access` combines `of` over all keys, by this op.
  template <typename Op>
  bool Reduces(const Access& access, const Access& of, double identity) {
    const Access found = Behind(access);
    auto reduce = found.value.getDefiningOp<graph::ReduceOp>();
    if (!reduce || !mlir::isa_and_present<Op>(graph::SoleCombinerOp(reduce.getCombiner())) ||
        ReducedOrder(reduce).size() != 1 ||
        ShapeOf(reduce.getInputs()[0])[ReducedOrder(reduce)[0]] != key_.max() + 1 ||
        llvm::any_of(found.point,
                     [&](const Index& index) { return index.DependsOn(key_.AsAtom()); })) {
      return false;
    }
    const std::optional<HostTensor> init = SplatOf(reduce.getInits()[0]);
    Point point = UnreducedPoint(reduce, found.point);
    point[ReducedOrder(reduce)[0]] = key_;
    matched_.insert(reduce);
    return init && init->DoubleAt(0) == identity &&
           Behind({reduce.getInputs()[0], point}) == Behind(of);
  }

  // Gives the scores.
  std::optional<Access> MatchSoftmax(const Access& shares) {
    auto parts = Operands<graph::DivOp>(shares);
    if (const auto factors = parts ? std::nullopt : Operands<graph::MulOp>(shares)) {
      const int inverse = !!Behind((*factors)[1]).value.getDefiningOp<graph::DivOp>();
      parts = Operands<graph::DivOp>((*factors)[inverse]);
      if (!parts || !IsSplatOf((*parts)[0].value, 1)) return std::nullopt;
      (*parts)[0] = (*factors)[1 - inverse];
    }
    if (!parts || !Reduces<graph::AddOp>((*parts)[1], (*parts)[0], 0)) return std::nullopt;
    const auto power = Operands<graph::ExpOp>((*parts)[0]);
    const auto shifted = power ? Operands<graph::SubOp>((*power)[0]) : std::nullopt;
    if (!shifted || !Reduces<graph::MaxOp>((*shifted)[1], (*shifted)[0], -INFINITY))
      return std::nullopt;
    return (*shifted)[0];
  }

  // Searches the operands for a way to the first product.
  bool MatchScores(const Access& access) {
    constexpr size_t kMaxVisits = 64;
    Operation* op = access.value.getDefiningOp();
    if (!op || op->getBlock() != second_->getBlock() || ++visits_ > kMaxVisits ||
        !Labelled{access.value, access.point}.Has(Both(Both(batch_, rows_), key_))) {
      return false;
    }
    bool found =
        mlir::isa<graph::DotOp>(op) && MatchProduct(mlir::cast<graph::DotOp>(op), access.point);
    if (IsOneToOne(op) && IsMove(op))
      found = MatchScores({op->getOperand(0), MovedFrom(op, access.point)});
    for (Value operand : op->getOperands()) {
      if (found || !mlir::isa<graph::Elementwise>(op)) break;
      chain_.emplace_back(access, operand);
      found = MatchScores({operand, access.point});
      if (!found) chain_.pop_back();
    }
    if (found) matched_.insert(op);
    return found;
  }

  bool MatchProduct(graph::DotOp dot, PointRef point) {
    const std::array<Side, 2> sides = SidesOf(dot);
    if (sides[0].depth.size() != 1 || ShapeOf(sides[0].value)[sides[0].depth[0]] < 2) return false;
    depth_ = space_.Variable(ShapeOf(sides[0].value)[sides[0].depth[0]]);
    PointRef free = point.drop_front(sides[0].batch.size());
    for (auto [side, tensor] : llvm::zip(sides, std::array{&queries_, &keys_})) {
      const Point labels = Both(
          Both(point.take_front(side.batch.size()), free.take_front(side.free.size())), depth_);
      *tensor = {
          side.value,
          graph::Pick(labels, graph::InversePermutation(Join(side.batch, side.free, side.depth)))};
      free = free.drop_front(side.free.size());
    }
    if (llvm::is_contained(queries_.point, key_)) std::swap(queries_, keys_);
    first_ = dot;
    return queries_.Has(Both(Both(batch_, rows_), depth_)) &&
           keys_.Has(Both(Both(batch_, key_), depth_));
  }

  graph::DotOp second_, first_;
  int side_;  // Of the second product, where the softmax is.
  IndexSpace space_;
  Point batch_, rows_, columns_;
  Index key_, depth_;
  Labelled queries_, keys_, values_;
  // The element-wise ops from the scores back to the product, each with its operand on that way.
  llvm::SmallVector<std::pair<Access, Value>> chain_;
  llvm::SetVector<Operation*> matched_;
  size_t visits_ = 0;
};

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const AttentionFilter& can_compute) {
  bool changed = false;
  function.walk([&](graph::DotOp dot) {
    for (int side = 0; side < 2; ++side) {
      Matcher matcher(dot, side);
      if (!matcher.Match(can_compute)) continue;
      matcher.Rewrite();
      changed = true;
      break;
    }
  });
  return changed ? ApplyRewrites(function) : mlir::success();
}

}  // namespace

Pass FuseAttention(AttentionFilter can_compute) {
  return {"graph-fuse-attention", "Makes one op of two products around a softmax",
          [can_compute = std::move(can_compute)](mlir::func::FuncOp function) {
            return RunOn(function, can_compute);
          }};
}

}  // namespace modelc
