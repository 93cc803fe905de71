// Rewrites around dots and convolutions.

#include <cmath>

#include "compiler/constants.h"
#include "compiler/indexing/accuracy.h"
#include "compiler/passes/rewrites.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Shape;
using graph::ShapeRef;
using graph::SizesOf;
using mlir::Value;

// A contraction whose second operand is constant, and whose result has a single use.
struct Layer {
  mlir::Operation* op;
  int64_t channel_dim;  // Of the result.
  int64_t weights_dim;  // The same dimension in the weights.
};

std::optional<Layer> MatchLayer(Value value) {
  mlir::Operation* op = value.getDefiningOp();
  if (!mlir::isa_and_present<graph::ConvOp, graph::DotOp>(op) || !value.hasOneUse() ||
      !op->getOperand(1).getDefiningOp<graph::ConstantOp>() || graph::IsOpen(op->getOperand(1))) {
    return std::nullopt;
  }
  auto dot = mlir::dyn_cast<graph::DotOp>(op);
  if (!dot) return Layer{op, 1, 0};
  if (dot.getRhsFree().empty()) return std::nullopt;
  return Layer{op, graph::RankOf(value) - 1, dot.getRhsFree().back()};
}

// The constant behind `value`, if it varies along no dimension but `dim`.
graph::ConstantOp PerChannel(Value value, int64_t dim) {
  Shape dims = graph::Sequence(0, graph::RankOf(value));
  if (auto broadcast = value.getDefiningOp<graph::BroadcastOp>()) {
    dims = Shape(broadcast.getDims());
    value = broadcast.getInput();
  }
  auto constant = value.getDefiningOp<graph::ConstantOp>();
  if (!constant || SplatOf(value)) return constant;
  for (auto [size, along] : llvm::zip(SizesOf(value), dims)) {
    if (size != 1 && along != dim) return nullptr;
  }
  return constant;
}

// As a list. A named weight that has been read so can no longer be replaced.
std::optional<HostTensor> FiniteElements(graph::ConstantOp constant) {
  std::optional<HostTensor> tensor = SplatOf(constant);
  if (!tensor) tensor = ToTensor(constant.getValue());
  for (int64_t i = 0; tensor && i < tensor->count(); ++i) {
    if (!std::isfinite(tensor->DoubleAt(i))) return std::nullopt;
  }
  return tensor ? std::optional(tensor->Reshaped({tensor->count()})) : std::nullopt;
}

// Scaling weights by more than this, either way, might overflow them or flush them to zero.
bool IsModerate(const HostTensor& scale) {
  constexpr double kLimit = 1e12;
  return llvm::all_of(llvm::seq(scale.count()), [&](int64_t i) {
    return std::fabs(scale.DoubleAt(i)) < kLimit && std::fabs(scale.DoubleAt(i)) > 1 / kLimit;
  });
}

// op(x, c), where c is a per-channel constant and x is a layer, perhaps with a bias.
Replacement FoldAffine(mlir::Operation* op, Value x, Value c, Builder& builder) {
  auto biased = x.getDefiningOp<graph::AddOp>();
  Value product = x, addend;
  if (biased && x.hasOneUse()) {
    product = biased.getLhs();
    addend = biased.getRhs();
    if (!MatchLayer(product)) std::swap(product, addend);
  }
  const std::optional<Layer> layer = MatchLayer(product);
  if (!layer || graph::ElementOf(layer->op->getOperand(1)) != graph::ElementOf(x))
    return std::nullopt;
  const graph::ConstantOp channels = PerChannel(c, layer->channel_dim);
  const graph::ConstantOp biases = addend ? PerChannel(addend, layer->channel_dim) : channels;
  const bool scales = mlir::isa<graph::MulOp, graph::DivOp>(op);
  if (!channels || !biases) return std::nullopt;
  // A scaled copy of large weights would cost memory, and save next to nothing.
  constexpr int64_t kLargeWeights = 1 << 22;
  if (scales && graph::CountOf(layer->op->getOperand(1)) >= kLargeWeights) return std::nullopt;
  if (mlir::isa<graph::AddOp>(op) && !addend) return std::nullopt;
  const std::optional<HostTensor> operand = FiniteElements(channels), bias = FiniteElements(biases);
  if (!operand || !bias || (scales && !IsModerate(*operand))) return std::nullopt;

  auto constant = [&](const HostTensor& tensor) {
    return builder.Constant(ToAttribute(op->getContext(), tensor));
  };
  Value factor = constant(*operand);
  if (mlir::isa<graph::DivOp>(op)) factor = builder.Div(1.0, factor);
  if (mlir::isa<graph::SubOp>(op)) factor = builder.Unary<graph::NegOp>(factor);
  Value shift = scales ? nullptr : factor;
  if (addend) {
    shift = scales ? builder.Mul(constant(*bias), factor) : builder.Add(constant(*bias), factor);
  }
  if (scales) {
    Value weights = layer->op->getOperand(1);
    weights = builder.Mul(weights, builder.Broadcast(factor, SizesOf(weights), layer->weights_dim));
    mlir::Operation* scaled = builder.op_builder().clone(*layer->op);
    scaled->setOperand(1, weights);
    product = scaled->getResult(0);
  }
  if (!shift) return ReplaceWith(product);
  return ReplaceWith(
      builder.Add(product, builder.Broadcast(shift, SizesOf(x), layer->channel_dim)));
}

// `made` is a new contraction, unless it has folded away.
Replacement ReplaceContraction(mlir::Operation* old, Value made) {
  if (mlir::isa_and_present<graph::DotOp, graph::ConvOp>(made.getDefiningOp()))
    AskFor(AccuracyOf(old), made.getDefiningOp());
  return ReplaceWith(made);
}

}  // namespace

Replacement FoldPadIntoConv(mlir::Operation* op, Builder& builder) {
  auto conv = mlir::dyn_cast<graph::ConvOp>(op);
  auto pad = conv ? conv.getInput().getDefiningOp<graph::PadOp>() : nullptr;
  if (!pad || !IsSplatOf(pad.getValue(), 0) || pad.getLow().is_open() || pad.getHigh().is_open() ||
      SizesOf(pad).take_front(2) != SizesOf(pad.getInput()).take_front(2)) {
    return std::nullopt;
  }
  graph::Sliding sliding{Shape(conv.getStrides()), Shape(conv.getDilations())};
  for (size_t dim = 0; dim < conv.getLow().size(); ++dim) {
    sliding.low.push_back(conv.getLow()[dim] + pad.getLow()[dim + 2].fixed());
    sliding.high.push_back(conv.getHigh()[dim] + pad.getHigh()[dim + 2].fixed());
  }
  return ReplaceContraction(
      op, builder.Conv(pad.getInput(), conv.getKernel(), sliding, conv.getGroups(),
                       {.widens = graph::ElementOf(conv) != graph::ElementOf(pad)}));
}

bool IsLeftToDots(mlir::Operation* op) {
  auto transpose = mlir::dyn_cast_if_present<graph::TransposeOp>(op);
  auto matrix = transpose ? transpose.getInput().getDefiningOp<graph::ConstantOp>() : nullptr;
  return matrix && mlir::isa<mlir::DenseResourceElementsAttr>(matrix.getValue()) &&
         transpose.getPermutation() == ShapeRef{1, 0} &&
         llvm::all_of(op->getUsers(), [](mlir::Operation* user) {
           auto dot = mlir::dyn_cast<graph::DotOp>(user);
           return dot && !dot.getLhsContracting().empty();
         });
}

Replacement FoldTransposeIntoDot(mlir::Operation* op, Builder& builder) {
  auto dot = mlir::dyn_cast<graph::DotOp>(op);
  if (!dot) return std::nullopt;
  Value lhs = dot.getLhs(), rhs = dot.getRhs();
  graph::DotDims dims{Shape(dot.getLhsBatch()), Shape(dot.getRhsBatch()),
                      Shape(dot.getLhsContracting()), Shape(dot.getRhsContracting())};
  auto absorb = [](Value& operand, Shape& batch, Shape& contracting) {
    if (!IsLeftToDots(operand.getDefiningOp())) return false;
    operand = operand.getDefiningOp()->getOperand(0);
    for (int64_t& dim : llvm::concat<int64_t>(batch, contracting)) dim = 1 - dim;
    return true;
  };
  if (!absorb(lhs, dims.lhs_batch, dims.lhs_contracting) &&
      !absorb(rhs, dims.rhs_batch, dims.rhs_contracting)) {
    return std::nullopt;
  }
  return ReplaceContraction(
      op, builder.Dot(lhs, rhs, dims, {.widens = graph::ElementOf(dot) != graph::ElementOf(lhs)}));
}

Replacement FoldAffineIntoWeights(mlir::Operation* op, Builder& builder) {
  if (!mlir::isa<graph::AddOp, graph::SubOp, graph::MulOp, graph::DivOp>(op)) return std::nullopt;
  const Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  // Narrower weights would lose too much by being rounded again.
  if (!graph::ElementOf(lhs).isF32() && !graph::ElementOf(lhs).isF64()) return std::nullopt;
  Replacement folded = FoldAffine(op, lhs, rhs, builder);
  if (folded || mlir::isa<graph::SubOp, graph::DivOp>(op)) return folded;
  return FoldAffine(op, rhs, lhs, builder);
}

Replacement ExpandOuterProduct(mlir::Operation* op, Builder& builder) {
  auto dot = mlir::dyn_cast<graph::DotOp>(op);
  if (!dot ||
      graph::Product(graph::Pick(SizesOf(dot.getLhs()), dot.getLhsContracting())).most() > 1)
    return std::nullopt;
  return ReplaceWith(AsSumOfProducts(dot, builder));
}

bool IsThin(graph::DotOp dot) {
  const Size rows = graph::Product(graph::Pick(SizesOf(dot.getLhs()), dot.getLhsFree()));
  const Size columns = graph::Product(graph::Pick(SizesOf(dot.getRhs()), dot.getRhsFree()));
  return (rows == 1 && (columns == 1 || !graph::IsConstant(dot.getRhs()))) ||
         (columns == 1 && (rows == 1 || !graph::IsConstant(dot.getLhs())));
}

Value AsSumOfProducts(graph::DotOp dot, Builder& builder) {
  const Value lhs = dot.getLhs(), rhs = dot.getRhs();
  // The products have the result's dimensions, and then the contracted ones.
  const Sizes shape = graph::Join(SizesOf(dot), graph::Pick(SizesOf(lhs), dot.getLhsContracting()));
  const int64_t rank = graph::RankOf(dot), batch = std::ssize(dot.getLhsBatch());
  auto spread = [&](Value input, ShapeRef batch_dims, ShapeRef free, ShapeRef contracting,
                    int64_t first_free) {
    Shape dims(graph::RankOf(input));
    for (auto [i, dim] : llvm::enumerate(batch_dims)) dims[dim] = i;
    for (auto [i, dim] : llvm::enumerate(free)) dims[dim] = first_free + i;
    for (auto [i, dim] : llvm::enumerate(contracting)) dims[dim] = rank + i;
    return builder.Broadcast(builder.Widen(input), shape, dims);
  };
  const Value left =
      spread(lhs, dot.getLhsBatch(), dot.getLhsFree(), dot.getLhsContracting(), batch);
  const Value right = spread(rhs, dot.getRhsBatch(), dot.getRhsFree(), dot.getRhsContracting(),
                             batch + std::ssize(dot.getLhsFree()));
  const Value sums = builder.Reduce<graph::AddOp>(builder.Mul(left, right),
                                                  graph::Sequence(rank, std::ssize(shape)));
  return builder.Convert(sums, graph::ElementOf(dot));
}

}  // namespace modelc
