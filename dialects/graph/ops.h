// The graph dialect: a model as tensor operations. ops.td defines each op.

#ifndef MODELC_DIALECTS_GRAPH_OPS_H_
#define MODELC_DIALECTS_GRAPH_OPS_H_

#include "dialects/graph/types.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace modelc::graph {

// Names each element-wise op, so that the compiler checks a switch over them for completeness.
enum class Opcode {
  // clang-format off
  kNeg, kAbs, kSign, kNot, kFloor, kCeil, kRound, kSqrt, kExp, kExpm1, kLog, kLog1p, kTanh,
  kLogistic, kErf, kSin, kCos,
  kAdd, kSub, kMul, kDiv, kRem, kPow, kMax, kMin, kAnd, kOr, kXor, kShl, kShr,
  kCompare, kSelect, kConvert, kBitcast,
  // clang-format on
};

// The attribute that names an argument or a result of the model's function.
inline constexpr llvm::StringLiteral kNameAttribute = "graph.name";

// Marks an argument or a result whose last dimension holds the two parts of complex numbers.
inline constexpr llvm::StringLiteral kComplexAttribute = "graph.complex";
// Marks an argument whose memory the result of this number may take over.
inline constexpr llvm::StringLiteral kDonatedAttribute = "graph.donated_to";

// On the module of a program for several devices: how many.
inline constexpr llvm::StringLiteral kDevicesAttribute = "graph.devices";
// Of the program that `op` is, or is in.
int64_t DeviceCountOf(mlir::Operation* op);

enum class FusionKind : uint32_t;

// Who takes part in a collective, as graph.start describes it.
struct DeviceGroups {
  bool operator==(const DeviceGroups&) const = default;

  Shape devices;
  int64_t size = 1;
};

// In a list of dimensions, stands for none.
inline constexpr int64_t kNoDim = -1;

// The size along each dimension of a window whose dimensions are `window`, out of `shape`.
Sizes WindowSizes(ShapeRef window, SizesRef shape);

mlir::LogicalResult VerifyPrimitive(mlir::Operation* op);
mlir::FailureOr<Sizes> InferElementwiseShape(mlir::Operation* op);

// Checks that a block takes `arguments` and yields `results`.
mlir::LogicalResult VerifyBody(mlir::Operation* op, mlir::Block& body, mlir::TypeRange arguments,
                               mlir::TypeRange results);

// Checks that a block has only element-wise ops and constants, all on scalars.
mlir::LogicalResult VerifyScalarOps(mlir::Block& body);
// Checks what graph.fusion says of its body.
mlir::LogicalResult VerifyKernelBody(mlir::Operation* op, FusionKind kind, mlir::Block& body);

// Whether the op is attention or its gradient.
bool IsAttention(mlir::Operation* op);

// The op of a combiner that only applies one binary op to its two arguments, or null.
mlir::Operation* SoleCombinerOp(mlir::Region& combiner);

// The operands of `op`, and the values from outside that its regions use.
llvm::SmallVector<mlir::Value> ValuesUsedBy(mlir::Operation* op);

// Whether the op is a loop or a branch.
bool IsControlFlow(mlir::Operation* op);

// The input of a graph.for that the value is a part of, or null.
mlir::OpOperand* StackOf(mlir::Value value);

// Whether the value is a constant or a part of one, so that it can have any layout for free.
bool IsConstant(mlir::Value value);

// Visits the bodies of loops and branches within `block`, and then the block itself.
void ForEachBlock(mlir::Block& block, llvm::function_ref<void(mlir::Block&)> visit);

// Fills an empty region with a combiner of the binary op called `name`.
void BuildCombiner(mlir::Region& combiner, mlir::OperationName name, mlir::Type element,
                   mlir::Location location);

}  // namespace modelc::graph

// clang-format off
#include "dialects/graph/dialect.h.inc"
#include "dialects/graph/enums.h.inc"
#include "dialects/graph/interfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/graph/attributes.h.inc"
#define GET_OP_CLASSES
#include "dialects/graph/ops.h.inc"
// clang-format on

#endif  // MODELC_DIALECTS_GRAPH_OPS_H_
