// Which elements each op reads. Fusion, buffer assignment and the emitters all ask here.

#ifndef MODELC_COMPILER_INDEXING_ACCESS_H_
#define MODELC_COMPILER_INDEXING_ACCESS_H_

#include <vector>

#include "compiler/indexing/index.h"
#include "dialects/graph/ops.h"

namespace modelc {

// One element of a tensor, or one in each lane.
struct Access {
  bool operator==(const Access&) const = default;

  mlir::Value value;
  Point point;
};

struct AccessHash {
  size_t operator()(const Access& access) const {
    return llvm::hash_combine(access.value, llvm::hash_combine_range(access.point));
  }
};

// Where the element is in memory, counted in elements.
Index OffsetOf(mlir::RankedTensorType type, PointRef point);
inline Index OffsetOf(const Access& access) {
  return OffsetOf(graph::TypeOf(access.value), access.point);
}

// The point of `to` that lies at the same place in memory as `point` of `from`. The two types must
// fill the same places.
Point SamePlace(mlir::RankedTensorType from, PointRef point, mlir::RankedTensorType to);

// A convolution that mixes no channels is a window op like pooling, not a matrix product.
bool IsDepthwise(graph::ConvOp conv);
bool IsContraction(mlir::Operation* op);
// Those in the body of a contraction fusion, and the first of them. If there are several, they
// differ only in one operand.
llvm::SmallVector<mlir::Operation*, 2> ContractionsIn(mlir::Block& body);
mlir::Operation* ContractionIn(mlir::Block& body);
// The operations of a dot, a convolution or attention. Other ops count as 0.
Size ExactFlopsOf(mlir::Operation* op);
// The same, at the typical sizes.
inline double FlopsOf(mlir::Operation* op) { return ExactFlopsOf(op).typical(); }
bool IsTileTransform(mlir::Operation* op);
// Whether the op is a contraction, a tile transform or an FFT, whose emitters compute blocks of it.
// What follows it in its fusion is then an epilogue.
bool TakesEpilogue(mlir::Operation* op);
// Whether a contraction keeps its operands' precision, whatever --precision says.
bool AsksForHighest(mlir::Operation* contraction);

// Whether the op decides in which order its kernel works, so that it is always a fusion's root.
bool IsAlwaysRoot(mlir::Operation* op);

// Whether an emitter reads the operand from memory, so that graph-fuse does not fuse its
// producer. graph-merge-fusions may still make that the prologue of a contraction.
bool IsReadFromMemory(mlir::OpOperand& operand);

// Whether the operand is an input of a scatter, whose result starts as the same memory.
bool IsUpdatedInPlace(mlir::OpOperand& operand);

// Whether the op loops over several elements of an operand to compute one of its own.
bool IsInlineReduction(mlir::Operation* op);

// Whether each element of the result is one element of the first operand.
bool IsMove(mlir::Operation* op);
Point MovedFrom(mlir::Operation* move, PointRef point);

// Whether each element of every operand decides exactly one element of the result.
bool IsOneToOne(mlir::Operation* op);

// One-to-one ops that lead from `value` to a goal, if there are such.
std::optional<llvm::SmallVector<mlir::Operation*>> OneToOnePath(
    mlir::Value value, llvm::function_ref<bool(mlir::Operation*)> may_pass,
    llvm::function_ref<bool(mlir::Value)> is_goal);
Point MovedTo(mlir::Operation* one_to_one, PointRef point);

// The input coordinate of one tap of the window at `position`. It may lie in the padding.
template <typename Op>
Index TapCoordinate(Op op, size_t dim, const Index& position, const Index& tap) {
  return position * op.getStrides()[dim] + tap * op.getDilations()[dim] - op.getLow()[dim];
}

// The point within the window of a gather or a scatter, to which its starts are added.
Point WindowPoint(graph::ShapeRef window, PointRef point);

// Whether the indices of a gather or a scatter may differ along `dim`.
bool VariesAlong(mlir::Value index, int64_t dim);

// Whether a scatter's updates that differ along `dim` go to different places, however they differ
// along `others`.
bool KeepsApart(graph::ScatterOp scatter, int64_t dim, graph::ShapeRef others);

// The dimensions that a reduce combines, from major to minor in its input. None has size 1.
graph::Shape ReducedOrder(graph::ReduceOp reduce);

// The point of a reduce's input that has `kept` in the result's dimensions, and 0 elsewhere.
Point UnreducedPoint(graph::ReduceOp reduce, PointRef kept);

// A variable for each dimension of `type`, as loops in the order of its layout would have.
Point LoopPoint(mlir::RankedTensorType type, IndexSpace& space);

// What `op` reads to compute the element at `point`. A coordinate that is not a function of the
// point, or that has to be tested, is a fresh variable.
llvm::SmallVector<Access> OperandAccesses(mlir::Operation* op, PointRef point, IndexSpace& space);

// The tensor whose elements a fusion with this root, or with this body, loops over.
mlir::Value DomainOf(mlir::Operation* root);
mlir::Value DomainOf(mlir::Block& body);

// The ops through which `source` becomes its fusion's domain, if the rest can be its epilogue.
std::optional<llvm::SmallVector<mlir::Operation*>> EpiloguePath(mlir::Value source);
// The point of a fusion's domain that the element at `point` of `source` becomes in an epilogue.
Point EpiloguePoint(mlir::Value source, PointRef point);

// Whether a result of a fusion's body is one of summary.h's.
bool IsSummary(mlir::Value result);

// Every distinct access that a fusion's body makes for one point of its domain.
std::vector<Access> TraceAccesses(mlir::Block& body, PointRef point, IndexSpace& space);

// On the root of a control fusion that may stop early: the operations after which it should.
inline constexpr llvm::StringLiteral kFuelAttribute = "graph.fuel";

// The operand that a result of a loop or a branch starts as, if any. A stack has none if the loop
// replaces all its parts without reading them.
mlir::OpOperand* InitialStateOf(mlir::OpResult result);

// Whether each element of an argument of a fusion's body is read only where the results have the
// same place in memory.
bool IsReadInPlace(mlir::Block& body, unsigned argument);

// The argument of a fusion's body that the kernel expects to find in a result already, if any.
std::optional<unsigned> InitialValueOf(mlir::Block& body, unsigned result);

// Whether a result of a fusion's body may overwrite an argument: each element is read only to
// compute the one that replaces it.
bool MayOverwrite(mlir::Block& body, unsigned argument, unsigned result);

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_ACCESS_H_
