// Emits attention with an online softmax: a block takes some queries past the keys, step by step.
//
// Each row keeps the largest score so far, m, and the sum of exp(score - m). When m grows, that sum
// and the row's weighted values shrink by the same factor, so the scores never leave the registers.
// A step's keys and values arrive during the step before.
//
// A step has two products. *Scoring* multiplies the queries by the step's keys. A key's *share* is
// exp(score - m), and *mixing* multiplies the shares by the step's values.

#include <cmath>
#include <numbers>
#include <numeric>

#include "backends/cuda/codegen/mask.h"
#include "backends/cuda/codegen/tile_product.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kStages = AttentionTiling::kStages;

// The state of the online softmax for the rows that a thread has a part of. The loop over the steps
// carries it, packed into one list.
struct SoftmaxState {
  static SoftmaxState Unpack(const Vals& all, size_t rows) {
    const llvm::ArrayRef<Val> values = all;
    return {Vals(values.take_front(rows)), Vals(values.slice(rows, rows)),
            Vals(values.drop_front(2 * rows))};
  }
  Vals Pack() const {
    return llvm::to_vector_of<Val, 2>(llvm::concat<const Val>(largest, totals, sums));
  }

  Vals largest;  // The largest score so far, for each row.
  Vals totals;   // Of this thread's own shares, for each row. Threads add theirs up at the end.
  Vals sums;     // Of weighted values, row after row.
};

class AttentionEmitter {
 public:
  AttentionEmitter(Kernel& kernel, graph::AttentionOp op, const AttentionTiling& tiling,
                   Function& function)
      : kernel_(kernel),
        op_(op),
        tiling_(tiling),
        function_(function),
        builder_(function.builder()),
        indices_(function.indices()),
        shape_(graph::ShapeOf(op)),
        query_count_(shape_.drop_back().back()),
        key_count_(graph::ShapeOf(op.getKeys()).drop_back().back()),
        steps_(llvm::divideCeil(key_count_, tiling.keys)),
        mask_(TrailingMask::Of(op)),
        queries_(function, tiling.dtype, tiling.queries, tiling.depth, true),
        keys_(function, tiling.dtype, tiling.keys, tiling.depth, true, kStages),
        values_(function, tiling.dtype, tiling.columns, tiling.keys, false, kStages),
        scoring_(ProductOf(tiling.keys, keys_)),
        mixing_(ProductOf(tiling.columns, values_)) {
    // With a causal mask, the last queries see the most keys. Their blocks start first, so that the
    // kernel does not end with a few long ones.
    const int64_t query_blocks = llvm::divideCeil(query_count_, tiling.queries);
    batch_ = Delinearize(function.block() / query_blocks, shape_.drop_back(2));
    first_query_ = (Index(query_blocks - 1) - function.block() % query_blocks) * tiling.queries;
  }

  void Emit() {
    builder_.ExpectResidentBlocks(tiling_.resident_blocks);
    const size_t rows = mixing_->rows().size();
    queries_.Fetch(MatrixOf(op_.getQueries(), false), first_query_, 0);
    Fetch(0);
    AwaitTiles();
    builder_.Barrier();
    Vals state = SoftmaxState{Vals(rows, builder_.Float(-INFINITY, DType::kF32)),
                              Vals(rows, builder_.Zero(DType::kF32)), mixing_->Zeros()}
                     .Pack();
    // The number of the step comes last. It is carried because a mask may end the loop early.
    state.push_back(builder_.Integer(0, DType::kI32));
    state = builder_.While(
        state, [&](const Vals& now) { return now.back() < steps_; },
        [&](Vals now) {
          const Val step = now.pop_back_val();
          const SoftmaxState softmax =
              EmitStep(indices_.Bind(step, steps_), SoftmaxState::Unpack(now, rows));
          now = softmax.Pack();
          now.push_back(EndStep(step, softmax));
          return now;
        });
    state.pop_back();
    EmitResults(SoftmaxState::Unpack(state, rows));
  }

 private:
  std::unique_ptr<TileProduct> ProductOf(int64_t columns, const SharedTile& b) const {
    return TileProduct::Create(function_,
                               {tiling_.units, tiling_.queries, columns, /*keeps_rows_whole=*/true},
                               queries_, b);
  }

  Point At(const Index& row, const Index& column) const {
    Point point = batch_;
    point.append({row, column});
    return point;
  }

  // A Matrix has lines, which run along the depth of its product. Those of the queries and the keys
  // are their rows. Mixing sums over the keys, so the lines of the values are their columns.
  Matrix MatrixOf(mlir::Value tensor, bool by_columns) const {
    const graph::ShapeRef sizes = graph::ShapeOf(tensor).take_back(2);
    auto locate = [=, this](const Index& line, const Index& depth) {
      return Matrix::Place{OffsetOf({tensor, by_columns ? At(depth, line) : At(line, depth)})};
    };
    return {function_.memory().Of(tensor), sizes[by_columns], sizes[!by_columns], locate};
  }

  // Starts copying a step's keys and values into its stage, unless it is beyond the last.
  void Fetch(const Index& step) {
    function_.IfBelow(step, steps_, [&](const Index& own) {
      keys_.Stage(own % kStages).Fetch(MatrixOf(op_.getKeys(), false), own * tiling_.keys, 0);
      values_.Stage(own % kStages).Fetch(MatrixOf(op_.getValues(), true), 0, own * tiling_.keys);
    });
    builder_.CommitCopies();
  }

  void AwaitTiles() {
    builder_.WaitForCopies(0);
    scoring_->PublishTiles();
  }

  SoftmaxState EmitStep(const Index& step, SoftmaxState softmax) {
    const Vals products = scoring_->Multiply(queries_, keys_.Stage(step % kStages));
    Fetch(step + 1);
    Vals shares = Scores(scoring_->Await(products), step * tiling_.keys);
    const size_t keys = scoring_->columns().size(), columns = mixing_->columns().size();
    for (auto [row, largest, total] : llvm::enumerate(softmax.largest, softmax.totals)) {
      const auto own = llvm::MutableArrayRef(shares).slice(row * keys, keys);
      auto larger = [](Val a, Val b) { return Max(a, b); };
      const Val next = AcrossRow(std::accumulate(own.begin(), own.end(), largest, larger), larger);
      // While all of a row is masked, its shares are 0, and not the NaN of ∞ - ∞.
      const Val shift = Select(Equal(next, -INFINITY), 0, next);
      auto share_of = [&](Val score) {
        return builder_.FastExp2((score - shift) * std::numbers::log2e);
      };
      const Val factor = share_of(largest);
      largest = next;
      for (Val& share : own) share = share_of(share);
      total = Fma(total, factor, std::accumulate(own.begin() + 1, own.end(), own.front()));
      for (Val& sum : llvm::MutableArrayRef(softmax.sums).slice(row * columns, columns))
        sum = sum * factor;
    }
    // With many keys, a step is summed by itself first, which takes more registers. Tensor cores
    // add many products at once, and round the shares by more than their sum drifts.
    const bool sums_apart = tiling_.units == Units::kThreads && key_count_ > kSumBlock;
    const Vals mixed = mixing_->Await(
        Mix(sums_apart ? mixing_->Zeros() : softmax.sums, shares, values_.Stage(step % kStages)));
    for (auto [sum, own] : llvm::zip(softmax.sums, mixed)) sum = sums_apart ? sum + own : own;
    return softmax;
  }

  // Waits for the next step's tiles, and gives its number. Gives `steps_` instead, which ends the
  // loop, once all the remaining keys are masked and would get shares of 0 in every row of the
  // block.
  Val EndStep(Val step, const SoftmaxState& softmax) {
    constexpr double kVanishing = 128;  // In f32, exp(-128) is 0.
    AwaitTiles();
    if (!mask_) {
      builder_.Barrier();
      return step + 1;
    }
    // The last query sees the most keys. Test whether it sees the first key of the next step.
    const Index last_query = first_query_ + (tiling_.queries - 1);
    Val matters = Cast(step + 1, DType::kI64) * (tiling_.keys * mask_->per_key) <=
                  indices_.Emit(last_query * mask_->per_query + mask_->offset);
    // A mask with a finite score hides a key only from rows that have met a far larger score.
    if (mask_->score != -INFINITY) {
      for (const Val largest : softmax.largest)
        matters = matters | ~(largest - mask_->score > kVanishing);
    }
    return Select(builder_.BarrierAny(matters), step + 1, steps_);
  }

  // Turns this thread's products into scores, by the op's own region. The last step may reach
  // beyond the last key, and those scores are -∞.
  Vals Scores(const Vals& products, const Index& first_key) {
    const PointRef rows = scoring_->rows(), columns = scoring_->columns();
    const int lanes = std::gcd<int64_t>(scoring_->run(), key_count_);
    const DType product_type = DTypeOf(op_.getScore().getArgument(0));
    const auto queries = llvm::map_to_vector(rows, [&](const Index& row) {
      return function_.Limited(first_query_ + row, query_count_);
    });
    PointerElements elements = function_.NewElementEmitter();
    Vals scores(products.size());
    for (size_t column = 0; column < columns.size(); column += lanes) {
      const Index vector = (first_key + columns[column]) / lanes;
      const Index key =
          function_.Limited(vector, key_count_ / lanes) * lanes + indices_.Lane(lanes);
      for (auto [row, query] : llvm::enumerate(queries)) {
        const size_t first = row * columns.size() + column;
        const Val product = FromLanes(llvm::ArrayRef(products).slice(first, lanes));
        const Vals extras = elements.EvaluateAll(op_.getExtras(), At(query, key), 1);
        Val score = Convert(
            EmitCombiner(op_.getScore(), {Convert(product, product_type)}, extras)[0], DType::kF32);
        if (vector.max() >= key_count_ / lanes)
          score = Select(indices_.EmitNarrow(vector) < key_count_ / lanes, score, -INFINITY);
        for (int lane = 0; lane < lanes; ++lane)
          scores[first + lane] = LanesOf(Splat(score, lanes), lane, 1);
      }
    }
    return scores;
  }

  // Starts sums + shares · values. With 16-bit types, the registers in which scoring left its
  // results are laid out as the tensor cores take their left operand. Other shares pass through
  // shared memory.
  Vals Mix(const Vals& sums, const Vals& shares, const SharedTile& values) {
    if (SizeOf(tiling_.dtype) == 2) {
      Vals pairs;
      for (size_t i = 0; i < shares.size(); i += 2)
        pairs.push_back(
            builder_.Pair(Convert(FromLanes({shares[i], shares[i + 1]}), tiling_.dtype)));
      return mixing_->AccumulatePairs(sums, pairs, values);
    }
    const SharedTile tile(function_, tiling_.dtype, tiling_.queries, tiling_.keys, true);
    scoring_->ForRuns(shares, [&](const Index& row, const Index& keys, Val vector) {
      tile.Store(row, keys, vector);
    });
    builder_.Barrier();
    return mixing_->Accumulate(sums, tile, values);
  }

  // Combines the values of the threads that share a row. Each of them gets the result.
  Val AcrossRow(Val value, llvm::function_ref<Val(Val, Val)> combine) {
    for (int distance = 1; distance < scoring_->row_threads(); distance *= 2)
      value = combine(value, builder_.ExchangeWith(value, distance));
    return value;
  }

  // Divides by the totals, and stores the rows by way of shared memory, so that neighbouring
  // threads write neighbouring vectors.
  void EmitResults(SoftmaxState softmax) {
    const size_t columns = mixing_->columns().size();
    for (auto [row, total] : llvm::enumerate(softmax.totals)) {
      const Val inverse = 1 / AcrossRow(total, [](Val a, Val b) { return a + b; });
      for (Val& sum : llvm::MutableArrayRef(softmax.sums).slice(row * columns, columns))
        sum = sum * inverse;
    }
    const int64_t pitch = TileProduct::PitchFor(tiling_.columns);
    function_.ReuseShared();
    const Pointer mixed = function_.AllocateShared(DTypeOf(op_), tiling_.queries * pitch);
    mixing_->Store(softmax.sums, mixed, pitch);
    builder_.Barrier();
    const int lanes = LanesFor(kernel_.body(), shape_.back(),
                               llvm::to_vector_of<mlir::Value>(kernel_.body().getArguments()));
    const int64_t across = shape_.back() / lanes;
    function_.ForShare(tiling_.queries * across, [&](const Index& vector) {
      const Index y = vector / across, x = vector % across * lanes + indices_.Lane(lanes);
      function_.IfBelow(first_query_ + y, query_count_, [&](const Index& query) {
        indices_.Store(function_.memory().results[0], OffsetOf({op_, At(query, x)}),
                       indices_.Load(mixed, y * pitch + x));
      });
    });
  }

  Kernel& kernel_;
  graph::AttentionOp op_;
  const AttentionTiling tiling_;
  Function& function_;
  Builder& builder_;
  IndexEmitter& indices_;
  graph::ShapeRef shape_;  // Of the result.
  int64_t query_count_, key_count_, steps_;
  std::optional<TrailingMask> mask_;
  SharedTile queries_, keys_, values_;
  std::unique_ptr<TileProduct> scoring_, mixing_;
  Point batch_;
  Index first_query_;  // The block's first query.
};

}  // namespace

void Emit(Kernel& kernel, const AttentionTiling& tiling) {
  auto op = mlir::cast<graph::AttentionOp>(kernel.root());
  const graph::ShapeRef shape = graph::ShapeOf(op).drop_back();
  const int64_t blocks =
      graph::Product(shape.drop_back()) * llvm::divideCeil(shape.back(), tiling.queries);
  AttentionEmitter(kernel, op, tiling, kernel.AddFunction(blocks, tiling.threads)).Emit();
}

}  // namespace modelc::cuda
