// If slices read only the last k ranks of a sort, those are the first k in the opposite order. To
// keep ties in order too, that sorts the reversed keys:
//
//   sort(x, <)[n - k:]  →  n - 1 - reverse(sort(reverse(x), >)[:k])

#include "compiler/passes/select_last_ranks.h"

#include "compiler/passes/windows.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

// Reversing the keys takes a pass, which a selection of more than this share would not make up for.
constexpr double kLargestShare = 0.25;

// The first rank that is read. It is 0 unless the sort's users are all slices of fixed ranks.
int64_t FirstRankRead(graph::SortOp sort) {
  std::optional<int64_t> first;
  for (mlir::Operation* user : sort->getUsers()) {
    auto slice = mlir::dyn_cast<graph::SliceOp>(user);
    if (!slice || graph::ElementCount(slice) == 0) return 0;
    const Range ranks = WindowOf(slice)[sort.getDim()];
    if (ranks.start.is_open() || ranks.size.is_open()) return 0;
    first = std::min(first.value_or(INT64_MAX), ranks.start.fixed());
  }
  return first.value_or(0);
}

void SwapElements(mlir::Block& comparator) {
  for (unsigned key = 0; key < comparator.getNumArguments() / 2; ++key) {
    mlir::BlockArgument first = comparator.getArgument(0);
    first.replaceAllUsesWith(comparator.addArgument(first.getType(), first.getLoc()));
    comparator.eraseArgument(0);
  }
}

void TurnAround(graph::SortOp sort) {
  const int64_t dim = sort.getDim();
  if (graph::SizesOf(sort.getKeys()[0])[dim].is_open()) return;
  const int64_t length = graph::SizesOf(sort.getKeys()[0])[dim].fixed();
  const int64_t first = FirstRankRead(sort);
  if (first == 0 || length - first > kLargestShare * length || sort.getType().getEncoding()) return;

  mlir::OpBuilder op_builder(sort);
  graph::Builder builder(op_builder, sort.getLoc());
  const auto slices = llvm::to_vector(sort->getUsers());
  sort.getKeysMutable().assign(llvm::map_to_vector(
      sort.getKeys(), [&](mlir::Value key) { return builder.Reverse(key, dim); }));
  SwapElements(sort.getComparator().front());
  Sizes shape(graph::SizesOf(sort));
  shape[dim] = length - first;
  sort.getResult().setType(graph::WithSizes(sort.getType(), shape));

  for (mlir::Operation* user : slices) {
    auto slice = mlir::cast<graph::SliceOp>(user);
    Sizes starts(slice.getStarts());
    graph::Shape strides(slice.getStrides());
    starts[dim] = length - 1 - starts[dim];
    strides[dim] = -strides[dim];
    op_builder.setInsertionPoint(slice);
    const mlir::Value reversed = builder.Slice(sort, starts, graph::SizesOf(slice), strides);
    slice.replaceAllUsesWith(builder.Sub(static_cast<double>(length - 1), reversed));
    slice.erase();
  }
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  llvm::SmallVector<graph::SortOp> sorts;
  function.walk([&](graph::SortOp sort) { sorts.push_back(sort); });
  llvm::for_each(sorts, TurnAround);
  return mlir::success();
}

}  // namespace

Pass SelectLastRanks() {
  return {"graph-select-last-ranks", "Selects the last ranks of a sort without sorting", RunOn};
}

}  // namespace modelc
