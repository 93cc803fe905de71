#include "backends/cpu/codegen/few_queries.h"

#include "backends/cpu/codegen/vectors.h"

namespace modelc::cpu {
namespace {

// So many vectors of sums hide the latency of an FMA. No vector has fewer lanes.
constexpr int kSums = 4;
// Adding up lanes and moving single sums makes a query cost about as much as this many lanes do.
constexpr int kLanesPerQuery = 4;

}  // namespace

FewQueries::FewQueries(Kernel& kernel, const Attention& attention, const QueryBlock& block,
                       const Index& first, const BlockLength& count)
    : kernel_(kernel),
      builder_(kernel.builder()),
      indices_(kernel.indices()),
      attention_(attention),
      block_(block),
      first_(first),
      count_(count),
      lanes_(kernel.cpu().LoopLanes(sizeof(float))) {}

Val FewQueries::AreFaster() const {
  return block_.count().Emit(builder_) <= lanes_ / kLanesPerQuery;
}

void FewQueries::ScoreInto(Pointer scores) const {
  auto load = [&](mlir::Value matrix, const Index& offset) {
    return LoadPadded(indices_, kernel_.MemoryOf(matrix), offset, lanes_, kernel_.cpu());
  };
  block_.Clear(scores, count_);
  ForEachIn(indices_, block_.count(), [&](const Index& query) {
    const Val is_own = block_.LanesOfQuery(query);
    ForStripsIn(indices_, count_, {kSums, 1}, [&](const Index& top, int keys) {
      auto add = [&](const Index& features, Vals sums) {
        const Val own =
            load(attention_.queries, block_.QueryOffset(attention_.queries, query, features));
        for (auto [key, sum] : llvm::enumerate(sums)) {
          const Index offset = block_.KeyOffset(attention_.keys, first_ + top + key, features);
          sum = Fma(load(attention_.keys, offset), own, sum);
        }
        return sums;
      };
      const Vals zeros(keys, builder_.Zero(DType::kF32, lanes_));
      const Val sums = SumsOfLanes(indices_.ForVectors(attention_.key_width, lanes_, zeros, add));
      for (int key = 0; key < keys; ++key) {
        const Index row = block_.Row(top + key);
        indices_.Store(scores, row,
                       Select(is_own, LanesOf(sums, key, 1), indices_.Load(scores, row)));
      }
    });
  });
}

void FewQueries::MixInto(Pointer mixed, Val fade, Pointer shares) const {
  indices_.For(attention_.value_width, [&](const Index& row) {
    indices_.Store(mixed, block_.Row(row), indices_.Load(mixed, block_.Row(row)) * fade);
  });
  const int width = kSums * lanes_;
  const Pointer sums = builder_.Scratch(DType::kF32, width);
  ForEachIn(indices_, block_.count(), [&](const Index& query) {
    const Val is_own = block_.LanesOfQuery(query);
    indices_.ForBlocks(attention_.value_width, width, [&](const Index& top, int count) {
      const Index features = indices_.Lane(count);
      auto add = [&](const Index& key, const Vals& sum) {
        const Val share = indices_.Load(shares, block_.Element(key, query));
        const Val value = block_.LoadOfKey(attention_.values, first_ + key, top + features);
        return Vals{Fma(share, value, sum[0])};
      };
      const Vals zero = {builder_.Zero(DType::kF32, count)};
      indices_.Store(sums, features, ForEachIn(indices_, count_, zero, add)[0]);
      indices_.For(count, [&](const Index& feature) {
        const Index row = block_.Row(top + feature);
        const Val old = indices_.Load(mixed, row);
        indices_.Store(mixed, row, Select(is_own, old + indices_.Load(sums, feature), old));
      });
    });
  });
}

}  // namespace modelc::cpu
