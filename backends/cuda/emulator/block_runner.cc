#include "backends/cuda/emulator/block_runner.h"

#include <algorithm>
#include <cstring>

#include "backends/cuda/emulator/warp_scheduler.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

// A thread may test an mbarrier and do something else if it is not ready. Only after so many turns
// in which nothing else happened is it taken to spin.
constexpr int kMostFruitlessTurns = 1 << 14;

Extents Position(uint64_t index, const Extents& extents) {
  return {static_cast<uint32_t>(index % extents[0]),
          static_cast<uint32_t>(index / extents[0] % extents[1]),
          static_cast<uint32_t>(index / extents[0] / extents[1])};
}

uint32_t SharedBytes(const Grid& grid) {
  return grid.dynamic_shared_bytes == 0
             ? grid.program.static_shared_bytes
             : grid.program.dynamic_shared_offset + grid.dynamic_shared_bytes;
}

}  // namespace

BlockRunner::BlockRunner(const Grid& grid)
    : grid_(grid),
      thread_count_(grid.threads[0] * grid.threads[1] * grid.threads[2]),
      block_{grid.program,
             grid.memory,
             grid.parameters,
             {SharedBytes(grid), grid.program.narrowest_shared_access,
              (thread_count_ + kLanes - 1) / kLanes}},
      warps_((thread_count_ + kLanes - 1) / kLanes),
      barriers_(warps_),
      registers_(new Row[warps_.size() * grid.program.register_rows]),
      thread_positions_(warps_.size() * kLanes) {
  const Program& program = grid.program;
  if (grid.count_traffic) block_.traffic.resize(program.memory_instructions.size());
  block_.warps = warps_.data();
  block_.warp_count = warps_.size();
  for (size_t i = 0; i < warps_.size(); ++i) {
    Warp& warp = warps_[i];
    warp.banks[0] = reinterpret_cast<char*>(registers_.get() + i * program.register_rows);
    // The decoder refuses a constant as a result.
    warp.banks[1] = reinterpret_cast<char*>(const_cast<Row*>(program.constants.data()));
    warp.block = &block_;
    warp.index = i;
    warp.local.resize(size_t{kLanes} * program.local_bytes);
  }
  Extents position = {};
  for (Extents& thread : thread_positions_) {
    thread = position;
    for (int axis = 0; axis < 3 && ++position[axis] == grid.threads[axis]; ++axis)
      position[axis] = 0;
  }
}

uint32_t BlockRunner::SpecialValue(const SpecialRegister& special, uint32_t thread) const {
  const uint32_t own = 1u << thread % kLanes;
  switch (special.kind) {
    case SpecialRegister::kThread:
      return thread_positions_[thread][special.variant];
    case SpecialRegister::kBlockSize:
      return grid_.threads[special.variant];
    case SpecialRegister::kBlock:
      return position_[special.variant];
    case SpecialRegister::kGridSize:
      return grid_.blocks[special.variant];
    case SpecialRegister::kLane:
      return thread % kLanes;
    case SpecialRegister::kWarp:
      return thread / kLanes;
    case SpecialRegister::kLaneMask:
      return (special.variant & 1 ? own - 1 : 0) | (special.variant & 2 ? own : 0) |
             (special.variant & 4 ? -own ^ own : 0);
    case SpecialRegister::kDynamicSharedSize:
      return grid_.dynamic_shared_bytes;
  }
  return 0;
}

void BlockRunner::StartWarp(Warp& warp) {
  const uint32_t first = warp.index * kLanes;
  warp.live = kAllLanes >> (kLanes - std::min<uint32_t>(thread_count_ - first, kLanes));
  warp.paths.assign(1, {0, warp.live});
  warp.copies.clear();
  warp.committed_groups = {};
  warp.bulk_reads.clear();
  warp.committed_bulk_groups = {};
  warp.group = {.registers = std::vector<ProductRegister>(grid_.program.product_registers),
                .register_limit = grid_.program.register_limit};
  warp.local_written.assign(warp.local.size(), 0);
  // Compilers do read registers that they never wrote. That must not depend on the block before.
  std::memset(warp.banks[0], 0, grid_.program.lasting_rows * sizeof(Row));
  for (const SpecialRegister& special : grid_.program.special_registers) {
    uint32_t* lanes = warp.Lanes(special.slot);
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = SpecialValue(special, first + lane);
  }
}

absl::Status BlockRunner::Run(uint64_t block_index) {
  position_ = Position(block_index, grid_.blocks);
  block_.shared.StartBlock();
  block_.mbarriers.clear();
  block_.mbarriers_made = 0;
  block_.spare_registers = 0;
  barriers_.StartBlock();
  int fruitless_turns = 0;
  for (bool started = false; block_index < grid_.first_faulty_block; started = true) {
    const uint64_t progress = block_.progress;
    bool yielded = false, polls = false, lives = false;
    for (Warp& warp : warps_) {
      if (!started) StartWarp(warp);
      const WarpState state = RunWarp(warp);
      if (state == WarpState::kFaulted) return Report();
      yielded |= state == WarpState::kYielded;
      polls |= state == WarpState::kPolling;
      lives |= warp.live != 0;
    }
    if (!lives) return CheckEnd() ? absl::OkStatus() : Report();
    if (!barriers_.Advance()) return Report();
    if (yielded || block_.progress != progress) {
      fruitless_turns = 0;
    } else if (!polls || ++fruitless_turns == kMostFruitlessTurns) {
      FailForDeadlock();
      return Report();
    }
  }
  return absl::OkStatus();
}

// Another block gets this one's shared memory, so nothing may still be using it.
bool BlockRunner::CheckEnd() const {
  const Instruction& end = grid_.program.instructions.back();
  for (const Warp& warp : warps_) {
    if (!warp.bulk_reads.empty()) {
      const SharedAccess& read = warp.bulk_reads[0].source;
      return warp.Fail(end, read.issuer,
                       Format("the bulk store at line %d was not waited for", read.line));
    }
    if (!warp.group.last) continue;
    if (!warp.group.reads.empty()) return warp.Fail(*warp.group.last, 0, "it was not waited for");
    const int first = warp.index / kGroupWarps * kGroupWarps;
    for (int other = first; other < first + kGroupWarps; ++other) {
      if (other < block_.warp_count && warps_[other].group.trace == warp.group.trace) continue;
      return warp.Fail(*warp.group.last, 0,
                       "the four warps of its warp group did not execute the same wgmma and "
                       "setmaxnreg instructions, with the same descriptors");
    }
  }
  for (const auto& [offset, mbarrier] : block_.mbarriers) {
    if (!mbarrier.HasUnseenCopies()) continue;
    return warps_[0].Fail(end, 0,
                          Format("a copy on the mbarrier at shared address %#x was not waited for",
                                 kSharedBase + offset));
  }
  return true;
}

// A thread that spins is the likeliest cause, so the report is about one of those if there are any.
void BlockRunner::FailForDeadlock() const {
  const Warp* spinner = nullptr;
  std::string waits;
  for (const Warp& warp : warps_) {
    if (std::ranges::count(warp.paths, Path::kPolling, &Path::state) == 0) continue;
    const Poll& poll = warp.poll;
    const auto found =
        poll.mbarrier ? block_.mbarriers.find(*poll.mbarrier) : block_.mbarriers.end();
    const std::string wait =
        found == block_.mbarriers.end()
            ? Format("; line %d waits for registers that no warp gives up", poll.instruction->line)
            : Format("; line %d waits for the mbarrier at shared address %#x, whose %s",
                     poll.instruction->line, kSharedBase + found->first, found->second.Describe());
    if (waits.find(wait) == std::string::npos) waits += wait;
    if (!spinner) spinner = &warp;
  }
  const std::string description = "deadlock: the threads that it waits for never come" + waits;
  if (spinner) {
    spinner->Fail(*spinner->poll.instruction, spinner->poll.lane, description);
    return;
  }
  const Warp& warp = *std::ranges::find_if(warps_, [](const Warp& each) { return each.live != 0; });
  warp.Fail(warp.InstructionOf(warp.paths[0]), *LanesOf{warp.paths[0].lanes}, description);
}

absl::Status BlockRunner::Report() const {
  const Fault& fault = block_.fault;
  const Extents& thread = thread_positions_[fault.thread];
  return absl::InternalError(
      Format("PTX line %d `%s`, block (%d,%d,%d), thread (%d,%d,%d): %s", fault.instruction->line,
             grid_.program.annotations[fault.instruction - grid_.program.instructions.data()].text,
             position_[0], position_[1], position_[2], thread[0], thread[1], thread[2],
             fault.description));
}

}  // namespace modelc::cuda::emulator
