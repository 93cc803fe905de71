#include "compiler/codegen/pointer_elements.h"

#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/concat.h"
#include "compiler/codegen/concat_load.h"
#include "compiler/codegen/open_reduction.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"
#include "dialects/graph/layout.h"

namespace modelc {
namespace {

Vals MapAll(const Vals& values, auto function) { return llvm::map_to_vector<2>(values, function); }

// Long rows get several vectors of accumulators, to hide the latency of combining.
int RowLanes(int64_t length, int native_lanes) {
  if (length >= 16 * native_lanes) return 4 * native_lanes;
  if (length >= 4 * native_lanes) return 2 * native_lanes;
  return std::min<int64_t>(llvm::bit_floor<uint64_t>(length), native_lanes);
}

// A coordinate's quotient of consecutive lanes by a long row, which most vectors lie within.
const Atom* RowOfLanes(PointRef point) {
  constexpr int64_t kLeastVectorsInRow = 8;
  for (const Index& index : point) {
    for (auto [atom, factor] : index.terms()) {
      if (atom->kind == Atom::Kind::kQuotient && atom->lanes > 1 &&
          atom->divisor.most() >= kLeastVectorsInRow * atom->lanes &&
          atom->dividend.ConsecutiveFrom()) {
        return atom;
      }
    }
  }
  return nullptr;
}

// Whether the op is a concat whose inputs are best computed only in their own branches. A reduction
// before it is not: it must not repeat for each element, or be left to some of a group's threads.
bool KeepsInputsInBranches(mlir::Operation* op) {
  if (!mlir::isa<graph::ConcatOp>(op) || op->getNumOperands() <= kFewConcatInputs) return false;
  const auto earlier = llvm::make_range(op->getBlock()->begin(), op->getIterator());
  return llvm::none_of(llvm::make_pointer_range(earlier), IsInlineReduction);
}

// The same point, with copies of the variables that live in `scope`. The copies live in the current
// block, so what depends on them does not move out of it.
Point TiedToBlock(IndexEmitter& indices, PointRef point, mlir::Block* scope) {
  llvm::SmallDenseMap<const Atom*, Index> copies;
  auto copy = [&](const Atom* atom) {
    const Index variable(atom);
    if (atom->kind != Atom::Kind::kVariable ||
        indices.ScopeOf(variable, indices.builder().entry()) != scope) {
      return variable;
    }
    if (!copies.contains(atom))
      copies[atom] = indices.Bind(indices.EmitNarrow(variable), atom->size);
    return copies[atom];
  };
  return llvm::map_to_vector<4>(point, [&](const Index& index) { return index.Substitute(copy); });
}

}  // namespace

KernelMemory::KernelMemory(mlir::Block& body, llvm::function_ref<Pointer(size_t, DType)> buffer,
                           Pointer status, uint32_t failure)
    : body(&body), status(status), failure(failure) {
  size_t slot = 0;
  for (mlir::Value argument : body.getArguments())
    arguments.push_back(buffer(slot++, DTypeOf(argument)));
  for (mlir::Value result : body.back().getOperands())
    results.push_back(buffer(slot++, DTypeOf(result)));
}

Vals PointerElements::CombineLanes(mlir::Region& combiner, Vals sums, int lanes) {
  for (int half = lanes / 2; half > 0; half /= 2) {
    sums = EmitCombiner(combiner, MapAll(sums, [&](Val sum) { return LanesOf(sum, 0, half); }),
                        MapAll(sums, [&](Val sum) { return LanesOf(sum, half, half); }));
  }
  return sums;
}

Vals PointerElements::Compute(mlir::Operation* op, PointRef point) {
  if (auto concat = mlir::dyn_cast<graph::ConcatOp>(op)) {
    if (const std::optional<Val> loaded =
            LoadConcat(indices_, memory_, concat, point, /*has_stack=*/native_lanes_ > 1))
      return {*loaded};
  }

  // An input with one position along the concat's dimension, as in a stack, depends on nothing in
  // its branch. Left to themselves, all the inputs would be computed for every element.
  if (KeepsInputsInBranches(op)) {
    auto concat = mlir::cast<graph::ConcatOp>(op);
    mlir::Block* scope = indices_.ScopeOf(point, indices_.builder().entry());
    return {EmitConcat(indices_, concat, point, [&](mlir::Value input, PointRef inner) {
      const bool is_thin = graph::SizesOf(input)[concat.getDim()] == 1;
      return Evaluate(input, is_thin ? TiedToBlock(indices_, inner, scope) : Point(inner));
    })};
  }

  // A reshape of a padded tensor, as in the relative shift of attention, makes each lane divide to
  // find its row, and then test and load its element by itself. A vector within one row needs none
  // of that.
  const Atom* row = mlir::isa<graph::PadOp>(op) ? RowOfLanes(point) : nullptr;
  auto general = [&] { return ElementEmitter::Compute(op, point); };
  if (!row) return general();
  auto within_row = [&](PointRef simple) { return ElementEmitter::Compute(op, simple); };
  return indices_.IfWithinRow(row, point, within_row, general);
}

// One part of interleaved complex numbers is picked from whole pairs, so that the other part comes
// from the same load.
Val PointerElements::Load(const Access& argument) {
  const Pointer memory = memory_.Of(argument.value);
  const Index offset = OffsetOf(argument);
  const int lanes = offset.lanes();
  const mlir::RankedTensorType type = graph::TypeOf(argument.value);
  if (lanes == 1 || !graph::ElementCount(type).IsMultipleOf(2) ||
      !graph::LayoutOf(type).tiled_dims.empty())
    return indices_.Load(memory, offset);
  const Index lane = indices_.Lane(lanes);
  const Size step = offset.FactorOf(lane.AsAtom()).value_or(0), parity = offset.constant() % 2;
  if (step.is_open() || parity.is_open()) return indices_.Load(memory, offset);
  const int64_t stride = step.fixed(), part = parity.fixed();
  const Index first = offset - lane * stride - part;
  if (std::abs(stride) != 2 || first.lanes() > 1 || first.Multiple() % 2 != 0)
    return indices_.Load(memory, offset);
  const int64_t below = stride < 0 ? 2 * (lanes - 1) : 0;
  const Val pairs = indices_.Load(memory, first - below + indices_.Lane(2 * lanes));
  auto pick = [&](int own) { return static_cast<int>(below + own * stride + part); };
  return Shuffle(pairs, pairs, llvm::map_to_vector(llvm::seq(lanes), pick));
}

void PointerElements::Finish(PointRef point) {
  KernelBuilder& builder = indices_.builder();
  mlir::Operation& yield = memory_.body->back();
  if (auto assertion = mlir::dyn_cast<graph::AssertOp>(yield.getPrevNode())) {
    builder.When(Any(~Evaluate(assertion.getCondition(), point)), [&] {
      builder.StoreIfZero(memory_.status, builder.Integer(memory_.failure, DType::kU32));
    });
    return;
  }
  // A result may overwrite an argument, so all are computed before any is stored.
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(*memory_.body));
  llvm::SmallVector<std::pair<size_t, Val>> computed;
  for (auto [index, result] : llvm::enumerate(yield.getOperands())) {
    if (IsSummary(result)) continue;  // The contraction's emitter takes care of it.
    computed.emplace_back(index, Evaluate(result, SamePlace(domain, point, graph::TypeOf(result))));
  }
  for (const auto& [index, value] : computed) Store(index, OffsetOf(domain, point), value);
}

void PointerElements::FinishEpilogue(mlir::Operation* source, PointRef point,
                                     const Vals& computed) {
  for (auto [result, element] : llvm::zip_equal(source->getResults(), computed))
    ProvideEverywhere(result, Convert(element, DTypeOf(result)));
  Finish(EpiloguePoint(source->getResult(0), point));
}

void PointerElements::Apply(graph::ScatterOp scatter, PointRef point, const Update& update) {
  const Index offset = OffsetOf({scatter.getResult(0), update.place});
  const Vals old = llvm::map_to_vector<2>(
      memory_.results, [&](Pointer memory) { return indices_.Load(memory, offset); });
  const Vals fresh =
      EmitCombiner(scatter.getCombiner(), old, EvaluateAll(scatter.getUpdates(), point, 1));
  for (auto [memory, before, after] : llvm::zip(memory_.results, old, fresh)) {
    indices_.Store(memory, offset,
                   update.fits.lanes() > 1 ? Select(update.fits, after, before) : after);
  }
}

void PointerElements::Store(size_t result, const Index& offset, Val value) {
  indices_.Store(memory_.results[result], offset, value);
}

// If the results lie in lanes, each lane accumulates its own. If there is one result, the lanes lie
// along its row instead, and are combined at the end.
Vals PointerElements::Reduce(graph::ReduceOp reduce, PointRef point) {
  constexpr int64_t kLongEnough = 64;
  const mlir::RankedTensorType type = graph::TypeOf(reduce.getInputs()[0]);
  const graph::Shape stored = graph::IterationOrder(type), order = ReducedOrder(reduce);
  // Short rows are reduced side by side. One that is left over gets the same order as the others,
  // so that equal rows have equal sums.
  const bool is_alone =
      LanesOf(point) == 1 && (ReducesRows(reduce) || graph::ElementCount(reduce.getResult(0)) == 1);
  const bool by_rows = is_alone && !order.empty() && order.back() == stored.back();
  if (LoopRun::Over(order, graph::SizesOf(type)).size.is_open()) {
    const int row_lanes = by_rows ? native_lanes_ : 1;
    return CombineLanes(reduce.getCombiner(),
                        ReduceOpenLength(*this, indices_, reduce, point, row_lanes), row_lanes);
  }
  const auto runs = JoinDims(order, graph::SizesOf(type), [&](int64_t major, int64_t minor) {
    return by_rows && llvm::find(stored, major)[1] == minor &&
           graph::SizesOf(type)[minor].fixed() < kLongEnough;
  });
  const int lanes = by_rows ? RowLanes(runs.back().size.fixed(), native_lanes_) : LanesOf(point);
  const Accumulator accumulator(
      reduce.getCombiner(),
      LoopRun::Over(order, graph::SizesOf(type)).size / (by_rows ? lanes : 1));

  const Vals inits = EvaluateAll(reduce.getInits(), {}, 1);
  Point inner = UnreducedPoint(reduce, point);
  auto from_run = [&](auto& self, size_t depth, const Vals& sums) -> Vals {
    if (depth == runs.size()) {
      Vals elements = EvaluateAll(reduce.getInputs(), inner, LanesOf(inner));
      for (auto [element, init] : llvm::zip(elements, inits))
        element = Extend(element, lanes, init);
      return accumulator.Add(sums, elements);
    }
    const int width = by_rows && depth + 1 == runs.size() ? lanes : 1;
    return indices_.ForVectors(runs[depth].size, width, sums,
                               [&](const Index& at, const Vals& next) {
                                 PlaceRun(runs[depth], at, graph::SizesOf(type), inner);
                                 return self(self, depth + 1, next);
                               });
  };
  const Vals start = accumulator.Start(MapAll(inits, [&](Val init) { return Splat(init, lanes); }));
  const Vals sums = accumulator.Finish(from_run(from_run, 0, start));
  return by_rows ? CombineLanes(reduce.getCombiner(), sums, lanes) : sums;
}

}  // namespace modelc
