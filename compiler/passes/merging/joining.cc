#include "compiler/passes/merging/joining.h"

#include "compiler/indexing/summary.h"
#include "compiler/passes/kernel_limits.h"
#include "compiler/passes/merging/draft.h"
#include "compiler/passes/merging/neighbours.h"
#include "compiler/passes/storage.h"
#include "llvm/ADT/SetVector.h"

namespace modelc::merging {
namespace {

using graph::FusionKind;
using graph::FusionOp;
using graph::TypeOf;
using mlir::Operation;
using mlir::Value;

// Each result of a summary takes registers in every lane of the epilogue, and each other result is
// a stream of stores.
constexpr size_t kMostSummed = 8, kMostResults = 14;

mlir::Block& BodyOf(FusionOp fusion) { return fusion.getBody().front(); }

// The tensor whose places the fusion will loop over once it is joined.
Value LoopedOver(FusionOp fusion) {
  graph::ReduceOp summary = LoneSummaryOf(fusion);
  return summary ? summary.getInputs()[0] : DomainOf(BodyOf(fusion));
}

bool IsResultOf(Value value, FusionOp fusion) {
  return graph::ViewedValue(value).getDefiningOp() == fusion;
}

// Whether `later` reads each result of `earlier` only at the place that it is computing.
bool ReadsAtOwnPlace(FusionOp later, FusionOp earlier) {
  mlir::Block& body = BodyOf(later);
  IndexSpace space;
  const std::vector<Access> accesses =
      TraceAccesses(body, LoopPoint(TypeOf(DomainOf(body)), space), space);
  const Value looped = LoopedOver(later);
  // For a reduction, only the trace knows the variables of its loops.
  const auto own = llvm::find_if(accesses, [&](const Access& access) {
    return access.value == looped ||
           (looped.getDefiningOp() && access.value.getDefiningOp() == looped.getDefiningOp());
  });
  return llvm::all_of(accesses, [&](const Access& access) {
    auto argument = mlir::dyn_cast<mlir::BlockArgument>(access.value);
    if (!argument || !IsResultOf(later.getInputs()[argument.getArgNumber()], earlier)) return true;
    const auto result =
        mlir::cast<mlir::OpResult>(graph::ViewedValue(later.getInputs()[argument.getArgNumber()]));
    return !IsSummary(BodyOf(earlier).back().getOperand(result.getResultNumber())) &&
           OffsetOf(access) == OffsetOf(*own);
  });
}

// Whether two contractions differ only in their second operands, which lie alike.
bool AreSiblings(Operation* first, Operation* second) {
  return first->getName() == second->getName() &&
         first->getPropertiesAsAttribute() == second->getPropertiesAsAttribute() &&
         llvm::equal(first->getOperandTypes(), second->getOperandTypes()) &&
         first->getResultTypes()[0] == second->getResultTypes()[0] &&
         Contraction(first).a == Contraction(second).a;
}

// Whether the emitters can compute the body of two joined fusions.
bool IsLegal(mlir::Block& body) {
  const llvm::SmallVector<Operation*, 2> contractions = ContractionsIn(body);
  if (contractions.empty()) return true;
  if (contractions.size() > 2 ||
      (contractions.size() == 2 && !AreSiblings(contractions[0], contractions[1])))
    return false;

  // Each contraction is read at one point only, which is the same for both.
  const Value product = contractions[0]->getResult(0);
  if (!EpiloguePath(product)) return false;
  IndexSpace space;
  const Point point = LoopPoint(TypeOf(product), space);
  const Index offset = OffsetOf({product, point});
  for (const Access& access : TraceAccesses(body, EpiloguePoint(product, point), space)) {
    Operation* op = access.value.getDefiningOp();
    if (op && IsContraction(op) && OffsetOf(access) != offset) return false;
  }

  size_t summed = 0;
  for (graph::ReduceOp summary : body.getOps<graph::ReduceOp>()) {
    summed += summary.getNumResults();
    auto is_beside = [&](Value input) {
      return TypeOf(input).getEncoding() == TypeOf(summary.getInputs()[0]).getEncoding();
    };
    if (!llvm::all_of(summary.getInputs(), is_beside) ||
        !SumsEachColumn(summary, Contraction(contractions[0])))
      return false;
  }
  return summed <= kMostSummed;
}

bool AreJoinableKinds(FusionOp earlier, FusionOp later, const Costs& costs) {
  const bool is_product = earlier.getKind() == FusionKind::kContraction;
  if (later->getNumResults() == 0 || earlier->getNumResults() == 0 ||
      (!is_product && earlier.getKind() != FusionKind::kLoop)) {
    return false;
  }
  if (LoneSummaryOf(later))
    return is_product &&
           llvm::count_if(llvm::make_pointer_range(BodyOf(later)), IsInlineReduction) == 1;
  if (later.getKind() == FusionKind::kContraction) return is_product && costs.pairs_contractions;
  // Loops of another shape would have to divide to find each other's elements.
  auto sizes = [](FusionOp fusion) {
    const mlir::RankedTensorType type = TypeOf(DomainOf(BodyOf(fusion)));
    return graph::Pick(graph::SizesOf(type), graph::IterationOrder(type));
  };
  return later.getKind() == FusionKind::kLoop && (is_product || sizes(earlier) == sizes(later));
}

// Whether a result of the fusion replaces a donated input or a loop's state that another kernel
// reads too. It has to run after that one, which a larger kernel might not be able to.
bool ReplacesSharedInput(FusionOp fusion, FusionOp partner, BlockOrder& order) {
  mlir::Block& block = *fusion->getBlock();
  return llvm::any_of(fusion.getInputs(), [&](Value input) {
    auto argument = mlir::dyn_cast<mlir::BlockArgument>(graph::ViewedValue(input));
    const auto successor =
        argument && argument.getOwner() == &block ? SuccessorOf(argument) : std::nullopt;
    return successor && IsResultOf(block.back().getOperand(*successor), fusion) &&
           llvm::any_of(UsesThroughViews(argument), [&](mlir::OpOperand* use) {
             Operation* reader = block.findAncestorOpInBlock(*use->getOwner());
             return reader != fusion && order.IsBefore(partner, reader);
           });
  });
}

FusionOp Join(FusionOp earlier, FusionOp later, const Costs& costs, BlockOrder& order) {
  if (!AreJoinableKinds(earlier, later, costs) ||
      !graph::FillSamePlaces(TypeOf(LoopedOver(later)), TypeOf(DomainOf(BodyOf(earlier)))) ||
      BodyOf(earlier).getOperations().size() + BodyOf(later).getOperations().size() > kMostOps ||
      !IsSoonAfter(later, earlier) || !ReadsAtOwnPlace(later, earlier) ||
      ReadsUpdatedInput(earlier) || ReplacesSharedInput(later, earlier, order) ||
      ReplacesSharedInput(earlier, earlier, order)) {
    return nullptr;
  }
  // What lies between the two and needs the earlier one moves to after them.
  const llvm::SmallVector<Operation*> between = order.DependentsBefore(earlier.getResults(), later);
  auto can_wait = [&](Operation* op) {
    if (graph::IsView(op) && IsResultOf(op->getResult(0), earlier)) return true;
    return (graph::IsView(op) || mlir::isa<FusionOp>(op)) && op->getNumResults() > 0 &&
           !llvm::is_contained(op->getUsers(), later);
  };
  if (!llvm::all_of(between, can_wait)) return nullptr;

  llvm::SmallVector<Value> results(later.getResults());
  for (Value result : earlier.getResults()) {
    auto is_elsewhere = [&](mlir::OpOperand* use) { return use->getOwner() != later; };
    if (llvm::any_of(UsesThroughViews(result), is_elsewhere)) results.push_back(result);
  }
  // A summary cannot be the root, so the earlier one's root stays, even if nothing else reads it.
  if (LoneSummaryOf(later)) {
    llvm::erase(results, earlier.getResult(0));
    results.insert(results.begin(), earlier.getResult(0));
  }
  Draft draft(later.getContext());
  draft.Add(earlier);
  draft.Add(later);
  if (results.size() > kMostResults || !IsLegal(draft.Finish(results)) ||
      draft.inputs().size() + results.size() > kMostKernelBuffers)
    return nullptr;

  mlir::OpBuilder builder(later);
  FusionOp joined = draft.Commit(later, builder.getFusedLoc({earlier.getLoc(), later.getLoc()}),
                                 (LoneSummaryOf(later) ? earlier : later).getRefusalAttr());
  order.Erase(later);
  for (Operation* op : llvm::reverse(between)) {
    if (op->use_empty()) {
      order.Erase(op);
    } else {
      order.MoveAfter(op, joined);
    }
  }
  order.Erase(earlier);
  return joined;
}

// The fusions that make the inputs, and then the loops that read them too, latest first.
llvm::SmallVector<FusionOp> Candidates(FusionOp fusion, Partners partners, BlockOrder& order) {
  constexpr size_t kMostReaders = 16;
  llvm::SmallSetVector<Operation*, 8> producers, siblings;
  auto is_earlier = [&](Operation* op) {
    return mlir::isa_and_present<FusionOp>(op) && op->getBlock() == fusion->getBlock() &&
           order.IsBefore(op, fusion);
  };
  for (Value input : fusion.getInputs()) {
    const Value source = graph::ViewedValue(input);
    if (graph::ElementCount(source) != graph::ElementCount(LoopedOver(fusion))) continue;
    if (is_earlier(source.getDefiningOp())) producers.insert(source.getDefiningOp());
    if (partners == Partners::kProducers || fusion.getKind() != FusionKind::kLoop ||
        source.hasNUsesOrMore(kMostReaders) || HasManyUses(source))
      continue;
    for (mlir::OpOperand* use : UsesThroughViews(source)) {
      if (is_earlier(use->getOwner()) &&
          mlir::cast<FusionOp>(use->getOwner()).getKind() == FusionKind::kLoop)
        siblings.insert(use->getOwner());
    }
  }
  llvm::SmallVector<FusionOp> candidates;
  for (auto& set : {producers, siblings}) {
    llvm::SmallVector<Operation*> ops(set.begin(), set.end());
    order.Sort(ops);
    for (Operation* op : llvm::reverse(ops)) candidates.push_back(mlir::cast<FusionOp>(op));
  }
  return candidates;
}

}  // namespace

graph::ReduceOp LoneSummaryOf(FusionOp fusion) {
  auto reduce = mlir::dyn_cast<graph::ReduceOp>(BodyOf(fusion).back().getPrevNode());
  return reduce && reduce->hasAttr(kSummaryAttribute) ? reduce : nullptr;
}

FusionOp JoinWithEarlier(FusionOp fusion, Partners partners, const Costs& costs,
                         BlockOrder& order) {
  for (FusionOp earlier : Candidates(fusion, partners, order)) {
    if (FusionOp joined = Join(earlier, fusion, costs, order)) return joined;
  }
  return nullptr;
}

}  // namespace modelc::merging
