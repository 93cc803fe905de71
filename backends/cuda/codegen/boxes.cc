#include "backends/cuda/codegen/boxes.h"

#include "backends/cuda/codegen/units.h"
#include "compiler/constants.h"

namespace modelc::cuda {
namespace {

constexpr size_t kMostDimensions = 5;
// Coordinates have 32 bits and a sign, and a box may start a little beyond the tensor.
constexpr int64_t kLargestSize = int64_t{1} << 30;
constexpr int64_t kStrideLimit = int64_t{1} << 40;

}  // namespace

template <typename List>
List StridedMatrices::InMapOrder(const List& batch, const List& rows, const List& columns) {
  List all = {columns.front()};
  all.append(rows);
  all.append(columns.begin() + 1, columns.end());
  all.append(batch);
  return all;
}

std::optional<StridedMatrices> StridedMatrices::Of(mlir::Value tensor, PointRef point,
                                                   PointRef batch, PointRef rows,
                                                   PointRef columns) {
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(tensor);
  if (!argument || graph::IsOpen(tensor)) return std::nullopt;
  const Index offset = OffsetOf({tensor, Point(point)});
  Index explained = offset.constant();
  // Axes that follow on from each other in memory become one.
  auto run_of = [&](PointRef variables) {
    Run run;
    for (const Index& variable : llvm::reverse(variables)) {
      if (!variable.AsAtom()) continue;
      const Axis axis{variable.max().fixed() + 1, offset.FirstStep(variable.AsAtom()).fixed()};
      explained = explained + variable * axis.stride;
      if (!run.empty() && run.back().size * run.back().stride == axis.stride) {
        run.back().size *= axis.size;
      } else {
        run.push_back(axis);
      }
    }
    return run;
  };
  StridedMatrices matrices;
  matrices.buffer_ = argument.getArgNumber();
  matrices.element_bytes_ = SizeOf(DTypeOf(tensor));
  matrices.offset_ = offset.constant().fixed();
  matrices.batch_ = run_of(batch);
  matrices.rows_ = run_of(rows);
  matrices.columns_ = run_of(columns);
  if (explained != offset || matrices.rows_.empty() || matrices.columns_.empty())
    return std::nullopt;

  const Run axes = InMapOrder(matrices.batch_, matrices.rows_, matrices.columns_);
  const int64_t bytes = matrices.element_bytes_;
  auto is_aligned = [&](const Axis& axis) {
    return axis.stride > 0 && axis.stride * bytes % kAlignment == 0 &&
           axis.stride * bytes < kStrideLimit;
  };
  // A row of a box cannot carry on into the next axis.
  const bool has_whole_rows =
      matrices.columns_.size() == 1 || axes[0].size * bytes % kRowBytes == 0;
  if (axes.size() > kMostDimensions || axes[0].stride != 1 || !has_whole_rows ||
      matrices.offset_ * bytes % kAlignment != 0 ||
      !llvm::all_of(llvm::drop_begin(axes), is_aligned) ||
      llvm::any_of(axes, [](const Axis& axis) { return axis.size > kLargestSize; })) {
    return std::nullopt;
  }
  return matrices;
}

std::optional<TensorMap> StridedMatrices::MapFor(int64_t box_rows) const {
  TensorMap map;
  map.set_buffer(buffer_);
  map.set_offset(offset_ * element_bytes_);
  map.set_element_bytes(element_bytes_);
  map.set_swizzle_bytes(kRowBytes);
  for (auto [dim, axis] : llvm::enumerate(InMapOrder(batch_, rows_, columns_))) {
    map.add_sizes(axis.size);
    if (dim > 0) map.add_strides(axis.stride * element_bytes_);
    map.add_box(dim == 0 ? kRowBytes / element_bytes_ : 1);
  }
  // A box has all of the inner axes of the rows, and an even share of the next.
  for (auto [number, axis] : llvm::enumerate(rows_)) {
    const bool ends_here = number + 1 == rows_.size() || axis.size % box_rows == 0;
    if (!ends_here && box_rows % axis.size != 0) return std::nullopt;
    map.set_box(number + 1, ends_here ? box_rows : axis.size);
    box_rows /= map.box(number + 1);
  }
  return map;
}

Point StridedMatrices::CornerOf(const Index& member, const Index& row, const Index& column) const {
  auto along = [](const Run& run, Index position) {
    Point coordinates;
    for (const Axis& axis : run) {
      coordinates.push_back(&axis == &run.back() ? position : position % axis.size);
      position = position / axis.size;
    }
    return coordinates;
  };
  return InMapOrder(along(batch_, member), along(rows_, row), along(columns_, column));
}

bool ChooseTma(llvm::StringRef name, bool allows_copies, bool allows_tma, Chooser& chooser) {
  llvm::SmallVector<llvm::StringRef, 2> legal;
  if (allows_copies) legal.push_back("cp_async");
  if (allows_tma) legal.push_back("tma");
  return chooser.Word(name, legal, legal.back()) == "tma";
}

}  // namespace modelc::cuda
