#include "backends/cuda/emulator/control_flow.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace modelc::cuda::emulator {
namespace {

// A guess that only decides whether a launch is worth threads.
constexpr int kAssumedTrips = 16;

struct BasicBlock {
  uint32_t begin = 0, end = 0;
  std::vector<int> successors, predecessors;
  int region = 0;
  bool visited = false;
};

bool Leaves(const Instruction& instruction) {
  return instruction.control == Control::kBranch || instruction.control == Control::kExit ||
         instruction.control == Control::kIndexedBranch;
}

std::vector<BasicBlock> FindBlocks(const Program& program) {
  const std::vector<Instruction>& code = program.instructions;
  std::vector<BasicBlock> blocks;
  std::vector<int> block_of(code.size());
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    if (pc == 0 || code[pc].control == Control::kLabel || Leaves(code[pc - 1]))
      blocks.push_back({pc});
    blocks.back().end = pc + 1;
    block_of[pc] = blocks.size() - 1;
  }
  for (size_t from = 0; from < blocks.size(); ++from) {
    const uint32_t last = blocks[from].end - 1;
    std::vector<uint32_t> targets = program.annotations[last].targets;
    if (!Leaves(code[last]) || code[last].guarded) targets.push_back(last + 1);
    for (const uint32_t target : targets) {
      blocks[from].successors.push_back(block_of[target]);
      blocks[block_of[target]].predecessors.push_back(from);
    }
  }
  return blocks;
}

// Orders a region's strongly connected components topologically, then each of them in the same way
// without the edges back to its head.
class Ranker {
 public:
  explicit Ranker(Program& program) : program_(program), blocks_(FindBlocks(program)) {}

  void RankRegion(int head, bool in_loop) {
    const int region = blocks_[head].region;
    const std::vector<int> order = ReversePostOrder(head);
    for (const int block : order) blocks_[block].visited = false;
    Rank(head, in_loop);
    blocks_[head].region = -1;
    for (const int block : order) {
      if (blocks_[block].region != region) continue;
      if (SplitOffComponent(block)) {
        RankRegion(block, true);
      } else {
        Rank(block, in_loop);
      }
    }
  }

 private:
  std::vector<int> ReversePostOrder(int head) {
    std::vector<int> order;
    std::vector<std::pair<int, size_t>> stack = {{head, 0}};
    blocks_[head].visited = true;
    while (!stack.empty()) {
      auto& [block, edge] = stack.back();
      if (edge == blocks_[block].successors.size()) {
        order.push_back(block);
        stack.pop_back();
        continue;
      }
      const int next = blocks_[block].successors[edge++];
      if (blocks_[next].region == blocks_[head].region &&
          !std::exchange(blocks_[next].visited, true)) {
        stack.emplace_back(next, 0);
      }
    }
    std::reverse(order.begin(), order.end());
    return order;
  }

  // Makes a new region of what is left of the old one and can reach `head`. True if that is a loop.
  bool SplitOffComponent(int head) {
    const int old_region = std::exchange(blocks_[head].region, ++regions_);
    bool cyclic = false;
    for (std::vector<int> work = {head}; !work.empty();) {
      const int block = work.back();
      work.pop_back();
      for (const int previous : blocks_[block].predecessors) {
        cyclic |= blocks_[previous].region == regions_;
        if (blocks_[previous].region != old_region) continue;
        blocks_[previous].region = regions_;
        work.push_back(previous);
      }
    }
    return cyclic && ReachesItself(head);
  }

  // Unreachable blocks can join a component without making it a loop.
  bool ReachesItself(int head) {
    bool reaches = false;
    for (const int block : ReversePostOrder(head)) {
      blocks_[block].visited = false;
      reaches |= std::ranges::count(blocks_[block].successors, head) > 0;
    }
    return reaches;
  }

  void Rank(int block, bool in_loop) {
    for (uint32_t pc = blocks_[block].begin; pc < blocks_[block].end; ++pc) {
      program_.annotations[pc].rank = next_rank_++;
      program_.annotations[pc].in_loop = in_loop;
      program_.estimated_steps += in_loop ? kAssumedTrips : 1;
    }
  }

  Program& program_;
  std::vector<BasicBlock> blocks_;
  int regions_ = 0;
  uint32_t next_rank_ = 0;
};

}  // namespace

// Nothing branches to the first instruction, which the decoder adds.
void AnalyseControlFlow(Program& program) { Ranker(program).RankRegion(0, false); }

}  // namespace modelc::cuda::emulator
