#include "compiler/codegen/open_reduction.h"

#include <functional>
#include <unordered_set>

#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/loops.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc {
namespace {

// The vectors of sums that hide the latency of combining.
constexpr int kAccumulators = 4;

// Whether one loop over both dimensions of the input would need no division. That is so if the
// input is computed element by element from memory in which they follow each other.
bool JoinsFreely(graph::ReduceOp reduce, int64_t major, int64_t minor) {
  const mlir::RankedTensorType type = graph::TypeOf(reduce.getInputs()[0]);
  IndexSpace space;
  const Point point = LoopPoint(type, space);
  const Atom *outer = point[major].AsAtom(), *inner = point[minor].AsAtom();
  if (!outer || !inner) return false;
  auto varies = [&](const Index& index) {
    return index.DependsOn(outer) || index.DependsOn(inner);
  };

  llvm::SmallVector<Access> pending;
  for (mlir::Value input : reduce.getInputs()) pending.push_back({input, point});
  std::unordered_set<Access, AccessHash> seen;
  while (!pending.empty()) {
    const Access access = pending.pop_back_val();
    if (llvm::none_of(access.point, varies) || !seen.insert(access).second) continue;
    mlir::Operation* op = access.value.getDefiningOp();
    if (op == nullptr) {
      const Index offset = OffsetOf(access);
      const std::optional<Size> step = offset.FactorOf(inner);
      if (!step || offset.FactorOf(outer) != *step * graph::SizesOf(type)[minor]) return false;
    } else if (IsMove(op) || mlir::isa<graph::Elementwise, graph::ConstantOp>(op)) {
      pending.append(OperandAccesses(op, access.point, space));
    } else {
      return false;
    }
  }
  return true;
}

class OpenReduction {
 public:
  OpenReduction(ElementEmitter& elements, IndexEmitter& indices, graph::ReduceOp reduce,
                PointRef point, int row_lanes)
      : elements_(elements),
        indices_(indices),
        reduce_(reduce),
        sizes_(graph::SizesOf(reduce.getInputs()[0])),
        runs_(JoinDims(ReducedOrder(reduce), sizes_, std::bind_front(JoinsFreely, reduce))),
        accumulator_(reduce.getCombiner(), LoopRun::Over(ReducedOrder(reduce), sizes_).size),
        inner_(UnreducedPoint(reduce, point)),
        row_lanes_(row_lanes),
        lanes_(std::max(row_lanes, LanesOf(point))) {}

  Vals Emit() { return accumulator_.Finish(FromRun(0, accumulator_.Start(Inits(lanes_)))); }

 private:
  Vals FromRun(size_t depth, const Vals& totals) {
    const Size size = runs_[depth].size;
    if (depth + 1 < runs_.size()) {
      return indices_.For(size, totals, [&](const Index& position, const Vals& so_far) {
        PlaceRun(runs_[depth], position, sizes_, inner_);
        return FromRun(depth + 1, so_far);
      });
    }
    if (row_lanes_ == 1) return AddSteps(size, 1, totals);
    const int width = kAccumulators * row_lanes_;
    const Vals sums = AddSteps(size / width, width, totals);
    return size.IsMultipleOf(width) ? sums : AddRest(size / width * kAccumulators, sums);
  }

  // Adds the start of the innermost run, as `steps` times `width` elements.
  Vals AddSteps(Size steps, int width, const Vals& totals) {
    const bool is_whole = !DependsOnOrder(reduce_.getCombiner()) || steps.most() <= kSumBlock;
    auto add_step = [&](const Index& step, const Vals& sums) {
      return Combine(sums, TermsAt(step * width + indices_.Lane(width)));
    };
    auto add_block = [&](const Index& block, const Vals& so_far) {
      const Val begin = indices_.Emit(block * kSumBlock), end = Min(begin + kSumBlock, steps);
      const Vals inits = Inits(std::max(width, lanes_));
      const Vals sums = is_whole ? indices_.For(steps, inits, add_step)
                                 : indices_.For(begin, end, steps, inits, add_step);
      const bool is_all = is_whole && runs_.size() == 1;
      return is_all ? accumulator_.Start(Folded(sums)) : accumulator_.Add(so_far, Folded(sums));
    };
    return indices_.For(is_whole ? MinSize(steps, 1) : CeilDiv(steps, kSumBlock), totals,
                        add_block);
  }

  // Adds the vectors of a row from number `first` on.
  Vals AddRest(Size first, const Vals& totals) {
    KernelBuilder& builder = indices_.builder();
    const Size size = runs_.back().size, vectors = CeilDiv(size, row_lanes_);
    auto add_vector = [&](const Index& vector, const Vals& sums) {
      const Index start = vector * row_lanes_;
      if (size.IsMultipleOf(row_lanes_))
        return Combine(sums, TermsAt(start + indices_.Lane(row_lanes_)));
      const Index lanes = indices_.PartialLanes(size - indices_.Emit(start), row_lanes_);
      return Combine(sums,
                     SelectEach(indices_.IsRepeat(lanes), Inits(lanes_), TermsAt(start + lanes)));
    };
    auto add_to = [&](const Vals& sums) {
      return indices_.For(builder.Emit(first), builder.Emit(vectors), vectors, sums, add_vector);
    };
    // The last few terms cannot drift, and a short row's time is that of its chain of additions.
    if (runs_.size() == 1) return accumulator_.Start(add_to(accumulator_.Finish(totals)));
    return accumulator_.Add(totals, add_to(Inits(lanes_)));
  }

  // Combines the vectors that lie side by side in `sums`.
  Vals Folded(Vals sums) {
    for (int half = sums[0].lanes() / 2; half >= lanes_; half /= 2) {
      auto from = [&](int first) {
        return llvm::map_to_vector<2>(sums, [&](Val sum) { return LanesOf(sum, first, half); });
      };
      sums = Combine(from(0), from(half));
    }
    return sums;
  }

  Vals TermsAt(const Index& position) {
    PlaceRun(runs_.back(), position, sizes_, inner_);
    return elements_.EvaluateAll(reduce_.getInputs(), inner_, LanesOf(inner_));
  }
  Vals Inits(int lanes) { return elements_.EvaluateAll(reduce_.getInits(), {}, lanes); }
  Vals Combine(const Vals& sums, const Vals& terms) {
    return EmitCombiner(reduce_.getCombiner(), sums, terms);
  }

  ElementEmitter& elements_;
  IndexEmitter& indices_;
  graph::ReduceOp reduce_;
  SizesRef sizes_;  // Of the input.
  llvm::SmallVector<LoopRun> runs_;
  Accumulator accumulator_;  // Of the blocks.
  Point inner_;
  int row_lanes_, lanes_;  // The second are those of the totals.
};

}  // namespace

Vals ReduceOpenLength(ElementEmitter& elements, IndexEmitter& indices, graph::ReduceOp reduce,
                      PointRef point, int row_lanes) {
  return OpenReduction(elements, indices, reduce, point, row_lanes).Emit();
}

}  // namespace modelc
