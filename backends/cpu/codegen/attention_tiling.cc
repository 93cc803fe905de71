#include "backends/cpu/codegen/attention_tiling.h"

#include <algorithm>

#include "backends/cpu/abi.h"

namespace modelc::cpu {
namespace {

constexpr int kMostRows = 12;
constexpr int64_t kMostKeys = 128;

// The totals are running sums with one term for each block of keys. Up to this many, they do not
// drift.
constexpr int64_t kMostBlocks = 2048;

// The sums of a tile, one row of vectors and one broadcast element have to fit the registers.
int MostRows(int queries, const Description& cpu) {
  const int vectors = queries / cpu.LoopLanes(sizeof(float));
  return std::min((cpu.vector_registers - 1) / vectors - 1, kMostRows);
}

// A block's values and scores take three quarters of L1.
int64_t BestKeys(int queries, int rows, int64_t value_width, const Description& cpu) {
  const int64_t floats_in_l1 = cpu.l1_bytes * 3 / 4 / sizeof(float);
  return std::clamp<int64_t>(floats_in_l1 / (value_width + queries), 4 * rows, kMostKeys);
}

// For each query, the stack holds the query, its result, and a score for each key of a block. A
// block is rounded up to whole tiles, which may add `rows` more.
int64_t KeysThatFitStack(int queries, int rows, int64_t key_width, int64_t value_width) {
  return kMaxScratchBytes / int64_t{sizeof(float)} / queries - key_width - value_width - rows;
}

}  // namespace

int MostAttentionQueries(const Description& cpu) {
  return std::max(2 * cpu.LoopLanes(sizeof(float)), 16);
}

bool AttentionFitsStack(int64_t key_width, int64_t value_width, const Description& cpu) {
  const int queries = MostAttentionQueries(cpu);
  const int rows = MostRows(queries, cpu);
  return BestKeys(queries, rows, value_width, cpu) <=
         KeysThatFitStack(queries, rows, key_width, value_width);
}

AttentionTiling ChooseAttentionTiling(graph::AttentionOp op, const Description& cpu,
                                      Chooser& chooser) {
  const graph::ShapeRef keys = graph::ShapeOf(op.getKeys());
  const int64_t value_width = graph::ShapeOf(op).back();
  const int lanes = cpu.LoopLanes(sizeof(float));
  const int most_queries = MostAttentionQueries(cpu);

  AttentionTiling tiling;
  tiling.queries =
      chooser.Number("item_queries", LegalValues::Range(lanes, most_queries, lanes), most_queries);
  const int most_rows = MostRows(tiling.queries, cpu);
  tiling.rows = chooser.Number("tile_rows", LegalValues::Range(1, most_rows), most_rows);

  const int64_t best_keys = BestKeys(tiling.queries, tiling.rows, value_width, cpu);
  const int64_t least_keys =
      std::min(llvm::divideCeilSigned(keys.drop_back().back(), kMostBlocks), best_keys);
  const int64_t most_keys =
      std::min(KeysThatFitStack(tiling.queries, tiling.rows, keys.back(), value_width), kMostKeys);
  tiling.keys = chooser.Number("block_keys", LegalValues::Range(least_keys, most_keys), best_keys);
  return tiling;
}

}  // namespace modelc::cpu
