#include "dialects/graph/symbols.h"

#include "dialects/graph/layout.h"
#include "llvm/ADT/DenseSet.h"

namespace modelc::graph {
namespace {

// The attributes of the op that hold sizes.
llvm::SmallVector<mlir::StringAttr, 2> SizeAttributesOf(mlir::Operation* op) {
  if (auto slice = mlir::dyn_cast<SliceOp>(op)) return {slice.getStartsAttrName()};
  if (auto pad = mlir::dyn_cast<PadOp>(op)) return {pad.getLowAttrName(), pad.getHighAttrName()};
  if (auto size = mlir::dyn_cast<SizeOp>(op)) return {size.getSizeAttrName()};
  if (auto require = mlir::dyn_cast<RequireOp>(op)) return {require.getSizeAttrName()};
  if (auto define = mlir::dyn_cast<DefineSizeOp>(op)) return {define.getSymbolAttrName()};
  return {};
}

llvm::SmallVector<mlir::Value> ValuesDefinedBy(mlir::Operation* op) {
  llvm::SmallVector<mlir::Value> values(op->getResults());
  for (mlir::Region& region : op->getRegions()) llvm::append_range(values, region.getArguments());
  return values;
}

void AddDiffering(mlir::TypeRange results, mlir::TypeRange sources, Sizes& symbols) {
  for (auto [result, source] : llvm::zip(results, sources)) {
    if (result == source) continue;
    for (auto [to, from] : llvm::zip(SizesOf(mlir::cast<mlir::RankedTensorType>(result)),
                                     SizesOf(mlir::cast<mlir::RankedTensorType>(source)))) {
      if (to != from && !llvm::is_contained(symbols, to)) symbols.push_back(to);
    }
  }
}

}  // namespace

Size FreshSymbol(mlir::MLIRContext* context, Symbol like) {
  like.number = ++context->getLoadedDialect<GraphDialect>()->computed_symbols;
  return Size(like);
}

bool IsComputed(Size size) {
  Sizes symbols;
  size.AddSymbolsTo(symbols);
  return llvm::any_of(symbols, [](Size symbol) { return symbol.AsSymbol()->number != 0; });
}

Sizes SymbolsDefinedBy(mlir::Operation* op) {
  Sizes symbols;
  if (auto define = mlir::dyn_cast<DefineSizeOp>(op)) {
    symbols.push_back(define.getSymbol());
  } else if (mlir::isa<WhileOp>(op)) {
    AddDiffering(op->getResultTypes(), op->getOperandTypes(), symbols);
  } else if (mlir::isa<CaseOp>(op)) {
    for (mlir::Region& branch : op->getRegions()) {
      if (branch.empty() || branch.front().empty()) continue;  // It is being built.
      AddDiffering(op->getResultTypes(), branch.front().back().getOperandTypes(), symbols);
    }
  }
  return symbols;
}

void WhileOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
  if (!SymbolsDefinedBy(*this).empty()) effects.emplace_back(mlir::MemoryEffects::Write::get());
}

void CaseOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
  if (!SymbolsDefinedBy(*this).empty()) effects.emplace_back(mlir::MemoryEffects::Write::get());
}

Sizes SymbolsUsedBy(mlir::Operation* op) {
  Sizes used;
  llvm::SmallDenseSet<int64_t> seen, defined;
  op->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* inner) {
    for (const Size symbol : SymbolsDefinedBy(inner)) defined.insert(symbol.encoded());
    ForEachOpenSize(inner, [&](Size size) {
      if (seen.insert(size.encoded()).second) size.AddSymbolsTo(used);
    });
  });
  llvm::erase_if(used, [&](Size symbol) { return defined.contains(symbol.encoded()); });
  return used;
}

void ForEachOpenSize(mlir::Operation* op, llvm::function_ref<void(Size)> visit) {
  auto visit_open = [&](SizesRef sizes) {
    for (const Size size : sizes) {
      if (size.is_open()) visit(size);
    }
  };
  auto visit_types = [&](mlir::TypeRange types) {
    for (const mlir::Type type : types) {
      if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type)) visit_open(SizesOf(tensor));
    }
  };
  visit_types(op->getOperandTypes());
  visit_types(op->getResultTypes());
  for (mlir::Region& region : op->getRegions()) visit_types(region.getArgumentTypes());
  for (const mlir::StringAttr name : SizeAttributesOf(op)) {
    const mlir::Attribute held = op->getAttr(name);
    if (auto list = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(held)) {
      visit_open(list.asArrayRef());
    } else {
      visit_open(mlir::cast<mlir::IntegerAttr>(held).getInt());
    }
  }
}

bool HasOpenSizes(mlir::Operation* op) {
  bool is_open = false;
  op->walk([&](mlir::Operation* inner) {
    ForEachOpenSize(inner, [&](Size) { is_open = true; });
    return is_open ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return is_open;
}

bool MayTakeOn(mlir::Type to, mlir::Type from) {
  if (to == from) return true;
  const auto wide = mlir::dyn_cast<mlir::RankedTensorType>(to);
  const auto narrow = mlir::dyn_cast<mlir::RankedTensorType>(from);
  if (!wide || !narrow || wide.getRank() != narrow.getRank() ||
      wide.getElementType() != narrow.getElementType()) {
    return false;
  }
  for (auto [size, other] : llvm::zip(SizesOf(wide), SizesOf(narrow))) {
    if (size != other && (!size.AsSymbol() || size.AsSymbol()->number == 0)) return false;
  }
  return WithLayout(narrow, LayoutOf(wide)) == WithLayout(narrow, LayoutOf(narrow));
}

void ReplaceSizes(mlir::Operation* op, llvm::function_ref<Size(Size)> replace) {
  auto replaced = [&](SizesRef sizes) {
    return llvm::map_to_vector<6>(sizes,
                                  [&](Size size) { return size.is_open() ? replace(size) : size; });
  };
  for (mlir::Value value : ValuesDefinedBy(op)) {
    if (IsOpen(value)) value.setType(WithSizes(TypeOf(value), replaced(SizesOf(value))));
  }
  mlir::Builder builder(op->getContext());
  for (const mlir::StringAttr name : SizeAttributesOf(op)) {
    const mlir::Attribute held = op->getAttr(name);
    if (auto list = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(held)) {
      op->setAttr(name,
                  builder.getDenseI64ArrayAttr(SizesRef(replaced(list.asArrayRef())).encoded()));
    } else {
      const Size size = replaced(mlir::cast<mlir::IntegerAttr>(held).getInt())[0];
      op->setAttr(name, builder.getI64IntegerAttr(size.encoded()));
    }
  }
  if (auto constant = mlir::dyn_cast<ConstantOp>(op)) {
    auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue());
    if (!splat) return;
    constant.setValueAttr(mlir::DenseElementsAttr::get(
        TensorOf(PhysicalSizes(constant.getType()), splat.getElementType()),
        splat.getSplatValue<mlir::Attribute>()));
  }
}

}  // namespace modelc::graph
