// A core's VMEM, which knows what the background units are still reading and writing.

#ifndef MODELC_BACKENDS_TPU_DEVICE_VMEM_H_
#define MODELC_BACKENDS_TPU_DEVICE_VMEM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "backends/tpu/program.pb.h"
#include "runtime/mapping.h"

namespace modelc::tpu {

class Vmem {
 public:
  static constexpr int64_t kInOrder = -1;

  // Elements `offset + low` to `offset + high` of the instruction's part of VMEM.
  struct Use {
    const Instruction* instruction;
    int64_t element_bytes;
    int64_t offset, low, high;
    bool writes;
    // A use in the background lasts until this is waited for.
    int64_t semaphore = kInOrder;
    // The matrix units keep the order of their own uses.
    bool by_matrix_unit = false;
  };

  // Takes the memory that stands for it. `most_in_flight` is room to set aside.
  Vmem(Mapping memory, size_t most_in_flight);

  // Where the element at `offset` is, or null if the use is not allowed.
  char* Begin(const Use& use);
  void Wait(int64_t semaphore);

  // Why the latest use was not allowed.
  std::string Fault(const Routine& routine) const;
  // An instruction whose work has not been waited for, or null.
  const Instruction* unfinished() const {
    return in_flight_.empty() ? nullptr : in_flight_[0].instruction;
  }
  void Reset() { in_flight_.clear(); }

 private:
  struct Range {
    const Instruction* instruction = nullptr;
    int64_t begin = 0, end = 0;
    int64_t semaphore = kInOrder;
    bool writes = false, by_matrix_unit = false;
  };

  Mapping memory_;
  std::vector<Range> in_flight_;
  Range refused_, obstacle_;
};

// The index of an instruction of the routine.
int IndexOf(const Instruction* instruction, const Routine& routine);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_VMEM_H_
