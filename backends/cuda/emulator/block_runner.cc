#include "backends/cuda/emulator/block_runner.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cuda/emulator/warp_scheduler.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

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

enum BarrierSource { kNumber, kThreadCount, kPredicate };

Slot SlotOf(const Instruction& barrier, BarrierSource source) {
  return barrier.slots[barrier.results + source];
}

const Instruction& InstructionOf(const Warp& warp, const Path& path) {
  return warp.block->program.instructions[path.pc];
}

uint32_t BarrierValue(const Warp& warp, const Path& path, BarrierSource source) {
  return warp.Lanes(SlotOf(InstructionOf(warp, path), source))[*LanesOf{path.lanes}];
}

bool WaitsAt(const Warp& warp, uint32_t number) {
  return warp.live != 0 && std::ranges::all_of(warp.paths, [&](const Path& path) {
           return path.state == Path::kAtBarrier && BarrierValue(warp, path, kNumber) == number;
         });
}

}  // namespace

BlockRunner::BlockRunner(const Grid& grid)
    : grid_(grid),
      thread_count_(grid.threads[0] * grid.threads[1] * grid.threads[2]),
      block_{grid.program,
             grid.memory,
             grid.parameters,
             {SharedBytes(grid), grid.program.narrowest_shared_access}},
      warps_((thread_count_ + kLanes - 1) / kLanes),
      registers_(new Row[warps_.size() * grid.program.register_rows]),
      thread_positions_(warps_.size() * kLanes) {
  const Program& program = grid.program;
  if (grid.count_traffic) block_.traffic.resize(program.memory_instructions.size());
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
  warp.group_reads.clear();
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
  for (bool started = false; block_index < grid_.first_faulty_block; started = true) {
    bool yielded = false;
    const Warp* waiting = nullptr;
    for (Warp& warp : warps_) {
      if (!started) StartWarp(warp);
      const WarpState state = RunWarp(warp);
      if (state == WarpState::kFaulted) return Report();
      yielded |= state == WarpState::kYielded;
      if (!waiting && warp.live != 0) waiting = &warp;
    }
    if (!waiting) break;
    if (!CheckAlignedBarriers()) return Report();
    if (ReleaseBarriers() || yielded) continue;
    const Path& path = waiting->paths.front();
    waiting->Fail(InstructionOf(*waiting, path), *LanesOf{path.lanes},
                  "deadlock: the threads that it waits for never come");
    return Report();
  }
  return absl::OkStatus();
}

bool BlockRunner::CheckAlignedBarriers() {
  for (const Warp& warp : warps_) {
    const Instruction* first = nullptr;
    for (const Path& path : warp.paths) {
      if (path.state != Path::kAtBarrier) continue;
      const Instruction& barrier = InstructionOf(warp, path);
      if (!std::bit_cast<BarrierMode>(barrier.mode).aligned) continue;
      if (first) {
        return warp.Fail(
            barrier, *LanesOf{path.lanes},
            Format("divergent barrier: others of its warp wait at line %d", first->line));
      }
      first = &barrier;
    }
  }
  return true;
}

bool BlockRunner::ReleaseBarriers() {
  bool released = false;
  for (const Warp& warp : warps_) {
    if (warp.paths.empty() || warp.paths[0].state != Path::kAtBarrier) continue;
    released |= ReleaseBarrier(BarrierValue(warp, warp.paths[0], kNumber),
                               BarrierValue(warp, warp.paths[0], kThreadCount));
  }
  return released;
}

// Threads that have exited are not waited for. A thread count is in whole warps.
bool BlockRunner::ReleaseBarrier(uint32_t number, uint32_t thread_count) {
  uint32_t live_warps = 0, members = 0;
  for (const Warp& warp : warps_) {
    live_warps |= uint32_t{warp.live != 0} << warp.index;
    const bool full =
        thread_count != 0 && std::popcount(members) * uint32_t{kLanes} >= thread_count;
    if (!full && WaitsAt(warp, number)) members |= 1u << warp.index;
  }
  if (thread_count == 0 ? members != live_warps
                        : std::popcount(members) * uint32_t{kLanes} < thread_count)
    return false;

  ThreadSet threads = {};
  uint32_t arrivals = 0, votes = 0;
  for (const int index : LanesOf{members}) {
    threads[index] = kAllLanes;
    for (const Path& path : warps_[index].paths) {
      const Instruction& barrier = InstructionOf(warps_[index], path);
      if (barrier.results == 0) continue;
      const LaneMask holds = warps_[index].TrueLanes(SlotOf(barrier, kPredicate));
      arrivals += std::popcount(path.lanes);
      votes += std::popcount(path.lanes &
                             (std::bit_cast<BarrierMode>(barrier.mode).negated ? ~holds : holds));
    }
  }
  for (const int index : LanesOf{members}) {
    for (Path& path : warps_[index].paths) {
      const Instruction& barrier = InstructionOf(warps_[index], path);
      path = {path.pc + 1, path.lanes};
      if (barrier.results == 0) continue;
      const BarrierReduction reduction = std::bit_cast<BarrierMode>(barrier.mode).reduction;
      const uint32_t result = reduction == BarrierReduction::kCount ? votes
                              : reduction == BarrierReduction::kAll ? votes == arrivals
                                                                    : votes != 0;
      for (const int lane : LanesOf{path.lanes}) warps_[index].Set(barrier, 0, lane, result);
    }
  }
  if (members == live_warps) {
    block_.shared.SynchroniseBlock();
  } else {
    block_.shared.Synchronise(threads);
  }
  return true;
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
