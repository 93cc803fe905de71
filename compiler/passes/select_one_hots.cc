// graph-select-one-hots: turns a scatter of one update into each row of a constant into a select.
//
// The gradient of a cross-entropy's labels is such a tensor. As a scatter, it is filled in, updated
// and read back. As a select, it is computed inside its readers and never stored:
//
//   scatter(zeros at [d0, labels] with g)  →  select(iota == labels, 0 + g, 0)
//
// A label beyond the row equals no position, so its update is left out, as in the scatter. If the
// rest of the row is zeros, a sum along it is just the update.

#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Predicate;
using graph::Shape;
using graph::SizesOf;
using mlir::Operation;
using mlir::Value;

// A tensor in which a *row*, which is all of the indexed dimensions, has one element that may
// differ from the others. The three values have the tensor's shape, but a size of 1 along the row.
struct OneHot {
  Shape row_dims;
  Value is_hit;  // Whether the indices lie within the row.
  Value hit, fill;
};

// Whether each row gets exactly one update: the updates span the dimensions that are not indexed,
// and no others.
bool UpdatesEachRowOnce(graph::ScatterOp scatter) {
  const SizesRef shape = SizesOf(scatter.getResult(0)), updates = SizesOf(scatter.getUpdates()[0]);
  const Sizes sizes = graph::WindowSizes(scatter.getWindow(), updates);
  for (auto [dim, size] : llvm::enumerate(shape)) {
    const bool is_indexed = llvm::is_contained(scatter.getIndexed(), dim);
    if (sizes[dim] != (is_indexed ? 1 : size) || size.least() >= INT32_MAX ||
        (is_indexed && size.is_open()))
      return false;
  }
  return llvm::all_of(llvm::enumerate(updates), [&](auto dim) {
    return dim.value() == 1 || llvm::count(scatter.getWindow(), dim.index()) == 1;
  });
}

bool IsOneHot(graph::ScatterOp scatter) {
  mlir::Region& combiner = scatter.getCombiner();
  const bool replaces = combiner.front().back().getOperand(0) == combiner.getArgument(1);
  const Value result = scatter.getResult(0);
  return scatter.getNumResults() == 1 && (replaces || graph::SoleCombinerOp(combiner)) &&
         SplatOf(scatter.getInputs()[0]) && !graph::TypeOf(result).getEncoding() &&
         graph::ElementCount(result) != 0 && !scatter.getIndexed().empty() &&
         UpdatesEachRowOnce(scatter);
}

// Whether a reader could compute the tensor for itself. If it is only stored, filling it is faster.
bool HasFusingReader(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation* user) {
    return IsMove(user) ? HasFusingReader(user->getResult(0))
                        : mlir::isa<graph::Elementwise, graph::ReduceOp>(user);
  });
}

// Moves the updates or an index to the dimensions of the rows that they belong to.
Value ByRow(Value value, graph::ScatterOp scatter, Builder& builder) {
  Sizes sizes;
  Shape dims;
  for (auto [dim, size] : llvm::enumerate(SizesOf(value))) {
    if (size == 1) continue;
    sizes.push_back(size);
    dims.push_back(llvm::find(scatter.getWindow(), dim) - scatter.getWindow().begin());
  }
  return builder.Broadcast(builder.Reshape(value, sizes),
                           graph::WindowSizes(scatter.getWindow(), SizesOf(value)), dims);
}

// As an i32 that lies from 0 to `size` - 1 exactly if the index does.
Value AsPosition(Value index, int64_t size, Builder& builder) {
  mlir::OpBuilder& types = builder.op_builder();
  if (graph::ElementOf(index).isInteger(64))
    index = builder.Min(builder.Convert(index, types.getIntegerType(64, /*isSigned=*/false)), size);
  return builder.Convert(index, types.getI32Type());
}

// An element-wise op like `op`, on operands of another shape.
Value ApplyTo(mlir::ValueRange operands, Operation* op, Builder& builder) {
  Operation* copy = builder.op_builder().clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(
      graph::WithSizes(graph::TypeOf(op->getResult(0)), SizesOf(operands[0])));
  return copy->getResult(0);
}

// Shortens the sums along the rows of `tensor`, whose fill is a zero, and of its negations and
// conversions.
void ShortenSums(Value tensor, const OneHot& one_hot) {
  for (Operation* user : llvm::to_vector(tensor.getUsers())) {
    mlir::OpBuilder op_builder(user);
    Builder builder(op_builder, user->getLoc());
    if (mlir::isa<graph::NegOp, graph::ConvertOp>(user)) {
      ShortenSums(user->getResult(0),
                  {one_hot.row_dims, one_hot.is_hit, ApplyTo(one_hot.hit, user, builder),
                   ApplyTo(one_hot.fill, user, builder)});
    }
    auto reduce = mlir::dyn_cast<graph::ReduceOp>(user);
    auto is_reduced = [&](int64_t dim) { return llvm::is_contained(reduce.getDims(), dim); };
    if (!reduce || !llvm::all_of(one_hot.row_dims, is_reduced) ||
        !mlir::isa_and_present<graph::AddOp>(graph::SoleCombinerOp(reduce.getCombiner()))) {
      continue;
    }
    // Adding the fill once gives a sum of zeros the sign that all of them would.
    const Value sums =
        builder.Add(builder.Select(one_hot.is_hit, one_hot.hit, one_hot.fill), one_hot.fill);
    const Value result = reduce.getResult(0);
    if (graph::ElementCount(sums) == graph::ElementCount(result)) {
      reduce->replaceAllUsesWith(mlir::ValueRange(
          builder.Add(builder.Reshape(sums, SizesOf(result)), reduce.getInits()[0])));
    } else {
      reduce->setOperand(0, sums);
    }
  }
}

void ReplaceWithSelect(graph::ScatterOp scatter) {
  mlir::OpBuilder op_builder(scatter);
  Builder builder(op_builder, scatter.getLoc());
  const Value filled = scatter.getInputs()[0];
  const SizesRef shape = SizesOf(filled);
  const HostTensor fill = *SplatOf(filled);

  OneHot one_hot{.row_dims = Shape(scatter.getIndexed()),
                 .hit = ByRow(scatter.getUpdates()[0], scatter, builder)};
  one_hot.fill = builder.BroadcastTo(builder.Constant(ToAttribute(scatter.getContext(), fill)),
                                     SizesOf(one_hot.hit));
  if (Operation* combine = graph::SoleCombinerOp(scatter.getCombiner()))
    one_hot.hit = ApplyTo({one_hot.fill, one_hot.hit}, combine, builder);

  Value is_here = builder.Splat(1, op_builder.getI1Type());
  one_hot.is_hit = is_here;
  for (auto [dim, index] : llvm::zip(scatter.getIndexed(), scatter.getIndices())) {
    const Value position = AsPosition(ByRow(index, scatter, builder), shape[dim].fixed(), builder);
    const Value positions = builder.Iota(op_builder.getI32Type(), shape, dim);
    is_here = builder.And(is_here, builder.Compare(Predicate::kEq, positions, position));
    const Value fits = builder.And(builder.Compare(Predicate::kGe, position, 0),
                                   builder.Compare(Predicate::kLt, position, shape[dim].fixed()));
    one_hot.is_hit = builder.And(one_hot.is_hit, fits);
  }
  const Value selected = builder.Select(is_here, one_hot.hit, filled);
  if (fill.DoubleAt(0) == 0 && graph::ElementCount(one_hot.hit) != graph::ElementCount(filled))
    ShortenSums(scatter.getResult(0), one_hot);
  scatter.getResult(0).replaceAllUsesWith(selected);
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  llvm::SmallVector<graph::ScatterOp> one_hots;
  function.walk([&](graph::ScatterOp scatter) {
    if (IsOneHot(scatter) && HasFusingReader(scatter.getResult(0))) one_hots.push_back(scatter);
  });
  llvm::for_each(one_hots, ReplaceWithSelect);
  return one_hots.empty() ? mlir::success() : ApplyRewrites(function);
}

}  // namespace

Pass SelectOneHots() {
  return {"graph-select-one-hots", "Turns scatters of one update for each row into selects", RunOn};
}

}  // namespace modelc
