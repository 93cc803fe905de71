#include "backends/cpu/codegen/few_queries.h"

#include "backends/cpu/codegen/vectors.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/math.h"

namespace modelc::cpu {
namespace {

// So many vectors of sums hide the latency of an FMA. No vector has fewer lanes.
constexpr int kSums = 4;
// A query by itself loads each key for one product, and costs about as much as this many lanes.
constexpr int kLanesPerQuery = 4;

// It ignores a NaN in `next`.
Val Larger(Val so_far, Val next) { return Select(next > so_far, next, so_far); }

Val LargestLane(Val vector) {
  for (int half = vector.lanes() / 2; half > 0; half /= 2)
    vector = Larger(LanesOf(vector, 0, half), LanesOf(vector, half, half));
  return vector;
}

// One query and one block of keys.
class SingleQuery {
 public:
  SingleQuery(Kernel& kernel, const Attention& attention, const QueryBlock& block,
              const Index& query, const Index& first, const BlockLength& count, Pointer scores)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        attention_(attention),
        block_(block),
        query_(query),
        first_(first),
        count_(count),
        scores_(scores),
        lanes_(kernel.cpu().LoopLanes(sizeof(float))),
        is_own_(block.LanesOfQuery(query)) {}

  // The steps are those of AttentionEmitter::AddKeys.
  void AddTo(const RunningSoftmax& running) {
    StoreProducts();
    const Val old_highest = indices_.Load(running.highest, block_.Element(0, query_));
    const Val highest = StoreScores(old_highest);
    const Val shift = Select(Equal(highest, -INFINITY), 0, highest);
    const Val fade = math::ExpOfNegative(old_highest - shift);
    const Val sum = StoreShares(shift);
    Update(running.highest, 0, [&](Val) { return highest; });
    Update(running.total, 0, [&](Val total) { return Fma(total, fade, sum); });
    MixValues(running.mixed, fade);
  }

 private:
  // Changes the query's lanes in a row of an array.
  void Update(Pointer array, const Index& row, llvm::function_ref<Val(Val)> change) {
    const Val old = indices_.Load(array, block_.Row(row));
    indices_.Store(array, block_.Row(row), Select(is_own_, change(old), old));
  }

  // `step` gets each vector of keys as its first key and its lanes, which may be partial.
  Val FoldKeys(Val initial, llvm::function_ref<Val(const Index&, const Index&, Val)> step) {
    const Val count = count_.Emit(builder_);
    auto visit = [&](const Index& vector, const Vals& so_far) {
      const Index key = vector * lanes_;
      const Index lanes = indices_.PartialLanes(count - indices_.Emit(key), lanes_);
      return Vals{step(key, lanes, so_far[0])};
    };
    return indices_.For(count.Like(0), (count + (lanes_ - 1)) / lanes_,
                        CeilDiv(count_.most(), lanes_), {Splat(initial, lanes_)}, visit)[0];
  }

  // What the op's region yields for the products of these keys.
  Vals Score(Val products, const Index& keys) {
    const Point point = block_.PointOf(query_, first_ + keys);
    return EmitCombiner(attention_.op->getRegion(0), {products},
                        kernel_.NewElementEmitter().EvaluateAll(attention_.extras, point, 1));
  }

  void StoreProducts() {
    auto load = [&](mlir::Value matrix, const Index& offset) {
      return LoadPadded(indices_, kernel_.MemoryOf(matrix), offset, lanes_, kernel_.cpu());
    };
    ForStripsIn(indices_, count_, {kSums, 1}, [&](const Index& top, int keys) {
      auto add = [&](const Index& features, Vals sums) {
        const Val own =
            load(attention_.queries, block_.QueryOffset(attention_.queries, query_, features));
        for (auto [key, sum] : llvm::enumerate(sums)) {
          const Index offset = block_.KeyOffset(attention_.keys, first_ + top + key, features);
          sum = Fma(load(attention_.keys, offset), own, sum);
        }
        return sums;
      };
      const Vals zeros(keys, builder_.Zero(DType::kF32, lanes_));
      indices_.Store(scores_, top + indices_.Lane(keys),
                     SumsOfLanes(indices_.ForVectors(attention_.key_width, lanes_, zeros, add)));
    });
  }

  // Gives the highest score, of these and the old one.
  Val StoreScores(Val old_highest) {
    return LargestLane(FoldKeys(old_highest, [&](const Index& key, const Index& lanes, Val most) {
      const Val products = indices_.Load(scores_, key + lanes);
      const Val scores = Convert(Score(products, key + lanes)[0], DType::kF32);
      indices_.Store(scores_, key + indices_.Lane(lanes_), scores);
      return Larger(most, scores);
    }));
  }

  // Gives their sum.
  Val StoreShares(Val shift) {
    const bool has_factor = attention_.op->getRegion(0).front().back().getNumOperands() > 1;
    auto add = [&](const Index& key, const Index& lanes, Val sums) {
      const Index place = key + indices_.Lane(lanes_);
      const Val shares = math::ExpOfNegative(indices_.Load(scores_, place) - shift);
      // The factor does not depend on the products.
      indices_.Store(
          scores_, place,
          has_factor ? shares * Convert(Score(shares, key + lanes)[1], DType::kF32) : shares);
      return sums + Select(indices_.IsRepeat(lanes), 0, shares);
    };
    return SumsOfLanes({FoldKeys(builder_.Zero(DType::kF32), add)});
  }

  void MixValues(Pointer mixed, Val fade) {
    const int width = kSums * lanes_;
    const Pointer sums = builder_.Scratch(DType::kF32, width);
    indices_.ForBlocks(attention_.value_width, width, [&](const Index& top, int count) {
      const Index features = indices_.Lane(count);
      auto add = [&](const Index& key, const Vals& sum) {
        const Val value = block_.LoadOfKey(attention_.values, first_ + key, top + features);
        return Vals{Fma(indices_.Load(scores_, key), value, sum[0])};
      };
      const Vals zero = {builder_.Zero(DType::kF32, count)};
      indices_.Store(sums, features, ForEachIn(indices_, count_, zero, add)[0]);
      indices_.For(count, [&](const Index& feature) {
        Update(mixed, top + feature,
               [&](Val old) { return Fma(old, fade, indices_.Load(sums, feature)); });
      });
    });
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  const Attention& attention_;
  const QueryBlock& block_;
  Index query_, first_;
  BlockLength count_;
  Pointer scores_;  // An element for each key. It holds the products, the scores, then the shares.
  int lanes_;
  Val is_own_;  // Whether each lane of the block holds the query.
};

}  // namespace

Val HasFewQueries(Kernel& kernel, const QueryBlock& block) {
  const int lanes = kernel.cpu().LoopLanes(sizeof(float));
  return block.count().Emit(kernel.builder()) <= lanes / kLanesPerQuery;
}

void AddKeysToEachQuery(Kernel& kernel, const Attention& attention, const QueryBlock& block,
                        const Index& first, const BlockLength& count, const RunningSoftmax& running,
                        Pointer spare) {
  ForEachIn(kernel.indices(), block.count(), [&](const Index& query) {
    SingleQuery(kernel, attention, block, query, first, count, spare).AddTo(running);
  });
}

}  // namespace modelc::cpu
