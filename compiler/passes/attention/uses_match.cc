#include "compiler/passes/attention/uses_match.h"

#include "compiler/constants.h"
#include "compiler/indexing/attention.h"
#include "dialects/graph/symbols.h"
#include "llvm/ADT/SetVector.h"

namespace modelc::attention {
namespace {

using mlir::Operation;
using mlir::Value;

// Bounds the size of a kernel's code.
constexpr size_t kMostInnerValues = 256;
// With more tensors as large as the scores, keeping the scores out of memory would gain little.
constexpr size_t kMostStored = 2;

bool AreEqual(const Access& a, const Access& b) { return BehindWidening(a) == BehindWidening(b); }

// The result of an op that reads `point` of its operand, if the op is one to one.
std::optional<Access> AfterOp(Operation* op, PointRef point) {
  if (IsOneToOne(op)) return Access{op->getResult(0), MovedTo(op, point)};
  auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(op);
  if (!broadcast || graph::ElementCount(broadcast) != graph::ElementCount(broadcast.getInput()))
    return std::nullopt;
  Point moved(graph::RankOf(broadcast));
  for (auto [dim, index] : llvm::zip(broadcast.getDims(), point)) moved[dim] = index;
  return Access{broadcast, moved};
}

class Matcher {
 public:
  Matcher(const ForwardMatch& forward, BlockOrder& order)
      : forward_(forward),
        order_(order),
        block_(forward.output.value.getDefiningOp()->getBlock()) {}

  std::optional<UsesMatch> Match() {
    if (!AddInner(forward_.products) || !match_.IsInner(forward_.shares.value)) return std::nullopt;
    if (FindWeightsGradient() && !AddInner(match_.weights_gradient)) return std::nullopt;
    for (const auto& [value, point] : match_.inner) {
      for (mlir::OpOperand& use : value.getUses()) Classify(use, {value, point});
    }
    llvm::sort(match_.gradients,
               [](const auto& a, const auto& b) { return a.operand < b.operand; });

    auto is_float = [](const Access& stored) { return graph::IsFloat(stored.value); };
    if (match_.gradients.empty() && (!match_.stored.empty() || !match_.corrections.empty()))
      return std::nullopt;
    if (match_.stored.size() > kMostStored || !llvm::all_of(match_.stored, is_float) ||
        ComparesWithLargest() || IsCircular())
      return std::nullopt;
    // The op needs a gradient of the output, even if only a product with the keys was found.
    if (!match_.gradients.empty() && !match_.output_gradient.value) return std::nullopt;
    return std::move(match_);
  }

 private:
  // Adds a dot and what is computed from it. It fails if a value turns up at two points.
  bool AddInner(const Access& dot) {
    llvm::SmallVector<Access> pending = {dot};
    while (!pending.empty()) {
      const Access access = pending.pop_back_val();
      const auto [entry, is_new] = match_.inner.insert({access.value, access.point});
      if (entry->second != access.point || match_.inner.size() > kMostInnerValues) return false;
      if (!is_new) continue;
      for (Operation* user : access.value.getUsers()) {
        const std::optional<Access> next = AfterOp(user, access.point);
        if (next && user->getBlock() == block_ && VariablesOf(*next)) pending.push_back(*next);
      }
    }
    return true;
  }

  // Takes `access` as the gradient of the output, unless another has been taken.
  bool IsOutputGradient(const Access& access) {
    if (match_.output_gradient.value) return AreEqual(access, match_.output_gradient);
    const Access source = BehindWidening(access);
    const mlir::Type element = graph::ElementOf(forward_.values.value);
    if (!Has(access, Concat(forward_.batch, forward_.rows, forward_.columns))) return false;
    if (graph::ElementOf(access.value) == element) {
      match_.output_gradient = BehindMoves(access);
    } else if (graph::ElementOf(source.value) == element) {
      match_.output_gradient = source;
    }
    return match_.output_gradient.value != nullptr;
  }

  // Searches what the inner values are combined with.
  bool FindWeightsGradient() {
    if (forward_.columns.size() != 1) return false;
    for (const auto& [value, point] : match_.inner) {
      for (Value operand : value.getDefiningOp()->getOperands()) {
        if (!value.getDefiningOp<graph::Elementwise>() || match_.IsInner(operand)) continue;
        for (const Access& dot : DotsBehind({operand, point})) {
          if (dot.value.getDefiningOp()->getBlock() != block_ || !IsWeightsGradient(dot)) continue;
          match_.weights_gradient = dot;
          return true;
        }
      }
    }
    return false;
  }

  bool IsWeightsGradient(const Access& dot) {
    auto operands = OperandsOf(dot.value.getDefiningOp<graph::DotOp>(), dot.point,
                               [&](Size) { return forward_.columns[0]; });
    // A bias of the scores may be a dot too, but that comes before the output.
    if (!operands || !llvm::all_of(*operands, [](const Access& own) { return VariablesOf(own); }) ||
        order_.IsBefore(dot.value.getDefiningOp(), forward_.shares.value.getDefiningOp())) {
      return false;
    }
    auto& [gradient, values] = *operands;
    if (AreEqual(gradient, forward_.values)) std::swap(gradient, values);
    return AreEqual(values, forward_.values) && IsOutputGradient(gradient);
  }

  void Classify(mlir::OpOperand& use, const Access& access) {
    Operation* user = use.getOwner();
    auto is_known = [&](Value result) {
      return match_.IsInner(result) || result == forward_.largest.value ||
             result == forward_.total.value || result == forward_.output.value;
    };
    if (llvm::any_of(user->getResults(), is_known)) return;
    if (user->getBlock() == block_) {
      auto dot = mlir::dyn_cast<graph::DotOp>(user);
      auto reduce = mlir::dyn_cast<graph::ReduceOp>(user);
      if (dot && AddGradient(dot, use.getOperandNumber(), access)) return;
      if (reduce && AddCorrection(reduce, access)) return;
    }
    if (!llvm::is_contained(match_.stored, access)) match_.stored.push_back(access);
  }

  bool AddGradient(graph::DotOp dot, int side, const Access& terms) {
    const DotSide own = DotSide::Of(dot, side);
    const DotSide other = DotSide::Of(dot, 1 - side);
    auto variables_along = [&](graph::ShapeRef dims) {
      return *VariablesOf(graph::Pick(terms.point, dims),
                          graph::Pick(graph::SizesOf(terms.value), dims));
    };
    if (forward_.columns.size() != 1 || !AreSame(variables_along(own.batch), forward_.batch))
      return false;

    // Whether the other operand, with `feature` along its free dimension, is what `accepts` wants.
    auto try_as = [&](int64_t operand, const Index& feature, auto accepts) {
      auto is_taken = [&](const auto& gradient) { return gradient.operand == operand; };
      Access matrix{other.value, Point(graph::RankOf(other.value))};
      for (auto [dim, shared] :
           llvm::zip(graph::Join(other.batch, other.depth), graph::Join(own.batch, own.depth))) {
        matrix.point[dim] = terms.point[shared];
      }
      for (int64_t dim : other.free)
        matrix.point[dim] = graph::SizesOf(other.value)[dim] != 1 ? feature : 0;
      const std::optional<Point> variables = VariablesOf(matrix);
      if (llvm::any_of(match_.gradients, is_taken) || !variables ||
          !llvm::is_contained(*variables, feature) || !accepts(matrix)) {
        return false;
      }
      match_.gradients.push_back({operand, terms,
                                  side == 0 ? ResultOf(dot, terms.point, matrix.point)
                                            : ResultOf(dot, matrix.point, terms.point)});
      return true;
    };
    auto equals = [](const Access& wanted) {
      return [&](const Access& matrix) { return AreEqual(matrix, wanted); };
    };

    const Point summed = variables_along(own.depth);
    if (AreSame(summed, forward_.key))
      return try_as(Attention::kQueries, forward_.depth, equals(forward_.keys));
    return AreSame(summed, forward_.rows) &&
           (try_as(Attention::kKeys, forward_.depth, equals(forward_.queries)) ||
            try_as(Attention::kValues, forward_.columns[0],
                   [&](const Access& matrix) { return IsOutputGradient(matrix); }));
  }

  bool AddCorrection(graph::ReduceOp reduce, const Access& terms) {
    if (!match_.weights_gradient.value ||
        !mlir::isa_and_present<graph::AddOp>(graph::SoleCombinerOp(reduce.getCombiner())) ||
        !IsSplatOf(reduce.getInits()[0], 0)) {
      return false;
    }
    const Access result{
        reduce.getResult(0),
        graph::Pick(terms.point, graph::OtherDims(std::ssize(terms.point), reduce.getDims()))};
    Monomial scale = Monomial::Of(terms);
    scale.DivideBy(forward_.weights);
    scale.DivideBy({.factors = {{.base = match_.weights_gradient}}});
    auto is_of_query = [&](const Monomial::Factor& factor) {
      return factor.kind == Monomial::Factor::Kind::kNumber &&
             !llvm::is_contained(*VariablesOf(factor.base), forward_.key);
    };
    if (!Has(result, Concat(forward_.batch, forward_.rows)) ||
        !llvm::all_of(scale.factors, is_of_query)) {
      return false;
    }
    match_.corrections.push_back({result, scale});
    return true;
  }

  // The gradient of the maximum does. That needs the scores bit for bit, so they have to be stored.
  bool ComparesWithLargest() const {
    return llvm::any_of(match_.inner, [&](const auto& entry) {
      auto compare = entry.first.template getDefiningOp<graph::CompareOp>();
      return compare && llvm::any_of(compare->getOperands(), [&](Value operand) {
               return !match_.IsInner(operand) && Needs({operand}, Stage::kStatistics);
             });
    });
  }

  // What is computed from the scores, in the order in which it will be.
  enum class Stage { kStatistics, kGradients };

  // Whether any of the values depends on what this stage or a later one gives. The search goes
  // forwards, since a gradient's operands depend on all the later layers of a model.
  bool Needs(llvm::ArrayRef<Value> values, Stage stage) const {
    Operation* last = forward_.products.value.getDefiningOp();
    for (Value value : values) {
      Operation* op = value.getDefiningOp();
      if (op && op->getBlock() == block_ && order_.IsBefore(last, op)) last = op;
    }
    llvm::SetVector<Value> found;
    found.insert_range(llvm::make_first_range(match_.inner));
    for (size_t i = 0; i < found.size(); ++i) {
      const Value value = found[i];
      for (Operation* user : value.getUsers()) {
        Operation* outer = block_->findAncestorOpInBlock(*user);
        if (order_.IsBefore(last, outer)) continue;
        // Any later value may depend on a size, without reading it.
        if (!graph::SymbolsDefinedBy(outer).empty()) return true;
        for (Value result : outer->getResults()) {
          if (stage == Stage::kStatistics || !ComesBeforeGradients(result)) found.insert(result);
        }
      }
      // A correction will be computed from its scale, in place of its operands.
      auto is_value = [&](const Monomial::Factor& factor) { return factor.base.value == value; };
      for (const UsesMatch::Correction& correction : match_.corrections) {
        if (llvm::any_of(correction.scale.factors, is_value)) found.insert(correction.result.value);
      }
    }
    return llvm::any_of(values, [&](Value value) { return found.contains(value); });
  }

  bool ComesBeforeGradients(Value value) const {
    return value == forward_.largest.value || value == forward_.total.value ||
           value == forward_.output.value ||
           llvm::any_of(match_.corrections,
                        [&](const auto& correction) { return correction.result.value == value; });
  }

  // Whether one of the two new ops would need its own results, or the first those of the second.
  bool IsCircular() const {
    Operation* scores = forward_.scores.value.getDefiningOp();
    llvm::SmallVector<Value> of_forward = {forward_.values.value}, of_gradient;
    for (const auto& factor : forward_.factor.factors) of_forward.push_back(factor.base.value);
    if (match_.output_gradient.value) of_gradient.push_back(match_.output_gradient.value);

    llvm::SetVector<Operation*> scoring;
    scoring.insert(scores);
    for (size_t i = 0; i < scoring.size(); ++i) {
      for (Value operand : scoring[i]->getOperands()) {
        if (match_.IsInner(operand)) {
          scoring.insert(operand.getDefiningOp());
        } else {
          of_forward.push_back(operand);
        }
      }
    }
    for (const auto& [value, point] : match_.inner) {
      for (Value operand : value.getDefiningOp()->getOperands()) {
        if (!match_.IsInner(operand)) of_gradient.push_back(operand);
      }
    }
    return (match_.weights_gradient.value &&
            scoring.contains(match_.weights_gradient.value.getDefiningOp())) ||
           Needs(of_forward, Stage::kStatistics) || Needs(of_gradient, Stage::kGradients);
  }

  const ForwardMatch& forward_;
  BlockOrder& order_;
  mlir::Block* block_;
  UsesMatch match_;
};

}  // namespace

std::optional<UsesMatch> UsesMatch::Find(const ForwardMatch& forward, BlockOrder& order) {
  return Matcher(forward, order).Match();
}

}  // namespace modelc::attention
