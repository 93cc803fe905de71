// graph-split-concats: cuts a concat that has too many inputs for one kernel into *pieces*.
//
// Frameworks write such a concat as a tree, so that is flattened first. A piece is a concat of some
// neighbouring inputs, and pieces of the same shapes later share a kernel. There are two ways to
// put the pieces together. If they are large, each is written straight into its place:
//
//   concat(a, b, c, d)  →  update(update(nothing, concat(a, b), at 0), concat(c, d), at |a| + |b|)
//
// Those launches wait for each other. If that takes longer than another pass over memory, the
// pieces are stored, and joined by a second concat, which may become part of its reader:
//
//   concat(a, b, c, d)  →  concat(concat(a, b), concat(c, d))

#include "compiler/passes/split_concats.h"

#include <cmath>
#include <utility>

#include "compiler/passes/estimates.h"
#include "compiler/passes/kernel_limits.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::ConcatOp;
using graph::Shape;
using graph::ShapeOf;
using graph::SizesOf;
using mlir::Value;
using Piece = llvm::ArrayRef<Value>;

// A piece that is written in place ends once it takes as long as this many launches, provided that
// its rows are long enough to fill a few cache lines.
constexpr double kLaunchesOfLargePiece = 16;
constexpr int64_t kLongRowBytes = 256;
// Pieces have a multiple of this many inputs, so that even inputs of one column give whole vectors.
constexpr size_t kWholeVector = 16;

// Whether the op is an inner node of a tree of concats along one dimension.
bool IsInner(mlir::Operation* op) {
  auto concat = mlir::dyn_cast_if_present<ConcatOp>(op);
  auto user = concat && op->hasOneUse() ? mlir::dyn_cast<ConcatOp>(*op->user_begin()) : nullptr;
  return user && user.getDim() == concat.getDim() && user->getBlock() == op->getBlock();
}

llvm::SmallVector<Value> LeavesOf(ConcatOp root) {
  llvm::SmallVector<Value> leaves;
  auto pending = llvm::to_vector(llvm::reverse(root.getInputs()));
  while (!pending.empty()) {
    const Value value = pending.pop_back_val();
    if (IsInner(value.getDefiningOp())) {
      llvm::append_range(pending, llvm::reverse(value.getDefiningOp()->getOperands()));
    } else {
      leaves.push_back(value);
    }
  }
  return leaves;
}

// Inputs that are single columns are best copied whole, as rows, and then transposed together.
mlir::RankedTensorType TypeToBuild(ConcatOp root, size_t leaves) {
  const mlir::RankedTensorType type = root.getType();
  const int64_t dim = root.getDim();
  graph::Layout layout = graph::LayoutOf(type);
  if (!layout.tiled_dims.empty() || graph::IterationOrder(type).back() != dim ||
      SizesOf(type)[dim] != leaves || graph::TypicalCountOf(root) / leaves < kWholeVector) {
    return type;
  }
  llvm::erase(layout.order, dim);
  layout.order.insert(layout.order.begin(), dim);
  return graph::WithLayout(type, layout);
}

class Splitter {
 public:
  Splitter(ConcatOp root, mlir::RankedTensorType type)
      : type_(type), dim_(root.getDim()), op_builder_(root), builder_(op_builder_, root.getLoc()) {}

  Value Split(Piece leaves, const Costs& costs) {
    // The places of open pieces are no constants, and their times are not known.
    if (llvm::any_of(leaves, [](Value leaf) { return graph::IsOpen(leaf); }))
      return JoinInLevels(leaves);
    const double launch_bytes = CostOfLaunch(costs) / costs.per_byte;
    // Pieces of unequal inputs need a kernel each, so they have as many inputs as they can.
    const bool are_equal = llvm::all_equal(mlir::ValueRange(leaves).getTypes());
    const llvm::SmallVector<Piece> pieces =
        CutBySize(leaves, are_equal ? kLaunchesOfLargePiece * launch_bytes : INFINITY);
    const bool is_in_place = graph::LayoutOf(type_).tiled_dims.empty() &&
                             graph::ShapeOf(type_)[dim_] <= INT32_MAX &&
                             pieces.size() * launch_bytes < graph::StorageBytes(type_);
    return is_in_place ? WriteInPlace(pieces) : JoinInLevels(leaves);
  }

 private:
  llvm::SmallVector<Piece> CutBySize(Piece leaves, double enough_bytes) const {
    // The bytes of one position along the dimension: all of them, and those that lie together.
    const int64_t bytes_each = graph::StorageBytes(type_) / graph::ShapeOf(type_)[dim_];
    int64_t row_bytes_each = graph::ElementBytes(type_.getElementType());
    const Shape order = graph::IterationOrder(type_);
    for (size_t minor = order.size() - 1; order[minor] != dim_; --minor)
      row_bytes_each *= graph::ShapeOf(type_)[order[minor]];

    llvm::SmallVector<Piece> pieces;
    while (!leaves.empty()) {
      size_t count = 0;
      for (int64_t size = 0; count < std::min(leaves.size(), kMostConcatInputs);) {
        size += ShapeOf(leaves[count++])[dim_];
        if (size * bytes_each >= enough_bytes && size * row_bytes_each >= kLongRowBytes) break;
      }
      pieces.push_back(leaves.take_front(count));
      leaves = leaves.drop_front(count);
    }
    return pieces;
  }

  Value Join(Piece piece) {
    if (piece.size() == 1) return piece[0];
    Sizes shape(SizesOf(type_));
    shape[dim_] = 0;
    for (Value input : piece) shape[dim_] += SizesOf(input)[dim_];
    const auto plain = graph::TensorOf(shape, type_.getElementType());
    return ConcatOp::create(op_builder_, builder_.location(),
                            graph::WithLayout(plain, graph::LayoutOf(type_)), piece, dim_);
  }

  // With √n inputs in each piece, two levels have the least code.
  Value JoinInLevels(Piece inputs) {
    if (inputs.size() <= kMostConcatInputs) return Join(inputs);
    const auto root = static_cast<size_t>(std::ceil(std::sqrt(inputs.size())));
    const size_t each = std::min(llvm::alignTo(root, kWholeVector), kMostConcatInputs);
    llvm::SmallVector<Value> pieces;
    for (size_t first = 0; first < inputs.size(); first += each)
      pieces.push_back(Join(inputs.drop_front(first).take_front(each)));
    return JoinInLevels(pieces);
  }

  Value WriteInPlace(llvm::ArrayRef<Piece> pieces) {
    Value whole = Blank();
    int64_t start = 0;
    for (Piece piece : pieces) {
      const Value update = Join(piece);
      const Value starts = builder_.Splat(start, op_builder_.getI32Type(), ShapeOf(update));
      auto replace = [](mlir::ValueRange, mlir::ValueRange fresh) {
        return graph::Builder::Values(fresh);
      };
      whole = builder_.Scatter(whole, update, starts, dim_, graph::Sequence(0, type_.getRank()),
                               replace)[0];
      start += ShapeOf(update)[dim_];
    }
    return whole;
  }

  // Zeros that nothing will read.
  Value Blank() {
    auto fusion = graph::FusionOp::create(op_builder_, builder_.location(), mlir::TypeRange(type_),
                                          graph::FusionKind::kLoop, mlir::ValueRange(),
                                          /*refusal=*/mlir::StringAttr());
    fusion->setAttr(kOverwrittenAttribute, op_builder_.getUnitAttr());
    const mlir::OpBuilder::InsertionGuard guard(op_builder_);
    op_builder_.createBlock(&fusion.getBody());
    Value zeros = builder_.Splat(0, type_.getElementType(), graph::PhysicalShape(type_));
    zeros.setType(type_);
    graph::YieldOp::create(op_builder_, builder_.location(), zeros);
    return fusion.getResult(0);
  }

  const mlir::RankedTensorType type_;
  const int64_t dim_;
  mlir::OpBuilder op_builder_;
  graph::Builder builder_;
};

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const Costs& costs) {
  llvm::SmallVector<ConcatOp> roots;
  function.walk([&](ConcatOp concat) {
    if (!IsInner(concat)) roots.push_back(concat);
  });
  bool changed = false;
  for (ConcatOp root : roots) {
    const llvm::SmallVector<Value> leaves = LeavesOf(root);
    auto is_empty = [](Value leaf) { return graph::ElementCount(leaf) == 0; };
    if (leaves.size() <= kMostConcatInputs || llvm::any_of(leaves, is_empty)) continue;
    Value joined = Splitter(root, TypeToBuild(root, leaves.size())).Split(leaves, costs);
    if (joined.getType() != root.getType()) {
      mlir::OpBuilder builder(root);
      joined = graph::RelayoutOp::create(builder, root.getLoc(), root.getType(), joined);
    }
    root.replaceAllUsesWith(joined);
    changed = true;
  }
  if (changed) EraseDeadOps(function.front());
  return mlir::success();
}

}  // namespace

Pass SplitConcats(const Costs& costs) {
  return {"graph-split-concats", "Cuts a concat of many inputs into pieces",
          [costs](mlir::func::FuncOp function) { return RunOn(function, costs); }};
}

}  // namespace modelc
