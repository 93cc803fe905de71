// Shape rules. The builder and the verifier both call inferShape, so they cannot disagree.
// Open sizes that must be equal must be the same Size. Other rules reject only what can never hold,
// and size_checks.h has a run check the rest.

#include "dialects/graph/layout.h"
#include "dialects/graph/ops.h"
#include "dialects/graph/solvers.h"
#include "dialects/graph/symbols.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace modelc::graph {
namespace {

using mlir::failure;
using mlir::FailureOr;
using mlir::LogicalResult;
using mlir::success;

bool AreDistinctDims(ShapeRef dims, int64_t rank) {
  return OtherDims(rank, dims).size() + dims.size() == static_cast<size_t>(rank);
}

LogicalResult CheckDims(mlir::Operation* op, llvm::StringRef what, ShapeRef dims, int64_t rank) {
  if (AreDistinctDims(dims, rank)) return success();
  return op->emitOpError() << "needs " << what << " that are distinct and below the rank " << rank
                           << ", but has " << Show(dims);
}

LogicalResult CheckList(mlir::Operation* op, llvm::StringRef what, SizesRef values, int64_t count,
                        int64_t least) {
  if (std::ssize(values) != count) {
    return op->emitOpError() << "needs " << count << " " << what << ", but has " << Show(values);
  }
  for (const Size value : values) {
    if (value.most() < least || value.least() > kMaxElements) {
      return op->emitOpError() << "has " << what << " out of range: " << Show(values);
    }
  }
  return success();
}

// For the lists that hold no open sizes.
LogicalResult CheckIntegers(mlir::Operation* op, llvm::StringRef what, ShapeRef values,
                            int64_t count, int64_t least) {
  return CheckList(op, what, Sizes(values), count, least);
}

// How many positions a window has along each of `sizes`. Negative padding cuts the input short.
template <typename Op>
FailureOr<Sizes> WindowPositions(Op op, SizesRef sizes, SizesRef window) {
  const int64_t rank = std::ssize(sizes);
  if (failed(CheckList(op, "window sizes", window, rank, 1)) ||
      failed(CheckIntegers(op, "strides", op.getStrides(), rank, 1)) ||
      failed(CheckIntegers(op, "dilations", op.getDilations(), rank, 1)) ||
      failed(CheckIntegers(op, "low paddings", op.getLow(), rank, -kMaxElements)) ||
      failed(CheckIntegers(op, "high paddings", op.getHigh(), rank, -kMaxElements))) {
    return failure();
  }
  Sizes positions;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const Size room = op.getLow()[dim] + sizes[dim] + op.getHigh()[dim] - 1 -
                      (window[dim] - 1) * op.getDilations()[dim];
    // A maximum with 0 would hide which open sizes are equal, so a run checks that instead.
    positions.push_back(room.most() < 0 ? Size(0) : room / op.getStrides()[dim] + 1);
  }
  return positions;
}

FailureOr<Sizes> CommonShape(mlir::Operation* op, llvm::StringRef what, mlir::ValueRange values) {
  if (values.empty()) return op->emitOpError() << "needs some " << what;
  for (mlir::Value value : values) {
    if (SizesOf(value) != SizesOf(values[0])) {
      return op->emitOpError() << "has " << what << " of shapes " << Show(SizesOf(values[0]))
                               << " and " << Show(SizesOf(value));
    }
  }
  return Sizes(SizesOf(values[0]));
}

template <typename Op>
FailureOr<Sizes> CommonInputShape(Op op) {
  if (op.getInputs().empty() || op->getNumOperands() != 2 * op->getNumResults()) {
    return op.emitOpError("needs one input and one initial value for each result");
  }
  for (auto [input, init, result] : llvm::zip(op.getInputs(), op.getInits(), op.getResults())) {
    if (init.getType() != ScalarLike(input.getType()) || ElementOf(result) != ElementOf(input)) {
      return op.emitOpError() << "needs a scalar initial value and a result of type "
                              << ElementOf(input);
    }
  }
  return CommonShape(op, "inputs", op.getInputs());
}

llvm::SmallVector<mlir::Type> ScalarsLike(mlir::ValueRange values) {
  return llvm::map_to_vector(values.getTypes(), ScalarLike);
}

mlir::Type ScalarBool(mlir::Operation* op) {
  return mlir::RankedTensorType::get({}, mlir::IntegerType::get(op->getContext(), 1));
}

LogicalResult VerifyControl(mlir::Operation* op, mlir::Block& body, mlir::Operation* root) {
  const mlir::Type word =
      mlir::RankedTensorType::get({}, mlir::IntegerType::get(op->getContext(), 32));
  if (!root || !IsControlFlow(root) || body.getNumArguments() == 0 ||
      body.getArgument(0).getType() != word ||
      body.back().getNumOperands() != root->getNumResults() + 1 ||
      body.back().getOperand(0) != body.getArgument(0) ||
      !llvm::equal(body.back().getOperands().drop_front(), root->getResults())) {
    return op->emitOpError("must yield its resume word, and the results of a loop or a branch");
  }
  return success();
}

LogicalResult VerifyBundle(mlir::Operation* op, mlir::Block& body) {
  auto is_part = [](mlir::Operation* inner) {
    auto part = mlir::dyn_cast_if_present<FusionOp>(inner);
    return part && part.getKind() != FusionKind::kBundle && part->getNumResults() > 0;
  };
  if (body.empty() || body.back().getNumOperands() == 0 ||
      !llvm::all_of(body.back().getOperands(),
                    [&](mlir::Value result) { return is_part(result.getDefiningOp()); })) {
    return op->emitOpError("must yield results of its parts");
  }
  for (mlir::Operation& inner : body.without_terminator()) {
    if (!is_part(&inner) && !IsView(&inner))
      return inner.emitOpError("cannot be in a bundle, which takes views and fusions with results");
    if (llvm::is_contained(inner.getUsers(), &body.back()) &&
        !llvm::all_of(inner.getResults(), [&](mlir::Value result) {
          return result.hasOneUse() && *result.user_begin() == &body.back();
        })) {
      return inner.emitOpError("must give all its results either to other parts or to the bundle");
    }
  }
  return success();
}

// Checks a region of scalar ops that takes an element of each of `inputs`, twice.
LogicalResult VerifyScalarRegion(mlir::Operation* op, mlir::ValueRange inputs,
                                 mlir::TypeRange results) {
  llvm::SmallVector<mlir::Type> arguments = ScalarsLike(inputs);
  arguments.append(ScalarsLike(inputs));
  mlir::Block& body = op->getRegion(0).front();
  if (failed(VerifyBody(op, body, arguments, results))) return failure();
  return VerifyScalarOps(body);
}

template <typename Op>
LogicalResult VerifyCombiner(Op op) {
  return VerifyScalarRegion(op, op.getInputs(), ScalarsLike(op.getInputs()));
}

// Checks the subscripts into a tensor of shape `whole`, and returns the shape of their indices.
template <typename Op>
FailureOr<Sizes> CheckSubscripts(Op op, SizesRef whole) {
  if (failed(CheckIntegers(op, "subscripts", op.getWindow(), std::ssize(whole), kNoDim)) ||
      failed(CheckDims(op, "indexed dimensions", op.getIndexed(), std::ssize(whole)))) {
    return failure();
  }
  if (op.getIndices().empty() || op.getIndices().size() != op.getIndexed().size() ||
      !llvm::is_sorted(op.getIndexed())) {
    return op.emitOpError("needs an index tensor for each indexed dimension, in order");
  }
  if (failed(CommonShape(op, "indices", op.getIndices()))) return failure();
  const SizesRef shape = SizesOf(op.getIndices()[0]);
  for (auto [size, dim] : llvm::zip(whole, op.getWindow())) {
    if (dim >= std::ssize(shape) ||
        (Product(shape).least() > 0 && SurelyLess(size, dim == kNoDim ? 1 : shape[dim]))) {
      return op.emitOpError() << "cannot fit windows out of " << Show(shape) << " into "
                              << Show(whole);
    }
  }
  return Sizes(shape);
}

LogicalResult VerifyType(mlir::Operation* op, mlir::RankedTensorType type) {
  if (mlir::Attribute encoding = type.getEncoding()) {
    auto layout = mlir::dyn_cast<LayoutAttr>(encoding);
    if (!layout || std::ssize(layout.getOrder()) != type.getRank()) {
      return op->emitOpError() << "has a layout that does not fit its tensor: " << type;
    }
  }
  if (IsTooLarge(PhysicalSizes(type))) {
    return op->emitOpError() << "has a tensor of more than 2^44 elements: " << Show(SizesOf(type));
  }
  return success();
}

LogicalResult VerifySumType(mlir::Operation* contraction) {
  const mlir::Type from = ElementOf(contraction->getOperand(0)),
                   to = ElementOf(contraction->getResult(0));
  if (const mlir::Type other = ElementOf(contraction->getOperand(1)); other != from) {
    auto pairs = [](mlir::Type a, mlir::Type b) {
      return (a.isUnsignedInteger(8) || a.isSignlessInteger(16)) && b.isSignlessInteger(8);
    };
    if (to.isSignlessInteger(32) && (pairs(from, other) || pairs(other, from))) return success();
    return contraction->emitOpError()
           << "cannot sum products of " << from << " and " << other << " in " << to;
  }
  if (from == to || ((from.isF16() || from.isBF16()) && to.isF32())) return success();
  return contraction->emitOpError() << "cannot sum products of " << from << " in " << to;
}

bool MayAllTakeOn(mlir::TypeRange to, mlir::TypeRange from) {
  return to.size() == from.size() && llvm::all_of_zip(to, from, MayTakeOn);
}

// What it yields becomes the op's state or results, perhaps with other sizes.
LogicalResult VerifyTurnOrBranch(mlir::Operation* op, mlir::Block& body,
                                 mlir::TypeRange arguments) {
  const bool fits =
      !body.empty() && MayAllTakeOn(op->getResultTypes(), body.back().getOperandTypes());
  return VerifyBody(
      op, body, arguments,
      fits ? mlir::TypeRange(body.back().getOperands()) : mlir::TypeRange(op->getResults()));
}

}  // namespace

LogicalResult LayoutAttr::verify(llvm::function_ref<mlir::InFlightDiagnostic()> error,
                                 ShapeRef order, ShapeRef tiled_dims, ShapeRef tile_sizes) {
  if (!AreDistinctDims(order, std::ssize(order))) {
    return error() << "the order " << Show(order) << " is not a permutation";
  }
  if (!AreDistinctDims(tiled_dims, std::ssize(order)) ||
      llvm::any_of(tile_sizes, [](int64_t size) { return size < 1 || size > kMaxElements; })) {
    return error() << "cannot tile dimensions " << Show(tiled_dims) << " by " << Show(tile_sizes);
  }
  return success();
}

LogicalResult VerifyPrimitive(mlir::Operation* op) {
  for (mlir::TypeRange types : {mlir::TypeRange(op->getOperands()), {op->getResultTypes()}}) {
    for (mlir::Type type : types) {
      if (failed(VerifyType(op, mlir::cast<mlir::RankedTensorType>(type)))) return failure();
    }
  }
  const FailureOr<Sizes> shape = mlir::cast<Primitive>(op).inferShape();
  if (failed(shape)) return failure();
  const bool has_several_shapes = IsAttention(op) || mlir::isa<SolverOp>(op);
  for (mlir::Value result :
       op->getResults().take_front(has_several_shapes ? 1 : op->getNumResults())) {
    if (SizesOf(result) != SizesRef(*shape)) {
      return op->emitOpError() << "gives shape " << Show(*shape) << ", not "
                               << Show(SizesOf(result));
    }
    if (mlir::isa<Elementwise>(op) &&
        TypeOf(result).getEncoding() != TypeOf(op->getOperand(0)).getEncoding()) {
      return op->emitOpError("cannot change the layout");
    }
  }
  return success();
}

LogicalResult VerifyBody(mlir::Operation* op, mlir::Block& body, mlir::TypeRange arguments,
                         mlir::TypeRange results) {
  if (!llvm::equal(body.getArgumentTypes(), arguments)) {
    return op->emitOpError() << "needs a region that takes (" << arguments << ")";
  }
  if (body.empty() || !mlir::isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), results)) {
    return op->emitOpError() << "needs a region that yields (" << results << ")";
  }
  return success();
}

LogicalResult VerifyScalarOps(mlir::Block& body) {
  for (mlir::Operation& inner : body.without_terminator()) {
    if (!mlir::isa<Elementwise, ConstantOp>(inner) || RankOf(inner.getResult(0)) != 0) {
      return inner.emitOpError("is not a scalar op, so it cannot be in a combiner or a comparator");
    }
  }
  return success();
}

LogicalResult VerifyKernelBody(mlir::Operation* op, FusionKind kind, mlir::Block& body) {
  if (kind == FusionKind::kBundle) return VerifyBundle(op, body);
  mlir::Operation* root = body.empty() ? nullptr : body.back().getPrevNode();
  if (kind == FusionKind::kControl) return VerifyControl(op, body, root);
  if (!root || !llvm::equal(root->getResults(),
                            body.back().getOperands().take_front(root->getNumResults()))) {
    return op->emitOpError("must first yield the results of its last op");
  }
  for (mlir::Value further : body.back().getOperands().drop_front(root->getNumResults())) {
    const bool is_summary = kind == FusionKind::kContraction && further.getDefiningOp<ReduceOp>();
    if (!is_summary && !FillSamePlaces(TypeOf(further), TypeOf(body.back().getOperand(0))))
      return op->emitOpError("has results that differ in size or in their tiles");
  }
  return success();
}

FailureOr<Sizes> InferElementwiseShape(mlir::Operation* op) {
  return Sizes(SizesOf(op->getOperand(0)));
}

FailureOr<Sizes> ConstantOp::inferShape() {
  auto stored = TensorOf(PhysicalSizes(getType()), ElementOf(*this));
  if (IsOpen(stored) && !mlir::isa<mlir::SplatElementsAttr>(getValue()))
    return emitOpError("can have an open size only if its elements are all alike");
  if (getValue().getType() != stored) {
    return emitOpError() << "needs a value of type " << stored << ", not " << getValue().getType();
  }
  if (auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(getValue())) {
    const mlir::AsmResourceBlob* blob = resource.getRawHandle().getBlob();
    if (blob && std::ssize(blob->getData()) != StorageBytes(stored)) {
      return emitOpError() << "needs " << StorageBytes(stored) << " bytes, but its resource has "
                           << blob->getData().size();
    }
  } else if (!mlir::isa<mlir::DenseElementsAttr>(getValue())) {
    return emitOpError("needs a dense value or a dense resource");
  }
  return Sizes(SizesOf(*this));
}

FailureOr<Sizes> IotaOp::inferShape() {
  if (failed(CheckDims(*this, "dimensions", getDim(), RankOf(*this)))) return failure();
  return Sizes(SizesOf(*this));
}

FailureOr<Sizes> SizeOp::inferShape() { return Sizes(); }

LogicalResult DefineSizeOp::verify() {
  const Symbol* symbol = getSymbol().AsSymbol();
  return symbol && symbol->number != 0 ? success() : emitOpError("needs a computed symbol");
}

FailureOr<Sizes> BroadcastOp::inferShape() {
  const SizesRef from = SizesOf(getInput()), to = SizesOf(*this);
  if (failed(CheckIntegers(*this, "dimensions", getDims(), std::ssize(from), 0)) ||
      failed(CheckDims(*this, "dimensions", getDims(), std::ssize(to)))) {
    return failure();
  }
  for (auto [size, dim] : llvm::zip(from, getDims())) {
    if (size != 1 && size != to[dim]) {
      return emitOpError() << "cannot broadcast " << Show(from) << " to " << Show(to);
    }
  }
  return Sizes(to);
}

FailureOr<Sizes> ReshapeOp::inferShape() {
  if (SurelyDiffer(ElementCount(getInput()), ElementCount(*this))) {
    return emitOpError() << "cannot reshape " << Show(SizesOf(getInput())) << " to "
                         << Show(SizesOf(*this));
  }
  return Sizes(SizesOf(*this));
}

FailureOr<Sizes> TransposeOp::inferShape() {
  const int64_t rank = RankOf(getInput());
  if (failed(CheckIntegers(*this, "dimensions", getPermutation(), rank, 0)) ||
      failed(CheckDims(*this, "dimensions", getPermutation(), rank))) {
    return failure();
  }
  return Pick(SizesOf(getInput()), getPermutation());
}

FailureOr<Sizes> SliceOp::inferShape() {
  const SizesRef from = SizesOf(getInput()), to = SizesOf(*this);
  if (failed(CheckList(*this, "starts", getStarts(), std::ssize(from), 0)) ||
      failed(CheckIntegers(*this, "strides", getStrides(), std::ssize(from), -kMaxElements)) ||
      failed(CheckList(*this, "sizes", to, std::ssize(from), 0))) {
    return failure();
  }
  for (auto [limit, size, start, stride] : llvm::zip(from, to, getStarts(), getStrides())) {
    const Size room = stride < 0 ? start : limit - 1 - start;
    if (stride == 0 || (size.least() > 0 && (SurelyAtMost(limit, start) ||
                                             SurelyLess(room / std::abs(stride), size - 1)))) {
      return emitOpError() << "cannot take " << Show(to) << " from " << Show(getStarts()) << " by "
                           << Show(getStrides()) << " out of " << Show(from);
    }
  }
  return Sizes(to);
}

FailureOr<Sizes> RelayoutOp::inferShape() { return Sizes(SizesOf(getInput())); }

FailureOr<Sizes> BarrierOp::inferShape() { return Sizes(SizesOf(getInput())); }

LogicalResult BitcastOp::verify() {
  if (ElementBytes(ElementOf(getInput())) == ElementBytes(ElementOf(*this))) return success();
  return emitOpError() << "cannot change the width, from " << ElementOf(getInput()) << " to "
                       << ElementOf(*this);
}

FailureOr<Sizes> PadOp::inferShape() {
  Sizes shape(SizesOf(getInput()));
  if (failed(CheckList(*this, "low paddings", getLow(), std::ssize(shape), 0)) ||
      failed(CheckList(*this, "high paddings", getHigh(), std::ssize(shape), 0))) {
    return failure();
  }
  for (auto [size, low, high] : llvm::zip(shape, getLow(), getHigh())) size += low + high;
  return shape;
}

FailureOr<Sizes> ConcatOp::inferShape() {
  const SizesRef first = SizesOf(getInputs()[0]);
  if (failed(CheckDims(*this, "dimensions", getDim(), std::ssize(first)))) return failure();
  const Shape others = OtherDims(std::ssize(first), getDim());
  Sizes shape(first);
  for (mlir::Value input : getInputs().drop_front()) {
    const SizesRef next = SizesOf(input);
    if (next.size() != first.size() || Pick(next, others) != Pick(first, others)) {
      return emitOpError() << "cannot join " << Show(first) << " and " << Show(next)
                           << " along dimension " << getDim();
    }
    shape[getDim()] += next[getDim()];
  }
  return shape;
}

FailureOr<Sizes> GatherOp::inferShape() { return CheckSubscripts(*this, SizesOf(getInput())); }

FailureOr<Sizes> ScatterOp::inferShape() {
  FailureOr<Sizes> shape = CommonShape(*this, "inputs", getInputs());
  if (failed(shape) || failed(CheckSubscripts(*this, *shape)) ||
      failed(CommonShape(*this, "updates and indices",
                         getOperands().drop_front(getInputs().size())))) {
    return failure();
  }
  if (ScalarsLike(getInputs()) != ScalarsLike(getUpdates()) ||
      !llvm::equal(getInputs().getTypes(), getResultTypes())) {
    return emitOpError(
        "needs an update of the same element type, and a result of the same type, for each input");
  }
  return shape;
}

LogicalResult ScatterOp::verifyRegions() { return VerifyCombiner(*this); }

FailureOr<Sizes> SortOp::inferShape() {
  FailureOr<Sizes> shape = CommonShape(*this, "keys", getKeys());
  if (failed(shape) || failed(CheckDims(*this, "dimensions", getDim(), std::ssize(*shape)))) {
    return failure();
  }
  Size& count = (*shape)[getDim()];
  if (RankOf(*this) != std::ssize(*shape) || SurelyLess(count, SizesOf(*this)[getDim()]) ||
      count.least() > INT32_MAX) {
    return emitOpError() << "cannot take " << Show(SizesOf(*this)) << " out of " << Show(*shape);
  }
  count = SizesOf(*this)[getDim()];
  return shape;
}

LogicalResult SortOp::verifyRegions() {
  return VerifyScalarRegion(*this, getKeys(), ScalarBool(*this));
}

FailureOr<Sizes> ScanOp::inferShape() {
  FailureOr<Sizes> shape = CommonInputShape(*this);
  if (failed(shape) || failed(CheckDims(*this, "dimensions", getDim(), std::ssize(*shape)))) {
    return failure();
  }
  return shape;
}

LogicalResult ScanOp::verifyRegions() { return VerifyCombiner(*this); }

FailureOr<Sizes> ReduceOp::inferShape() {
  const FailureOr<Sizes> shape = CommonInputShape(*this);
  if (failed(shape) || failed(CheckDims(*this, "dimensions", getDims(), std::ssize(*shape)))) {
    return failure();
  }
  if (!llvm::is_sorted(getDims())) {
    return emitOpError() << "needs increasing dimensions, but has " << Show(getDims());
  }
  return Pick(*shape, OtherDims(std::ssize(*shape), getDims()));
}

LogicalResult ReduceOp::verifyRegions() { return VerifyCombiner(*this); }

FailureOr<Sizes> ReduceWindowOp::inferShape() {
  const FailureOr<Sizes> shape = CommonInputShape(*this);
  return failed(shape) ? shape : WindowPositions(*this, *shape, getWindow());
}

LogicalResult ReduceWindowOp::verifyRegions() { return VerifyCombiner(*this); }

LogicalResult DotOp::verify() { return VerifySumType(*this); }

FailureOr<Sizes> DotOp::inferShape() {
  const SizesRef lhs = SizesOf(getLhs()), rhs = SizesOf(getRhs());
  const Shape lhs_dims = Join(getLhsBatch(), getLhsContracting());
  const Shape rhs_dims = Join(getRhsBatch(), getRhsContracting());
  if (failed(CheckDims(*this, "lhs dimensions", lhs_dims, std::ssize(lhs))) ||
      failed(CheckDims(*this, "rhs dimensions", rhs_dims, std::ssize(rhs)))) {
    return failure();
  }
  if (getLhsBatch().size() != getRhsBatch().size() || Pick(lhs, lhs_dims) != Pick(rhs, rhs_dims)) {
    return emitOpError() << "cannot multiply " << Show(lhs) << " by " << Show(rhs)
                         << ": dimensions " << Show(lhs_dims) << " and " << Show(rhs_dims)
                         << " differ in size";
  }
  Sizes shape = Pick(lhs, getLhsBatch());
  shape.append(Pick(lhs, getLhsFree()));
  shape.append(Pick(rhs, getRhsFree()));
  return shape;
}

LogicalResult ConvOp::verify() { return VerifySumType(*this); }

FailureOr<Sizes> ConvOp::inferShape() {
  const SizesRef input = SizesOf(getInput()), kernel = SizesOf(getKernel());
  const int64_t groups = getGroups();
  if (input.size() < 2 || input.size() != kernel.size() || groups < 1 ||
      kernel[1] * groups != input[1] || kernel[0] % groups != 0) {
    return emitOpError() << "cannot convolve " << Show(input) << " with a kernel of "
                         << Show(kernel) << " in " << groups << " group(s)";
  }
  FailureOr<Sizes> shape = WindowPositions(*this, input.drop_front(2), kernel.drop_front(2));
  if (succeeded(shape)) shape->insert(shape->begin(), {input[0], kernel[0]});
  return shape;
}

FailureOr<Sizes> ToTilesOp::inferShape() {
  const SizesRef input = SizesOf(getInput()), matrix = getMatrix().getType().getShape();
  if (failed(CheckList(*this, "input sizes", input, 4, 1)) ||
      failed(CheckList(*this, "matrix sizes", matrix, 2, 1)) ||
      failed(CheckList(*this, "step", getStepAttr().getInt(), 1, 1)) ||
      failed(CheckList(*this, "low paddings", getLow(), 2, -kMaxElements)) ||
      failed(CheckIntegers(*this, "counts", getCounts(), 2, 1))) {
    return failure();
  }
  return Sizes{matrix[0] * matrix[0], Product(Join(input[0], getCounts())), input[3]};
}

FailureOr<Sizes> FromTilesOp::inferShape() {
  const SizesRef result = SizesOf(*this), matrix = getMatrix().getType().getShape();
  if (failed(CheckList(*this, "result sizes", result, 4, 1)) ||
      failed(CheckList(*this, "matrix sizes", matrix, 2, 1))) {
    return failure();
  }
  auto blocks = [&](Size size) { return CeilDiv(size, matrix[0]); };
  const Sizes wanted = {matrix[1] * matrix[1], result[0] * blocks(result[1]) * blocks(result[2]),
                        result[3]};
  if (SizesOf(getInput()) != SizesRef(wanted)) {
    return emitOpError() << "needs tiles of " << Show(wanted) << ", but has "
                         << Show(SizesOf(getInput()));
  }
  return Sizes(result);
}

FailureOr<Sizes> SolverOp::inferShape() {
  if (failed(Solver::Verify(*this))) return failure();
  return Sizes(SizesOf(getResult(0)));
}

FailureOr<Sizes> FftOp::inferShape() {
  const unsigned signal = getInverse() ? getNumResults() : getNumOperands();
  const unsigned spectrum = getInverse() ? getNumOperands() : getNumResults();
  if (signal < 1 || signal > 2 || spectrum != 2) {
    return emitOpError() << "needs a signal of 1 or 2 parts and a spectrum of 2, but has " << signal
                         << " and " << spectrum;
  }
  const int64_t dim = getDimAttr().getInt(), length = getLengthAttr().getInt();
  FailureOr<Sizes> shape = CommonShape(*this, "inputs", getInputs());
  if (failed(shape) || failed(CheckDims(*this, "dimensions", dim, std::ssize(*shape))) ||
      failed(CheckList(*this, "length", length, 1, 1))) {
    return failure();
  }
  const int64_t frequencies = hasRealSignal() ? length / 2 + 1 : length;
  const int64_t taken = getInverse() ? frequencies : length;
  if ((*shape)[dim] != taken) {
    return emitOpError() << "needs " << taken << " elements along dimension " << dim << ", but has "
                         << Show(*shape);
  }
  (*shape)[dim] = getInverse() ? length : frequencies;
  return shape;
}

LogicalResult WhileOp::verifyRegions() {
  if (!MayAllTakeOn(getResultTypes(), getOperandTypes()))
    return emitOpError("cannot change its state's types");
  if (failed(VerifyBody(*this, getCondition().front(), getResultTypes(), ScalarBool(*this))))
    return failure();
  mlir::Block& body = getBody().front();
  if (failed(VerifyTurnOrBranch(*this, body, getResultTypes()))) return failure();
  const Sizes defined = SymbolsDefinedBy(*this);
  for (auto [state, next] : llvm::zip(getResults(), body.back().getOperands())) {
    for (auto [size, next_size] : llvm::zip(SizesOf(state), SizesOf(next))) {
      if (size != next_size && !llvm::is_contained(defined, size))
        return emitOpError() << "cannot change " << size.ToString() << ", which it does not define";
    }
  }
  return success();
}

LogicalResult ForOp::verifyRegions() {
  mlir::Block& body = getBody().front();
  const size_t inputs = getNumOperands(), state = getNumResults();
  if (body.getNumArguments() != inputs || getStarts().size() != inputs ||
      getSteps().size() != inputs) {
    return emitOpError("needs an argument, a start and a step for each input");
  }
  if (state > inputs || !llvm::equal(getInputs().take_front(state).getTypes(), getResultTypes()))
    return emitOpError("cannot change its state's types");
  llvm::SmallVector<mlir::Type> arguments;
  for (auto [input, argument, start, step] :
       llvm::zip_equal(getInputs(), body.getArguments(), getStarts(), getSteps())) {
    if (argument.getType() == input.getType()) {
      arguments.push_back(input.getType());
      continue;
    }
    const mlir::RankedTensorType part = PartOf(TypeOf(input));
    if (!part) return emitOpError() << "cannot take parts of " << input.getType();
    const double last = start + static_cast<double>(step) * (getTurns() - 1);
    if (std::min<double>(start, last) < 0 ||
        std::max<double>(start, last) >= SizesOf(input)[0].least())
      return emitOpError() << "takes a part outside " << input.getType();
    arguments.push_back(part);
  }
  return VerifyBody(*this, body, arguments, llvm::ArrayRef(arguments).take_front(state));
}

LogicalResult CaseOp::verifyRegions() {
  if (getBranches().empty()) return emitOpError("needs a branch");
  const mlir::TypeRange initial(getInitial());
  if (initial.size() > getNumResults() ||
      !llvm::equal(initial, getResults().take_front(initial.size()).getTypes())) {
    return emitOpError("needs a result of the type of each initial value");
  }
  return success(llvm::all_of(getBranches(), [&](mlir::Region& branch) {
    return succeeded(VerifyTurnOrBranch(*this, branch.front(), initial));
  }));
}

LogicalResult FusionOp::verifyRegions() {
  mlir::Block& body = getBody().front();
  if (failed(VerifyBody(*this, body, getOperandTypes(), getResultTypes()))) return failure();
  return VerifyKernelBody(*this, getKind(), body);
}

}  // namespace modelc::graph
