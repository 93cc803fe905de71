// A TPU core: executes one kernel's instructions, which gives both their values and their cycles.
//
// Instructions issue in order, each as soon as its unit is free and the first register of each
// operand is ready. DMA and the matrix units take their work from queues, in the background.

#ifndef MODELC_BACKENDS_TPU_DEVICE_CORE_H_
#define MODELC_BACKENDS_TPU_DEVICE_CORE_H_

#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "backends/tpu/device/decode.h"
#include "backends/tpu/device/dma.h"
#include "backends/tpu/device/matrix_unit.h"
#include "backends/tpu/device/vmem.h"
#include "runtime/interrupt.h"

namespace modelc::tpu {

class Core {
 public:
  struct Task {
    const DecodedRoutine* kernel;
    std::span<char* const> buffers;
    int core;
    // If not, it writes nothing to HBM, and computes only what may change its cycles.
    bool gives_values;
    Interrupt* interrupt = nullptr;  // If it says to stop, the task fails.
  };
  struct Outcome {
    double cycles;  // With the launch.
    bool assertion_failed;
  };

  // Sets aside all that these kernels need, so that running them allocates nothing.
  static absl::StatusOr<std::unique_ptr<Core>> Create(const Chip& chip,
                                                      std::span<const DecodedRoutine> kernels,
                                                      Recorder& recorder);

  // An error names the instruction.
  absl::StatusOr<Outcome> Run(const Task& task);

 private:
  struct Register {
    char* data;
    double first_ready, last_ready;  // Of its group.
  };
  struct MatrixUnit {
    ArrayClock clock;
    float *weights, *sums;
    int64_t depth = 0, columns = 0;  // Of the weights.
    // The stream whose sums have not been popped, the count of its first dimension, and its
    // columns.
    const Instruction* stream = nullptr;
    int64_t first_count = 0, streamed_columns = 0;
    int64_t drained = 0;
  };

  Core(const Chip& chip, Vmem vmem, Recorder& recorder)
      : chip_(chip), vmem_(std::move(vmem)), recorder_(recorder) {}

  void Reset(const Task& task);
  void Issue(const Decoded& decoded);
  // These return false after a fault.
  bool Execute(const Decoded& decoded, int64_t& next);
  bool Fail(const char* fault) {
    fault_ = fault;
    return false;
  }
  bool Check(int64_t semaphore);

  // vector_unit.cc
  void Rearrange(const Decoded& decoded);
  bool Access(const Decoded& decoded);
  bool AccessPlaces(const Decoded& decoded);
  // Between `memory` at each element's place, and `vector`.
  void MovePlaces(const Decoded& decoded, char* memory, char* vector, bool inward);

  // background_units.cc
  bool StartDma(const Decoded& decoded);
  bool StartIndirectDma(const Decoded& decoded);
  void QueueDma(const Decoded& decoded, Traffic traffic);
  bool StartMatrix(const Decoded& decoded);
  bool Push(const Decoded& decoded, MatrixUnit& unit);
  bool Stream(const Decoded& decoded, MatrixUnit& unit);
  bool Pop(const Decoded& decoded, MatrixUnit& unit);
  void Signal(int64_t semaphore, double time) {
    semaphores_[semaphore] = std::max(semaphores_[semaphore], time);
  }
  // Background work starts once the stores before it have landed.
  double BackgroundStart() const { return std::max({now_, free_[kStoreUnit], stored_}); }

  char* Operand(const Decoded& decoded, int index) const {
    return registers_[decoded.operands[index]].data;
  }
  char* Result(const Decoded& decoded) const { return registers_[decoded.result].data; }
  int64_t& Integer(uint32_t reg) const { return *reinterpret_cast<int64_t*>(registers_[reg].data); }
  int64_t Integer(const Decoded& decoded, int index) const {
    return Integer(decoded.operands[index]);
  }

  const Chip& chip_;
  Vmem vmem_;
  Recorder& recorder_;
  Mapping register_file_, matrix_memory_;
  std::vector<Register> registers_;
  std::vector<double> semaphores_;  // When all that was started on each is done.
  std::vector<MatrixUnit> matrix_units_;
  float* streamed_rows_ = nullptr;
  std::vector<int64_t> starts_;

  Task task_{};
  int64_t rows_ = 0;  // Of a vector.
  bool computes_ = false, assertion_failed_ = false;
  double now_ = 0, stored_ = 0;
  std::array<double, kMatrixUnit> free_{};
  const char* fault_ = nullptr;  // Null for a fault of VMEM.
};

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_DEVICE_CORE_H_
