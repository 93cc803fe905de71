#include "compiler/indexing/accuracy.h"

#include "compiler/indexing/access.h"

namespace modelc {
namespace {

constexpr llvm::StringLiteral kAllowsAttribute = "graph.allows";
constexpr llvm::StringLiteral kTf32 = "tf32", kSplitTf32 = "split_tf32";

}  // namespace

Accuracy AccuracyOf(mlir::Operation* op) {
  if (!AsksForHighest(op)) return Accuracy::kDefault;
  const auto allowed = op->getAttrOfType<mlir::StringAttr>(kAllowsAttribute);
  if (allowed && allowed == kTf32) return Accuracy::kTf32;
  if (allowed && allowed == kSplitTf32) return Accuracy::kSplitTf32;
  return Accuracy::kHighest;
}

void AskFor(Accuracy accuracy, mlir::Operation* op) {
  if (accuracy == Accuracy::kDefault) return;
  mlir::Builder builder(op);
  op->setAttr("highest", builder.getUnitAttr());
  if (accuracy == Accuracy::kHighest) return;
  op->setAttr(kAllowsAttribute,
              builder.getStringAttr(accuracy == Accuracy::kTf32 ? kTf32 : kSplitTf32));
}

Accuracy JointAccuracy(llvm::ArrayRef<mlir::Operation*> ops) {
  const auto all = llvm::map_to_vector(ops, AccuracyOf);
  if (llvm::all_equal(all)) return all.front();
  // No precision makes the default more accurate than a split product.
  return std::max(*llvm::max_element(all), Accuracy::kSplitTf32);
}

}  // namespace modelc
