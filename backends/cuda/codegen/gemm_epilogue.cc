#include "backends/cuda/codegen/gemm_epilogue.h"

#include <numeric>

#include "compiler/codegen/accumulator.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/indexing/summary.h"
#include "dialects/assertion.h"
#include "llvm/ADT/SetVector.h"

namespace modelc::cuda {
namespace {

// What a block of split-K's second function takes, if there are summaries.
constexpr GemmTile kTotalTile = {32, 64};

// Emits the epilogue of several elements with all their stores last, so that their loads are under
// way at once. No later optimisation could do that, since a result may share an argument's memory.
class BatchedElements : public PointerElements {
 public:
  explicit BatchedElements(Function& function)
      : PointerElements(function.indices(), function.memory(), 1), builder_(function.builder()) {}

  // The stores from here on happen only if this holds.
  void StoreIf(Val condition) { condition_ = condition; }
  void Flush() {
    for (const Pending& store : std::exchange(pending_, {})) {
      builder_.When(store.condition,
                    [&] { PointerElements::Store(store.result, store.offset, store.value); });
    }
  }

 private:
  struct Pending {
    Val condition;
    size_t result;
    Index offset;
    Val value;
  };

  void Store(size_t result, const Index& offset, Val value) override {
    pending_.push_back({condition_, result, offset, value});
  }

  Builder& builder_;
  Val condition_;
  std::vector<Pending> pending_;
};

// The arguments that only the prologues and the products read.
llvm::SmallVector<mlir::Value> OperandArguments(const TiledGemm& tiled) {
  llvm::SetVector<mlir::Value> found;
  for (const Contraction& contraction : tiled.contractions)
    found.insert_range(contraction.result.getDefiningOp()->getOperands());
  for (size_t i = 0; i < found.size(); ++i) {
    if (mlir::Operation* op = found[i].getDefiningOp()) found.insert_range(op->getOperands());
  }
  return llvm::filter_to_vector(found, llvm::IsaPred<mlir::BlockArgument>);
}

// The block's threads form rows, each of which has a partial result for every one of `columns`. A
// thread's own are at `row` and `own_columns`. This combines the rows in order, for `finish`.
void CombineDown(Function& function, mlir::Region& combiner, llvm::ArrayRef<Val> partial,
                 const Index& row, const Index& own_columns, int64_t columns,
                 llvm::function_ref<void(const Index& column, const Vals& totals)> finish) {
  IndexEmitter& indices = function.indices();
  const int64_t rows = row.max().fixed() + 1;
  const auto cells = llvm::map_to_vector(
      partial, [&](Val own) { return function.AllocateShared(own.dtype, rows * columns); });
  for (auto [memory, own] : llvm::zip(cells, partial))
    indices.Store(memory, row * columns + own_columns, own);
  function.builder().Barrier();
  function.ForShare(columns, [&](const Index& column) {
    auto load = [&](const Index& from) {
      return llvm::map_to_vector<2>(
          cells, [&](Pointer memory) { return indices.Load(memory, from * columns + column); });
    };
    finish(column, indices.For(rows - 1, load(0), [&](const Index& from, const Vals& so_far) {
      return EmitCombiner(combiner, so_far, load(from + 1));
    }));
  });
  function.builder().Barrier();
}

}  // namespace

GemmEpilogue::GemmEpilogue(Kernel& kernel, const TiledGemm& tiled)
    : kernel_(kernel),
      tiled_(tiled),
      gemm_(tiled.gemm),
      sum_type_(ComputeType(DTypeOf(tiled.contractions[0].result))),
      result_shape_{gemm_.batch.size, gemm_.rows.size, gemm_.columns.size},
      summaries_(kernel.body().getOps<graph::ReduceOp>()) {
  lanes_ = std::min<int64_t>(LanesFor(kernel.body(), gemm_.minor_columns, OperandArguments(tiled)),
                             tiled.schedule.epilogue_lanes);

  const Size splits = tiled.launch.splits;
  Size bytes = OneIfLess(1, splits) * splits * gemm_.products * graph::Product(result_shape_) *
               SizeOf(sum_type_);
  summary_parts_ = gemm_.batch.size *
                   IfLess(1, splits, CeilDiv(gemm_.rows.size, kTotalTile.rows), tiled.TilesDown());
  for (graph::ReduceOp summary : summaries_) {
    for (mlir::Value result : summary.getResults()) {
      parts_bytes_[result] = bytes = RoundUp(bytes, kAlignment);
      bytes += summary_parts_ * gemm_.columns.size * SizeOf(DTypeOf(result));
    }
  }
  kernel.NeedScratch(bytes);
}

void GemmEpilogue::FinishTile(Function& function, const TiledGemm::Tile& tile,
                              const TileProduct& product, const Vals& sums) const {
  const int64_t pitch = TileProduct::PitchFor(tiled_.schedule.tile.columns);
  const int64_t mark = function.SharedMark();
  function.ByWhetherSeveral(tiled_.launch.splits, [&](bool is_split) {
    const Pointer memory =
        function.AllocateShared(is_split ? sum_type_ : DTypeOf(tiled_.contractions[0].result),
                                tiled_.schedule.tile.rows * pitch);
    product.Store(sums, memory, pitch);
    function.builder().Barrier();

    function.ReuseShared(mark);
    EmitRounds(function, tile, {tiled_.schedule.tile.rows, tiled_.TileColumns()}, is_split,
               [&](const Index& y, const Index& x, PointRef) {
                 return llvm::map_to_vector<2>(llvm::seq(gemm_.products), [&](int64_t number) {
                   return function.indices().Load(memory,
                                                  y * pitch + number * tiled_.TileColumns() + x);
                 });
               });
  });
}

void GemmEpilogue::AddLaterFunctions() const {
  kernel_.OnlyIf(OneIfLess(1, tiled_.launch.splits), [&] { EmitTotal(); });
  if (!summaries_.empty()) EmitSummaries();
}

// In each *round*, every thread takes one vector, always in the same columns. A thread whose vector
// lies beyond the result computes the last one inside it instead, so that its loads are in bounds,
// and stores nothing.
void GemmEpilogue::EmitRounds(Function& function, const TiledGemm::Tile& tile, const GemmTile& size,
                              bool is_split, SumsAt sums_at) const {
  IndexEmitter& indices = function.indices();
  const int64_t threads = function.threads();
  const int64_t across = size.columns / lanes_;
  const Size vectors = gemm_.columns.size / lanes_;
  const int64_t rounds = size.rows * across / threads;
  const int64_t at_once = std::gcd(rounds, tiled_.schedule.rounds_at_once);
  MODELC_ASSERT(size.rows * across % threads == 0 && threads % across == 0 &&
                "a tile is whole rounds, and a round is whole rows");
  const Index lane = indices.Lane(lanes_);
  const Index x = function.thread() % across;
  const Index first = tile.left / lanes_ + x;
  const Index columns = function.Limited(first, vectors) * lanes_ + lane;
  const llvm::ArrayRef<graph::ReduceOp> summaries =
      is_split ? llvm::ArrayRef<graph::ReduceOp>() : summaries_;

  Vals inits;
  for (graph::ReduceOp summary : summaries)
    inits.append(function.NewElementEmitter().EvaluateAll(summary.getInits(), {}, lanes_));
  // Adds the elements at a place to the partial results of each summary.
  auto summarize = [&](ElementEmitter& elements, PointRef place, Val exists, const Vals& partial) {
    Vals next;
    for (graph::ReduceOp summary : summaries) {
      const Point point = SummedPoint(summary, tiled_.contractions[0].result, ResultPoint(place));
      Vals own = elements.EvaluateAll(summary.getInputs(), point, lanes_);
      for (auto [number, element] : llvm::enumerate(own))
        element = Select(exists, element, inits[next.size() + number]);
      next.append(EmitCombiner(summary.getCombiner(),
                               Vals(llvm::ArrayRef(partial).slice(next.size(), own.size())), own));
    }
    return next;
  };

  const Vals totals = indices.For(rounds / at_once, inits, [&](const Index& group, Vals partial) {
    BatchedElements elements(function);
    for (int64_t round = 0; round < at_once; ++round) {
      const Index y = (group * at_once + round) * (threads / across) + function.thread() / across;
      const Index row = tile.top + y;
      const Val exists = function.IsBelow(row, gemm_.rows.size) & function.IsBelow(first, vectors);
      const Point place = {tile.batch, function.Limited(row, gemm_.rows.size), columns};
      const Vals sums = sums_at(y, x * lanes_ + lane, place);
      if (is_split) {
        function.builder().When(exists, [&] {
          for (auto [product, sum] : llvm::enumerate(sums))
            indices.Store(function.Scratch(sum_type_), SplitOffset(tile.split, product, place),
                          sum);
        });
        continue;
      }
      elements.StoreIf(exists);
      EmitElements(elements, place, sums);
      partial = summarize(elements, place, exists, partial);
    }
    elements.Flush();
    return partial;
  });
  if (!summaries.empty()) StoreParts(function, tile, size, totals);
}

Point GemmEpilogue::ResultPoint(PointRef place) const {
  return tiled_.At(place[0], place[1], place[2], 0).result;
}

void GemmEpilogue::EmitElements(PointerElements& elements, PointRef place, const Vals& sums) const {
  for (auto [contraction, sum] : llvm::drop_begin(llvm::zip_equal(tiled_.contractions, sums)))
    elements.ProvideEverywhere(contraction.result, Convert(sum, DTypeOf(contraction.result)));
  elements.FinishEpilogue(tiled_.contractions[0].result.getDefiningOp(), ResultPoint(place),
                          {sums[0]});
}

Index GemmEpilogue::SplitOffset(const Index& split, size_t product, PointRef place) const {
  return (split * gemm_.products + static_cast<int64_t>(product)) * graph::Product(result_shape_) +
         Linearize(place, result_shape_);
}

Vals GemmEpilogue::AddSplits(Function& function, PointRef place) const {
  IndexEmitter& indices = function.indices();
  const bool is_long = IsFloat(sum_type_) && tiled_.launch.splits.most() > kSumBlock;
  const Vals zeros(is_long ? 2 : 1, function.builder().Zero(sum_type_, lanes_));
  return llvm::map_to_vector<2>(llvm::seq(gemm_.products), [&](int64_t product) {
    return indices.For(tiled_.launch.splits, zeros, [&](const Index& split, const Vals& sum) {
      const Val part =
          indices.Load(function.Scratch(sum_type_), SplitOffset(split, product, place));
      return is_long ? AddCompensated(sum, part) : Vals{sum[0] + part};
    })[0];
  });
}

// The second function of split-K. Summaries need tiles, but otherwise each thread takes one vector.
void GemmEpilogue::EmitTotal() const {
  if (!summaries_.empty()) {
    const Sizes grid = {gemm_.batch.size, CeilDiv(gemm_.rows.size, kTotalTile.rows),
                        CeilDiv(gemm_.columns.size, kTotalTile.columns)};
    Function& function = kernel_.AddFunction(graph::Product(grid));
    const Point block = Delinearize(function.block(), grid);
    return EmitRounds(
        function, {0, block[0], block[1] * kTotalTile.rows, block[2] * kTotalTile.columns},
        kTotalTile,
        /*is_split=*/false,
        [&](const Index&, const Index&, PointRef place) { return AddSplits(function, place); });
  }
  const Size vectors = graph::Product(result_shape_) / lanes_;
  Function& function = kernel_.AddFunction(CeilDiv(vectors, kBlockThreads));
  function.IfBelow(
      function.block() * kBlockThreads + function.thread(), vectors, [&](const Index& vector) {
        const Point place =
            Delinearize(vector * lanes_ + function.indices().Lane(lanes_), result_shape_);
        PointerElements elements = function.NewElementEmitter();
        EmitElements(elements, place, AddSplits(function, place));
      });
}

Pointer GemmEpilogue::PartsOf(Function& function, mlir::Value result) const {
  return function.Scratch(DTypeOf(result), parts_bytes_.at(result));
}

void GemmEpilogue::StoreParts(Function& function, const TiledGemm::Tile& tile, const GemmTile& size,
                              llvm::ArrayRef<Val> partial) const {
  IndexEmitter& indices = function.indices();
  const int64_t across = size.columns / lanes_;
  const Index part = tile.batch * CeilDiv(gemm_.rows.size, size.rows) + tile.top / size.rows;
  const int64_t mark = function.SharedMark();
  function.builder().Barrier();  // The partial results take the place of the tile's sums.
  for (graph::ReduceOp summary : summaries_) {
    auto store = [&](const Index& x, const Vals& totals) {
      function.IfBelow(tile.left + x, gemm_.columns.size, [&](const Index& column) {
        for (auto [result, total] : llvm::zip(summary.getResults(), totals))
          indices.Store(PartsOf(function, result), part * gemm_.columns.size + column, total);
      });
    };
    CombineDown(function, summary.getCombiner(), partial.take_front(summary.getNumResults()),
                function.thread() / across,
                function.thread() % across * lanes_ + indices.Lane(lanes_), size.columns, store);
    function.ReuseShared(mark);
    partial = partial.drop_front(summary.getNumResults());
  }
}

// A block takes a few columns. Its rows of threads share out the parts.
void GemmEpilogue::EmitSummaries() const {
  constexpr int64_t kMostRows = 128, kPartsEach = 4;
  constexpr int64_t kLeastColumns = 8, kLeastThreads = 128;  // 8 floats make a sector of memory.
  const int64_t rows = llvm::bit_floor<uint64_t>(
      std::clamp<int64_t>(TunedCount(summary_parts_) / kPartsEach, 1, kMostRows));
  const int64_t width = std::max(kLeastColumns, kLeastThreads / rows);
  const Size columns = gemm_.columns.size;
  Function& function = kernel_.AddFunction(CeilDiv(columns, width), rows * width);
  IndexEmitter& indices = function.indices();
  const Index row = function.thread() / width;
  const Index x = function.thread() % width;
  const Index left = function.block() * width;
  const Index own_column = function.Limited(left + x, columns);

  for (graph::ReduceOp summary : summaries_) {
    const Accumulator accumulator(summary.getCombiner(), summary_parts_ / rows);
    auto add = [&](const Index& part, const Vals& so_far) {
      return accumulator.Add(
          so_far, llvm::map_to_vector<2>(summary.getResults(), [&](mlir::Value result) {
            return indices.Load(PartsOf(function, result), part * columns + own_column);
          }));
    };
    const Vals start =
        accumulator.Start(function.NewElementEmitter().EvaluateAll(summary.getInits(), {}, 1));
    const Vals partial =
        accumulator.Finish(function.ForShare(row, rows, summary_parts_, start, add));

    auto store = [&](const Index& own, const Vals& totals) {
      function.IfBelow(left + own, columns, [&](const Index& column) {
        const Point point = KeptPoint(summary, SummedPoint(summary, tiled_.contractions[0].result,
                                                           ResultPoint({0, 0, column})));
        for (auto [yielded, memory] :
             llvm::zip(kernel_.body().back().getOperands(), function.memory().results)) {
          if (yielded.getDefiningOp() != summary) continue;
          indices.Store(memory, OffsetOf({yielded, point}),
                        totals[mlir::cast<mlir::OpResult>(yielded).getResultNumber()]);
        }
      });
    };
    CombineDown(function, summary.getCombiner(), partial, row, x, width, store);
    function.ReuseShared();
  }
}

}  // namespace modelc::cuda
