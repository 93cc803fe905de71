// Reductions and running totals. f16 and bf16 are widened for the whole of each.

#include "compiler/frontend/onnx/common.h"
#include "compiler/frontend/onnx/operators.h"

namespace modelc::onnx {
namespace {

using graph::AddOp;
using graph::MaxOp;
using graph::MinOp;
using graph::MulOp;

template <Expr (*kReduce)(Expr, ShapeRef)>
Values Reduction(Node& node) {
  const Expr input = node.In(0);
  Shape dims = node.Axes(node.IntsFrom(1, "axes").value_or(Shape()), input.rank());
  if (!node.Flag("noop_with_empty_axes") && dims.empty()) dims = Sequence(0, input.rank());
  const Expr reduced = As(kReduce(input.Widened(), dims), input);
  return {node.Flag("keepdims", true) ? KeepDims(reduced, input, dims) : reduced};
}

// Integers take roots and logarithms in f64.
Expr AsFloat(Expr x) { return x.is_float() ? x : x.To(DType::kF64); }

Expr L1(Expr x, ShapeRef dims) { return Sum(Abs(x), dims); }
Expr SumSquare(Expr x, ShapeRef dims) { return Sum(x * x, dims); }
Expr LogSum(Expr x, ShapeRef dims) { return Log(Sum(AsFloat(x), dims)); }

Expr L2(Expr x, ShapeRef dims) {
  x = AsFloat(x);
  const Expr scale = SafeScale(x, dims);
  return Sqrt(SumSquare(x * Unreduce(scale, x, dims), dims)) / scale;
}

Expr LogSumExp(Expr x, ShapeRef dims) {
  x = AsFloat(x);
  Expr top = Reduced<MaxOp>(x, dims);
  top = Select(Abs(top) < INFINITY, top, 0);
  return LogSum(Exp(x - Unreduce(top, x, dims)), dims) + top;
}

// The first or last index of the extreme, which is NaN if there is one.
template <typename Op>
Values ArgExtreme(Node& node) {
  const Expr x = node.In(0);
  const int64_t axis = node.Axis(node.Int("axis", 0), x.rank());
  if (!node.ok() || !node.ExpectAtMost(1, x.sizes()[axis], "has an empty axis")) return {};
  const Expr matches = Equal(x, Unreduce(Reduced<Op>(x, axis), x, axis)) | IsNan(x);
  const Expr index = IndexOf(matches, axis, node.Flag("select_last_index"));
  return {node.Flag("keepdims", true) ? KeepDims(index, x, axis) : index};
}

template <typename Op>
Values Cumulative(Node& node) {
  const Expr x = node.In(0), axis = node.Scalar(1, node.Element(DType::kI64));
  const bool reverse = node.Flag("reverse"), exclusive = node.Flag("exclusive");
  auto along = [&](int64_t dim) {
    if (!node.ok()) return Values{x};
    auto turned = [&](Expr y) { return reverse ? y.With(node.Reverse(y, dim)) : y; };
    Expr terms = turned(x).Widened();
    if (exclusive) {
      const Shape none(x.rank(), 0);
      terms = x.With(node.Pad(terms, node.Identity(Op::getOpcode(), ElementOf(terms)),
                              Replaced(none, dim, 1), Replaced(none, dim, -1)));
    }
    return Values{turned(As(Accumulated<Op>(terms, dim), x))};
  };
  if (x.rank() == 0 || node.IsConstant(axis))
    return along(node.Axis(node.KnownInteger(1), x.rank()));
  // The axis decides no shape, so it may change from run to run.
  return node.Case(CheckedIndices(node, axis, x.rank()).To(DType::kI32), x.rank(), along);
}

Values LogCumSumExp(Node& node) {
  const Expr x = node.In(0).Widened();
  const int64_t axis = node.Axis(node.Int("axis", 0), x.rank());
  auto add = [&](ValueRange a, ValueRange b) {
    const Expr high = Max(x.With(a[0]), x.With(b[0])), low = Min(x.With(a[0]), x.With(b[0]));
    // The difference of two equal infinities would be NaN.
    return Values{high + Log1p(Exp(Select(Equal(low, high), 0, low - high)))};
  };
  const Value nothing = node.Splat(-INFINITY, ElementOf(x));
  return {As(x.With(node.Scan(x.value, nothing, axis, add)[0]), node.Input(0))};
}

constexpr Operator kOperators[] = {
    {"ArgMax", 1, ArgExtreme<MaxOp>},
    {"ArgMin", 1, ArgExtreme<MinOp>},
    {"CumProd", 2, Cumulative<MulOp>},
    {"CumSum", 2, Cumulative<AddOp>},
    {"LogCumSumExp", 1, LogCumSumExp},
    {"ReduceL1", 1, Reduction<L1>},
    {"ReduceL2", 1, Reduction<L2>},
    {"ReduceLogSum", 1, Reduction<LogSum>},
    {"ReduceLogSumExp", 1, Reduction<LogSumExp>},
    {"ReduceMax", 1, Reduction<Reduced<MaxOp>>},
    {"ReduceMean", 1, Reduction<Mean>},
    {"ReduceMin", 1, Reduction<Reduced<MinOp>>},
    {"ReduceProd", 1, Reduction<Reduced<MulOp>>},
    {"ReduceSum", 1, Reduction<Sum>},
    {"ReduceSumSquare", 1, Reduction<SumSquare>},
};

}  // namespace

Operators ReductionOperators() { return kOperators; }

}  // namespace modelc::onnx
