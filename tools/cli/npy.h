// NumPy's .npy format. bfloat16 is its two-byte void type, V2.

#ifndef MODELC_TOOLS_CLI_NPY_H_
#define MODELC_TOOLS_CLI_NPY_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/host_tensor.h"

namespace modelc::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// With an `owner`, which keeps them alive, the tensor may take over the bytes and change them,
// instead of copying them.
absl::StatusOr<HostTensor> ParseNpy(std::string_view bytes, std::shared_ptr<void> owner = nullptr);

// What precedes the elements.
std::string NpyHeader(const TensorSpec& spec);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_NPY_H_
