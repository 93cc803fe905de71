// Compiles as the command does, through the cache on disk.

#ifndef MODELC_PYTHON_NATIVE_COMPILING_H_
#define MODELC_PYTHON_NATIVE_COMPILING_H_

#include <optional>
#include <string_view>
#include <vector>

#include "python/native/executable.h"
#include "tools/cli/flags.h"

namespace modelc::python {

// With `contents`, the flags' model is only a name for messages. `inputs` serve as --input does.
absl::StatusOr<std::shared_ptr<Executable>> Compile(const cli::Flags& flags,
                                                    std::optional<std::string_view> contents,
                                                    std::vector<GivenInput> inputs);

}  // namespace modelc::python

#endif  // MODELC_PYTHON_NATIVE_COMPILING_H_
