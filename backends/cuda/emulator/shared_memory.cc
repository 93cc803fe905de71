#include "backends/cuda/emulator/shared_memory.h"

#include <algorithm>
#include <bit>

#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

constexpr size_t kMaxLoggedReads = 1 << 14;

bool IsBulk(Access kind) { return kind == Access::kBulkRead || kind == Access::kBulkWrite; }
bool UsesAsyncProxy(Access kind) { return IsBulk(kind) || kind == Access::kGroupRead; }
bool IsForWarp(Access kind) {
  return kind == Access::kMatrixRead || kind == Access::kGroupRead || kind == Access::kMatrixWrite;
}

// The lane of the thread that makes one of the accesses.
int ThreadLane(const SharedAccess& access, int lane) {
  return IsBulk(access.kind) ? access.issuer : lane;
}

}  // namespace

SharedMemory::SharedMemory(uint32_t size, uint32_t granule, uint32_t warps)
    : data_(size),
      granule_shift_(std::countr_zero(granule)),
      ordering_(warps),
      cells_(size / kCellSize + 1),
      writers_(size / granule + 1) {}

void SharedMemory::StartBlock() {
  std::fill(cells_.begin(), cells_.end(), Cell());
  SynchroniseBlock();
}

void SharedMemory::SynchroniseBlock() {
  ordering_.SynchroniseBlock();
  read_log_.clear();
  epoch_has_atomics_ = false;
}

std::optional<Hazard> SharedMemory::Read(const SharedAccess& access) {
  if (UsesAsyncProxy(access.kind)) return StartAsyncRead(access);
  const uint32_t now = epoch(), size = access.size;
  Cell* const cells = cells_.data();
  for (const int lane : LanesOf{access.lanes}) {
    Cell& cell = cells[access.offsets[lane] / kCellSize];
    if (CellBytes(access.offsets[lane], size) & ~cell.ready) [[unlikely]]
      return NotReady(cell, access, lane);
    cell.read_in = now;
    if (cell.written_in != now) [[likely]]
      continue;
    if (std::optional<Hazard> hazard = CheckWriters(access, lane)) return hazard;
    if (!epoch_has_atomics_) continue;
    if (std::optional<Hazard> hazard = CheckReaders(access, lane)) return hazard;
  }
  LogRead(access);
  return std::nullopt;
}

std::optional<Hazard> SharedMemory::StartAsyncRead(const SharedAccess& access) {
  for (const int lane : LanesOf{access.lanes}) {
    Cell& cell = cells_[access.offsets[lane] / kCellSize];
    if (CellBytes(access.offsets[lane], access.size) & ~cell.ready)
      return NotReady(cell, access, lane);
    const Accessor& writer = writers_[access.offsets[lane] >> granule_shift_];
    if (!cell.has_one_writer || !ordering_.IsSettled(writer.event())) {
      if (std::optional<Hazard> hazard = CheckWriters(access, lane)) return hazard;
    }
    ++cell.async_readers;
    if (!epoch_has_atomics_) continue;
    if (std::optional<Hazard> hazard = CheckReaders(access, lane)) return hazard;
  }
  return std::nullopt;
}

void SharedMemory::CompleteRead(const SharedAccess& access) {
  for (const int lane : LanesOf{access.lanes}) {
    Cell& cell = cells_[access.offsets[lane] / kCellSize];
    --cell.async_readers;
    cell.read_in = epoch();
  }
  LogRead(access);
}

std::optional<Hazard> SharedMemory::Write(const SharedAccess& access) {
  const uint64_t now = ordering_.now();
  for (const int lane : LanesOf{access.lanes}) {
    const uint32_t offset = access.offsets[lane];
    Cell& cell = cells_[offset / kCellSize];
    const uint16_t bytes = CellBytes(offset, access.size);
    if (cell.held & bytes) return NotReady(cell, access, lane);
    if (cell.async_readers != 0) {
      return Hazard{ThreadLane(access, lane),
                    "race with a wgmma or a bulk store that reads it and has not been waited for"};
    }
    if (cell.read_in == epoch()) {
      ReplayReads();
      if (std::optional<Hazard> hazard = CheckReaders(access, lane)) return hazard;
    }
    if ((cell.ready & bytes) && (cell.written_in == epoch() || access.kind == Access::kBulkWrite)) {
      if (std::optional<Hazard> hazard = CheckWriters(access, lane)) return hazard;
    }
    if (access.kind == Access::kWrite || access.kind == Access::kMatrixWrite) {
      RecordWrite(offset, access.size, AccessorOf(access, lane, now));
    } else if (access.kind == Access::kAtomic) {
      if (bytes & ~cell.ready) return NotReady(cell, access, lane);
      cell.written_in = cell.read_in = epoch();
      epoch_has_atomics_ = true;
      AddReader(offset, AccessorOf(access, lane, now));
    } else {
      cell.held |= bytes;
      cell.holder = access.kind;
      cell.ready &= ~bytes;
    }
  }
  return std::nullopt;
}

void SharedMemory::CompleteWrite(const SharedAccess& access, LaneMask lanes) {
  for (const int lane : LanesOf{lanes})
    RecordWrite(access.offsets[lane], access.size, AccessorOf(access, lane, ordering_.now()));
}

void SharedMemory::CompleteWrite(const SharedAccess& access, const Event& signal) {
  for (const int lane : LanesOf{access.lanes}) {
    Accessor writer = AccessorOf(access, lane, signal.time);
    writer.warp = signal.warp;
    writer.lanes = signal.lanes;
    RecordWrite(access.offsets[lane], access.size, writer);
  }
}

void SharedMemory::FreeMbarrier(uint32_t offset) {
  cells_[offset / kCellSize].held &= ~CellBytes(offset, sizeof(uint64_t));
}

void SharedMemory::RecordWrite(uint32_t offset, uint32_t size, const Accessor& writer) {
  Cell& cell = cells_[offset / kCellSize];
  cell.written_in = epoch();
  cell.ready |= writer.bytes;
  cell.held &= ~cell.ready;
  cell.has_one_writer = size == kCellSize;
  std::fill_n(&writers_[offset >> granule_shift_], size >> granule_shift_, writer);
}

SharedMemory::Accessor SharedMemory::AccessorOf(const SharedAccess& access, int lane,
                                                uint64_t time) {
  return {.time = time,
          .line = static_cast<uint64_t>(access.line),
          .lanes = IsForWarp(access.kind) ? kAllLanes : 1u << ThreadLane(access, lane),
          .bytes = CellBytes(access.offsets[lane], access.size),
          .warp = static_cast<uint16_t>(access.warp),
          .kind = access.kind};
}

// A warp waits for its wgmma as one, so any of its lanes can tell others that the read is over.
bool SharedMemory::Precedes(const Accessor& earlier, const SharedAccess& access, int lane) const {
  auto precedes = [&](int later) {
    return earlier.kind == Access::kGroupRead
               ? ordering_.PrecedesInSomeLane(earlier.event(), access.warp, later)
               : ordering_.Precedes(earlier.event(), access.warp, later);
  };
  return precedes(ThreadLane(access, lane)) && (!IsForWarp(access.kind) || precedes(lane ^ 1));
}

std::optional<Hazard> SharedMemory::CheckWriters(const SharedAccess& access, int lane) const {
  const uint32_t offset = access.offsets[lane], granule = 1u << granule_shift_;
  const Cell& cell = cells_[offset / kCellSize];
  const uint32_t end = offset + (cell.has_one_writer ? granule : access.size);
  for (uint32_t at = offset; at < end; at += granule) {
    if (!(cell.ready & CellBytes(at, granule))) continue;
    const Accessor& writer = writers_[at >> granule_shift_];
    if (!Precedes(writer, access, lane)) return Race(writer, access, lane);
    if (UsesAsyncProxy(access.kind) && !UsesAsyncProxy(writer.kind) &&
        !ordering_.IsFenced(writer.event(), access.warp, ThreadLane(access, lane))) {
      return Hazard{ThreadLane(access, lane),
                    Format("missing proxy fence: written at line %d, with no fence.proxy.async "
                           "between that and this",
                           int{writer.line})};
    }
  }
  return std::nullopt;
}

// A write conflicts with reads and atomics, and those two with each other.
std::optional<Hazard> SharedMemory::CheckReaders(const SharedAccess& access, int lane) const {
  if (readers_.empty()) return std::nullopt;
  const uint16_t bytes = CellBytes(access.offsets[lane], access.size);
  for (const Accessor& reader : readers_[access.offsets[lane] / kCellSize]) {
    const bool commutes =
        reader.kind == Access::kAtomic ? access.kind == Access::kAtomic : IsRead(access.kind);
    if (!commutes && (reader.bytes & bytes) && !Precedes(reader, access, lane))
      return Race(reader, access, lane);
  }
  return std::nullopt;
}

void SharedMemory::LogRead(const SharedAccess& access) {
  if (read_log_.size() == kMaxLoggedReads) ReplayReads();
  read_log_.push_back({access, ordering_.now()});
}

// A thread's read replaces its earlier ones of the same bytes, which keeps the list short.
void SharedMemory::AddReader(uint32_t offset, const Accessor& reader) {
  readers_.resize(cells_.size());
  std::vector<Accessor>& readers = readers_[offset / kCellSize];
  bool joined = false;
  for (Accessor& earlier : readers) {
    if (earlier.warp != reader.warp || earlier.bytes != reader.bytes || earlier.kind != reader.kind)
      continue;
    if (earlier.time == reader.time) {
      earlier.lanes |= reader.lanes;
      earlier.line = reader.line;
      joined = true;
    } else {
      earlier.lanes &= ~reader.lanes;
    }
  }
  std::erase_if(readers, [&](const Accessor& earlier) {
    return earlier.lanes == 0 || earlier.time < ordering_.epoch_start();
  });
  if (!joined) readers.push_back(reader);
}

void SharedMemory::ReplayReads() {
  for (const auto& [access, time] : read_log_) {
    for (const int lane : LanesOf{access.lanes})
      AddReader(access.offsets[lane], AccessorOf(access, lane, time));
  }
  read_log_.clear();
}

Hazard SharedMemory::NotReady(const Cell& cell, const SharedAccess& access, int lane) {
  const char* why = "race with a cp.async that has not been waited for";
  if (cell.holder == Access::kBulkWrite)
    why = "race with a bulk load whose mbarrier phase has not been waited for";
  if (cell.holder == Access::kMbarrier) why = "it holds an mbarrier that has not been invalidated";
  if (!(cell.held & CellBytes(access.offsets[lane], access.size))) why = "uninitialised read";
  return {ThreadLane(access, lane), why};
}

Hazard SharedMemory::Race(const Accessor& earlier, const SharedAccess& access, int lane) const {
  std::string who = "several threads, the last";
  if (!ordering_.IsThread(earlier.event())) {
    who = "the asynchronous copy";
  } else if (earlier.kind == Access::kGroupRead) {
    who = Format("the wgmma of warp %d", int{earlier.warp});
  } else if (std::has_single_bit(earlier.lanes)) {
    who = Format("thread %d", earlier.warp * kLanes + std::countr_zero(earlier.lanes));
  }
  return {ThreadLane(access, lane),
          Format("race: %s by %s at line %d, with no barrier since",
                 IsRead(earlier.kind) ? "read" : "written", who, int{earlier.line})};
}

}  // namespace modelc::cuda::emulator
