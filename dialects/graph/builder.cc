#include "dialects/graph/builder.h"

#include <cmath>

#include "dialects/graph/symbols.h"
#include "llvm/ADT/APSInt.h"
#include "mlir/IR/PatternMatch.h"

namespace modelc::graph {

using mlir::Value;
using mlir::ValueRange;

namespace {

// Of two sizes that are taken to be equal, the one that says more: a fixed one, or else one that
// the inputs decide. The choice does not depend on their order.
Size Plainer(Size a, Size b) {
  if (a == b || a.is_fixed() || b.is_fixed()) return a.is_fixed() ? a : b;
  auto rank = [](Size size) {
    Sizes symbols;
    size.AddSymbolsTo(symbols);
    int64_t latest = 0;
    for (const Size symbol : symbols) latest = std::max(latest, symbol.AsSymbol()->number);
    const std::string text = size.ToString();
    return std::tuple(latest, text.size(), text);
  };
  return rank(a) <= rank(b) ? a : b;
}

// An open size that is never more than 1, such as that of x[:1], is meant to be broadcast.
bool MayGrow(Size size, Size wanted) {
  return size.is_open() && size.most() == 1 && wanted.most() > 1;
}

// The type that holds what any of the branches yields as this result.
mlir::Type CommonResultType(CaseOp choice, unsigned result) {
  auto yielded = [&](mlir::Region& branch) { return branch.front().back().getOperand(result); };
  const mlir::RankedTensorType first = TypeOf(yielded(choice.getBranches()[0]));
  Sizes sizes(SizesOf(first));
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    Symbol either = {.name = "branch", .least = kMaxElements, .most = 0, .typical = 1};
    bool differs = false;
    for (mlir::Region& branch : choice.getBranches()) {
      if (branch.front().back().getNumOperands() <= result ||
          RankOf(yielded(branch)) != first.getRank()) {
        return first;  // The verifier will object.
      }
      const Size own = SizesOf(yielded(branch))[dim];
      differs = differs || own != size;
      either.least = std::clamp<int64_t>(own.least(), 0, either.least);
      either.most = std::clamp(own.most(), either.most, kMaxElements);
      either.typical = std::max(either.typical, own.typical());
    }
    if (differs) size = FreshSymbol(choice.getContext(), either);
  }
  return WithSizes(first, sizes);
}

}  // namespace

void Builder::Fail(const llvm::Twine& message) {
  if (ok_) mlir::emitError(location_, message);
  ok_ = false;
}

mlir::RankedTensorType Builder::Type(SizesRef shape, mlir::Type element) {
  if (llvm::any_of(shape, [](Size size) { return size.most() < 0; })) {
    Fail("a dimension has a negative size: " + Show(shape));
  } else if (IsTooLarge(shape)) {
    Fail("a tensor has more than 2^44 elements: " + Show(shape));
  } else {
    return TensorOf(shape, element);
  }
  return mlir::RankedTensorType::get({}, element);
}

Builder::Values Builder::Finish(mlir::Operation* op) {
  if (ok_) {
    const mlir::FailureOr<Sizes> shape = mlir::cast<Primitive>(op).inferShape();
    ok_ = succeeded(shape);
    for (Value result : op->getResults()) {
      if (ok_ && SizesOf(result) != SizesRef(*shape)) {
        result.setType(Type(*shape, ElementOf(result)));
      }
    }
  }
  ok_ = ok_ && succeeded(op->getName().verifyInvariants(op));
  Values folded;
  if (ok_ && !mlir::isa<ConstantOp>(op) && succeeded(builder_.tryFold(op, folded)) &&
      !folded.empty()) {
    if (auto* listener =
            mlir::dyn_cast_if_present<mlir::RewriterBase::Listener>(builder_.getListener())) {
      listener->notifyOperationErased(op);
    }
    op->erase();
    return folded;
  }
  return op->getResults();
}

Value Builder::Constant(mlir::ElementsAttr value) {
  return Make<ConstantOp>(value.getType(), value);
}

Value Builder::Splat(double value, mlir::Type element, SizesRef shape) {
  mlir::Attribute scalar;
  if (element.isFloat()) {
    scalar = builder_.getFloatAttr(element, value);
  } else {
    llvm::APSInt integer(element.getIntOrFloatBitWidth(),
                         element.isUnsignedInteger() || element.isInteger(1));
    bool exact = false;
    llvm::APFloat(value).convertToInteger(integer, llvm::APFloat::rmTowardZero, &exact);
    scalar = builder_.getIntegerAttr(element, integer);
  }
  return Constant(mlir::DenseElementsAttr::get(Type(shape, element), scalar));
}

Value Builder::Identity(Opcode opcode, mlir::Type element) {
  switch (opcode) {
    case Opcode::kMul:
      return Splat(1, element);
    case Opcode::kMax:
      return Splat(-INFINITY, element);
    case Opcode::kMin:
      return Splat(INFINITY, element);
    case Opcode::kAnd:
      return IntegerLike(~uint64_t{0}, Splat(0, element));
    case Opcode::kAdd:
    case Opcode::kOr:
    case Opcode::kXor:
      return Splat(0, element);
    default:
      return nullptr;
  }
}

Value Builder::IntegerLike(uint64_t bits, Value like) {
  if (IsFloat(like)) return SplatLike(0, like);  // The op that wanted an integer will object.
  const llvm::APInt value = llvm::APInt(64, bits).trunc(ElementOf(like).getIntOrFloatBitWidth());
  return Constant(
      mlir::DenseElementsAttr::get(TypeOf(like), builder_.getIntegerAttr(ElementOf(like), value)));
}

Value Builder::Iota(mlir::Type element, SizesRef shape, int64_t dim) {
  return Make<IotaOp>(Type(shape, element), dim);
}

Value Builder::SizeValue(Size size) { return Make<SizeOp>(Type({}, builder_.getI64Type()), size); }

Size Builder::DefineSize(Value scalar, const Symbol& like) {
  const Size symbol = FreshSymbol(builder_.getContext(), like);
  const Value value = Convert(Reshape(scalar, {}), builder_.getI64Type());
  if (ok_) DefineSizeOp::create(builder_, location_, value, symbol);
  return symbol;
}

void Builder::Require(Size size, const llvm::Twine& message) {
  if (size.most() < 0) return Fail(message);
  if (size.least() < 0) RequireOp::create(builder_, location_, size, message.str());
}

void Builder::RequireEqual(Size a, Size b, const llvm::Twine& message) {
  Require(a - b, message);
  Require(b - a, message);
}

Value Builder::Fit(Value input, SizesRef sizes) {
  const SizesRef own = SizesOf(input);
  if (!ok_ || own == sizes || own.size() != sizes.size()) return input;
  for (auto [have, want] : llvm::zip(own, sizes)) {
    if (SurelyDiffer(have, want)) return input;
  }
  const std::string message = "shapes " + Show(own) + " and " + Show(sizes) + " must be equal";
  for (auto [have, want] : llvm::zip(own, sizes)) RequireEqual(have, want, message);
  return Slice(input, Shape(own.size(), 0), sizes, Shape(own.size(), 1));
}

Builder::Values Builder::FitTogether(ValueRange inputs, int64_t free_dim) {
  if (llvm::none_of(inputs, IsOpen<Value>)) return inputs;
  Sizes common(SizesOf(inputs[0]));
  for (Value input : inputs) {
    for (auto [size, own] : llvm::zip(common, SizesOf(input))) size = Plainer(size, own);
  }
  return llvm::map_to_vector<2>(inputs, [&](Value input) {
    if (free_dim >= 0 && free_dim < std::min(RankOf(input), std::ssize(common)))
      common[free_dim] = SizesOf(input)[free_dim];
    return Fit(input, common);
  });
}

Value Builder::Compare(Predicate predicate, Value lhs, Value rhs) {
  const Values operands = BroadcastTogether({lhs, rhs});
  return Make<CompareOp>(BoolsLike(operands[0].getType()), predicate, operands[0], operands[1]);
}

Value Builder::Select(Value condition, Value on_true, Value on_false) {
  const Values operands = BroadcastTogether({condition, on_true, on_false});
  return Make<SelectOp>(operands[1].getType(), operands[0], operands[1], operands[2]);
}

Value Builder::Convert(Value input, mlir::Type element) {
  return Make<ConvertOp>(TypeOf(input).clone(element), input);
}

Value Builder::Bitcast(Value input, mlir::Type element) {
  return Make<BitcastOp>(TypeOf(input).clone(element), input);
}

Value Builder::Widen(Value input) {
  const mlir::Type element = ElementOf(input);
  return element.isF16() || element.isBF16() ? Convert(input, builder_.getF32Type()) : input;
}

Value Builder::Broadcast(Value input, SizesRef shape, ShapeRef dims) {
  Sizes kept(SizesOf(input));
  Sizes missing(kept.size(), 0);
  for (auto [size, gap, dim] : llvm::zip(kept, missing, dims)) {
    if (size == 1 || dim < 0 || dim >= std::ssize(shape)) continue;
    const bool grows = MayGrow(size, shape[dim]);
    if (grows) {
      Require(MaxSize(size - 1, -shape[dim]),
              "cannot broadcast " + Show(SizesOf(input)) + " to " + Show(shape));
      gap = 1 - size;
    }
    size = grows ? 1 : shape[dim];
  }
  if (SizesRef(missing).is_open())
    input = Pad(input, Splat(0, ElementOf(input)), Sizes(kept.size(), 0), missing);
  input = Fit(input, kept);
  return Make<BroadcastOp>(Type(shape, ElementOf(input)), input, dims);
}

Value Builder::BroadcastTo(Value input, SizesRef shape) {
  const int64_t rank = std::ssize(shape);
  if (RankOf(input) > rank) Fail("cannot broadcast " + Show(SizesOf(input)) + " to " + Show(shape));
  return Broadcast(input, shape, Sequence(rank - RankOf(input), rank));
}

Sizes Builder::CommonShape(SizesRef lhs, SizesRef rhs) {
  Sizes shape(lhs.size() < rhs.size() ? rhs : lhs);
  for (auto [size, a, b] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(lhs), llvm::reverse(rhs))) {
    const bool a_grows = a == 1 || MayGrow(a, b), b_grows = b == 1 || MayGrow(b, a);
    if (!a_grows && !b_grows && SurelyDiffer(a, b)) {
      Fail("shapes " + Show(lhs) + " and " + Show(rhs) + " do not broadcast together");
    }
    size = a_grows ? b : b_grows ? a : Plainer(a, b);
  }
  return shape;
}

Builder::Values Builder::BroadcastTogether(ValueRange inputs) {
  Sizes shape;
  for (Value input : inputs) shape = CommonShape(shape, SizesOf(input));
  return llvm::map_to_vector<2>(inputs, [&](Value input) {
    return SizesOf(input) == SizesRef(shape) ? input : BroadcastTo(input, shape);
  });
}

Value Builder::Reshape(Value input, SizesRef shape) {
  return Make<ReshapeOp>(Type(shape, ElementOf(input)), input);
}

Value Builder::Transpose(Value input, ShapeRef permutation) {
  return Make<TransposeOp>(input.getType(), input, permutation);
}

Value Builder::Slice(Value input, SizesRef starts, SizesRef sizes, ShapeRef strides) {
  return Make<SliceOp>(Type(sizes, ElementOf(input)), input, starts, strides);
}

Value Builder::SliceDim(Value input, int64_t dim, Size start, Size size, int64_t stride) {
  if (!ok_) return input;
  Sizes starts(RankOf(input), 0), sizes(SizesOf(input));
  Shape strides(RankOf(input), 1);
  starts[dim] = start;
  sizes[dim] = size;
  strides[dim] = stride;
  return Slice(input, starts, sizes, strides);
}

Value Builder::Reverse(Value input, ShapeRef dims) {
  for (int64_t dim : dims) {
    const Size size = ok_ ? SizesOf(input)[dim] : 0;
    if (size.most() > 1) input = SliceDim(input, dim, size - 1, size, -1);
  }
  return input;
}

Value Builder::Pad(Value input, Value value, SizesRef low, SizesRef high) {
  auto grow = [](Size amount) { return MaxSize(amount, 0); };
  const Sizes grow_low = llvm::map_to_vector<6>(low, grow);
  const Sizes grow_high = llvm::map_to_vector<6>(high, grow);
  Value padded = Make<PadOp>(input.getType(), input, value, grow_low, grow_high);
  for (int64_t dim = 0; ok_ && dim < RankOf(input); ++dim) {
    auto limited = [](Size amount) {
      return amount.most() < -kMaxElements ? -kMaxElements : amount;
    };
    const Size front = grow_low[dim] - limited(low[dim]);
    const Size back = grow_high[dim] - limited(high[dim]);
    padded = SliceDim(padded, dim, front, SizesOf(padded)[dim] - front - back);
  }
  return padded;
}

Value Builder::Concat(ValueRange inputs, int64_t dim) {
  const Values parts = FitTogether(inputs, dim);
  return Make<ConcatOp>(parts[0].getType(), parts, dim);
}

Value Builder::Gather(Value input, ValueRange indices, ShapeRef indexed, ShapeRef window) {
  return Make<GatherOp>(input.getType(), input, FitTogether(indices), indexed, window);
}

Builder::Values Builder::Scatter(ValueRange inputs, ValueRange updates, ValueRange indices,
                                 ShapeRef indexed, ShapeRef window, Combine combine) {
  Values operands(updates);
  llvm::append_range(operands, indices);
  operands = FitTogether(operands);
  updates = ValueRange(operands).take_front(updates.size());
  indices = ValueRange(operands).take_back(indices.size());
  const Values targets = FitTogether(inputs);
  return FinishWithRegion(ScatterOp::create(builder_, location_, ValueRange(targets).getTypes(),
                                            targets, updates, indices, indexed, window),
                          inputs, combine);
}

Value Builder::DynamicSlice(Value input, llvm::ArrayRef<Value> starts, SizesRef sizes) {
  Values indices;
  Shape indexed;
  for (auto [dim, start, size, whole] :
       llvm::zip(Sequence(0, starts.size()), starts, sizes, SizesOf(input))) {
    if (!start || size == whole) continue;
    indices.push_back(BroadcastTo(start, sizes));
    indexed.push_back(dim);
  }
  if (indices.empty()) return Slice(input, Shape(sizes.size(), 0), sizes, Shape(sizes.size(), 1));
  return Gather(input, indices, indexed, Sequence(0, sizes.size()));
}

Value Builder::DynamicUpdate(Value input, Value update, llvm::ArrayRef<Value> starts) {
  if (input.getType() == update.getType()) return update;
  Values indices;
  Shape indexed;
  for (auto [dim, start, size, whole] :
       llvm::zip(Sequence(0, starts.size()), starts, SizesOf(update), SizesOf(input))) {
    if (size == whole) continue;
    const Size room = whole - size;
    Require(room,
            "an update of " + Show(SizesOf(update)) + " does not fit " + Show(SizesOf(input)));
    Value clamped = Splat(0, builder_.getI32Type());
    if (start && room.is_fixed()) clamped = Min(Max(start, 0), room.fixed());
    if (start && room.is_open())
      clamped = Min(Convert(Max(start, 0), builder_.getI64Type()), SizeValue(room));
    indices.push_back(BroadcastTo(clamped, SizesOf(update)));
    indexed.push_back(dim);
  }
  return Scatter(input, update, indices, indexed, Sequence(0, RankOf(update)),
                 [](ValueRange, ValueRange fresh) { return Values(fresh); })[0];
}

Value Builder::Sort(ValueRange keys, int64_t dim, Size count, Combine precedes) {
  const Values fitted = FitTogether(keys);
  Sizes shape(SizesOf(fitted[0]));
  if (dim >= 0 && dim < std::ssize(shape)) shape[dim] = count;
  return FinishWithRegion(
      SortOp::create(builder_, location_, Type(shape, builder_.getI32Type()), fitted, dim), keys,
      precedes)[0];
}

void Builder::Fill(mlir::Region& region, mlir::TypeRange arguments, Body body) {
  const mlir::OpBuilder::InsertionGuard guard(builder_);
  mlir::Block* block = builder_.createBlock(
      &region, {}, arguments, llvm::SmallVector<mlir::Location>(arguments.size(), location_));
  const Values results = body(block->getArguments());
  YieldOp::create(builder_, location_, results);
}

Builder::Values Builder::FinishWithRegion(mlir::Operation* op, ValueRange inputs, Combine combine) {
  auto scalars = llvm::map_to_vector(inputs.getTypes(), ScalarLike);
  scalars.append(llvm::to_vector(scalars));
  Fill(op->getRegion(0), scalars, [&](ValueRange arguments) {
    return combine(arguments.take_front(inputs.size()), arguments.drop_front(inputs.size()));
  });
  Finish(op);
  return VerifyRegions(op);
}

Builder::Values Builder::VerifyRegions(mlir::Operation* op) {
  ok_ = ok_ && succeeded(op->getName().verifyInvariants(op)) &&
        succeeded(op->getName().verifyRegionInvariants(op));
  return op->getResults();
}

Builder::Values Builder::While(ValueRange initial, mlir::TypeRange state, Body condition,
                               Body body) {
  auto loop = WhileOp::create(builder_, location_, state, initial);
  Fill(loop.getCondition(), state, condition);
  Fill(loop.getBody(), state, [&](ValueRange arguments) {
    Values next = body(arguments);
    // Only the sizes that the loop defines may change.
    for (auto [value, argument, first] : llvm::zip(next, arguments, initial)) {
      Sizes sizes(SizesOf(value));
      for (auto [size, held, at_first] : llvm::zip(sizes, SizesOf(argument), SizesOf(first))) {
        if (held == at_first) size = held;
      }
      value = Fit(value, sizes);
    }
    return next;
  });
  return VerifyRegions(loop);
}

Builder::Values Builder::Case(Value index, size_t branches,
                              llvm::function_ref<Values(size_t)> branch) {
  // The result types are known only once a branch is built, so the regions move to a second op.
  auto draft =
      CaseOp::create(builder_, location_, mlir::TypeRange(), index, ValueRange(), branches);
  for (auto [number, region] : llvm::enumerate(draft.getBranches())) {
    Fill(region, {}, [&](ValueRange) { return branch(number); });
  }
  const auto types =
      llvm::map_to_vector(llvm::seq(draft.getBranches()[0].front().back().getNumOperands()),
                          [&](unsigned result) { return CommonResultType(draft, result); });
  auto choice = CaseOp::create(builder_, location_, types, index, ValueRange(), branches);
  for (auto [to, from] : llvm::zip(choice.getBranches(), draft.getBranches())) to.takeBody(from);
  draft.erase();
  return VerifyRegions(choice);
}

Builder::Values Builder::Scan(ValueRange inputs, ValueRange inits, int64_t dim, Combine combine) {
  return FinishWithRegion(
      ScanOp::create(builder_, location_, inputs.getTypes(), inputs, inits, dim), inputs, combine);
}

Builder::Values Builder::Reduce(ValueRange inputs, ValueRange inits, ShapeRef dims,
                                Combine combine) {
  Shape sorted(dims);
  llvm::sort(sorted);
  return FinishWithRegion(
      ReduceOp::create(builder_, location_, inputs.getTypes(), FitTogether(inputs), inits, sorted),
      inputs, combine);
}

Builder::Values Builder::ReduceWindow(ValueRange inputs, ValueRange inits, ShapeRef window,
                                      const Sliding& sliding, Combine combine) {
  return FinishWithRegion(
      ReduceWindowOp::create(builder_, location_, inputs.getTypes(), inputs, inits, window,
                             sliding.strides, sliding.dilations, sliding.low, sliding.high),
      inputs, combine);
}

mlir::Type Builder::SumType(Value operand, Summing summing) {
  if (!summing.widens) return operand.getType();
  return TypeOf(operand).clone(IsFloat(operand) ? mlir::Type(builder_.getF32Type())
                                                : builder_.getI32Type());
}

Value Builder::Dot(Value lhs, Value rhs, const DotDims& dims, Summing summing) {
  Sizes left(SizesOf(lhs)), right(SizesOf(rhs));
  for (auto [i, j] : llvm::zip(Join(dims.lhs_batch, dims.lhs_contracting),
                               Join(dims.rhs_batch, dims.rhs_contracting))) {
    if (i >= 0 && i < std::ssize(left) && j >= 0 && j < std::ssize(right))
      left[i] = right[j] = Plainer(left[i], right[j]);
  }
  lhs = Fit(lhs, left);
  rhs = Fit(rhs, right);
  return Make<DotOp>(SumType(lhs, summing), lhs, rhs, dims.lhs_batch, dims.rhs_batch,
                     dims.lhs_contracting, dims.rhs_contracting, summing.highest);
}

Value Builder::Conv(Value input, Value kernel, const Sliding& sliding, int64_t groups,
                    Summing summing) {
  if (RankOf(input) >= 2 && RankOf(kernel) >= 2) {
    Sizes sizes(SizesOf(input));
    // This refuses open features, unless they are sure to divide into the groups.
    if (const Size features = SizesOf(kernel)[0]; features % groups != 0) features.fixed();
    sizes[1] = SizesOf(kernel)[1] * groups;
    input = Fit(input, sizes);
  }
  return Make<ConvOp>(SumType(input, summing), input, kernel, sliding.strides, sliding.dilations,
                      sliding.low, sliding.high, groups, summing.highest);
}

mlir::Operation* Builder::Function() {
  mlir::Operation* function = builder_.getBlock()->getParentOp();
  while (!function->hasTrait<mlir::OpTrait::IsIsolatedFromAbove>())
    function = function->getParentOp();
  return function;
}

// This and the device's number go at the start of the function, where all of them merge into one.
Value Builder::Seed() {
  const mlir::OpBuilder::InsertionGuard guard(builder_);
  builder_.setInsertionPointToStart(&Function()->getRegion(0).front());
  return SeedOp::create(builder_, location_,
                        Type({}, builder_.getIntegerType(64, /*isSigned=*/false)));
}

Value Builder::DeviceId() {
  const mlir::Type u32 = builder_.getIntegerType(32, /*isSigned=*/false);
  if (device_count() == 1) return Splat(0, u32);
  if (mlir::isa<Primitive>(Function())) Fail("a combiner cannot ask for its device");
  const mlir::OpBuilder::InsertionGuard guard(builder_);
  builder_.setInsertionPointToStart(&Function()->getRegion(0).front());
  return DeviceIdOp::create(builder_, location_, Type({}, u32));
}

Value Builder::OfThisDevice(ShapeRef entries) {
  const Value table = Constant(builder_.getI64TensorAttr(entries));
  return Gather(table, Convert(DeviceId(), builder_.getI32Type()), 0, kNoDim);
}

Value Builder::Collective(CollectiveKind kind, Value input, const DeviceGroups& groups) {
  if (mlir::isa<Primitive>(builder_.getBlock()->getParentOp()))
    Fail("a combiner cannot communicate");
  if (kind == CollectiveKind::kAllGather) Type(Join(groups.size, SizesOf(input)), ElementOf(input));
  if (!ok_) return input;
  auto start = StartOp::create(builder_, location_, kind, input, groups);
  const auto type = mlir::cast<mlir::RankedTensorType>(start.getReceivedTypes()[0]);
  if (ElementCount(input) == 0 || groups.size == 1) {
    start.erase();
    const bool is_zero = ElementCount(input) == 0 || groups.devices[0] < 0;
    return is_zero ? Splat(0, ElementOf(input), SizesOf(type)) : Reshape(input, SizesOf(type));
  }
  auto finish = FinishOp::create(builder_, location_, type, start);
  ok_ = succeeded(start->getName().verifyInvariants(start));
  return finish.getResult(0);
}

void Builder::Assert(Value condition, const llvm::Twine& message) {
  AssertOp::create(builder_, location_, condition, builder_.getStringAttr(message));
}

}  // namespace modelc::graph
