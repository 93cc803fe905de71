#include "backends/tpu/codegen/kernel.h"

namespace modelc::tpu {
namespace {

void EmitBody(Kernel& kernel, graph::FusionKind kind) {
  if (kind == graph::FusionKind::kScan) return EmitScan(kernel);
  if (kind == graph::FusionKind::kScatter) return EmitScatter(kernel);
  if (kind == graph::FusionKind::kSort) return EmitSort(kernel);
  if (mlir::Operation* op = ProductForArrays(kernel.body())) return EmitContraction(kernel, op);
  EmitLoops(kernel);
}

}  // namespace

std::unique_ptr<Kernel> Kernel::Emit(plan::KernelOp op, const Settings& settings,
                                     Schedule schedule) {
  auto kernel = std::make_unique<Kernel>(op, settings, std::move(schedule));
  EmitBody(*kernel, op.getKind());
  return kernel;
}

Kernel::Kernel(plan::KernelOp op, const Settings& settings, Schedule schedule)
    : op_(op),
      settings_(settings),
      schedule_(std::move(schedule)),
      builder_(mlir::UnknownLoc::get(op.getContext()), op.getSymName()),
      indices_(builder_),
      starts_{builder_.Integer(0).value.getDefiningOp(), builder_.Integer(0).value.getDefiningOp()},
      staging_semaphore_(builder_.NewSemaphores(1)) {
  builder_.set_rows(schedule_.grid.spread.rows);
}

mlir::RankedTensorType Kernel::TypeOfBuffer(int64_t buffer) {
  return graph::TypeOf(buffer < ResultBuffer(0) ? body().getArgument(buffer)
                                                : results()[buffer - ResultBuffer(0)]);
}

std::pair<Buffer, Val> Kernel::Staging(DType dtype) {
  auto [found, is_new] = staging_.try_emplace(dtype);
  if (is_new) found->second = builder_.Allocate(dtype, builder_.rows() * kLanes);
  return {found->second, builder_.Integer(staging_semaphore_)};
}

}  // namespace modelc::tpu
