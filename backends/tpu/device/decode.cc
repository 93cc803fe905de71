#include "backends/tpu/device/decode.h"

#include <algorithm>

#include "backends/tpu/isa.h"
#include "runtime/status_macros.h"

namespace modelc::tpu {
namespace {

constexpr double kScalarSlots = 2;
constexpr double kTranscendentalLatency = 4, kCrossLaneLatency = 16;

struct Cost {
  Unit unit;
  double cycles;  // For each register.
  double latency = 1;
};

Cost ArithmeticCost(const Instruction& instruction, const Chip& chip) {
  const double slot = 1.0 / chip.vector_alus();
  const bool floats = IsFloat(DType{instruction.dtype()});
  auto transcendental = [](double cycles) {
    return Cost{kTranscendentalUnit, cycles, kTranscendentalLatency};
  };
  switch (instruction.opcode()) {
      // clang-format off
    case SQRT: case EXP: case LOG: case TANH: return transcendental(1);
    case LOGISTIC: return transcendental(2);
    case SIN: case COS: return transcendental(8);
    case DIV: return floats ? transcendental(1) : Cost{kVectorUnit, 4 * slot};
    case REM: return floats ? transcendental(8) : Cost{kVectorUnit, 6 * slot};
    case POW: return floats ? transcendental(3) : Cost{kVectorUnit, 64 * slot};
    case FMA: return {kVectorUnit, 2 * slot};
    default: return {kVectorUnit, slot};
      // clang-format on
  }
}

Cost VectorCost(const Instruction& instruction, const Chip& chip) {
  constexpr double kShuffle = 4, kElementByElement = 32;
  if (IsArithmetic(instruction.opcode())) return ArithmeticCost(instruction, chip);
  const auto& dims = instruction.dims();
  const double load_ports = std::max(chip.vector_alus() / 2.0, 1.0);
  switch (instruction.opcode()) {
    case LOAD:
      return {kLoadUnit, 1 / load_ports};
    case STORE:
      return {kStoreUnit, 1};
    case TRANSPOSE_LOAD:
    case TRANSPOSE_STORE:
      return {kCrossLaneUnit, std::abs(dims[0].stride()) == 1 ? kShuffle : 4 * kShuffle,
              kCrossLaneLatency};
    case GATHER:
    case SCATTER:
      if (dims[1].count() > 1 && dims[1].stride() != 1)
        return {kCrossLaneUnit, kElementByElement, kCrossLaneLatency};
      return instruction.opcode() == GATHER ? Cost{kLoadUnit, kSublanes / load_ports}
                                            : Cost{kStoreUnit, kSublanes};
    case PERMUTE:
    case SUM_ACROSS:
    case MIN_ACROSS:
    case MAX_ACROSS:
      // Rows meet through the ALUs' own rotations.
      if (instruction.immediate() == kAlongRows) return {kVectorUnit, 4.0 / chip.vector_alus()};
      return {kCrossLaneUnit, kShuffle, kCrossLaneLatency};
    default:
      return {kVectorUnit, 1.0 / chip.vector_alus()};
  }
}

void AddCost(Decoded& decoded, bool on_vectors, const Routine& routine, const Chip& chip) {
  const Instruction& instruction = *decoded.instruction;
  // Register allocation removes moves, and a vector instruction can read a scalar.
  if (decoded.opcode == MOVE || decoded.opcode == SPLAT) return;
  if (!on_vectors || decoded.opcode == DMA_GATHER || decoded.opcode == DMA_SCATTER) {
    decoded.occupancy = 1 / kScalarSlots;
    decoded.latency = 1;
    return;
  }
  const Cost cost = VectorCost(instruction, chip);
  const int64_t rows =
      instruction.dims().empty() ? routine.vector_rows() : instruction.dims(0).count();
  const int64_t registers =
      (rows + kSublanes - 1) / kSublanes * (decoded.element_bytes == 8 ? 2 : 1);
  decoded.unit = cost.unit;
  decoded.occupancy = cost.cycles * registers;
  decoded.latency = cost.latency;
}

Opcode ArithmeticOf(Opcode opcode) {
  return opcode == SUM_ACROSS   ? ADD
         : opcode == MIN_ACROSS ? MIN
         : opcode == MAX_ACROSS ? MAX
                                : opcode;
}

}  // namespace

absl::StatusOr<DecodedRoutine> Decode(const Routine& routine, const Chip& chip) {
  RETURN_IF_ERROR(Verify(routine));
  if (routine.cores() > chip.cores())
    return absl::DataLossError("it needs more cores than the chip has");
  DecodedRoutine all{.routine = &routine,
                     .cores = static_cast<int>(routine.cores()),
                     .steering_buffers = std::vector<bool>(routine.buffer_bytes_size())};
  for (const Instruction& instruction : routine.instructions()) {
    const Opcode opcode = instruction.opcode();
    const DType dtype{instruction.dtype()};
    Decoded& decoded = all.code.emplace_back(
        Decoded{.opcode = opcode, .has_result = HasResult(opcode), .instruction = &instruction});
    if (decoded.has_result) decoded.result = instruction.result();
    if (decoded.has_result || instruction.bytes() > 0 || !instruction.dims().empty())
      decoded.element_bytes = SizeOf(dtype);
    for (int i = 0; i < std::ssize(decoded.operands) && !instruction.operands().empty(); ++i) {
      decoded.operands[i] = instruction.operands(i < instruction.operands_size() ? i : 0);
    }
    const bool on_vectors =
        IsVector(decoded.result) || std::ranges::any_of(decoded.operands, IsVector);
    decoded.is_skippable = on_vectors && instruction.dims().empty();
    AddCost(decoded, on_vectors, routine, chip);

    if (IsArithmetic(ArithmeticOf(opcode))) {
      decoded.function =
          FindAluFunction(ArithmeticOf(opcode), dtype, DType{instruction.source_dtype()});
      if (!decoded.function) {
        return absl::DataLossError(NameInstruction(routine, all.code.size() - 1) +
                                   " does not take that type");
      }
    }
    double rows = 1;
    for (const Dim& dim : instruction.dims()) {
      (dim.stride() < 0 ? decoded.low : decoded.high) += (dim.count() - 1) * dim.stride();
      if (&dim != &*instruction.dims().rbegin()) rows *= dim.count();
    }
    if (opcode == STREAM) {
      if (rows > VmemBytes(chip))
        return absl::DataLossError(NameInstruction(routine, all.code.size() - 1) +
                                   " has more rows than VMEM could hold");
      all.most_streamed_rows = std::max<int64_t>(all.most_streamed_rows, rows);
    }
    all.vmem_bytes = std::max<int64_t>(all.vmem_bytes, instruction.address() + instruction.bytes());
  }
  return all;
}

}  // namespace modelc::tpu
