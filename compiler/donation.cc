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
  bool is_complex() const { return attributes.get(graph::kComplexAttribute) != nullptr; }

  // "f32[batch, 3]"
  std::string Describe() const {
    const SizesRef sizes = graph::SizesOf(type);
    TensorSpec spec = SpecOf(graph::TensorOf(sizes.typical(), type.getElementType()));
    if (is_complex()) spec = spec.AsComplex();
    if (!sizes.is_open()) return spec.ToString();
    return absl::StrCat(NameOf(spec.dtype), graph::Show(sizes.drop_back(is_complex())));
  }

  std::string name;
  mlir::RankedTensorType type;
  mlir::NamedAttrList attributes;
};

struct Ports {
  Ports(const char* kind, mlir::TypeRange types, mlir::ArrayAttr attributes) : kind(kind) {
    for (auto [index, type] : llvm::enumerate(types)) {
      Port& port = all.emplace_back(absl::StrCat(kind, "_", index),
                                    mlir::cast<mlir::RankedTensorType>(type));
      if (attributes) port.attributes = mlir::cast<mlir::DictionaryAttr>(attributes[index]);
      if (mlir::Attribute name = port.attributes.get(graph::kNameAttribute)) {
        port.name = mlir::cast<mlir::StringAttr>(name).str();
      }
      by_name.try_emplace(port.name, index);
    }
  }

  absl::StatusOr<size_t> Find(const std::string& name) const {
    if (const auto found = by_name.find(name); found != by_name.end()) return found->second;
    const auto names = llvm::map_to_vector(all, [](const Port& port) { return port.name; });
    return absl::InvalidArgumentError(
        absl::StrFormat("there is no %s '%s': the %ss are %s", kind, name, kind,
                        names.empty() ? "none" : llvm::join(names, ", ")));
  }

  const char* kind;
  std::vector<Port> all;
  llvm::StringMap<size_t> by_name;
};

class Donations {
 public:
  explicit Donations(mlir::func::FuncOp function)
      : function_(function),
        inputs_("input", function.getArgumentTypes(), function.getArgAttrsAttr()),
        outputs_("output", function.getResultTypes(), function.getResAttrsAttr()) {
    for (const size_t input : llvm::seq(inputs_.all.size())) {
      if (const std::optional<size_t> output = OutputOf(input)) donors_[*output] = input;
    }
  }

  absl::Status Add(const std::string& input, const std::string& output) {
    ASSIGN_OR_RETURN(const size_t from, inputs_.Find(input));
    ASSIGN_OR_RETURN(const size_t to, outputs_.Find(output));
    Port& donor = inputs_.all[from];
    const Port& taker = outputs_.all[to];
    if (taker.attributes.get(kShapeFromAttribute)) {
      return absl::InvalidArgumentError("the output's size depends on data");
    }
    if (donor.type != taker.type || donor.is_complex() != taker.is_complex()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the input is %s and the output is %s, but they must be alike",
                          donor.Describe(), taker.Describe()));
    }
    const size_t earlier = donors_.lookup_or(to, from);
    if (earlier != from || OutputOf(from).value_or(to) != to) {
      return absl::InvalidArgumentError(
          absl::StrFormat("input '%s' is donated to output '%s' already", inputs_.all[earlier].name,
                          outputs_.all[OutputOf(earlier).value_or(to)].name));
    }
    donors_[to] = from;
    donor.attributes.set(graph::kDonatedAttribute, mlir::Builder(function_).getI64IntegerAttr(to));
    return absl::OkStatus();
  }

  void Write() {
    function_.setAllArgAttrs(llvm::map_to_vector(inputs_.all, [&](const Port& input) {
      return input.attributes.getDictionary(function_.getContext());
    }));
  }

 private:
  std::optional<size_t> OutputOf(size_t input) const {
    const auto output = mlir::cast_if_present<mlir::IntegerAttr>(
        inputs_.all[input].attributes.get(graph::kDonatedAttribute));
    return output ? std::optional<size_t>(output.getInt()) : std::nullopt;
  }

  mlir::func::FuncOp function_;
  Ports inputs_, outputs_;
  llvm::DenseMap<size_t, size_t> donors_;  // The input that each output takes over.
};

}  // namespace

absl::Status Donate(mlir::func::FuncOp function,
                    llvm::ArrayRef<std::pair<std::string, std::string>> donations) {
  if (donations.empty()) return absl::OkStatus();
  Donations made(function);
  for (const auto& [input, output] : donations) {
    RETURN_IF_ERROR(About(absl::StrFormat("cannot donate '%s' to '%s'", input, output),
                          made.Add(input, output)));
  }
  made.Write();
  return absl::OkStatus();
}

}  // namespace modelc
