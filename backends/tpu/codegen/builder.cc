#include "backends/tpu/codegen/builder.h"

#include "compiler/constants.h"
#include "dialects/graph/ops.h"

namespace modelc::tpu {
namespace {

// The math library's versions of these branch on their arguments, or need f64, or both.
std::optional<Function> NativeFunction(graph::Opcode opcode) {
  using enum graph::Opcode;
  switch (opcode) {
      // clang-format off
    case kExp: return Function::exp_;
    case kLog: return Function::log_;
    case kTanh: return Function::tanh_;
    case kLogistic: return Function::logistic_;
    case kSin: return Function::sin_;
    case kCos: return Function::cos_;
    case kDiv: return Function::div_;
    case kRem: return Function::rem_;
    case kPow: return Function::pow_;
    default: return std::nullopt;
      // clang-format on
  }
}

}  // namespace

std::optional<Val> Builder::Native(graph::Opcode opcode, const Vals& operands, DType dtype) {
  const mlir::Type type = ElementType(context(), dtype);
  const Val first = operands.front(), last = operands.back();
  const int lanes = std::max(first.lanes(), last.lanes());
  if (opcode == graph::Opcode::kConvert) {
    return Make<ConvertOp>(dtype, lanes > 1, first.value, ElementType(context(), first.dtype),
                           type);
  }
  const std::optional<Function> function = NativeFunction(opcode);
  if (!function) return std::nullopt;
  llvm::SmallVector<mlir::Value, 2> inputs = {Splat(first, lanes).value};
  if (opcode >= graph::Opcode::kAdd) inputs.push_back(Splat(last, lanes).value);
  return Make<ComputeOp>(dtype, lanes > 1, *function, type, inputs);
}

Buffer Builder::Allocate(DType dtype, int64_t count) {
  const mlir::OpBuilder::InsertionGuard guard(ops());
  ops().setInsertionPointToStart(entry());
  auto buffer = VmemOp::create(
      ops(), location(), mlir::MemRefType::get(count, ElementType(context(), dtype)), vmem_bytes_);
  vmem_bytes_ += llvm::alignTo(BytesOf(buffer.getType()), kLanes * sizeof(float));
  return {buffer, dtype};
}

Val Builder::Permute(Val value, Axis axis, Val places) {
  return Make<PermuteOp>(value.dtype, true, Vector(value).value, Vector(places).value, axis);
}

Val Builder::Read(Buffer memory, Val offset, const Pattern& pattern) {
  const bool transposing = pattern.counts[1] > 1 && pattern.strides[1] != 1;
  return Make<LoadOp>(memory.dtype, graph::Product(pattern.counts) > 1, memory.value, offset.value,
                      transposing, pattern.counts, pattern.strides);
}

void Builder::Write(Buffer memory, Val offset, const Pattern& pattern, Val value) {
  const bool transposing = pattern.counts[1] > 1 ? pattern.strides[1] != 1 : pattern.counts[0] > 1;
  Do<StoreOp>(memory.value, offset.value, Vector(value).value, transposing, pattern.counts,
              pattern.strides);
}

}  // namespace modelc::tpu
