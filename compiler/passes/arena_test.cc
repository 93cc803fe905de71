#include "compiler/passes/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace modelc {
namespace {

int64_t Pack(std::vector<ArenaBlock>& blocks) {
  std::vector<ArenaBlock*> pointers;
  pointers.reserve(blocks.size());
  for (ArenaBlock& block : blocks) pointers.push_back(&block);
  return PackArena(pointers, 64);
}

TEST(ArenaTest, AChainNeedsRoomForTwo) {
  std::vector<ArenaBlock> blocks;
  blocks.reserve(100);
  for (int step = 0; step < 100; ++step) blocks.push_back({1000, step, step + 1});
  EXPECT_EQ(Pack(blocks), 2048);
}

TEST(ArenaTest, LiveBlocksNeverOverlap) {
  std::mt19937 random(1);
  std::vector<ArenaBlock> blocks(500);
  for (ArenaBlock& block : blocks) {
    block.bytes = 1 + random() % 5000;
    block.first = random() % 300;
    block.last = block.first + random() % 40;
  }
  const int64_t size = Pack(blocks);
  for (const ArenaBlock& a : blocks) {
    EXPECT_EQ(a.offset % 64, 0);
    EXPECT_LE(a.offset + a.bytes, size);
    for (const ArenaBlock& b : blocks) {
      if (&a == &b || a.last < b.first || b.last < a.first) continue;
      EXPECT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
    }
  }
}

TEST(ArenaTest, TheOrderOfBlocksKeepsThemApartAtOtherSizes) {
  std::mt19937 random(2);
  std::vector<ArenaBlock> blocks(300);
  std::vector<ArenaBlock*> ordered;
  for (ArenaBlock& block : blocks) {
    block.bytes = 1 + random() % 5000;
    block.first = random() % 300;
    block.last = block.first + random() % 40;
    ordered.push_back(&block);
  }
  Pack(blocks);
  std::ranges::stable_sort(ordered, {}, &ArenaBlock::offset);
  const std::vector<std::vector<size_t>> below = BlocksBelow(ordered);
  for (size_t position = 0; position < ordered.size(); ++position) {
    ArenaBlock& block = *ordered[position];
    block.bytes = random() % 5000;
    block.offset = 0;
    for (const size_t other : below[position])
      block.offset = std::max(block.offset, ordered[other]->offset + ordered[other]->bytes);
  }
  for (const ArenaBlock& a : blocks) {
    for (const ArenaBlock& b : blocks) {
      if (&a == &b || a.last < b.first || b.last < a.first) continue;
      EXPECT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
    }
  }
}

}  // namespace
}  // namespace modelc
