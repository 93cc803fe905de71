#include "compiler/indexing/loop_nest.h"

#include "dialects/graph/layout.h"

namespace modelc {
namespace {

using graph::Opcode;
using graph::Shape;
using graph::ShapeRef;
using graph::SizesOf;

// Shorter rows waste most of a vector, so several of them are reduced side by side instead.
constexpr int64_t kMinVectorRow = 8;

bool DependsOn(PointRef point, const Index& variable) {
  return llvm::any_of(point,
                      [&](const Index& index) { return index.DependsOn(variable.AsAtom()); });
}

// The integers that a kernel has to compute for an access. Joining loops must not complicate them.
Point NeededIndices(const Access& access) {
  mlir::Operation* op = access.value.getDefiningOp();
  if (op == nullptr) return {OffsetOf(access)};
  Shape dims;
  if (auto iota = mlir::dyn_cast<graph::IotaOp>(op)) dims.push_back(iota.getDim());
  if (auto concat = mlir::dyn_cast<graph::ConcatOp>(op)) dims.push_back(concat.getDim());
  if (auto gather = mlir::dyn_cast<graph::GatherOp>(op)) {
    for (int64_t dim : graph::Pick(gather.getWindow(), gather.getIndexed())) {
      if (dim != graph::kNoDim) dims.push_back(dim);
    }
  }
  auto add_padded = [&](auto padded, size_t first) {
    for (auto [dim, low, high] : llvm::enumerate(padded.getLow(), padded.getHigh())) {
      if (low != 0 || high != 0) dims.push_back(first + dim);
    }
  };
  if (auto pad = mlir::dyn_cast<graph::PadOp>(op)) add_padded(pad, 0);
  if (auto window = mlir::dyn_cast<graph::ReduceWindowOp>(op)) add_padded(window, 0);
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) add_padded(conv, 2);
  Point needed = graph::Pick(access.point, dims);
  // Keeps apart the loops that a reduction's result does and does not depend on.
  if (IsInlineReduction(op)) needed.push_back(OffsetOf(access));
  return needed;
}

bool IsLongStep(Size step) { return step.is_open() || std::abs(step.fixed()) > 1; }

bool ChangesMinorDim(mlir::Operation* move) {
  const mlir::RankedTensorType type = graph::TypeOf(move->getResult(0));
  const Shape order = graph::IterationOrder(type);
  if (order.empty()) return false;
  Point point(type.getRank());
  const Size first = OffsetOf({move->getOperand(0), MovedFrom(move, point)}).constant();
  point[order.back()] = 1;
  return IsLongStep(OffsetOf({move->getOperand(0), MovedFrom(move, point)}).constant() - first);
}

double ElementwiseCost(graph::Elementwise op) {
  switch (op.getOpcode()) {
    case Opcode::kDiv:
    case Opcode::kSqrt:
      return graph::IsFloat(op->getResult(0)) ? 8 : 64;
    case Opcode::kExp:
    case Opcode::kExpm1:
    case Opcode::kLog:
    case Opcode::kLog1p:
    case Opcode::kTanh:
    case Opcode::kLogistic:
    case Opcode::kErf:
    case Opcode::kSin:
    case Opcode::kCos:
      return 24;
    case Opcode::kRem:
    case Opcode::kPow:
      return 128;
    default:
      return 1;
  }
}

}  // namespace

LoopRun LoopRun::Over(ShapeRef dims, SizesRef shape) {
  return {Shape(dims), graph::Product(graph::Pick(shape, dims))};
}

LoopRun LoopRun::Across(mlir::RankedTensorType type, int64_t dim) {
  Shape others = graph::IterationOrder(type);
  llvm::erase(others, dim);
  return Over(others, SizesOf(type));
}

llvm::SmallVector<LoopRun> JoinDims(ShapeRef order, SizesRef shape,
                                    llvm::function_ref<bool(int64_t, int64_t)> may_join) {
  llvm::SmallVector<LoopRun> runs(1);
  for (int64_t dim : order) {
    if (!runs.back().dims.empty() && !may_join(runs.back().dims.back(), dim)) runs.emplace_back();
    runs.back().Append(dim, shape);
  }
  return runs;
}

void PlaceRun(const LoopRun& run, const Index& position, SizesRef shape, Point& point) {
  for (auto [dim, index] :
       llvm::zip(run.dims, Delinearize(position, graph::Pick(shape, run.dims)))) {
    point[dim] = index;
  }
}

bool ReducesRows(graph::ReduceOp reduce) {
  const mlir::RankedTensorType input = graph::TypeOf(reduce.getInputs()[0]);
  Size row = 1;
  const Shape order = graph::IterationOrder(input);
  for (int64_t dim : llvm::reverse(order)) {
    if (!llvm::is_contained(reduce.getDims(), dim)) break;
    row *= SizesOf(input)[dim];
  }
  return row.most() >= kMinVectorRow;
}

LoopNest LoopNest::Of(mlir::Block& body) {
  const mlir::RankedTensorType type = graph::TypeOf(DomainOf(body));
  const Shape order = graph::IterationOrder(type);
  IndexSpace space;
  const Point point = LoopPoint(type, space);
  const std::vector<Access> accesses = TraceAccesses(body, point, space);

  Point needed = {OffsetOf(type, point)};
  for (const Access& access : accesses) needed.append(NeededIndices(access));
  LoopNest nest;
  nest.runs = JoinDims(order, SizesOf(type), [&](int64_t major, int64_t minor) {
    return llvm::all_of(needed, [&](const Index& index) {
      const std::optional<Size> step = index.FactorOf(point[minor].AsAtom());
      return step && index.FactorOf(point[major].AsAtom()) == *step * SizesOf(type)[minor];
    });
  });
  if (order.empty()) return nest;

  const Index& minor = point[order.back()];
  for (const Access& access : accesses) {
    mlir::Operation* op = access.value.getDefiningOp();
    if (op == nullptr || !IsInlineReduction(op)) continue;
    if (DependsOn(access.point, minor)) {
      auto reduce = mlir::dyn_cast<graph::ReduceOp>(op);
      if (reduce && ReducesRows(reduce)) nest.vectorized = false;
      nest.accumulates = true;
    } else if (TripsOf(access.point) < graph::TypicalCountOf(type) || graph::IsOpen(type)) {
      size_t outer = nest.runs.size();
      while (outer > 0 && !DependsOn(access.point, point[nest.runs[outer - 1].dims.back()]))
        --outer;
      nest.parallel_runs = std::min(outer, nest.parallel_runs.value_or(outer));
    }
  }

  for (const Access& access : accesses) {
    if (access.value.getDefiningOp()) continue;
    const Index offset = OffsetOf(access);
    if (!IsLongStep(offset.FirstStep(minor.AsAtom()))) continue;
    for (auto [position, run] : llvm::enumerate(llvm::drop_end(nest.runs))) {
      if (offset.FirstStep(point[run.dims.back()].AsAtom()) == 1) nest.transposed_run = position;
    }
  }
  return nest;
}

graph::FusionKind Classify(mlir::Block& body) {
  using graph::FusionKind;
  auto has = [&](auto predicate) {
    return llvm::any_of(llvm::make_pointer_range(body), predicate);
  };
  if (has(llvm::IsaPred<graph::ScanOp>)) return FusionKind::kScan;
  if (has(llvm::IsaPred<graph::ScatterOp>)) return FusionKind::kScatter;
  if (has(llvm::IsaPred<graph::SortOp>)) return FusionKind::kSort;
  if (has(llvm::IsaPred<graph::SolverOp>)) return FusionKind::kSolver;
  if (has(graph::IsAttention)) return FusionKind::kAttention;
  if (has(IsContraction)) return FusionKind::kContraction;
  if (has(llvm::IsaPred<graph::FftOp>)) return FusionKind::kFft;
  if (has(IsTileTransform)) return FusionKind::kTiles;
  if (has(IsInlineReduction)) return FusionKind::kReduction;
  return LoopNest::Of(body).transposed_run ? FusionKind::kTranspose : FusionKind::kLoop;
}

double ElementCost(mlir::Operation* op) {
  constexpr double kOneAtATime = 16;
  if (auto elementwise = mlir::dyn_cast<graph::Elementwise>(op))
    return ElementwiseCost(elementwise);
  if (IsMove(op)) return ChangesMinorDim(op) ? kOneAtATime : 0;
  if (mlir::isa<graph::ConstantOp, graph::IotaOp, graph::SizeOp>(op)) return 0;
  if (mlir::isa<graph::ReduceOp>(op)) {
    return static_cast<double>(graph::TypicalCountOf(op->getOperand(0))) /
           std::max<int64_t>(graph::TypicalCountOf(op->getResult(0)), 1);
  }
  if (mlir::isa<graph::FftOp>(op)) return FlopsOf(op) / graph::TypicalCountOf(op->getResult(0));
  if (auto window = mlir::dyn_cast<graph::ReduceWindowOp>(op)) {
    return 2.0 * graph::BoundedProduct(window.getWindow());
  }
  if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) {
    return 2.0 * graph::Product(SizesOf(conv.getKernel()).drop_front(2)).typical();
  }
  return 2;
}

double TotalCost(mlir::Block& body) {
  IndexSpace space;
  double cost = 0;
  for (const Access& access :
       TraceAccesses(body, LoopPoint(graph::TypeOf(DomainOf(body)), space), space)) {
    mlir::Operation* op = access.value.getDefiningOp();
    cost += TripsOf(access.point) * (op ? ElementCost(op) : 2);
  }
  return cost;
}

}  // namespace modelc
