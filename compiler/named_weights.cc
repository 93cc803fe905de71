#include "compiler/named_weights.h"

#include <numeric>

#include "compiler/interpreter/interpreter.h"
#include "compiler/mapped_file.h"
#include "compiler/weight_ledger.h"
#include "dialects/graph/ops.h"

namespace modelc {
namespace {

using graph::RowMajorStrides;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;

struct View {
  Shape strides;
  int64_t start = 0;
};

// Copies the elements at each index of `shape`, into zeros of the shape `whole`.
void AddCopy(ShapeRef shape, const View& from, const View& to, ShapeRef whole,
             format::WeightPlace& place) {
  format::Rearrangement& move = *place.add_steps()->mutable_rearrange();
  move.set_count(graph::Product(whole));
  move.mutable_shape()->Assign(shape.begin(), shape.end());
  for (auto [view, written] : {std::pair(&from, move.mutable_from()), {&to, move.mutable_to()}}) {
    written->set_start(view->start);
    written->mutable_strides()->Assign(view->strides.begin(), view->strides.end());
  }
}

void AddPick(ShapeRef result, const View& from, format::WeightPlace& place) {
  AddCopy(result, from, {RowMajorStrides(result)}, result, place);
}

void AddPad(ShapeRef input, ShapeRef result, int64_t start, format::WeightPlace& place) {
  AddCopy(input, {RowMajorStrides(input)}, {RowMajorStrides(result), start}, result, place);
}

int64_t OffsetOf(ShapeRef index, ShapeRef shape) {
  return std::inner_product(index.begin(), index.end(), RowMajorStrides(shape).begin(), int64_t{0});
}

// Whether the runtime can repeat the op.
bool IsRepeatable(mlir::Operation* op) {
  if (auto pad = mlir::dyn_cast<graph::PadOp>(op)) return IsSplatOf(pad.getValue(), 0);
  if (auto convert = mlir::dyn_cast<graph::ConvertOp>(op))
    return graph::IsFloat(convert) && graph::IsFloat(convert.getInput());
  return mlir::isa<graph::ReshapeOp, graph::TransposeOp, graph::SliceOp, graph::BroadcastOp>(op);
}

// A reshape needs none, since it moves nothing.
void AddStepOf(mlir::Operation* op, format::WeightPlace& place) {
  const ShapeRef input = ShapeOf(op->getOperand(0)), result = ShapeOf(op->getResult(0));
  const Shape strides = RowMajorStrides(input);
  if (auto transpose = mlir::dyn_cast<graph::TransposeOp>(op)) {
    AddPick(result, {graph::Pick(strides, transpose.getPermutation())}, place);
  } else if (auto slice = mlir::dyn_cast<graph::SliceOp>(op)) {
    View from{strides, OffsetOf(SizesRef(slice.getStarts()).fixed(), input)};
    for (auto [stride, step, size] : llvm::zip(from.strides, slice.getStrides(), result))
      stride *= size > 1 ? step : 0;
    AddPick(result, from, place);
  } else if (auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(op)) {
    const bool only_reshapes =
        graph::Product(input) == graph::Product(result) && llvm::is_sorted(broadcast.getDims());
    View from{Shape(result.size(), 0)};
    for (auto [dim, size, stride] : llvm::zip(broadcast.getDims(), input, strides))
      from.strides[dim] = size > 1 ? stride : 0;
    if (!only_reshapes) AddPick(result, from, place);
  } else if (auto pad = mlir::dyn_cast<graph::PadOp>(op)) {
    AddPad(input, result, OffsetOf(SizesRef(pad.getLow()).fixed(), result), place);
  } else if (mlir::isa<graph::ConvertOp>(op)) {
    place.add_steps()->set_convert_to(static_cast<uint32_t>(DTypeOf(op->getResult(0))));
  }
}

}  // namespace

mlir::ElementsAttr NameWeight(mlir::MLIRContext* context, const std::string& name,
                              const HostTensor& tensor) {
  WeightLedger& ledger = WeightLedger::Of(context);
  const mlir::ElementsAttr plain = ToAttribute(context, tensor);
  auto blob = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(plain);
  if (!blob && (plain.isSplat() || tensor.count() == 0)) {
    ledger.AddRefused(name, tensor,
                      "it has no two different elements, so it became part of the code");
    return plain;
  }
  if (!blob && !IsFloat(tensor.dtype())) {
    ledger.AddRefused(name, tensor, "it is a short list of integers, as shapes and axes are");
    return plain;
  }
  if (!blob) blob = ToResource(context, tensor);
  ledger.Add(name, tensor.spec(), blob);
  return blob;
}

mlir::ElementsAttr FoldNamedWeight(mlir::Value value) {
  mlir::MLIRContext* context = value.getContext();
  llvm::SmallVector<mlir::Operation*> ops;
  for (; value.getDefiningOp() && IsRepeatable(value.getDefiningOp());
       value = ops.back()->getOperand(0)) {
    if (graph::CountOf(value) == 0) return nullptr;
    ops.push_back(value.getDefiningOp());
  }
  auto constant = value.getDefiningOp<graph::ConstantOp>();
  WeightLedger& ledger = WeightLedger::Of(context);
  const WeightOrigin* source = constant ? ledger.OriginOf(constant.getValue()) : nullptr;
  if (source == nullptr || ops.empty()) return nullptr;

  WeightOrigin origin = *source;
  const HostTensor stored = *PeekTensor(constant.getValue());
  HostTensor tensor = stored;
  for (mlir::Operation* op : llvm::reverse(ops)) {
    AddStepOf(op, origin.packing);
    HostTensors operands = {tensor};
    if (auto pad = mlir::dyn_cast<graph::PadOp>(op)) operands.push_back(*SplatOf(pad.getValue()));
    tensor = (*interpreter::Evaluate(op, operands))[0];
  }
  LetGo(stored.bytes());
  const mlir::ElementsAttr plain = ToAttribute(context, tensor);
  auto blob = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(plain);
  if (!blob && plain.isSplat()) {  // Kernels are better for knowing that.
    ledger.NoteRead(constant.getValue());
    return plain;
  }
  if (!blob) blob = ToResource(context, tensor);
  ledger.AddDerived(blob, std::move(origin));
  return blob;
}

void AddPackingSteps(mlir::RankedTensorType type, format::WeightPlace& place) {
  if (!type.getEncoding()) return;
  const TiledView view(type);
  const ShapeRef shape = ShapeOf(type);
  if (ShapeRef(view.padded) != shape) AddPad(shape, view.padded, 0, place);
  AddPick(graph::PhysicalShape(type), {view.strides}, place);
}

}  // namespace modelc
