// Products, convolutions and transforms.

#include "compiler/expand/bits.h"
#include "compiler/expand/convolution.h"
#include "compiler/expand/fft.h"
#include "compiler/frontend/stablehlo/op.h"
#include "compiler/indexing/accuracy.h"

namespace modelc::stablehlo {
namespace {

// Of the operand that asks for more. HIGH is what JAX also calls "tensorfloat32".
Accuracy AccuracyByConfig(Op& op) {
  const mlir::Attribute config = op.Find("precision_config");
  Accuracy accuracy = Accuracy::kDefault;
  if (!config) return accuracy;
  auto levels = mlir::dyn_cast<mlir::ArrayAttr>(config);
  for (const mlir::Attribute level : levels ? levels.getValue() : llvm::ArrayRef(config)) {
    auto name = mlir::dyn_cast<mlir::StringAttr>(level);
    if (!name || (name != "DEFAULT" && name != "HIGH" && name != "HIGHEST"))
      op.Unsupported("a precision other than DEFAULT, HIGH and HIGHEST");
    if (name && name != "DEFAULT")
      accuracy = std::max(accuracy, name == "HIGH" ? Accuracy::kTf32 : Accuracy::kHighest);
  }
  return accuracy;
}

// The product of real or complex tensors. Every contraction that it takes asks for this accuracy.
Tensor Multiply(const Tensor& lhs, const Tensor& rhs, Accuracy accuracy,
                llvm::function_ref<Value(Expr, Expr)> product) {
  const mlir::OpBuilder& ops = lhs.re.builder->op_builder();
  const mlir::Block::iterator end = ops.getInsertionPoint();
  mlir::Block* block = ops.getInsertionBlock();
  mlir::Operation* earlier = end == block->begin() ? nullptr : &*std::prev(end);
  const Tensor result = Bilinear(lhs, rhs, product);
  for (mlir::Operation& made :
       llvm::make_range(earlier ? std::next(earlier->getIterator()) : block->begin(), end)) {
    if (mlir::isa<graph::DotOp, graph::ConvOp>(made)) AskFor(accuracy, &made);
  }
  return result;
}

Tensor Converted(const Tensor& tensor, DType dtype) {
  return tensor.Map([&](Expr part) { return part.To(dtype); });
}

// Multiplies in the result's type, unless an operand's is wider.
Values Contract(Op& op, llvm::function_ref<Value(Expr, Expr, graph::Summing)> product) {
  const DType result = op.ResultDType();
  DType common = result == DType::kBool ? DType::kI32 : result;
  for (size_t i : {0, 1}) {
    const DType operand = op.Operand(i).re.dtype();
    if (IsFloat(operand) && operand != common)
      common = operand == DType::kF64 || common == DType::kF64 ? DType::kF64 : DType::kF32;
  }
  const DType given = op.Operand(0).re.dtype();
  const graph::Summing summing{.widens = common == DType::kF32 &&
                                         given == op.Operand(1).re.dtype() &&
                                         (given == DType::kF16 || given == DType::kBF16)};
  if (summing.widens) common = given;
  const Tensor lhs = Converted(op.Operand(0), common), rhs = Converted(op.Operand(1), common);
  return Converted(Multiply(lhs, rhs, AccuracyByConfig(op),
                            [&](Expr a, Expr b) { return product(a, b, summing); }),
                   result)
      .parts();
}

Values Dot(Op& op, const graph::DotDims& dims) {
  return Contract(op, [&](Expr a, Expr b, graph::Summing summing) {
    return op.builder.Dot(a, b, dims, summing);
  });
}

// One of the types that a dot's algorithm names.
mlir::Type AlgorithmType(Op& op, StringRef name) {
  auto named = mlir::dyn_cast_if_present<mlir::TypeAttr>(op.Find(name));
  const mlir::Type type = named ? named.getValue() : nullptr;
  if (type && (type.isBF16() || type.isF16() || type.isTF32() || type.isF32() || type.isF64()))
    return type;
  op.Unsupported("an algorithm whose " + name + " is not bf16, f16, tf32, f32 or f64");
  return op.builder.op_builder().getF32Type();
}

// What an algorithm asks of products whose operands are f32 or f64.
Accuracy AccuracyByAlgorithm(llvm::ArrayRef<mlir::Type> types, int64_t passes) {
  constexpr int64_t kPassesOfSplit = 3;
  if (passes > kPassesOfSplit ||
      llvm::any_of(types, llvm::IsaPred<mlir::Float32Type, mlir::Float64Type>))
    return Accuracy::kHighest;
  return passes == 1 ? Accuracy::kTf32 : Accuracy::kSplitTf32;
}

// An algorithm of one pass rounds its operands as it says. One of several passes approximates a
// product of unrounded operands, and that product takes its place. Sums are in f32 or f64, and
// round to the accumulation type at their end.
Values DotByAlgorithm(Op& op, const graph::DotDims& dims) {
  // The algorithm decides the precision, and precise sums are always allowed.
  op.Ignore({"precision_config", "allow_imprecise_accumulation"});
  const int64_t passes =
      std::max({op.Int("lhs_component_count", 1), op.Int("rhs_component_count", 1),
                op.Int("num_primitive_operations", 1)});
  const mlir::Type types[] = {AlgorithmType(op, "lhs_precision_type"),
                              AlgorithmType(op, "rhs_precision_type")};
  const mlir::Type accumulation = AlgorithmType(op, "accumulation_type");
  const bool needs_f64 = types[0].isF64() || types[1].isF64() || accumulation.isF64() ||
                         (passes > 1 && op.Operand(0).re.dtype() == DType::kF64);
  const bool widens =
      !needs_f64 && passes == 1 && types[0] == types[1] && (types[0].isBF16() || types[0].isF16());
  const Accuracy accuracy = widens      ? Accuracy::kDefault
                            : needs_f64 ? Accuracy::kHighest
                                        : AccuracyByAlgorithm(types, passes);
  auto rounded = [&](const Tensor& tensor, mlir::Type type, bool is_operand) {
    if (!type.isTF32()) return Converted(tensor, DTypeOf(type));
    return tensor.Map([&](Expr part) {
      const Expr whole = part.To(DType::kF32), cut = ReducePrecision(whole, 8, 10);
      auto select = cut.value.getDefiningOp<graph::SelectOp>();
      if (is_operand && accuracy == Accuracy::kTf32 && select &&
          select->getOperand(1) == whole.value)
        select->setAttr(kTf32OperandAttribute, op.builder.op_builder().getUnitAttr());
      return cut;
    });
  };
  auto operand = [&](size_t index) {
    const Tensor x = passes > 1 ? op.Operand(index)
                                : rounded(op.Operand(index), types[index], /*is_operand=*/true);
    return widens ? x : Converted(x, needs_f64 ? DType::kF64 : DType::kF32);
  };
  const Tensor lhs = operand(0), rhs = operand(1);
  const Tensor sums = Multiply(lhs, rhs, accuracy, [&](Expr a, Expr b) {
    return op.builder.Dot(a, b, dims, {.widens = widens});
  });
  return Converted(rounded(sums, accumulation, /*is_operand=*/false), op.ResultDType()).parts();
}

Values DotGeneral(Op& op) {
  for (const StringRef name : {"block_scaling_config", "sparsity_config"}) {
    if (op.Find(name)) return op.Unsupported("the attribute '" + name + "'");
  }
  const graph::DotDims dims{op.Ints("lhs_batching_dimensions"), op.Ints("rhs_batching_dimensions"),
                            op.Ints("lhs_contracting_dimensions"),
                            op.Ints("rhs_contracting_dimensions")};
  return op.Find("accumulation_type") ? DotByAlgorithm(op, dims) : Dot(op, dims);
}

Values Convolution(Op& op, SizesRef padding) {
  const int64_t rank = op.Operand(0).rank();
  auto order = [&](const std::string& tensor, const char* first, const char* second) {
    const Shape dims = Join(op.Int(tensor + first), op.Int(tensor + second),
                            op.Ints(tensor + "_spatial_dimensions"));
    return op.CheckedDims(tensor + " dimensions",
                          op.CheckedList(tensor + " dimensions", dims, rank, 0), rank);
  };
  const Shape input_order = order("input", "_batch_dimension", "_feature_dimension");
  const Shape kernel_order =
      order("kernel", "_output_feature_dimension", "_input_feature_dimension");
  const Shape output_order = order("output", "_batch_dimension", "_feature_dimension");
  if (!op.ok()) return {};

  const size_t spatial = rank - 2;
  graph::Sliding sliding{op.Each("window_strides", spatial, 1, 1),
                         op.Each("rhs_dilation", spatial, 1, 1)};
  const Sizes pads = padding.empty()
                         ? Sizes(2 * spatial, 0)
                         : op.CheckedSizes("padding", padding, 2 * spatial, -graph::kMaxElements);
  Shape input_dilations = op.Each("lhs_dilation", spatial, 1, 1);
  // A convolution's own padding is fixed, so open padding is an op before it.
  const bool pads_first = SizesRef(pads).is_open();
  Sizes low(2, 0), high(2, 0);
  Shape reversed, gaps(2, 0);
  for (auto [dim, reverses] : llvm::enumerate(op.Each("window_reversal", spatial, 0, 0))) {
    low.push_back(pads[2 * dim]);
    high.push_back(pads[2 * dim + 1]);
    sliding.low.push_back(pads_first ? 0 : low.back().fixed());
    sliding.high.push_back(pads_first ? 0 : high.back().fixed());
    if (pads_first) gaps.push_back(std::exchange(input_dilations[dim], 1) - 1);
    if (reverses) reversed.push_back(dim + 2);
  }
  const int64_t batch_groups = op.Each("batch_group_count", 1, 1, 1)[0];
  const int64_t groups =
      graph::BoundedProduct({batch_groups, op.Each("feature_group_count", 1, 1, 1)[0]});

  graph::Builder& builder = op.builder;
  return Contract(op, [&](Expr lhs, Expr rhs, graph::Summing summing) -> Value {
    Value input = builder.Transpose(lhs, input_order);
    const Value kernel = builder.Reverse(builder.Transpose(rhs, kernel_order), reversed);
    if (!op.ok()) return input;
    if (pads_first) {
      const Value zero = builder.Splat(0, graph::ElementOf(input));
      input = builder.Pad(Dilate(builder, input, zero, gaps), zero, low, high);
    }
    // Groups of the batch become groups of features.
    if (const SizesRef shape = graph::SizesOf(input); op.ok() && batch_groups > 1) {
      const Value split =
          builder.Reshape(input, Join(batch_groups, shape[0] / batch_groups, shape.drop_front()));
      input = builder.Reshape(
          builder.Transpose(split, Join(1, 0, Sequence(2, rank + 1))),
          Join(shape[0] / batch_groups, shape[1] * batch_groups, shape.drop_front(2)));
    }
    if (!op.ok()) return input;
    return builder.Transpose(
        expand::DilatedConv(builder, input, kernel, sliding, input_dilations, groups, summing),
        graph::InversePermutation(output_order));
  });
}

Values Fft(Op& op) {
  Tensor x = op.Operand(0);
  const StringRef type = op.Choice("fft_type", {"FFT", "IFFT", "RFFT", "IRFFT"});
  const Shape lengths =
      op.CheckedList("fft_length", op.Ints("fft_length"), op.Ints("fft_length").size(), 0);
  if (!op.ok() || lengths.empty() || std::ssize(lengths) > x.rank() || !x.re.is_float()) {
    return op.Invalid("needs floats, and a length for each of some last dimensions");
  }
  const int64_t last = x.rank() - 1, length = lengths.back(),
                half = length == 0 ? 0 : length / 2 + 1;
  const Sizes whole = Join(x.sizes().drop_back(lengths.size()), lengths),
              halved = Join(SizesRef(whole).drop_back(), half);
  if (x.sizes() != SizesRef(type == "IRFFT" ? halved : whole))
    return op.Invalid("has lengths that do not match its operand");
  if (graph::Product(whole) == 0) {
    return Values(type == "IRFFT" ? 1 : 2,
                  op.builder.Splat(0, graph::ElementOf(x.re), type == "RFFT" ? halved : whole));
  }

  const bool inverts = type.starts_with("I");
  if (!inverts) x = (type == "RFFT" ? expand::HalfFft : expand::Fft)(x, last);
  for (int64_t dim = x.rank() - std::ssize(lengths); dim < last; ++dim)
    x = (inverts ? expand::InverseFft : expand::Fft)(x, dim);
  if (type == "IRFFT") return {InverseHalfFft(x, last, length)};
  return (inverts ? InverseFft(x, last) : x).parts();
}

constexpr Expansion kOps[] = {
    {"convolution", 2, [](Op& op) { return Convolution(op, op.Ints("padding")); }},
    {"dot", 2, [](Op& op) { return Dot(op, {{}, {}, {op.Operand(0).rank() - 1}, {0}}); }},
    {"dot_general", 2, DotGeneral},
    {"dynamic_conv", 3, [](Op& op) { return Convolution(op, op.Amounts(2)); }},
    {"fft", 1, Fft},
};

}  // namespace

std::span<const Expansion> ContractionOps() { return kOps; }

}  // namespace modelc::stablehlo
