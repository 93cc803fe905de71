#include "api/shapes.h"

#include "runtime/artifact/devices.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

// A dimension that is a formula gets no name, so only the input's shape can fix it.
DeclaredInput Declaration(const format::Manifest& manifest, const format::Port& port) {
  const TensorSpec spec = WholeSpecOf(port);
  std::vector<DeclaredInput::Dim> dims(spec.shape.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    if (spec.shape[i] != format::kOpen) {
      dims[i].size = spec.shape[i];
    } else if (manifest.expressions(port.sizes(i)).kind() == format::Expression::SYMBOL) {
      dims[i].symbol = port.dimension_names(i);
    }
  }
  return {port.name(), spec.dtype, std::move(dims)};
}

}  // namespace

absl::StatusOr<std::vector<TensorSpec>> InputSpecs(const format::Manifest& manifest,
                                                   const GivenSizes& sizes,
                                                   std::span<const GivenInput> given,
                                                   Spelling spelling) {
  std::vector<TensorSpec> specs;
  if (!HasOpenInputs(manifest) && sizes.empty()) {
    for (const format::Port& port : manifest.inputs()) specs.push_back(WholeSpecOf(port));
    return specs;
  }
  ImportOptions options{
      .shapes = sizes.shapes, .inputs = {given.begin(), given.end()}, .spelling = spelling};
  for (const auto& [name, choices] : sizes.dims) {
    if (choices.size() != 1)
      return UsageError(Spell(spelling, Option::kDim) + " takes one size for a run of an artifact");
    options.dims[name] = choices[0];
  }
  std::vector<DeclaredInput> declared;
  for (const format::Port& port : manifest.inputs())
    declared.push_back(Declaration(manifest, port));
  ASSIGN_OR_RETURN(const std::vector<ResolvedInput> resolved, ResolveInputs(declared, options));
  for (const ResolvedInput& input : resolved) specs.push_back(input.spec);
  return specs;
}

absl::StatusOr<std::vector<TensorSpec>> OutputSpecs(const Artifact& artifact, size_t variant,
                                                    InputShapes shapes) {
  const format::Variant& ports = artifact.variant(variant);
  RunSizes sizes(artifact.manifest());
  RETURN_IF_ERROR(HasOpenInputs(ports) ? sizes.Start(ports, shapes) : sizes.Start(ports));
  std::vector<TensorSpec> specs;
  for (const format::Port& port : ports.outputs())
    specs.push_back(IsOpen(port) ? sizes.SpecOf(port) : WholeSpecOf(port));
  return specs;
}

}  // namespace modelc::api
