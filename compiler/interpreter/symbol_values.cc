#include "compiler/interpreter/symbol_values.h"

namespace modelc::interpreter {

mlir::LogicalResult SymbolValues::Define(Size symbol, int64_t value, mlir::Location location) {
  if (value < symbol.least() || value > symbol.most()) {
    return mlir::emitError(location)
           << "the size " << symbol.ToString() << " is " << value << ", but must be from "
           << symbol.least() << " to " << symbol.most();
  }
  values_[symbol.encoded()] = value;
  return mlir::success();
}

mlir::LogicalResult SymbolValues::DefineInputs(mlir::Block& block, const HostTensors& arguments) {
  for (auto [argument, tensor] : llvm::zip_equal(block.getArguments(), arguments)) {
    for (auto [size, value] : llvm::zip(graph::SizesOf(argument), tensor.shape())) {
      if (size.AsSymbol() && failed(Define(size, value, argument.getLoc()))) return mlir::failure();
    }
  }
  for (auto [argument, tensor] : llvm::zip_equal(block.getArguments(), arguments)) {
    if (!graph::IsOpen(argument) ||
        graph::SizesOf(Fixed(graph::TypeOf(argument))) == tensor.shape())
      continue;
    return mlir::emitError(argument.getLoc())
           << "input " << argument.getArgNumber() << " has the shape "
           << graph::Show(tensor.shape()) << ", which with the other inputs does not fit "
           << graph::Show(graph::SizesOf(argument));
  }
  return mlir::success();
}

mlir::LogicalResult SymbolValues::DefineFrom(mlir::Operation* op, const HostTensors& results) {
  const Sizes defined = graph::SymbolsDefinedBy(op);
  for (auto [result, tensor] : llvm::zip_equal(op->getResults(), results)) {
    for (auto [size, value] : llvm::zip(graph::SizesOf(result), tensor.shape())) {
      if (llvm::is_contained(defined, size) && failed(Define(size, value, op->getLoc())))
        return mlir::failure();
    }
  }
  return mlir::success();
}

Size SymbolValues::Fixed(Size size) const {
  return size.Substitute([&](Size symbol) -> Size {
    const auto found = values_.find(symbol.encoded());
    return found == values_.end() ? symbol : found->second;
  });
}

mlir::RankedTensorType SymbolValues::Fixed(mlir::RankedTensorType type) const {
  return graph::WithSizes(
      type, llvm::map_to_vector(graph::SizesOf(type), [&](Size size) { return Fixed(size); }));
}

std::unique_ptr<mlir::Block> SymbolValues::FixedCopy(mlir::Operation* op) const {
  auto block = std::make_unique<mlir::Block>();
  block->push_back(op->clone());
  for (mlir::OpOperand& operand : block->front().getOpOperands())
    operand.set(block->addArgument(Fixed(graph::TypeOf(operand.get())), op->getLoc()));
  block->walk([&](mlir::Operation* inner) {
    graph::ReplaceSizes(inner, [&](Size size) { return Fixed(size); });
  });
  return block;
}

}  // namespace modelc::interpreter
