#include "compiler/passes/fusion_groups.h"

#include <deque>

#include "compiler/combiners.h"
#include "compiler/indexing/fft.h"
#include "compiler/indexing/loop_nest.h"
#include "compiler/indexing/summary.h"
#include "compiler/passes/fusion_cost.h"
#include "compiler/passes/kernel_limits.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/storage.h"
#include "dialects/assertion.h"
#include "llvm/Support/FormatVariadic.h"

namespace modelc {
namespace {

using graph::TypeOf;
using graph::TypicalCountOf;
using mlir::Operation;
using mlir::Value;

// An op is emitted once for each distinct point at which a kernel reads it, and each such copy is
// an *evaluation*. Without limits, a chain of ops that each read their operand at two points would
// double them at every link. These bound the size of a kernel's code, and keep the pass linear.
constexpr size_t kMaxEvaluationsPerKernel = 400;
constexpr size_t kMaxCopiesOfAnOp = 32;
// The most elements of a constant with one repeated value that are stored with the weights, if it
// has to be in memory. A larger one is filled in by a kernel, so that it does not swell the
// artifact.
constexpr int64_t kMaxStoredSplat = 256;

// A group while it grows.
struct Group : FusionGroup {
  // Whether its kernel may loop over the domain in any order. A root such as a sort has its own.
  bool has_free_order() const { return !IsAlwaysRoot(root()) || results.empty(); }

  Value domain;  // The tensor whose elements its kernel loops over.
  Point point;   // The variables of those loops, by dimension.
  size_t evaluations = 0;
  size_t branches = 0;  // See BranchesOf.
  // What it would load if no further op joined it.
  llvm::SmallDenseSet<Value, 4> operands;
  double reduced = 0;  // The elements that its reductions combine for one point of the domain.
  bool has_contraction = false, has_reduction = false;
};

// A group needs the element of an op at `point`, which is in terms of the group's loops.
struct Read {
  bool operator==(const Read& other) const { return group == other.group && point == other.point; }

  Group* group;
  Point point;
  // The positions along open dimensions for each of which the element is computed again. The trips
  // of the point count those only at their typical sizes, which may be 1.
  Point repeats = {};
};

// What the ops after an op, which have been visited already, need of it.
struct Demand {
  llvm::SmallVector<Read, 1> reads;  // Distinct.
  // Set if it has to be in memory: why, and the first op that needs it there.
  const char* reason = nullptr;
  Operation* needed_by = nullptr;
};

// Whether the read stands in an inner loop, such as a reduction's. Its point then has a variable
// that is not one of the group's own.
bool IsNested(const Read& read) {
  auto only_inner = [&](const Atom* atom) {
    return llvm::is_contained(read.group->point, Index(atom)) ? Index() : Index(atom);
  };
  return llvm::any_of(read.point, [&](const Index& index) {
    return !index.Substitute(only_inner).terms().empty();
  });
}

// Orders loops from the outside in. It is the least for an index that is in no loop.
std::pair<double, size_t> DepthOf(PointRef point) {
  std::pair<double, size_t> depth;
  for (const Index& index : point) {
    for (const Index::Term& term : index.terms())
      depth = std::max(depth, {term.atom->trips, term.atom->id});
  }
  return depth;
}

// The `repeats` of an operand that `op` reads for `read`. A broadcast adds its open dimensions, and
// so does a lookup in a fixed table. What does not vary in a loop is computed before it.
Point RepeatsOf(const Access& operand, Operation* op, const Read& read) {
  auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(op);
  auto gather = mlir::dyn_cast<graph::GatherOp>(op);
  const bool is_table =
      gather && operand.value == gather.getInput() && !graph::IsOpen(operand.value);
  Point repeats = read.repeats;
  if (!broadcast && !is_table) return repeats;
  for (auto [index, size] : llvm::zip(read.point, graph::SizesOf(op->getResult(0)))) {
    if (size.is_open() && !index.terms().empty() && !llvm::is_contained(operand.point, index))
      repeats.push_back(index);
  }
  llvm::erase_if(repeats,
                 [&](const Index& index) { return DepthOf(index) > DepthOf(operand.point); });
  return repeats;
}

// How many times the read computes each element of `op` on average. Open repeats count at their
// large sizes, but only up to kOften: what is cheap enough to compute so often needs no launch.
double ShareOf(const Read& read, Operation* op) {
  constexpr double kOften = 64;
  const double typical = TripsOf(read.point) / TypicalCountOf(op->getResult(0));
  double large = typical;
  for (const Index& index : read.repeats) large *= GrowthOf(index.max() - index.min() + 1);
  return std::max(typical, std::min(large, kOften));
}

// Whether the group's own loops arrive at each element of `op` at most once. If that cannot be
// shown, the answer is no.
bool VisitsEachOnce(Operation* op, const Read& read) {
  if (IsNested(read) || !read.repeats.empty()) return false;
  auto terms = llvm::to_vector(Linearize(read.point, graph::SizesOf(op->getResult(0))).terms());
  for (Index::Term& term : terms) {
    if (LargeValueOf(term.factor) < 0) term.factor = -term.factor;
  }
  llvm::sort(terms, [](const Index::Term& a, const Index::Term& b) {
    return LargeValueOf(a.factor) < LargeValueOf(b.factor);
  });
  // Different values of the variables give different elements if, as with the digits of a number,
  // one step of each goes further than all those with smaller factors can reach together.
  Size reach = 0;
  double elements = 1;
  for (auto [atom, factor] : terms) {
    if (atom->kind != Atom::Kind::kVariable || !SurelyLess(reach, factor)) return false;
    reach += (atom->size - 1) * factor;
    elements *= atom->size.typical();
  }
  // More trips than elements mean that a loop which the point does not use repeats the read.
  return elements >= TripsOf(read.point);
}

// An emitter picks the order of a reduction to suit the loops around it, so two evaluations of one
// sum may round differently. Every other op has the same bits wherever it is computed.
bool MightGetTwoResults(Operation* op, llvm::ArrayRef<Read> reads) {
  MODELC_ASSERT(!reads.empty() && "an op that nothing reads is never refused");
  auto reduce = mlir::dyn_cast<graph::ReduceOp>(op);
  return reduce && DependsOnOrder(reduce.getCombiner()) &&
         (reads.size() > 1 || !VisitsEachOnce(op, reads[0]));
}

// The elements that a reduction combines for one point of its group's domain, at most.
double ElementsCombined(Operation* op, const Read& read) {
  return ElementCost(op) * (IsNested(read) ? TypicalCountOf(op->getResult(0)) : 1);
}

// Whether a reduction with few results would hold an open reader to as few threads, however large
// that is. A reader of the same rows, as in a softmax, is still best in one kernel.
bool StarvesOpenReader(Operation* op, const Group& group, const Costs& costs) {
  const Size results = graph::ElementCount(op->getResult(0)),
             read = graph::ElementCount(group.domain);
  return read.is_open() && read.most() > costs.per_launch &&
         results.most() < costs.min_parallelism &&
         (results == 1 || read != graph::ElementCount(op->getOperand(0)));
}

// The inputs of a concat, if they are enough to matter for the size of a kernel's code.
size_t BranchesOf(Operation* op) {
  constexpr size_t kFew = 4;
  return mlir::isa<graph::ConcatOp>(op) && op->getNumOperands() > kFew ? op->getNumOperands() : 0;
}

// Whether the group's kernel can take the op's operands too, and `copies` evaluations of it.
bool HasRoomFor(const Group& group, Operation* op, size_t copies) {
  return group.evaluations < kMaxEvaluationsPerKernel &&
         (BranchesOf(op) == 0 || group.branches + copies * BranchesOf(op) <= kMostConcatInputs) &&
         group.operands.size() + group.results.size() + op->getNumOperands() <= kMostKernelBuffers;
}

// Whether the op only widens its operand, which is then the better one to store. Under a broadcast,
// it is better done once.
bool IsWideningOnce(Operation* op, double evaluations, double kernels) {
  constexpr double kMostPasses = 4;
  return mlir::isa<graph::ConvertOp>(op) && evaluations <= kMostPasses * kernels &&
         graph::TypicalBytes(TypeOf(op->getOperand(0))) <
             graph::TypicalBytes(TypeOf(op->getResult(0)));
}

// Whether the op takes a few rows from a large table, for several kernels. Each would have to wait
// for the indices before it could load the rows, from pages all over the table.
bool IsSharedLookup(Operation* op, llvm::ArrayRef<Read> reads) {
  constexpr int64_t kLargeTable = 1 << 20;
  auto gather = mlir::dyn_cast<graph::GatherOp>(op);
  auto is_elsewhere = [&](const Read& read) { return read.group != reads[0].group; };
  return gather &&
         TypicalCountOf(gather.getInput()) > std::max(kLargeTable, 2 * TypicalCountOf(gather)) &&
         gather.getIndexed().size() == 1 &&
         gather.getWindow()[gather.getIndexed()[0]] == graph::kNoDim &&
         llvm::any_of(reads, is_elsewhere);
}

// Whether the value is a constant that only stands for a stack which a loop fills.
bool IsOnlyOverwritten(Value value) {
  if (!value.hasOneUse() || !value.getDefiningOp<graph::ConstantOp>()) return false;
  Operation* user = *value.user_begin();
  const unsigned number = value.use_begin()->getOperandNumber();
  return mlir::isa<graph::ForOp>(user) && number < user->getNumResults() &&
         !InitialStateOf(user->getResult(number));
}

// Whether the op pairs the parts of a Fourier transform, for a reader that takes them in turn. That
// would have to pick each lane by itself, where the transform's kernel stores whole vectors.
bool InterleavesFft(Operation* op, llvm::ArrayRef<Read> reads) {
  graph::ConcatOp pairing = AsPairing(op);
  return pairing && graph::ViewedValue(pairing.getOperand(0)).getDefiningOp<graph::FftOp>() &&
         llvm::any_of(reads, [&](const Read& read) {
           return !read.point[pairing.getDim()].terms().empty();
         });
}

class Grouper {
 public:
  Grouper(mlir::Block& block, const Costs& costs)
      : block_(block), costs_(costs), cost_model_(block, costs) {}

  std::vector<FusionGroup> Run() {
    for (Operation& op : block_) {
      for (mlir::OpResult result : op.getResults()) {
        if (mlir::OpOperand* initial = InitialValueOf(result))
          updaters_.try_emplace(graph::ViewedValue(initial->get()), &op);
      }
    }
    for (Operation& op : llvm::reverse(block_)) Visit(&op);
    return {groups_.rbegin(), groups_.rend()};
  }

 private:
  // Decides where the op is computed. All its readers have been visited.
  void Visit(Operation* op) {
    const Demand demand = std::move(demands_[op]);
    demands_.erase(op);
    if (IsAlwaysRoot(op))
      return StartGroup(op, op->use_empty() ? "" : "its kernel can have no epilogue");
    if (!mlir::isa<graph::Primitive>(op)) {
      // It is no kernel, so it finds all that it uses in memory.
      const char* reason = op->getNumRegions() > 0              ? "a loop or a branch reads it"
                           : mlir::isa<graph::StartOp>(op)      ? "it is sent to other devices"
                           : mlir::isa<graph::DefineSizeOp>(op) ? "it is the size of other tensors"
                                                                : "it is a result";
      for (Value value : graph::ValuesUsedBy(op)) {
        if (!IsOnlyOverwritten(value)) RequireInMemory(value, reason, op);
      }
      return;
    }
    if (IsFreeToCompute(op)) {
      // Kernels compute it for themselves even if something else needs it in memory.
      JoinReaders(op, demand);
      const bool is_stored_with_weights = mlir::isa<graph::ConstantOp>(op) &&
                                          !graph::IsOpen(op->getResult(0)) &&
                                          TypicalCountOf(op->getResult(0)) <= kMaxStoredSplat;
      if (demand.reason && !is_stored_with_weights) StartGroup(op, demand.reason);
      return;
    }
    if (mlir::isa<graph::ConstantOp>(op)) return;

    const std::string refusal = demand.reason ? demand.reason : Refusal(op, demand.reads);
    if (refusal.empty()) {
      JoinReaders(op, demand);
    } else if (graph::IsView(op)) {
      // A view needs no kernel: it is in memory as soon as its operand is.
      RequireInMemory(op->getOperand(0),
                      demand.reason ? demand.reason : "a view of it is not fused", op);
    } else if (Group* group = costs_.fuses ? GroupThatCanStore(op, demand) : nullptr) {
      for (const Read& read : demand.reads) {
        if (read.group == group) Join(op, read);
      }
      group->results.push_back(op->getResult(0));
    } else {
      StartGroup(op, refusal);
    }
  }

  // Why the op should not join its readers. It is empty if the op should.
  std::string Refusal(Operation* op, llvm::ArrayRef<Read> reads) const {
    if (reads.empty()) return "";
    // A move only changes the point at which its operand is read, and adds no code to a kernel.
    const bool is_move = IsMove(op);
    if (!is_move && !costs_.fuses) return "fusion is turned off";
    if (auto fft = mlir::dyn_cast<graph::FftOp>(op)) return FftRefusal(fft, reads);
    if (InterleavesFft(op, reads)) return "a Fourier transform interleaves it faster";
    if (TakesEpilogue(op)) return ContractionRefusal(op, reads);
    if (op->hasAttr(kSummaryAttribute)) return "it sums the columns of a contraction";
    if (IsSharedLookup(op, reads)) return "several kernels would look up the same rows";
    if (!is_move && reads.size() > kMaxCopiesOfAnOp) return "it is read in too many places";

    // A read's share is how many times it computes each element, on average. `evaluations` adds up
    // all the shares. `kernels` counts at most 1 for each group, since only one pass of a kernel
    // over the operands has to come from memory.
    double evaluations = 0, kernels = 0;
    llvm::SmallDenseMap<Group*, double> shares;
    for (const Read& read : reads) {
      if (!is_move && !HasRoomFor(*read.group, op, reads.size())) {
        return "its reader is large enough already";
      }
      if (WouldForceCopy(op, *read.group))
        return "it reads a tensor that is updated before its reader ends";
      if (IsInlineReduction(op)) {
        if (const char* refusal = ReductionRefusal(op, read)) return refusal;
      }
      const double share = ShareOf(read, op);
      evaluations += share;
      kernels += std::min(share, std::max(1 - shares[read.group], 0.0));
      shares[read.group] += share;
    }
    if (!IsWideningOnce(op, evaluations, kernels) &&
        !cost_model_.FavoursFusing(op, evaluations, kernels))
      return llvm::formatv("computing it {0:F1} times costs more than storing it", evaluations);
    return MightGetTwoResults(op, reads) ? "computing it again might round it differently" : "";
  }

  // Whether the op takes a part of a tensor that is updated in place before the group runs. Fused,
  // it would keep the old tensor alive, and the update would have to copy all of it.
  bool WouldForceCopy(Operation* op, const Group& group) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      Operation* updater = updaters_.lookup(graph::ViewedValue(operand));
      return updater && LargeCountOf(op->getResult(0)) < LargeCountOf(operand) &&
             !group.root()->isBeforeInBlock(updater);
    });
  }

  // Null if the reduction may be computed inside this reader's loops.
  const char* ReductionRefusal(Operation* op, const Read& read) const {
    const Group& group = *read.group;
    if (group.has_contraction) return "a reduction cannot be part of a contraction's epilogue";
    if (!group.has_free_order()) return "its reader works in an order of its own";
    if (group.reduced + ElementsCombined(op, read) > costs_.most_reduced)
      return "its reader would not fit the device's fast memory";
    if (IsNested(read) &&
        (cost_model_.WorkOf(op) > costs_.per_launch || graph::IsOpen(op->getOperand(0)))) {
      return "inside its reader's inner loop it would not be shared between threads";
    }
    if ((TripsOf(read.point) < costs_.min_parallelism &&
         TypicalCountOf(group.domain) > costs_.per_launch) ||
        StarvesOpenReader(op, group, costs_)) {
      return "it has too few results for its reader to be shared between threads";
    }
    return nullptr;
  }

  // Empty if the op's one reader can become its epilogue.
  static const char* ContractionRefusal(Operation* op, llvm::ArrayRef<Read> reads) {
    if (reads.size() > 1) return "it is read in several places";
    const Group& group = *reads[0].group;
    if (group.has_contraction) return "its reader has a contraction already";
    if (group.has_reduction) return "its reader has a reduction";
    auto in_group = [&](Operation* user) { return llvm::is_contained(group.ops, user); };
    auto is_root = [&](Value value) { return value == group.domain; };
    if (IsAlwaysRoot(group.root()) || !OneToOnePath(op->getResult(0), in_group, is_root)) {
      return "its reader does not use each element exactly once";
    }
    const graph::Shape order = graph::IterationOrder(TypeOf(group.domain));
    const Index offset = OffsetOf({op->getResult(0), reads[0].point});
    if (!order.empty() && offset.FirstStep(group.point[order.back()].AsAtom()) != 1) {
      return "its reader transposes it";
    }
    return "";
  }

  // The same for a Fourier transform, which can write its results in any order.
  static const char* FftRefusal(graph::FftOp fft, llvm::ArrayRef<Read> reads) {
    if (reads.size() > 1) return "it is read in several places";
    const Group& group = *reads[0].group;
    if (group.has_contraction) return "its reader has a transform or a contraction already";
    if (group.has_reduction) return "its reader has a reduction";
    auto in_group = [&](Operation* user) { return llvm::is_contained(group.ops, user); };
    return FftEpiloguePath(fft, group.root(), in_group)
               ? ""
               : "its reader does not use each element exactly once";
  }

  // A group that can store the op as a further result, which saves it a kernel of its own. That is
  // the first of its readers to run, if it reads the op at its own point, and if nothing needs the
  // op in memory sooner. A lookup may be read by its reductions too. Null if there is none.
  Group* GroupThatCanStore(Operation* op, const Demand& demand) const {
    if (demand.reads.empty() || !mlir::isa<graph::Elementwise, graph::GatherOp>(op)) return nullptr;
    Group* first = llvm::min_element(demand.reads, [](const Read& a, const Read& b) {
                     return a.group->root()->isBeforeInBlock(b.group->root());
                   })->group;
    const bool is_lookup = mlir::isa<graph::GatherOp>(op);
    auto reads_elsewhere = [&](const Read& read) {
      return read.group == first && read.point != first->point && !(is_lookup && IsNested(read));
    };
    const bool fits =
        !IsAlwaysRoot(first->root()) && !first->has_contraction &&
        (is_lookup || !first->has_reduction) && HasRoomFor(*first, op, 1) &&
        graph::BoolsLike(first->domain.getType()) == graph::BoolsLike(op->getResultTypes()[0]) &&
        llvm::is_contained(demand.reads, Read{first, first->point}) &&
        llvm::none_of(demand.reads, reads_elsewhere) && !WouldForceCopy(op, *first) &&
        (!demand.needed_by || first->root()->isBeforeInBlock(demand.needed_by));
    return fits ? first : nullptr;
  }

  void StartGroup(Operation* op, const std::string& refusal) {
    Group& group = groups_.emplace_back();
    group.results = op->getResults();
    group.refusal = refusal;
    group.domain = DomainOf(op);
    group.point = LoopPoint(TypeOf(group.domain), space_);
    Join(op, {&group, group.point});
  }

  void JoinReaders(Operation* op, const Demand& demand) {
    for (const Read& read : demand.reads) Join(op, read);
  }

  // Adds one evaluation of the op to a group, and passes what that reads on to the op's producers.
  void Join(Operation* op, const Read& read) {
    Group& group = *read.group;
    if (group.ops.empty() || group.ops.back() != op) group.ops.push_back(op);
    group.evaluations += IsMove(op) || IsFreeToCompute(op) ? 0 : 1;
    group.branches += BranchesOf(op);
    for (Value result : op->getResults()) group.operands.erase(result);
    for (Value operand : op->getOperands()) {
      Operation* producer = operand.getDefiningOp();
      if (!producer || !IsFreeToCompute(producer)) group.operands.insert(operand);
    }
    group.has_reduction |= IsInlineReduction(op);
    if (IsInlineReduction(op)) group.reduced += ElementsCombined(op, read);
    group.has_contraction |= TakesEpilogue(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (!IsReadFromMemory(operand)) continue;
      RequireInMemory(operand.get(),
                      mlir::isa<graph::ScatterOp, graph::SortOp>(op)
                          ? "a scatter or a sort reads it"
                      : mlir::isa<graph::SolverOp>(op) ? "a solver reads it"
                                                       : "a contraction reads it",
                      group.root());
    }
    const bool has_prologue = !TakesEpilogue(op) || mlir::isa<graph::FftOp>(op);
    if (!has_prologue || mlir::isa<graph::SortOp, graph::SolverOp>(op)) return;
    for (Access& access : OperandAccesses(op, read.point, space_)) {
      Operation* producer = ProducerOf(access.value);
      if (producer == nullptr) continue;
      // It joins its readers wherever they read it, so one read for each group is enough.
      if (IsFreeToCompute(producer)) access.point.assign(access.point.size(), 0);
      auto& reads = demands_[producer].reads;
      // Only the latest reads are searched, which keeps the pass linear. At worst a read is then
      // listed twice, for an op that has more than kMaxCopiesOfAnOp of them anyway.
      Point repeats = RepeatsOf(access, op, read);
      const Read next{&group, std::move(access.point), std::move(repeats)};
      if (!llvm::is_contained(llvm::ArrayRef(reads).take_back(kMaxCopiesOfAnOp), next)) {
        reads.push_back(next);
      }
    }
  }

  // Notes that `value` has to be in memory when `needed_by` runs. The earliest need wins.
  void RequireInMemory(Value value, const char* reason, Operation* needed_by) {
    Operation* producer = ProducerOf(value);
    if (producer == nullptr) return;
    Demand& demand = demands_[producer];
    if (demand.needed_by && demand.needed_by->isBeforeInBlock(needed_by)) return;
    demand.reason = reason;
    demand.needed_by = needed_by;
  }

  // Null for an argument, and for a value from outside the block.
  Operation* ProducerOf(Value value) const {
    return value.getParentBlock() == &block_ ? value.getDefiningOp() : nullptr;
  }

  mlir::Block& block_;
  Costs costs_;
  FusionCost cost_model_;
  IndexSpace space_;
  std::deque<Group> groups_;
  llvm::DenseMap<Operation*, Demand> demands_;
  llvm::DenseMap<Value, Operation*> updaters_;  // The first op that updates each tensor in place.
};

}  // namespace

std::vector<FusionGroup> FindFusionGroups(mlir::Block& block, const Costs& costs) {
  return Grouper(block, costs).Run();
}

}  // namespace modelc
