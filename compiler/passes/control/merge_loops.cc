// graph-merge-loops: makes one kernel, a control fusion, of each small loop or branch.
//
// On most devices a kernel cannot see a deadline. So one that may run for long gets *fuel*: after
// that many operations it saves its state and returns, and the executor launches it again.

#include "compiler/indexing/access.h"
#include "compiler/passes/control/control_plan.h"
#include "compiler/passes/control/small_loops.h"
#include "compiler/passes/kernel_limits.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::Value;

// Some milliseconds, which is long against a launch and a wait for it.
constexpr double kStepsOnFuel = 512;
// These bound the kernel's code, and the fast memory that its temporaries take, in small steps.
constexpr size_t kMostLaunches = 128;
constexpr double kStepsOfTemporaryBytes = 4;
// What a temporary may be padded to.
constexpr int64_t kLeastTemporaryBytes = 512;

// Constants become inputs of the kernel.
void MoveConstantsOut(Operation* root) {
  for (mlir::Region& region : root->getRegions()) {
    graph::ForEachBlock(region.front(), [&](mlir::Block& block) {
      for (auto constant : llvm::make_early_inc_range(block.getOps<graph::ConstantOp>()))
        constant->moveBefore(root);
    });
  }
}

// The body of a control fusion, with a copy of its root.
struct Draft {
  explicit Draft(Operation* root) {
    mlir::OpBuilder builder(root->getContext());
    builder.setInsertionPointToEnd(body.get());
    const Value word =
        body->addArgument(mlir::RankedTensorType::get({}, builder.getI32Type()), root->getLoc());
    auto take = [&](Value outer) {
      inputs.push_back(outer);
      return body->addArgument(outer.getType(), outer.getLoc());
    };
    // Each operand has an argument of its own, since it may be updated in place.
    llvm::SmallVector<Value> operands;
    for (Value outer : root->getOperands()) operands.push_back(take(outer));
    const llvm::SmallVector<Value> used = graph::ValuesUsedBy(root);
    mlir::IRMapping arguments;
    for (Value outer : llvm::drop_begin(used, operands.size())) {
      if (!arguments.contains(outer)) arguments.map(outer, take(outer));
    }
    copy = builder.clone(*root, arguments);
    copy->setOperands(operands);
    llvm::SmallVector<Value> results = {word};
    llvm::append_range(results, copy->getResults());
    graph::YieldOp::create(builder, root->getLoc(), results);
  }

  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  Operation* copy;
  llvm::SmallVector<Value> inputs;  // All but the resume word.
};

// A quick look, before there is a plan.
bool MightBeSmall(Operation* root, const Costs& costs) {
  auto has_stacks = [](graph::ForOp loop) -> mlir::WalkResult {
    return mlir::failure(llvm::any_of(loop.getBody().getArguments(), graph::StackOf));
  };
  auto is_pinned = [](graph::FusionOp fusion) -> mlir::WalkResult {
    return mlir::failure(fusion->hasAttr(kPinsAttribute));
  };
  // Within a kernel, a buffer has the same size for all its readers.
  auto renames_size = [](graph::ReshapeOp reshape) -> mlir::WalkResult {
    return mlir::failure(graph::ElementCount(reshape.getType()) !=
                         graph::ElementCount(reshape.getInput()));
  };
  return root->getNumResults() > 0 && root->getNumResults() <= kMostKernelBuffers &&
         !DefinesSizes(root) &&
         AllOpsIn(root, [&](Operation* op) { return FitsInLoopKernel(op, costs); }) &&
         OperationsIn(root) <= (kMostLaunches + kFreeSteps) * costs.small_step &&
         !root->walk(has_stacks).wasInterrupted() && !root->walk(is_pinned).wasInterrupted() &&
         !root->walk(renames_size).wasInterrupted();
}

bool IsSmall(const ControlPlan& plan, const Costs& costs) {
  size_t launches = 0;
  double operations = 0, largest = 0, temporary_bytes = 0;
  bool is_open = false;
  plan.root()->walk([&](plan::LaunchOp launch) {
    is_open |= graph::IsOpen(DomainOf(plan.PartOf(launch).getBlock()));
    ++launches;
    operations += plan.OperationsOf(launch);
    largest = std::max(largest, plan.OperationsOf(launch));
  });
  for (const ControlPlan::Tensor& tensor : llvm::make_second_range(plan.tensors())) {
    if (tensor.argument || tensor.result) continue;
    is_open |= graph::IsOpen(tensor.type);
    temporary_bytes += std::max(graph::TypicalBytes(tensor.type), kLeastTemporaryBytes);
  }
  return !is_open && launches <= kMostLaunches && largest <= 2 * kFreeSteps * costs.small_step &&
         operations <= (launches + kFreeSteps) * costs.small_step &&
         temporary_bytes <= kStepsOfTemporaryBytes * costs.small_step;
}

// Gives false if the loop or the branch stays as it is.
bool Merge(Operation* root, const Costs& costs) {
  if (!MightBeSmall(root, costs)) return false;
  MoveConstantsOut(root);
  Draft draft(root);
  if (draft.inputs.size() + root->getNumResults() > kMostKernelBuffers) return false;
  const ControlPlan plan(*draft.body);
  if (!IsSmall(plan, costs)) return false;

  mlir::OpBuilder ops(root);
  const double fuel = kStepsOnFuel * costs.small_step;
  if (!costs.interrupts_kernels &&
      plan.OperationsOf(plan.root(), fuel / kMostLaunchesOnFuel) > fuel)
    draft.copy->setAttr(kFuelAttribute, ops.getI64IntegerAttr(static_cast<int64_t>(fuel)));
  llvm::SetVector<mlir::Location> locations;
  locations.insert(root->getLoc());
  root->walk([&](graph::FusionOp part) { locations.insert(part.getLoc()); });
  draft.inputs.insert(draft.inputs.begin(),
                      graph::Builder(ops, root->getLoc()).Splat(0, ops.getI32Type()));
  auto fusion = graph::FusionOp::create(ops, ops.getFusedLoc(locations.getArrayRef()),
                                        draft.body->back().getOperandTypes(),
                                        graph::FusionKind::kControl, draft.inputs, nullptr);
  fusion.getBody().push_back(draft.body.release());
  root->replaceAllUsesWith(fusion.getResults().drop_front());
  root->erase();
  return true;
}

void MergeIn(mlir::Block& block, const Costs& costs) {
  for (Operation& op : llvm::make_early_inc_range(block)) {
    if (!graph::IsControlFlow(&op) || Merge(&op, costs)) continue;
    for (mlir::Region& region : op.getRegions()) MergeIn(region.front(), costs);
  }
}

}  // namespace

Pass MergeLoops(const Costs& costs) {
  return {"graph-merge-loops", "Makes one kernel of each small loop or branch",
          [costs](mlir::func::FuncOp function) {
            MergeIn(function.front(), costs);
            return mlir::success();
          }};
}

}  // namespace modelc
