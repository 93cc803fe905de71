#include "backends/tpu/device/vmem.h"

#include <algorithm>

#include "backends/tpu/isa.h"
#include "runtime/text.h"

namespace modelc::tpu {

Vmem::Vmem(Mapping memory, size_t most_in_flight) : memory_(std::move(memory)) {
  in_flight_.reserve(most_in_flight);
}

char* Vmem::Begin(const Use& use) {
  constexpr int64_t kFar = int64_t{1} << 56;
  const Instruction& instruction = *use.instruction;
  const int64_t address = instruction.address();
  const int64_t at = address + std::clamp(use.offset, -kFar, kFar) * use.element_bytes;
  const Range range{use.instruction,
                    at + use.low * use.element_bytes,
                    at + (use.high + 1) * use.element_bytes,
                    use.semaphore,
                    use.writes,
                    use.by_matrix_unit};
  auto refuse = [&](const Range& obstacle) {
    refused_ = range;
    obstacle_ = obstacle;
    return nullptr;
  };
  if (range.begin < address || range.end > address + static_cast<int64_t>(instruction.bytes()) ||
      range.end > std::ssize(memory_.bytes())) {
    return refuse({});
  }
  Range* sibling = nullptr;
  for (Range& other : in_flight_) {
    if (range.by_matrix_unit && other.by_matrix_unit) {
      if (other.instruction == range.instruction && other.semaphore == range.semaphore)
        sibling = &other;
    } else if (range.begin < other.end && other.begin < range.end &&
               (range.writes || other.writes)) {
      return refuse(other);
    }
  }
  if (sibling) {
    sibling->begin = std::min(sibling->begin, range.begin);
    sibling->end = std::max(sibling->end, range.end);
  } else if (use.semaphore != kInOrder) {
    in_flight_.push_back(range);
  }
  return memory_.data() + at;
}

void Vmem::Wait(int64_t semaphore) {
  std::erase_if(in_flight_, [&](const Range& range) { return range.semaphore == semaphore; });
}

std::string Vmem::Fault(const Routine& routine) const {
  const std::string use = Format("%s VMEM bytes %d to %d", refused_.writes ? "writes" : "reads",
                                 refused_.begin, refused_.end - 1);
  if (obstacle_.instruction) {
    return Format("%s, which %s may still be %s: semaphore %d has not been waited for", use,
                  NameInstruction(routine, IndexOf(obstacle_.instruction, routine)),
                  obstacle_.writes ? "writing" : "reading", obstacle_.semaphore);
  }
  return refused_.end > std::ssize(memory_.bytes())
             ? Format("overflows VMEM: it %s, but there are %d", use, memory_.bytes().size())
             : use + ", outside its own buffer";
}

int IndexOf(const Instruction* instruction, const Routine& routine) {
  const auto& all = routine.instructions();
  return std::find(all.pointer_begin(), all.pointer_end(), instruction) - all.pointer_begin();
}

}  // namespace modelc::tpu
