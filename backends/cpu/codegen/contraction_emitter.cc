// Emits a contraction, cut up as tiling.h describes, with the rest of its fusion as an epilogue.
//
// Each row of a tile has its own pointer into `a`, so a tile may span the end of an image's row,
// and a convolution needs no im2col copy. For a tap in the padding, the pointer is to zeros.
//
// The functions below follow the loops from the outside in: EmitRun, EmitTile, Accumulate,
// SumUp, EmitDepthLoop with EmitSteps for each loop of the depth, and Multiply for one step of the
// sum.

#include <numeric>

#include "backends/cpu/codegen/block_length.h"
#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/dot_products.h"
#include "backends/cpu/codegen/kernel.h"
#include "backends/cpu/codegen/tiling.h"
#include "backends/cpu/codegen/vectors.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/constants.h"
#include "dialects/assertion.h"

namespace modelc::cpu {
namespace {

// How many tiles ahead the epilogue's memory is fetched.
constexpr int kTilesAhead = 2;
// With Prefetch::kWithinPanel, how many steps of the sum ahead the panel is fetched.
constexpr int64_t kStepsAhead = 16;
// A low tile is one that only a short open line has. Those mostly wait for `b`, and each height is
// another copy of the code, so their loops are unrolled at most this often.
constexpr int kLowTileUnroll = 2;
// The narrowest vector register.
constexpr int kLeastVectorBytes = 16;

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
    // With several blocks of the depth, every tile of the run keeps its totals between them.
    const int64_t tile_size = tiling_.height * tiling_.panels_per_tile * TotalsPerPanel();
    totals_ =
        builder_.Scratch(loops_.total_type, tile_size * (IsBlocked() ? tiling_.tiles_per_run : 1));
    const LoopRun batch = LoopRun::Over(contraction_.batch, contraction_.sizes);
    const Size runs = CeilDiv(loops_.tiles, loops_.tiles_per_run);
    const Size columns = contraction_.sizes[contraction_.column];
    const Size depth = contraction_.Count(contraction_.depth);
    const Kernel::Cost cost(
        static_cast<double>(graph::TypicalCountOf(contraction_.result)) * depth.typical(),
        MinSize(tiling_.line, tiling_.height) * MinSize(columns, TileWidth()) * depth);
    Sizes items = {batch.size, runs, CeilDiv(columns, TileWidth()),
                   CeilDiv(loops_.tiles_per_run, tiling_.tiles_per_item)};
    const int rows_at = tiling_.rows_lead ? 0 : 1;
    if (tiling_.rows_lead) std::swap(items[0], items[1]);
    kernel_.ForEachRange(items, cost, [&](PointRef item, Val begin, Val end) {
      MoveTo(batch, item[1 - rows_at]);
      InBlockOf(indices_, columns, TileWidth(), item[2],
                [&](const Index& first, const BlockLength& width) {
                  SetPanels(first, width);
                  EmitRun(item[rows_at], begin, end);
                });
    });
  }

 private:
  // The columns of one panel.
  struct Panel {
    Index first;
    BlockLength count;  // Those that exist in the result.
    int stored;         // Those that are loaded, which may include the padding of `b`.
  };

  // What a tile loads of `b` with one vector, and has one vector of sums for in each row. Where
  // vectors lie along the depth, that is a single column.
  struct Piece {
    size_t panel;
    Index column;                // The first, within the panel.
    int count;                   // Of its columns.
    int lanes;                   // Of its sums.
    std::optional<Val> present;  // How many of its columns exist, if only the run knows.
  };

  bool IsBlocked() const { return tiling_.depth_blocks != 1; }
  bool IsAlongDepth() const { return tiling_.depth_lanes > 1; }
  int TileWidth() const { return tiling_.width * tiling_.panels_per_tile; }
  bool IsLowTile() const { return std::ssize(row_positions_) < tiling_.height - 1; }
  // Of the vectors in which a panel is taken if only the run knows its columns.
  int NarrowWidth() const {
    return std::gcd(tiling_.width, kernel_.cpu().vector_bytes / SizeOf(sum_type_));
  }
  // For one row. It leaves room for whole registers.
  int64_t TotalsPerPanel() const { return llvm::PowerOf2Ceil(tiling_.width); }
  // Sets the run's axes in `axes_`, given the position along it.
  void MoveTo(const LoopRun& run, const Index& position) {
    PlaceRun(run, position, contraction_.sizes, axes_);
  }

  void SetPanels(const Index& first_column, const BlockLength& columns) {
    panels_.clear();
    if (!columns.is_constant()) return panels_.push_back({first_column, columns, tiling_.width});
    const int width = columns.most().fixed();
    for (int start = 0; start < width; start += tiling_.width) {
      const int count = std::min(tiling_.width, width - start);
      panels_.push_back({first_column + start, BlockLength(count),
                         count == tiling_.width ? count : loops_.last_width});
    }
  }

  // The work items from `begin` to `end` of the run with this number.
  void EmitRun(const Index& run, Val begin, Val end) {
    const Val first_tile = indices_.Emit(run * loops_.tiles_per_run);
    const Val tiles = Min(loops_.tiles - first_tile, loops_.tiles_per_run);
    begin = begin * tiling_.tiles_per_item;
    end = Min(end * tiling_.tiles_per_item, tiles);
    indices_.For(tiling_.depth_blocks, [&](const Index& block) {
      depth_block_ = block;
      indices_.For(begin, end, loops_.tiles_per_run, [&](const Index& tile) {
        tile_in_run_ = tile;
        EmitTile(indices_.Bind(first_tile + indices_.Emit(tile), loops_.tiles));
      });
    });
  }

  // One block of the depth for the tile of this number, and its epilogue after the last block.
  void EmitTile(const Index& number) {
    line_start_ = number / loops_.tiles_per_line * tiling_.line;
    const Val tile = indices_.Emit(number % loops_.tiles_per_line);
    const Val tall = builder_.Emit(loops_.tall_height);
    const Val tall_tiles = builder_.Emit(loops_.tall_tiles);
    // Within the line. Each short tile before this one moves it up by a row.
    const Val first_row = tile * tall - Max(tile - tall_tiles, 0);
    Val height = tall;
    if (loops_.least_height == tiling_.height) {
      Accumulate(first_row, tiling_.height);
    } else {
      const Val is_tall = tile < tall_tiles;
      AccumulateAny(first_row, is_tall, tiling_.height);
      height = Select(is_tall, tall, tall - 1);
    }
    const Val is_last = Equal(indices_.Emit(depth_block_), tiling_.depth_blocks - 1);
    builder_.When(is_last, [&] {
      indices_.For(height.Like(0), height, tiling_.height, [&](const Index& row) {
        EmitEpilogue(first_row + indices_.Emit(line_start_ + row), row);
      });
    });
  }

  // Branches to the code for the tile's height, which is at most `most`.
  void AccumulateAny(Val first_row, Val is_tall, int most) {
    if (most == loops_.least_height) return Accumulate(first_row, most);
    const Val tall = builder_.Emit(loops_.tall_height);
    builder_.When(
        loops_.tall_height == most ? is_tall : Equal(Select(is_tall, tall, tall - 1), most),
        [&] { Accumulate(first_row, most); }, [&] { AccumulateAny(first_row, is_tall, most - 1); });
  }

  // Where in `totals_` the current tile has the totals of one row and one panel.
  Index TotalsOffset(const Index& row, size_t panel) {
    const Index tile = IsBlocked() ? tile_in_run_ : 0;
    return ((tile * tiling_.height + row) * tiling_.panels_per_tile + panel) * TotalsPerPanel();
  }

  // Adds one block of the depth to the totals of a tile.
  void Accumulate(Val first_row, int height) {
    const Index first = line_start_ + indices_.Bind(first_row, tiling_.line - height + 1);
    row_positions_.clear();
    for (int row = 0; row < height; ++row) row_positions_.push_back(first + row);
    const BlockLength& columns = panels_[0].count;
    if (IsAlongDepth()) return SumUpAlongDepth(columns);
    auto whole = [&] { SumUpAcross(PiecesAcrossColumns()); };
    const int lanes = NarrowWidth();
    if (columns.is_constant() || (loops_.is_padded && lanes == tiling_.width)) return whole();
    auto narrow = [&] {
      ForBlocksIn(indices_, columns, lanes, [&](const Index& at, const BlockLength& count) {
        SumUpAcross({Piece{0, at, lanes, lanes, count.Emit(builder_)}});
      });
    };
    const int least_for_whole = loops_.is_padded ? tiling_.width - lanes + 1 : tiling_.width;
    builder_.When(columns.Emit(builder_) >= least_for_whole, whole, narrow);
  }

  void SumUpAcross(llvm::ArrayRef<Piece> pieces) {
    pieces_.assign(pieces.begin(), pieces.end());
    total_offsets_.clear();
    for (const Piece& piece : pieces_) AppendTotals(piece.panel, piece.column, piece.lanes);
    SumUp();
  }

  void SumUpAlongDepth(const BlockLength& columns) {
    ForStripsIn(indices_, columns, {tiling_.columns_at_once, 1}, [&](const Index& at, int count) {
      pieces_.clear();
      for (int column = 0; column < count; ++column)
        pieces_.push_back({0, at + column, 1, tiling_.depth_lanes});
      total_offsets_.clear();
      AppendTotals(0, at, count);
      SumUp();
    });
  }

  // Adds one vector of each row to `total_offsets_`.
  void AppendTotals(size_t panel, const Index& column, int lanes) {
    for (size_t row = 0; row < row_positions_.size(); ++row)
      total_offsets_.push_back(TotalsOffset(row, panel) + column + indices_.Lane(lanes));
  }

  // Each piece fills a power of two of registers, or is the rest of its panel with zeros appended:
  // with AVX-512, 53 floats become 32, 16, and 5 in a vector of 8. AddProducts takes a whole panel.
  llvm::SmallVector<Piece> PiecesAcrossColumns() const {
    const int lanes = kernel_.cpu().vector_bytes / SizeOf(sum_type_);
    const int least_lanes = kLeastVectorBytes / SizeOf(sum_type_);
    llvm::SmallVector<Piece> pieces;
    for (auto [number, panel] : llvm::enumerate(panels_)) {
      for (int column = 0; column < panel.stored; column += pieces.back().count) {
        const int left = panel.stored - column;
        Piece piece{number, column, left, left};
        if (contraction_.step == 1 && left >= lanes) {
          piece.count = piece.lanes = llvm::bit_floor<unsigned>(left);
        } else if (contraction_.step == 1) {
          piece.lanes = std::max<int>(llvm::bit_ceil<unsigned>(left), column > 0 ? least_lanes : 1);
        }
        pieces.push_back(piece);
      }
    }
    return pieces;
  }

  // The block of the depth for the current rows and pieces. Lists of sums have one vector for each
  // row of the first piece, then one for each row of the next, and so on.
  void SumUp() {
    if (loops_.parts) {
      builder_.When(Equal(indices_.Emit(depth_block_), 0), [&] {
        for (const Index& place : total_offsets_)
          indices_.Store(totals_, place, builder_.Zero(loops_.total_type));
      });
    }
    // Without parts, the loops carry the sums and give them back to be stored. With parts, each
    // part adds its own sums to the totals, so the outer loops carry nothing.
    auto loop = [&](bool is_interior) {
      tests_rows_ = !is_interior;
      depth_loops_ = is_interior ? *loops_.interior_depth : loops_.depth;
      return EmitDepthLoop(0, loops_.parts ? Vals() : ZeroSums());
    };
    auto general = [&] { return loop(false); };
    const Vals sums = loops_.interior_depth && !IsLowTile()
                          ? builder_.If(
                                IsInterior(), [&] { return loop(true); }, general)
                          : general();
    if (loops_.parts) return;
    for (auto [place, total] : llvm::zip_equal(total_offsets_, AsTotals(sums)))
      indices_.Store(totals_, place, total);
  }

  Vals ZeroSums() {
    Vals zeros;
    for (const Piece& piece : pieces_)
      zeros.append(row_positions_.size(), builder_.Zero(sum_type_, piece.lanes));
    return zeros;
  }

  // One vector for each of `total_offsets_`.
  Vals AsTotals(const Vals& sums) const {
    if (!IsAlongDepth()) return sums;
    const size_t height = row_positions_.size();
    Vals totals;
    for (size_t row = 0; row < height; ++row) {
      Vals columns;
      for (size_t sum = row; sum < sums.size(); sum += height) columns.push_back(sums[sum]);
      totals.push_back(SumsOfLanes(columns));
    }
    return totals;
  }

  void AddToTotals(const Vals& sums) {
    for (auto [place, sum] : llvm::zip_equal(total_offsets_, AsTotals(sums)))
      indices_.Store(totals_, place, indices_.Load(totals_, place) + Cast(sum, totals_.dtype));
  }

  // Whether the point of `a` for the current axes is clear of the borders that divide rows, and
  // `inside` holds too. Gives nothing if there is nothing to test.
  std::optional<Val> IsInside(std::optional<Val> inside = std::nullopt) {
    const Point point = contraction_.At(axes_).a;
    for (const Contraction::Border& border : contraction_.borders) {
      if (!DividesRows(contraction_, border)) continue;
      const Val holds = Bitcast(indices_.Emit(point[border.dim]), DType::kU64) <
                        graph::SizesOf(contraction_.a)[border.dim];
      inside = inside ? *inside & holds : holds;
    }
    return inside;
  }

  // Whether the tile is interior. If a row's first and last taps are inside, so are those between.
  Val IsInterior() {
    std::optional<Val> interior;
    for (bool last : {false, true}) {
      for (int64_t axis : contraction_.depth)
        axes_[axis] = last ? contraction_.sizes[axis] - 1 : Size(0);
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
                                              const BlockLength& size) {
    for (const Contraction::Border& border : contraction_.borders) {
      if (DividesRows(contraction_, border) || !llvm::is_contained(run.dims, border.tap)) continue;
      MoveTo(run, start);
      const Val origin = indices_.Emit(contraction_.At(axes_).a[border.dim]);
      auto steps_to = [&](Size edge) {
        const Val distance = Max(edge - origin, 0);
        return Min((distance + (border.dilation - 1)) / border.dilation, size.Emit(builder_));
      };
      return std::pair(steps_to(0), steps_to(graph::SizesOf(contraction_.a)[border.dim]));
    }
    return std::nullopt;
  }

  // The loop of the depth at `level`, and those inside it, for the current block.
  Vals EmitDepthLoop(size_t level, const Vals& sums) {
    const Size whole = depth_loops_[level].size;
    const bool is_cut = level == 0 && IsBlocked();
    const Index start = is_cut ? depth_block_ * tiling_.block_length : 0;
    const Index outer = level == 0 ? 0 : position_in_block_ * whole;
    BlockLength size(is_cut ? tiling_.block_length : whole);
    if (is_cut && whole.is_open())
      size = BlockLength::From(indices_, start, builder_.Emit(whole), tiling_.block_length.fixed());
    if (!loops_.parts || loops_.parts->loop != level)
      return EmitSteps(level, start, size, outer, sums);
    ForBlocksIn(indices_, size, loops_.parts->length,
                [&](const Index& first, const BlockLength& length) {
                  AddToTotals(EmitSteps(level, start + first, length, outer + first, ZeroSums()));
                });
    return {};
  }

  // `size` iterations of one loop of the depth. `start` is the first one's position in that loop,
  // and `outer` its position in the block of the depth.
  Vals EmitSteps(size_t level, const Index& start, const BlockLength& size, const Index& outer,
                 const Vals& sums) {
    const LoopRun& run = depth_loops_[level];
    const bool innermost = level + 1 == depth_loops_.size();
    const auto bounds = BoundsOf(run, start, size);
    if (innermost) PointAtRows(run, start);

    auto move_to = [&](const Index& at) {
      MoveTo(run, start + at);
      position_in_block_ = outer + at;
    };
    auto step = [&](const Index& at, const Vals& partial) {
      move_to(at);
      return innermost ? Multiply(partial, 0) : EmitDepthLoop(level + 1, partial);
    };
    if (bounds) return indices_.For(bounds->first, bounds->second, size.most(), sums, step);
    return innermost ? EmitUnrolled(size, sums, move_to) : ForEachIn(indices_, size, sums, step);
  }

  // The innermost loop, if it crosses no border.
  Vals EmitUnrolled(const BlockLength& size, Vals sums,
                    llvm::function_ref<void(const Index&)> move_to) {
    const int lanes = tiling_.depth_lanes;
    const int unroll = IsLowTile() ? std::min(tiling_.unroll, kLowTileUnroll) : tiling_.unroll;
    auto trip = [&](const Index& first, int count, Vals partial) {
      for (int k = 0; k < count; k += lanes) {
        move_to(first + k);
        partial = Multiply(partial, indices_.Lane(std::min(lanes, count - k)));
        if (tiling_.prefetch != Prefetch::kNextPanel) continue;
        if (loops_.tiles_per_run.is_open() || graph::IsOpen(contraction_.b)) {
          PrefetchAtOpenPace();
        } else if (k == 0) {
          PrefetchNextPanel();
        }
      }
      return partial;
    };
    sums = ForStripsIn(indices_, size, {unroll * lanes, lanes}, sums, trip);
    if (size.is_constant() || lanes == 1) return sums;

    // An open loop ends with a part of a vector.
    const Val steps = size.Emit(builder_), left = steps % lanes;
    auto last_step = [&] {
      move_to(indices_.Bind(steps / lanes, CeilDiv(size.most(), lanes)) * lanes);
      return Multiply(sums, indices_.PartialLanes(left, lanes));
    };
    return builder_.If(left > 0, last_step, sums);
  }

  // Sets each row's pointer to the first element that it reads in the innermost loop, or to zeros
  // if that is in the padding.
  void PointAtRows(const LoopRun& inner, const Index& start) {
    const Pointer memory = kernel_.MemoryOf(contraction_.a);
    MoveTo(inner, start);
    row_pointers_.clear();
    for (const Index& row : row_positions_) {
      MoveTo(rows_, row);
      inner_start_ = OffsetInA(axes_);
      Pointer pointer = builder_.Advance(memory, indices_.Emit(inner_start_));
      if (const std::optional<Val> inside = tests_rows_ ? IsInside() : std::nullopt) {
        if (!zeros_) {
          const KernelBuilder::Hoist hoist(builder_, builder_.entry());
          zeros_ = builder_.Zeros(memory.dtype, loops_.reach);
        }
        pointer = builder_.Choose(*inside, pointer, *zeros_);
      }
      row_pointers_.push_back(pointer);
    }
  }

  Index OffsetInA(PointRef axes) const {
    return OffsetOf({contraction_.a, contraction_.At(axes).a});
  }

  // The elements at `offset`, followed by zeros up to `lanes`. Zeros also replace the lanes that
  // `along_depth` repeats.
  Val LoadFactor(Pointer memory, const Index& offset, int lanes, const Index& along_depth) {
    const Val loaded = LoadPadded(indices_, memory, offset, lanes, kernel_.cpu());
    if (along_depth.lanes() == 1 || along_depth.ConsecutiveFrom()) return loaded;
    return Select(indices_.IsRepeat(along_depth), builder_.Zero(loaded.dtype), loaded);
  }

  // One step of the sum: each row's element of `a`, times each piece's vector of `b`. With vectors
  // along the depth, it takes the elements at `along_depth` of each.
  Vals Multiply(Vals sums, const Index& along_depth) {
    const size_t height = row_pointers_.size();
    MODELC_ASSERT(sums.size() == pieces_.size() * height &&
                  "there is a sum for each row of each piece");
    const Index along_row = OffsetInA(axes_) - inner_start_;
    const int step = static_cast<int>(contraction_.step);
    // A panel's vectors stay in registers while the rows pass.
    for (size_t first = 0; first < pieces_.size();) {
      Vals vectors;
      for (const Piece& piece : llvm::drop_begin(pieces_, first)) {
        if (piece.panel == pieces_[first].panel) vectors.push_back(LoadPiece(piece, along_depth));
      }
      for (auto [row, pointer] : llvm::enumerate(row_pointers_)) {
        const Index offset = along_row + indices_.Lane(step) + along_depth;
        const Val factor = LoadFactor(pointer, offset, step * tiling_.depth_lanes, along_depth);
        for (auto [piece, vector] : llvm::enumerate(vectors)) {
          Val& sum = sums[(first + piece) * height + row];
          sum = step > 1 ? AddProducts(sum, factor, vector, kernel_.cpu())
                         : Fma(Widen(factor), Widen(vector), sum);
        }
      }
      first += vectors.size();
    }
    return sums;
  }

  // A dot-product instruction takes `step` elements of the depth at once. They are neighbours in
  // `a`, and in `b` each column's lie together, so that its vector is `step` times as long.
  Val LoadPiece(const Piece& piece, const Index& along_depth) {
    const int step = static_cast<int>(contraction_.step);
    const Index columns = piece.present && !loops_.is_padded
                              ? indices_.PartialLanes(*piece.present, piece.count)
                              : indices_.Lane(piece.count);
    axes_[contraction_.column] = panels_[piece.panel].first + piece.column + columns;
    Index offset = OffsetInB(axes_) + along_depth;
    if (step > 1) offset = offset - columns * step + indices_.Lane(piece.count * step);
    if (IsAlongDepth() || piece.column == 0 || piece.present) offset_in_b_ = offset;
    PrefetchAhead(offset, piece);
    return LoadFactor(kernel_.MemoryOf(contraction_.b), offset, piece.lanes * step, along_depth);
  }

  Index OffsetInB(PointRef axes) const {
    return OffsetOf({contraction_.b, contraction_.At(axes).b});
  }

  // For the vector of a piece at this offset in `b`.
  void PrefetchAhead(const Index& offset, const Piece& piece) {
    if (!offset.ConsecutiveFrom()) return;
    const Pointer memory = kernel_.MemoryOf(contraction_.b);
    // Of the element that is one step from the first along some axes.
    auto stride_along = [&](const LoopRun& run) {
      Point next(axes_.size());
      PlaceRun(run, 1, contraction_.sizes, next);
      return OffsetInB(next).constant();
    };
    if (tiling_.prefetch == Prefetch::kBesidePanel) {
      // Further tiles would find the next few columns in the cache already.
      const int ahead = IsAlongDepth() && loops_.tiles == 1 ? tiling_.columns_at_once : TileWidth();
      const LoopRun columns = LoopRun::Over(contraction_.column, contraction_.sizes);
      PrefetchLines(indices_, memory, offset + ahead * stride_along(columns));
    } else if (tiling_.prefetch == Prefetch::kWithinPanel) {
      const Size stride = stride_along(depth_loops_.back());
      const int64_t packed = tiling_.width * contraction_.step;
      // Where a panel lies together, the processor follows up with the other lines by itself.
      if (!SurelyAtMost(stride, packed)) {
        PrefetchLines(indices_, memory, offset + StepsAheadInPlainRows(stride) * stride);
      } else if (piece.column == 0) {
        PrefetchInB(offset + kStepsAhead * packed);
      }
    }
  }

  // Only the first tile under a small matrix waits for it. In a batch, all its tiles have the time
  // to fetch the next one instead.
  Size StepsAheadInPlainRows(Size stride) const {
    const Size depth = contraction_.Count(contraction_.depth);
    const bool is_small =
        (depth * stride).typical() * SizeOf(DTypeOf(contraction_.b)) <= kernel_.cpu().l2_bytes / 4;
    const bool is_batch = contraction_.Count(contraction_.batch).typical() > 1;
    return is_small && loops_.tiles != 1 && is_batch ? depth : kStepsAhead;
  }

  // What follows this block of the panel in memory is used next. Fetching it is spread over the
  // whole run: it is cut into `parts` equal pieces for each tile, and a tile moves through
  // its pieces at `pace` elements a step. There are enough pieces that one prefetch in each trip of
  // the unrolled loop misses no cache line.
  void PrefetchNextPanel() {
    const Size depth = loops_.block_steps;
    const int64_t stride = tiling_.width * contraction_.step;
    const int64_t parts =
        llvm::divideCeil(tiling_.unroll * stride * SizeOf(DTypeOf(contraction_.b)),
                         kCacheLineBytes * tiling_.tiles_per_run);
    const int64_t pace = llvm::divideCeil(stride, parts * tiling_.tiles_per_run);
    const Index next = offset_in_b_ + (Index(depth) - position_in_block_) * stride;
    for (int64_t part = 0; part < parts; ++part)
      PrefetchInB(next + ((tile_in_run_ * parts + part) * depth + position_in_block_) * pace);
  }

  // The same at every step, since the number of pieces cannot follow an open number of tiles. Each
  // tile has one piece, and a step fetches enough cache lines for a run of two tiles. A single tile
  // has no time to spare, and fetches a few steps ahead of itself instead.
  void PrefetchAtOpenPace() {
    const std::optional<Index> current = offset_in_b_.ConsecutiveFrom();
    if (!current) return;
    const Size depth = loops_.block_steps, tiles = loops_.tiles_per_run;
    const int64_t stride = tiling_.width * contraction_.step;
    const Index ahead = (tile_in_run_ * depth + position_in_block_) * CeilDiv(stride, tiles) +
                        IfLess(1, tiles, depth, kStepsAhead) * stride;
    const Val next =
        indices_.Emit(*current) - indices_.Emit(position_in_block_ * stride) + indices_.Emit(ahead);
    const Pointer memory = kernel_.MemoryOf(contraction_.b);
    for (int64_t first = 0; 2 * first < stride; first += kCacheLineBytes / SizeOf(memory.dtype))
      builder_.Prefetch(builder_.Advance(memory, next + first));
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
    for (auto [number, panel] : llvm::enumerate(panels_)) {
      const int widest = panel.count.is_constant() ? panel.count.most().fixed() : NarrowWidth();
      ForVectorsIn(indices_, panel.count, widest, [&](const Index& columns) {
        axes_[contraction_.column] = panel.first + columns;
        if (!SurelyAtMost(loops_.tiles, kTilesAhead)) {
          const Val ahead = Min(position + kTilesAhead * tiling_.height, rows_.size - 1);
          kernel_.PrefetchEpilogue(contraction_.result, result_at(ahead));
        }
        kernel_.EmitEpilogue(contraction_.result.getDefiningOp(), result_at(position),
                             {indices_.Load(totals_, TotalsOffset(row, number) + columns)});
      });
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
  llvm::SmallVector<Panel, 1> panels_;  // Those of a tile.
  llvm::SmallVector<Piece> pieces_;
  Index depth_block_;
  Index tile_in_run_;
  Index line_start_;                     // The first row of the tile's line.
  Point row_positions_;                  // Of each row of the tile, among all rows.
  Point total_offsets_;                  // Of the vectors in `totals_` that the pieces' sums go to.
  llvm::ArrayRef<LoopRun> depth_loops_;  // Those for interior tiles, or the general ones.
  bool tests_rows_ = false;              // Whether a row may be in the padding.
  Index position_in_block_;              // How many steps of this block of the depth are done.
  llvm::SmallVector<Pointer> row_pointers_;
  Index inner_start_;  // The offset in `a` at which the last row starts the innermost loop.
  Index offset_in_b_;  // Of the first vector of the last panel, at the current step.
};

}  // namespace

void Emit(Kernel& kernel, const Tiling& tiling) {
  ContractionEmitter(kernel, ContractionIn(kernel.body()), tiling).Emit();
}

}  // namespace modelc::cpu
