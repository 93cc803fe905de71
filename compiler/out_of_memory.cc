#include "compiler/out_of_memory.h"

#include <atomic>
#include <new>

#include "llvm/Support/ErrorHandling.h"
#include "runtime/mapping.h"

namespace modelc {
namespace {

constexpr size_t kHeadroomBytes = 32 << 20;

std::atomic<int64_t> exhaustions = 0;

[[noreturn]] void ThrowOutOfMemory() {
  ++exhaustions;  // First, since asking for headroom may throw as well.
  if (HasHeadroom(kHeadroomBytes)) --exhaustions;
  throw std::bad_alloc();
}

// LLVM is linked statically, so this reaches no other copy of it in the process.
[[gnu::constructor]] void HandleFailuresOfLlvm() {
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { ThrowOutOfMemory(); });
}

}  // namespace

// The linker's --wrap sends the calls of this binary here, and leaves other libraries alone.
void* RealMalloc(size_t bytes) asm("__real_malloc");
void* MallocOrThrow(size_t bytes) asm("__wrap_malloc");
void* MallocOrThrow(size_t bytes) {
  void* memory = RealMalloc(bytes);
  if (memory == nullptr && bytes > 0) ThrowOutOfMemory();
  return memory;
}

bool HasHeadroom(size_t bytes) { return Mapping::Reserve(bytes).ok(); }

void RequireHeadroom() {
  if (!HasHeadroom(kHeadroomBytes)) throw std::bad_alloc();
}

int64_t ExhaustionCount() { return exhaustions; }

}  // namespace modelc
