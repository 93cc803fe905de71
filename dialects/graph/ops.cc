#include "dialects/graph/ops.h"

#include "dialects/graph/syntax.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"

// clang-format off
#include "dialects/graph/dialect.cc.inc"
#include "dialects/graph/enums.cc.inc"
#include "dialects/graph/interfaces.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/graph/attributes.cc.inc"
#define GET_OP_CLASSES
#include "dialects/graph/ops.cc.inc"
// clang-format on

namespace modelc::graph {

void GraphDialect::initialize() {
  addAttributes<LayoutAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/ops.cc.inc"
      >();
}

mlir::Operation* GraphDialect::materializeConstant(mlir::OpBuilder& builder, mlir::Attribute value,
                                                   mlir::Type type, mlir::Location location) {
  return ConstantOp::create(builder, location, type, mlir::cast<mlir::ElementsAttr>(value));
}

Shape DotOp::getLhsFree() {
  return OtherDims(RankOf(getLhs()), getLhsBatch(), getLhsContracting());
}

Shape DotOp::getRhsFree() {
  return OtherDims(RankOf(getRhs()), getRhsBatch(), getRhsContracting());
}

Sizes WindowSizes(ShapeRef window, SizesRef shape) {
  return llvm::map_to_vector<6>(window,
                                [&](int64_t dim) { return dim == kNoDim ? Size(1) : shape[dim]; });
}

mlir::Operation* SoleCombinerOp(mlir::Region& combiner) {
  mlir::Block& block = combiner.front();
  if (block.getNumArguments() != 2 || block.getOperations().size() != 2) return nullptr;
  mlir::Operation* op = &block.front();
  const bool direct = llvm::equal(op->getOperands(), block.getArguments()) &&
                      llvm::equal(block.back().getOperands(), op->getResults());
  return direct && !mlir::isa<CompareOp>(op) ? op : nullptr;
}

llvm::SmallVector<mlir::Value> ValuesUsedBy(mlir::Operation* op) {
  llvm::SmallVector<mlir::Value> values(op->getOperands());
  if (op->hasTrait<mlir::OpTrait::IsIsolatedFromAbove>()) return values;
  for (mlir::Region& region : op->getRegions()) {
    for (mlir::Operation& inner : region.front()) {
      for (mlir::Value value : ValuesUsedBy(&inner)) {
        if (value.getParentRegion() != &region) values.push_back(value);
      }
    }
  }
  return values;
}

bool IsControlFlow(mlir::Operation* op) { return mlir::isa<WhileOp, ForOp, CaseOp>(op); }

mlir::OpOperand* StackOf(mlir::Value value) {
  auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
  auto loop = argument ? mlir::dyn_cast<ForOp>(argument.getOwner()->getParentOp()) : nullptr;
  mlir::OpOperand* input = loop ? &loop->getOpOperand(argument.getArgNumber()) : nullptr;
  return input && RankOf(input->get()) != RankOf(value) ? input : nullptr;
}

bool IsConstant(mlir::Value value) {
  mlir::OpOperand* stack = StackOf(value);
  if (!stack) return value.getDefiningOp<ConstantOp>();
  return stack->getOperandNumber() >= stack->getOwner()->getNumResults() &&
         IsConstant(stack->get());
}

void ForEachBlock(mlir::Block& block, llvm::function_ref<void(mlir::Block&)> visit) {
  for (mlir::Operation& op : block) {
    if (!IsControlFlow(&op)) continue;
    for (mlir::Region& region : op.getRegions()) ForEachBlock(region.front(), visit);
  }
  visit(block);
}

void BuildCombiner(mlir::Region& combiner, mlir::OperationName name, mlir::Type element,
                   mlir::Location location) {
  const mlir::Type scalar = mlir::RankedTensorType::get({}, element);
  mlir::OpBuilder builder(location.getContext());
  mlir::Block* block = builder.createBlock(&combiner, {}, {scalar, scalar}, {location, location});
  mlir::Operation* op =
      builder.create(location, name.getIdentifier(), block->getArguments(), scalar);
  YieldOp::create(builder, location, op->getResults());
}

}  // namespace modelc::graph
