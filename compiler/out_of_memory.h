// Makes running out of memory in a compile a std::bad_alloc, which the front doors report.
//
// Left alone, LLVM aborts when an allocation fails, and MLIR follows the null pointer. Linking this
// file makes both throw. They are built without exceptions, though, so a throw can leave one of
// their tables half updated. That is unlikely when one large request fails, and likely when memory
// is gone to the last page. So each stage of a compile starts only if there is some headroom, and
// small requests seldom fail.

#ifndef MODELC_COMPILER_OUT_OF_MEMORY_H_
#define MODELC_COMPILER_OUT_OF_MEMORY_H_

#include <cstddef>
#include <cstdint>

namespace modelc {

// Whether the process may have this much more memory. It takes none.
bool HasHeadroom(size_t bytes);

// Throws std::bad_alloc unless there is enough for an ordinary pass or kernel.
void RequireHeadroom();

// How often LLVM or MLIR has run out of memory with no headroom left. An MLIR context that lived
// through that cannot be destroyed safely.
int64_t ExhaustionCount();

}  // namespace modelc

#endif  // MODELC_COMPILER_OUT_OF_MEMORY_H_
