// graph-narrow-integers: finds the 8-bit operands of i32 contractions, and multiplies them as such.
//
// Each operand is taken apart into 8-bit elements and a zero point that is the same all along the
// depth K. The zero points then leave the sum, and what they add becomes an epilogue:
//
//   Σ (a - za)·(b - zb)  =  Σ a·b  -  za·Σ b  -  zb·(Σ a - K·za)
//
// This is exact, as i32 wraps. It also changes an operand's signedness: i8 x is u8 (x + 128) with a
// zero point that is 128 higher. A convolution's padding stands for 0, so `a` is padded with za.
//
// If the target has no such products, constants are still stored in 8 bits. No pass that folds
// constants may follow this one.

#include <numeric>

#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrites.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::ElementOf;
using graph::Join;
using graph::RankOf;
using graph::Sequence;
using graph::Shape;
using graph::ShapeRef;
using graph::SizesOf;
using mlir::Value;

// An i32 tensor, as convert(elements) - zero.
struct Quantised {
  Value elements;
  Value zero;             // Of the same shape. Null for 0.
  bool zero_fits = true;  // Whether it is sure to be a value of the elements' type.
};

std::optional<HostTensor> TensorOf(Value value) {
  auto constant = value.getDefiningOp<graph::ConstantOp>();
  return constant && !graph::IsOpen(value) ? ToTensor(constant.getValue()) : std::nullopt;
}

Value ConstantOf(Builder& builder, const HostTensor& tensor) {
  return builder.Constant(ToAttribute(builder.op_builder().getContext(), tensor));
}

// Calls `reduce` with the elements along `depth`, for each position of the other dimensions.
template <typename T>
HostTensor ReduceOnHost(const HostTensor& tensor, ShapeRef depth, auto reduce) {
  const ShapeRef shape = tensor.shape();
  const Shape others = graph::OtherDims(std::ssize(shape), depth), order = Join(others, depth);
  const HostTensor rows =
      tensor.Strided(graph::Pick(shape, order), graph::Pick(graph::RowMajorStrides(shape), order));
  const HostTensor results =
      HostTensor::Zeros({DType::kI32, ShapeRef(graph::Pick(shape, others)).vec()});
  const int64_t length = rows.count() / results.count();
  for (auto [row, result] : llvm::enumerate(results.elements<int32_t>())) {
    result = reduce(rows.elements<T>().subspan(row * length, length));
  }
  return results;
}

// Elements from -128 to 127 stay as they are. Otherwise each channel may have its own range.
std::optional<Quantised> MatchConstant(Builder& builder, const HostTensor& tensor, ShapeRef depth) {
  bool fits = true, is_shifted = false;
  const HostTensor zero = ReduceOnHost<int32_t>(tensor, depth, [&](std::span<int32_t> channel) {
    const auto [least, most] = std::ranges::minmax(channel);
    if (least >= INT8_MIN && most <= INT8_MAX) return 0;
    is_shifted = true;
    fits &= int64_t{most} - least <= UINT8_MAX;
    return static_cast<int32_t>(int64_t{INT8_MIN} - least);
  });
  if (!fits) return std::nullopt;
  const HostTensor elements = interpreter::Convert(tensor, DType::kI8);
  if (!is_shifted) return Quantised{ConstantOf(builder, elements)};
  const Shape others = graph::OtherDims(std::ssize(tensor.shape()), depth);
  auto spread = [&](const HostTensor& values) {
    return builder.Broadcast(ConstantOf(builder, values), tensor.shape(), others);
  };
  const Value shifted =
      builder.Add(ConstantOf(builder, elements), spread(interpreter::Convert(zero, DType::kI8)));
  return Quantised{ConstantOf(builder, ComputeConstant(shifted.getDefiningOp())[0]), spread(zero),
                   false};
}

// Which dimensions of a move's input become `dims` of its result. It may name more than those.
Shape DimsBefore(mlir::Operation* move, ShapeRef dims) {
  if (auto transpose = mlir::dyn_cast<graph::TransposeOp>(move)) {
    return graph::Pick(transpose.getPermutation(), dims);
  }
  Shape before = Sequence(0, RankOf(move->getOperand(0)));
  if (auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(move)) {
    llvm::erase_if(
        before, [&](int64_t dim) { return !llvm::is_contained(dims, broadcast.getDims()[dim]); });
  }
  return mlir::isa<graph::SliceOp>(move) ? Shape(dims) : before;
}

bool IsPlainMove(mlir::Operation* op) {
  return mlir::isa_and_present<graph::TransposeOp, graph::ReshapeOp, graph::BroadcastOp,
                               graph::SliceOp>(op);
}

bool IsAlikeAlong(Value value, ShapeRef dims) {
  if (SplatOf(value) || graph::Product(graph::Pick(SizesOf(value), dims)) == 1) return true;
  mlir::Operation* op = value.getDefiningOp();
  return IsPlainMove(op) && IsAlikeAlong(op->getOperand(0), DimsBefore(op, dims));
}

// The elements at position 0 of `dims`, along which the value is alike. An open dimension may have
// no such position to slice, so this then goes back to what the value was made of.
Value FirstAlong(Builder& builder, Value value, ShapeRef dims) {
  const int64_t rank = RankOf(value);
  Sizes sizes(SizesOf(value));
  for (const int64_t dim : dims) sizes[dim] = 1;
  if (!SizesRef(graph::Pick(SizesOf(value), dims)).is_open())
    return builder.Slice(value, Sizes(rank, 0), sizes, Shape(rank, 1));
  if (const std::optional<HostTensor> splat = SplatOf(value))
    return builder.BroadcastTo(ConstantOf(builder, *splat), sizes);
  mlir::Operation* op = value.getDefiningOp();
  if (auto sum = mlir::dyn_cast<graph::AddOp>(op)) {
    const Value first = FirstAlong(builder, sum.getLhs(), dims);
    return builder.Add(first, FirstAlong(builder, sum.getRhs(), dims));
  }
  const Value input = FirstAlong(builder, op->getOperand(0), DimsBefore(op, dims));
  if (auto transpose = mlir::dyn_cast<graph::TransposeOp>(op))
    return builder.Transpose(input, transpose.getPermutation());
  if (auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(op))
    return builder.Broadcast(input, sizes, broadcast.getDims());
  if (auto slice = mlir::dyn_cast<graph::SliceOp>(op)) {
    Sizes starts(slice.getStarts());
    for (const int64_t dim : dims) starts[dim] = 0;
    return builder.Slice(input, starts, sizes, slice.getStrides());
  }
  return builder.BroadcastTo(builder.Reshape(input, {}), sizes);
}

bool Fits(Value zero, mlir::Type element) {
  if (const std::optional<HostTensor> splat = SplatOf(zero)) {
    return interpreter::Convert(*splat, DTypeOf(element)).IntegerAt(0) == splat->IntegerAt(0);
  }
  mlir::Operation* op = zero.getDefiningOp();
  if (IsPlainMove(op)) return Fits(op->getOperand(0), element);
  return mlir::isa_and_present<graph::ConvertOp>(op) && ElementOf(op->getOperand(0)) == element;
}

// The zero point must be alike along `depth`.
std::optional<Quantised> Match(Builder& builder, Value value, ShapeRef depth) {
  if (const std::optional<HostTensor> tensor = TensorOf(value))
    return MatchConstant(builder, *tensor, depth);
  mlir::Operation* op = value.getDefiningOp();
  if (auto convert = mlir::dyn_cast_if_present<graph::ConvertOp>(op)) {
    if (ElementOf(convert.getInput()).isInteger(8)) return Quantised{convert.getInput()};
  }
  if (auto sub = mlir::dyn_cast_if_present<graph::SubOp>(op);
      sub && IsAlikeAlong(sub.getRhs(), depth)) {
    const std::optional<Quantised> inner = Match(builder, sub.getLhs(), depth);
    if (!inner) return std::nullopt;
    if (inner->zero)
      return Quantised{inner->elements, builder.Add(inner->zero, sub.getRhs()), false};
    return Quantised{inner->elements, sub.getRhs(), Fits(sub.getRhs(), ElementOf(inner->elements))};
  }
  if (!IsPlainMove(op)) return std::nullopt;
  std::optional<Quantised> inner = Match(builder, op->getOperand(0), DimsBefore(op, depth));
  auto move = [&](Value& input) {
    mlir::Operation* copy = builder.op_builder().clone(*op);
    copy->setOperand(0, input);
    copy->getResult(0).setType(graph::TypeOf(value).clone(ElementOf(input)));
    input = copy->getResult(0);
  };
  if (inner) move(inner->elements);
  if (inner && inner->zero) move(inner->zero);
  return inner;
}

// One operand of a contraction.
struct Side {
  mlir::OpOperand* operand;
  Shape depth;      // The dimensions that are summed, or that an image's zero point ignores.
  Shape in_result;  // Where each of the others is in the result.
  int64_t stepped;  // The one along which the target takes several elements at a time.
  Size lines;       // How many rows or columns it gives the result.
  Quantised value;
};

class Narrower {
 public:
  explicit Narrower(mlir::Operation* op)
      : op_(op), conv_(mlir::dyn_cast<graph::ConvOp>(op)), ops_(op), builder_(ops_, op->getLoc()) {
    if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
      a_ = DotSide(0, dot.getLhsBatch(), dot.getLhsContracting(), 0);
      b_ = DotSide(1, dot.getRhsBatch(), dot.getRhsContracting(), std::ssize(dot.getLhsFree()));
    } else {
      const int64_t rank = RankOf(conv_);
      a_ = {&op->getOpOperand(0), Sequence(0, rank), {}, 1};
      b_ = {&op->getOpOperand(1), Sequence(1, rank), {1}, 1};
    }
  }

  void Run(const PartnerOfI8& partner_of_i8) {
    for (Side* side : {&a_, &b_}) {
      const std::optional<Quantised> value = Match(builder_, side->operand->get(), side->depth);
      if (!value) return;
      side->value = *value;
    }
    if (!conv_ && SuitsColumns(a_) > SuitsColumns(b_)) std::swap(a_, b_);
    const bool can_multiply = conv_ ? !IsDepthwise(conv_) && !graph::IsOpen(conv_.getKernel()) &&
                                          (!HasPadding() || a_.value.zero_fits)
                                    : SuitsColumns(b_) > 0;
    if (partner_of_i8 && can_multiply)
      return Multiply(partner_of_i8(op_->getContext(), IsSmall(b_)));
    for (const Side* side : {&a_, &b_}) StoreNarrow(*side);
  }

 private:
  Side DotSide(unsigned operand, ShapeRef batch, ShapeRef depth, int64_t earlier_free) const {
    Side side{&op_->getOpOperand(operand),
              Shape(depth),
              {},
              depth.empty() ? graph::kNoDim : depth.back(),
              1};
    const SizesRef shape = SizesOf(side.operand->get());
    int64_t next_free = std::ssize(batch) + earlier_free;
    for (const int64_t dim : graph::OtherDims(std::ssize(shape), depth)) {
      const auto* found = llvm::find(batch, dim);
      side.in_result.push_back(found == batch.end() ? next_free++ : found - batch.begin());
      if (found == batch.end()) side.lines *= shape[dim];
    }
    return side;
  }

  static bool IsConstant(const Side& side) {
    return side.value.elements.getDefiningOp<graph::ConstantOp>() &&
           !graph::IsOpen(side.value.elements);
  }
  static bool IsSmall(const Side& side) {
    const std::optional<HostTensor> tensor = TensorOf(side.value.elements);
    return tensor && tensor->dtype() == DType::kI8 &&
           llvm::all_of(tensor->elements<int8_t>(), [](int8_t w) { return std::abs(w) <= 64; });
  }
  // Weights are packed for free.
  static int SuitsColumns(const Side& side) {
    return side.lines == 1 || side.depth.empty() ? 0 : 1 + IsConstant(side);
  }

  bool HasPadding() {
    return llvm::any_of(Join(conv_.getLow(), conv_.getHigh()),
                        [](int64_t amount) { return amount != 0; });
  }

  void StoreNarrow(const Side& side) {
    constexpr int64_t kWorthConverting = 1024;
    const auto [elements, zero, fits] = side.value;
    if (!IsConstant(side) || SplatOf(elements) || graph::CountOf(elements) < kWorthConverting)
      return;
    const Value wide = builder_.Convert(elements, ops_.getI32Type());
    side.operand->set(zero ? builder_.Sub(wide, zero) : wide);
  }

  void Multiply(mlir::Type partner) {
    const bool has_weights = IsConstant(b_);
    ChangeType(a_.value, partner);
    ChangeType(b_.value, ops_.getI8Type());
    const Value za = ZeroOf(a_), zb = ZeroOf(b_);
    if (conv_) Slide(za, za || zb);

    const int64_t step = 4 / graph::ElementBytes(partner);
    Value lhs = InWholeSteps(a_, step, conv_ ? conv_.getGroups() : 1),
          rhs = InWholeSteps(b_, step, 1);
    if (has_weights) rhs = ConstantOf(builder_, ComputeConstant(rhs.getDefiningOp())[0]);
    if (a_.operand->getOperandNumber() == 1) std::swap(lhs, rhs);

    // These come first, or the epilogue would join their reductions and not the contraction.
    llvm::SmallVector<Value> corrections;
    if (za) corrections.push_back(builder_.Mul(Spread(za, a_), Sums(b_)));
    if (zb) {
      Value sums = conv_ ? WindowSums() : Sums(a_);
      if (za) {
        const Size depth = graph::Product(graph::Pick(SizesOf(b_.value.elements), b_.depth));
        const Value terms = depth.is_fixed() ? builder_.IntegerLike(depth.fixed(), za)
                                             : SizeAs(builder_, depth, ElementOf(za));
        sums = builder_.Sub(sums, Spread(builder_.Mul(za, terms), a_));
      }
      corrections.push_back(builder_.Mul(Spread(zb, b_), sums));
    }
    Value result = Contract(lhs, rhs);
    for (const Value correction : corrections) result = builder_.Sub(result, correction);
    op_->getResult(0).replaceAllUsesWith(result);
  }

  void ChangeType(Quantised& value, mlir::Type element) {
    const mlir::Type from = ElementOf(value.elements);
    if (from == element) return;
    value.elements = builder_.Convert(value.elements, element);
    if (!element.isInteger(8)) return;
    value.elements =
        builder_.Binary<graph::XorOp>(value.elements, builder_.IntegerLike(0x80, value.elements));
    const Value shift = builder_.Splat(from.isUnsignedInteger() ? -128 : 128, ops_.getI32Type(),
                                       SizesOf(value.elements));
    value.zero = value.zero ? builder_.Add(value.zero, shift) : shift;
  }

  // Without the depth. Null if it is 0.
  Value ZeroOf(const Side& side) {
    if (!side.value.zero) return nullptr;
    const Value first = FirstAlong(builder_, side.value.zero, side.depth);
    return builder_.Reshape(
        first, graph::Pick(SizesOf(first), graph::OtherDims(RankOf(first), side.depth)));
  }

  Value Spread(Value value, const Side& side) {
    return builder_.Broadcast(value, SizesOf(op_->getResult(0)), side.in_result);
  }

  Value Sums(const Side& side) {
    if (IsConstant(side) && DTypeOf(side.value.elements) == DType::kI8) {
      auto add = [](std::span<int8_t> line) {
        return static_cast<int32_t>(std::accumulate(line.begin(), line.end(), int64_t{0}));
      };
      return Spread(ConstantOf(builder_, ReduceOnHost<int8_t>(*TensorOf(side.value.elements),
                                                              side.depth, add)),
                    side);
    }
    const Value wide = builder_.Convert(side.value.elements, ops_.getI32Type());
    return Spread(builder_.Reduce<graph::AddOp>(wide, side.depth), side);
  }

  // Decides how the window slides, and pads the image beforehand if zero points call for that.
  void Slide(Value zero, bool pads) {
    sliding_ = {Shape(conv_.getStrides()), Shape(conv_.getDilations()), Shape(conv_.getLow()),
                Shape(conv_.getHigh())};
    if (!pads || !HasPadding()) return;
    Value& image = a_.value.elements;
    const Shape none(sliding_.low.size(), 0);
    image = builder_.Pad(
        image,
        zero ? builder_.Convert(zero, ElementOf(image)) : builder_.Splat(0, ElementOf(image)),
        Join(0, 0, std::exchange(sliding_.low, none)),
        Join(0, 0, std::exchange(sliding_.high, none)));
  }

  // What each result's window covers of its group's channels.
  Value WindowSums() {
    const Value image = builder_.Convert(a_.value.elements, ops_.getI32Type());
    const SizesRef shape = SizesOf(image), result = SizesOf(conv_);
    const int64_t groups = conv_.getGroups();
    const Value grouped =
        builder_.Reshape(image, Join(shape[0], groups, shape[1] / groups, shape.drop_front(2)));
    const Value sums = builder_.ReduceWindow<graph::AddOp>(
        builder_.Reduce<graph::AddOp>(grouped, 2),
        Join(1, 1, SizesOf(conv_.getKernel()).drop_front(2).fixed()),
        {Join(1, 1, sliding_.strides), Join(1, 1, sliding_.dilations), Join(0, 0, sliding_.low),
         Join(0, 0, sliding_.high)});
    const Sizes split = Join(shape[0], groups, result[1] / groups, result.drop_front(2));
    return builder_.Reshape(builder_.Broadcast(sums, split, graph::OtherDims(std::ssize(split), 2)),
                            result);
  }

  // Pads each of the `groups` along the stepped dimension with zeros, which add nothing.
  Value InWholeSteps(const Side& side, int64_t step, int64_t groups) {
    const Value elements = side.value.elements;
    Sizes shape(SizesOf(elements));
    const int64_t dim = side.stepped;
    const Size size = shape[dim] / groups, whole = RoundUp(size, step);
    if (size == whole) return elements;
    const Sizes split =
        Join(SizesRef(shape).take_front(dim), groups, size, SizesRef(shape).drop_front(dim + 1));
    Sizes high(split.size(), 0);
    high[dim + 1] = whole - size;
    shape[dim] = groups * whole;
    return builder_.Reshape(
        builder_.Pad(builder_.Reshape(elements, split), builder_.Splat(0, ElementOf(elements)),
                     Sizes(split.size(), 0), high),
        shape);
  }

  Value Contract(Value lhs, Value rhs) {
    if (conv_) return builder_.Conv(lhs, rhs, sliding_, conv_.getGroups(), {.widens = true});
    auto dot = mlir::cast<graph::DotOp>(op_);
    return builder_.Dot(lhs, rhs,
                        {Shape(dot.getLhsBatch()), Shape(dot.getRhsBatch()),
                         Shape(dot.getLhsContracting()), Shape(dot.getRhsContracting())},
                        {.widens = true});
  }

  mlir::Operation* op_;
  graph::ConvOp conv_;  // Null for a dot.
  mlir::OpBuilder ops_;
  Builder builder_;
  Side a_, b_;  // The second becomes i8.
  graph::Sliding sliding_;
};

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const PartnerOfI8& partner) {
  llvm::SmallVector<mlir::Operation*> contractions;
  function.walk([&](mlir::Operation* op) {
    if (mlir::isa<graph::DotOp, graph::ConvOp>(op) &&
        ElementOf(op->getOperand(0)).isSignlessInteger(32)) {
      contractions.push_back(op);
    }
  });
  for (mlir::Operation* op : contractions) Narrower(op).Run(partner);
  EraseDeadOps(function.front());
  return mlir::success();
}

}  // namespace

Pass NarrowIntegers(PartnerOfI8 partner) {
  return {"graph-narrow-integers", "Multiplies and stores 8-bit integers as such",
          [partner = std::move(partner)](mlir::func::FuncOp function) {
            return RunOn(function, partner);
          }};
}

}  // namespace modelc
