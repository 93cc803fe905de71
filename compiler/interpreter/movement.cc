// The ops that move elements without changing them.

#include <numeric>

#include "compiler/constants.h"
#include "compiler/interpreter/ops.h"

namespace modelc::interpreter {
namespace {

using graph::RowMajorStrides;
using graph::ShapeOf;

int64_t Dot(ShapeRef index, ShapeRef strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

}  // namespace

void ForEachIndex(ShapeRef shape, llvm::function_ref<void(ShapeRef)> visit) {
  Shape index(shape.size(), 0);
  for (int64_t left = graph::Product(shape); left > 0; --left) {
    visit(index);
    for (auto [coordinate, size] : llvm::zip(llvm::reverse(index), llvm::reverse(shape))) {
      if (++coordinate < size) break;
      coordinate = 0;
    }
  }
}

std::vector<int64_t> Offsets(ShapeRef shape, ShapeRef strides) {
  std::vector<int64_t> offsets;
  ForEachIndex(shape, [&](ShapeRef index) { offsets.push_back(Dot(index, strides)); });
  return offsets;
}

std::vector<int64_t> OffsetsAlong(const HostTensor& tensor, ShapeRef dims) {
  return Offsets(graph::Pick(tensor.shape(), dims),
                 graph::Pick(RowMajorStrides(tensor.shape()), dims));
}

HostTensor Apply(graph::IotaOp op, const HostTensors&) {
  Shape strides(graph::RankOf(op), 0);
  strides[op.getDim()] = 1;
  const std::vector<int64_t> indices = Offsets(ShapeOf(op), strides);
  return Convert(HostTensor::CopyOf({DType::kI64, ShapeOf(op).vec()}, indices.data()), DTypeOf(op));
}

HostTensor Apply(graph::BroadcastOp op, const HostTensors& operands) {
  const ShapeRef from = operands[0].shape();
  Shape strides(graph::RankOf(op), 0);
  for (auto [dim, size, stride] : llvm::zip(op.getDims(), from, RowMajorStrides(from))) {
    if (size != 1) strides[dim] = stride;
  }
  return operands[0].Strided(ShapeOf(op), strides);
}

HostTensor Apply(graph::ReshapeOp op, const HostTensors& operands) {
  return operands[0].Reshaped(ShapeOf(op).vec());
}

HostTensor Apply(graph::TransposeOp op, const HostTensors& operands) {
  return operands[0].Strided(
      ShapeOf(op), graph::Pick(RowMajorStrides(operands[0].shape()), op.getPermutation()));
}

HostTensor Apply(graph::SliceOp op, const HostTensors& operands) {
  Shape strides = RowMajorStrides(operands[0].shape());
  const int64_t start = Dot(op.getStarts().fixed(), strides);
  for (auto [stride, step, size] : llvm::zip(strides, op.getStrides(), ShapeOf(op))) {
    stride *= size > 1 ? step : 0;
  }
  return operands[0].Strided(ShapeOf(op), strides, start);
}

HostTensor Apply(graph::PadOp op, const HostTensors& operands) {
  HostTensor result = operands[1].Strided(ShapeOf(op), Shape(graph::RankOf(op), 0));
  const Shape strides = RowMajorStrides(ShapeOf(op));
  result.Place(operands[0], strides, Dot(op.getLow().fixed(), strides));
  return result;
}

HostTensor Apply(graph::ConcatOp op, const HostTensors& operands) {
  HostTensor result = HostTensor::Zeros(SpecOf(op.getType()));
  const Shape strides = RowMajorStrides(ShapeOf(op));
  int64_t start = 0;
  for (const HostTensor& part : operands) {
    result.Place(part, strides, start * strides[op.getDim()]);
    start += part.shape()[op.getDim()];
  }
  return result;
}

HostTensor Apply(graph::GatherOp op, const HostTensors& operands) {
  const ShapeRef whole = operands[0].shape();
  const Shape strides = RowMajorStrides(whole);
  const Shape sizes(SizesRef(graph::WindowSizes(op.getWindow(), ShapeOf(op))).fixed());
  std::vector<int64_t> offsets;
  ForEachIndex(ShapeOf(op), [&](ShapeRef index) {
    Shape at;
    for (int64_t dim : op.getWindow()) at.push_back(dim == graph::kNoDim ? 0 : index[dim]);
    for (auto [dim, starts] : llvm::zip(op.getIndexed(), llvm::drop_begin(operands))) {
      at[dim] += std::clamp<int64_t>(starts.IntegerAt(offsets.size()), 0, whole[dim] - sizes[dim]);
    }
    offsets.push_back(Dot(at, strides));
  });
  return operands[0].Take(offsets).Reshaped(ShapeOf(op).vec());
}

}  // namespace modelc::interpreter
