#include "compiler/indexing/access.h"

#include <cmath>
#include <unordered_set>

#include "compiler/constants.h"
#include "compiler/indexing/attention.h"
#include "dialects/graph/layout.h"
#include "llvm/ADT/TypeSwitch.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeRef;
using graph::SizesOf;
using mlir::Value;
using Accesses = llvm::SmallVector<Access>;

// Derives the accesses of one op at one point.
class Reader {
 public:
  Reader(PointRef point, IndexSpace& space)
      : point_(point), space_(space), trips_(TripsOf(point)) {}

  Accesses Read(graph::PadOp pad) {
    Point inner(point_);
    for (auto [index, low, size] : llvm::zip(inner, pad.getLow(), SizesOf(pad.getInput()))) {
      index = Tested(index - low, size);
    }
    return {{pad.getInput(), inner}, {pad.getValue(), {}}};
  }

  Accesses Read(graph::ConcatOp concat) {
    Accesses accesses;
    Index index = point_[concat.getDim()];
    for (Value input : concat.getInputs()) {
      const Size size = SizesOf(input)[concat.getDim()];
      Point inner(point_);
      inner[concat.getDim()] = Tested(index, size);
      accesses.push_back({input, inner});
      index = index - size;
    }
    return accesses;
  }

  Accesses Read(graph::GatherOp gather) {
    Point inner = WindowPoint(gather.getWindow(), point_);
    Accesses accesses;
    for (auto [dim, starts] : llvm::zip(gather.getIndexed(), gather.getIndices())) {
      inner[dim] = space_.Variable(SizesOf(gather.getInput())[dim], trips_);
      accesses.push_back({starts, Point(point_)});
    }
    accesses.push_back({gather.getInput(), inner});
    return accesses;
  }

  Accesses Read(graph::ReduceOp reduce) {
    Point inner = UnreducedPoint(reduce, point_);
    for (int64_t dim : ReducedOrder(reduce)) inner[dim] = Loop(SizesOf(reduce.getInputs()[0])[dim]);
    return Combined(reduce, inner);
  }

  Accesses Read(graph::ReduceWindowOp reduce) {
    Point inner;
    for (auto [dim, size] : llvm::enumerate(SizesOf(reduce.getInputs()[0]))) {
      const Index tap = Loop(reduce.getWindow()[dim]);
      inner.push_back(Tested(TapCoordinate(reduce, dim, point_[dim], tap), size));
    }
    return Combined(reduce, inner);
  }

  Accesses Read(graph::ConvOp conv) {
    const SizesRef input = SizesOf(conv.getInput()), kernel = SizesOf(conv.getKernel());
    Point pixel = {point_[0], point_[1] / (kernel[0] / conv.getGroups())}, weight = {point_[1], 0};
    for (size_t dim = 2; dim < input.size(); ++dim) {
      weight.push_back(Loop(kernel[dim]));
      pixel.push_back(Tested(TapCoordinate(conv, dim - 2, point_[dim], weight[dim]), input[dim]));
    }
    return {{conv.getInput(), pixel}, {conv.getKernel(), weight}};
  }

  Accesses Read(graph::ScanOp scan) { return Combined(scan, Point(point_)); }

  // It has loops of its own, which read each element once.
  Accesses Read(graph::FftOp fft) {
    const Point inner = LoopPoint(graph::TypeOf(fft.getOperand(0)), space_);
    return llvm::map_to_vector(fft.getInputs(), [&](Value input) { return Access{input, inner}; });
  }

  // All but the matrices. It has loops of its own. A gradient also takes the queries past each key,
  // so what depends only on the query is computed again for every score.
  Accesses Read(const Attention& attention) {
    trips_ = 1;
    auto loop = [&](Size size) { return Loop(size); };
    Point query = llvm::map_to_vector<4>(attention.batch, loop);
    Index key = attention.is_gradient() ? Loop(attention.key_count) : Index();
    query.append(llvm::map_to_vector<4>(attention.rows, loop));
    if (!attention.is_gradient()) key = Loop(attention.key_count);
    Accesses accesses;
    for (Value end : attention.visible) accesses.push_back({end, query});
    if (attention.largest) accesses.push_back({attention.largest, query});
    query.push_back(key);
    for (Value extra : attention.extras) accesses.push_back({extra, query});
    return accesses;
  }

  // Its points are those of the updates.
  Accesses Read(graph::ScatterOp scatter) {
    return llvm::map_to_vector(scatter.getOperands().drop_front(scatter.getNumResults()),
                               [&](Value operand) { return Access{operand, Point(point_)}; });
  }

  // For ops that may read any element of any operand.
  Accesses ReadAll(mlir::Operation* op) {
    return llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return Access{operand, llvm::map_to_vector<4>(SizesOf(operand), [&](Size size) {
                      return space_.Variable(size, trips_ * graph::TypicalCountOf(operand));
                    })};
    });
  }

 private:
  Index Loop(Size size) { return space_.Variable(size, trips_ *= size.typical()); }

  Index Tested(const Index& index, Size size) {
    if (index.min().least() >= 0 && SurelyLess(index.max(), size)) return index;
    const double share =
        static_cast<double>(size.typical()) / (index.max() - index.min() + 1).typical();
    return space_.Variable(size, index.trips() * std::min(share, 1.0));
  }

  static Accesses Combined(auto reduce, const Point& inner) {
    Accesses accesses;
    for (Value input : reduce.getInputs()) accesses.push_back({input, inner});
    for (Value init : reduce.getInits()) accesses.push_back({init, {}});
    return accesses;
  }

  PointRef point_;
  IndexSpace& space_;
  double trips_;
};

// Run by run of equal products, so that a coordinate beyond its dimension disturbs no other run.
Point Reshaped(PointRef point, SizesRef source, SizesRef target) {
  const size_t rank = target.size();
  Point moved;
  while (!source.empty() && !target.empty()) {
    // A dimension of size 1 is a run by itself.
    size_t taken = source[0] == 1 || target[0] != 1, given = source[0] != 1;
    if (source[0] != 1 && target[0] != 1) std::tie(taken, given) = graph::FirstRun(source, target);
    moved.append(Delinearize(Linearize(point.take_front(taken), source.take_front(taken)),
                             target.take_front(given)));
    point = point.drop_front(taken);
    source = source.drop_front(taken);
    target = target.drop_front(given);
  }
  moved.resize(rank);
  return moved;
}

// In a bundle, the part that computes a result, and which of that part's own results it is.
std::pair<graph::FusionOp, unsigned> PartThatGives(mlir::Block& body, unsigned result) {
  const Value value = body.back().getOperand(result);
  auto part = value.getDefiningOp<graph::FusionOp>();
  return {part, part ? mlir::cast<mlir::OpResult>(value).getResultNumber() : 0};
}

}  // namespace

Index OffsetOf(mlir::RankedTensorType type, PointRef point) {
  const graph::Layout layout = graph::LayoutOf(type);
  Point physical;
  for (int64_t dim : layout.order) physical.push_back(point[dim] / layout.TileSize(dim));
  for (int64_t dim : layout.tiled_dims) physical.push_back(point[dim] % layout.TileSize(dim));
  return Linearize(physical, graph::PhysicalSizes(type));
}

Point SamePlace(mlir::RankedTensorType from, PointRef point, mlir::RankedTensorType to) {
  if (graph::BoolsLike(from) == graph::BoolsLike(to)) return Point(point);
  const Shape from_order = graph::IterationOrder(from);
  const Shape to_order = graph::IterationOrder(to);
  Point moved(to.getRank());
  for (auto [dim, index] : llvm::zip(to_order, Reshaped(graph::Pick(point, from_order),
                                                        graph::Pick(SizesOf(from), from_order),
                                                        graph::Pick(SizesOf(to), to_order)))) {
    moved[dim] = index;
  }
  return moved;
}

bool IsDepthwise(graph::ConvOp conv) {
  return conv.getGroups() > 1 && SizesOf(conv.getKernel())[1] == 1;
}

bool IsContraction(mlir::Operation* op) {
  auto conv = mlir::dyn_cast<graph::ConvOp>(op);
  return conv ? !IsDepthwise(conv) : mlir::isa<graph::DotOp>(op);
}

Size ExactFlopsOf(mlir::Operation* op) {
  if (graph::IsAttention(op)) return Attention(op).ExactFlops();
  if (auto fft = mlir::dyn_cast<graph::FftOp>(op)) {
    // By convention, 5·n·log2(n) for a complex line, and half of that for a real one.
    const Value signal = fft.getInverse() ? fft.getResult(0) : fft.getOperand(0);
    const double each = (fft.hasRealSignal() ? 2.5 : 5) * std::log2(fft.getLength());
    const Size count = graph::ElementCount(signal);
    return count.is_open() ? count * std::llround(each) : std::llround(each * count.fixed());
  }
  Size depth = 0;
  if (auto dot = mlir::dyn_cast<graph::DotOp>(op)) {
    depth = graph::Product(graph::Pick(SizesOf(dot.getLhs()), dot.getLhsContracting()));
  } else if (auto conv = mlir::dyn_cast<graph::ConvOp>(op)) {
    depth = graph::Product(SizesOf(conv.getKernel()).drop_front());
  }
  return depth == 0 ? 0 : 2 * depth * graph::ElementCount(op->getResult(0));
}

llvm::SmallVector<mlir::Operation*, 2> ContractionsIn(mlir::Block& body) {
  return llvm::filter_to_vector<2>(llvm::make_pointer_range(body), IsContraction);
}

mlir::Operation* ContractionIn(mlir::Block& body) {
  return *llvm::find_if(llvm::make_pointer_range(body), IsContraction);
}

bool IsTileTransform(mlir::Operation* op) {
  return mlir::isa<graph::ToTilesOp, graph::FromTilesOp>(op);
}

bool TakesEpilogue(mlir::Operation* op) {
  return IsContraction(op) || IsTileTransform(op) || mlir::isa<graph::FftOp>(op);
}

bool AsksForHighest(mlir::Operation* contraction) { return contraction->hasAttr("highest"); }

bool IsAlwaysRoot(mlir::Operation* op) {
  return mlir::isa<graph::ScanOp, graph::ScatterOp, graph::SortOp, graph::SolverOp,
                   graph::AssertOp>(op) ||
         graph::IsAttention(op);
}

bool IsReadFromMemory(mlir::OpOperand& operand) {
  if (mlir::isa<graph::FftOp>(operand.getOwner())) return false;
  if (mlir::isa<graph::SolverOp>(operand.getOwner())) return true;
  // The queries, the keys and the values, and then the gradient of the output.
  if (mlir::isa<graph::AttentionOp>(operand.getOwner())) return operand.getOperandNumber() < 3;
  if (mlir::isa<graph::AttentionGradientOp>(operand.getOwner()))
    return operand.getOperandNumber() < 4;
  return TakesEpilogue(operand.getOwner()) || mlir::isa<graph::SortOp>(operand.getOwner()) ||
         IsUpdatedInPlace(operand);
}

bool IsUpdatedInPlace(mlir::OpOperand& operand) {
  auto scatter = mlir::dyn_cast<graph::ScatterOp>(operand.getOwner());
  return scatter && operand.getOperandNumber() < scatter.getNumResults();
}

bool IsInlineReduction(mlir::Operation* op) {
  return mlir::isa<graph::ReduceOp, graph::ReduceWindowOp, graph::ConvOp>(op) && !IsContraction(op);
}

bool IsMove(mlir::Operation* op) {
  return mlir::isa<graph::BroadcastOp, graph::ReshapeOp, graph::TransposeOp, graph::SliceOp,
                   graph::RelayoutOp>(op);
}

Point MovedFrom(mlir::Operation* move, PointRef point) {
  const Value input = move->getOperand(0);
  Point inner(point);
  if (auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(move)) {
    inner.clear();
    for (auto [dim, size] : llvm::zip(broadcast.getDims(), SizesOf(input))) {
      inner.push_back(size == 1 ? 0 : point[dim]);
    }
  } else if (auto transpose = mlir::dyn_cast<graph::TransposeOp>(move)) {
    inner = graph::Pick(point, graph::InversePermutation(transpose.getPermutation()));
  } else if (auto slice = mlir::dyn_cast<graph::SliceOp>(move)) {
    for (auto [index, start, stride] : llvm::zip(inner, slice.getStarts(), slice.getStrides())) {
      index = index * stride + start;
    }
  } else if (mlir::isa<graph::ReshapeOp>(move)) {
    inner = Reshaped(point, SizesOf(move->getResult(0)), SizesOf(input));
  }
  return inner;
}

bool IsOneToOne(mlir::Operation* op) {
  return mlir::isa<graph::Elementwise, graph::ReshapeOp, graph::TransposeOp, graph::RelayoutOp>(op);
}

std::optional<llvm::SmallVector<mlir::Operation*>> OneToOnePath(
    Value value, llvm::function_ref<bool(mlir::Operation*)> may_pass,
    llvm::function_ref<bool(Value)> is_goal) {
  llvm::SmallVector<mlir::Operation*> path;
  llvm::SmallPtrSet<mlir::Operation*, 8> seen;
  auto search = [&](auto& self, Value from) -> bool {
    if (is_goal(from)) return true;
    for (mlir::Operation* user : from.getUsers()) {
      if (!IsOneToOne(user) || !may_pass(user) || !seen.insert(user).second) continue;
      path.push_back(user);
      if (self(self, user->getResult(0))) return true;
      path.pop_back();
    }
    return false;
  };
  return search(search, value) ? std::optional(path) : std::nullopt;
}

Point MovedTo(mlir::Operation* one_to_one, PointRef point) {
  if (auto transpose = mlir::dyn_cast<graph::TransposeOp>(one_to_one)) {
    return graph::Pick(point, transpose.getPermutation());
  }
  auto reshape = mlir::dyn_cast<graph::ReshapeOp>(one_to_one);
  return reshape ? Reshaped(point, SizesOf(reshape.getInput()), SizesOf(reshape)) : Point(point);
}

Point WindowPoint(ShapeRef window, PointRef point) {
  return llvm::map_to_vector<4>(window,
                                [&](int64_t dim) { return dim == graph::kNoDim ? 0 : point[dim]; });
}

bool VariesAlong(mlir::Value index, int64_t dim) {
  if (auto broadcast = index.getDefiningOp<graph::BroadcastOp>()) {
    const auto* from = llvm::find(broadcast.getDims(), dim);
    return from != broadcast.getDims().end() &&
           SizesOf(broadcast.getInput())[from - broadcast.getDims().begin()].most() > 1;
  }
  return !SplatOf(index) && SizesOf(index)[dim].most() > 1;
}

bool KeepsApart(graph::ScatterOp scatter, int64_t dim, graph::ShapeRef others) {
  for (auto [subscript, window_dim] : llvm::enumerate(scatter.getWindow())) {
    if (window_dim != dim) continue;
    const auto* found = llvm::find(scatter.getIndexed(), subscript);
    if (found == scatter.getIndexed().end()) return true;
    const mlir::Value start = scatter.getIndices()[found - scatter.getIndexed().begin()];
    if (llvm::none_of(others, [&](int64_t other) { return VariesAlong(start, other); }))
      return true;
  }
  return false;
}

Shape ReducedOrder(graph::ReduceOp reduce) {
  return llvm::filter_to_vector<6>(
      graph::IterationOrder(graph::TypeOf(reduce.getInputs()[0])),
      [&](int64_t dim) { return llvm::is_contained(reduce.getDims(), dim); });
}

Point UnreducedPoint(graph::ReduceOp reduce, PointRef kept) {
  Point point(kept);
  for (int64_t dim : reduce.getDims()) point.insert(point.begin() + dim, Index());
  return point;
}

Point LoopPoint(mlir::RankedTensorType type, IndexSpace& space) {
  Point point(type.getRank());
  double trips = 1;
  for (int64_t dim : graph::IterationOrder(type)) {
    point[dim] = space.Variable(SizesOf(type)[dim], trips *= SizesOf(type)[dim].typical());
  }
  return point;
}

Accesses OperandAccesses(mlir::Operation* op, PointRef point, IndexSpace& space) {
  if (IsMove(op)) return {{op->getOperand(0), MovedFrom(op, point)}};
  if (mlir::isa<graph::Elementwise, graph::AssertOp>(op)) {
    return llvm::map_to_vector(op->getOperands(),
                               [&](Value operand) { return Access{operand, Point(point)}; });
  }
  Reader reader(point, space);
  if (IsContraction(op)) return reader.ReadAll(op);
  if (graph::IsAttention(op)) return reader.Read(Attention(op));
  return llvm::TypeSwitch<mlir::Operation*, Accesses>(op)
      .Case<graph::PadOp, graph::ConcatOp, graph::GatherOp, graph::ReduceOp, graph::ReduceWindowOp,
            graph::ConvOp, graph::ScanOp, graph::FftOp, graph::ScatterOp>(
          [&](auto typed) { return reader.Read(typed); })
      .Default([&](mlir::Operation*) { return reader.ReadAll(op); });
}

Value DomainOf(mlir::Operation* root) {
  if (auto scatter = mlir::dyn_cast<graph::ScatterOp>(root)) return scatter.getUpdates()[0];
  return mlir::isa<graph::AssertOp>(root) ? root->getOperand(0) : root->getResult(0);
}

Value DomainOf(mlir::Block& body) { return DomainOf(body.back().getPrevNode()); }

std::optional<llvm::SmallVector<mlir::Operation*>> EpiloguePath(Value source) {
  const Value domain = DomainOf(*source.getParentBlock());
  return OneToOnePath(
      source, [](mlir::Operation*) { return true; }, [&](Value value) { return value == domain; });
}

Point EpiloguePoint(Value source, PointRef point) {
  const auto path = EpiloguePath(source);
  Point moved(point);
  for (mlir::Operation* op : *path) moved = MovedTo(op, moved);
  return moved;
}

bool IsSummary(Value result) {
  return result.getDefiningOp<graph::ReduceOp>() &&
         llvm::any_of(llvm::make_pointer_range(*result.getParentBlock()), IsContraction);
}

std::vector<Access> TraceAccesses(mlir::Block& body, PointRef point, IndexSpace& space) {
  std::vector<Access> accesses;
  std::unordered_set<Access, AccessHash> seen;
  auto add = [&](Access access) {
    // One evaluation gives all of an op's results.
    if (mlir::Operation* op = access.value.getDefiningOp()) access.value = op->getResult(0);
    if (seen.insert(access).second) accesses.push_back(std::move(access));
  };
  add({DomainOf(body), Point(point)});
  const mlir::RankedTensorType domain = graph::TypeOf(DomainOf(body));
  auto add_beside = [&](Value value) {
    add({value, SamePlace(domain, point, graph::TypeOf(value))});
  };
  for (Value result : body.back().getOperands()) {
    if (result.getDefiningOp() == body.back().getPrevNode()) {
      add({result, Point(point)});
    } else if (IsSummary(result)) {
      llvm::for_each(result.getDefiningOp<graph::ReduceOp>().getInputs(), add_beside);
    } else {
      add_beside(result);
    }
  }
  for (size_t i = 0; i < accesses.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    if (mlir::Operation* op = accesses[i].value.getDefiningOp()) {
      llvm::for_each(OperandAccesses(op, accesses[i].point, space), add);
    }
  }
  return accesses;
}

mlir::OpOperand* InitialStateOf(mlir::OpResult result) {
  mlir::Operation* op = result.getOwner();
  const unsigned operand = result.getResultNumber() + mlir::isa<graph::CaseOp>(op);
  if (auto loop = mlir::dyn_cast<graph::ForOp>(op)) {
    const Value part = loop.getBody().getArgument(operand);
    if (graph::StackOf(part) && part.use_empty() && loop.getSteps()[operand] != 0 &&
        SizesOf(result)[0] == static_cast<int64_t>(loop.getTurns())) {
      return nullptr;
    }
  }
  return operand < op->getNumOperands() ? &op->getOpOperand(operand) : nullptr;
}

bool IsReadInPlace(mlir::Block& body, unsigned argument) {
  if (!body.getOps<graph::FftOp>().empty()) return false;
  IndexSpace space;
  const Point point = LoopPoint(graph::TypeOf(DomainOf(body)), space);
  const Index written = OffsetOf({DomainOf(body), point});
  return llvm::all_of(TraceAccesses(body, point, space), [&](const Access& access) {
    return access.value != body.getArgument(argument) || OffsetOf(access) == written;
  });
}

std::optional<unsigned> InitialValueOf(mlir::Block& body, unsigned result) {
  if (mlir::Operation* root = body.back().getPrevNode(); graph::IsControlFlow(root)) {
    // Only a kernel that may stop early reads its resume word.
    if (result == 0) return root->hasAttr(kFuelAttribute) ? std::optional(0U) : std::nullopt;
    mlir::OpOperand* initial = InitialStateOf(root->getResult(result - 1));
    if (!initial) return std::nullopt;
    return mlir::cast<mlir::BlockArgument>(initial->get()).getArgNumber();
  }
  if (auto [part, own] = PartThatGives(body, result); part) {
    const std::optional<unsigned> initial = InitialValueOf(part.getBody().front(), own);
    if (!initial) return std::nullopt;
    return mlir::cast<mlir::BlockArgument>(part.getInputs()[*initial]).getArgNumber();
  }
  auto scatter = mlir::dyn_cast<graph::ScatterOp>(body.back().getPrevNode());
  if (!scatter) return std::nullopt;
  return mlir::cast<mlir::BlockArgument>(scatter.getInputs()[result]).getArgNumber();
}

bool MayOverwrite(mlir::Block& body, unsigned argument, unsigned result) {
  if (const auto initial = InitialValueOf(body, result)) return argument == *initial;
  const Value old = body.getArgument(argument), fresh = body.back().getOperand(result);
  if (graph::IsControlFlow(body.back().getPrevNode())) return false;
  // Other parts of a bundle run at the same time, so they must not read the argument at all.
  if (auto [part, own] = PartThatGives(body, result); part) {
    return llvm::all_of(old.getUses(), [&](mlir::OpOperand& use) {
      return use.getOwner() == part &&
             MayOverwrite(use.getOwner()->getRegion(0).front(), use.getOperandNumber(), own);
    });
  }
  mlir::Operation* root = body.back().getPrevNode();
  if (mlir::isa<graph::SortOp, graph::SolverOp>(root) || graph::IsAttention(root) ||
      IsSummary(fresh) ||
      graph::ElementBytes(graph::ElementOf(old)) != graph::ElementBytes(graph::ElementOf(fresh))) {
    return false;
  }
  return IsReadInPlace(body, argument);
}

}  // namespace modelc
