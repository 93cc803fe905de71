// Reads PTX's directives and the shape of its instructions. What they mean is the decoder's matter.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_PARSER_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_PARSER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "backends/cuda/emulator/syntax.h"

namespace modelc::cuda::emulator {

absl::StatusOr<ModuleSyntax> ParseSyntax(std::string_view ptx);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_PARSER_H_
