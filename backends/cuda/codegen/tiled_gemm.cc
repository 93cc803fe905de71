#include "backends/cuda/codegen/tiled_gemm.h"

#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

// `point_at` gives the operand's point for a line and a depth. Along `borders`, that may lie in the
// padding. An operand that is not in memory is computed by the kernel's prologue.
Matrix MatrixOf(Function& function, mlir::Value operand, Size lines, Size depth,
                llvm::ArrayRef<Contraction::Border> borders,
                const std::function<Point(const Index&, const Index&)>& point_at) {
  const SizesRef shape = graph::SizesOf(operand);
  const bool is_stored = mlir::isa<mlir::BlockArgument>(operand);
  Matrix matrix{
      .memory = is_stored ? function.memory().Of(operand) : Pointer{nullptr, DTypeOf(operand)},
      .lines = lines,
      .depth = depth};
  matrix.locate = [=](const Index& line, const Index& along) {
    const Point point = point_at(line, along);
    Matrix::Place place{OffsetOf({operand, point})};
    for (const Contraction::Border& border : borders)
      place.bounds.emplace_back(point[border.dim], shape[border.dim]);
    return place;
  };
  if (is_stored) return matrix;
  IndexEmitter* indices = &function.indices();
  matrix.compute = [=](ElementEmitter& elements, const Index& line, const Index& along) {
    Point point = point_at(line, along);
    for (const Contraction::Border& border : borders) {
      point[border.dim] =
          indices->BindClamped(indices->EmitNarrow(point[border.dim]), shape[border.dim]);
    }
    return elements.Evaluate(operand, point);
  };
  return matrix;
}

}  // namespace

TiledGemm::TiledGemm(mlir::Block& body, const GemmSchedule& schedule)
    : gemm(Gemm::Of(body)), schedule(schedule), launch(LaunchOf(gemm, schedule)) {
  for (mlir::Operation* op : ContractionsIn(body)) contractions.emplace_back(op);
}

Contraction::Points TiledGemm::At(const Index& batch, const Index& row, const Index& column,
                                  const Index& depth) const {
  const SizesRef sizes = contractions[0].sizes;
  Point axes(sizes.size());
  PlaceRun(gemm.batch, batch, sizes, axes);
  PlaceRun(gemm.rows, row, sizes, axes);
  PlaceRun(gemm.columns, column, sizes, axes);
  PlaceRun(gemm.depth, depth, sizes, axes);
  return contractions[0].At(axes);
}

Matrix TiledGemm::A(Function& function, const Index& batch) const {
  const Matrix a = MatrixOf(
      function, contractions[0].a, gemm.rows.size, gemm.depth.size, contractions[0].borders,
      [=, this](const Index& row, const Index& depth) { return At(batch, row, 0, depth).a; });
  return WithBoxes(a, 0, batch);
}

Matrix TiledGemm::B(Function& function, const Index& batch, size_t product) const {
  const Matrix b = MatrixOf(
      function, contractions[product].b, gemm.columns.size, gemm.depth.size, {},
      [=, this](const Index& column, const Index& depth) { return At(batch, 0, column, depth).b; });
  return WithBoxes(b, 1 + product, batch);
}

Matrix TiledGemm::WithBoxes(Matrix matrix, size_t operand, const Index& batch) const {
  if (schedule.uses_tma) matrix.strided = gemm.strided[operand];
  matrix.member = batch;
  return matrix;
}

TiledGemm::Tile TiledGemm::TileAt(IndexEmitter& indices, const Index& number) const {
  const int64_t band = schedule.band;
  const Size down = TilesDown(), across = TilesAcross();
  if (down.IsMultipleOf(band)) {
    const Point place =
        Delinearize(number, Sizes{launch.splits, gemm.batch.size, down / band, across, band});
    return {place[0], place[1], (place[2] * band + place[4]) * schedule.tile.rows,
            place[3] * TileColumns()};
  }
  // The last band has the rows that are left.
  const Point place = Delinearize(number, Sizes{launch.splits, gemm.batch.size, down * across});
  const Val tile = indices.Emit(place[2], DType::kU32);
  const Val first = tile / across / band * band, within = tile - first * across;
  const Val height = Min(down - first, band);
  const Index row = indices.Bind(first + within % height, down);
  return {place[0], place[1], row * schedule.tile.rows,
          indices.Bind(within / height, across) * TileColumns()};
}

Sizes TiledGemm::Counts() const {
  Sizes counts = {gemm.batch.size, gemm.rows.size, gemm.columns.size, gemm.depth.size};
  counts.append(contractions[0].sizes);
  for (const Contraction::Border& border : contractions[0].borders)
    counts.push_back(graph::SizesOf(contractions[0].a)[border.dim]);
  return counts;
}

Sizes TiledGemm::PaddedCounts() const {
  return {TilesDown() * schedule.tile.rows, TilesAcross() * TileColumns(),
          launch.splits * launch.steps * launch.step_depth, launch.splits};
}

}  // namespace modelc::cuda
