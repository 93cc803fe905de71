#include "backends/cuda/codegen/attention_block.h"

#include <numbers>
#include <numeric>

#include "backends/cuda/codegen/tma_pipeline.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

// All warps multiply. With TMA, the first also starts the loads.
std::unique_ptr<Pipeline> PipelineFor(Function& function, const AttentionTiling& tiling) {
  if (tiling.uses_tma)
    return std::make_unique<TmaPipeline>(function, tiling.stages, tiling.threads / kWarpSize);
  return std::make_unique<CopyPipeline>(function, tiling.stages, /*ahead=*/1, tiling.units);
}

}  // namespace

void AttentionBlock::Cells::Put(Val vector, Vals& all) const {
  for (int lane = 0; lane < lanes; ++lane) all[first + lane] = LanesOf(vector, lane, 1);
}

AttentionBlock::AttentionBlock(Function& function, const Attention& attention,
                               const AttentionTiling& tiling, bool owns_keys, const Index& number)
    : function_(function),
      builder_(function.builder()),
      indices_(function.indices()),
      attention_(attention),
      tiling_(tiling),
      dtype_(DTypeOf(attention.queries)),
      owns_keys_(owns_keys),
      own_count_(owns_keys ? attention.key_count : attention.query_count),
      other_count_(owns_keys ? attention.query_count : attention.key_count),
      step_count_(CeilDiv(other_count_, tiling.step)),
      elements_(function.NewElementEmitter()),
      pipeline_(PipelineFor(function, tiling)) {
  // With a causal mask, the last queries and the first keys have the most steps. Their blocks start
  // first, so that the kernel does not end with a few long ones.
  const Size blocks = CeilDiv(own_count_, tiling.lines);
  function.indices().AssumeNarrow(
      {blocks, blocks * tiling.lines, step_count_, step_count_ * tiling.step});
  member_ = Delinearize(number / blocks, attention.batch);
  first_line_ = (owns_keys ? number % blocks : Index(blocks - 1) - number % blocks) * tiling.lines;
  builder_.ExpectResidentBlocks(tiling.resident_blocks);
}

Function& AttentionBlock::AddFunction(Kernel& kernel, const Attention& attention,
                                      const AttentionTiling& tiling, bool owns_keys, Size splits) {
  kernel.AddCounts({attention.query_count, attention.key_count});
  const Size lines = owns_keys ? attention.key_count : attention.query_count;
  return kernel.AddFunction(attention.batch_count() * CeilDiv(lines, tiling.lines) * splits,
                            tiling.threads);
}

Point AttentionBlock::PointOf(bool is_key, const Index& line, const Index& column) const {
  return is_key ? Attention::OfKey(member_, line, column)
                : attention_.OfQuery(member_, line, column);
}

Matrix AttentionBlock::MatrixOf(mlir::Value matrix, bool of_keys) const {
  return {.memory = function_.memory().Of(matrix),
          .lines = of_keys ? attention_.key_count : attention_.query_count,
          .depth = WidthOf(matrix),
          .locate = [=, this](const Index& line, const Index& column) {
            return Matrix::Place{OffsetOf({matrix, PointOf(of_keys, line, column)})};
          }};
}

int64_t AttentionBlock::PaddedWidth(mlir::Value matrix) const {
  return WidthOf(matrix) == attention_.key_width ? tiling_.depth : tiling_.columns;
}

SharedTile AttentionBlock::FetchOwn(mlir::Value matrix) const {
  const SharedTile tile(function_, dtype_, tiling_.lines, PaddedWidth(matrix), true);
  tile.Fetch(MatrixOf(matrix, owns_keys_), first_line_, 0);
  return tile.WithDepth(WidthOf(matrix));
}

SharedTile AttentionBlock::AllocateStages(mlir::Value matrix, bool is_scored) {
  const int64_t width = PaddedWidth(matrix);
  const SharedTile tile =
      is_scored
          ? SharedTile(function_, dtype_, tiling_.step, width, true, tiling_.stages)
          : SharedTile(function_, dtype_, width, tiling_.step, false, tiling_.stages).Transposed();
  Matrix source = MatrixOf(matrix, !owns_keys_);
  source.strided = StridedMatricesOf(attention_, matrix);
  source.member = Linearize(member_, attention_.batch);
  loads_.push_back({tile, 0, tiling_.step, source, 0, 0});
  return tile;
}

void AttentionBlock::CreateScoring(const SharedTile& own, const SharedTile& other) {
  scoring_ = TileProduct::Create(function_,
                                 {tiling_.units, tiling_.lines, tiling_.step,
                                  /*keeps_rows_whole=*/true, /*is_transposed=*/owns_keys_},
                                 own, other);
  for (const Index& row : scoring_->rows())
    own_lines_.push_back(function_.Limited(first_line_ + row, own_count_));
}

std::unique_ptr<TileProduct> AttentionBlock::CreateMixing(const SharedTile& own,
                                                          const SharedTile& other) const {
  const SharedTile lines = other.Transposed();
  return TileProduct::Create(
      function_, {tiling_.units, tiling_.lines, lines.lines(), /*keeps_rows_whole=*/true}, own,
      lines);
}

Vals AttentionBlock::JoinRanges(Vals range) const {
  auto join = [&](Val first, Val end) { range = {Min(range[0], first), Max(range[1], end)}; };
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const Val first = builder_.ExchangeWith(range[0], distance);
    join(first, builder_.ExchangeWith(range[1], distance));
  }
  const int64_t warps = function_.threads() / kWarpSize;
  const Pointer memory = function_.AllocateShared(DType::kI32, 2 * warps);
  builder_.When(Equal(indices_.EmitNarrow(function_.thread() % kWarpSize), 0), [&] {
    for (auto [side, end] : llvm::enumerate(range))
      indices_.Store(memory, function_.thread() / kWarpSize * 2 + side, end);
  });
  builder_.Barrier();
  for (int64_t warp = 0; warp < warps; ++warp) {
    const Val first = indices_.Load(memory, 2 * warp);
    join(first, indices_.Load(memory, 2 * warp + 1));
  }
  builder_.Barrier();
  return range;
}

AttentionBlock::Steps AttentionBlock::VisibleSteps() {
  const Val zero = builder_.Integer(0, DType::kI32);
  if (!attention_.hidden_score) return {zero, zero.Like(step_count_)};

  auto keys_of = [&](const Index& query) {
    const Point point = attention_.OfQuery(member_, query);
    Vals keys = elements_.EvaluateAll(attention_.visible, point, 1);
    if (!attention_.is_gradient()) return keys;
    const Val is_settled =
        elements_.Evaluate(attention_.largest, point) > attention_.SettlingScore();
    return Vals{Select(is_settled, keys[0], 0),
                Select(is_settled, keys[1], zero.Like(attention_.key_count))};
  };
  // A block of queries joins their ranges. A block of keys finds the queries whose ranges meet it.
  auto widen = [&](const Index& number, const Vals& range) {
    if (!owns_keys_) {
      const Vals keys = keys_of(function_.Limited(first_line_ + number, own_count_));
      return Vals{Min(range[0], keys[0]), Max(range[1], keys[1])};
    }
    const Vals keys = keys_of(number);
    const Val first = indices_.Emit(first_line_, DType::kI32);
    const Val query = indices_.Emit(number, DType::kI32);
    const Val meets = (keys[0] - tiling_.lines < first) & (keys[1] > first);
    return Vals{Select(meets, Min(range[0], query), range[0]),
                Select(meets, Max(range[1], query + 1), range[1])};
  };
  // Nothing else is in shared memory yet.
  const Vals range = JoinRanges(function_.ForShare(function_.thread(), function_.threads(),
                                                   owns_keys_ ? other_count_ : Size(tiling_.lines),
                                                   {zero.Like(other_count_), zero}, widen));
  function_.ReuseShared();
  const Val first = Max(range[0], 0) / tiling_.step;
  const Val last = (Min(range[1], other_count_) - 1) / tiling_.step;
  const Val is_empty = range[0] >= range[1];
  return {Select(is_empty, 0, first), Select(is_empty, 0, last - first + 1)};
}

AttentionBlock::Progress AttentionBlock::ForSteps(const Progress& start, Val end, Val stride,
                                                  StepAt step_at, Body body) {
  auto bind = [&](Val turn) { return indices_.Bind(turn, step_count_ + 1); };
  auto fill = [&](Val position, const Index& turn) {
    builder_.When(position < end, [&] {
      llvm::SmallVector<Pipeline::Load, 2> loads = loads_;
      const Index first_line = step_at(position) * tiling_.step;
      for (Pipeline::Load& load : loads) load.first_line = first_line;
      pipeline_->Fill(turn, loads);
    });
    pipeline_->Commit();
  };
  fill(start.position, bind(start.turn));
  pipeline_->IncludeEarlierCopies();

  // The loop carries the state, then the turn and the position.
  Vals carried = start.state;
  carried.append({start.turn, start.position});
  carried = builder_.While(
      carried, [&](const Vals& now) { return now.back() < end; },
      [&](Vals now) {
        const Val position = now.pop_back_val();
        const Val turn_number = now.pop_back_val();
        const Index turn = bind(turn_number);
        const Val next = position + stride;
        pipeline_->Await(turn);
        now = body(step_at(position), pipeline_->StageOf(turn), now, [&] {
          if (tiling_.stages > 1) fill(next, turn + 1);
        });
        pipeline_->Release(turn);
        if (tiling_.stages == 1) fill(next, turn + 1);
        now.append({turn_number + 1, next});
        return now;
      });
  pipeline_->Drain();
  const Val position = carried.pop_back_val();
  const Val turn = carried.pop_back_val();
  return {carried, position, turn};
}

void AttentionBlock::ForCells(const Index& step, llvm::function_ref<void(const Cells&)> visit) {
  const PointRef columns = scoring_->columns();
  const int lanes = std::gcd<int64_t>(
      scoring_->run(), (owns_keys_ ? attention_.rows.back() : other_count_).Multiple());
  const Size vectors = other_count_ / lanes;
  for (size_t column = 0; column < columns.size(); column += lanes) {
    const Index vector = (step * tiling_.step + columns[column]) / lanes;
    const Index other = function_.Limited(vector, vectors) * lanes + indices_.Lane(lanes);
    const Val columns_exist = function_.IsBelow(vector, vectors);
    for (auto [row, own] : llvm::enumerate(own_lines_)) {
      const Index& query = owns_keys_ ? other : own;
      visit({.first = row * columns.size() + column,
             .lanes = lanes,
             .of_query = attention_.OfQuery(member_, query),
             .of_score = attention_.OfQuery(member_, query, owns_keys_ ? own : other),
             .row_exists = function_.IsBelow(first_line_ + scoring_->rows()[row], own_count_),
             .columns_exist = columns_exist});
    }
  }
}

Val AttentionBlock::ShareOf(Val score, Val largest) const {
  const Val power = (score - largest) * std::numbers::log2e;
  return FromLanes(llvm::map_to_vector(llvm::seq(power.lanes()), [&](int lane) {
    return builder_.FastExp2(LanesOf(power, lane, 1));
  }));
}

// With 16-bit types, the registers in which scoring left its results are laid out as the tensor
// cores take their left operand. Other weights pass through shared memory.
Vals AttentionBlock::Mix(const TileProduct& mixing, Vals sums, const Vals& weights,
                         const SharedTile& lines) const {
  if (SizeOf(dtype_) == 2) {
    Vals pairs;
    for (size_t i = 0; i < weights.size(); i += 2)
      pairs.push_back(builder_.Pair(Convert(FromLanes({weights[i], weights[i + 1]}), dtype_)));
    return mixing.Await(mixing.AccumulatePairs(sums, pairs, lines.Transposed()));
  }
  const SharedTile tile(function_, dtype_, tiling_.lines, tiling_.step, true);
  scoring_->ForRuns(weights, [&](const Index& row, const Index& columns, Val vector) {
    tile.Store(row, columns, vector);
  });
  builder_.Barrier();
  // With many lines, a step is summed by itself first. A split product always does that, and
  // tf32 rounds the weights by more than their sum drifts.
  if (tiling_.units != Units::kThreads || other_count_.most() <= kSumBlock)
    return mixing.Await(mixing.Accumulate(sums, tile, lines.Transposed()));
  const Vals of_step = mixing.Multiply(tile, lines.Transposed());
  for (auto [sum, own] : llvm::zip(sums, of_step)) sum = sum + own;
  return sums;
}

void AttentionBlock::StoreSums(
    const TileProduct& mixing, const Vals& sums, int64_t width, DType dtype,
    llvm::function_ref<void(const Index&, const Index&, Val)> store) const {
  const int64_t pitch =
      TileProduct::PitchFor(width == attention_.key_width ? tiling_.depth : tiling_.columns);
  function_.ReuseShared();
  const Pointer memory = function_.AllocateShared(dtype, tiling_.lines * pitch);
  mixing.Store(sums, memory, pitch);
  builder_.Barrier();

  const int lanes = std::gcd(kAlignment / SizeOf(dtype), width);
  const int64_t across = width / lanes;
  function_.ForShare(tiling_.lines * across, [&](const Index& vector) {
    const Index y = vector / across;
    const Index x = vector % across * lanes + indices_.Lane(lanes);
    function_.IfBelow(first_line_ + y, own_count_, [&](const Index& line) {
      store(line, x, indices_.Load(memory, y * pitch + x));
    });
  });
  builder_.Barrier();
}

void AttentionBlock::StoreResult(const TileProduct& mixing, const Vals& sums,
                                 mlir::OpResult result) const {
  StoreSums(mixing, sums, WidthOf(result), DTypeOf(result),
            [&](const Index& line, const Index& columns, Val vector) {
              indices_.Store(function_.memory().results[result.getResultNumber()],
                             OffsetOf({result, PointOf(owns_keys_, line, columns)}), vector);
            });
}

}  // namespace modelc::cuda
