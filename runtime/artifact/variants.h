// A manifest holds its first variant in fields of its own, where version 1 had the only one.

#ifndef MODELC_RUNTIME_ARTIFACT_VARIANTS_H_
#define MODELC_RUNTIME_ARTIFACT_VARIANTS_H_

#include "runtime/artifact/manifest.pb.h"

namespace modelc::format {

inline Variant FirstVariant(const Manifest& manifest) {
  Variant variant;
  variant.set_name(manifest.variant_name());
  *variant.mutable_inputs() = manifest.inputs();
  *variant.mutable_outputs() = manifest.outputs();
  variant.set_arena_bytes(manifest.arena_bytes());
  *variant.mutable_steps() = manifest.steps();
  *variant.mutable_blocks() = manifest.blocks();
  return variant;
}

inline void SetFirstVariant(const Variant& variant, Manifest& manifest) {
  manifest.set_variant_name(variant.name());
  *manifest.mutable_inputs() = variant.inputs();
  *manifest.mutable_outputs() = variant.outputs();
  manifest.set_arena_bytes(variant.arena_bytes());
  *manifest.mutable_steps() = variant.steps();
  *manifest.mutable_blocks() = variant.blocks();
}

// Calls `visit` with each step of each variant.
void ForEachStep(const Manifest& manifest, auto visit) {
  for (const Step& step : manifest.steps()) visit(step);
  for (const Variant& variant : manifest.more_variants()) {
    for (const Step& step : variant.steps()) visit(step);
  }
}

}  // namespace modelc::format

#endif  // MODELC_RUNTIME_ARTIFACT_VARIANTS_H_
