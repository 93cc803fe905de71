#include "compiler/lone_kernel.h"

#include "compiler/diagnostics.h"
#include "compiler/indexing/access.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

template <typename PortOp>
llvm::SmallVector<mlir::Value> AddPorts(mlir::ValueRange tensors, mlir::OpBuilder& builder) {
  llvm::SmallVector<mlir::Value> ports;
  for (mlir::Value tensor : tensors) {
    const mlir::RankedTensorType type = graph::TypeOf(tensor);
    const auto stored =
        mlir::RankedTensorType::get(graph::PhysicalShape(type), type.getElementType());
    const mlir::NamedAttribute attributes[] = {
        builder.getNamedAttr("name", builder.getStringAttr(std::to_string(ports.size()))),
        builder.getNamedAttr("tensor", mlir::TypeAttr::get(stored))};
    ports.push_back(
        PortOp::create(builder, builder.getUnknownLoc(), mlir::ValueRange(), attributes));
  }
  return ports;
}

void AddProgram(mlir::ModuleOp module, int64_t launches) {
  plan::KernelOp kernel = *module.getOps<plan::KernelOp>().begin();
  const mlir::Location location = kernel.getLoc();
  auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
  auto program = plan::ProgramOp::create(builder, location, /*arena_bytes=*/uint64_t{0});
  builder.createBlock(&program.getSteps());
  auto inputs = AddPorts<plan::InputOp>(kernel.getBlock().getArguments(), builder);
  const auto outputs = AddPorts<plan::OutputOp>(kernel.getYielded(), builder);
  for (auto [index, output] : llvm::enumerate(outputs)) {
    if (const std::optional<unsigned> initial = InitialValueOf(kernel.getBlock(), index)) {
      inputs[*initial].getDefiningOp<plan::InputOp>().setDonatedTo(index);
      plan::CopyOp::create(builder, location, inputs[*initial], output);
      inputs[*initial] = output;
    }
  }
  for (int64_t launch = 0; launch < launches; ++launch) {
    plan::LaunchOp::create(builder, location, kernel.getSymName(), inputs, outputs,
                           /*refusal=*/nullptr);
  }
}

}  // namespace

absl::StatusOr<LoneKernel> LoneKernel::Compile(plan::KernelOp kernel, mlir::DictionaryAttr schedule,
                                               const Target& target) {
  if (graph::HasOpenSizes(kernel)) {
    return absl::UnimplementedError(
        "a kernel with open sizes cannot be timed by itself: give the sizes with --dim or --shape");
  }
  const FirstError error(kernel.getContext());
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(kernel.getLoc());
  plan::KernelOp copy = kernel.clone();
  copy.setScheduleAttr(schedule);
  module->push_back(copy);
  mlir::FailureOr<Code> code = target.Generate(copy, {});
  if (failed(code)) return error.ToStatus(absl::StatusCode::kInternal);
  return LoneKernel(std::move(module), target, std::move(*code));
}

absl::StatusOr<Artifact> LoneKernel::ToArtifact(int64_t launches) const {
  const mlir::OwningOpRef<mlir::ModuleOp> module = module_.get().clone();
  const FirstError error(module.get().getContext());
  AddProgram(*module, launches);
  mlir::FailureOr<CompiledModel> compiled = Serialize(Plan{.module = *module}, *target_, code_);
  if (failed(compiled)) return error.ToStatus(absl::StatusCode::kInternal);
  return std::move(*compiled).ToArtifact();
}

}  // namespace modelc
