// plan-guard-turns: spares the host a wait for the device in each turn of a loop.
//
// The host queues several turns of a while at once. Each kernel of the body first reads the
// predicate, its *guard*, and does nothing once that is false. The condition needs no guard, since
// it gives the same answer again for the same state:
//
//   while p after { condition } do { body }
//     →  while p after { condition } do { for 8 { body guarded by p; condition } }
//
// A branch of a few kernels inside a loop is flattened likewise, with a guard for each branch.

#include "compiler/passes/control/control_plan.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"
#include "mlir/IR/IRMapping.h"
#include "runtime/artifact/format.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::Value;

// A launch that does nothing takes about a tenth as long as a wait. So the host waits once for
// about this many launches of a loop, and a branch may have only so many to be flattened.
constexpr double kLaunchesBetweenWaits = 256, kMostLaunchesOfBranches = 16;
constexpr int64_t kLeastTurns = 2, kMostTurns = 16;

bool CanBeFlattened(plan::CaseOp choice);

// How many launches and copies the block queues, at most. It is infinite if the host has to wait
// in it, which it does for a branch unless the block `flattens` those, or if a step cannot be
// guarded.
double LaunchesIn(mlir::Block& block, bool flattens = false) {
  double launches = 0;
  for (Operation& step : block) {
    if (auto loop = mlir::dyn_cast<plan::ForOp>(step)) {
      launches += loop.getTurns() * LaunchesIn(*loop.getBody(), flattens);
    } else if (auto choice = mlir::dyn_cast<plan::CaseOp>(step)) {
      launches += flattens && CanBeFlattened(choice) ? kMostLaunchesOfBranches : INFINITY;
    } else if (auto copy = mlir::dyn_cast<plan::CopyOp>(step)) {
      launches += plan::SizeOf(copy.getSource()).is_fixed() ? 1 : INFINITY;
    } else if (!mlir::isa<plan::PartOp>(step)) {
      launches += mlir::isa<plan::LaunchOp>(step) ? 1 : INFINITY;
    }
  }
  return launches;
}

// It must hold no other branch, whose index might then be read before it was ever written.
bool CanBeFlattened(plan::CaseOp choice) {
  double launches = 0;
  for (mlir::Region& branch : choice.getBranches()) launches += LaunchesIn(branch.front());
  return std::max<double>(launches, choice->getNumRegions()) <= kMostLaunchesOfBranches;
}

class Guarder {
 public:
  explicit Guarder(mlir::ModuleOp module)
      : symbols_(module), program_(*module.getOps<plan::ProgramOp>().begin()) {}

  void Run() {
    program_.walk([&](plan::WhileOp loop) { QueueTurnsAhead(loop); });
    program_.walk<mlir::WalkOrder::PreOrder>([&](plan::CaseOp choice) {
      if (!mlir::isa<plan::ForOp, plan::WhileOp>(choice->getParentOp()) || !CanBeFlattened(choice))
        return mlir::WalkResult::advance();
      Flatten(choice, nullptr);
      return mlir::WalkResult::skip();
    });
    program_.walk([&](plan::LaunchOp launch) { guarded_.erase(KernelOf(launch)); });
    for (Operation* unused : llvm::make_first_range(guarded_)) symbols_.erase(unused);
  }

 private:
  plan::KernelOp KernelOf(plan::LaunchOp launch) {
    return symbols_.lookup<plan::KernelOp>(launch.getKernel());
  }

  plan::KernelOp Add(plan::KernelOp kernel) {
    symbols_.insert(kernel, program_->getIterator());
    return kernel;
  }

  mlir::RankedTensorType BoolType() {
    return mlir::RankedTensorType::get({}, mlir::IntegerType::get(program_.getContext(), 1));
  }

  // A bool that nothing else in the arena overlaps.
  Value NewGuard() {
    const uint64_t offset = format::AlignUp(program_.getArenaBytes(), format::kBufferAlignment);
    program_.setArenaBytes(offset + format::kBufferAlignment);
    auto builder = mlir::OpBuilder::atBlockBegin(program_.getBody());
    return plan::SliceOp::create(builder, program_.getLoc(), plan::BufferFor(BoolType()), offset);
  }

  plan::KernelOp Guarded(plan::KernelOp kernel) {
    plan::KernelOp& guarded = guarded_[kernel];
    if (guarded) return guarded;
    guarded = kernel.clone();
    guarded.setSymName((kernel.getSymName() + "_guarded").str());
    guarded.setGuarded(true);
    guarded.getBlock().addArgument(BoolType(), kernel.getLoc());
    return Add(guarded);
  }

  // A device's own copy cannot be guarded.
  plan::LaunchOp AsLaunch(plan::CopyOp copy) {
    const int64_t bytes = plan::BytesOf(copy.getSource()), width = bytes % 4 == 0 ? 4 : 1;
    mlir::OpBuilder builder(copy);
    plan::KernelOp& copier = copiers_[bytes];
    if (!copier) {
      copier = Add(BuildCopyKernel(
          mlir::RankedTensorType::get(bytes / width, builder.getIntegerType(8 * width))));
    }
    auto launch = plan::LaunchOp::create(builder, copy.getLoc(), copier.getSymName(),
                                         copy.getSource(), copy.getDestination(), nullptr);
    copy.erase();
    return launch;
  }

  void Guard(mlir::Block& block, Value guard) {
    for (Operation& step : llvm::make_early_inc_range(block)) {
      auto launch = mlir::dyn_cast<plan::LaunchOp>(step);
      if (auto loop = mlir::dyn_cast<plan::ForOp>(step)) {
        Guard(*loop.getBody(), guard);
      } else if (auto choice = mlir::dyn_cast<plan::CaseOp>(step)) {
        Flatten(choice, guard);
      } else if (auto copy = mlir::dyn_cast<plan::CopyOp>(step)) {
        launch = AsLaunch(copy);
      }
      if (!launch) continue;
      launch.setKernel(Guarded(KernelOf(launch)).getSymName());
      launch.getInputsMutable().append(guard);
    }
  }

  // The kernel that takes a branch's index and perhaps a guard, and gives a guard for each branch.
  plan::KernelOp Chooser(size_t branches, bool has_guard) {
    plan::KernelOp& chooser = choosers_[{branches, has_guard}];
    if (chooser) return chooser;
    // As an unsigned number, an index that no branch has is beyond the last.
    llvm::SmallVector<mlir::Type> arguments = {BoolType().clone(
        mlir::IntegerType::get(program_.getContext(), 32, mlir::IntegerType::Unsigned))};
    if (has_guard) arguments.push_back(BoolType());
    auto guards = [&](mlir::OpBuilder& ops, mlir::ValueRange inputs) {
      graph::Builder builder(ops, ops.getUnknownLoc());
      llvm::SmallVector<Value> results(branches);
      // A kernel yields the result of its last op first.
      for (size_t branch = branches; branch-- > 0;) {
        const Value is_taken =
            builder.Compare(branch + 1 == branches ? graph::Predicate::kGe : graph::Predicate::kEq,
                            inputs[0], static_cast<double>(branch));
        results[branch] = has_guard ? builder.And(is_taken, inputs[1]) : is_taken;
      }
      return results;
    };
    return chooser = Add(BuildLoopKernel(program_.getContext(), "choose", arguments, guards));
  }

  void Flatten(plan::CaseOp choice, Value guard) {
    llvm::SmallVector<Value> inputs = {choice.getIndex()};
    if (guard) inputs.push_back(guard);
    const auto guards =
        llvm::map_to_vector(choice.getBranches(), [&](mlir::Region&) { return NewGuard(); });
    mlir::OpBuilder builder(choice);
    plan::LaunchOp::create(builder, choice.getLoc(), Chooser(guards.size(), !!guard).getSymName(),
                           inputs, guards, nullptr);
    for (auto [branch, own] : llvm::zip(choice.getBranches(), guards)) {
      Guard(branch.front(), own);
      choice->getBlock()->getOperations().splice(choice->getIterator(),
                                                 branch.front().getOperations());
    }
    choice.erase();
  }

  // Gives the loop a predicate that only its condition writes, which can then be the guard.
  Value OwnPredicate(plan::WhileOp loop) {
    Value predicate = loop.getPredicate();
    const Value guard = NewGuard();
    auto is_in_condition = [&](Operation* user) {
      return user == loop || loop.getCondition().isAncestor(user->getParentRegion());
    };
    if (predicate.getDefiningOp<plan::SliceOp>() &&
        llvm::all_of(predicate.getUsers(), is_in_condition)) {
      predicate.replaceAllUsesWith(guard);
      predicate.getDefiningOp()->erase();
    } else {
      auto builder = mlir::OpBuilder::atBlockEnd(&loop.getCondition().front());
      plan::CopyOp::create(builder, loop.getLoc(), predicate, guard);
      loop.getPredicateMutable().set(guard);
    }
    return guard;
  }

  void QueueTurnsAhead(plan::WhileOp loop) {
    mlir::Block &condition = loop.getCondition().front(), &body = loop.getBodySteps().front();
    const double launches = LaunchesIn(condition) + LaunchesIn(body, /*flattens=*/true);
    // The loop around a control kernel has no body, and that kernel has taken many turns.
    if (body.empty() || std::isinf(launches)) return;
    Guard(body, OwnPredicate(loop));
    auto builder = mlir::OpBuilder::atBlockBegin(&body);
    const int64_t turns =
        std::clamp(static_cast<int64_t>(kLaunchesBetweenWaits / launches), kLeastTurns, kMostTurns);
    auto group = plan::ForOp::create(builder, loop.getLoc(), turns);
    mlir::Block* steps = builder.createBlock(&group.getSteps());
    steps->getOperations().splice(steps->end(), body.getOperations(), std::next(body.begin()),
                                  body.end());
    mlir::IRMapping copies;
    for (Operation& step : condition) builder.clone(step, copies);
  }

  mlir::SymbolTable symbols_;
  plan::ProgramOp program_;
  llvm::DenseMap<Operation*, plan::KernelOp> guarded_;
  llvm::DenseMap<int64_t, plan::KernelOp> copiers_;  // By bytes.
  llvm::DenseMap<std::pair<size_t, unsigned>, plan::KernelOp> choosers_;
};

}  // namespace

Pass GuardTurns() {
  auto run = [](llvm::ArrayRef<plan::KernelOp> kernels) {
    if (!kernels.empty()) Guarder(kernels[0]->getParentOfType<mlir::ModuleOp>()).Run();
    return mlir::success();
  };
  return {.name = "plan-guard-turns",
          .summary = "Lets the host queue several turns of a loop without waiting",
          .run_on_kernels = run};
}

}  // namespace modelc
