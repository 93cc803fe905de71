#include "compiler/donation.h"

#include "absl/strings/str_format.h"
#include "compiler/bounded_results.h"
#include "compiler/constants.h"
#include "dialects/graph/ops.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

// An argument or a result.
struct Port {
  std::string name;
  TensorSpec spec;
  mlir::NamedAttrList attributes;
};

std::vector<Port> PortsOf(const std::string& kind, mlir::TypeRange types,
                          mlir::ArrayAttr attributes) {
  std::vector<Port> ports;
  for (auto [index, type] : llvm::enumerate(types)) {
    Port& port = ports.emplace_back(absl::StrCat(kind, "_", index), SpecOf(type));
    if (attributes) port.attributes = mlir::cast<mlir::DictionaryAttr>(attributes[index]);
    if (mlir::Attribute name = port.attributes.get(graph::kNameAttribute)) {
      port.name = mlir::cast<mlir::StringAttr>(name).str();
    }
    if (port.attributes.get(graph::kComplexAttribute)) port.spec = port.spec.AsComplex();
  }
  return ports;
}

absl::StatusOr<size_t> Find(const char* kind, llvm::ArrayRef<Port> ports, const std::string& name) {
  const auto names = llvm::map_to_vector(ports, [](const Port& port) { return port.name; });
  const size_t index = llvm::find(names, name) - names.begin();
  if (index < names.size()) return index;
  return absl::InvalidArgumentError(
      absl::StrFormat("there is no %s '%s': the %ss are %s", kind, name, kind,
                      names.empty() ? "none" : llvm::join(names, ", ")));
}

}  // namespace

absl::Status Donate(mlir::func::FuncOp function, const std::string& input,
                    const std::string& output) {
  const auto inputs = PortsOf("input", function.getArgumentTypes(), function.getArgAttrsAttr());
  const auto outputs = PortsOf("output", function.getResultTypes(), function.getResAttrsAttr());
  ASSIGN_OR_RETURN(const size_t from, Find("input", inputs, input));
  ASSIGN_OR_RETURN(const size_t to, Find("output", outputs, output));
  if (outputs[to].attributes.get(kShapeFromAttribute)) {
    return absl::InvalidArgumentError("the output's size depends on data");
  }
  if (inputs[from].spec != outputs[to].spec) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the input is %s and the output is %s, but they must be alike",
                        inputs[from].spec.ToString(), outputs[to].spec.ToString()));
  }
  for (auto [index, port] : llvm::enumerate(inputs)) {
    const auto earlier =
        mlir::cast_if_present<mlir::IntegerAttr>(port.attributes.get(graph::kDonatedAttribute));
    if (earlier && (index == from) != (earlier.getValue() == to)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("input '%s' is donated to output '%s' already", port.name,
                          outputs[earlier.getInt()].name));
    }
  }
  function.setArgAttr(from, graph::kDonatedAttribute,
                      mlir::Builder(function).getI64IntegerAttr(to));
  return absl::OkStatus();
}

}  // namespace modelc
