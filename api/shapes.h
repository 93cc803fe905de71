// The shapes of one run of a model whose dimensions may be open.

#ifndef MODELC_API_SHAPES_H_
#define MODELC_API_SHAPES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "api/options.h"
#include "runtime/artifact/artifact.h"
#include "runtime/artifact/sizes.h"

namespace modelc::api {

using Shapes = std::vector<std::vector<int64_t>>;

// Of a manifest, which means its first variant, or of a variant.
bool HasOpenInputs(const auto& variant) {
  return std::any_of(variant.inputs().begin(), variant.inputs().end(),
                     [](const format::Port& port) { return IsOpen(port); });
}

// The types of the whole inputs. `sizes` and `given` fix the open dimensions, as they would when
// compiling, or else the error says what to give.
absl::StatusOr<std::vector<TensorSpec>> InputSpecs(const format::Manifest& manifest,
                                                   const GivenSizes& sizes,
                                                   std::span<const GivenInput> given,
                                                   Spelling spelling);

// The types of the whole outputs, with format::kOpen where data decides. It fails if the shapes
// break the model's constraints. They may be left out if no input is open.
absl::StatusOr<std::vector<TensorSpec>> OutputSpecs(const Artifact& artifact, size_t variant,
                                                    InputShapes shapes);

}  // namespace modelc::api

#endif  // MODELC_API_SHAPES_H_
