// Wraps bytes as an ELF object, without copying them and without a system compiler.

#ifndef MODELC_TOOLS_CLI_LINKING_ELF_OBJECT_H_
#define MODELC_TOOLS_CLI_LINKING_ELF_OBJECT_H_

#include <cstdint>
#include <string>

namespace modelc::cli {

enum class Machine : uint8_t { kX86, kAArch64 };

// The file is `front`, then the bytes, then `back`.
struct Wrapping {
  std::string front, back;
};

// It defines `symbol` as a `const void* const` that points at the bytes, which start on a page.
// Code reaches them through that pointer, so they may lie beyond the reach of a relative address.
Wrapping WrapAsObject(uint64_t bytes, const std::string& symbol, Machine machine);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_LINKING_ELF_OBJECT_H_
