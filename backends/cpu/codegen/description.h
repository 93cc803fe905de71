// The facts about a processor from which the emitters derive their tiles and blocks.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_DESCRIPTION_H_
#define MODELC_BACKENDS_CPU_CODEGEN_DESCRIPTION_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace modelc::cpu {

struct Description {
  // `arch` is "host", "x86-64-v3" or "x86-64-v4". The last two may end in "+vnni".
  static absl::StatusOr<Description> Of(const std::string& arch);

  // The lanes of a loop whose widest element has this size. Wider elements take several registers.
  int LoopLanes(int64_t element_bytes) const {
    return vector_bytes / static_cast<int>(std::min<int64_t>(element_bytes, 4));
  }

  // A contraction's register tile is kTileRows by this many columns. Its accumulators, one row of
  // the column operand and one broadcast element fill the registers.
  int TileColumns(int64_t element_bytes) const {
    const int vectors = (vector_registers - 1) / (kTileRows + 1);
    return vectors * vector_bytes / static_cast<int>(element_bytes);
  }

  // Each row needs a pointer, and x86 has registers for no more.
  static constexpr int kTileRows = 6;

  std::string arch;
  std::string tuning;                 // LLVM's name of the processor to schedule for.
  std::vector<std::string> features;  // Those beyond SSE4.2 and AVX that the code may use.
  // The feature that has vpdpbusd, if any. Only kernels that multiply 8-bit integers need it.
  std::string vnni;
  int vector_bytes;
  int vector_registers;
  int64_t l2_bytes;  // For each core.
  // Gives products of 8-bit integers as plain arithmetic, to test tiles that the host cannot run.
  bool spells_out_products = false;
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_DESCRIPTION_H_
