#include "compiler/indexing/fft.h"

#include "compiler/expand/fft_limits.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeRef;

// Fewer columns would leave most of a vector empty, so they count as rows with gaps.
constexpr int64_t kLeastColumns = 4;
// This many columns fill their vectors well enough without those of a further dimension.
constexpr int64_t kEnoughColumns = 64, kWidestVector = 16;

// The dimensions of the op's result, from major to minor in the fusion's result.
Shape WrittenOrder(const FftLines& lines, mlir::Value domain) {
  const mlir::RankedTensorType type = graph::TypeOf(lines.op->getResult(0));
  IndexSpace space;
  const Point point = LoopPoint(type, space);
  const Index offset = OffsetOf({domain, lines.DomainPoint(point)});
  Shape order = graph::IterationOrder(type);
  auto step_of = [&](int64_t dim) { return offset.FirstStep(point[dim].AsAtom()).typical(); };
  llvm::stable_sort(order, [&](int64_t a, int64_t b) { return step_of(a) > step_of(b); });
  return order;
}

// The dimensions that are minor to `dim`, or none if the lines are rows.
Shape ColumnDims(ShapeRef order, int64_t dim, SizesRef shape) {
  const Shape minor(llvm::find(order, dim) + 1, order.end());
  return graph::Product(graph::Pick(shape, minor)).most() >= kLeastColumns ? minor : Shape();
}

// Those of the `written` columns that are worth joining, and lie alike in the `read` ones.
Shape JoinedColumns(ShapeRef written, ShapeRef read, SizesRef shape) {
  size_t count = 1;
  for (; count < written.size(); ++count) {
    const Size columns = graph::Product(graph::Pick(shape, written.take_back(count)));
    if (columns.typical() >= kEnoughColumns || columns.IsMultipleOf(kWidestVector) ||
        written.take_back(count + 1) != read.take_back(count + 1))
      break;
  }
  return Shape(written.take_back(count));
}

}  // namespace

graph::ConcatOp AsPairing(mlir::Operation* op) {
  auto concat = mlir::dyn_cast<graph::ConcatOp>(op);
  auto is_thin = [&](mlir::Value input) { return graph::SizesOf(input)[concat.getDim()] == 1; };
  return concat && concat.getNumOperands() == 2 && llvm::all_of(concat.getInputs(), is_thin)
             ? concat
             : nullptr;
}

std::optional<llvm::SmallVector<mlir::Operation*>> FftEpiloguePath(
    graph::FftOp fft, mlir::Operation* root, llvm::function_ref<bool(mlir::Operation*)> may_pass) {
  auto is_goal = [&](mlir::Value value) {
    return AsPairing(root) ? llvm::is_contained(root->getOperands(), value)
                           : value.getDefiningOp() == root;
  };
  for (mlir::Value result : fft.getResults()) {
    if (auto path = OneToOnePath(result, may_pass, is_goal)) return path;
  }
  return std::nullopt;
}

FftLines::FftLines(mlir::Block& body) : op(*body.getOps<graph::FftOp>().begin()) {
  mlir::Operation* root = body.back().getPrevNode();
  pairing = AsPairing(root);
  epilogue = *FftEpiloguePath(op, root, [](mlir::Operation*) { return true; });
  dtype = DTypeOf(op.getResult(0));

  const int64_t dim = op.getDim(), length = op.getLength();
  is_packed = op.hasRealSignal() && length % 2 == 0;
  points = is_packed ? length / 2 : length;
  const int64_t frequencies = op.hasRealSignal() ? length / 2 + 1 : length;
  taken = op.getInverse() ? frequencies : points;
  given = op.getInverse() ? points : frequencies;
  copies = LargestPrimeFactor(points) > kLargestUnrolledPrime ? 2 : 1;

  const SizesRef shape = graph::SizesOf(op.getResult(0));
  Shape order = WrittenOrder(*this, DomainOf(body));
  const Shape written = ColumnDims(order, dim, shape);
  const Shape read = ColumnDims(graph::IterationOrder(graph::TypeOf(op.getOperand(0))), dim, shape);
  reads_rows = read.empty();
  writes_rows = written.empty();
  llvm::erase(order, dim);
  const Shape together =
      reads_rows && writes_rows
          ? order
          : JoinedColumns(writes_rows ? read : written, reads_rows ? written : read, shape);
  llvm::erase_if(order, [&](int64_t other) { return llvm::is_contained(together, other); });
  side_by_side = LoopRun::Over(together, shape);
  groups = LoopRun::Over(order, shape);
}

Point FftLines::PointOf(const Index& group, const Index& line, const Index& position) const {
  const SizesRef shape = graph::SizesOf(op->getResult(0));
  Point point(shape.size());
  PlaceRun(groups, group, shape, point);
  PlaceRun(side_by_side, line, shape, point);
  point[graph::FftOp(op).getDim()] = position;
  return point;
}

Point FftLines::DomainPoint(PointRef point) const {
  Point moved(point);
  for (mlir::Operation* step : epilogue) moved = MovedTo(step, moved);
  return moved;
}

FftPlaces::FftPlaces(int64_t points, int64_t largest_radix, bool odd_strides) {
  do {
    int64_t radix = LargestPrimeFactor(points);
    if (radix <= largest_radix) {
      radix = largest_radix;
      while (points % radix != 0) --radix;
    }
    radices.push_back(radix);
    points /= radix;
  } while (points > 1);
  // Neighbours differ in the last digit before the stages, and in the first after them. So those
  // get the two largest radices.
  if (radices.size() > 2) std::rotate(radices.begin() + 1, radices.begin() + 2, radices.end());

  strides.assign(radices.size(), 1);
  for (size_t digit = radices.size() - 1; digit > 0; --digit)
    strides[digit - 1] = (radices[digit] * strides[digit]) | int64_t{odd_strides};
  spare = radices[0] * strides[0];
}

Index FftPlaces::Before(Index position) const {
  if (spare == graph::Product(radices)) return position;
  Index place;
  for (size_t digit = radices.size() - 1; digit > 0; --digit) {
    place = place + position % radices[digit] * strides[digit];
    position = position / radices[digit];
  }
  return place + position * strides[0];
}

Index FftPlaces::After(Index position) const {
  Index place;
  for (auto [radix, stride] : llvm::zip(radices, strides)) {
    place = place + position % radix * stride;
    position = position / radix;
  }
  return place + position * spare;
}

}  // namespace modelc
