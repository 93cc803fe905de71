// Ops that make tensors, or rearrange them. A dynamic op takes from an operand what its static twin
// takes from an attribute, and its sizes may be open.

#include "compiler/expand/random_bits.h"
#include "compiler/frontend/stablehlo/op.h"
#include "mlir/IR/TypeUtilities.h"

namespace modelc::stablehlo {
namespace {

using graph::kMaxElements;

Values Constant(Op& op) {
  auto value = mlir::dyn_cast_if_present<mlir::ElementsAttr>(op.Find("value"));
  if (!mlir::isa_and_present<mlir::DenseIntOrFPElementsAttr, mlir::DenseResourceElementsAttr>(
          value) ||
      value.getShapedType().getShape() != ShapeRef(op.ResultShape()) ||
      value.getElementType() != mlir::getElementTypeOrSelf(op.source->getResult(0))) {
    return op.Invalid("needs a dense value of its result's type");
  }
  const TensorSpec spec{*PortDType(value.getElementType()), value.getShapedType().getShape().vec()};
  mlir::MLIRContext* context = op.source->getContext();
  if (spec.count() == 0) {
    return Values(PartCount(value.getType()),
                  op.builder.Splat(0, ElementType(context, op.ResultDType()), spec.shape));
  }

  auto dense = mlir::dyn_cast<mlir::DenseElementsAttr>(value);
  auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(value);
  if (resource && std::ssize(resource.getData()) != spec.bytes())
    return op.Invalid("has no data: it was left out of the file");
  if (value.getType() == TensorType(context, spec.AsReal())) return {op.builder.Constant(value)};

  // Complex numbers, and integers under another name, are the same bytes as tensors of the graph.
  const bool is_splat = dense && dense.isSplat();
  const TensorSpec stored{spec.dtype, is_splat ? std::vector<int64_t>() : spec.shape};
  const HostTensor data = HostTensor::CopyOf(
      stored.AsReal(), dense ? dense.getRawData().data() : resource.getData().data());
  Values parts;
  for (size_t part = 0, count = PartCount(value.getType()); part < count; ++part) {
    const HostTensor tensor =
        data.Strided(Shape{stored.count()}, Shape{static_cast<int64_t>(count)}, part);
    parts.push_back(op.builder.BroadcastTo(
        op.builder.Constant(ToAttribute(context, tensor.Reshaped(stored.shape))), spec.shape));
  }
  return parts;
}

Values Iota(Op& op, SizesRef shape) {
  const Tensor indices =
      expand::Iota(op.builder, op.ResultDType(), shape, op.Int("iota_dimension"));
  return (op.ResultIsComplex() ? indices.Complexified() : indices).parts();
}

Values Broadcast(Op& op, SizesRef shape, ShapeRef dims) {
  return op.Operand(0).Map([&](Expr x) { return op.builder.Broadcast(x, shape, dims); }).parts();
}

// In a combiner that is given whole tensors, such an op has to keep their shape.
bool KeepsAScalar(Op& op) {
  return op.ResultShape().empty() && op.ok() &&
         op.source->getOperand(0).getType() == op.source->getResult(0).getType();
}

Values BroadcastInDim(Op& op) {
  const Shape dims = op.Ints("broadcast_dimensions");
  return dims.empty() && KeepsAScalar(op) ? op.Parts(0, 1) : Broadcast(op, op.ResultShape(), dims);
}

Values DynamicBroadcast(Op& op) {
  op.Ignore({"known_expanding_dimensions", "known_nonexpanding_dimensions"});
  return Broadcast(op, op.Counts(1), op.Ints("broadcast_dimensions"));
}

Values Reshape(Op& op) {
  return KeepsAScalar(op) ? op.Parts(0, 1) : op.Operand(0).Reshaped(op.ResultShape()).parts();
}

Values BroadcastLeading(Op& op) {
  const Shape sizes = op.Ints("broadcast_sizes");
  const Sizes shape = Join(Sizes(ShapeRef(sizes)), op.Operand(0).sizes());
  return Broadcast(op, shape, Sequence(sizes.size(), shape.size()));
}

Values Concatenate(Op& op) {
  Values results;
  for (size_t part = 0; part < op.Operand(0).parts().size(); ++part) {
    Values pieces;
    for (size_t i = 0; i < op.operand_count(); ++i)
      pieces.push_back(part == 0 ? op.Operand(i).re : op.Operand(i).Complexified().im);
    results.push_back(op.builder.Concat(pieces, op.Int("dimension")));
  }
  return results;
}

Values Slice(Op& op, SizesRef starts, SizesRef limits, ShapeRef strides) {
  const Tensor x = op.Operand(0);
  const Sizes from = op.CheckedSizes("starts", starts, x.rank(), 0);
  const Shape by = op.CheckedList("strides", strides, x.rank(), 1);
  Sizes sizes = op.CheckedSizes("limits", limits, x.rank(), 0);
  for (auto [size, start, stride] : llvm::zip(sizes, from, by))
    size = CeilDiv(size - start, stride);
  return x.Map([&](Expr part) { return op.builder.Slice(part, from, sizes, by); }).parts();
}

// JAX writes a window of symbolic size at a run-time start as [start, start + size).
Values RealDynamicSlice(Op& op) {
  mlir::Operation* sum = op.source->getOperand(2).getDefiningOp();
  const Shape strides = op.Known(3);
  if (sum == nullptr || FindExpansion(sum)->name != "add" ||
      sum->getOperand(0) != op.source->getOperand(1) || strides != Shape(strides.size(), 1)) {
    const Sizes starts = op.Counts(1);
    return Slice(op, starts, op.Counts(2), strides);
  }
  op.IgnoreOperands(2, 1);  // The limits are that sum, whose terms are read instead.
  const Tensor x = op.Operand(0);
  const Sizes sizes = op.CheckedSizes("sizes", op.Counts(sum->getOperand(1)), x.rank(), 0);
  if (op.Real(1).sizes() != SizesRef(x.rank()))
    return op.Invalid("needs a start for each dimension");
  Values starts;
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    starts.push_back(op.Real(1).Sliced(0, dim, 1).Reshaped({}));
  return x.Map([&](Expr part) { return op.builder.DynamicSlice(part, starts, sizes); }).parts();
}

Values Pad(Op& op, SizesRef low, SizesRef high, ShapeRef interior) {
  const Tensor x = op.Operand(0);
  const Sizes front = op.CheckedSizes("low padding", low, x.rank(), -kMaxElements);
  const Sizes back = op.CheckedSizes("high padding", high, x.rank(), -kMaxElements);
  const Shape gaps = op.CheckedList("interior padding", interior, x.rank(), 0);
  return x
      .Zip(op.Operand(1),
           [&](Expr part, Expr value) {
             return op.builder.Pad(Dilate(op.builder, part, value, gaps), value, front, back);
           })
      .parts();
}

Values DynamicPad(Op& op) {
  const Sizes low = op.Amounts(2), high = op.Amounts(3);
  return Pad(op, low, high, op.Known(4));
}

Values Reverse(Op& op) {
  const Shape dims = op.Dims("dimensions", op.Operand(0).rank());
  return op.Operand(0).Map([&](Expr x) { return op.builder.Reverse(x, dims); }).parts();
}

Values DimensionSize(Op& op) {
  const int64_t dim = op.Dim("dimension", op.Operand(0).rank());
  if (!op.ok()) return {};
  const Size size = op.Operand(0).sizes()[dim];
  op.builder.Require(INT32_MAX - size, "the size " + size.ToString() + " does not fit an i32");
  return {op.builder.Convert(op.translator.sizes().Dimension(size, op.builder),
                             op.builder.op_builder().getI32Type())};
}

// XLA's CPU back end takes Philox as the default.
Values RandomBits(Op& op, SizesRef shape) {
  const Expr state = op.Real(0);
  const bool is_threefry =
      op.Choice("rng_algorithm", {"DEFAULT", "THREE_FRY", "PHILOX"}, "DEFAULT") == "THREE_FRY";
  if (state.dtype() != DType::kU64 || state.rank() != 1 || state.shape()[0] < 2 ||
      state.shape()[0] > (is_threefry ? 2 : 3)) {
    return op.Unsupported("a state of " + SpecOf(state.value.getType()).ToString());
  }
  const auto [next, bits] =
      (is_threefry ? expand::Threefry : expand::Philox)(state, shape, op.ResultDType(1));
  return {next, bits};
}

constexpr Expansion kOps[] = {
    {"@stablehlo.dynamic_rng_bit_generator", 2,
     [](Op& op) { return RandomBits(op, op.Counts(1)); }},
    {"broadcast", 1, BroadcastLeading},
    {"broadcast_in_dim", 1, BroadcastInDim},
    {"chlo.constant", 0, Constant},
    {"concatenate", 1, Concatenate},
    {"constant", 0, Constant},
    {"dynamic_broadcast_in_dim", 2, DynamicBroadcast},
    {"dynamic_iota", 1, [](Op& op) { return Iota(op, op.Counts(0)); }},
    {"dynamic_pad", 5, DynamicPad},
    {"dynamic_reshape", 2, [](Op& op) { return op.Operand(0).Reshaped(op.Counts(1)).parts(); }},
    {"get_dimension_size", 1, DimensionSize},
    {"iota", 0, [](Op& op) { return Iota(op, op.ResultShape()); }},
    {"pad", 2,
     [](Op& op) {
       return Pad(op, op.Ints("edge_padding_low"), op.Ints("edge_padding_high"),
                  op.Ints("interior_padding"));
     }},
    {"real_dynamic_slice", 4, RealDynamicSlice},
    {"reshape", 1, Reshape},
    {"reverse", 1, Reverse},
    {"rng_bit_generator", 1, [](Op& op) { return RandomBits(op, op.ResultShape(1)); }},
    {"sdy.constant", 0, Constant},
    {"slice", 1,
     [](Op& op) {
       return Slice(op, op.Ints("start_indices"), op.Ints("limit_indices"), op.Ints("strides"));
     }},
    {"transpose", 1,
     [](Op& op) { return op.Operand(0).Transposed(op.Ints("permutation")).parts(); }},
};

}  // namespace

Value Dilate(graph::Builder& builder, Value input, Value value, ShapeRef gaps) {
  for (auto [dim, gap] : llvm::enumerate(gaps)) {
    if (!builder.ok() || gap == 0 || graph::SizesOf(input)[dim].most() < 2) continue;
    Sizes shape(graph::SizesOf(input)), spread = shape;
    spread.insert(spread.begin() + dim + 1, 1);
    const Shape low(spread.size(), 0);
    Shape high = low;
    high[dim + 1] = gap;
    shape[dim] *= gap + 1;
    const Value padded = builder.Pad(builder.Reshape(input, spread), value, low, high);
    input = builder.SliceDim(builder.Reshape(padded, shape), dim, 0, MaxSize(shape[dim] - gap, 0));
  }
  return input;
}

std::span<const Expansion> ShapeOps() { return kOps; }

}  // namespace modelc::stablehlo
