#include "compiler/frontend/known_sizes.h"

#include <numeric>

#include "compiler/interpreter/interpreter.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

using graph::CountOf;
using graph::ElementOf;
using graph::ShapeOf;
using mlir::Value;
using Source = KnownValues::Source;

// A larger tensor is data. The pads of a tensor of the highest rank still fit.
constexpr int64_t kMostElements = 2 * limits::kRank;
// An element with more becomes one unknown, since the program computes it anyway.
constexpr size_t kMostUnknowns = 2;
// Lengths of sound, sides of images and numbers of boxes are all nearer to this than to 1.
constexpr int64_t kTypicalUnknown = 256;

bool IsUnknown(Size symbol) { return symbol.AsSymbol()->number < 0; }

Sizes UnknownsIn(Size size) {
  Sizes symbols;
  size.AddSymbolsTo(symbols);
  llvm::erase_if(symbols, std::not_fn(IsUnknown));
  return symbols;
}

bool IsSmall(Value value) { return !graph::IsOpen(value) && CountOf(value) <= kMostElements; }

bool Overwrites(graph::ScatterOp op) {
  mlir::Block& combiner = op.getCombiner().front();
  return op.getNumResults() == 1 && combiner.back().getOperand(0) == combiner.getArgument(1);
}

bool OnlyMoves(mlir::Operation* op) {
  if (auto scatter = mlir::dyn_cast<graph::ScatterOp>(op)) return Overwrites(scatter);
  return mlir::isa<graph::BroadcastOp, graph::ReshapeOp, graph::TransposeOp, graph::SliceOp,
                   graph::PadOp, graph::ConcatOp, graph::GatherOp>(op);
}

// Whether the elements of the value follow from those of its op's operands.
bool IsFollowed(Value value) {
  mlir::Operation* op = value.getDefiningOp();
  if (!op || !IsSmall(value) || !llvm::all_of(op->getOperands(), IsSmall) ||
      graph::HasOpenSizes(op)) {
    return false;
  }
  if (auto reduce = mlir::dyn_cast<graph::ReduceOp>(op))
    return graph::SoleCombinerOp(reduce.getCombiner()) != nullptr;
  return mlir::isa<graph::Elementwise>(op) || OnlyMoves(op);
}

// Those that keep their meaning when an unknown wraps around.
bool IsLinear(mlir::Operation* op) {
  if (mlir::isa<graph::ConvertOp>(op))
    return !graph::IsFloat(op->getOperand(0)) && !ElementOf(op->getResult(0)).isInteger(1);
  return mlir::isa<graph::AddOp, graph::SubOp, graph::MulOp, graph::NegOp>(op);
}

// A bound in a float is that of the integers that it holds exactly.
std::pair<int64_t, int64_t> RangeOf(mlir::Type element) {
  if (auto real = mlir::dyn_cast<mlir::FloatType>(element))
    return {-(int64_t{1} << real.getFPMantissaWidth()), int64_t{1} << real.getFPMantissaWidth()};
  const unsigned bits = element.getIntOrFloatBitWidth();
  if (bits == 1 || element.isUnsignedInteger()) return {0, llvm::maxUIntN(std::min(bits, 63U))};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

// How many bools each element of the value is the sum of, if it is one.
std::optional<Size> BoolsSummedBy(Value value) {
  auto reduce = value.getDefiningOp<graph::ReduceOp>();
  if (!reduce || !mlir::isa_and_present<graph::AddOp>(graph::SoleCombinerOp(reduce.getCombiner())))
    return std::nullopt;
  const Value terms = reduce.getInputs()[0];
  auto convert = terms.getDefiningOp<graph::ConvertOp>();
  if (!convert || DTypeOf(convert.getInput()) != DType::kBool) return std::nullopt;
  return graph::Product(graph::Pick(graph::SizesOf(terms), reduce.getDims()));
}

bool IsWithin(mlir::Block* block, mlir::Block* outer) {
  while (block && block != outer)
    block = block->getParentOp() ? block->getParentOp()->getBlock() : nullptr;
  return block != nullptr;
}

// first, first + 1, ..., in the shape of `like`.
HostTensor Positions(Value like, int64_t first) {
  HostTensor positions = HostTensor::Zeros({DType::kI64, ShapeOf(like).vec()});
  const std::span<int64_t> elements = positions.elements<int64_t>();
  std::iota(elements.begin(), elements.end(), first);
  return positions;
}

HostTensor Concatenated(graph::ConcatOp op, const HostTensors& parts) {
  HostTensor result = Positions(op, 0);
  const graph::Shape strides = graph::RowMajorStrides(ShapeOf(op));
  int64_t start = 0;
  for (const HostTensor& part : parts) {
    result.Place(part, strides, start * strides[op.getDim()]);
    start += part.shape()[op.getDim()];
  }
  return result;
}

}  // namespace

bool KnownSizes::HasUnknowns(Size size) { return !UnknownsIn(size).empty(); }

void KnownSizes::AddCount(Size size, mlir::Block* block) {
  if (!IsCount(size, block) && !HasUnknowns(size)) counts_.push_back({size, block});
}

bool KnownSizes::IsCount(Size size, mlir::Block* block) const {
  if (size.least() >= 0) return true;
  return size.is_open() && llvm::any_of(counts_, [&](const InBlock& count) {
           return IsWithin(block, count.block) && SurelyAtMost(count.size, size);
         });
}

Value KnownSizes::Dimension(Size size, graph::Builder& builder) {
  AddDimension(size, builder);
  return builder.SizeValue(size);
}

KnownSizes::Element KnownSizes::Unknown(Place place, int64_t least, int64_t most) {
  if (graph::IsFloat(place.value)) return std::nullopt;
  const auto [lowest, highest] = RangeOf(ElementOf(place.value));
  if (least < lowest || most > highest) std::tie(least, most) = std::pair(lowest, highest);
  unknowns_.push_back(place);
  return Fraction{Size(Symbol{.name = "unknown",
                              .number = -std::ssize(unknowns_),
                              .least = least,
                              .most = most,
                              .typical = std::clamp(kTypicalUnknown, least, most)})};
}

KnownSizes::Element KnownSizes::Settled(Element element, Place place, bool is_linear) {
  if (!element) return Unknown(place);
  const Size size = element->numerator;
  const mlir::Type type = ElementOf(place.value);
  const size_t unknowns = UnknownsIn(size).size();
  // Arithmetic on real sizes does not overflow the types that exporters use for it.
  const bool is_roomy = type.isFloat() ? type.getIntOrFloatBitWidth() >= 32 && unknowns == 0
                                       : type.isSignlessInteger(32) || type.isSignlessInteger(64);
  const auto [lowest, highest] = RangeOf(type);
  const bool fits = size.least() >= lowest && size.most() <= highest;
  if (!fits && (!is_roomy || size.is_fixed())) return Unknown(place);
  if (unknowns == 0 || size.AsSymbol() || (is_linear && unknowns <= kMostUnknowns)) return element;
  return Unknown(place, size.least(), size.most());
}

KnownSizes::Element KnownSizes::Apply(mlir::Operation* op, llvm::ArrayRef<Element> operands,
                                      mlir::Block* block) {
  if (!llvm::all_of(operands, [](const Element& operand) { return operand.has_value(); }))
    return std::nullopt;
  const auto given = llvm::map_to_vector(operands, [](const Element& operand) { return *operand; });
  auto is_count = [&](Size size) { return IsCount(size, block); };
  try {
    const Element result = ApplyToSizes(op, given, is_count);
    // The bounds of (height - 2)·(width - 2) do not show that it is a count.
    if (result && mlir::isa<graph::AddOp, graph::MulOp, graph::DivOp>(op) &&
        is_count(given[0].numerator) && is_count(given[1].numerator)) {
      AddCount(result->numerator, block);
    }
    return result;
  } catch (const SizeError&) {  // It is too complicated, so the program has to compute it.
    return std::nullopt;
  }
}

KnownSizes::Element KnownSizes::Divided(const FloorDivision& division, int64_t index,
                                        mlir::Block* block) const {
  const auto dividends = followed_.find(division.dividend),
             divisors = followed_.find(division.divisor);
  if (dividends == followed_.end() || divisors == followed_.end()) return std::nullopt;
  const Size dividend = dividends->second.elements[index]->numerator;
  const Size divisor = divisors->second.elements[index]->numerator;
  if (HasUnknowns(dividend) || HasUnknowns(divisor) || divisor == 0 || !IsCount(divisor, block))
    return std::nullopt;
  return Fraction{division.gives_remainder ? dividend % divisor : dividend / divisor};
}

KnownSizes::Elements KnownSizes::ComputeElementwise(mlir::Operation* op) {
  const Value result = op->getResult(0);
  const std::optional<FloorDivision> division = FloorDivision::Match(op);
  Elements elements;
  for (int64_t index = 0; index < CountOf(result); ++index) {
    if (const Element divided =
            division ? Divided(*division, index, op->getBlock()) : std::nullopt) {
      elements.push_back(divided);
      continue;
    }
    const auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return followed_.at(operand).elements[index]; });
    if (mlir::isa<graph::SelectOp>(op) && operands[0]->numerator.is_fixed()) {
      elements.push_back(operands[operands[0]->numerator == 0 ? 2 : 1]);
    } else {
      elements.push_back(
          Settled(Apply(op, operands, op->getBlock()), {result, index}, IsLinear(op)));
    }
  }
  return elements;
}

KnownSizes::Elements KnownSizes::ComputeReduced(graph::ReduceOp op) {
  const Value input = op.getInputs()[0], result = op.getResult(0);
  mlir::Operation* combiner = graph::SoleCombinerOp(op.getCombiner());
  const graph::Shape order =
      graph::Join(graph::OtherDims(graph::RankOf(input), op.getDims()), op.getDims());
  const std::vector<int64_t> positions =
      Positions(input, 0)
          .Strided(graph::Pick(ShapeOf(input), order),
                   graph::Pick(graph::RowMajorStrides(ShapeOf(input)), order))
          .Integers();
  const Elements& terms = followed_.at(input).elements;
  Elements elements;
  for (int64_t index = 0; index < CountOf(result); ++index) {
    const int64_t length = CountOf(input) / CountOf(result);
    // The initial value is the identity, which may be infinite.
    Element total =
        length == 0 ? followed_.at(op.getInits()[0]).elements[0] : terms[positions[index * length]];
    for (int64_t term = 1; term < length; ++term)
      total = Apply(combiner, {total, terms[positions[index * length + term]]}, op->getBlock());
    elements.push_back(Settled(total, {result, index}, IsLinear(combiner)));
  }
  return elements;
}

// The interpreter moves the elements' positions in a list of them all.
KnownSizes::Elements KnownSizes::ComputeMoved(mlir::Operation* op) {
  const unsigned moved = mlir::isa<graph::GatherOp>(op)    ? 1
                         : mlir::isa<graph::ScatterOp>(op) ? 2
                                                           : op->getNumOperands();
  Elements all;
  HostTensors operands;
  for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
    const Elements& elements = followed_.at(operand).elements;
    operands.push_back(Positions(operand, std::ssize(all)));
    llvm::append_range(all, elements);
    if (number < moved) continue;
    for (auto [subscript, element] : llvm::zip(operands.back().elements<int64_t>(), elements)) {
      if (element->numerator.is_open()) return {};
      subscript = element->numerator.fixed();
    }
  }
  auto concat = mlir::dyn_cast<graph::ConcatOp>(op);
  const HostTensor positions =
      concat ? Concatenated(concat, operands) : interpreter::Evaluate(op, operands)->front();
  Elements elements;
  for (const int64_t position : positions.elements<int64_t>()) elements.push_back(all[position]);
  return elements;
}

KnownSizes::Followed KnownSizes::Compute(Value value) {
  mlir::Operation* op = value.getDefiningOp();
  if (auto size = value.getDefiningOp<graph::SizeOp>()) return {{Fraction{size.getSize()}}};
  const bool is_followed = IsFollowed(value);
  auto is_constant = [&](Value operand) { return followed_.at(operand).is_constant; };
  Followed result;
  if ((!is_followed || llvm::all_of(op->getOperands(), is_constant)) &&
      values_.SourceOf(value) == Source::kConstants) {
    if (const std::optional<HostTensor> tensor = values_.Peek(value)) {
      for (int64_t index = 0; index < tensor->count(); ++index) {
        result.elements.push_back(graph::IsFloat(value) ? Fraction::Of(tensor->DoubleAt(index))
                                                        : Fraction{tensor->IntegerAt(index)});
      }
      result.is_constant = true;
    }
  } else if (is_followed) {
    auto reduce = mlir::dyn_cast<graph::ReduceOp>(op);
    result.elements = reduce          ? ComputeReduced(reduce)
                      : OnlyMoves(op) ? ComputeMoved(op)
                                      : ComputeElementwise(op);
  }
  const std::optional<Size> bools = BoolsSummedBy(value);
  for (int64_t index = std::ssize(result.elements); index < CountOf(value); ++index) {
    result.elements.push_back(bools ? Unknown({value, index}, 0, bools->most())
                                    : Unknown({value, index}));
  }
  return result;
}

// Without recursion, since an unrolled loop makes chains of any length.
const KnownSizes::Elements& KnownSizes::ElementsOf(Value value) {
  auto is_ready = [&](Value operand) { return followed_.contains(operand); };
  for (llvm::SmallVector<Value> wanted = {value}; !wanted.empty();) {
    const Value next = wanted.back();
    if (is_ready(next)) {
      wanted.pop_back();
    } else if (IsFollowed(next) && !llvm::all_of(next.getDefiningOp()->getOperands(), is_ready)) {
      llvm::append_range(wanted, next.getDefiningOp()->getOperands());
    } else {
      followed_.try_emplace(next, Compute(next));
    }
  }
  return followed_.at(value).elements;
}

Sizes KnownSizes::Follow(Value value) {
  assert(!graph::IsFloat(value) && "only integers are sizes");
  return llvm::map_to_vector<6>(ElementsOf(value),
                                [](const Element& element) { return element->numerator; });
}

bool KnownSizes::HoldsOpenSizes(Value value) const {
  const auto found = followed_.find(value);
  return found != followed_.end() &&
         llvm::any_of(found->second.elements, [](const Element& element) {
           return element && element->numerator.is_open() && !HasUnknowns(element->numerator);
         });
}

Value KnownSizes::Simplified(Value value, graph::Builder& builder) {
  if (!IsSmall(value) || value.getDefiningOp<graph::ConstantOp>()) return value;
  Sizes sizes;
  for (const Element& element : ElementsOf(value)) {
    if (!element || element->denominator != 1 || HasUnknowns(element->numerator)) return value;
    sizes.push_back(element->numerator);
  }
  if (!SizesRef(sizes).is_open()) {
    const HostTensor integers =
        HostTensor::CopyOf({DType::kI64, ShapeOf(value).vec()}, SizesRef(sizes).fixed().data());
    return builder.Constant(
        ToAttribute(value.getContext(), interpreter::Convert(integers, DTypeOf(value))));
  }
  if (sizes.size() > 1) return value;
  const Value simple = builder.Reshape(
      builder.Convert(builder.SizeValue(sizes[0]), ElementOf(value)), graph::SizesOf(value));
  ElementsOf(simple);
  return simple;
}

Size KnownSizes::Specialise(Size size, graph::Builder& builder) {
  return size.Substitute([&](Size symbol) -> Size {
    if (!IsUnknown(symbol)) return symbol;
    const auto [value, index] = unknowns_[-1 - symbol.AsSymbol()->number];
    // A constant that is too large to compute is refused, and not left to every run.
    if (values_.SourceOf(value) > Source::kGivenInputs && !values_.IsFromConstants(value))
      return symbol;
    const mlir::FailureOr<HostTensor> tensor = values_.Get(value, builder);
    if (succeeded(tensor)) return tensor->IntegerAt(index);
    builder.MarkFailed();
    return 0;
  });
}

Value KnownSizes::Emit(const SizeFactor& factor, graph::Builder& builder) const {
  using Kind = SizeFactor::Kind;
  if (factor.kind == Kind::kSymbol) {
    if (factor.symbol.number >= 0) return builder.SizeValue(Size(factor.symbol));
    const auto [value, index] = unknowns_[-1 - factor.symbol.number];
    const Value element = builder.SliceDim(builder.Reshape(value, {CountOf(value)}), 0, index, 1);
    return builder.Convert(builder.Reshape(element, {}), builder.op_builder().getI64Type());
  }
  const Value lhs = Emit(factor.lhs, builder), rhs = Emit(factor.rhs, builder);
  if (factor.kind == Kind::kMinimum) return builder.Min(lhs, rhs);
  if (factor.kind == Kind::kMaximum) return builder.Max(lhs, rhs);
  const Value divisor = builder.Max(rhs, 1), quotient = builder.Div(lhs, divisor);
  const Value is_above =
      builder.Compare(graph::Predicate::kGt, builder.Mul(quotient, divisor), lhs);
  return builder.Sub(quotient, builder.Convert(is_above, ElementOf(quotient)));
}

Value KnownSizes::Emit(Size size, graph::Builder& builder) const {
  if (!HasUnknowns(size)) return builder.SizeValue(size);
  Value sum = builder.SizeValue(0);
  for (const SizeTerm& term : size.terms()) {
    Value product = builder.SizeValue(term.coefficient);
    for (const SizeFactor* factor : term.factors)
      product = builder.Mul(product, Emit(*factor, builder));
    sum = builder.Add(sum, product);
  }
  return sum;
}

Size KnownSizes::SymbolFor(Size count, graph::Builder& builder) {
  if (!HasUnknowns(count)) return count;
  std::vector<InBlock>& symbols = symbols_[count.encoded()];
  for (const InBlock& symbol : symbols) {
    if (IsWithin(BlockOf(builder), symbol.block)) return symbol.size;
  }
  const int64_t most = std::min(count.most(), limits::kElements);
  const Size symbol = builder.DefineSize(Emit(count, builder),
                                         {.name = "size",
                                          .least = std::clamp<int64_t>(count.least(), 0, most),
                                          .most = most,
                                          .typical = std::min(count.typical(), most)});
  symbols.push_back({symbol, BlockOf(builder)});
  return symbol;
}

Size KnownSizes::WithCountDefined(Size size, graph::Builder& builder) {
  size = Specialise(size, builder);
  const Sizes unknowns = UnknownsIn(size);
  if (unknowns.size() != 1 || unknowns[0].least() < 0 || unknowns[0].most() > limits::kElements)
    return size;
  return size.Substitute([&](Size symbol) { return SymbolFor(symbol, builder); });
}

Size KnownSizes::Define(Size size, graph::Builder& builder) {
  size = WithCountDefined(size, builder);
  if (!HasUnknowns(size)) return size;
  const Size above = SymbolFor(MaxSize(size, 0), builder);
  return above - SymbolFor(MaxSize(-size, 0), builder);
}

Size KnownSizes::DefineCount(Size size, graph::Builder& builder) {
  size = WithCountDefined(size, builder);
  constexpr const char* kMessage = "a size that the model computes is negative";
  if (!HasUnknowns(size)) {
    // The type that takes a fixed size objects to it, with a better message.
    if (size.is_open()) builder.Require(size, llvm::Twine(kMessage) + ": " + size.ToString());
    return size;
  }
  if (size.least() < 0)
    builder.Assert(builder.Compare(graph::Predicate::kGe, Emit(size, builder), 0), kMessage);
  return SymbolFor(MaxSize(size, 0), builder);
}

Sizes KnownSizes::Counts(Value value, graph::Builder& builder) {
  Sizes sizes = Follow(value);
  for (Size& size : sizes) size = DefineCount(size, builder);
  return sizes;
}

}  // namespace modelc
