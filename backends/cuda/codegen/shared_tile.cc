#include "backends/cuda/codegen/shared_tile.h"

namespace modelc::cuda {

SharedTile::SharedTile(Function& function, DType dtype, int64_t lines, int64_t depth,
                       bool depth_is_minor, int64_t stages)
    : function_(&function),
      memory_(function.AllocateShared(dtype, stages * lines * depth)),
      lines_(lines),
      depth_(depth),
      used_depth_(depth),
      depth_is_minor_(depth_is_minor),
      swizzles_by_pairs_(SizeOf(dtype) == sizeof(float) && !depth_is_minor) {}

SharedTile SharedTile::Transposed() const {
  SharedTile tile = *this;
  tile.lines_ = depth_;
  tile.depth_ = tile.used_depth_ = lines_;
  tile.depth_is_minor_ = !depth_is_minor_;
  return tile;
}

SharedTile SharedTile::WithDepth(int64_t depth) const {
  constexpr int64_t kDeepestInstruction = 16;
  SharedTile tile = *this;
  tile.used_depth_ = llvm::alignTo(depth, kDeepestInstruction);
  return tile;
}

SharedTile SharedTile::SwizzledAsByTma() const {
  SharedTile tile = *this;
  tile.swizzles_by_pairs_ = false;
  return tile;
}

SharedTile SharedTile::ByDepth() const {
  SharedTile tile = SwizzledAsByTma();
  tile.depth_is_minor_ = true;
  return tile;
}

SharedTile SharedTile::Stage(const Index& stage) const {
  SharedTile tile = *this;
  tile.start_ = stage * (lines_ * depth_);
  return tile;
}

Index SharedTile::OffsetOf(const Index& line, const Index& depth) const {
  constexpr int64_t kChunks = kRowBytes / kAlignment;
  const Index &row = depth_is_minor_ ? line : depth, &column = depth_is_minor_ ? depth : line;
  const int64_t width = depth_is_minor_ ? depth_ : lines_, chunk = kAlignment / SizeOf(dtype());
  if (width < kChunks * chunk) return start_ + row * width + column;
  const Index key = swizzles_by_pairs_ ? row % 4 * 2 : row % kChunks;
  IndexEmitter& indices = function_->indices();
  const Val swizzled =
      indices.Emit(column / chunk % kChunks, DType::kI32) ^ indices.Emit(key, DType::kI32);
  return start_ + column / (kChunks * chunk) * PanelSize() +
         (row * kChunks + indices.Bind(swizzled, kChunks)) * chunk + column % chunk;
}

int64_t SharedTile::PanelSize() const {
  return (depth_is_minor_ ? lines_ : depth_) * kRowBytes / SizeOf(dtype());
}

// Its fields count 16 bytes: the start, the distance between panels, and that between every eighth
// row. The last selects the swizzle of 128 bytes.
Val SharedTile::Descriptor(const Index& first_line, int64_t first_depth) const {
  const int64_t bytes = SizeOf(dtype()), width = kRowBytes / bytes;
  const Index row = depth_is_minor_ ? first_line : Index(first_depth),
              column = depth_is_minor_ ? Index(first_depth) : first_line;
  const Index offset = start_ + column / width * PanelSize() + row * width + column % width;
  const int64_t fields =
      PanelSize() * bytes / kAlignment << 16 | 8 * kRowBytes / kAlignment << 32 | int64_t{1} << 62;
  const Val base = function_->builder().SharedAddress(memory_) / kAlignment;
  const Val start = base + function_->indices().Emit(offset / (kAlignment / bytes), DType::kU32);
  return Cast(start, DType::kU64) | fields;
}

Pointer SharedTile::At(const Index& line, const Index& depth) const {
  return function_->indices().Advance(memory_, OffsetOf(line, depth));
}

int SharedTile::CopyLanes(const Matrix& matrix) const {
  IndexSpace& space = function_->indices().space();
  const Size length = depth_is_minor_ ? matrix.depth : matrix.lines;
  const Index other = space.Variable(depth_is_minor_ ? matrix.lines : matrix.depth);
  int lanes = kAlignment / SizeOf(dtype());
  for (; lanes > 1; lanes /= 2) {
    if (!length.IsMultipleOf(lanes)) continue;
    const Index along = space.Variable(length / lanes) * lanes + space.Lane(lanes);
    const Matrix::Place place =
        depth_is_minor_ ? matrix.locate(other, along) : matrix.locate(along, other);
    const std::optional<Index> first = place.offset.ConsecutiveFrom();
    if (first && first->Multiple() % lanes == 0 &&
        llvm::all_of(place.bounds, [](const auto& bound) { return bound.first.lanes() == 1; }))
      break;
  }
  return lanes;
}

void SharedTile::FetchLines(int64_t own_line, int64_t count, const Matrix& matrix,
                            const Index& first_line, const Index& first_depth) const {
  constexpr int64_t kMostUnrolled = 8;
  Builder& builder = function_->builder();
  IndexEmitter& indices = function_->indices();
  const int lanes = CopyLanes(matrix), bytes = lanes * SizeOf(dtype());
  const int64_t width = (depth_is_minor_ ? depth_ : count) / lanes, copies = count * depth_ / lanes;
  PointerElements elements = function_->NewElementEmitter();
  // A coordinate that is within the matrix. It is a vector if it runs along the tile's rows.
  auto limited = [&](const Index& first, Size size, bool is_minor) {
    const int own = is_minor ? lanes : 1;
    return function_->Limited(first / own, size / own) * own + indices.Lane(own);
  };
  auto copy = [&](const Index& number) {
    const Index row = number / width, column = number % width * lanes;
    const Index &line = depth_is_minor_ ? row : column, &depth = depth_is_minor_ ? column : row;
    Matrix::Place place = matrix.locate(first_line + line, first_depth + depth);
    place.bounds.append({{first_line + line, matrix.lines}, {first_depth + depth, matrix.depth}});
    Val exists = builder.Integer(1, DType::kBool);
    for (const auto& [coordinate, size] : place.bounds) {
      if (SurelyAtMost(0, coordinate.min()) && SurelyLess(coordinate.max(), size)) continue;
      const Val value = function_->EmitBeside(coordinate, size);
      exists = exists & (Bitcast(value, UnsignedLike(value.dtype)) < size);
    }
    const Pointer destination = At(line + own_line, depth);
    if (matrix.compute) {
      const Index own = limited(first_line + line, matrix.lines, !depth_is_minor_);
      const Val vector = matrix.compute(
          elements, own, limited(first_depth + depth, matrix.depth, depth_is_minor_));
      return builder.Store(destination, Select(exists, vector, builder.Zero(dtype(), lanes)));
    }
    // Even a copy of nothing is given an address that exists.
    const Pointer source =
        builder.Advance(matrix.memory, Select(exists, indices.EmitNarrow(place.offset), 0));
    if (bytes >= 4) return builder.CopyAsync(destination, source, bytes, exists);
    const Val zero = builder.Zero(dtype(), lanes);
    builder.Store(destination,
                  builder.If(exists, [&] { return Vals{builder.Load(source, lanes)}; }, {zero})[0]);
  };
  const int64_t threads = function_->threads();
  if (copies % threads != 0 || copies > kMostUnrolled * threads)
    return function_->ForShare(copies, copy);
  for (int64_t first = 0; first < copies; first += threads) copy(function_->thread() + first);
}

}  // namespace modelc::cuda
