#include "compiler/frontend/known_values.h"

#include "compiler/diagnostics.h"
#include "compiler/frontend/conversion.h"
#include "compiler/interpreter/interpreter.h"
#include "dialects/graph/symbols.h"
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

// What the interpreter would allocate for it.
int64_t BytesToCompute(Value value) {
  const bool is_stored = value.getDefiningOp<graph::ConstantOp>() && !SplatOf(value);
  return is_stored ? 0 : graph::CountOf(value) * graph::ElementBytes(graph::ElementOf(value));
}

}  // namespace

static_assert(limits::kElements == graph::kMaxElements);

KnownValues::Origin KnownValues::Survey(Value value) const {
  int64_t bytes = 0;
  Source source = Source::kConstants;
  llvm::SetVector<Value> seen;
  seen.insert(value);
  for (size_t i = 0; i < seen.size(); ++i) {
    const Value next = seen[i];
    if (known_.contains(next)) continue;
    if (graph::IsOpen(next) || (IsComputed(next) && graph::HasOpenSizes(next.getDefiningOp())))
      return {Source::kData};
    if (IsComputed(next)) {
      if (bytes <= limits::kShapeWorkBytes) bytes += BytesToCompute(next);
      seen.insert_range(next.getDefiningOp()->getOperands());
    } else if (!arguments_.contains(next) || graph::CountOf(next) > kMaxSpecialisedElements) {
      return {Source::kData};
    } else {
      const bool is_given = arguments_.at(next).second != nullptr;
      source = std::max(source, is_given ? Source::kGivenInputs : Source::kMissingInputs);
    }
  }
  return {source, bytes > limits::kShapeWorkBytes};
}

KnownValues::Source KnownValues::SourceOf(Value value) const {
  const Origin origin = Survey(value);
  return origin.is_too_large ? Source::kData : origin.source;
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
  const auto [source, is_too_large] = Survey(value);
  if (is_too_large) {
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

}  // namespace modelc
