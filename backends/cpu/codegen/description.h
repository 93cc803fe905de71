// The facts about a processor from which layouts, fusions and schedules are chosen.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_DESCRIPTION_H_
#define MODELC_BACKENDS_CPU_CODEGEN_DESCRIPTION_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace modelc::cpu {

struct Description {
  enum class Family { kX86, kAarch64 };

  // `arch` is "host", or a name with any of its extensions, such as "x86-64-v4+vnni+bf16".
  static absl::StatusOr<Description> Of(const std::string& arch);
  // The best that a processor can run, given whether it has each of LLVM's features.
  static absl::StatusOr<Description> Best(absl::FunctionRef<bool(std::string_view)> has);

  // The lanes of a loop whose widest element has this size. Wider elements take several registers.
  int LoopLanes(int64_t element_bytes) const {
    return vector_bytes / static_cast<int>(std::min<int64_t>(element_bytes, 4));
  }

  // AVX2 can mask its accesses only to elements of 32 and 64 bits, and NEON to none.
  int64_t LeastMaskedBytes() const {
    if (family != Family::kX86) return INT64_MAX;
    return vector_bytes == 64 ? 1 : 4;
  }

  // No cache would keep a result of this size.
  int64_t LeastStreamedBytes() const { return l3_bytes / 2; }

  // A contraction's register tile is kTileRows by this many columns. Its accumulators, one row of
  // the column operand and one broadcast element fill the registers.
  int TileColumns(int64_t element_bytes) const {
    const int vectors = (vector_registers - 1) / (kTileRows + 1);
    return vectors * vector_bytes / static_cast<int>(element_bytes);
  }

  // Each row needs a pointer, and x86 has registers for no more.
  static constexpr int kTileRows = 6;

  Family family = Family::kX86;
  std::string arch;
  std::string tuning;                 // LLVM's name of the processor to schedule for.
  std::vector<std::string> features;  // Those that any kernel may use, besides SSE4.2 and AVX.
  // The features that have dot products of u8 with i8, and of bf16, if any. Only the kernels that
  // use these instructions need them.
  std::string byte_dots, bf16_dots;
  int vector_bytes;
  int vector_registers;
  int64_t l1_bytes = 32 << 10, l2_bytes;  // For each core.
  // What a core can count on. The system reports a whole socket's, which one core may not reach.
  int64_t l3_bytes = 32 << 20;
  // A core needs about this many streams of reads from memory to get all of its bandwidth.
  int64_t memory_streams = 4;

  // The number of threads is known only at run time, so these suit a typical machine. A kernel with
  // fewer than `min_parallelism` work items leaves cores idle. Where further items cost a little
  // more work, it has up to `many_threads` of them. Where they cost nothing, it has `wanted_items`,
  // which also even out between that many threads.
  int64_t min_parallelism = 8;
  int64_t many_threads = 64;
  int64_t wanted_items = 512;
  // In the units of ElementCost. A long loop is cut into work items of about `item_cost`. Less than
  // `grain_cost`, which is about a microsecond, is not worth handing to another thread.
  double item_cost = 32'000;
  double grain_cost = 50'000;

  // Gives dot products as plain arithmetic, to test tiles that the host cannot run.
  bool spells_out_products = false;
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_DESCRIPTION_H_
