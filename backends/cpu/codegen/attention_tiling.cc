#include "backends/cpu/codegen/attention_tiling.h"

#include <algorithm>

#include "backends/cpu/abi.h"
#include "dialects/graph/layout.h"
#include "llvm/ADT/SetVector.h"

namespace modelc::cpu {
namespace {

constexpr int kMostRows = 12;
constexpr int64_t kMostKeys = 128;
// Wide heads take fewer queries at once, so that a block still has kFewestKeys.
constexpr int kFewestQueries = 8;  // Of the gradient. Attention itself takes whole vectors.
constexpr int64_t kFewestKeys = 24;
// One for each operand, and for each of the few that graph-fuse-attention may store.
constexpr int64_t kMostTerms = 5;
constexpr int64_t kMostStaged = 2;

// The totals are running sums with one term for each block of keys. Up to this many, they do not
// drift.
constexpr int64_t kMostBlocks = 2048;

// The sums of a tile, one row of vectors and one broadcast element have to fit the registers.
int MostRows(int queries, const Description& cpu) {
  const int vectors = llvm::divideCeil(queries, cpu.LoopLanes(sizeof(float)));
  return std::min((cpu.vector_registers - 1) / vectors - 1, kMostRows);
}

// A block's values and scores take three quarters of L1.
int64_t BestKeys(int queries, int rows, int64_t value_width, const Description& cpu) {
  const int64_t floats_in_l1 = cpu.l1_bytes * 3 / 4 / sizeof(float);
  return std::clamp<int64_t>(floats_in_l1 / (value_width + queries), 4 * rows, kMostKeys);
}

// How many floats the stack has for each query.
int64_t StackFloats(int queries) { return kMaxScratchBytes / int64_t{sizeof(float)} / queries; }

// For each query, the stack holds the query, its result, two statistics, and `arrays` values for
// each key of a block.
int64_t KeysThatFitStack(int queries, int64_t key_width, int64_t value_width, int64_t arrays) {
  return std::min((StackFloats(queries) - key_width - value_width - 2) / arrays, kMostKeys);
}

// The gradient holds the query and the output's gradient twice, and the query's own gradient.
int64_t KeysThatFitGradient(int queries, int64_t key_width, int64_t value_width, int64_t arrays) {
  return std::min((StackFloats(queries) - 3 * key_width - 2 * value_width) / arrays, kMostKeys);
}

// Blocks of at most `most` keys, which are about equally long, and whole tiles if that fits.
int64_t EvenKeys(Size keys, int64_t most, int rows) {
  const int64_t whole_tiles = std::max<int64_t>(most / rows * rows, std::min<int64_t>(most, rows));
  if (keys.is_open()) return whole_tiles;
  const int64_t even = CeilDiv(keys, CeilDiv(keys, whole_tiles)).fixed();
  return std::min<int64_t>(llvm::alignTo(even, rows), whole_tiles);
}

int ChooseKeys(Size keys, int64_t best, int64_t most, int rows, Chooser& chooser) {
  best = EvenKeys(keys, std::min(best, most), rows);
  const int64_t least = std::min(llvm::divideCeilSigned(keys.most(), kMostBlocks), best);
  return chooser.Number("block_keys", LegalValues::Range(least, most), best);
}

}  // namespace

int MostAttentionQueries(const Description& cpu) {
  return std::max(2 * cpu.LoopLanes(sizeof(float)), 16);
}

bool AttentionFitsStack(int64_t key_width, int64_t value_width, bool has_gradient,
                        const Description& cpu) {
  return KeysThatFitStack(cpu.LoopLanes(sizeof(float)), key_width, value_width, 1 + kMostStaged) >=
             kFewestKeys &&
         (!has_gradient || KeysThatFitGradient(kFewestQueries, key_width, value_width,
                                               kMostTerms + kMostStaged) >= kFewestKeys);
}

llvm::SmallVector<mlir::Value> StagedExtras(const Attention& attention) {
  llvm::SmallVector<mlir::Value> staged;
  for (mlir::Value extra : attention.extras) {
    const mlir::Type element = graph::ElementOf(extra);
    if (graph::IterationOrder(graph::TypeOf(extra)).back() == graph::RankOf(extra) - 1 &&
        (element.isF32() || element.isInteger(1)) && std::ssize(staged) < kMostStaged) {
      staged.push_back(extra);
    }
  }
  return staged;
}

llvm::SmallVector<mlir::Value> DistinctTerms(graph::AttentionGradientOp op) {
  const mlir::ValueRange terms = op.getTerms().front().back().getOperands();
  return llvm::to_vector(llvm::SmallSetVector<mlir::Value, 4>(terms.begin(), terms.end()));
}

AttentionTiling ChooseAttentionTiling(const Attention& attention, const Description& cpu,
                                      Chooser& chooser) {
  const int lanes = cpu.LoopLanes(sizeof(float));
  int most_queries = MostAttentionQueries(cpu);
  const int64_t arrays = 1 + std::ssize(StagedExtras(attention));
  const int64_t with_groups = 2 * attention.value_width + 2;
  AttentionTiling tiling;
  // graph-fuse-attention keeps a fixed number of keys from being too many, but not an open one.
  tiling.sums_groups =
      attention.key_count.is_open() && attention.key_count.most() > kMostBlocks * kFewestKeys &&
      KeysThatFitStack(lanes, attention.key_width, with_groups, arrays) >= kFewestKeys;
  auto keys_that_fit = [&](int queries) {
    return KeysThatFitStack(queries, attention.key_width,
                            tiling.sums_groups ? with_groups : attention.value_width, arrays);
  };
  while (keys_that_fit(most_queries) < kFewestKeys) most_queries -= lanes;
  tiling.queries =
      chooser.Number("item_queries", LegalValues::Range(lanes, most_queries, lanes), most_queries);
  const int most_rows = MostRows(tiling.queries, cpu);
  tiling.rows = chooser.Number("tile_rows", LegalValues::Range(1, most_rows), most_rows);
  tiling.keys = ChooseKeys(attention.key_count,
                           BestKeys(tiling.queries, tiling.rows, attention.value_width, cpu),
                           keys_that_fit(tiling.queries), tiling.rows, chooser);
  return tiling;
}

AttentionGradientTiling ChooseAttentionGradientTiling(const Attention& attention,
                                                      const Description& cpu, Chooser& chooser) {
  const int64_t terms = std::max<int64_t>(
      std::ssize(DistinctTerms(mlir::cast<graph::AttentionGradientOp>(attention.op))), 2);
  auto keys_that_fit = [&](int queries) {
    return KeysThatFitGradient(queries, attention.key_width, attention.value_width,
                               terms + std::ssize(StagedExtras(attention)));
  };
  int most_queries = MostAttentionQueries(cpu);
  while (most_queries > kFewestQueries && keys_that_fit(most_queries) < kFewestKeys)
    most_queries /= 2;

  AttentionGradientTiling tiling;
  tiling.queries = chooser.Number(
      "item_queries", LegalValues::Doublings(kFewestQueries, most_queries), most_queries);
  const int most_rows = MostRows(tiling.queries, cpu);
  tiling.rows = chooser.Number("tile_rows", LegalValues::Range(1, most_rows), most_rows);
  // A block's keys and values and their gradients pass through L1 beside its terms.
  tiling.keys = ChooseKeys(attention.key_count, 4 * most_rows, keys_that_fit(tiling.queries),
                           tiling.rows, chooser);
  tiling.in_one_pass = chooser.Flag("in_one_pass", /*is_free=*/true,
                                    attention.batch_count().typical() >= cpu.min_parallelism);
  return tiling;
}

}  // namespace modelc::cpu
