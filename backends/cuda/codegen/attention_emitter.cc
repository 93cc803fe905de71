// Emits attention with an online softmax: a block takes some queries past the keys, step by step.
//
// Each row keeps the largest score so far, m, and the sum of exp(score - m). When m grows, that sum
// and the row's weighted values shrink by the same factor, so the scores never leave the registers.
//
// The steps that the queries see come first. The others follow only if some query has not met a
// score far above theirs, as when a mask of large numbers hides all its keys. Splits take the steps
// in turn, so they share the visible ones evenly, however few those are.

#include <numbers>
#include <numeric>

#include "backends/cuda/codegen/attention_block.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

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

// While all of a row is masked, its shares are 0, and not the NaN of ∞ - ∞.
Val ShiftFor(Val largest) { return Select(Equal(largest, -INFINITY), 0, largest); }

// What the splits leave in scratch memory: for each split and each query, its sums. After all those
// come the largest scores, and then the totals.
struct Parts {
  Index Row(const Index& split, const Index& query) const { return split * queries + query; }
  Index Sums(const Index& row, const Index& columns) const { return row * width + columns; }
  Index Largest(const Index& row) const { return row + splits * queries * width; }
  Index Total(const Index& row) const { return Largest(row) + splits * queries; }
  Size Bytes() const { return splits * queries * (width + 2) * sizeof(float); }

  Size splits;
  Size queries;  // Of the whole batch.
  int64_t width;
};

void StoreStatistics(Function& function, graph::AttentionOp op, PointRef query, Val largest,
                     Val total) {
  if (op.getStatistics().empty()) return;
  const Vals statistics = {largest, Select(Equal(largest, -INFINITY), NAN, total)};
  for (auto [result, value] : llvm::zip(op.getStatistics(), statistics)) {
    function.indices().Store(function.memory().results[result.getResultNumber()],
                             OffsetOf({result, Point(query)}), value);
  }
}

class AttentionEmitter {
 public:
  AttentionEmitter(Function& function, const Attention& attention, const AttentionTiling& tiling,
                   const Parts& parts)
      : function_(function),
        builder_(function.builder()),
        indices_(function.indices()),
        attention_(attention),
        op_(mlir::cast<graph::AttentionOp>(attention.op)),
        parts_(parts),
        split_(function.block() % parts.splits),
        block_(function, attention, tiling, /*owns_keys=*/false, function.block() / parts.splits),
        visible_(block_.VisibleSteps()),
        queries_(block_.FetchOwn(attention.queries)),
        keys_(block_.AllocateStages(attention.keys, /*is_scored=*/true)),
        values_(block_.AllocateStages(attention.values, /*is_scored=*/false)),
        mixing_(block_.CreateMixing(queries_, values_)),
        rows_(mixing_->rows().size()) {
    block_.CreateScoring(queries_, keys_);
  }

  void Emit() {
    const Val steps = visible_.count.Like(block_.step_count());
    // Queries that see nothing take all the keys.
    const Val visible = Select(visible_.count > 0, visible_.count, steps);
    // A split with no visible step would have to take all its hidden ones, so it takes none.
    const Val active = Min(visible, parts_.splits);
    const Val split = indices_.Emit(split_, DType::kI32);
    const Val begin = Select(split < active, split, steps);

    Vals state = SoftmaxState{Vals(rows_, builder_.Float(-INFINITY, DType::kF32)),
                              Vals(rows_, builder_.Zero(DType::kF32)), mixing_->Zeros()}
                     .Pack();
    const Val first_turn = begin.Like(0);
    if (attention_.hidden_score.value_or(-INFINITY) == -INFINITY)
      return EmitResults(SoftmaxState::Unpack(
          EmitSteps({state, begin, first_turn}, visible, active).state, rows_));

    // This runs once for the visible steps, and perhaps again for the rest. It carries the state,
    // the turn, the next position and the end of the positions, which is `done` at last. Even with
    // no keys it must run once, to wait for the queries.
    const int64_t done = block_.step_count().least() > 0 ? 0 : -1;
    state.append({first_turn, begin, visible});
    state = builder_.While(
        state, [&](const Vals& now) { return now.back() > done; },
        [&](Vals now) {
          const Val end = now.pop_back_val();
          const Val position = now.pop_back_val();
          const Val turn = now.pop_back_val();
          auto [next_state, next, next_turn] = EmitSteps({now, position, turn}, end, active);
          Val is_settled = builder_.Integer(1, DType::kBool);
          for (const Val largest : SoftmaxState::Unpack(next_state, rows_).largest)
            is_settled = is_settled & (largest > attention_.SettlingScore());
          const Val goes_on = builder_.BarrierAny(~is_settled) & (next < steps);
          next_state.append({next_turn, next, Select(goes_on, steps, done)});
          return next_state;
        });
    state.pop_back_n(3);
    EmitResults(SoftmaxState::Unpack(state, rows_));
  }

 private:
  // A position counts the steps from the first visible one, round and round.
  Index StepAt(Val position) {
    const Size steps = block_.step_count();
    const Val step = visible_.first + position;
    return indices_.Bind(Select(step < steps, step, step - steps), steps);
  }

  AttentionBlock::Progress EmitSteps(const AttentionBlock::Progress& start, Val end, Val stride) {
    auto body = [&](const Index& step, const Index& stage, const Vals& now,
                    llvm::function_ref<void()> prefetch) {
      const Vals products =
          block_.scoring().Multiply(queries_, keys_.Stage(stage).WithDepth(attention_.key_width));
      prefetch();
      return EmitStep(step, block_.scoring().Await(products), values_.Stage(stage),
                      SoftmaxState::Unpack(now, rows_))
          .Pack();
    };
    return block_.ForSteps(start, end, stride, std::bind_front(&AttentionEmitter::StepAt, this),
                           body);
  }

  SoftmaxState EmitStep(const Index& step, const Vals& products, const SharedTile& values,
                        SoftmaxState softmax) {
    auto run_region = [&](const AttentionBlock::Cells& cells) {
      return EmitCombiner(op_.getScore(), {cells.Of(products)},
                          block_.elements().EvaluateAll(attention_.extras, cells.of_score, 1));
    };
    Vals shares(products.size());
    Vals factors(op_.getScore().front().back().getNumOperands() > 1 ? products.size() : 0);
    block_.ForCells(step, [&](const AttentionBlock::Cells& cells) {
      const Vals yielded = run_region(cells);
      cells.Put(Select(cells.columns_exist, Convert(yielded[0], DType::kF32), -INFINITY), shares);
      if (!factors.empty()) cells.Put(Convert(yielded[1], DType::kF32), factors);
    });

    const size_t keys = shares.size() / rows_, columns = mixing_->columns().size();
    for (auto [row, largest, total] : llvm::enumerate(softmax.largest, softmax.totals)) {
      const auto own = llvm::MutableArrayRef(shares).slice(row * keys, keys);
      auto larger = [](Val a, Val b) { return Max(a, b); };
      const Val next = AcrossRow(std::accumulate(own.begin(), own.end(), largest, larger), larger);
      const Val shift = ShiftFor(next);
      const Val fade = block_.ShareOf(largest, shift);
      largest = next;
      for (Val& share : own) share = block_.ShareOf(share, shift);
      total = Fma(total, fade, std::accumulate(own.begin() + 1, own.end(), own.front()));
      for (Val& sum : llvm::MutableArrayRef(softmax.sums).slice(row * columns, columns))
        sum = sum * fade;
    }
    for (auto [share, factor] : llvm::zip(shares, factors)) share = share * factor;
    softmax.sums = block_.Mix(*mixing_, softmax.sums, shares, values);
    return softmax;
  }

  // Combines the values of the threads that share a row. Each of them gets the result.
  Val AcrossRow(Val value, llvm::function_ref<Val(Val, Val)> combine) {
    for (int distance = 1; distance < mixing_->row_threads(); distance *= 2)
      value = combine(value, builder_.ExchangeWith(value, distance));
    return value;
  }

  Index PartRow(const Index& query) {
    const Index member = Linearize(block_.member(), attention_.batch);
    return parts_.Row(split_, member * attention_.query_count + query);
  }

  void EmitResults(const SoftmaxState& softmax) {
    function_.ByWhetherSeveral(parts_.splits,
                               [&](bool is_split) { StoreResults(softmax, !is_split); });
  }

  void StoreResults(SoftmaxState softmax, bool is_whole) {
    const size_t columns = mixing_->columns().size();
    const Val leads_row =
        Equal(indices_.EmitNarrow(function_.thread() % mixing_->row_threads()), 0);
    for (size_t row = 0; row < rows_; ++row) {
      const Val total = AcrossRow(softmax.totals[row], [](Val a, Val b) { return a + b; });
      auto store = [&](const Index& query) {
        if (is_whole) {
          return StoreStatistics(function_, op_, attention_.OfQuery(block_.member(), query),
                                 softmax.largest[row], total);
        }
        const Pointer scratch = function_.Scratch(DType::kF32);
        indices_.Store(scratch, parts_.Largest(PartRow(query)), softmax.largest[row]);
        indices_.Store(scratch, parts_.Total(PartRow(query)), total);
      };
      builder_.When(leads_row, [&] {
        function_.IfBelow(block_.first_line() + mixing_->rows()[row], attention_.query_count,
                          store);
      });
      if (!is_whole) continue;
      // With no keys, the sums are empty and stay 0.
      const Val inverse = Select(function_.IsBelow(0, attention_.key_count), 1 / total, 0);
      for (Val& sum : llvm::MutableArrayRef(softmax.sums).slice(row * columns, columns))
        sum = sum * inverse;
    }

    if (is_whole) return block_.StoreResult(*mixing_, softmax.sums, op_->getResult(0));
    block_.StoreSums(*mixing_, softmax.sums, attention_.value_width, DType::kF32,
                     [&](const Index& query, const Index& own_columns, Val vector) {
                       indices_.Store(function_.Scratch(DType::kF32),
                                      parts_.Sums(PartRow(query), own_columns), vector);
                     });
  }

  Function& function_;
  Builder& builder_;
  IndexEmitter& indices_;
  const Attention& attention_;
  graph::AttentionOp op_;
  const Parts parts_;
  const Index split_;
  AttentionBlock block_;
  const AttentionBlock::Steps visible_;
  const SharedTile queries_, keys_, values_;
  const std::unique_ptr<TileProduct> mixing_;
  const size_t rows_;  // Of each thread.
};

// The second function. Each thread joins the parts of one element of the output, in order.
void EmitJoin(Kernel& kernel, const Attention& attention, const Parts& parts) {
  const Size count = parts.queries * parts.width;
  Function& function = kernel.AddFunction(CeilDiv(count, kBlockThreads));
  Builder& builder = function.builder();
  IndexEmitter& indices = function.indices();
  auto op = mlir::cast<graph::AttentionOp>(attention.op);
  auto load = [&](const Index& offset) {
    return indices.Load(function.Scratch(DType::kF32), offset);
  };

  function.IfBelow(
      function.block() * kBlockThreads + function.thread(), count, [&](const Index& element) {
        const Index query = element / parts.width, column = element % parts.width;
        const Val zero = builder.Zero(DType::kF32);
        const Val largest = indices.For(
            parts.splits, {zero.Like(-INFINITY)}, [&](const Index& split, const Vals& most) {
              return Vals{Max(most[0], load(parts.Largest(parts.Row(split, query))))};
            })[0];
        const Vals sums =
            indices.For(parts.splits, {zero, zero}, [&](const Index& split, const Vals& so_far) {
              const Index row = parts.Row(split, query);
              const Val fade = builder.FastExp2((load(parts.Largest(row)) - ShiftFor(largest)) *
                                                std::numbers::log2e);
              return Vals{Fma(load(parts.Sums(row, column)), fade, so_far[0]),
                          Fma(load(parts.Total(row)), fade, so_far[1])};
            });

        Point point = Delinearize(query, graph::SizesOf(op.getOutput()).drop_back());
        builder.When(Equal(indices.EmitNarrow(column), 0),
                     [&] { StoreStatistics(function, op, point, largest, sums[1]); });
        point.push_back(column);
        indices.Store(function.memory().results[0], OffsetOf({op.getOutput(), point}),
                      Convert(sums[0] / sums[1], DTypeOf(op.getOutput())));
      });
}

}  // namespace

void Emit(Kernel& kernel, const AttentionSchedule& schedule) {
  const Attention attention(kernel.root());
  const Parts parts{schedule.splits, attention.batch_count() * attention.query_count,
                    attention.value_width};
  const Size is_split = OneIfLess(1, parts.splits);
  kernel.NeedScratch(is_split * parts.Bytes());
  Function& function = AttentionBlock::AddFunction(kernel, attention, schedule.tiling,
                                                   /*owns_keys=*/false, parts.splits);
  AttentionEmitter(function, attention, schedule.tiling, parts).Emit();
  kernel.OnlyIf(is_split, [&] { EmitJoin(kernel, attention, parts); });
}

}  // namespace modelc::cuda
