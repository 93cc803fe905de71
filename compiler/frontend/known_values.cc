#include "compiler/frontend/known_values.h"

#include "compiler/diagnostics.h"
#include "compiler/frontend/conversion.h"
#include "compiler/interpreter/interpreter.h"
#include "dialects/limits.h"
#include "llvm/ADT/SetVector.h"

namespace modelc {
namespace {

using mlir::Value;

// A larger input is data. Fixing it would make a model that runs on nothing else.
constexpr int64_t kMaxSpecialisedElements = 64;

bool IsComputed(Value value) {
  return mlir::isa_and_present<graph::Primitive>(value.getDefiningOp());
}

bool IsWideInteger(Value value) {
  return graph::ElementOf(value).isSignlessInteger(32) || graph::ElementOf(value).isInteger(64);
}

// What the interpreter would allocate for it.
int64_t BytesToCompute(Value value) {
  const bool is_stored = value.getDefiningOp<graph::ConstantOp>() && !SplatOf(value);
  return is_stored ? 0 : graph::CountOf(value) * graph::ElementBytes(graph::ElementOf(value));
}

}  // namespace

static_assert(limits::kElements == graph::kMaxElements);

std::optional<KnownValues::Source> KnownValues::Survey(Value value) const {
  int64_t bytes = 0;
  Source source = Source::kConstants;
  llvm::SetVector<Value> seen;
  seen.insert(value);
  for (size_t i = 0; i < seen.size(); ++i) {
    const Value next = seen[i];
    if (known_.contains(next)) continue;
    if (IsComputed(next)) {
      if (bytes <= limits::kShapeWorkBytes) bytes += BytesToCompute(next);
      seen.insert_range(next.getDefiningOp()->getOperands());
    } else if (!arguments_.contains(next) || graph::CountOf(next) > kMaxSpecialisedElements) {
      return Source::kData;
    } else {
      const bool is_given = arguments_.at(next).second != nullptr;
      source = std::max(source, is_given ? Source::kGivenInputs : Source::kMissingInputs);
    }
  }
  return bytes > limits::kShapeWorkBytes ? std::nullopt : std::optional(source);
}

HostTensor KnownValues::GivenFor(Value argument) const {
  return Convert(*arguments_.at(argument).second, DTypeOf(argument))->tensor;
}

mlir::LogicalResult KnownValues::Specialise(Value argument, mlir::Location location) {
  const auto& [name, value] = arguments_.at(argument);
  if (value == nullptr) {
    return mlir::emitError(location)
           << "the value of input '" << name << "' decides a shape: give it with "
           << Spell(spelling_, Option::kInput);
  }
  // The check comes first, since whatever asked may be in a branch that a run does not take.
  auto start = mlir::OpBuilder::atBlockBegin(argument.getParentBlock());
  graph::Builder builder(start, location);
  const Value expected = builder.Constant(ToAttribute(argument.getContext(), GivenFor(argument)));
  builder.Assert(builder.Compare(graph::Predicate::kEq, argument, expected),
                 "input '" + name + "' decides a shape, and differs from its value when compiled");
  return mlir::success();
}

mlir::FailureOr<HostTensor> KnownValues::Evaluate(
    Value value, Tensors& tensors, llvm::function_ref<mlir::LogicalResult(Value)> on_argument) {
  auto is_ready = [&](Value operand) {
    return known_.contains(operand) || tensors.contains(operand);
  };
  auto lookup = [&](Value operand) {
    return (known_.contains(operand) ? known_ : tensors).at(operand);
  };
  for (llvm::SmallVector<Value> wanted = {value}; !wanted.empty();) {
    const Value next = wanted.back();
    mlir::Operation* op = next.getDefiningOp();
    if (is_ready(next)) {
      wanted.pop_back();
    } else if (!IsComputed(next)) {
      if (failed(on_argument(next))) return mlir::failure();
      tensors[next] = GivenFor(next);
    } else if (llvm::all_of(op->getOperands(), is_ready)) {
      HostTensors operands;
      for (Value operand : op->getOperands()) operands.push_back(lookup(operand));
      const mlir::FailureOr<HostTensors> results = interpreter::Evaluate(op, operands);
      if (failed(results)) return mlir::failure();
      for (auto [result, tensor] : llvm::zip(op->getResults(), *results)) tensors[result] = tensor;
    } else {
      llvm::append_range(wanted, op->getOperands());
    }
  }
  return lookup(value);
}

mlir::FailureOr<HostTensor> KnownValues::Get(Value value, graph::Builder& builder) {
  const std::optional<Source> source = Survey(value);
  if (!source) {
    return EmitUnsupported(builder.location())
           << subject_ << " that takes more than " << (limits::kShapeWorkBytes >> 20)
           << " MiB to compute";
  }
  if (source == Source::kData) {
    return EmitUnsupported(builder.location()) << subject_ << " that depends on data";
  }
  return Evaluate(value, known_,
                  [&](Value argument) { return Specialise(argument, builder.location()); });
}

std::optional<HostTensor> KnownValues::Peek(Value value) {
  const Source source = SourceOf(value);
  if (source > Source::kGivenInputs) return std::nullopt;
  Tensors for_now;
  return Evaluate(value, source == Source::kConstants ? known_ : for_now,
                  [](Value) { return mlir::success(); });
}

std::optional<int64_t> KnownValues::BoundOf(Value value, int64_t index) {
  const Sum sum = Trace(value, index);
  if (!sum.base) return sum.constant >= 0 ? std::optional(sum.constant) : std::nullopt;
  if (sum.constant != 0) return std::nullopt;
  if (sizes_.contains(sum.base)) return sizes_[sum.base];
  llvm::SmallVector<std::optional<int64_t>> choices;
  if (auto least = sum.base.getDefiningOp<graph::MinOp>()) {
    choices = {BoundOf(least.getLhs(), sum.index), BoundOf(least.getRhs(), sum.index)};
  }
  if (auto reduce = sum.base.getDefiningOp<graph::ReduceOp>();
      reduce && graph::CountOf(sum.base) == 1) {
    const Value terms = reduce.getInputs()[0];
    mlir::Operation* combiner = graph::SoleCombinerOp(reduce.getCombiner());
    auto convert = terms.getDefiningOp<graph::ConvertOp>();
    if (mlir::isa_and_present<graph::AddOp>(combiner) && convert &&
        DTypeOf(convert.getInput()) == DType::kBool)
      return graph::CountOf(terms);
    if (mlir::isa_and_present<graph::MinOp>(combiner) && graph::CountOf(terms) == 2)
      choices = {BoundOf(terms, 0), BoundOf(terms, 1)};
  }
  return choices.empty() ? std::nullopt : std::min(choices[0], choices[1]);
}

KnownValues::Sum KnownValues::Trace(Value value, int64_t index) {
  auto constant_at = [&](Value tensor) -> std::optional<int64_t> {
    const auto known = SourceOf(tensor) == Source::kConstants ? Peek(tensor) : std::nullopt;
    return known ? std::optional(known->IntegerAt(index)) : std::nullopt;
  };
  uint64_t offset = 0;  // It wraps, as the model's own arithmetic does.
  while (!sizes_.contains(value)) {
    if (const auto constant = constant_at(value)) {
      return {.constant = static_cast<int64_t>(offset + *constant)};
    }
    mlir::Operation* op = value.getDefiningOp();
    if (!IsComputed(value)) break;
    Value from = op->getOperand(0);
    const bool is_list = graph::RankOf(from) == 1;
    if (mlir::isa<graph::AddOp, graph::SubOp>(op)) {
      const bool adds = mlir::isa<graph::AddOp>(op);
      Value other = op->getOperand(1);
      if (adds && !constant_at(other)) std::swap(from, other);
      const std::optional<uint64_t> constant = constant_at(other);
      if (!constant) break;
      offset += adds ? *constant : -*constant;
    } else if (mlir::isa<graph::BroadcastOp>(op) && graph::CountOf(from) == 1) {
      index = 0;
    } else if (auto slice = mlir::dyn_cast<graph::SliceOp>(op); slice && is_list) {
      index = slice.getStarts()[0] + index * slice.getStrides()[0];
    } else if (mlir::isa<graph::GatherOp>(op) && is_list && op->getNumOperands() == 2) {
      const std::optional<int64_t> at = constant_at(op->getOperand(1));
      if (!at || *at < 0 || *at >= graph::CountOf(from)) break;
      index = *at;
    } else if (mlir::isa<graph::ConcatOp>(op) && is_list) {
      for (Value piece : op->getOperands()) {
        from = piece;
        if (index < graph::CountOf(piece)) break;
        index -= graph::CountOf(piece);
      }
    } else if (!mlir::isa<graph::ReshapeOp, graph::ConvertOp>(op) || !IsWideInteger(from)) {
      break;
    }
    value = from;
  }
  return {value, index, static_cast<int64_t>(offset)};
}

}  // namespace modelc
