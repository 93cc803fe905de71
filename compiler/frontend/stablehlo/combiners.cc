#include "compiler/frontend/stablehlo/combiners.h"

#include "absl/strings/str_cat.h"
#include "compiler/frontend/stablehlo/op.h"
#include "dialects/stablehlo/dialects.h"
#include "llvm/ADT/StringSwitch.h"
#include "mlir/IR/TypeUtilities.h"

namespace modelc::stablehlo {
namespace {

using graph::Opcode;

// Spells out a short region, with its values numbered from its arguments on: "add 0 1;return 2;".
// A comparison goes by its direction, and a total order by "TOTALORDER" as well.
std::string Spelling(mlir::Region& region) {
  if (!region.hasOneBlock()) return "";
  llvm::DenseMap<Value, int> numbers;
  for (Value argument : region.getArguments()) numbers.try_emplace(argument, numbers.size());
  std::string text;
  for (mlir::Operation& op : region.front()) {
    auto word = [&](StringRef name) {
      auto value = mlir::dyn_cast_if_present<mlir::StringAttr>(FindAttribute(&op, name));
      return value ? value.str() : "";
    };
    text +=
        CanonicalName(&op) == "compare" ? word("comparison_direction") : CanonicalName(&op).str();
    if (word("compare_type") == "TOTALORDER") text += " TOTALORDER";
    for (Value operand : op.getOperands())
      absl::StrAppend(&text, " ", numbers.lookup_or(operand, -1));
    for (Value result : op.getResults()) numbers.try_emplace(result, numbers.size());
    text += ";";
  }
  return text;
}

bool CountsAlong(Value value, int64_t dim) {
  mlir::Operation* op = value.getDefiningOp();
  if (op == nullptr || (CanonicalName(op) != "iota" && CanonicalName(op) != "dynamic_iota"))
    return false;
  const mlir::Attribute along = FindAttribute(op, "iota_dimension");
  Shape dims;
  return along && AppendIntegers(along, dims) && dims == Shape{dim};
}

}  // namespace

std::optional<Opcode> SoleOpcode(mlir::Region& region) {
  if (!region.hasOneBlock() || region.getNumArguments() != 2 ||
      region.front().getOperations().size() != 2)
    return std::nullopt;
  mlir::Operation& op = region.front().front();
  const Values arguments = ValueRange(region.getArguments()), operands = op.getOperands();
  auto is_metadata = [](mlir::NamedAttribute entry) { return IsDiscardable(entry.getName()); };
  if (!std::ranges::is_permutation(operands, arguments) ||
      !llvm::equal(region.front().back().getOperands(), op.getResults()) ||
      !llvm::all_of(AttributesOf(&op), is_metadata) ||
      (PartCount(arguments[0].getType()) != 1 && CanonicalName(&op) != "add")) {
    return std::nullopt;
  }
  const bool bools = mlir::getElementTypeOrSelf(arguments[0]).isInteger(1);
  return llvm::StringSwitch<std::optional<Opcode>>(CanonicalName(&op))
      .Case("add", bools ? Opcode::kOr : Opcode::kAdd)
      .Case("multiply", bools ? Opcode::kAnd : Opcode::kMul)
      .Case("maximum", Opcode::kMax)
      .Case("minimum", Opcode::kMin)
      .Case("and", Opcode::kAnd)
      .Case("or", Opcode::kOr)
      .Case("xor", Opcode::kXor)
      .Default(std::nullopt);
}

std::optional<Opcode> SoughtExtreme(mlir::Operation* reduce, int64_t dim) {
  if (reduce->getNumOperands() != 4 || reduce->getNumResults() != 2 ||
      !reduce->getResult(0).use_empty() || !CountsAlong(reduce->getOperand(1), dim)) {
    return std::nullopt;
  }
  // The first wins if it is beyond the second or NaN, and the lower position wins a tie.
  const std::string rest =
      " 0 2;NE 0 0;or 4 5;EQ 0 2;LT 1 3;and 7 8;or 6 9;select 6 0 2;select 10 1 3;return 11 12;";
  const std::string spelling = Spelling(reduce->getRegion(0));
  if (spelling == "GT" + rest) return Opcode::kMax;
  return spelling == "LT" + rest ? std::optional(Opcode::kMin) : std::nullopt;
}

}  // namespace modelc::stablehlo
