// graph-recompute-residuals: lets a loop compute again what an earlier loop would stack for it.
//
// The gradient of a scan is two loops. The first stacks every value of a turn that the second
// needs, its *residuals*, and the stacks hide from later passes how those were made. So this pass
// moves the ops that make a residual into the second loop, in two cases:
//
//   They are element-wise, and cost less than the memory that this saves. The logistic function of
//   a gate is then computed from the gate, which is stacked anyway.
//
//   They are attention. Its scores then never reach memory, since graph-fuse-attention finds the
//   attention and its gradient in one loop.

#include "compiler/indexing/loop_nest.h"
#include "compiler/passes/attention/forward_match.h"
#include "compiler/passes/control/ports.h"
#include "compiler/passes/estimates.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using graph::ForOp;
using mlir::Operation;
using mlir::Value;

// That make one residual. The limit keeps the pass linear.
constexpr size_t kMostOps = 32;

// It gives the same bits wherever it is computed.
bool IsSimple(Operation* op) {
  return IsMove(op) ||
         mlir::isa<graph::Elementwise, graph::ConstantOp, graph::IotaOp, graph::SizeOp>(op);
}

// Then the first loop may as well store it in a stack.
bool IsStoredAnyway(Value value) {
  return llvm::any_of(value.getUses(), [](mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    return IsReadFromMemory(use) || (mlir::isa<graph::ReshapeOp, graph::TransposeOp>(user) &&
                                     IsStoredAnyway(user->getResult(0)));
  });
}

bool WouldBeFused(const attention::ForwardMatch& match, const AttentionFilter& can_compute) {
  return can_compute({.element = graph::ElementOf(match.keys.value),
                      .key_width = (match.depth.max() + 1).fixed(),
                      .value_width = graph::Product(attention::SizesOf(match.columns)).fixed(),
                      .queries = graph::Product(attention::SizesOf(match.rows)),
                      .has_gradient = true});
}

// The two dots of each attention, and what is made of the first one's result before the second.
llvm::DenseSet<Operation*> AttentionOpsIn(mlir::Block& body, const AttentionFilter& can_compute) {
  llvm::DenseSet<Operation*> all;
  for (graph::DotOp second : body.getOps<graph::DotOp>()) {
    std::optional<attention::ForwardMatch> match = attention::ForwardMatch::Find(second, 0);
    if (!match) match = attention::ForwardMatch::Find(second, 1);
    if (!match || !WouldBeFused(*match, can_compute) ||
        match->products.value.getParentBlock() != &body) {
      continue;
    }
    llvm::SetVector<Operation*> ops;
    ops.insert(match->products.value.getDefiningOp());
    for (size_t i = 0; i < ops.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
      for (Operation* user : ops[i]->getUsers()) {
        if (user->getBlock() == &body && (IsSimple(user) || mlir::isa<graph::ReduceOp>(user)))
          ops.insert(user);
      }
    }
    all.insert_range(ops);
    all.insert(second);
  }
  // The gradient needs the output too, and must get it from the same attention.
  for (Operation& op : body) {
    if ((IsMove(&op) || mlir::isa<graph::ConvertOp>(op)) &&
        all.contains(op.getOperand(0).getDefiningOp())) {
      all.insert(&op);
    }
  }
  return all;
}

class Recomputer {
 public:
  Recomputer(ForOp first, ForOp second, const Costs& costs)
      : first_(first), second_(second), body_(first.getBody().front()), costs_(costs) {
    for (mlir::OpResult stack : first->getResults()) {
      if (!IsResidual(stack) || *stack.user_begin() != second) continue;
      const unsigned number = stack.getResultNumber(),
                     input = stack.use_begin()->getOperandNumber();
      const std::pair rows(RowsOf(first, number), RowsOf(second, input));
      if (residuals_.empty()) std::tie(written_, read_) = rows;
      if (rows == std::pair(written_, read_))
        residuals_.emplace_back(body_.back().getOperand(number),
                                second.getBody().getArgument(input));
    }
  }

  // A stack that a loop fills, and that only one later loop reads.
  static bool IsResidual(mlir::OpResult stack) {
    if (InitialStateOf(stack) || !stack.hasOneUse()) return false;
    mlir::OpOperand& use = *stack.use_begin();
    auto reader = mlir::dyn_cast<ForOp>(use.getOwner());
    return reader && reader->getBlock() == stack.getParentBlock() &&
           use.getOperandNumber() >= reader.getNumResults() &&
           graph::StackOf(reader.getBody().getArgument(use.getOperandNumber()));
  }

  // Gives the loop that has taken the place of the first.
  ForOp Run(const AttentionFilter& can_compute) {
    if (can_compute) attention_ = AttentionOpsIn(body_, can_compute);
    if (!Choose()) {
      attention_.clear();
      Choose();
    }
    return recomputed_.empty() && stacked_.size() == residuals_.size() ? first_ : Rewrite();
  }

 private:
  // Whether the second loop can get the value without any help from the first.
  bool IsAtHand(Value value) {
    mlir::OpOperand* stack = graph::StackOf(value);
    return value.getParentBlock() != &body_ ||
           (stack && stack->getOperandNumber() >= first_.getNumResults());
  }

  bool CanBeStacked(Value value) const {
    return graph::StorageSize(graph::TypeOf(value)).IsMultipleOf(costs_.alignment);
  }

  // Divides what the residuals are made of into stacked values and recomputed ops. Gives false if
  // attention needs a value that cannot be stacked.
  bool Choose() {
    stacked_.clear();
    recomputed_.clear();
    llvm::SetVector<Value> needed;
    needed.insert_range(llvm::make_first_range(residuals_));
    for (size_t i = 0; i < needed.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
      Operation* op = Value(needed[i]).getDefiningOp();
      if (attention_.contains(op) && recomputed_.insert(op).second)
        needed.insert_range(op->getOperands());
    }
    for (Value argument : body_.getArguments()) {
      if (needed.contains(argument) && !IsAtHand(argument)) stacked_.insert(argument);
    }
    // In order, so that a value is made from the earlier ones that are stacked.
    for (Operation& op : body_) {
      for (Value result : op.getResults()) {
        if (needed.contains(result) && !recomputed_.contains(&op) && !TryToRecompute(result))
          stacked_.insert(result);
      }
    }
    return llvm::all_of(stacked_, [&](Value value) { return CanBeStacked(value); });
  }

  // The values that it is made from may have to be stacked in its place, if they are smaller.
  bool TryToRecompute(Value value) {
    llvm::SetVector<Value> seen, sources;
    llvm::SmallVector<Operation*> ops;
    double operations = 0, saved_bytes = BytesOf(value);
    seen.insert(value);
    for (size_t i = 0; i < seen.size() && ops.size() <= kMostOps; ++i) {
      Value each = seen[i];
      Operation* op = each.getDefiningOp();
      if (IsAtHand(each) || stacked_.contains(each) || recomputed_.contains(op)) continue;
      if (op && IsSimple(op) &&
          (IsMove(op) || op->getNumOperands() == 0 || !IsStoredAnyway(each))) {
        ops.push_back(op);
        operations += IsMove(op) ? 0 : CostOfArithmetic(op, costs_);
        seen.insert_range(op->getOperands());
      } else if (each == value || !CanBeStacked(each) || attention_.contains(op)) {
        return false;
      } else {
        sources.insert(each);
        saved_bytes -= BytesOf(each);
      }
    }
    // A stacked value is written once and read once.
    if (ops.size() > kMostOps || operations > 2 * saved_bytes * costs_.per_byte) return false;
    stacked_.insert_range(sources);
    recomputed_.insert_range(ops);
    return true;
  }

  // The part of a stack that the first loop took in the turn whose residuals the second reads.
  Value SamePartIn(mlir::OpOperand& stack) {
    const Progression rows = RowsOf(first_, stack.getOperandNumber());
    const Progression turn{(read_.start - written_.start) / written_.step,
                           read_.step / written_.step};
    return AddStack(second_, stack.get(), {rows.At(turn.start), rows.step * turn.step});
  }

  ForOp Rewrite() {
    mlir::IRMapping in_second;
    for (auto [value, part] : residuals_) {
      if (stacked_.contains(value)) in_second.map(value, part);
    }
    const auto further =
        llvm::filter_to_vector(stacked_, [&](Value value) { return !in_second.contains(value); });
    first_ = AddFilledStacks(first_, further, written_);
    for (auto [value, stack] : llvm::zip(further, first_.getResults().take_back(further.size())))
      in_second.map(value, AddStack(second_, stack, read_));
    for (mlir::BlockArgument part : body_.getArguments().drop_front(first_.getNumResults())) {
      mlir::OpOperand* stack = graph::StackOf(part);
      in_second.map(part, stack ? SamePartIn(*stack) : first_->getOperand(part.getArgNumber()));
    }

    auto builder = mlir::OpBuilder::atBlockBegin(&second_.getBody().front());
    for (Operation& op : body_) {
      if (recomputed_.contains(&op) && !in_second.contains(op.getResult(0)))
        builder.clone(op, in_second);
    }
    for (auto [value, part] : residuals_) {
      if (const Value own = in_second.lookupOrDefault(value); own != part)
        part.replaceAllUsesWith(own);
    }
    EraseDeadInputs(second_);
    return EraseDeadInputs(first_);
  }

  ForOp first_, second_;
  mlir::Block& body_;  // Of the first loop.
  const Costs& costs_;
  // What the first loop yields, and the part as which the second takes it.
  llvm::SmallVector<std::pair<Value, Value>> residuals_;
  Progression written_, read_;  // The rows of all of them.
  llvm::DenseSet<Operation*> attention_, recomputed_;
  llvm::SetVector<Value> stacked_;
};

// Gives whether it has found such a pair of loops.
bool RecomputeIn(mlir::Block& block, const Costs& costs, const AttentionFilter& can_compute) {
  bool found = false;
  for (Operation* op = &block.front(); op != nullptr; op = op->getNextNode()) {
    auto first = mlir::dyn_cast<ForOp>(op);
    // The second loop would not know the sizes that a turn of the first had computed.
    if (!first || DefinesSizes(first)) continue;
    const auto residual = llvm::find_if(first->getResults(), Recomputer::IsResidual);
    if (residual == first->result_end()) continue;
    op = Recomputer(first, mlir::cast<ForOp>(*(*residual).user_begin()), costs).Run(can_compute);
    found = true;
  }
  return found;
}

}  // namespace

Pass RecomputeResiduals(const Costs& costs, AttentionFilter can_compute) {
  auto run = [costs, can_compute = std::move(can_compute)](mlir::func::FuncOp function) {
    bool found = false;
    graph::ForEachBlock(function.front(), [&](mlir::Block& block) {
      found |= RecomputeIn(block, costs, can_compute);
    });
    return found ? ApplyRewrites(function) : mlir::success();
  };
  return {"graph-recompute-residuals",
          "Computes in the gradient's loop what the forward loop would have to stack", run};
}

}  // namespace modelc
