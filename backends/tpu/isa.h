// The form of each instruction of program.proto: which are well formed, and how they print.

#ifndef MODELC_BACKENDS_TPU_ISA_H_
#define MODELC_BACKENDS_TPU_ISA_H_

#include <string>

#include "absl/status/status.h"
#include "backends/tpu/program.pb.h"

namespace modelc::tpu {

inline constexpr int kMaxVectorRows = 64;
// The `immediate` of an instruction that works along one axis of a vector.
inline constexpr int64_t kAlongRows = 0, kAlongLanes = 1;

constexpr bool IsVector(uint32_t reg) { return reg % 2 == 1; }
constexpr bool IsArithmetic(Opcode opcode) { return opcode >= ADD && opcode <= POW; }
bool HasResult(Opcode opcode);

// Checks all that does not depend on the values in registers.
absl::Status Verify(const Routine& routine);

// "v3 = add.f32 v1, v2"
std::string Disassemble(const Instruction& instruction);
std::string Disassemble(const Routine& routine);

// "instruction 7 (v3 = add.f32 v1, v2)"
std::string NameInstruction(const Routine& routine, int index);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_ISA_H_
