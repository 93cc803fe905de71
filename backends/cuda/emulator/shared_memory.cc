#include "backends/cuda/emulator/shared_memory.h"

#include <algorithm>
#include <bit>

#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

constexpr size_t kMaxLoggedReads = 1 << 14;

Hazard NotReady(bool in_flight, int lane) {
  return {lane,
          in_flight ? "race with a cp.async that has not been waited for" : "uninitialised read"};
}

}  // namespace

SharedMemory::SharedMemory(uint32_t size, uint32_t granule)
    : data_(size),
      granule_shift_(std::countr_zero(granule)),
      cells_(size / kCellSize + 1),
      writers_(size / granule + 1),
      readers_(size / granule + 1) {}

void SharedMemory::StartBlock() {
  std::fill(cells_.begin(), cells_.end(), Cell());
  SynchroniseBlock();
}

std::optional<Hazard> SharedMemory::Read(const SharedAccess& access) {
  const uint32_t now = epoch(), size = access.size;
  Cell* const cells = cells_.data();
  for (const int lane : LanesOf{access.lanes}) {
    Cell& cell = cells[access.offsets[lane] / kCellSize];
    const uint16_t bytes = CellBytes(access.offsets[lane], size);
    if (bytes & ~cell.ready) [[unlikely]]
      return NotReady(cell.in_flight & bytes, lane);
    cell.read_in = now;
    if (cell.written_in != now) [[likely]]
      continue;
    if (const Accessors* writer = Unordered(writers_, access, lane))
      return Race(*writer, "written", access, lane);
  }
  if (read_log_.size() == kMaxLoggedReads) ReplayReads();
  read_log_.push_back(access);
  return std::nullopt;
}

std::optional<Hazard> SharedMemory::Write(const SharedAccess& access) {
  for (const int lane : LanesOf{access.lanes}) {
    Cell& cell = cells_[access.offsets[lane] / kCellSize];
    const uint16_t bytes = CellBytes(access.offsets[lane], access.size);
    if (cell.in_flight & bytes) return NotReady(true, lane);
    if (cell.read_in == epoch()) {
      ReplayReads();
      if (const Accessors* reader = Unordered(readers_, access, lane))
        return Race(*reader, "read", access, lane);
    }
    if (cell.written_in == epoch()) {
      if (const Accessors* writer = Unordered(writers_, access, lane))
        return Race(*writer, "written", access, lane);
    }
    if (access.kind == Access::kAsyncWrite) {
      cell.in_flight |= bytes;
      cell.ready &= ~bytes;
    } else if (access.kind == Access::kAtomic) {
      if (bytes & ~cell.ready) return NotReady(false, lane);
      cell.written_in = epoch();
      Join(writers_, access, lane);
    } else {
      RecordWrite(access, lane);
    }
  }
  return std::nullopt;
}

void SharedMemory::Complete(const SharedAccess& access, LaneMask lanes) {
  for (const int lane : LanesOf{lanes}) RecordWrite(access, lane);
}

void SharedMemory::RecordWrite(const SharedAccess& access, int lane) {
  const uint32_t offset = access.offsets[lane];
  Cell& cell = cells_[offset / kCellSize];
  cell.written_in = epoch();
  cell.ready |= CellBytes(offset, access.size);
  cell.in_flight &= ~cell.ready;
  std::fill_n(&writers_[offset >> granule_shift_], access.size >> granule_shift_,
              Accessor(access, lane));
}

void SharedMemory::SynchroniseBlock() {
  epoch_start_ = ++now_;
  read_log_.clear();
  partial_barriers_.clear();
}

void SharedMemory::SynchroniseWarp(int warp) {
  ReplayReads();
  warp_synchronised_[warp] = ++now_;
  if (partial_barriers_.empty()) return;
  partial_barriers_.push_back({now_});
  partial_barriers_.back().threads[warp] = kAllLanes;
}

void SharedMemory::Synchronise(const ThreadSet& threads) {
  ReplayReads();
  partial_barriers_.push_back({++now_, threads});
}

bool SharedMemory::Precede(const Accessors& earlier, int warp, int lane) const {
  if (earlier.time < epoch_start_) return true;
  if (earlier.warps == 1u << warp &&
      (earlier.lanes == 1u << lane || earlier.time < warp_synchronised_[warp])) {
    return true;
  }
  return !partial_barriers_.empty() && PrecedeThroughPartialBarriers(earlier, warp, lane);
}

bool SharedMemory::PrecedeThroughPartialBarriers(const Accessors& earlier, int warp,
                                                 int lane) const {
  ThreadSet heard_from = {};
  heard_from[warp] = 1u << lane;
  for (auto barrier = partial_barriers_.rbegin();
       barrier != partial_barriers_.rend() && barrier->time > earlier.time; ++barrier) {
    LaneMask common = 0;
    for (size_t i = 0; i < heard_from.size(); ++i) common |= heard_from[i] & barrier->threads[i];
    if (common == 0) continue;
    LaneMask missing = 0;
    for (size_t i = 0; i < heard_from.size(); ++i) {
      heard_from[i] |= barrier->threads[i];
      if (earlier.warps >> i & 1) missing |= earlier.lanes & ~heard_from[i];
    }
    if (missing == 0) return true;
  }
  return false;
}

const SharedMemory::Accessors* SharedMemory::Unordered(const std::vector<Accessors>& table,
                                                       const SharedAccess& access, int lane) const {
  const Accessors* first = &table[access.offsets[lane] >> granule_shift_];
  for (const Accessors* earlier = first; earlier != first + (access.size >> granule_shift_);
       ++earlier) {
    if (earlier->atomic && access.kind == Access::kAtomic) continue;
    if (!Precede(*earlier, access.warp, lane)) return earlier;
    if (ReadsForWarp(access.kind) && !Precede(*earlier, access.warp, lane ^ 1)) return earlier;
  }
  return nullptr;
}

SharedMemory::Accessors SharedMemory::Accessor(const SharedAccess& access, int lane) const {
  return {now_, access.kind == Access::kAtomic, static_cast<uint64_t>(access.line),
          1u << access.warp, ReadsForWarp(access.kind) ? kAllLanes : 1u << lane};
}

void SharedMemory::Join(std::vector<Accessors>& table, const SharedAccess& access, int lane) {
  Accessors* first = &table[access.offsets[lane] >> granule_shift_];
  for (Accessors* entry = first; entry != first + (access.size >> granule_shift_); ++entry) {
    Accessors joined = Accessor(access, lane);
    if (!Precede(*entry, access.warp, lane)) {
      joined.warps |= entry->warps;
      joined.lanes |= entry->lanes;
    }
    *entry = joined;
  }
}

void SharedMemory::ReplayReads() {
  for (const SharedAccess& access : read_log_) {
    for (const int lane : LanesOf{access.lanes}) Join(readers_, access, lane);
  }
  read_log_.clear();
}

Hazard SharedMemory::Race(const Accessors& earlier, const char* verb, const SharedAccess& access,
                          int lane) {
  const std::string who = std::has_single_bit(earlier.warps) && std::has_single_bit(earlier.lanes)
                              ? Format("thread %d", std::countr_zero(earlier.warps) * kLanes +
                                                        std::countr_zero(earlier.lanes))
                              : "several threads, the last";
  return {lane,
          Format("race: %s by %s at line %d, with no barrier since", verb, who, int{earlier.line})};
}

}  // namespace modelc::cuda::emulator
