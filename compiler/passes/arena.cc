#include "compiler/passes/arena.h"

#include <algorithm>
#include <map>
#include <vector>

namespace modelc {
namespace {

// The bytes in use at some time, as disjoint ranges. Ranges that touch are joined.
class Occupied {
 public:
  void Add(int64_t begin, int64_t end) {
    auto next = ends_.upper_bound(end);
    while (next != ends_.begin() && std::prev(next)->second >= begin) {
      begin = std::min(begin, std::prev(next)->first);
      end = std::max(end, std::prev(next)->second);
      ends_.erase(std::prev(next));
    }
    ends_[begin] = end;
  }

  // The lowest offset, from `offset` on, at which `bytes` are free.
  int64_t FirstFit(int64_t offset, int64_t bytes) const {
    auto range = ends_.upper_bound(offset);
    if (range != ends_.begin()) offset = std::max(offset, std::prev(range)->second);
    for (; range != ends_.end() && range->first < offset + bytes; ++range) offset = range->second;
    return offset;
  }

 private:
  std::map<int64_t, int64_t> ends_;  // By beginning.
};

// A segment tree over the steps, so that placing a block does not visit every other.
class Timeline {
 public:
  explicit Timeline(int64_t steps) : steps_(steps), nodes_(4 * steps) {}

  void Place(ArenaBlock& block, int64_t bytes) {
    std::vector<const Occupied*> conflicts;
    Visit(block, [&](const Node& node, bool covered) {
      conflicts.push_back(covered ? &node.sometimes : &node.always);
    });
    block.offset = 0;
    for (int64_t before = -1; before != block.offset;) {
      before = block.offset;
      for (const Occupied* other : conflicts) block.offset = other->FirstFit(block.offset, bytes);
    }
    Visit(block, [&](Node& node, bool covered) {
      node.sometimes.Add(block.offset, block.offset + bytes);
      if (covered) node.always.Add(block.offset, block.offset + bytes);
    });
  }

 private:
  // What is in use during all of a node's steps, and what was placed in it or below it.
  struct Node {
    Occupied always, sometimes;
  };

  void Visit(const ArenaBlock& block, auto visit) { Visit(block, visit, 1, 0, steps_); }
  void Visit(const ArenaBlock& block, auto& visit, size_t node, int64_t begin, int64_t end) {
    if (end <= block.first || block.last < begin) return;
    const bool covered = block.first <= begin && end - 1 <= block.last;
    visit(nodes_[node], covered);
    if (covered) return;
    Visit(block, visit, 2 * node, begin, (begin + end) / 2);
    Visit(block, visit, 2 * node + 1, (begin + end) / 2, end);
  }

  int64_t steps_;
  std::vector<Node> nodes_;
};

}  // namespace

// Largest first, each at the lowest offset that is free throughout its life.
int64_t PackArena(std::span<ArenaBlock* const> blocks, int64_t alignment) {
  std::vector<ArenaBlock*> by_size(blocks.begin(), blocks.end());
  std::ranges::stable_sort(by_size, std::greater(), &ArenaBlock::bytes);
  int64_t steps = 1, size = 0;
  for (const ArenaBlock* block : blocks) steps = std::max(steps, block->last + 1);
  Timeline timeline(steps);
  for (ArenaBlock* block : by_size) {
    const int64_t bytes = (block->bytes + alignment - 1) / alignment * alignment;
    if (bytes > 0) timeline.Place(*block, bytes);
    size = std::max(size, block->offset + bytes);
  }
  return size;
}

std::vector<std::vector<size_t>> BlocksBelow(std::span<ArenaBlock* const> blocks) {
  constexpr size_t kNone = SIZE_MAX;
  // From each of these steps to the next, the highest block so far.
  std::map<int64_t, size_t> skyline = {{INT64_MIN, kNone}};
  auto cut_at = [&](int64_t step) {
    return skyline.emplace(step, std::prev(skyline.upper_bound(step))->second).first;
  };
  std::vector<std::vector<size_t>> below(blocks.size());
  for (size_t position = 0; position < blocks.size(); ++position) {
    const auto begin = cut_at(blocks[position]->first), end = cut_at(blocks[position]->last + 1);
    std::vector<size_t>& own = below[position];
    for (auto piece = begin; piece != end; ++piece) {
      if (piece->second != kNone) own.push_back(piece->second);
    }
    std::ranges::sort(own);
    own.erase(std::ranges::unique(own).begin(), own.end());
    skyline.erase(std::next(begin), end);
    begin->second = position;
  }
  return below;
}

}  // namespace modelc
