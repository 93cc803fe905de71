// Emits Fourier transforms, with a line in each lane, so that no butterfly needs a shuffle.
//
// A work item keeps its tile on the stack. Columns are loaded into it as they lie. Rows are loaded
// one after another, and each square of the tile is then transposed in place. Results go out in the
// same two ways.

#include "compiler/codegen/fft_emitter.h"

#include "backends/cpu/codegen/fft_prefetcher.h"
#include "backends/cpu/codegen/fft_schedule.h"
#include "backends/cpu/codegen/kernel.h"

namespace modelc::cpu {
namespace {

// Shuffles within this many bytes of a register, or of whole such parts, take one instruction.
constexpr int kPartBytes = 16;

// Transposes squares of `side` × `side` units of `unit` lanes, whose rows are `unit` vectors apart.
// Each round parts the even units of two rows from the odd ones.
void TransposeUnits(Vals& rows, int side, int unit) {
  const int lanes = rows.size(), span = side * unit;
  llvm::SmallVector<int> picks[2];
  for (int lane = 0; lane < lanes; ++lane) {
    const int source = lane % span / unit * 2;  // Among the units of both rows.
    picks[0].push_back(source / side * lanes + lane / span * span + source % side * unit +
                       lane % unit);
    picks[1].push_back(picks[0].back() + unit);
  }
  for (int round = 1; round < side; round *= 2) {
    const Vals before = rows;
    for (int row = 0; row < lanes; ++row) {
      const int source = row % span / unit * 2;
      const int upper = row / span * span + source % side * unit + row % unit;
      rows[row] = Shuffle(before[upper], before[upper + unit], picks[source / side]);
    }
  }
}

class LanesEmitter : public FftEmitter {
 public:
  LanesEmitter(Kernel& kernel, const FftLines& lines, const FftSchedule& schedule,
               const FftTile& tile)
      : FftEmitter(kernel.indices(), lines, tile.places, kernel.results()[0]),
        kernel_(kernel),
        lanes_(schedule.lanes),
        prefetch_distance_(schedule.prefetch_distance),
        tile_positions_(tile.positions),
        tile_places_(tile.size),
        tile_(builder_.Scratch(lines.dtype, lines.copies * tile_places_ * 2 * lanes_)) {}

  void Emit() {
    const Size tiles = CeilDiv(lines_.side_by_side.size, lanes_);
    const Kernel::Cost cost = kernel_.CostOfBody(lines_.groups.size * tiles);
    kernel_.ForEachItem({lines_.groups.size, tiles}, cost, [&](PointRef item) {
      lines_.reads_rows ? ReadRows(item[0], item[1]) : ReadColumns(item[0], item[1]);
      item_ = Point(item);
      const int copy = Transform();
      lines_.writes_rows ? WriteRows(item[0], item[1], copy) : WriteColumns(item[0], item[1], copy);
    });
  }

 private:
  Index OffsetIn(const Slot& slot, int part) {
    return ((slot.place + slot.copy * tile_places_) * 2 + part) * lanes_ + indices_.Lane(lanes_);
  }

  ComplexVal Load(const Slot& slot) override {
    return {indices_.Load(tile_, OffsetIn(slot, 0)), indices_.Load(tile_, OffsetIn(slot, 1))};
  }

  // Lanes that the value lacks become zeros.
  void Store(const Slot& slot, ComplexVal value) override {
    const Val zero = builder_.Zero(lines_.dtype);
    indices_.Store(tile_, OffsetIn(slot, 0), Extend(value.re, lanes_, zero));
    indices_.Store(tile_, OffsetIn(slot, 1), Extend(value.im, lanes_, zero));
  }

  void ForEach(graph::ShapeRef shape, StageBody body) override {
    Point point;
    auto from = [&](auto& self, size_t dim) -> void {
      if (dim == shape.size()) {
        Prefetch(Linearize(point, shape), graph::Product(shape));
        return body(0, point);
      }
      indices_.For(shape[dim], [&](const Index& index) {
        point.push_back(index);
        self(self, dim + 1);
      });
    };
    from(from, 0);
    ++loops_;
  }

  // The first loop fetches this tile's results, and the second the operands of a later tile.
  void Prefetch(const Index& trip, int64_t trips) {
    if (prefetch_distance_ == 0 || loops_ > 1) return;
    const Index tile = item_[1] + loops_ * prefetch_distance_;
    const FftPrefetcher prefetcher(kernel_, lines_, lanes_, item_[0], tile * lanes_);
    loops_ == 0 ? prefetcher.FetchResults(trip, trips) : prefetcher.FetchOperands(trip, trips);
  }

  std::unique_ptr<PointerElements> NewElements() override {
    return std::make_unique<Elements>(kernel_.NewElementEmitter());
  }

  ComplexVal Lookup(Pointer table, const Index& entry) override {
    return {indices_.Load(table, entry * 2), indices_.Load(table, entry * 2 + 1)};
  }

  void ReadColumns(const Index& group, const Index& tile) {
    indices_.InVector(lines_.side_by_side.size, lanes_, tile, [&](const Index& columns) {
      indices_.For(lines_.taken, [&](const Index& position) {
        Store({0, 0, places_.Before(position)}, Take(lines_.PointOf(group, columns, position)));
      });
    });
  }

  void WriteColumns(const Index& group, const Index& tile, int copy) {
    const Pointer places = PlacesAfter();
    indices_.InVector(lines_.side_by_side.size, lanes_, tile, [&](const Index& columns) {
      indices_.For(lines_.given, [&](const Index& position) {
        GiveLanes(lines_.PointOf(group, columns, position), {copy, 0, PlaceOf(places, position)});
      });
    });
  }

  // Lanes beyond the last line repeat it.
  void ReadRows(const Index& group, const Index& tile) {
    const Size count = lines_.side_by_side.size;
    indices_.For(lanes_, [&](const Index& row) {
      Index line = tile * lanes_ + row;
      if (!SurelyLess(line.max(), count)) line = indices_.BindClamped(indices_.Emit(line), count);
      indices_.ForBlocks(lines_.taken, lanes_, [&](const Index& first, int width) {
        Store({0, 0, places_.Before(first + row)},
              Take(lines_.PointOf(group, line, first + indices_.Lane(width))));
      });
    });
    TransposeSquares(0, lines_.taken,
                     [&](const Index& position) { return places_.Before(position); });
  }

  void WriteRows(const Index& group, const Index& tile, int copy) {
    const Pointer places = PlacesAfter();
    auto place_of = [&](const Index& position) { return PlaceOf(places, position); };
    TransposeSquares(copy, lines_.given, place_of);
    indices_.For(lanes_, [&](const Index& row) {
      indices_.IfInRange(tile * lanes_ + row, lines_.side_by_side.size, {}, [&](const Index& line) {
        indices_.ForBlocks(lines_.given, lanes_, [&](const Index& first, int width) {
          GiveLanes(lines_.PointOf(group, line, first + indices_.Lane(width)),
                    {copy, 0, place_of(first + row)});
        });
        return Vals();
      });
    });
  }

  // Gives as many of the slot's lanes as the point has.
  void GiveLanes(PointRef point, const Slot& slot) {
    const ComplexVal value = Load(slot);
    const int width = LanesOf(point);
    Give(point, {LanesOf(value.re, 0, width), LanesOf(value.im, 0, width)});
  }

  // A square is the places of as many positions as there are lanes.
  void TransposeSquares(int copy, int64_t positions,
                        llvm::function_ref<Index(const Index&)> place_of) {
    if (lanes_ == 1) return;
    const int in_part = std::min<int64_t>(lanes_, kPartBytes / SizeOf(lines_.dtype));
    indices_.For(llvm::divideCeil(positions, lanes_), [&](const Index& square) {
      llvm::SmallVector<Slot> slots;
      for (int row = 0; row < lanes_; ++row)
        slots.push_back({copy, 0, place_of(square * lanes_ + row)});
      for (int part = 0; part < 2; ++part) {
        Vals rows;
        for (const Slot& slot : slots) rows.push_back(indices_.Load(tile_, OffsetIn(slot, part)));
        TransposeUnits(rows, in_part, 1);
        TransposeUnits(rows, lanes_ / in_part, in_part);
        for (auto [slot, row] : llvm::zip(slots, rows))
          indices_.Store(tile_, OffsetIn(slot, part), row);
      }
    });
  }

  // A table spares the divisions that find the digits. Each position that only fills a square has
  // a place of its own.
  Pointer PlacesAfter() {
    const HostTensor table = HostTensor::Zeros({DType::kI32, {tile_positions_}});
    for (int64_t position = 0; position < tile_positions_; ++position) {
      table.elements<int32_t>()[position] =
          (position < lines_.points ? places_.After(position) : places_.Before(position))
              .constant()
              .fixed();
    }
    return builder_.TableOf(table);
  }

  Index PlaceOf(Pointer places, const Index& position) {
    return indices_.Bind(indices_.Load(places, position), tile_places_);
  }

  Kernel& kernel_;
  int lanes_;
  int64_t prefetch_distance_;
  int64_t tile_positions_, tile_places_;
  Pointer tile_;
  Point item_;     // The group and the tile.
  int loops_ = 0;  // That ForEach has emitted.
};

}  // namespace

void Emit(Kernel& kernel, const FftSchedule& schedule) {
  const FftLines lines(kernel.body());
  LanesEmitter(kernel, lines, schedule, FftTile(lines, schedule)).Emit();
}

}  // namespace modelc::cpu
