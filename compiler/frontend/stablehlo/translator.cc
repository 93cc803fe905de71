#include "compiler/frontend/stablehlo/translator.h"

#include "compiler/diagnostics.h"
#include "compiler/frontend/stablehlo/op.h"
#include "dialects/stablehlo/dialects.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/SaveAndRestore.h"

namespace modelc::stablehlo {
namespace {

using mlir::Operation;

bool IsReturn(Operation* op) {
  return CanonicalName(op) == "return" || CanonicalName(op) == "sdy.return";
}

bool IsWellFormed(mlir::Region& region) {
  return region.hasOneBlock() && !region.front().empty() && IsReturn(&region.front().back());
}

// An op inside a library's function may have no place in the user's source, but its call has.
mlir::Location PlaceOf(Operation* op, mlir::Location caller) {
  const mlir::Location own = op->getLoc();
  return own->findInstanceOf<mlir::FileLineColRange>() ? own : mlir::CallSiteLoc::get(own, caller);
}

std::string ToString(mlir::Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

// "f32[batchx3]"
std::string ShowType(mlir::Value value) {
  auto text = [](Size size) { return size.ToString(); };
  return absl::StrCat(NameOf(DTypeOf(value)), "[",
                      llvm::join(llvm::map_range(graph::SizesOf(value), text), "x"), "]");
}

// What modelc lacks for values of this type, or nothing.
std::string LackedBy(mlir::Type type) {
  if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) {
    int64_t tensors = 0;
    for (mlir::Type element : tuple) {
      if (std::string lacked = LackedBy(element); !lacked.empty()) return lacked;
      tensors += std::ssize(TensorsIn(element));
      if (tensors > limits::kListSize)
        return "a tuple of more than " + std::to_string(limits::kListSize) + " tensors";
    }
    return "";
  }
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (tensor && tensor.getRank() > limits::kRank)
    return "more than " + std::to_string(limits::kRank) + " dimensions";
  const bool is_known =
      tensor ? PortDType(tensor.getElementType()).has_value() : mlir::isa<mlir::NoneType>(type);
  return is_known ? "" : "the type " + ToString(tensor ? tensor.getElementType() : type);
}

}  // namespace

std::optional<DType> PortDType(mlir::Type element) {
  if (element.isIndex()) return DType::kI64;
  if (auto complex = mlir::dyn_cast<mlir::ComplexType>(element)) {
    if (complex.getElementType().isF32()) return DType::kC64;
    return complex.getElementType().isF64() ? std::optional(DType::kC128) : std::nullopt;
  }
  const bool is_integer = element.isInteger(8) || element.isInteger(16) || element.isInteger(32) ||
                          element.isInteger(64);
  const bool is_float = element.isF16() || element.isBF16() || element.isF32() || element.isF64();
  return is_integer || is_float || element.isInteger(1) ? std::optional(DTypeOf(element))
                                                        : std::nullopt;
}

llvm::SmallVector<mlir::RankedTensorType, 1> TensorsIn(mlir::Type type) {
  llvm::SmallVector<mlir::RankedTensorType, 1> tensors;
  if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type)) tensors.push_back(tensor);
  if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) {
    for (mlir::Type element : tuple) tensors.append(TensorsIn(element));
  }
  return tensors;
}

size_t PartCount(mlir::Type type) {
  size_t count = 0;
  for (mlir::RankedTensorType tensor : TensorsIn(type))
    count += mlir::isa<mlir::ComplexType>(tensor.getElementType()) ? 2 : 1;
  return count;
}

Translator::Translator(mlir::ModuleOp source, graph::Builder& builder)
    : builder_(builder), placement_(source, builder), budget_(builder.op_builder()) {
  for (Operation& op : source.getOps()) {
    auto name = mlir::dyn_cast_if_present<mlir::StringAttr>(FindAttribute(&op, "sym_name"));
    if (name && CanonicalName(&op) == "func" && op.getNumRegions() == 1 &&
        IsWellFormed(op.getRegion(0))) {
      functions_[name] = &op;
    }
  }
}

Operation* Translator::EntryFunction() const {
  return functions_.size() == 1 ? functions_.begin()->second : Function("main");
}

std::map<std::string, mlir::Location> Translator::FindUnsupported(Operation* function) const {
  std::map<std::string, mlir::Location> missing;
  auto check = [&](mlir::ValueRange values) {
    for (mlir::Value value : values) {
      if (const std::string lacked = LackedBy(value.getType()); !lacked.empty())
        missing.emplace(lacked, value.getLoc());
    }
  };
  llvm::MapVector<Operation*, mlir::Location> reached;  // With the place of a call.
  reached.try_emplace(function, function->getLoc());
  for (size_t i = 0; i < reached.size(); ++i) {
    const auto [current, caller] = reached.begin()[i];
    current->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
      check(op->getResults());
      for (mlir::Region& region : op->getRegions()) check(region.getArguments());
      if (op == current || IsReturn(op)) return;
      if (FindExpansion(op) == nullptr) missing.emplace(DisplayName(op), PlaceOf(op, caller));
      for (const StringRef name : {CalleeOf(op), ComputationOf(op)}) {
        if (Operation* callee = Function(name)) reached.try_emplace(callee, PlaceOf(op, caller));
      }
    });
  }
  return missing;
}

int64_t Translator::InlinedOps(Operation* function, int64_t depth) {
  // Recursion and deep calls count for nothing here. They are refused when they are reached.
  if (depth > limits::kCallDepth) return 0;
  if (const auto [known, is_new] = inlined_ops_.try_emplace(function); !is_new)
    return known->second;
  // A walk within a walk would take a stack frame for each region on the way.
  std::vector<Operation*> callees;
  int64_t count = 0;
  function->walk([&](Operation* op) {
    count += op != function && !IsReturn(op);
    if (Operation* callee = Function(CalleeOf(op))) callees.push_back(callee);
  });
  for (Operation* callee : callees) count += InlinedOps(callee, depth + 1);
  return inlined_ops_[function] = std::min(count, limits::kOps + 1);
}

void Translator::Unsupported(const llvm::Twine& what) {
  if (builder_.ok()) EmitUnsupported(builder_.location()) << what;
  builder_.MarkFailed();
}

Values Translator::Call(Operation* function, mlir::ValueRange arguments) {
  if (!budget_.Has(InlinedOps(function))) Unsupported(OpBudget::Excess());
  if (running_.contains(function)) Unsupported("recursion");
  if (!builder_.ok()) return {};
  running_.insert(function);
  Values results = Run(function->getRegion(0), arguments);
  running_.erase(function);
  return results;
}

Values Translator::Run(mlir::Region& region, mlir::ValueRange arguments) {
  if (!IsWellFormed(region)) builder_.Fail("a region must be one block that ends with a return");
  const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  if (depth_ > limits::kCallDepth)
    Unsupported("calls and regions more than " + llvm::Twine(limits::kCallDepth) + " deep");
  if (!builder_.ok()) return {};
  const mlir::Location caller = builder_.location();
  Define(region.getArguments(), arguments, "an argument");
  for (Operation& op : llvm::drop_end(region.front())) {
    builder_.set_location(PlaceOf(&op, caller));
    if (!budget_.TakeOne()) Unsupported(OpBudget::Excess());
    if (builder_.ok()) Translate(&op);
  }
  Values results;
  for (mlir::Value result : region.front().back().getOperands()) results.append(PartsOf(result));
  builder_.set_location(caller);
  return builder_.ok() ? results : Values();
}

Values Translator::RunOnEach(mlir::Region& region, mlir::ValueRange arguments) {
  const llvm::SaveAndRestore unchecked(checks_shapes_, false);
  return Run(region, arguments);
}

Values Translator::PartsOf(mlir::Value value) {
  auto found = parts_.find(value);
  if (found == parts_.end())
    builder_.Fail("a value is used before it is defined: does the graph have a cycle?");
  if (!builder_.ok()) return {};
  Values parts = found->second;

  // A combiner sees nothing outside itself, so it gets its own copy of a constant.
  mlir::Block* block = builder_.op_builder().getBlock();
  if (!mlir::isa<graph::Primitive>(block->getParentOp())) return parts;
  for (mlir::Value& part : parts) {
    if (part.getParentBlock() == block) continue;
    const mlir::FailureOr<HostTensor> constant =
        KnownValues("a combiner or a comparator").Get(part, builder_);
    if (failed(constant)) {
      builder_.MarkFailed();
      return Values();
    }
    part = builder_.Constant(ToAttribute(part.getContext(), *constant));
  }
  return parts;
}

void Translator::Translate(Operation* source) {
  const Expansion* expansion = FindExpansion(source);
  Op op(source, *this);
  if (expansion == nullptr || source->getNumOperands() < expansion->least_operands ||
      source->getNumRegions() < expansion->regions) {
    op.Invalid("lacks an operand or a region, or is out of place");
  }
  Values results;
  try {
    if (op.ok()) results = expansion->expand(op);
  } catch (const SizeError& error) {
    op.Unsupported(llvm::Twine("open sizes: ") + error.what());
  }
  if (op.ok()) op.RefuseUnread(expansion->regions);
  if (op.ok()) Define(source->getResults(), results, "the result of " + DisplayName(source));
}

bool Translator::FitsDeclaration(mlir::Value part, mlir::RankedTensorType declared) {
  const Sizes whole = placement_.Of(part).WholeShape(graph::SizesOf(part));
  return llvm::all_of_zip(whole, declared.getShape(), [&](Size size, int64_t wanted) {
    if (mlir::ShapedType::isDynamic(wanted) || size == wanted) return true;
    if (SurelyDiffer(size, wanted)) return false;
    builder_.RequireEqual(size, wanted, ShowType(part) + " is declared as " + ToString(declared));
    return true;
  });
}

void Translator::Define(mlir::ValueRange values, mlir::ValueRange parts, const llvm::Twine& what) {
  for (mlir::Value value : values) {
    if (parts.size() < PartCount(value.getType()))
      return builder_.Fail(what + " is missing, or is not complex");
    parts_[value] = parts.take_front(PartCount(value.getType()));
    for (mlir::RankedTensorType declared : TensorsIn(value.getType())) {
      const DType dtype = TensorSpec{*PortDType(declared.getElementType())}.AsReal().dtype;
      for (mlir::Value part : parts.take_front(PartCount(declared))) {
        if (DTypeOf(part) != dtype || (checks_shapes_ && !FitsDeclaration(part, declared))) {
          return builder_.Fail(what + " is " + ShowType(part) + ", but is declared as " +
                               ToString(declared));
        }
      }
      parts = parts.drop_front(PartCount(declared));
    }
  }
  if (!parts.empty()) builder_.Fail(what + " has more values than are declared");
}

Values CallProgram(graph::Builder& builder, std::string_view program, mlir::ValueRange arguments) {
  const mlir::OwningOpRef<mlir::ModuleOp> source = Parse(program, builder.location().getContext());
  if (!source) {
    builder.MarkFailed();
    return Values();
  }
  Translator translator(*source, builder);
  Operation* entry = translator.EntryFunction();
  if (translator.placement().devices() > 1) {
    builder.Fail("it is for several devices");
    return Values();
  }
  if (entry == nullptr) {
    builder.Fail("it has no function called main");
    return Values();
  }
  for (const auto& [what, location] : translator.FindUnsupported(entry)) {
    EmitUnsupported(location) << what;
    builder.MarkFailed();
  }
  // Programs within programs would escape the limit on depth.
  source.get()->walk([&](Operation* op) {
    if (llvm::StringRef(DisplayName(op)).contains("@modelc.embedding."))
      builder.Fail("its function cannot use embedding tables itself");
  });
  return translator.Call(entry, arguments);
}

}  // namespace modelc::stablehlo
