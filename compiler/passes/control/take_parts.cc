// graph-take-parts: lets a counted loop work on the parts of its stacks where they lie.
//
// lax.scan slices each layer's weights and cache out of their stacks, and puts the new cache into
// another stack. Each of those would be a copy. As arguments of a graph.for, they are addresses
// that the executor moves in each turn:
//
//   for (ys) {                                      for (caches, weights) {
//     w = weights[i]                                ^(cache, w):
//     cache = update(caches[i], k)          →         yield update(cache, k)
//     yield put(ys, cache, i)                       }
//   }
//
// A small loop is left as it is, since it becomes one kernel.

#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/passes/control/ports.h"
#include "compiler/passes/control/small_loops.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::ElementCount;
using graph::SizesOf;
using graph::TypeOf;
using mlir::Operation;
using mlir::Value;

// The window of a gather, or the updates of a scatter.
Value WindowsOf(Operation* access) {
  auto scatter = mlir::dyn_cast<graph::ScatterOp>(access);
  return scatter ? scatter.getUpdates()[0] : access->getResult(0);
}

// Whether a gather or a scatter that starts at 0 has each element of its input once, in order.
bool CoversInput(auto access) {
  const SizesRef whole = SizesOf(access->getOperand(0));
  const Value windows = WindowsOf(access);
  graph::Shape dims;
  for (auto [dim, size] : llvm::zip(access.getWindow(), whole)) {
    if (size != 1) dims.push_back(dim);
  }
  return access.getIndexed().size() == 1 &&
         ElementCount(windows) == ElementCount(access->getOperand(0)) &&
         SizesRef(graph::WindowSizes(access.getWindow(), SizesOf(windows))) == whole &&
         llvm::is_sorted(dims);
}

bool Overwrites(graph::ScatterOp scatter) {
  mlir::Block& combiner = scatter.getCombiner().front();
  return combiner.back().getOperand(0) == combiner.getArgument(1);
}

// JAX gives a part its first dimension with a broadcast, which unlike a reshape is no view.
Value BeforeExpanding(Value value) {
  auto broadcast = value.getDefiningOp<graph::BroadcastOp>();
  const bool only_expands = broadcast &&
                            ElementCount(broadcast.getInput()) == ElementCount(value) &&
                            llvm::is_sorted(broadcast.getDims());
  return only_expands ? broadcast.getInput() : value;
}

// The value of which this is an update in place.
Value OldestVersionOf(Value value) {
  while (Operation* op = value.getDefiningOp()) {
    if (!mlir::isa<graph::ReshapeOp, graph::ScatterOp>(op)) break;
    value = op->getOperand(mlir::cast<mlir::OpResult>(value).getResultNumber());
  }
  return value;
}

class PartTaker {
 public:
  PartTaker(graph::ForOp loop, const Costs& costs)
      : loop_(loop),
        body_(loop.getBody().front()),
        alignment_(costs.alignment),
        progressions_(loop, 0, static_cast<int64_t>(loop.getTurns()) - 1),
        ops_(loop),
        builder_(ops_, loop.getLoc()) {}

  void Run() {
    for (unsigned state = 0; state < loop_.getNumResults(); ++state) TakeOfState(state);
    llvm::SmallVector<graph::GatherOp> gathers;
    body_.walk([&](graph::GatherOp gather) {
      if (!loop_.getBody().isAncestor(gather.getInput().getParentRegion()))
        gathers.push_back(gather);
    });
    llvm::for_each(gathers, [&](graph::GatherOp gather) { TakeOfOutside(gather); });
    for (Operation* op : replaced_) op->erase();
    for (unsigned state = 0; state < loop_.getNumResults(); ++state) ChooseInitialValue(state);
    // Each new part may have further ops to lift.
    for (unsigned input = loop_.getNumResults(); input < loop_.getNumOperands(); ++input)
      LiftToConstant(input);
  }

 private:
  // The part of its input that a gather or a scatter stays within, in each turn.
  std::optional<Progression> RowsUsedBy(auto access) {
    const Value stack = access->getOperand(0);
    if (access.getIndexed()[0] != 0 || SizesOf(stack)[0].is_open() ||
        access->getNumResults() != 1 ||
        graph::WindowSizes(access.getWindow(), SizesOf(WindowsOf(access)))[0] != 1 ||
        !graph::StorageSize(graph::PartOf(TypeOf(stack))).IsMultipleOf(alignment_)) {
      return std::nullopt;
    }
    const std::optional<Progression> rows = progressions_.Of(access.getIndices()[0]);
    auto is_inside = [&](int64_t turn) {
      return rows->At(turn) >= 0 && rows->At(turn) < SizesOf(stack)[0].fixed();
    };
    const auto last = static_cast<int64_t>(loop_.getTurns()) - 1;
    return rows && is_inside(0) && is_inside(last) ? rows : std::nullopt;
  }

  // A part as a stack of one, which the gathers and scatters of its stack can then take.
  Value AsStack(Value part) {
    ops_.setInsertionPointToStart(&body_);
    return builder_.Reshape(part, graph::Join(1, SizesOf(part)));
  }

  // For an op whose input has become such a stack of one.
  void StartAtZero(auto access) {
    ops_.setInsertionPoint(access);
    mlir::OpOperand& start = access.getIndicesMutable()[0];
    start.set(builder_.SplatLike(0, start.get()));
  }

  void Replace(Operation* access, Value value) {
    access->getResult(0).replaceAllUsesWith(builder_.Reshape(value, SizesOf(access->getResult(0))));
    replaced_.push_back(access);
  }

  void Narrow(graph::GatherOp gather) {
    StartAtZero(gather);
    if (CoversInput(gather)) Replace(gather, gather.getInput());
  }

  void Narrow(graph::ScatterOp scatter) {
    StartAtZero(scatter);
    scatter.getResult(0).setType(scatter.getInputs()[0].getType());
    if (CoversInput(scatter) && Overwrites(scatter))
      Replace(scatter, BeforeExpanding(scatter.getUpdates()[0]));
  }

  void TakeOfOutside(graph::GatherOp gather) {
    const Value stack = gather.getInput();
    const std::optional<Progression> rows = RowsUsedBy(gather);
    if (!rows || SplatOf(stack)) return;
    Value& part = parts_[{stack, rows->start, rows->step}];
    if (!part) part = AsStack(AddStack(loop_, stack, *rows));
    gather.getInputMutable().set(part);
    Narrow(gather);
  }

  // The state becomes a stack if each turn reads and updates only one part of it.
  void TakeOfState(unsigned state) {
    mlir::BlockArgument argument = body_.getArgument(state);
    mlir::OpOperand& next = body_.back().getOpOperand(state);
    llvm::SmallVector<Value> versions = {argument};
    llvm::SmallVector<Operation*> accesses;  // Each comes after the scatter whose result it takes.
    std::optional<Progression> rows;
    for (size_t i = 0; i < versions.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
      for (mlir::OpOperand& use : Value(versions[i]).getUses()) {
        if (&use == &next) continue;
        Operation* user = use.getOwner();
        std::optional<Progression> own;
        if (auto gather = mlir::dyn_cast<graph::GatherOp>(user)) own = RowsUsedBy(gather);
        if (auto scatter = mlir::dyn_cast<graph::ScatterOp>(user)) {
          own = RowsUsedBy(scatter);
          versions.push_back(scatter.getResult(0));
        }
        if (!own || use.getOperandNumber() != 0 || (rows && rows != own)) return;
        rows = own;
        accesses.push_back(user);
      }
    }
    if (!rows || !llvm::is_contained(versions, next.get())) return;

    SetRows(loop_, state, *rows);
    const mlir::RankedTensorType part = graph::PartOf(TypeOf(argument));
    argument.setType(part);
    const Value stack = AsStack(argument);
    argument.replaceAllUsesExcept(stack, stack.getDefiningOp());
    for (Operation* access : accesses) {
      if (auto gather = mlir::dyn_cast<graph::GatherOp>(access)) Narrow(gather);
      if (auto scatter = mlir::dyn_cast<graph::ScatterOp>(access)) Narrow(scatter);
    }
    ops_.setInsertionPoint(&body_.back());
    next.set(builder_.Reshape(next.get(), graph::SizesOf(part)));
  }

  // A stack that the loop fills needs no initial value. If its parts are updates of those of
  // another stack, as with caches, it starts as that one, and the updates happen in place.
  void ChooseInitialValue(unsigned state) {
    mlir::BlockArgument argument = body_.getArgument(state);
    for (Operation* user : llvm::make_early_inc_range(argument.getUsers())) {
      if (mlir::isOpTriviallyDead(user)) user->erase();
    }
    if (InitialStateOf(loop_->getResult(state))) return;
    mlir::OpOperand& initial = loop_->getOpOperand(state);
    Value oldest = OldestVersionOf(body_.back().getOperand(state));
    mlir::OpOperand* stack = graph::StackOf(oldest);
    if (stack && stack->getOwner() == loop_ && stack->getOperandNumber() >= loop_.getNumResults() &&
        stack->get().getType() == initial.get().getType() &&
        RowsOf(loop_, stack->getOperandNumber()) == RowsOf(loop_, state)) {
      initial.set(stack->get());
      oldest.replaceAllUsesWith(argument);
    } else {
      ops_.setInsertionPoint(loop_);
      initial.set(builder_.SplatLike(0, initial.get()));
    }
  }

  // What only converts or rearranges the part of a constant is done to the whole stack, where it
  // is folded.
  void LiftToConstant(unsigned input) {
    const Value stack = loop_.getInputs()[input];
    if (graph::IsOpen(stack) ||
        (!stack.getDefiningOp<graph::ConstantOp>() && !lifted_.contains(stack)))
      return;
    for (Operation* user : llvm::to_vector(body_.getArgument(input).getUsers())) {
      if (!mlir::isa<graph::ConvertOp, graph::ReshapeOp, graph::TransposeOp>(user)) continue;
      const Value result = user->getResult(0);
      if (user->use_empty() || graph::IsOpen(result) ||
          graph::StorageBytes(TypeOf(result)) % alignment_ != 0)
        continue;
      ops_.setInsertionPoint(loop_);
      Value lifted;
      if (auto transpose = mlir::dyn_cast<graph::TransposeOp>(user)) {
        lifted = builder_.Transpose(
            stack, graph::Stacked({graph::Shape(transpose.getPermutation())}).order);
      } else if (mlir::isa<graph::ConvertOp>(user)) {
        lifted = builder_.Convert(stack, graph::ElementOf(result));
      } else {
        lifted = builder_.Reshape(stack, graph::Join(SizesOf(stack)[0], SizesOf(result)));
      }
      lifted_.insert(lifted);
      user->getResult(0).replaceAllUsesWith(AddStack(loop_, lifted, RowsOf(loop_, input)));
    }
  }

  graph::ForOp loop_;
  mlir::Block& body_;
  int64_t alignment_;
  Progressions progressions_;
  mlir::OpBuilder ops_;
  graph::Builder builder_;
  // Of the stacks from outside, by the start and the step of their rows.
  llvm::DenseMap<std::tuple<Value, int64_t, int64_t>, Value> parts_;
  llvm::SmallVector<Operation*> replaced_;
  llvm::DenseSet<Value> lifted_;
};

// An outer loop goes first, since its parts may be the stacks of an inner one.
bool TakePartsIn(mlir::Block& block, const Costs& costs) {
  bool changed = false;
  for (Operation& each : llvm::make_early_inc_range(block)) {
    Operation* op = &each;
    if (!graph::IsControlFlow(op) || LooksSmall(op, costs)) continue;
    if (auto loop = mlir::dyn_cast<graph::ForOp>(op)) {
      PartTaker(loop, costs).Run();
      op = EraseDeadInputs(loop);
      changed = true;
    }
    for (mlir::Region& region : op->getRegions()) changed |= TakePartsIn(region.front(), costs);
  }
  return changed;
}

}  // namespace

Pass TakeParts(const Costs& costs) {
  return {"graph-take-parts", "Lets loops use the parts of stacked tensors without copying them",
          [costs](mlir::func::FuncOp function) {
            return TakePartsIn(function.front(), costs) ? ApplyRewrites(function) : mlir::success();
          }};
}

}  // namespace modelc
