// Builds graph ops, deriving their result types, for importers, passes and tests.
//
// Every op is verified as it is made. After the first error, which is emitted as a diagnostic, ok()
// is false and results are placeholders of arbitrary shape. Callers may therefore chain calls
// freely, but must check ok() before they index into a result's shape.
//
// Where operands must agree in size and their open sizes differ, the builder takes them to be
// equal, and has the run check that. It does not take an open size to be a 1 that is broadcast,
// unless it is never more.

#ifndef MODELC_DIALECTS_GRAPH_BUILDER_H_
#define MODELC_DIALECTS_GRAPH_BUILDER_H_

#include <utility>

#include "dialects/graph/ops.h"

namespace modelc::graph {

// How a window slides, with one entry for each dimension that it slides along.
struct Sliding {
  Shape strides, dilations, low, high;
};

struct DotDims {
  Shape lhs_batch, rhs_batch, lhs_contracting, rhs_contracting;
};

// The arithmetic of a dot or a convolution.
struct Summing {
  bool highest = false;  // No target's precision may round the operands.
  bool widens =
      false;  // The result of f16 or bf16 operands stays f32, and that of integers is i32.
};

class Builder {
 public:
  using Value = mlir::Value;
  using Values = llvm::SmallVector<Value, 2>;
  // Takes the accumulators and the elements, and returns the new accumulators.
  using Combine = llvm::function_ref<Values(mlir::ValueRange, mlir::ValueRange)>;

  // Takes a region's arguments, and returns what it yields.
  using Body = llvm::function_ref<Values(mlir::ValueRange)>;

  Builder(mlir::OpBuilder& builder, mlir::Location location)
      : builder_(builder), location_(location) {}

  bool ok() const { return ok_; }
  // Emits the first error only.
  void Fail(const llvm::Twine& message);
  // For an error that has been emitted already.
  void MarkFailed() { ok_ = false; }

  mlir::OpBuilder& op_builder() { return builder_; }
  mlir::Location location() const { return location_; }
  void set_location(mlir::Location location) { location_ = location; }

  Value Constant(mlir::ElementsAttr value);
  // A constant with `value` everywhere. Integer types saturate, so ±infinity gives their limits.
  Value Splat(double value, mlir::Type element, SizesRef shape = {});
  Value SplatLike(double value, Value like) { return Splat(value, ElementOf(like), SizesOf(like)); }
  // Integers wrap. Doubles cannot hold all of them.
  Value IntegerLike(uint64_t bits, Value like);
  // The value that the binary op leaves any other unchanged with, if it has one.
  Value Identity(Opcode opcode, mlir::Type element);
  Value Iota(mlir::Type element, SizesRef shape, int64_t dim);
  Value Seed();

  // An i64 scalar.
  Value SizeValue(Size size);
  // A computed symbol like `like`, which takes the value of an integer scalar.
  Size DefineSize(Value scalar, const Symbol& like);
  // The run fails unless the size is 0 or more. If it never is, the builder fails now.
  void Require(Size size, const llvm::Twine& message);
  void RequireEqual(Size a, Size b, const llvm::Twine& message);
  // The input, with `sizes` in place of open sizes that are written otherwise. The run checks that
  // they are equal. If they cannot be, it stays as it is, and the op that takes it will object.
  Value Fit(Value input, SizesRef sizes);

  template <typename Op>
  Value Unary(Value input) {
    return Make<Op>(input.getType(), input);
  }

  // Binary ops, Compare and Select broadcast their operands as NumPy does.
  template <typename Op>
  Value Binary(Value lhs, Value rhs) {
    const Values operands = BroadcastTogether({lhs, rhs});
    return Make<Op>(operands[0].getType(), operands[0], operands[1]);
  }
  template <typename Op>
  Value Binary(Value lhs, double rhs) {
    return Binary<Op>(lhs, SplatLike(rhs, lhs));
  }
  template <typename Op>
  Value Binary(double lhs, Value rhs) {
    return Binary<Op>(SplatLike(lhs, rhs), rhs);
  }
  Value Add(auto lhs, auto rhs) { return Binary<AddOp>(lhs, rhs); }
  Value Sub(auto lhs, auto rhs) { return Binary<SubOp>(lhs, rhs); }
  Value Mul(auto lhs, auto rhs) { return Binary<MulOp>(lhs, rhs); }
  Value Div(auto lhs, auto rhs) { return Binary<DivOp>(lhs, rhs); }
  Value Max(auto lhs, auto rhs) { return Binary<MaxOp>(lhs, rhs); }
  Value Min(auto lhs, auto rhs) { return Binary<MinOp>(lhs, rhs); }
  Value And(Value lhs, Value rhs) { return Binary<AndOp>(lhs, rhs); }
  Value Or(Value lhs, Value rhs) { return Binary<OrOp>(lhs, rhs); }
  Value Compare(Predicate predicate, Value lhs, Value rhs);
  Value Compare(Predicate predicate, Value lhs, double rhs) {
    return Compare(predicate, lhs, SplatLike(rhs, lhs));
  }
  Value Select(Value condition, Value on_true, Value on_false);
  Value Convert(Value input, mlir::Type element);
  Value Bitcast(Value input, mlir::Type element);
  // Converts f16 and bf16 to f32, for sums that would otherwise round at every step.
  Value Widen(Value input);

  Value Broadcast(Value input, SizesRef shape, ShapeRef dims);
  // Aligns the last dimensions.
  Value BroadcastTo(Value input, SizesRef shape);
  Values BroadcastTogether(mlir::ValueRange inputs);
  // The shape that NumPy would broadcast both to.
  Sizes CommonShape(SizesRef lhs, SizesRef rhs);
  Value Reshape(Value input, SizesRef shape);
  Value Transpose(Value input, ShapeRef permutation);
  Value Slice(Value input, SizesRef starts, SizesRef sizes, ShapeRef strides);
  Value SliceDim(Value input, int64_t dim, Size start, Size size, int64_t stride = 1);
  Value Reverse(Value input, ShapeRef dims);
  // Negative amounts remove elements.
  Value Pad(Value input, Value value, SizesRef low, SizesRef high);
  Value Concat(mlir::ValueRange inputs, int64_t dim);
  Value Gather(Value input, mlir::ValueRange indices, ShapeRef indexed, ShapeRef window);

  Values Scatter(mlir::ValueRange inputs, mlir::ValueRange updates, mlir::ValueRange indices,
                 ShapeRef indexed, ShapeRef window, Combine combine);
  // A window at scalar starts, which are clamped so that it fits. A null start is 0.
  Value DynamicSlice(Value input, llvm::ArrayRef<Value> starts, SizesRef sizes);
  Value DynamicUpdate(Value input, Value update, llvm::ArrayRef<Value> starts);
  Value Sort(mlir::ValueRange keys, int64_t dim, Size count, Combine precedes);

  // Op is a binary op with an identity. `dims` may be in any order.
  template <typename Op>
  Value Reduce(Value input, ShapeRef dims) {
    return Reduce(input, Identity(Op::getOpcode(), ElementOf(input)), dims, Applying<Op>())[0];
  }
  Values Reduce(mlir::ValueRange inputs, mlir::ValueRange inits, ShapeRef dims, Combine combine);
  template <typename Op>
  Value ReduceWindow(Value input, ShapeRef window, const Sliding& sliding) {
    return ReduceWindow(input, Identity(Op::getOpcode(), ElementOf(input)), window, sliding,
                        Applying<Op>())[0];
  }
  Values ReduceWindow(mlir::ValueRange inputs, mlir::ValueRange inits, ShapeRef window,
                      const Sliding& sliding, Combine combine);

  Values Scan(mlir::ValueRange inputs, mlir::ValueRange inits, int64_t dim, Combine combine);

  Value Dot(Value lhs, Value rhs, const DotDims& dims, Summing summing = {});
  Value Conv(Value input, Value kernel, const Sliding& sliding, int64_t groups = 1,
             Summing summing = {});
  void Assert(Value condition, const llvm::Twine& message);

  int64_t device_count() const { return DeviceCountOf(builder_.getBlock()->getParentOp()); }
  Value DeviceId();
  // The entry of a list with one for each device, as an i64.
  Value OfThisDevice(ShapeRef entries);
  // A start and its finish, unless there is nothing to exchange.
  Value Collective(CollectiveKind kind, Value input, const DeviceGroups& groups);

  Values While(mlir::ValueRange initial, Body condition, Body body) {
    return While(initial, initial.getTypes(), condition, body);
  }
  // The state has a fresh symbol wherever its size may change.
  Values While(mlir::ValueRange initial, mlir::TypeRange state, Body condition, Body body);
  // Where the branches' sizes differ, a result gets a fresh symbol.
  Values Case(Value index, size_t branches, llvm::function_ref<Values(size_t)> branch);

 private:
  template <typename Op, typename... Arguments>
  Value Make(Arguments&&... arguments) {
    return Finish(Op::create(builder_, location_, std::forward<Arguments>(arguments)...))[0];
  }

  template <typename Op>
  auto Applying() {
    return [this](mlir::ValueRange sums, mlir::ValueRange elements) {
      return Values{Binary<Op>(sums[0], elements[0])};
    };
  }

  // Gives a new op's results their shape, verifies it, and removes it again if it folds away.
  Values Finish(mlir::Operation* op);
  // The same for an op whose region takes an element of each of `inputs`, twice.
  Values FinishWithRegion(mlir::Operation* op, mlir::ValueRange inputs, Combine combine);
  // Fits them to one shape, except along `free_dim`.
  Values FitTogether(mlir::ValueRange inputs, int64_t free_dim = kNoDim);
  mlir::Operation* Function();
  mlir::Type SumType(Value operand, Summing summing);
  mlir::RankedTensorType Type(SizesRef shape, mlir::Type element);
  void Fill(mlir::Region& region, mlir::TypeRange arguments, Body body);
  Values VerifyRegions(mlir::Operation* op);

  mlir::OpBuilder& builder_;
  mlir::Location location_;
  bool ok_ = true;
};

}  // namespace modelc::graph

#endif  // MODELC_DIALECTS_GRAPH_BUILDER_H_
