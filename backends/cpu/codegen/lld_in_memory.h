// Runs lld on objects in memory, so that compiling needs no folder to write in.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_LLD_IN_MEMORY_H_
#define MODELC_BACKENDS_CPU_CODEGEN_LLD_IN_MEMORY_H_

#include <string>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace modelc::cpu {

// Returns the linked ELF file. Any threads may call it.
llvm::Expected<std::string> RunLld(llvm::ArrayRef<const char*> flags,
                                   llvm::ArrayRef<std::string> objects);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_LLD_IN_MEMORY_H_
