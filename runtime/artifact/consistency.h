// Checks a manifest that has just been parsed, so that its readers need not.

#ifndef MODELC_RUNTIME_ARTIFACT_CONSISTENCY_H_
#define MODELC_RUNTIME_ARTIFACT_CONSISTENCY_H_

#include "runtime/artifact/format.h"

namespace modelc::format {

// Whether the kernels, the expressions and the named weights are valid. It comes before the check
// of any variant.
bool HasValidTables(const Manifest& manifest);

// Whether every index is in range, and the steps stay inside their buffers. What depends on open
// sizes is left to the executor.
bool IsValid(const Manifest& manifest, const Variant& variant);

}  // namespace modelc::format

#endif  // MODELC_RUNTIME_ARTIFACT_CONSISTENCY_H_
