// Emits a contraction, cut up as tiling.h describes, with the rest of its fusion as an epilogue.
//
// Each row of a tile has its own pointer into `a`, so a tile may span the end of an image's row,
// and a convolution needs no im2col copy. For a tap in the padding, the pointer is to zeros.

#include "backends/cpu/codegen/dot_products.h"
#include "backends/cpu/codegen/kernel.h"
#include "backends/cpu/codegen/tiling.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"

namespace modelc::cpu {
namespace {

constexpr int64_t kUnroll = 4;
// With fewer steps between two choices of pointers, it pays to test the whole tile first.
constexpr int64_t kShortInnerLoop = 32;

class ContractionEmitter {
 public:
  ContractionEmitter(Kernel& kernel, mlir::Operation* op)
      : kernel_(kernel),
        builder_(kernel.builder()),
        indices_(kernel.indices()),
        contraction_(op),
        tiling_(contraction_, kernel.cpu()),
        sum_type_(ComputeType(DTypeOf(contraction_.result))),
        axes_(contraction_.sizes.size()),
        rows_{contraction_.rows, contraction_.Count(contraction_.rows)} {}

  void Emit() {
    const int64_t tile_size = int64_t{tiling_.height} * tiling_.width;
    sums_ = builder_.Scratch(sum_type_, tile_size * (IsBlocked() ? tiling_.tiles_per_item : 1));
    const LoopRun batch{contraction_.batch, contraction_.Count(contraction_.batch)};
    const int64_t row_blocks = llvm::divideCeil(tiling_.tiles, tiling_.tiles_per_item);
    const double cost = static_cast<double>(graph::CountOf(contraction_.result)) *
                        contraction_.Count(contraction_.depth);
    kernel_.ForEachItem({batch.size, row_blocks, tiling_.panels}, cost, [&](PointRef item) {
      Place(batch, item[0]);
      const int64_t columns = contraction_.sizes[contraction_.column];
      const int64_t whole = columns / tiling_.width;
      if (whole == tiling_.panels) return EmitItem(item[1], item[2], tiling_.width);
      const Val panel = indices_.Emit(item[2]);
      builder_.When(
          panel < whole, [&] { EmitItem(item[1], indices_.Bind(panel, whole), tiling_.width); },
          [&] { EmitItem(item[1], whole, columns % tiling_.width); });
    });
  }

 private:
  bool IsBlocked() const { return tiling_.depth_blocks > 1; }
  void Place(const LoopRun& run, const Index& position) {
    PlaceRun(run, position, contraction_.sizes, axes_);
  }

  void EmitItem(const Index& row_block, const Index& panel, int width) {
    axes_[contraction_.column] = panel * tiling_.width + indices_.Lane(width);
    width_ = width;
    const Val first_tile = indices_.Emit(row_block * tiling_.tiles_per_item);
    const Val tiles = Min(tiling_.tiles - first_tile, tiling_.tiles_per_item);
    indices_.For(tiling_.depth_blocks, [&](const Index& block) {
      depth_block_ = block;
      indices_.For(tiles.Like(0), tiles, tiling_.tiles_per_item, [&](const Index& tile) {
        tile_in_item_ = tile;
        EmitTile(first_tile + indices_.Emit(tile));
      });
    });
  }

  void EmitTile(Val tile) {
    const int tall = tiling_.height;
    const Val first_row = tile * tall - Max(tile - tiling_.tall_tiles, 0);
    Val height = tile.Like(tall);
    if (tiling_.tall_tiles == tiling_.tiles) {
      Accumulate(first_row, tall);
    } else {
      const Val is_tall = tile < tiling_.tall_tiles;
      builder_.When(
          is_tall, [&] { Accumulate(first_row, tall); }, [&] { Accumulate(first_row, tall - 1); });
      height = Select(is_tall, height, tall - 1);
    }
    builder_.When(Equal(indices_.Emit(depth_block_), tiling_.depth_blocks - 1), [&] {
      indices_.For(height.Like(0), height, tall, [&](const Index& row) {
        EmitEpilogue(indices_.Bind(first_row + indices_.Emit(row), rows_.size), row);
      });
    });
  }

  Index SumOffset(const Index& row) {
    const Index tile = IsBlocked() ? tile_in_item_ : 0;
    return (tile * tiling_.height + row) * tiling_.width + indices_.Lane(width_);
  }

  // Adds one block of the depth to the sums of a tile.
  void Accumulate(Val first_row, int height) {
    const Index first = indices_.Bind(first_row, rows_.size - height + 1);
    row_positions_.clear();
    for (int row = 0; row < height; ++row) row_positions_.push_back(first + row);
    Vals sums(height, builder_.Zero(sum_type_, width_));
    if (IsBlocked()) {
      auto load = [&] {
        return llvm::map_to_vector<2>(
            llvm::seq(height), [&](int row) { return indices_.Load(sums_, SumOffset(row)); });
      };
      sums = builder_.If(indices_.Emit(depth_block_) > 0, load, sums);
    }
    auto sum_up = [&, start = sums](bool tests_rows) {
      tests_rows_ = tests_rows;
      return EmitDepthLoop(0, start);
    };
    const std::optional<Val> interior =
        tiling_.depth.back().size < kShortInnerLoop ? IsInterior() : std::nullopt;
    sums = interior ? builder_.If(
                          *interior, [&] { return sum_up(false); }, [&] { return sum_up(true); })
                    : sum_up(true);
    for (int row = 0; row < height; ++row) indices_.Store(sums_, SumOffset(row), sums[row]);
  }

  // Whether the point of `a` for the current axes is clear of the borders that divide rows.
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

  // Whether the first and the last tap of every row are inside.
  std::optional<Val> IsInterior() {
    std::optional<Val> interior;
    for (bool last : {false, true}) {
      for (int64_t axis : contraction_.depth) axes_[axis] = last ? contraction_.sizes[axis] - 1 : 0;
      for (const Index& row : row_positions_) {
        Place(rows_, row);
        interior = IsInside(interior);
      }
    }
    return interior;
  }

  // The range of a loop that is limited by a border for all rows alike.
  std::optional<std::pair<Val, Val>> BoundsOf(const LoopRun& run, const Index& start,
                                              int64_t size) {
    for (const Contraction::Border& border : contraction_.borders) {
      if (DividesRows(contraction_, border) || !llvm::is_contained(run.dims, border.tap)) continue;
      Place(run, start);
      const Val origin = indices_.Emit(contraction_.At(axes_).a[border.dim]);
      auto steps_to = [&](int64_t edge) {
        return Min((Max(edge - origin, 0) + (border.dilation - 1)) / border.dilation, size);
      };
      return std::pair(steps_to(0), steps_to(graph::ShapeOf(contraction_.a)[border.dim]));
    }
    return std::nullopt;
  }

  Vals EmitDepthLoop(size_t level, const Vals& sums) {
    const LoopRun& run = tiling_.depth[level];
    const int64_t size = level == 0 ? run.size / tiling_.depth_blocks : run.size;
    const Index start = level == 0 ? depth_block_ * size : 0;
    const bool innermost = level + 1 == tiling_.depth.size();
    const auto bounds = BoundsOf(run, start, size);
    if (innermost) PointAtRows(run, start);

    const Index outer = level == 0 ? 0 : position_in_block_ * size;
    auto step = [&](const Index& at, const Vals& partial) {
      Place(run, start + at);
      position_in_block_ = outer + at;
      return innermost ? Multiply(partial) : EmitDepthLoop(level + 1, partial);
    };
    if (bounds) return indices_.For(bounds->first, bounds->second, size, sums, step);
    if (!innermost) return indices_.For(size, sums, step);

    auto unrolled = [&](const Index& first, int64_t count, Vals partial) {
      for (int64_t k = 0; k < count; ++k) {
        partial = step(first + k, partial);
        if (k == 0 && tiling_.prefetches) PrefetchNextPanel();
      }
      return partial;
    };
    const Vals most =
        indices_.For(size / kUnroll, sums, [&](const Index& group, const Vals& partial) {
          return unrolled(group * kUnroll, kUnroll, partial);
        });
    return unrolled(size - size % kUnroll, size % kUnroll, most);
  }

  // Points at each row's first element in the innermost loop.
  void PointAtRows(const LoopRun& inner, const Index& start) {
    const Pointer memory = kernel_.MemoryOf(contraction_.a);
    Place(inner, start);
    row_pointers_.clear();
    for (const Index& row : row_positions_) {
      Place(rows_, row);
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

  Vals Multiply(Vals sums) {
    const Index along_row = OffsetInA() - inner_start_;
    offset_in_b_ = OffsetOf({contraction_.b, contraction_.At(axes_).b});
    if (contraction_.step > 1) return MultiplyIntegers(std::move(sums), along_row);
    const Val columns = Widen(indices_.Load(kernel_.MemoryOf(contraction_.b), offset_in_b_));
    for (auto [sum, row] : llvm::zip(sums, row_pointers_)) {
      sum = Fma(Widen(indices_.Load(row, along_row)), columns, sum);
    }
    return sums;
  }

  // The elements of one step lie together, in a row and in each column.
  Vals MultiplyIntegers(Vals sums, const Index& along_row) {
    const int step = static_cast<int>(contraction_.step);
    offset_in_b_ = offset_in_b_ - indices_.Lane(width_) * step + indices_.Lane(width_ * step);
    const Val columns = indices_.Load(kernel_.MemoryOf(contraction_.b), offset_in_b_);
    for (auto [sum, row] : llvm::zip(sums, row_pointers_)) {
      sum = AddProducts(sum, indices_.Load(row, along_row + indices_.Lane(step)), columns,
                        kernel_.cpu());
    }
    return sums;
  }

  // What follows this block of the panel in memory is used next. Each tile fetches a part of it.
  void PrefetchNextPanel() {
    const std::optional<Index> here = offset_in_b_.ConsecutiveFrom();
    if (!here) return;
    const int64_t depth = contraction_.Count(contraction_.depth) / tiling_.depth_blocks;
    const int64_t stride = tiling_.width * contraction_.step;
    const int64_t pace = std::min<int64_t>(llvm::divideCeil(stride, tiling_.tiles_per_item),
                                           64 / kUnroll / SizeOf(DTypeOf(contraction_.b)));
    const Index next = *here + (depth - position_in_block_) * stride;
    const Index ahead = next + (tile_in_item_ * depth + position_in_block_) * pace;
    builder_.Prefetch(builder_.Advance(kernel_.MemoryOf(contraction_.b), indices_.Emit(ahead)));
  }

  void EmitEpilogue(const Index& position, const Index& row) {
    Place(rows_, position);
    const Point point = EpiloguePoint(contraction_.result, contraction_.At(axes_).result);
    PointerElements elements = kernel_.NewElementEmitter();
    elements.ProvideEverywhere(contraction_.result, Convert(indices_.Load(sums_, SumOffset(row)),
                                                            DTypeOf(contraction_.result)));
    elements.Finish(point);
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  const Contraction contraction_;
  const Tiling tiling_;
  const DType sum_type_;
  Point axes_;
  const LoopRun rows_;
  Pointer sums_;
  std::optional<Pointer> zeros_;

  // Where in the loop nest the code that is being emitted stands, besides `axes_`.
  int width_ = 0;
  Index depth_block_, tile_in_item_, position_in_block_, inner_start_, offset_in_b_;
  Point row_positions_;
  llvm::SmallVector<Pointer> row_pointers_;
  bool tests_rows_ = false;
};

}  // namespace

void EmitContraction(Kernel& kernel) {
  ContractionEmitter(kernel, ContractionIn(kernel.body())).Emit();
}

}  // namespace modelc::cpu
