#include "dialects/tpu/ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

// clang-format off
#include "dialects/tpu/dialect.cc.inc"
#include "dialects/tpu/enums.cc.inc"
#define GET_OP_CLASSES
#include "dialects/tpu/ops.cc.inc"
// clang-format on

namespace modelc::tpu {

void TpuDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/tpu/ops.cc.inc"
      >();
}

mlir::Operation* TpuDialect::materializeConstant(mlir::OpBuilder& builder, mlir::Attribute value,
                                                 mlir::Type type, mlir::Location location) {
  return ConstantOp::create(builder, location, type, mlir::cast<mlir::TypedAttr>(value));
}

int64_t BytesOf(mlir::MemRefType buffer) {
  return buffer.getNumElements() * ((buffer.getElementTypeBitWidth() + 7) / 8);
}

mlir::OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

// Only what addresses are made of.
mlir::OpFoldResult ComputeOp::fold(FoldAdaptor constants) {
  if (!getType().isInteger(64) || getInputs().size() != 2) return {};
  auto known = [&](int index) -> std::optional<uint64_t> {
    auto constant = mlir::dyn_cast_if_present<mlir::IntegerAttr>(constants.getInputs()[index]);
    return constant ? std::optional(constant.getValue().getZExtValue()) : std::nullopt;
  };
  const std::optional<uint64_t> a = known(0), b = known(1);
  auto number = [&](uint64_t value) {
    return mlir::IntegerAttr::get(getType(), static_cast<int64_t>(value));
  };
  const bool divides = a && b && *a <= INT64_MAX && *b <= INT64_MAX && b != 0;
  switch (getFunction()) {
    case Function::add_:
      if (a && b) return number(*a + *b);
      return a == 0 ? getInputs()[1] : b == 0 ? getInputs()[0] : nullptr;
    case Function::sub_:
      if (a && b) return number(*a - *b);
      return b == 0 ? getInputs()[0] : nullptr;
    case Function::mul_:
      if ((a && b) || a == 0 || b == 0) return number(a.value_or(0) * b.value_or(0));
      return a == 1 ? getInputs()[1] : b == 1 ? getInputs()[0] : nullptr;
    case Function::div_:
      if (divides) return number(*a / *b);
      return b == 1 ? getInputs()[0] : nullptr;
    case Function::rem_:
      return divides ? number(*a % *b) : b == 1 ? number(0) : nullptr;
    default:
      return {};
  }
}

}  // namespace modelc::tpu
