#include "backends/cpu/codegen/kernel.h"

#include <cmath>

#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "runtime/device.h"

namespace modelc::cpu {
namespace {

using Parameter = KernelBuilder::Parameter;

enum : uint8_t { kBuffers, kBegin, kEnd, kStatus };

// About a microsecond. Less is not worth handing to another thread.
constexpr double kGrainCost = 50'000;

}  // namespace

Kernel::Kernel(plan::KernelOp op, uint32_t index, const Description& cpu)
    : op_(op),
      cpu_(cpu),
      builder_(
          mlir::UnknownLoc::get(op.getContext()), op.getSymName(),
          {Parameter::kPointer, Parameter::kInteger, Parameter::kInteger, Parameter::kPointer}),
      indices_(builder_),
      memory_{.body = &body(),
              .status = builder_.PointerParameter(kStatus, DType::kU32),
              .failure = AssertionStatus(index)} {
  const Pointer buffers = builder_.PointerParameter(kBuffers, DType::kU64);
  int64_t slot = 0, widest = 1;
  for (mlir::Value argument : body().getArguments()) {
    memory_.arguments.push_back(builder_.LoadPointer(buffers, slot++, DTypeOf(argument)));
  }
  for (mlir::Value result : op.getYielded()) {
    memory_.results.push_back(builder_.LoadPointer(buffers, slot++, DTypeOf(result)));
  }
  for (mlir::Operation& inner : body()) {
    for (mlir::Value operand : inner.getOperands()) {
      widest = std::max(widest, SizeOf(ComputeType(DTypeOf(operand))));
    }
  }
  lanes_ = cpu.LoopLanes(widest);
}

void Kernel::ForEachItem(graph::ShapeRef shape, double cost,
                         llvm::function_ref<void(PointRef)> body) {
  work_items_ = graph::Product(shape);
  grain_ = std::ceil(std::min(kGrainCost / std::max(cost, 1.0), 1.0) * work_items_);
  indices_.For(builder_.IntegerParameter(kBegin), builder_.IntegerParameter(kEnd), work_items_,
               [&](const Index& item) { body(Delinearize(item, shape)); });
}

}  // namespace modelc::cpu
