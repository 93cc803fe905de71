#include "dialects/plan/ops.h"

#include "dialects/graph/layout.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"

// clang-format off
#include "dialects/plan/dialect.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/plan/types.cc.inc"
#define GET_OP_CLASSES
#include "dialects/plan/ops.cc.inc"
// clang-format on

namespace modelc::plan {
namespace {

using mlir::LogicalResult;
using Location = std::optional<mlir::Location>;
using Types = llvm::SmallVectorImpl<mlir::Type>;

LogicalResult InferBuffer(Location location, mlir::Type type, Types& results) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape() || !tensor.getElementType().isIntOrFloat() ||
      tensor.getEncoding()) {
    return mlir::emitOptionalError(location, "needs a static row-major tensor, not ", type);
  }
  results.push_back(BufferFor(tensor));
  return mlir::success();
}

bool IsLateBlock(mlir::Value buffer) {
  auto block = buffer.getDefiningOp<BlockOp>();
  return block && block.getLate();
}

}  // namespace

void PlanDialect::initialize() {
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/ops.cc.inc"
      >();
}

BufferType BufferOfSize(mlir::MLIRContext* context, Size bytes) {
  return BufferType::get(context, bytes.encoded());
}

BufferType BufferFor(mlir::Type tensor) {
  return BufferOfSize(tensor.getContext(),
                      graph::StorageSize(mlir::cast<mlir::RankedTensorType>(tensor)));
}

mlir::Value WholeOf(mlir::Value buffer) {
  while (mlir::isa<PartOp, ViewOp>(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer;
}

LogicalResult InputOp::inferReturnTypes(mlir::MLIRContext*, Location location, Adaptor adaptor,
                                        Types& results) {
  return InferBuffer(location, adaptor.getTensor(), results);
}

LogicalResult OutputOp::inferReturnTypes(mlir::MLIRContext*, Location location, Adaptor adaptor,
                                         Types& results) {
  return InferBuffer(location, adaptor.getTensor(), results);
}

LogicalResult WeightsOp::inferReturnTypes(mlir::MLIRContext*, Location location, Adaptor adaptor,
                                          Types& results) {
  return InferBuffer(location, adaptor.getValue().getType(), results);
}

LogicalResult KernelOp::verifyRegions() {
  if (!llvm::all_of(getBlock().getArgumentTypes(), llvm::IsaPred<mlir::RankedTensorType>)) {
    return emitOpError("can only take tensors");
  }
  return graph::VerifyKernelBody(*this, getKind(), getBlock());
}

LogicalResult SliceOp::verify() {
  if (SizeOf(*this).is_open()) return emitOpError("needs a fixed size");
  const int64_t arena = (*this)->getParentOfType<ProgramOp>().getArenaBytes();
  if (BytesOf(*this) < 0 || BytesOf(*this) > arena - static_cast<int64_t>(getOffset())) {
    return emitOpError() << "of " << BytesOf(*this) << " bytes at " << getOffset()
                         << " does not fit an arena of " << arena;
  }
  return mlir::success();
}

LogicalResult BlockOp::verify() {
  auto is_planned = [](mlir::Value below) {
    return below.getDefiningOp<BlockOp>() && !IsLateBlock(below);
  };
  if (!getAbove().empty() && (getLate() || !llvm::all_of(getAbove(), is_planned)))
    return emitOpError("can only lie above blocks, and none of them may be late");
  return mlir::success();
}

// The run checks what is open.
LogicalResult PartOp::verify() {
  const Size first = getOffset();
  const Size last =
      first + getStride() * (mlir::cast<ForOp>((*this)->getParentOp()).getTurns() - 1);
  for (const Size start : {first, last}) {
    if (SurelyLess(start, 0) || SurelyLess(SizeOf(getWhole()), start + SizeOf(*this)))
      return emitOpError() << "leaves its buffer of " << SizeOf(getWhole()).ToString() << " bytes";
  }
  return mlir::success();
}

LogicalResult AssignOp::verify() {
  auto is_computed = [](Size size) { return size.AsSymbol() && size.AsSymbol()->number != 0; };
  if (getSymbols().size() != getSizes().size() || !llvm::all_of(getSymbols(), is_computed))
    return emitOpError("needs a computed symbol for each size");
  return mlir::success();
}

LogicalResult PlaceOp::verify() {
  if (IsLateBlock(getBuffer()) || getBuffer().getDefiningOp<OutputOp>()) return mlir::success();
  return emitOpError("needs a late block or an output");
}

LogicalResult ReleaseOp::verify() {
  return IsLateBlock(getBlock()) ? mlir::success() : emitOpError("needs a late block");
}

LogicalResult MoveOp::verify() {
  if (llvm::all_of(getOperands(), IsLateBlock) && getSource() != getDestination())
    return mlir::success();
  return emitOpError("needs two late blocks");
}

LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel) return emitOpError() << "names no kernel: " << getKernelAttr();
  auto buffers = [](mlir::TypeRange tensors) {
    return llvm::map_to_vector(tensors, [](mlir::Type t) -> mlir::Type { return BufferFor(t); });
  };
  const auto inputs = buffers(kernel.getBlock().getArgumentTypes());
  const auto outputs = buffers(kernel.getYielded().getTypes());
  if (!llvm::equal(inputs, getInputs().getTypes()) ||
      !llvm::equal(outputs, getOutputs().getTypes())) {
    return emitOpError() << "needs (" << inputs << ") -> (" << outputs << ")";
  }
  for (mlir::Value output : getOutputs()) {
    if (!mlir::isa<SliceOp, BlockOp, OutputOp>(WholeOf(output).getDefiningOp())) {
      return emitOpError("writes to an input or to weights");
    }
  }
  return mlir::success();
}

}  // namespace modelc::plan
