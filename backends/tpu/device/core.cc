#include "backends/tpu/device/core.h"

#include <algorithm>

#include "backends/tpu/isa.h"
#include "runtime/status_macros.h"

namespace modelc::tpu {
namespace {

constexpr int64_t kWidestElement = sizeof(int64_t);

int64_t VectorBytes(const Routine& routine) {
  return routine.vector_rows() * kLanes * kWidestElement;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Core>> Core::Create(const Chip& chip,
                                                   std::span<const DecodedRoutine> kernels,
                                                   Recorder& recorder) {
  size_t registers = 1, semaphores = 0, instructions = 0, operands = 0;
  int64_t register_bytes = kWidestElement, streamed_rows = 0;
  for (const DecodedRoutine& kernel : kernels) {
    const Routine& routine = *kernel.routine;
    registers = std::max<size_t>(registers, routine.registers());
    semaphores = std::max<size_t>(semaphores, routine.semaphores());
    instructions = std::max(instructions, kernel.code.size());
    register_bytes = std::max(
        register_bytes, (routine.registers() / 2 + 1) * (VectorBytes(routine) + kWidestElement));
    streamed_rows = std::max(streamed_rows, kernel.most_streamed_rows);
    for (const Instruction& instruction : routine.instructions())
      operands = std::max<size_t>(operands, instruction.operands_size());
  }
  ASSIGN_OR_RETURN(Mapping vmem, Mapping::Reserve(VmemBytes(chip)));
  std::unique_ptr<Core> core(new Core(chip, Vmem(std::move(vmem), 2 * instructions), recorder));
  ASSIGN_OR_RETURN(core->register_file_, Mapping::Reserve(register_bytes));
  core->registers_.resize(registers);
  core->semaphores_.resize(semaphores);
  core->starts_.reserve(operands);

  const int64_t pitch = chip.array_columns() + kColumnGroup, weights = chip.array_rows() * pitch;
  const int64_t floats =
      chip.matrix_units() * (weights + streamed_rows * pitch) + streamed_rows * chip.array_rows();
  ASSIGN_OR_RETURN(core->matrix_memory_, Mapping::Reserve(floats * sizeof(float)));
  auto* next = reinterpret_cast<float*>(core->matrix_memory_.data());
  for (int unit = 0; unit < chip.matrix_units(); ++unit, next += weights + streamed_rows * pitch) {
    core->matrix_units_.push_back({ArrayClock(chip), next, next + weights});
  }
  core->streamed_rows_ = next;
  return core;
}

void Core::Reset(const Task& task) {
  const Routine& routine = *task.kernel->routine;
  task_ = task;
  rows_ = routine.vector_rows();
  computes_ = task.gives_values || routine.steered_by_vectors();
  assertion_failed_ = false;
  now_ = stored_ = CyclesIn(chip_.launch_ns(), chip_);
  free_.fill(now_);
  fault_ = nullptr;
  vmem_.Reset();
  std::ranges::fill(semaphores_, 0);
  for (MatrixUnit& unit : matrix_units_) unit = {ArrayClock(chip_), unit.weights, unit.sums};
  char* const vectors = register_file_.data();
  char* const scalars = vectors + routine.registers() / 2 * VectorBytes(routine);
  for (uint32_t reg = 0; reg < std::max(routine.registers(), 1U); ++reg) {
    registers_[reg] = {IsVector(reg) ? vectors + reg / 2 * VectorBytes(routine)
                                     : scalars + reg / 2 * kWidestElement};
  }
  recorder_.SwitchTo(task.core);
}

absl::StatusOr<Core::Outcome> Core::Run(const Task& task) {
  Reset(task);
  const Routine& routine = *task.kernel->routine;
  const std::span<const Decoded> code = task.kernel->code;
  constexpr int64_t kInstructionsPerPoll = 1024;
  for (int64_t next = 0, count = 1; next < std::ssize(code); ++count) {
    if (count % kInstructionsPerPoll == 0 && task.interrupt && task.interrupt->ShouldStop()) {
      return absl::CancelledError();
    }
    const Decoded& decoded = code[next++];
    Issue(decoded);
    if ((decoded.is_skippable && !computes_) || Execute(decoded, next)) continue;
    return absl::InternalError(NameInstruction(routine, &decoded - code.data()) + " " +
                               (fault_ ? fault_ : vmem_.Fault(routine)));
  }
  if (const Instruction* unfinished = vmem_.unfinished()) {
    return absl::InternalError(NameInstruction(routine, IndexOf(unfinished, routine)) +
                               " is never waited for");
  }
  return Outcome{std::max(now_, std::ranges::max(free_)), assertion_failed_};
}

void Core::Issue(const Decoded& decoded) {
  double first = now_, last = 0;
  for (uint32_t operand : decoded.instruction->operands()) {
    first = std::max(first, registers_[operand].first_ready);
    last = std::max(last, registers_[operand].last_ready);
  }
  Register& result = registers_[decoded.result];
  if (decoded.occupancy == 0) {
    result.first_ready = first;
    result.last_ready = last;
    return;
  }
  // It chains onto its operands, but cannot overtake them.
  now_ = std::max(first, free_[decoded.unit]);
  const double end = free_[decoded.unit] = std::max(now_ + decoded.occupancy, last);
  recorder_.Occupy(decoded.unit, now_, end, decoded.occupancy);
  if (decoded.has_result) {
    result.first_ready = now_ + decoded.latency;
    result.last_ready = end + decoded.latency - 1;
  }
}

bool Core::Check(int64_t semaphore) {
  return (semaphore >= 0 && semaphore < task_.kernel->routine->semaphores()) ||
         Fail("names a semaphore that its kernel lacks");
}

bool Core::Execute(const Decoded& decoded, int64_t& next) {
  if (IsArithmetic(decoded.opcode)) {
    decoded.function(Operand(decoded, 0), Operand(decoded, 1), Operand(decoded, 2), Result(decoded),
                     IsVector(decoded.result) ? rows_ * kLanes : 1);
    return true;
  }
  const int64_t immediate = decoded.instruction->immediate();
  switch (decoded.opcode) {
    case CONSTANT:
    case CORE:
      Integer(decoded.result) = decoded.opcode == CORE ? task_.core : immediate;
      return true;
    case LOAD:
    case STORE:
    case TRANSPOSE_LOAD:
    case TRANSPOSE_STORE:
      return Access(decoded);
    case GATHER:
    case SCATTER:
      return AccessPlaces(decoded);
    case DMA_IN:
    case DMA_OUT:
      return Check(Integer(decoded, 0)) && StartDma(decoded);
    case DMA_GATHER:
    case DMA_SCATTER:
      return Check(Integer(decoded, 0)) && StartIndirectDma(decoded);
    case WAIT:
      if (!Check(Integer(decoded, 0))) return false;
      now_ = std::max(now_, semaphores_[Integer(decoded, 0)]);
      vmem_.Wait(Integer(decoded, 0));
      return true;
    case PUSH:
    case STREAM:
    case POP:
      return Check(Integer(decoded, 1)) && StartMatrix(decoded);
    case LOOP:
      if (Integer(decoded, 0) >= Integer(decoded, 1)) next = immediate;
      return true;
    case NEXT:
      if (++Integer(decoded.operands[0]) < Integer(decoded, 1)) next = immediate;
      registers_[decoded.operands[0]].first_ready = now_ + decoded.latency;
      return true;
    case UNLESS:
    case JUMP:
      if (decoded.opcode == JUMP || *Operand(decoded, 0) == 0) next = immediate;
      return true;
    case ASSERT:
      assertion_failed_ |=
          task_.gives_values && std::memchr(Operand(decoded, 0), 0, rows_ * kLanes);
      return true;
    default:
      Rearrange(decoded);
      return true;
  }
}

}  // namespace modelc::tpu
