// The core's instructions that move elements within registers, and between them and VMEM.

#include <algorithm>

#include "backends/tpu/device/core.h"
#include "backends/tpu/device/numbers.h"
#include "backends/tpu/isa.h"

namespace modelc::tpu {
namespace {

// Repeats the first row, or the first lane of each, where only that was loaded.
template <typename T>
void Repeat(const Instruction& load, T* vector, int64_t rows) {
  if (load.dims(1).count() == 1) {
    for (int64_t row = 0; row < load.dims(0).count(); ++row)
      std::fill_n(vector + row * kLanes, kLanes, vector[row * kLanes]);
  }
  if (load.dims(0).count() == 1) {
    for (int64_t row = 1; row < rows; ++row) std::copy_n(vector, kLanes, vector + row * kLanes);
  }
}

template <typename T>
void FinishLoad(const Instruction& load, T* vector, int64_t rows) {
  if (DType{load.dtype()} == DType::kBool) {
    for (T& element : std::span(vector, load.dims(0).count() * kLanes)) element = element != 0;
  }
  Repeat(load, vector, rows);
}

// Folds the second half onto the first until one is left, and repeats that.
template <typename T>
void CombineAcross(AluFunction combine, T* elements, int64_t count, int64_t width) {
  for (int64_t left = count; left > 1; left -= left / 2) {
    combine(elements, elements + (left - left / 2) * width, nullptr, elements, left / 2 * width);
  }
  for (int64_t i = 1; i < count; ++i) std::copy_n(elements, width, elements + i * width);
}

}  // namespace

void Core::Rearrange(const Decoded& decoded) {
  const bool along_rows = decoded.instruction->immediate() == kAlongRows;
  const int64_t count = IsVector(decoded.result) ? rows_ * kLanes : 1;
  VisitWidth(decoded.element_bytes, [&]<typename T>(T) {
    T* result = reinterpret_cast<T*>(Result(decoded));
    const T* operand = reinterpret_cast<const T*>(Operand(decoded, 0));
    if (decoded.opcode == SPLAT) {
      std::fill_n(result, count, *operand);
    } else if (decoded.opcode == IOTA) {
      for (int64_t i = 0; i < count; ++i) result[i] = along_rows ? i / kLanes : i % kLanes;
    } else if (decoded.opcode == PERMUTE) {
      const auto* places = reinterpret_cast<const uint32_t*>(Operand(decoded, 1));
      for (int64_t i = 0; i < count; ++i) {
        result[i] = operand[along_rows ? places[i] % rows_ * kLanes + i % kLanes
                                       : i - i % kLanes + places[i] % kLanes];
      }
    } else {
      std::memmove(result, operand, count * sizeof(T));
    }
    if (!decoded.function) return;
    if (along_rows) return CombineAcross(decoded.function, result, rows_, kLanes);
    for (int64_t row = 0; row < rows_; ++row)
      CombineAcross(decoded.function, result + row * kLanes, kLanes, 1);
  });
}

bool Core::Access(const Decoded& decoded) {
  const Instruction& instruction = *decoded.instruction;
  const bool loads = decoded.has_result;
  char* const memory = vmem_.Begin({&instruction, decoded.element_bytes, Integer(decoded, 0),
                                    decoded.low, decoded.high, !loads});
  if (!memory) return false;
  if (!loads) stored_ = free_[decoded.unit];
  if (loads && !IsVector(decoded.result)) {
    std::memcpy(Result(decoded), memory, decoded.element_bytes);
    if (DType{instruction.dtype()} == DType::kBool) *Result(decoded) = *memory != 0;
    return true;
  }
  if (!computes_) return true;
  const Dim &down = instruction.dims(0), &across = instruction.dims(1);
  VisitWidth(decoded.element_bytes, [&]<typename T>(T) {
    T* const vector = reinterpret_cast<T*>(loads ? Result(decoded) : Operand(decoded, 1));
    for (int64_t row = 0; row < down.count(); ++row) {
      T *lanes = vector + row * kLanes, *line = reinterpret_cast<T*>(memory) + row * down.stride();
      if (across.stride() == 1) {
        std::copy_n(loads ? line : lanes, across.count(), loads ? lanes : line);
        continue;
      }
      for (int64_t lane = 0; lane < across.count(); ++lane, line += across.stride()) {
        loads ? lanes[lane] = *line : * line = lanes[lane];
      }
    }
    if (loads) FinishLoad(instruction, vector, rows_);
  });
  return true;
}

bool Core::AccessPlaces(const Decoded& decoded) {
  const Instruction& instruction = *decoded.instruction;
  const bool loads = decoded.has_result;
  char* const memory = vmem_.Begin({&instruction, decoded.element_bytes, Integer(decoded, 0), 0,
                                    instruction.immediate() - 1, !loads});
  if (!memory) return false;
  if (!loads) stored_ = free_[decoded.unit];
  if (!computes_) return true;
  MovePlaces(decoded, memory, loads ? Result(decoded) : Operand(decoded, 2), loads);
  if (!loads) return true;
  VisitWidth(decoded.element_bytes, [&]<typename T>(T) {
    FinishLoad(instruction, reinterpret_cast<T*>(Result(decoded)), rows_);
  });
  return true;
}

void Core::MovePlaces(const Decoded& decoded, char* memory, char* vector, bool inward) {
  const Instruction& instruction = *decoded.instruction;
  const char* const places = Operand(decoded, 1);
  const bool is_wide = DType{instruction.source_dtype()} == DType::kI64;
  VisitWidth(decoded.element_bytes, [&]<typename T>(T) {
    T *const all = reinterpret_cast<T*>(memory), *const own = reinterpret_cast<T*>(vector);
    for (int64_t row = 0; row < instruction.dims(0).count(); ++row) {
      for (int64_t i = row * kLanes, end = i + instruction.dims(1).count(); i < end; ++i) {
        const int64_t place = is_wide ? reinterpret_cast<const int64_t*>(places)[i]
                                      : reinterpret_cast<const int32_t*>(places)[i];
        const bool is_inside = place >= 0 && place < instruction.immediate();
        if (inward) {
          own[i] = is_inside ? all[place] : 0;
        } else if (is_inside) {
          all[place] = own[i];
        }
      }
    }
  });
}

}  // namespace modelc::tpu
