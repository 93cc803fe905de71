#include "backends/tpu/codegen/select_instructions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace modelc::tpu {
namespace {

namespace ir = mlir::LLVM;
using mlir::Value;
using enum Function;

struct Rule {
  llvm::StringRef name;
  Function function;
  bool is_unsigned = false;
};

// clang-format off
constexpr Rule kRules[] = {
    {"add", add_}, {"fadd", add_}, {"sub", sub_}, {"fsub", sub_}, {"mul", mul_}, {"fmul", mul_},
    {"fdiv", div_}, {"sdiv", div_}, {"udiv", div_, true}, {"srem", rem_}, {"urem", rem_, true},
    {"intr.minimum", min_}, {"intr.smin", min_}, {"intr.umin", min_, true},
    {"intr.maximum", max_}, {"intr.smax", max_}, {"intr.umax", max_, true},
    {"and", and_}, {"or", or_}, {"xor", xor_}, {"shl", shl_}, {"ashr", shr_}, {"lshr", shr_, true},
    {"select", select_}, {"intr.fma", fma_}, {"fneg", neg_}, {"intr.fabs", abs_},
    {"intr.copysign", copysign_}, {"intr.floor", floor_}, {"intr.ceil", ceil_},
    {"intr.roundeven", round_}, {"intr.sqrt", sqrt_},
    // Comparisons go by their predicates.
    {"eq", eq_}, {"oeq", eq_}, {"ne", ne_}, {"une", ne_}, {"olt", lt_}, {"slt", lt_},
    {"ult", lt_, true}, {"ole", le_}, {"sle", le_}, {"ule", le_, true},
};
// clang-format on

mlir::Type TakenAs(Value value, bool is_unsigned) {
  const mlir::Type element = mlir::getElementTypeOrSelf(value);
  if (!is_unsigned || element.isInteger(1)) return element;
  return mlir::IntegerType::get(value.getContext(), element.getIntOrFloatBitWidth(),
                                mlir::IntegerType::Unsigned);
}

// Null for the ops that only lead up to a splat, and for any that the TPU lacks.
Value Select(mlir::Operation* op, mlir::OpBuilder& builder) {
  const mlir::Location location = op->getLoc();
  const Value result = op->getResult(0);
  const mlir::Type type = result.getType();
  if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op)) {
    auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue());
    const auto value = mlir::cast<mlir::TypedAttr>(splat ? splat.getSplatValue<mlir::Attribute>()
                                                         : constant.getValue());
    const Value scalar = ConstantOp::create(builder, location, value.getType(), value);
    return splat ? SplatOp::create(builder, location, type, scalar) : scalar;
  }
  if (mlir::isa<ir::ShuffleVectorOp>(op)) {
    auto insert = op->getOperand(0).getDefiningOp<ir::InsertElementOp>();
    return insert ? SplatOp::create(builder, location, type, insert.getValue()) : Value();
  }
  if (mlir::isa<ir::BitcastOp>(op))
    return BitcastOp::create(builder, location, type, op->getOperand(0));
  if (mlir::isa<ir::SExtOp, ir::ZExtOp, ir::TruncOp, ir::SIToFPOp, ir::UIToFPOp, ir::FPToSIOp,
                ir::FPToUIOp>(op)) {
    const Value input = op->getOperand(0);
    return ConvertOp::create(builder, location, type, input,
                             TakenAs(input, mlir::isa<ir::ZExtOp, ir::UIToFPOp>(op)),
                             TakenAs(result, mlir::isa<ir::FPToUIOp>(op)));
  }
  llvm::StringRef name = op->getName().stripDialect();
  if (auto compare = mlir::dyn_cast<ir::ICmpOp>(op))
    name = ir::stringifyICmpPredicate(compare.getPredicate());
  if (auto compare = mlir::dyn_cast<ir::FCmpOp>(op))
    name = ir::stringifyFCmpPredicate(compare.getPredicate());
  const Rule* rule = llvm::find_if(kRules, [&](const Rule& each) { return each.name == name; });
  if (rule == std::end(kRules)) return nullptr;
  return ComputeOp::create(builder, location, type, rule->function,
                           TakenAs(op->getOperands().back(), rule->is_unsigned), op->getOperands());
}

}  // namespace

mlir::LogicalResult SelectInstructions(KernelOp kernel) {
  mlir::IRRewriter rewriter(kernel.getContext());
  kernel.walk([&](mlir::Operation* op) {
    if (!mlir::isa<ir::LLVMDialect>(op->getDialect())) return;
    rewriter.setInsertionPoint(op);
    if (const Value selected = Select(op, rewriter)) rewriter.replaceOp(op, selected);
  });
  const auto config =
      mlir::GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
          mlir::GreedySimplifyRegionLevel::Disabled);
  if (failed(mlir::applyPatternsGreedily(kernel, {}, config)))
    return kernel.emitError("folding does not end");
  kernel.walk([](mlir::LoopLikeOpInterface loop) { mlir::moveLoopInvariantCode(loop); });
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, kernel);
  return mlir::verify(kernel);
}

}  // namespace modelc::tpu
