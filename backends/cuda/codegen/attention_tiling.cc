#include "backends/cuda/codegen/attention_tiling.h"

#include "backends/cuda/abi.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kSide = AttentionTiling::kSide;

// Every block reads all the keys and values, so blocks of twice the queries halve that traffic.
// Tensor cores may have them if they fit. They pay if there are still two for each multiprocessor.
int64_t ChooseQueries(graph::AttentionOp op, AttentionTiling tiling, const Description& gpu,
                      Chooser& chooser) {
  tiling.queries = 2 * kSide;
  const bool may_double =
      tiling.units != Units::kThreads && tiling.SharedBytes() <= gpu.shared_bytes;
  const int64_t most = may_double ? tiling.queries : kSide;
  const graph::ShapeRef rows = graph::ShapeOf(op).drop_back();
  const bool has_many =
      rows.back() > kSide && graph::Product(rows) >= 2 * gpu.multiprocessors * tiling.queries;
  return chooser.Number("block_queries", LegalValues::Doublings(kSide, most),
                        has_many ? most : kSide);
}

// On tensor cores, a warp takes 16 queries. With mma and narrow 16-bit values, it may take 32:
// their sums still fit its registers, and each fragment of the keys that it loads serves twice as
// many. A block has at least 4 warps.
int ChooseThreads(const AttentionTiling& tiling, Chooser& chooser) {
  const int64_t most = tiling.units == Units::kThreads ? kBlockThreads : 2 * tiling.queries;
  const bool is_narrow = tiling.columns == kSide && SizeOf(tiling.dtype) == 2;
  const int64_t least = is_narrow && tiling.units == Units::kWarps ? 4 * kWarpSize : most;
  return chooser.Number("threads", LegalValues::Doublings(least, most), least);
}

}  // namespace

AttentionTiling AttentionTiling::Smallest(DType dtype, int64_t key_width, int64_t value_width) {
  const int64_t depth = llvm::alignTo(key_width, kRowBytes / SizeOf(dtype));
  const int64_t columns = llvm::alignTo(value_width, kSide);
  return {dtype, depth, columns};
}

int64_t AttentionTiling::SharedBytes() const {
  // Shares of 16 bits stay in registers.
  const int64_t shares = SizeOf(dtype) == 2 ? 0 : keys;
  return (queries * (depth + shares) + kStages * keys * (depth + columns)) * SizeOf(dtype);
}

AttentionTiling ChooseAttentionTiling(graph::AttentionOp op, const Settings& settings,
                                      Chooser& chooser) {
  AttentionTiling tiling = AttentionTiling::Smallest(
      DTypeOf(op.getQueries()), graph::ShapeOf(op.getKeys()).back(), graph::ShapeOf(op).back());
  tiling.units =
      ChooseUnits(tiling.dtype, settings.uses_tf32 && !op.getHighest(), settings.gpu, chooser);
  tiling.queries = ChooseQueries(op, tiling, settings.gpu, chooser);
  tiling.threads = ChooseThreads(tiling, chooser);
  const int most_blocks = tiling.threads < kBlockThreads ? 2 : 1;
  tiling.resident_blocks =
      chooser.Number("resident_blocks", LegalValues::Range(1, most_blocks), most_blocks);
  return tiling;
}

}  // namespace modelc::cuda
