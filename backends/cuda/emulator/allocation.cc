#include "backends/cuda/emulator/allocation.h"

#include <algorithm>

namespace modelc::cuda::emulator {

std::shared_ptr<Allocation> Allocation::Create(uint64_t address, uint64_t size) {
  auto allocation = std::make_shared<Allocation>();
  allocation->address_ = address;
  allocation->size_ = size;
  // calloc leaves large runs untouched until they are used.
  const uint64_t cells = size / kCellSize + 1;
  allocation->data_.reset(static_cast<char*>(std::calloc(cells, kCellSize)));
  allocation->written_.reset(static_cast<uint16_t*>(std::calloc(cells, sizeof(uint16_t))));
  return allocation->data_ && allocation->written_ ? allocation : nullptr;
}

void Allocation::MarkRange(uint64_t offset, uint64_t size, bool written) {
  for (const uint64_t end = offset + size; offset < end;) {
    const uint32_t step = std::min(end - offset, kCellSize - offset % kCellSize);
    if (written) {
      MarkWritten(offset, step);
    } else {
      Cell(offset).fetch_and(~CellBytes(offset, step), std::memory_order_relaxed);
    }
    offset += step;
  }
}

uint64_t Allocation::RunLength(uint64_t offset, uint64_t limit) const {
  const bool written = IsWritten(offset, 1);
  const uint16_t whole_cell = written ? 0xffff : 0;
  uint64_t length = 0;
  while (length < limit && IsWritten(offset + length, 1) == written) {
    const uint64_t at = offset + length;
    length +=
        Cell(at).load(std::memory_order_relaxed) == whole_cell ? kCellSize - at % kCellSize : 1;
  }
  return std::min(length, limit);
}

}  // namespace modelc::cuda::emulator
