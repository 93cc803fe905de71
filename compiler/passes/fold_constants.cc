#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/mapped_file.h"
#include "compiler/named_weights.h"
#include "compiler/passes/rewrites.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

using graph::CountOf;
using mlir::Value;

// A constant this small costs nothing to store.
constexpr int64_t kFreeElements = 4096;
// The interpreter takes about a second for this many products, or for this many reduction steps.
constexpr double kMaxProducts = 1 << 29;
constexpr double kMaxReductionSteps = 1 << 20;

// How many elements the model stores for a value known at compile time.
std::optional<int64_t> StoredElements(Value value) {
  if (SplatOf(value) || value.getDefiningOp<graph::IotaOp>()) return 0;
  if (auto constant = value.getDefiningOp<graph::ConstantOp>()) {
    return PeekTensor(constant.getValue()) ? std::optional(CountOf(value)) : std::nullopt;
  }
  auto broadcast = value.getDefiningOp<graph::BroadcastOp>();
  return broadcast ? StoredElements(broadcast.getInput()) : std::nullopt;
}

Replacement FoldSplats(mlir::Operation* op, graph::Builder& builder) {
  HostTensors scalars;
  for (Value operand : op->getOperands()) {
    const std::optional<HostTensor> scalar = SplatOf(operand);
    if (!scalar) return std::nullopt;
    scalars.push_back(*scalar);
  }
  if (!IsMove(op)) scalars = *interpreter::Evaluate(op, scalars);
  auto scalar = mlir::cast<mlir::DenseElementsAttr>(ToAttribute(op->getContext(), scalars[0]));
  return ReplaceWith(builder.Constant(mlir::DenseElementsAttr::get(
      graph::TypeOf(op->getResult(0)), scalar.getSplatValue<mlir::Attribute>())));
}

bool IsSlowToInterpret(mlir::Operation* op) {
  const auto results = static_cast<double>(CountOf(op->getResult(0)));
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
    const graph::Shape depth = graph::Pick(graph::ShapeOf(dot.getLhs()), dot.getLhsContracting());
    return results * graph::Product(depth) > kMaxProducts;
  }
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) {
    return results * graph::Product(graph::ShapeOf(conv.getKernel()).drop_front()) > kMaxProducts;
  }
  if (auto window = mlir::dyn_cast<graph::ReduceWindowOp>(op)) {
    return results * graph::BoundedProduct(window.getWindow()) > kMaxReductionSteps;
  }
  if (graph::IsAttention(op) || mlir::isa<graph::SolverOp>(op)) return true;
  if (mlir::isa<graph::SortOp, graph::ScatterOp>(op))
    return CountOf(op->getOperands().back()) > kFreeElements;
  return op->getNumRegions() > 0 && CountOf(op->getOperand(0)) > kMaxReductionSteps;
}

}  // namespace

HostTensors ComputeConstant(mlir::Operation* op) {
  HostTensors operands;
  for (Value operand : op->getOperands())
    operands.push_back(ComputeConstant(operand.getDefiningOp())[0]);
  const HostTensors results = *interpreter::Evaluate(op, operands);
  for (const HostTensor& operand : operands) LetGo(operand.bytes());
  return results;
}

Replacement FoldConstants(mlir::Operation* op, graph::Builder& builder) {
  if (op->getNumOperands() == 0 || IsLeftToDots(op)) return std::nullopt;
  if (IsMove(op) || mlir::isa<graph::Elementwise>(op)) {
    if (Replacement splat = FoldSplats(op, builder)) return splat;
  }
  if (graph::HasOpenSizes(op)) return std::nullopt;
  int64_t stored = 0, largest = CountOf(op->getResult(0));
  for (Value operand : op->getOperands()) {
    const std::optional<int64_t> elements = StoredElements(operand);
    if (!elements) return std::nullopt;
    stored += *elements;
    largest = std::max(largest, CountOf(operand));
  }
  const bool expands = mlir::isa<graph::BroadcastOp>(op) && largest > stored;
  if (expands || largest > std::max(stored, kFreeElements) || IsSlowToInterpret(op)) {
    return std::nullopt;
  }
  if (const mlir::ElementsAttr weight = FoldNamedWeight(op->getResult(0)))
    return ReplaceWith(builder.Constant(weight));
  return llvm::map_to_vector<2>(ComputeConstant(op), [&](const HostTensor& result) {
    return builder.Constant(ToAttribute(op->getContext(), result));
  });
}

}  // namespace modelc
