// Calls, loops, branches and tuples, and the ops that change no value.

#include "absl/strings/str_replace.h"
#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {
namespace {

Values Unchanged(Op& op) { return op.Parts(); }

// For the annotations of one value.
Values First(Op& op) { return op.Parts(0, 1); }

Values Call(Op& op) {
  op.Ignore({"arg_attrs", "callee", "no_inline", "res_attrs"});
  mlir::Operation* callee = op.translator.Function(CalleeOf(op.source));
  return callee ? op.translator.Call(callee, op.Parts())
                : op.Invalid("names no function with a body: @" + CalleeOf(op.source));
}

// The decomposition is the whole meaning. The rest is for a compiler that knows the name.
Values Composite(Op& op) {
  op.Ignore({"composite_attributes"});
  op.AcceptRegions();
  return Call(op);
}

Values TupleElement(Op& op) {
  auto tuple = mlir::dyn_cast<mlir::TupleType>(op.source->getOperand(0).getType());
  const uint64_t index = op.Int("index");
  if (!tuple || index >= tuple.size()) return op.Invalid("has an index that its tuple lacks");
  size_t first = 0;
  for (mlir::Type type : tuple.getTypes().take_front(index)) first += PartCount(type);
  return ValueRange(op.Parts(0, 1)).slice(first, PartCount(tuple.getType(index)));
}

Values Barrier(Op& op) {
  Placement& placement = op.translator.placement();
  return llvm::map_to_vector<2>(op.Parts(), [&](Value part) {
    return placement.Mark(op.builder.Unary<graph::BarrierOp>(part), placement.Of(part));
  });
}

// State that the body passes on untouched, such as weights and symbolic sizes, stays outside the
// loop.
Values While(Op& op) {
  mlir::Region& body = op.source->getRegion(1);
  if (body.getNumArguments() != op.operand_count() || body.empty() || body.front().empty() ||
      body.front().back().getNumOperands() != op.operand_count()) {
    return op.Invalid("needs a body that takes and returns its state");
  }
  const Values initial = op.Parts();
  Shape changing;
  for (size_t i = 0, part = 0; i < op.operand_count(); part += op.Parts(i++, 1).size()) {
    if (body.front().back().getOperand(i) != body.getArgument(i))
      changing.append(Sequence(part, part + op.Parts(i, 1).size()));
  }
  Placement& placement = op.translator.placement();
  const auto shardings = placement.OfEach(graph::Pick(initial, changing));
  auto whole = [&](ValueRange state) {
    Values parts = initial;
    for (auto [part, value] : llvm::zip(changing, placement.MarkEach(state, shardings)))
      parts[part] = value;
    return parts;
  };
  auto test = [&](ValueRange state) {
    return op.translator.Run(op.source->getRegion(0), whole(state));
  };
  auto step = [&](ValueRange state) -> Values {
    const Values next = op.translator.Run(body, whole(state));
    return next.size() == initial.size()
               ? placement.MoveEach(graph::Pick(next, changing), shardings)
               : Values();
  };
  return whole(op.builder.While(graph::Pick(initial, changing), test, step));
}

Values Branch(Op& op, Value index, size_t count) {
  auto branch = [&](size_t number) { return op.translator.Run(op.source->getRegion(number), {}); };
  if (const std::optional<HostTensor> known = SplatOf(index))
    return branch(std::min<uint64_t>(known->IntegerAt(0), count - 1));
  // The first branch decides how the results are sharded.
  Placement& placement = op.translator.placement();
  llvm::SmallVector<Sharding> shardings;
  const Values results = op.builder.Case(index, count, [&](size_t number) {
    const Values own = branch(number);
    if (number == 0) shardings = placement.OfEach(own);
    return placement.MoveEach(own, shardings);
  });
  return placement.MarkEach(results, shardings);
}

Values Case(Op& op) {
  op.AcceptRegions();
  return Branch(op, op.Real(0), op.source->getNumRegions());
}

// An equality becomes checks of its own, from which a second import learns which sizes are equal.
void RequireTrue(Op& op, Value condition, const std::string& message) {
  KnownSizes& known = op.translator.sizes();
  const Size holds = known.Specialise(known.Follow(condition)[0], op.builder);
  if (KnownSizes::HasUnknowns(holds)) return op.builder.Assert(condition, message);
  auto compare = condition.getDefiningOp<graph::CompareOp>();
  if (holds.is_open() && compare && compare.getPredicate() == graph::Predicate::kEq &&
      !graph::IsFloat(compare.getLhs())) {
    const Size lhs = known.Follow(compare.getLhs())[0], rhs = known.Follow(compare.getRhs())[0];
    if (!KnownSizes::HasUnknowns(lhs - rhs)) return op.builder.RequireEqual(lhs, rhs, message);
  }
  op.builder.Require(holds - 1, message);
}

// As it is known when compiling.
std::string ValueText(Op& op, Expr number) {
  KnownSizes& known = op.translator.sizes();
  if (number.rank() != 0 || number.is_float()) op.Invalid("needs integers for its message");
  if (!op.ok()) return "";
  const Size size = known.Specialise(known.Follow(number)[0], op.builder);
  return KnownSizes::HasUnknowns(size) ? "?" : size.ToString();
}

// JAX checks with these that the inputs' shapes fit the symbolic ones. {0} stands for operand 1.
Values ShapeAssertion(Op& op) {
  const Expr condition = op.Real(0);
  if (condition.rank() != 0 || condition.dtype() != DType::kBool)
    return op.Invalid("needs one bool");
  std::vector<std::pair<std::string, std::string>> values;
  for (size_t i = 1; i < op.operand_count(); ++i) {
    values.emplace_back("{" + std::to_string(i - 1) + "}", ValueText(op, op.Real(i)));
  }
  const std::string message = absl::StrReplaceAll(op.Text("error_message").str(), values);
  if (op.ok()) RequireTrue(op, condition, message);
  return {};
}

constexpr Expansion kOps[] = {
    {"@shape_assertion", 1, ShapeAssertion},
    {"after_all", 0, Unchanged},
    {"call", 0, Call},
    {"case", 1, Case, 1},
    {"composite", 0, Composite},
    {"create_token", 0, Unchanged},
    {"get_tuple_element", 1, TupleElement},
    {"if", 1, [](Op& op) { return Branch(op, (~op.Real(0)).To(DType::kI32), 2); }, 2},
    {"optimization_barrier", 0, Barrier},
    {"tuple", 0, Unchanged},
    {"while", 0, While, 2},
    // Portable bytecode has these between vhlo's types and the others.
    {"builtin.unrealized_conversion_cast", 1, Unchanged},
    {"@LayoutConstraint", 1, First},
    {"@annotate_device_placement", 1, First},
};

}  // namespace

std::span<const Expansion> ControlOps() { return kOps; }

}  // namespace modelc::stablehlo
