#include "compiler/passes/bounds/padded_ops.h"

#include "compiler/diagnostics.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using expand::Expr;
using graph::ElementOf;
using graph::Sequence;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using graph::SizesOf;
using mlir::Value;
using mlir::ValueRange;
using Values = graph::Builder::Values;

class PaddedOp {
 public:
  PaddedOp(PaddedBuilder& builder, mlir::Operation* op, Values operands)
      : builder_(builder),
        op_(op),
        operands_(std::move(operands)),
        sizes_(SizesOf(op->getResult(0))),
        bounds_(BoundsOf(sizes_)) {}

  Values Build() {
    if (graph::Product(bounds_) == 0) return Zeros();
    return llvm::TypeSwitch<mlir::Operation*, Values>(op_)
        // No real element of these depends on padding. That of a scan follows all real elements.
        .Case<graph::Elementwise, graph::IotaOp, graph::BroadcastOp, graph::TransposeOp,
              graph::BarrierOp, graph::ScanOp, graph::FftOp>([&](auto) { return Clone(bounds_); })
        .Case<graph::ConstantOp, graph::SizeOp, graph::ReshapeOp, graph::SliceOp, graph::PadOp,
              graph::ConcatOp, graph::GatherOp, graph::ScatterOp, graph::SortOp, graph::ReduceOp,
              graph::ReduceWindowOp, graph::DotOp, graph::ConvOp>(
            [&](auto typed) { return Build(typed); })
        .Default([&](auto) {
          EmitUnsupported(op_->getLoc()) << "this operator on a size that depends on data: use the "
                                            "cpu or the cuda target";
          builder_.MarkFailed();
          return Zeros();
        });
  }

 private:
  Values Zeros() {
    return llvm::map_to_vector<2>(op_->getResults(), [&](Value result) {
      return builder_.Splat(0, ElementOf(result), bounds_);
    });
  }

  // The same op on `operands_`. Its results have `shape`, unless the operands decide otherwise.
  Values Clone(ShapeRef shape) {
    mlir::Operation* clone = builder_.op_builder().clone(*op_);
    clone->setOperands(operands_);
    auto resize = [&](SizesRef sizes) {
      for (Value result : clone->getResults())
        result.setType(graph::WithSizes(graph::TypeOf(result), sizes));
    };
    resize(shape);
    const mlir::FailureOr<Sizes> inferred = mlir::cast<graph::Primitive>(clone).inferShape();
    if (failed(inferred)) builder_.MarkFailed();
    if (succeeded(inferred)) resize(*inferred);
    return clone->getResults();
  }

  SizesRef RealSizes(size_t operand) const { return SizesOf(op_->getOperand(operand)); }

  // Fills the padding of an operand's `dims` with `filler`, or with zeros.
  void Mask(size_t operand, ShapeRef dims, Value filler = nullptr) {
    Value& padded = operands_[operand];
    padded = builder_.Masked(padded, RealSizes(operand), dims,
                             filler ? filler : builder_.Splat(0, ElementOf(padded)));
  }

  Values Build(graph::ConstantOp constant) {
    const auto splat = mlir::cast<mlir::SplatElementsAttr>(constant.getValue());
    return {builder_.Constant(mlir::DenseElementsAttr::get(
        graph::TensorOf(bounds_, ElementOf(constant)), splat.getSplatValue<mlir::Attribute>()))};
  }

  Values Build(graph::SizeOp size) { return {builder_.Scalar(size.getSize())}; }

  Values Build(graph::ReshapeOp) {
    return {builder_.Rearranged(operands_[0], RealSizes(0), sizes_, bounds_)};
  }

  Values Build(graph::SliceOp slice) {
    Value part = operands_[0];
    for (auto [dim, start, stride] : llvm::enumerate(slice.getStarts(), slice.getStrides()))
      part = builder_.Strided(part, dim, start, stride, bounds_[dim]);
    return {part};
  }

  Values Build(graph::PadOp pad) {
    Value result = operands_[0];
    const Value filler = operands_[1];
    for (auto [dim, size, low, high] : llvm::enumerate(RealSizes(0), pad.getLow(), pad.getHigh())) {
      if (low == 0 && high == 0) continue;
      result = builder_.Strided(result, dim, -low, 1, bounds_[dim]);
      const Expr place = builder_.Places(ShapeOf(result), dim) - builder_.Scalar(low);
      result = builder_.Select((place >= 0) & (place < builder_.Scalar(size)), result, filler);
    }
    return {result};
  }

  // Each input is written over the padding of the one before it.
  Values Build(graph::ConcatOp concat) {
    const int64_t dim = concat.getDim();
    Value joined = builder_.Concat(operands_, dim);
    Size offset = 0;
    int64_t padded_offset = 0;
    for (auto [number, input] : llvm::enumerate(operands_)) {
      Values starts(bounds_.size());
      starts[dim] = builder_.Scalar(offset);
      if (offset != padded_offset) joined = builder_.DynamicUpdate(joined, input, starts);
      offset += RealSizes(number)[dim];
      padded_offset += ShapeOf(input)[dim];
    }
    return {joined};
  }

  // The shape that the first operand of a gather or a scatter needs, so that a padded window fits
  // wherever the real one does. `places` are the real sizes of the indices.
  Shape RoomForWindows(auto op, SizesRef places) const {
    Shape shape(ShapeOf(operands_[0]));
    for (auto [dim, size] : llvm::enumerate(graph::WindowSizes(op.getWindow(), places))) {
      const bool may_overhang = size.is_open() && llvm::is_contained(op.getIndexed(), dim);
      shape[dim] = may_overhang ? shape[dim] + size.most() : std::max(shape[dim], size.most());
    }
    return shape;
  }

  // The last start at which the real window fits.
  Expr LastStart(auto op, SizesRef places, int64_t dim) {
    return builder_.Scalar(RealSizes(0)[dim] - graph::WindowSizes(op.getWindow(), places)[dim]);
  }

  Values Build(graph::GatherOp gather) {
    operands_[0] = builder_.Resized(operands_[0], RoomForWindows(gather, sizes_));
    for (auto [start, dim] : llvm::zip(llvm::drop_begin(operands_), gather.getIndexed()))
      start = Min(Expr{&builder_, start}.To(DType::kI64), LastStart(gather, sizes_, dim));
    return Clone(bounds_);
  }

  // An update that is padding, or does not fit, gets a start at which no window fits.
  Values Build(graph::ScatterOp scatter) {
    const size_t inputs = scatter.getInputs().size();
    const SizesRef places = RealSizes(inputs);
    if (graph::CountOf(operands_[inputs]) == 0) return ValueRange(operands_).take_front(inputs);
    const Shape room = RoomForWindows(scatter, places);
    for (size_t i = 0; i < inputs; ++i) operands_[i] = builder_.Resized(operands_[i], room);
    const Expr is_real = builder_.IsReal(operands_[inputs], places, Sequence(0, places.size()));
    for (auto [start, dim] :
         llvm::zip(llvm::drop_begin(operands_, 2 * inputs), scatter.getIndexed())) {
      const Expr index = Expr{&builder_, start}.To(DType::kI64);
      start = Select(is_real & (index <= LastStart(scatter, places, dim)), index, -1);
    }
    return Clone(room);
  }

  // A further key says whether an element is real, and puts the padding last.
  Values Build(graph::SortOp sort) {
    const int64_t dim = sort.getDim();
    const int64_t count = std::min(bounds_[dim], ShapeOf(operands_[0])[dim]);
    if (RealSizes(0)[dim].is_fixed()) {
      Shape shape = bounds_;
      shape[dim] = count;
      return Clone(shape);
    }
    operands_.push_back(builder_.IsReal(operands_[0], RealSizes(0), dim));
    return {builder_.Sort(operands_, dim, count, [&](ValueRange first, ValueRange second) {
      mlir::Block& comparator = sort.getComparator().front();
      mlir::IRMapping mapping;
      mapping.map(comparator.getArguments().take_front(first.size() - 1), first.drop_back());
      mapping.map(comparator.getArguments().take_back(second.size() - 1), second.drop_back());
      for (mlir::Operation& op : comparator.without_terminator())
        builder_.op_builder().clone(op, mapping);
      const Expr precedes{&builder_, mapping.lookup(comparator.back().getOperand(0))};
      return Values{precedes.With(first.back()) & (precedes | ~precedes.With(second.back()))};
    })};
  }

  // The initial values are the combiner's identity.
  Values Reduction(ShapeRef dims) {
    const size_t inputs = op_->getNumResults();
    for (size_t i = 0; i < inputs; ++i) Mask(i, dims, operands_[inputs + i]);
    return Clone(bounds_);
  }
  Values Build(graph::ReduceOp reduce) { return Reduction(reduce.getDims()); }
  Values Build(graph::ReduceWindowOp) { return Reduction(Sequence(0, bounds_.size())); }

  // Both operands are masked, since zero times NaN is not zero.
  Values Build(graph::DotOp dot) {
    Mask(0, dot.getLhsContracting());
    Mask(1, dot.getRhsContracting());
    return Clone(bounds_);
  }

  Values Build(graph::ConvOp) {
    Mask(0, Sequence(1, bounds_.size()));
    Mask(1, Sequence(1, bounds_.size()));
    return Clone(bounds_);
  }

  PaddedBuilder& builder_;
  mlir::Operation* op_;
  Values operands_;
  const SizesRef sizes_;  // Of the results.
  const Shape bounds_;
};

}  // namespace

Values BuildPadded(PaddedBuilder& builder, mlir::Operation* op, Values operands) {
  return PaddedOp(builder, op, std::move(operands)).Build();
}

}  // namespace modelc
