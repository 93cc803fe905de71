// Emits a contraction, cut up as tiling.h describes, with the rest of its fusion as an epilogue.
//
// Each row of a tile has its own pointer into `a`, so a tile may span the end of an image's row,
// and a convolution needs no im2col copy. For a tap in the padding, the pointer is to zeros.
//
// The functions below follow the loops from the outside in: EmitItem, EmitTile, Accumulate,
// EmitDepthLoop with EmitSteps for each loop of the depth, and Multiply for one step of the sum.

#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/dot_products.h"
#include "backends/cpu/codegen/kernel.h"
#include "backends/cpu/codegen/tiling.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "dialects/assertion.h"

namespace modelc::cpu {
namespace {

// How many tiles ahead the epilogue's memory is fetched.
constexpr int kTilesAhead = 2;
// With Prefetch::kWithinPanel, how many steps of the sum ahead the panel is fetched.
constexpr int64_t kStepsAhead = 16;

class ContractionEmitter {
 public:
  ContractionEmitter(Kernel& kernel, mlir::Operation* op, const Tiling& tiling)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        contraction_(op),
        tiling_(tiling),
        loops_(LoopsOf(contraction_, tiling_, kernel.cpu())),
        sum_type_(ComputeType(DTypeOf(contraction_.result))),
        axes_(contraction_.sizes.size()),
        rows_(LoopRun::Over(contraction_.rows, contraction_.sizes)) {}

  void Emit() {
    // With several blocks of the depth, every tile of the item keeps its totals between them.
    const int64_t tile_size = int64_t{loops_.height} * TileWidth();
    totals_ =
        builder_.Scratch(loops_.total_type, tile_size * (IsBlocked() ? tiling_.tiles_per_item : 1));
    const LoopRun batch = LoopRun::Over(contraction_.batch, contraction_.sizes);
    const int64_t row_blocks = llvm::divideCeil(loops_.tiles, tiling_.tiles_per_item);
    const double cost = static_cast<double>(graph::CountOf(contraction_.result)) *
                        contraction_.Count(contraction_.depth);
    const int64_t columns = contraction_.sizes[contraction_.column];
    graph::Shape items = {batch.size, row_blocks, llvm::divideCeilSigned(columns, TileWidth())};
    const int rows_at = tiling_.rows_lead ? 0 : 1;
    if (tiling_.rows_lead) std::swap(items[0], items[1]);
    kernel_.ForEachItem(items, cost, [&](PointRef item) {
      MoveTo(batch, item[1 - rows_at]);
      InBlock(indices_, columns, TileWidth(), item[2],
              [&](const Index& first, int width) { EmitItem(item[rows_at], first, width); });
    });
  }

 private:
  // The columns of one panel.
  struct Columns {
    Index first;
    int count;  // Those that exist in the result.
    int lanes;  // Those that are computed, which may include padding.
  };

  bool IsBlocked() const { return tiling_.depth_blocks > 1; }
  int TileWidth() const { return tiling_.width * tiling_.panels_per_tile; }
  // Sets the run's axes in `axes_`, given the position along it.
  void MoveTo(const LoopRun& run, const Index& position) {
    PlaceRun(run, position, contraction_.sizes, axes_);
  }

  void EmitItem(const Index& row_block, const Index& first_column, int width) {
    columns_.clear();
    for (int start = 0; start < width; start += tiling_.width) {
      const int count = std::min(tiling_.width, width - start);
      columns_.push_back(
          {first_column + start, count, count == tiling_.width ? count : loops_.last_width});
    }
    const Val first_tile = indices_.Emit(row_block * tiling_.tiles_per_item);
    const Val tiles = Min(loops_.tiles - first_tile, tiling_.tiles_per_item);
    indices_.For(tiling_.depth_blocks, [&](const Index& block) {
      depth_block_ = block;
      indices_.For(tiles.Like(0), tiles, tiling_.tiles_per_item, [&](const Index& tile) {
        tile_in_item_ = tile;
        EmitTile(indices_.Bind(first_tile + indices_.Emit(tile), loops_.tiles));
      });
    });
  }

  // One block of the depth for the tile of this number, and its epilogue after the last block.
  void EmitTile(const Index& number) {
    const int tall = loops_.height;
    line_start_ = number / tiling_.tiles_per_line * tiling_.line;
    const Val tile = indices_.Emit(number % tiling_.tiles_per_line);
    // Within the line. Each short tile before this one moves it up by a row.
    const Val first_row = tile * tall - Max(tile - loops_.tall_tiles, 0);
    Val height = tile.Like(tall);
    if (loops_.tall_tiles == tiling_.tiles_per_line) {
      Accumulate(first_row, tall);
    } else {
      const Val is_tall = tile < loops_.tall_tiles;
      builder_.When(
          is_tall, [&] { Accumulate(first_row, tall); }, [&] { Accumulate(first_row, tall - 1); });
      height = Select(is_tall, height, tall - 1);
    }
    builder_.When(Equal(indices_.Emit(depth_block_), tiling_.depth_blocks - 1), [&] {
      indices_.For(height.Like(0), height, tall, [&](const Index& row) {
        EmitEpilogue(first_row + indices_.Emit(line_start_ + row), row);
      });
    });
  }

  // Where in `totals_` the current tile has the vector for one row and one panel.
  Index SumOffset(const Index& row, size_t panel, int lanes) {
    const Index tile = IsBlocked() ? tile_in_item_ : 0;
    return (tile * loops_.height + row) * TileWidth() + panel * tiling_.width +
           indices_.Lane(lanes);
  }

  // Adds one block of the depth to the totals of a tile. Lists of sums have one vector for each row
  // of the first panel, then one for each row of the next, and so on.
  void Accumulate(Val first_row, int height) {
    const Index first = line_start_ + indices_.Bind(first_row, tiling_.line - height + 1);
    row_positions_.clear();
    for (int row = 0; row < height; ++row) row_positions_.push_back(first + row);
    sum_offsets_.clear();
    for (size_t panel = 0; panel < columns_.size(); ++panel) {
      for (int row = 0; row < height; ++row)
        sum_offsets_.push_back(SumOffset(row, panel, columns_[panel].lanes));
    }
    if (loops_.parts) {
      builder_.When(Equal(indices_.Emit(depth_block_), 0),
                    [&] { StoreTotals(Zeros(loops_.total_type)); });
    }
    // Without parts, the loops carry the sums and give them back to be stored. With parts, each
    // part adds its own sums to the totals, so the outer loops carry nothing, and nothing is stored
    // here.
    auto sum_up = [&](bool is_interior) {
      tests_rows_ = !is_interior;
      depth_loops_ = is_interior ? *loops_.interior_depth : loops_.depth;
      return EmitDepthLoop(0, loops_.parts ? Vals() : Zeros(sum_type_));
    };
    StoreTotals(loops_.interior_depth
                    ? builder_.If(
                          IsInterior(), [&] { return sum_up(true); }, [&] { return sum_up(false); })
                    : sum_up(false));
  }

  Vals Zeros(DType dtype) {
    return llvm::map_to_vector<2>(
        sum_offsets_, [&](const Index& place) { return builder_.Zero(dtype, place.lanes()); });
  }

  void StoreTotals(const Vals& totals) {
    for (auto [place, total] : llvm::zip(sum_offsets_, totals))
      indices_.Store(totals_, place, total);
  }

  void AddToTotals(const Vals& sums) {
    for (auto [place, sum] : llvm::zip_equal(sum_offsets_, sums))
      indices_.Store(totals_, place, indices_.Load(totals_, place) + Cast(sum, totals_.dtype));
  }

  // Whether the point of `a` for the current axes is clear of the borders that divide rows, and
  // `inside` holds too. Gives nothing if there is nothing to test.
  std::optional<Val> IsInside(std::optional<Val> inside = std::nullopt) {
    const Point point = contraction_.At(axes_).a;
    for (const Contraction::Border& border : contraction_.borders) {
      if (!DividesRows(contraction_, border)) continue;
      const Val holds = Bitcast(indices_.Emit(point[border.dim]), DType::kU64) <
                        graph::ShapeOf(contraction_.a)[border.dim];
      inside = inside ? *inside & holds : holds;
    }
    return inside;
  }

  // Whether the tile is interior. If a row's first and last taps are inside, so are those between.
  Val IsInterior() {
    std::optional<Val> interior;
    for (bool last : {false, true}) {
      for (int64_t axis : contraction_.depth) axes_[axis] = last ? contraction_.sizes[axis] - 1 : 0;
      for (const Index& row : row_positions_) {
        MoveTo(rows_, row);
        interior = IsInside(interior);
      }
    }
    MODELC_ASSERT(interior && "interior loops need a border that divides rows");
    return *interior;
  }

  // If the loop is over a tap whose border is the same for all rows, gives the range of its `size`
  // iterations from `start` that lies inside the image. The others would only add zeros.
  std::optional<std::pair<Val, Val>> BoundsOf(const LoopRun& run, const Index& start,
                                              int64_t size) {
    for (const Contraction::Border& border : contraction_.borders) {
      if (DividesRows(contraction_, border) || !llvm::is_contained(run.dims, border.tap)) continue;
      MoveTo(run, start);
      const Val origin = indices_.Emit(contraction_.At(axes_).a[border.dim]);
      auto steps_to = [&](int64_t edge) {
        return Min((Max(edge - origin, 0) + (border.dilation - 1)) / border.dilation, size);
      };
      return std::pair(steps_to(0), steps_to(graph::ShapeOf(contraction_.a)[border.dim]));
    }
    return std::nullopt;
  }

  // The loop of the depth at `level`, and those inside it, for the current block.
  Vals EmitDepthLoop(size_t level, const Vals& sums) {
    const int64_t size = depth_loops_[level].size / (level == 0 ? tiling_.depth_blocks : 1);
    const Index start = level == 0 ? depth_block_ * size : 0;
    const Index outer = level == 0 ? 0 : position_in_block_ * size;
    if (!loops_.parts || loops_.parts->loop != level)
      return EmitSteps(level, start, size, outer, sums);
    indices_.ForBlocks(size, loops_.parts->length, [&](const Index& first, int length) {
      AddToTotals(EmitSteps(level, start + first, length, outer + first, Zeros(sum_type_)));
    });
    return {};
  }

  // `size` iterations of one loop of the depth. `start` is the first one's position in that loop,
  // and `outer` its position in the block of the depth.
  Vals EmitSteps(size_t level, const Index& start, int64_t size, const Index& outer,
                 const Vals& sums) {
    const LoopRun& run = depth_loops_[level];
    const bool innermost = level + 1 == depth_loops_.size();
    const auto bounds = BoundsOf(run, start, size);
    if (innermost) PointAtRows(run, start);

    auto step = [&](const Index& at, const Vals& partial) {
      MoveTo(run, start + at);
      position_in_block_ = outer + at;
      return innermost ? Multiply(partial) : EmitDepthLoop(level + 1, partial);
    };
    if (bounds) return indices_.For(bounds->first, bounds->second, size, sums, step);
    if (!innermost) return indices_.For(size, sums, step);

    return indices_.ForBlocks(size, tiling_.unroll, sums,
                              [&](const Index& first, int count, Vals partial) {
                                for (int k = 0; k < count; ++k) {
                                  partial = step(first + k, partial);
                                  if (k == 0 && tiling_.prefetch == Prefetch::kNextPanel)
                                    PrefetchNextPanel();
                                }
                                return partial;
                              });
  }

  // Sets each row's pointer to the first element that it reads in the innermost loop, or to zeros
  // if that is in the padding.
  void PointAtRows(const LoopRun& inner, const Index& start) {
    const Pointer memory = kernel_.MemoryOf(contraction_.a);
    MoveTo(inner, start);
    row_pointers_.clear();
    for (const Index& row : row_positions_) {
      MoveTo(rows_, row);
      inner_start_ = OffsetInA();
      Pointer pointer = builder_.Advance(memory, indices_.Emit(inner_start_));
      if (const std::optional<Val> inside = tests_rows_ ? IsInside() : std::nullopt) {
        if (!zeros_) {
          const KernelBuilder::Hoist hoist(builder_, builder_.entry());
          zeros_ = builder_.Zeros(memory.dtype, ReachOf(inner));
        }
        pointer = builder_.Choose(*inside, pointer, *zeros_);
      }
      row_pointers_.push_back(pointer);
    }
  }

  Index OffsetInA() const { return OffsetOf({contraction_.a, contraction_.At(axes_).a}); }

  // How many elements of `a` the innermost loop passes over.
  int64_t ReachOf(const LoopRun& inner) const {
    Point first(axes_.size()), last = first;
    PlaceRun(inner, inner.size - 1, contraction_.sizes, last);
    auto offset = [&](PointRef axes) {
      return OffsetOf({contraction_.a, contraction_.At(axes).a});
    };
    return (offset(last) - offset(first)).constant() + contraction_.step;
  }

  // One step of the sum: each row's element of `a`, times each panel's vector of `b`.
  Vals Multiply(Vals sums) {
    MODELC_ASSERT(sums.size() == columns_.size() * row_pointers_.size() &&
                  "there is a sum for each row of each panel");
    const Index along_row = OffsetInA() - inner_start_;
    // A dot-product instruction takes `step` elements of the depth at once. They are neighbours in
    // `a`, and in `b` each column's lie together, so that its vector is `step` times as long.
    const int step = static_cast<int>(contraction_.step);
    Val* sum = sums.begin();
    for (const Columns& columns : columns_) {
      axes_[contraction_.column] = columns.first + indices_.Lane(columns.lanes);
      offset_in_b_ = OffsetOf({contraction_.b, contraction_.At(axes_).b});
      if (step > 1) {
        offset_in_b_ = offset_in_b_ - indices_.Lane(columns.lanes) * step +
                       indices_.Lane(columns.lanes * step);
      }
      const Val vector = indices_.Load(kernel_.MemoryOf(contraction_.b), offset_in_b_);
      if (tiling_.prefetch == Prefetch::kWithinPanel)
        PrefetchInB(offset_in_b_ + kStepsAhead * tiling_.width * step);
      for (const Pointer& row : row_pointers_) {
        const Val factor = indices_.Load(row, along_row + indices_.Lane(step));
        *sum = step > 1 ? AddProducts(*sum, factor, vector, kernel_.cpu())
                        : Fma(Widen(factor), Widen(vector), *sum);
        ++sum;
      }
    }
    return sums;
  }

  // What follows this block of the panel in memory is used next. Fetching it is spread over the
  // whole work item: it is cut into `parts` equal pieces for each tile, and a tile moves through
  // its pieces at `pace` elements a step. There are enough pieces that one prefetch in each trip of
  // the unrolled loop misses no cache line.
  void PrefetchNextPanel() {
    const int64_t depth = contraction_.Count(contraction_.depth) / tiling_.depth_blocks;
    const int64_t stride = tiling_.width * contraction_.step;
    const int64_t parts =
        llvm::divideCeil(tiling_.unroll * stride * SizeOf(DTypeOf(contraction_.b)),
                         kCacheLineBytes * tiling_.tiles_per_item);
    const int64_t pace = llvm::divideCeil(stride, parts * tiling_.tiles_per_item);
    const Index next = offset_in_b_ + (depth - position_in_block_) * stride;
    for (int64_t part = 0; part < parts; ++part)
      PrefetchInB(next + ((tile_in_item_ * parts + part) * depth + position_in_block_) * pace);
  }

  // Fetches the cache line in which the vector starts.
  void PrefetchInB(const Index& vector) {
    if (const std::optional<Index> first = vector.ConsecutiveFrom())
      builder_.Prefetch(indices_.Advance(kernel_.MemoryOf(contraction_.b), *first));
  }

  // For one row, which is at `position` among all rows and at `row` in its tile.
  void EmitEpilogue(Val position, const Index& row) {
    auto result_at = [&](Val at) {
      MoveTo(rows_, indices_.Bind(at, rows_.size));
      return contraction_.At(axes_).result;
    };
    for (auto [panel, columns] : llvm::enumerate(columns_)) {
      axes_[contraction_.column] = columns.first + indices_.Lane(columns.count);
      if (loops_.tiles > kTilesAhead) {
        const Val ahead = Min(position + kTilesAhead * loops_.height, rows_.size - 1);
        kernel_.PrefetchEpilogue(contraction_.result, result_at(ahead));
      }
      kernel_.EmitEpilogue(contraction_.result.getDefiningOp(), result_at(position),
                           {indices_.Load(totals_, SumOffset(row, panel, columns.count))});
    }
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  const Contraction contraction_;
  const Tiling tiling_;
  const TileLoops loops_;
  const DType sum_type_;
  Point axes_;  // The coordinate on each axis, where the code that is being emitted stands.
  const LoopRun rows_;
  Pointer totals_;
  std::optional<Pointer> zeros_;  // What a row in the padding reads.

  // Where in the loop nest the code that is being emitted stands, besides `axes_`.
  llvm::SmallVector<Columns, 1> columns_;  // Of each panel of the work item.
  Index depth_block_;
  Index tile_in_item_;
  Index line_start_;                     // The first row of the tile's line.
  Point row_positions_;                  // Of each row of the tile, among all rows.
  Point sum_offsets_;                    // Of each of the tile's sums, in `totals_`.
  llvm::ArrayRef<LoopRun> depth_loops_;  // Those for interior tiles, or the general ones.
  bool tests_rows_ = false;              // Whether a row may be in the padding.
  Index position_in_block_;              // How many steps of this block of the depth are done.
  llvm::SmallVector<Pointer> row_pointers_;
  Index inner_start_;  // The offset in `a` at which the last row starts the innermost loop.
  Index offset_in_b_;  // Of the vector that was loaded last.
};

}  // namespace

void Emit(Kernel& kernel, const Tiling& tiling) {
  ContractionEmitter(kernel, ContractionIn(kernel.body()), tiling).Emit();
}

}  // namespace modelc::cpu
