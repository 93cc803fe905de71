// Packs blocks of memory, each with a lifetime, into one arena.

#ifndef MODELC_COMPILER_PASSES_ARENA_H_
#define MODELC_COMPILER_PASSES_ARENA_H_

#include <cstdint>
#include <span>
#include <vector>

namespace modelc {

struct ArenaBlock {
  int64_t bytes = 0;
  int64_t first = 0, last = 0;  // The steps that use it, inclusive.
  int64_t offset = 0;
};

// Sets the offsets so that blocks alive at the same step never overlap. Returns the arena's size.
int64_t PackArena(std::span<ArenaBlock* const> blocks, int64_t alignment);

// For blocks that are packed, and in the order of their offsets: the positions of those that each
// lies directly above. Blocks that keep this order never overlap, whatever sizes they are given.
std::vector<std::vector<size_t>> BlocksBelow(std::span<ArenaBlock* const> blocks);

}  // namespace modelc

#endif  // MODELC_COMPILER_PASSES_ARENA_H_
