// cp.async.bulk, with which one thread has the Tensor Memory Accelerator (TMA) copy a run of bytes
// or a box of a tensor, and prefetch.tensormap.
//
// A copy is done at once, cell by cell. Shared memory holds a load's cells until its mbarrier's
// phase is seen to be complete, and a store's until its thread has waited for its bulk group.

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/memory_access.h"
#include "backends/cuda/emulator/tensor_view.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

constexpr uint32_t kTensorMapAlignment = 64, kBoxAlignment = 128, kSwizzleRows = 8;

struct Mode {
  bool loads;
  uint8_t rank;  // 0 for a run of bytes.
  uint8_t shared_slot, global_slot;
};

// One cell of shared memory. Only its first `bytes` are within the tensor.
struct Piece {
  uint64_t shared, global;
  uint32_t bytes;
};

Misuse ReadTensorMap(const Block& block, uint64_t address, TensorView& view) {
  const uint64_t offset = address - kParameterWindow;
  if (offset >= kWindowSize || offset + sizeof(view) > block.parameters.size())
    return Format("the tensor map at %#x is not the generic address of a parameter", address);
  if (offset % kTensorMapAlignment != 0) return "misaligned: a tensor map needs 64 bytes";
  std::memcpy(&view, &block.parameters[offset], sizeof(view));
  if (view.magic != TensorView::kMagic) return "the parameter is not a tensor map";
  return std::nullopt;
}

Misuse CheckBox(const TensorView& view, const int64_t* corner, uint64_t shared, Mode mode) {
  if (view.rank != mode.rank) return Format("the tensor map has %d dimensions", view.rank);
  if (view.swizzle_bytes != 0 && view.RowBytes() != view.swizzle_bytes)
    return "a box that is narrower than its swizzle is not emulated";
  const uint32_t alignment = std::max(kBoxAlignment, kSwizzleRows * view.swizzle_bytes);
  if (shared % alignment != 0)
    return Format("misaligned: the box at shared address %#x needs %d bytes", shared, alignment);
  if (corner[0] * view.element_bytes % kCellSize != 0)
    return Format("misaligned: the first coordinate, %d, is no multiple of 16 bytes", corner[0]);
  if (!mode.loads && *std::min_element(corner, corner + view.rank) < 0)
    return "a store cannot have negative coordinates";
  return std::nullopt;
}

std::vector<Piece> PiecesOfBox(const TensorView& view, const int64_t* corner, uint64_t shared) {
  uint64_t rows = 1;
  for (uint32_t dim = 1; dim < view.rank; ++dim) rows *= view.box[dim];
  const int64_t tensor_row_bytes = view.sizes[0] * view.element_bytes;
  std::vector<Piece> pieces;
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t start = view.address, rest = row;
    bool is_inside = true;
    for (uint32_t dim = 1; dim < view.rank; rest /= view.box[dim++]) {
      const uint64_t coordinate = corner[dim] + rest % view.box[dim];
      is_inside &= coordinate < view.sizes[dim];
      start += coordinate * view.strides[dim - 1];
    }
    for (uint32_t byte = 0; byte < view.RowBytes(); byte += kCellSize, shared += kCellSize) {
      const int64_t at = corner[0] * view.element_bytes + byte;
      const uint32_t bytes =
          is_inside && at >= 0 ? std::clamp<int64_t>(tensor_row_bytes - at, 0, kCellSize) : 0;
      pieces.push_back(
          {Swizzled(shared, std::max(view.swizzle_bytes, kCellSize)), start + at, bytes});
    }
  }
  return pieces;
}

Misuse CheckRoom(Block& block, uint64_t shared, uint64_t bytes) {
  const uint64_t size = block.shared.size(), offset = shared - kSharedBase;
  if (offset <= size && bytes <= size - offset) return std::nullopt;
  return Format("%d bytes at shared address %#x are out of bounds of the %d bytes at %#x", bytes,
                shared, size, kSharedBase);
}

// The slots are the target and the source, each with any coordinates, then the size of a run, and
// then a load's mbarrier.
Misuse FindPieces(Warp& warp, const Instruction& instruction, int lane,
                  std::vector<Piece>& pieces) {
  const Mode mode = std::bit_cast<Mode>(instruction.mode);
  const uint64_t shared =
                     AddressOf(warp, instruction, mode.shared_slot, instruction.offsets[0], lane),
                 global =
                     AddressOf(warp, instruction, mode.global_slot, instruction.offsets[1], lane);
  if (mode.rank == 0) {
    const uint64_t bytes = warp.Get(instruction, 2, lane);
    if ((shared | global | bytes) % kCellSize != 0)
      return "misaligned: both addresses and the size must be multiples of 16";
    if (Misuse misuse = CheckRoom(*warp.block, shared, bytes)) return misuse;
    for (uint64_t at = 0; at < bytes; at += kCellSize)
      pieces.push_back({shared + at, global + at, kCellSize});
    return std::nullopt;
  }
  TensorView view;
  int64_t corner[TensorView::kMostDimensions] = {};
  for (int dim = 0; dim < mode.rank; ++dim)
    corner[dim] = static_cast<int32_t>(warp.Get(instruction, mode.global_slot + 1 + dim, lane));
  if (Misuse misuse = ReadTensorMap(*warp.block, global, view)) return misuse;
  if (Misuse misuse = CheckBox(view, corner, shared, mode)) return misuse;
  uint64_t bytes = view.element_bytes;
  for (uint32_t dim = 0; dim < view.rank; ++dim) bytes *= view.box[dim];
  if (Misuse misuse = CheckRoom(*warp.block, shared, bytes)) return misuse;
  pieces = PiecesOfBox(view, corner, shared);
  return std::nullopt;
}

// `allocation` is kept from one piece to the next.
Misuse Move(Block& block, const Piece& piece, bool loads, std::shared_ptr<Allocation>& allocation) {
  char* const cell = block.shared.data() + (piece.shared - kSharedBase);
  if (loads) std::memset(cell, 0, kCellSize);
  if (piece.bytes == 0) return std::nullopt;
  if (!allocation || !allocation->Holds(piece.global, piece.bytes))
    allocation = block.global.Nearest(piece.global);
  if (!allocation || !allocation->Holds(piece.global, piece.bytes))
    return Format("global address %#x: out of bounds of every allocation", piece.global);
  const uint64_t offset = piece.global - allocation->address();
  if (loads) {
    if (!allocation->IsWritten(offset, piece.bytes))
      return Format("global address %#x: uninitialised read", piece.global);
    std::memcpy(cell, allocation->data() + offset, piece.bytes);
  } else {
    std::memcpy(allocation->data() + offset, cell, piece.bytes);
    allocation->MarkWritten(offset, piece.bytes);
  }
  return std::nullopt;
}

// A load has an mbarrier, and a store has none.
Misuse CopyForLane(Warp& warp, const Instruction& instruction, int lane, Mbarrier* mbarrier) {
  Block& block = *warp.block;
  std::vector<Piece> pieces;
  if (Misuse misuse = FindPieces(warp, instruction, lane, pieces)) return misuse;
  SharedAccess access{mbarrier ? Access::kBulkWrite : Access::kBulkRead,
                      static_cast<uint8_t>(lane),
                      warp.index,
                      0,
                      kCellSize,
                      instruction.line};
  std::shared_ptr<Allocation> allocation;
  for (size_t first = 0; first < pieces.size(); first += kLanes) {
    access.lanes = 0;
    for (size_t i = 0; i < kLanes && first + i < pieces.size(); ++i) {
      const Piece& piece = pieces[first + i];
      if (Misuse misuse = CheckRoom(block, piece.shared, kCellSize)) return misuse;
      if (Misuse misuse = Move(block, piece, mbarrier != nullptr, allocation)) return misuse;
      access.offsets[i] = piece.shared - kSharedBase;
      access.lanes |= LaneMask{mbarrier || piece.bytes != 0} << i;
    }
    if (const auto hazard = mbarrier ? block.shared.Write(access) : block.shared.Read(access))
      return Format("%s shared memory: %s", mbarrier ? "writing" : "reading", hazard->description);
    if (mbarrier) {
      mbarrier->Track(access);
    } else {
      warp.bulk_reads.push_back({access, warp.committed_bulk_groups[lane]});
    }
  }
  return mbarrier ? mbarrier->DeliverBytes(pieces.size() * kCellSize) : std::nullopt;
}

bool Copy(Warp& warp, const Instruction& instruction, LaneMask active) {
  const Mode mode = std::bit_cast<Mode>(instruction.mode);
  ++warp.block->progress;
  CountExecution(warp, instruction);
  for (const int lane : LanesOf{active}) {
    Mbarrier* mbarrier = nullptr;
    if (mode.loads) {
      const int slot = 2 + std::max<int>(mode.rank, 1);
      mbarrier = MbarrierAt(warp, instruction, lane,
                            AddressOf(warp, instruction, slot, instruction.offsets[2], lane));
      if (!mbarrier || !Allow(warp, instruction, lane, mbarrier->CheckFenced(warp.index, lane)) ||
          !Allow(warp, instruction, lane, mbarrier->CheckInPhase(warp.index, lane))) {
        return false;
      }
    }
    if (!Allow(warp, instruction, lane, CopyForLane(warp, instruction, lane, mbarrier)))
      return false;
  }
  return true;
}

bool CommitStores(Warp& warp, const Instruction&, LaneMask active) {
  for (const int lane : LanesOf{active}) ++warp.committed_bulk_groups[lane];
  return true;
}

// The mode is how many of the latest groups may stay in flight.
bool WaitForStores(Warp& warp, const Instruction& instruction, LaneMask active) {
  auto is_done = [&](const BulkRead& read) {
    const int lane = read.source.issuer;
    return (active >> lane & 1) && warp.committed_bulk_groups[lane] - read.group > instruction.mode;
  };
  for (const BulkRead& read : warp.bulk_reads) {
    if (is_done(read)) warp.block->shared.CompleteRead(read.source);
  }
  std::erase_if(warp.bulk_reads, is_done);
  return true;
}

void DefineTransfer(Decoder& d) {
  Mode mode = {};
  if (d.Take("tensor")) {
    mode.rank = 1 + d.TakeOneOf({"1d", "2d", "3d", "4d", "5d"});
    if (mode.rank == 0) return d.Unsupported();
    d.Take("tile");
  }
  mode.loads = d.TakeOneOf({"global", "shared::cluster", "shared::cta"}) > 0;
  d.Require(mode.loads ? "global" : "shared::cta");
  d.Require(mode.loads ? "mbarrier::complete_tx::bytes" : "bulk_group");
  d.AccessesMemory(Space::kShared, kCellSize);
  if (mode.loads) d.Address(Space::kShared, 0);
  d.Address(mode.rank == 0 ? Space::kGlobal : Space::kGeneric, 1, mode.rank);
  if (!mode.loads) d.Address(Space::kShared, 0);
  if (mode.rank == 0) d.Source(kB32);
  if (mode.loads) d.Address(Space::kShared, 2);
  if (d.Take("L2::cache_hint")) d.Source(kB64);
  mode.shared_slot = mode.loads ? 0 : 1 + mode.rank;
  mode.global_slot = mode.loads ? 1 : 0;
  d.instruction().mode = std::bit_cast<uint32_t>(mode);
  d.instruction().handler = Copy;
}

bool PrefetchTensorMap(Warp& warp, const Instruction& instruction, LaneMask active) {
  const uint64_t window = instruction.space == Space::kParameter ? kParameterWindow : 0;
  for (const int lane : LanesOf{active}) {
    TensorView view;
    const uint64_t address = window + AddressOf(warp, instruction, 0, instruction.offsets[0], lane);
    if (!Allow(warp, instruction, lane, ReadTensorMap(*warp.block, address, view))) return false;
  }
  return true;
}

void DefinePrefetch(Decoder& d) {
  d.Require("tensormap");
  d.instruction().space = d.Take("param") ? Space::kParameter : Space::kGeneric;
  d.Address(d.instruction().space);
  d.instruction().handler = PrefetchTensorMap;
}

}  // namespace

void DefineBulkCopy(Decoder& d) {
  if (d.Take("commit_group")) {
    d.instruction().handler = CommitStores;
  } else if (d.Take("wait_group")) {
    d.Take("read");  // Global memory is written at once here.
    d.instruction().mode = d.Integer();
    d.instruction().handler = WaitForStores;
  } else {
    DefineTransfer(d);
  }
}

Definitions BulkCopyDefinitions() { return {{"prefetch", DefinePrefetch}}; }

}  // namespace modelc::cuda::emulator
