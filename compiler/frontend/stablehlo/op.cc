#include "compiler/frontend/stablehlo/op.h"

#include "compiler/diagnostics.h"
#include "dialects/stablehlo/dialects.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc::stablehlo {
namespace {

// More than any list of dimensions needs. A splat could otherwise stand for any number.
constexpr int64_t kMaxListSize = 1024;

StringRef TextOf(mlir::Attribute attribute) {
  if (auto symbol = mlir::dyn_cast_if_present<mlir::FlatSymbolRefAttr>(attribute))
    return symbol.getValue();
  auto text = mlir::dyn_cast_if_present<mlir::StringAttr>(attribute);
  return text ? text.getValue() : "";
}

const Expansion* FindByName(StringRef name) {
  static const llvm::StringMap<const Expansion*> kByName = [] {
    llvm::StringMap<const Expansion*> table;
    for (const auto family :
         {ElementwiseOps(), ShapeOps(), IndexingOps(), ReductionOps(), ContractionOps(),
          SolverOps(), ControlOps(), CollectiveOps(), ShardingOps(), EmbeddingOps()}) {
      for (const Expansion& expansion : family) table[expansion.name] = &expansion;
    }
    return table;
  }();
  return kByName.lookup(name);
}

// Portable bytecode wraps the ops of chlo in composites of version 1. They expand as they do from
// text. Any other composite means what its decomposition does.
const Expansion* ChloInComposite(mlir::Operation* op) {
  if (CanonicalName(op) != "composite") return nullptr;
  const StringRef name = TextOf(FindAttribute(op, "name"));
  auto version = mlir::dyn_cast_if_present<mlir::IntegerAttr>(FindAttribute(op, "version"));
  return name.starts_with("chlo.") && version && version.getValue().isOne() ? FindByName(name)
                                                                            : nullptr;
}

bool IsEmpty(mlir::Attribute attribute) {
  if (auto text = mlir::dyn_cast<mlir::StringAttr>(attribute)) return text.empty();
  if (auto list = mlir::dyn_cast<mlir::ArrayAttr>(attribute)) return list.empty();
  auto fields = mlir::dyn_cast<mlir::DictionaryAttr>(attribute);
  return fields && fields.empty();
}

}  // namespace

bool AppendIntegers(mlir::Attribute attribute, Shape& values) {
  auto append = [&](const llvm::APInt& value) {
    values.push_back(value.getBitWidth() == 1 ? value.getZExtValue()
                                              : value.sextOrTrunc(64).getSExtValue());
  };
  if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(attribute)) {
    append(integer.getValue());
  } else if (auto integers = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute)) {
    llvm::append_range(values, integers.asArrayRef());
  } else if (auto bools = mlir::dyn_cast<mlir::DenseBoolArrayAttr>(attribute)) {
    llvm::append_range(values, bools.asArrayRef());
  } else if (auto tensor = mlir::dyn_cast<mlir::DenseIntElementsAttr>(attribute);
             tensor && tensor.size() <= kMaxListSize) {
    llvm::for_each(tensor, append);
  } else if (auto list = mlir::dyn_cast<mlir::ArrayAttr>(attribute)) {
    return llvm::all_of(list, [&](mlir::Attribute item) { return AppendIntegers(item, values); });
  } else {
    return false;
  }
  return true;
}

bool IsDiscardable(StringRef attribute_name) {
  // XLA keeps a custom call's parameters under these two names.
  return attribute_name.contains('.') && attribute_name != "mhlo.attributes" &&
         attribute_name != "mhlo.backend_config";
}

const Expansion* FindExpansion(mlir::Operation* op) {
  StringRef name = CanonicalName(op);
  if (name == "custom_call")
    return FindByName(("@" + TextOf(FindAttribute(op, "call_target_name"))).str());
  if (const Expansion* wrapped = ChloInComposite(op)) return wrapped;
  // The builder broadcasts as these do when they name no dimensions.
  if (!FindAttribute(op, "broadcast_dimensions") && name.consume_front("chlo.broadcast_")) {
    if (const Expansion* own = FindByName(("chlo." + name).str())) return own;
  }
  return FindByName(name);
}

std::string DisplayName(mlir::Operation* op) {
  if (CanonicalName(op) != "custom_call") return op->getName().getStringRef().str();
  return "the custom call @" + TextOf(FindAttribute(op, "call_target_name")).str();
}

StringRef CalleeOf(mlir::Operation* op) {
  if (CanonicalName(op) == "call") return TextOf(FindAttribute(op, "callee"));
  return CanonicalName(op) == "composite" && !ChloInComposite(op)
             ? TextOf(FindAttribute(op, "decomposition"))
             : "";
}

StringRef ComputationOf(mlir::Operation* op) {
  auto list = mlir::dyn_cast_if_present<mlir::ArrayAttr>(FindAttribute(op, "called_computations"));
  return list && list.size() == 1 ? TextOf(list[0]) : "";
}

Op::Op(mlir::Operation* source, Translator& translator)
    : source(source), translator(translator), builder(translator.builder()) {
  for (auto [index, operand] : llvm::enumerate(source->getOperands())) {
    translator.placement().Admit(source, operands_.emplace_back(translator.PartsOf(operand)));
    unread_.AddInput(index);
  }
  // A custom call, or a composite for an op of chlo, wraps the attributes of the op it stands for.
  const StringRef wrapper = ChloInComposite(source) ? "composite_attributes" : "mhlo.attributes";
  for (mlir::NamedAttribute attribute : AttributesOf(source)) {
    auto wrapped = mlir::dyn_cast<mlir::DictionaryAttr>(attribute.getValue());
    if (wrapped && attribute.getName() == wrapper) {
      for (mlir::NamedAttribute inner : wrapped) AddAttribute(inner);
    } else {
      AddAttribute(attribute);
    }
  }
  // XLA's own tools leave these layouts on any op. A tensor's value does not depend on its layout.
  Ignore({"result_layout", "source_layout", "xla_shape"});
  if (CanonicalName(source) == "composite") Ignore({"decomposition", "name", "version"});
  if (CanonicalName(source) == "custom_call") IgnoreCallingConvention();
}

void Op::AddAttribute(mlir::NamedAttribute attribute) {
  const StringRef name = attribute.getName();
  if (IsDiscardable(name)) return;
  if (!attributes_.try_emplace(name, attribute.getValue()).second)
    Invalid("has the attribute '" + name + "' twice");
  unread_.AddAttribute(name);
}

// These say how to call a kernel from outside, and modelc expands the call instead.
void Op::IgnoreCallingConvention() {
  Ignore({"api_version", "call_target_name", "has_side_effect", "operand_layouts",
          "output_operand_aliases", "result_layouts", "result_tilings"});
  for (const StringRef name : {"backend_config", "called_computations", "mhlo.backend_config"}) {
    if (const mlir::Attribute value = attributes_.lookup(name); value && IsEmpty(value))
      Ignore(name);
  }
  // They repeat the shapes of symbolic results, which follow from the other operands.
  for (const int64_t index : Ints("indices_of_shape_operands")) unread_.MarkInput(index);
}

void Op::Ignore(llvm::ArrayRef<StringRef> names) {
  for (const StringRef name : names) unread_.MarkAttribute(name);
}

void Op::RefuseUnread(size_t regions) {
  if (const std::optional<std::string> part = unread_.First("operand")) Unsupported(*part);
  if (!accepts_regions_ && source->getNumRegions() > regions)
    Unsupported("its region " + llvm::Twine(regions));
}

Values Op::Invalid(const llvm::Twine& message) {
  builder.Fail(DisplayName(source) + " " + message);
  return {};
}

Values Op::Unsupported(const llvm::Twine& what) {
  if (ok()) EmitUnsupported(builder.location()) << DisplayName(source) << " with " << what;
  builder.MarkFailed();
  return {};
}

Tensor Op::Operand(size_t index) {
  unread_.MarkInput(index);
  if (index < operands_.size() &&
      mlir::isa<mlir::RankedTensorType>(source->getOperand(index).getType())) {
    return {builder, operands_[index]};
  }
  Invalid("needs a tensor as operand " + llvm::Twine(index));
  return {builder, builder.Splat(0, builder.op_builder().getF32Type())};
}

Expr Op::Real(size_t index) {
  const Tensor operand = Operand(index);
  if (operand.is_complex()) Unsupported("complex numbers");
  return operand.re;
}

Values Op::Parts(size_t first, std::optional<size_t> count) {
  const size_t end = std::min(operands_.size(), first + count.value_or(operands_.size()));
  Values parts;
  for (size_t index = first; index < end; ++index) {
    unread_.MarkInput(index);
    parts.append(operands_[index]);
  }
  return parts;
}

Value Op::ShapeList(Value value) {
  const Values parts = translator.PartsOf(value);
  if (parts.size() != 1 || graph::IsFloat(parts[0])) Invalid("needs integers for its shape");
  if (ok() && graph::CountOf(parts[0]) > limits::kListSize)
    Unsupported("a list of more than " + llvm::Twine(limits::kListSize) + " integers");
  return ok() ? parts[0] : nullptr;
}

Shape Op::Known(size_t index) {
  const Sizes amounts = Amounts(index);
  return Shape(SizesRef(amounts).fixed());
}

Sizes Op::Amounts(size_t index) {
  unread_.MarkInput(index);
  const Value list = ShapeList(source->getOperand(index));
  if (!list) return {};
  return llvm::map_to_vector<6>(translator.sizes().Follow(list), [&](Size size) {
    return translator.sizes().Define(size, builder);
  });
}

Sizes Op::Counts(size_t index) {
  unread_.MarkInput(index);
  return Counts(source->getOperand(index));
}

Sizes Op::Counts(Value value) {
  const Value list = ShapeList(value);
  return list ? translator.sizes().Counts(list, builder) : Sizes();
}

mlir::RankedTensorType Op::ResultType(size_t index) {
  if (index < source->getNumResults()) {
    if (auto type = mlir::dyn_cast<mlir::RankedTensorType>(source->getResult(index).getType()))
      return type;
  }
  Invalid("needs a tensor as result " + llvm::Twine(index));
  return mlir::RankedTensorType::get({}, builder.op_builder().getF32Type());
}

Shape Op::ResultShape(size_t index) {
  const mlir::RankedTensorType type = ResultType(index);
  if (!type.hasStaticShape()) Unsupported("a result whose shape is open");
  if (graph::BoundedProduct(type.getShape()) > graph::kMaxElements)
    Invalid("has more than 2^44 elements");
  return ok() ? Shape(type.getShape()) : Shape();
}

DType Op::ResultDType(size_t index) {
  return TensorSpec{*PortDType(ResultType(index).getElementType())}.AsReal().dtype;
}

mlir::Attribute Op::Find(StringRef name) {
  unread_.MarkAttribute(name);
  return attributes_.lookup(name);
}

StringRef Op::Text(StringRef name) {
  const mlir::Attribute text = Find(name);
  if (text && !mlir::isa<mlir::StringAttr>(text)) Invalid("needs a string as its " + name);
  return TextOf(text);
}

StringRef Op::Choice(StringRef name, llvm::ArrayRef<StringRef> cases,
                     std::optional<StringRef> fallback) {
  if (!Find(name) && fallback) return *fallback;
  const StringRef word = Text(name);
  if (llvm::is_contained(cases, word)) return word;
  Invalid("needs one of " + llvm::join(cases, ", ") + " as its " + name);
  return cases.front();
}

Shape Op::Ints(StringRef name) {
  Shape values;
  if (const mlir::Attribute list = Find(name); list && !AppendIntegers(list, values))
    Invalid("needs integers as its " + name);
  return values;
}

int64_t Op::Int(StringRef name, std::optional<int64_t> fallback) {
  const Shape values = Ints(name);
  if (values.size() == 1) return values[0];
  if (!values.empty() || !fallback) Invalid("needs one integer as its " + name);
  return fallback.value_or(0);
}

double Op::Float(StringRef name, std::optional<double> fallback) {
  if (!Find(name) && fallback) return *fallback;
  auto number = mlir::dyn_cast_if_present<mlir::FloatAttr>(Find(name));
  if (!number) Invalid("needs a float as its " + name);
  return number ? number.getValueAsDouble() : 0;
}

Shape Op::CheckedList(StringRef name, ShapeRef values, size_t count, int64_t least) {
  const Sizes checked = CheckedSizes(name, Sizes(values), count, least);
  return Shape(SizesRef(checked).fixed());
}

Sizes Op::CheckedSizes(StringRef name, SizesRef sizes, size_t count, int64_t least) {
  if (sizes.size() == count && llvm::all_of(sizes, [&](Size size) {
        return size.most() >= least && size.least() <= graph::kMaxElements;
      })) {
    return Sizes(sizes);
  }
  Invalid("needs " + llvm::Twine(count) + " integers in range as its " + name + ", but has " +
          graph::Show(sizes));
  return Sizes(count, 1);
}

Shape Op::Each(StringRef name, size_t count, int64_t least, std::optional<int64_t> fallback) {
  const Shape values = Ints(name);
  return values.empty() && fallback ? Shape(count, *fallback)
                                    : CheckedList(name, values, count, least);
}

Shape Op::CheckedDims(StringRef name, ShapeRef dims, int64_t rank) {
  if (std::ssize(graph::OtherDims(rank, dims)) + std::ssize(dims) == rank) return Shape(dims);
  Invalid("needs distinct dimensions below " + llvm::Twine(rank) + " as its " + name +
          ", but has " + graph::Show(dims));
  return {};
}

int64_t Op::Dim(StringRef name, int64_t rank, std::optional<int64_t> fallback) {
  const int64_t dim = Int(name, fallback);
  return CheckedDims(name, dim < 0 ? dim + rank : dim, rank).empty() ? 0 : (dim + rank) % rank;
}

mlir::Region& Op::Region(size_t index) {
  mlir::Operation* computation = translator.Function(ComputationOf(source));
  return computation ? computation->getRegion(0) : source->getRegion(index);
}

bool Op::HasComputation() {
  Ignore({"called_computations"});
  if (!translator.Function(ComputationOf(source)))
    Invalid("needs one function as its called_computations");
  return ok();
}

Values Op::Combine(ValueRange first, ValueRange second, size_t index) {
  Values arguments = first;
  llvm::append_range(arguments, second);
  return translator.Run(Region(index), arguments);
}

Values Op::CombineEach(ValueRange first, ValueRange second) {
  Values arguments = first;
  llvm::append_range(arguments, second);
  Values results = translator.RunOnEach(Region(), arguments);
  if (results.size() != first.size() || !llvm::all_of_zip(results, first, [](Value a, Value b) {
        return DTypeOf(a) == DTypeOf(b);
      })) {
    Invalid("needs a computation that gives what it combines");
    return first;
  }
  for (Value& result : results) result = builder.BroadcastTo(result, graph::SizesOf(second[0]));
  return results;
}

}  // namespace modelc::stablehlo
