#include "compiler/passes/control/control_plan.h"

#include <cmath>

#include "compiler/indexing/access.h"
#include "compiler/passes/assign_buffers.h"
#include "compiler/passes/control/small_loops.h"
#include "dialects/graph/builder.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Value;

RankedTensorType Flat(RankedTensorType type) {
  return graph::TensorOf(graph::Product(graph::PhysicalSizes(type)), type.getElementType());
}

// The state is donated, since the launch of the fusion finds it in its results already.
mlir::OwningOpRef<mlir::ModuleOp> PlanOf(mlir::Block& body) {
  const mlir::Location location = body.back().getLoc();
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(location);
  auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
  auto function = mlir::func::FuncOp::create(
      builder, location, "steps",
      builder.getFunctionType(body.getArgumentTypes(), body.back().getOperandTypes()));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  mlir::IRMapping copies;
  copies.map(body.getArguments(), function.getArguments());
  for (Operation& op : body) builder.clone(op, copies);
  for (unsigned result = 0; result < function.getNumResults(); ++result) {
    if (const std::optional<unsigned> initial = result == 0 ? 0 : InitialValueOf(body, result))
      function.setArgAttr(*initial, graph::kDonatedAttribute, builder.getI64IntegerAttr(result));
  }
  ReplaceWithPlan(function, /*is_within_kernel=*/true);
  return module;
}

}  // namespace

plan::KernelOp BuildLoopKernel(
    mlir::MLIRContext* context, llvm::StringRef name, mlir::TypeRange arguments,
    llvm::function_ref<llvm::SmallVector<Value>(mlir::OpBuilder&, mlir::ValueRange)> build) {
  mlir::OpBuilder builder(context);
  const mlir::Location location = builder.getUnknownLoc();
  auto kernel = plan::KernelOp::create(builder, location, name, graph::FusionKind::kLoop, nullptr);
  mlir::Block* body =
      builder.createBlock(&kernel.getBody(), {}, arguments,
                          llvm::SmallVector<mlir::Location>(arguments.size(), location));
  graph::YieldOp::create(builder, location, build(builder, body->getArguments()));
  return kernel;
}

plan::KernelOp BuildCopyKernel(RankedTensorType type) {
  const mlir::Type arguments[] = {type};
  return BuildLoopKernel(
      type.getContext(), "copy", arguments,
      [&](mlir::OpBuilder& builder, mlir::ValueRange source) -> llvm::SmallVector<Value> {
        return {graph::RelayoutOp::create(builder, builder.getUnknownLoc(), type, source[0])};
      });
}

ControlPlan::ControlPlan(mlir::Block& body) : module_(PlanOf(body)), symbols_(*module_) {
  plan::ProgramOp program = *module_->getOps<plan::ProgramOp>().begin();
  auto outputs = llvm::to_vector(program.getOps<plan::OutputOp>());
  for (auto [number, output] : llvm::enumerate(outputs))
    ports_[output.getResult()] = {.type = Flat(output.getTensor()), .result = number};
  for (auto [number, input] : llvm::enumerate(program.getOps<plan::InputOp>())) {
    ports_[input.getResult()] = {.type = Flat(input.getTensor()), .argument = number};
    if (const std::optional<uint64_t> result = input.getDonatedTo())
      ports_[outputs[*result].getResult()].argument = number;
  }
  root_ = &*llvm::find_if(*program.getBody(), [](Operation& op) { return op.getNumRegions() > 0; });

  mlir::Builder types(root_->getContext());
  root_->walk([&](Operation* step) {
    if (auto launch = mlir::dyn_cast<plan::LaunchOp>(step)) Survey(launch);
    if (auto loop = mlir::dyn_cast<plan::WhileOp>(step))
      Note(loop.getPredicate(), RankedTensorType::get({}, types.getI1Type()));
    if (auto choice = mlir::dyn_cast<plan::CaseOp>(step))
      Note(choice.getIndex(), RankedTensorType::get({}, types.getI32Type()));
  });
  ReplaceCopies();
}

ControlPlan::Tensor& ControlPlan::Note(Value buffer, RankedTensorType type) {
  return tensors_.try_emplace(buffer, ports_.lookup_or(buffer, Tensor{Flat(type)})).first->second;
}

void ControlPlan::Survey(plan::LaunchOp launch) {
  plan::KernelOp part = PartOf(launch);
  for (auto [buffer, argument] : llvm::zip(launch.getInputs(), part.getBlock().getArguments()))
    Note(buffer, graph::TypeOf(argument));
  for (auto [buffer, result] : llvm::zip(launch.getOutputs(), part.getYielded()))
    Note(buffer, graph::TypeOf(result)).is_written = true;
}

// A buffer is written before it is read, so the source of each copy has a type by its turn.
void ControlPlan::ReplaceCopies() {
  root_->walk([&](plan::CopyOp copy) {
    const Value source = copy.getSource();
    const RankedTensorType type =
        ports_.contains(source) ? ports_.at(source).type : tensors_.lookup(source).type;
    mlir::OpBuilder builder(copy);
    Survey(plan::LaunchOp::create(builder, copy.getLoc(), Copier(type).getSymName(), source,
                                  copy.getDestination(), /*refusal=*/nullptr));
    copy.erase();
  });
}

plan::KernelOp ControlPlan::Copier(RankedTensorType type) {
  plan::KernelOp& copier = copiers_[type];
  if (!copier) symbols_.insert(copier = BuildCopyKernel(type));
  return copier;
}

plan::KernelOp ControlPlan::Clearer(RankedTensorType type) {
  plan::KernelOp& clearer = clearers_[type];
  if (clearer) return clearer;
  auto zeros = [&](mlir::OpBuilder& ops, mlir::ValueRange) -> llvm::SmallVector<Value> {
    graph::Builder builder(ops, ops.getUnknownLoc());
    return {builder.Splat(0, type.getElementType(), graph::SizesOf(type))};
  };
  symbols_.insert(clearer = BuildLoopKernel(type.getContext(), "clear", {}, zeros));
  return clearer;
}

double ControlPlan::OperationsOf(plan::LaunchOp launch) const {
  plan::KernelOp part = PartOf(launch);
  const double moved =
      graph::TypicalCountOf(DomainOf(part.getBlock())) * (launch.getOutputs().size() + 1);
  return OperationsIn(part) + moved;
}

double ControlPlan::OperationsOf(Operation* step, double least) const {
  if (auto launch = mlir::dyn_cast<plan::LaunchOp>(step))
    return std::max(OperationsOf(launch), least);
  if (mlir::isa<plan::WhileOp>(step)) return INFINITY;
  double most = least;
  for (mlir::Region& region : step->getRegions()) {
    double operations = 0;
    for (Operation& inner : region.front()) operations += OperationsOf(&inner, least);
    most = std::max(most, operations);
  }
  auto loop = mlir::dyn_cast<plan::ForOp>(step);
  return loop ? most * loop.getTurns() : most;
}

}  // namespace modelc
