// graph-assign-layouts: gives every tensor a layout, in one pass from the inputs to the outputs.
//
// The target anchors the layouts of some ops. Every other op follows its weightiest operand, and a
// transpose or a reshape takes the layout under which it moves nothing. Where a value has another
// layout than its user needs, a constant is packed, and anything else gets a relayout:
//
//   image ─ relayout ─ conv ─ add ─ max ─ conv ─ reduce ─ result
//   NCHW               └──── channels-last ───┘  row-major

#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/passes/control/ports.h"
#include "compiler/passes/passes.h"
#include "compiler/weights.h"
#include "dialects/graph/symbols.h"

namespace modelc {
namespace {

using graph::Layout;
using graph::LayoutOf;
using graph::RankOf;
using graph::Shape;
using graph::TypeOf;
using mlir::Value;

// Whether it only picks places along some dimensions, as resizing an image does.
bool KeepsDims(graph::GatherOp gather) {
  return RankOf(gather) == RankOf(gather.getInput()) &&
         llvm::all_of(llvm::enumerate(gather.getWindow()), [](const auto& entry) {
           return entry.value() == graph::kNoDim ||
                  entry.value() == static_cast<int64_t>(entry.index());
         });
}

bool TakesAnyLayout(mlir::OpOperand& use) {
  mlir::Operation* user = use.getOwner();
  return mlir::isa<graph::ForOp>(user) ? use.getOperandNumber() >= user->getNumResults()
                                       : mlir::isa<graph::Primitive>(user);
}

// Whether a reshape of the op's results, or of slices of them, would move elements in this layout.
bool WouldBeMoved(mlir::Operation* op, const Layout& layout) {
  const mlir::RankedTensorType type = graph::WithLayout(TypeOf(op->getResult(0)), layout);
  return llvm::any_of(op->getUsers(), [&](mlir::Operation* user) {
    auto reshape = mlir::dyn_cast<graph::ReshapeOp>(user);
    return reshape ? !graph::ReshapedLayout(type, graph::SizesOf(reshape))
                   : mlir::isa<graph::SliceOp>(user) && WouldBeMoved(user, layout);
  });
}

// Whether the op is a transpose or a reshape that is valid wherever its operand is: it needs no
// further symbol, and no require.
bool MayFollowOperand(mlir::Operation* op) {
  if (!mlir::isa<graph::TransposeOp, graph::ReshapeOp>(op)) return false;
  Sizes symbols;
  for (const Size size : graph::SizesOf(op->getOperand(0))) size.AddSymbolsTo(symbols);
  return graph::ElementCount(op->getOperand(0)) == graph::ElementCount(op->getResult(0)) &&
         graph::SymbolsUsedBy(op).size() == symbols.size() &&
         llvm::all_of(graph::SizesOf(op->getResult(0)),
                      [](Size size) { return size.least() >= 0; });
}

class LayoutAssigner {
 public:
  explicit LayoutAssigner(const LayoutAnchor& anchor) : anchor_(anchor) {}

  mlir::LogicalResult Run(mlir::Block& block) {
    VisitAll(block);
    // A loop may now read a stack only in its packed form.
    block.walk([](graph::ForOp loop) { EraseDeadInputs(loop); });
    EraseDeadOps(block);
    return mlir::success(ok_);
  }

 private:
  void VisitAll(mlir::Block& block) {
    for (mlir::Operation& op : llvm::make_early_inc_range(block)) {
      // A view of a tensor from outside a loop moves out, so that it is packed only once.
      if (op.getNumOperands() == 1 && op.getOperand(0).getParentBlock() != &block &&
          MayFollowOperand(&op)) {
        op.moveBefore(op.getOperand(0).getParentBlock()->findAncestorOpInBlock(op));
      }
      Visit(&op);
      if (!graph::IsControlFlow(&op)) continue;
      for (mlir::Region& region : op.getRegions()) VisitAll(region.front());
    }
  }

  void Visit(mlir::Operation* op) {
    if (op->getNumOperands() == 0 || mlir::isa<graph::AssertOp>(op)) return;
    if (!mlir::isa<graph::Primitive>(op) || mlir::isa<graph::SolverOp>(op)) {
      for (mlir::OpOperand& operand : op->getOpOperands()) {
        if (!KeepsStack(operand)) Require(operand, Layout::RowMajor(RankOf(operand.get())));
      }
      return;
    }
    const Value leader = *llvm::max_element(
        op->getOperands(), [&](Value a, Value b) { return WeightOf(a) < WeightOf(b); });
    const std::optional<OpLayouts> anchor = anchor_(op);
    const OpLayouts layouts = anchor ? *anchor : Follow(op, leader);
    for (auto [operand, layout] : llvm::zip(op->getOpOperands(), layouts.operands)) {
      Require(operand, layout);
    }
    for (mlir::OpResult result : op->getResults()) {
      const size_t number = result.getResultNumber();
      const bool has_own = number > 0 && !layouts.further_results.empty();
      result.setType(graph::WithLayout(
          TypeOf(result), has_own ? layouts.further_results[number - 1] : layouts.result));
      const int64_t most = 2 * graph::TypicalCountOf(result);
      weights_[result] = anchor ? most : std::min(WeightOf(leader), most);
    }
  }

  // A stack that only passes between kernels needs no particular layout. So a loop reads one as it
  // lies, and fills one with parts as they lie. Gives false for any other operand.
  bool KeepsStack(mlir::OpOperand& operand) {
    const unsigned number = operand.getOperandNumber();
    if (auto reader = mlir::dyn_cast<graph::ForOp>(operand.getOwner())) {
      mlir::BlockArgument part = reader.getBody().getArgument(number);
      const mlir::RankedTensorType type = graph::PartOf(TypeOf(operand.get()));
      if (number < reader.getNumResults() || !graph::StackOf(part) || !type) return false;
      part.setType(type);
      return true;
    }
    auto filler = mlir::dyn_cast<graph::ForOp>(operand.getOwner()->getParentOp());
    if (!filler || !mlir::isa<graph::YieldOp>(operand.getOwner())) return false;
    mlir::OpResult stack = filler->getResult(number);
    if (InitialStateOf(stack) || !llvm::all_of(stack.getUses(), TakesAnyLayout)) return false;
    const Layout layout = graph::Stacked(LayoutOf(TypeOf(operand.get())));
    Require(filler->getOpOperand(number), layout);
    stack.setType(graph::WithLayout(TypeOf(stack), layout));
    filler.getBody().getArgument(number).setType(operand.get().getType());
    return true;
  }

  // How costly it would be to change the value's layout. Anchored layouts count double.
  int64_t WeightOf(Value value) const {
    if (graph::IsConstant(value) || value.getDefiningOp<graph::IotaOp>()) return 0;
    return weights_.lookup_or(value, graph::TypicalCountOf(value));
  }

  OpLayouts Follow(mlir::Operation* op, Value leader) const {
    if (mlir::isa<graph::ScatterOp>(op) && WeightOf(op->getOperand(0)) > 0)
      leader = op->getOperand(0);
    const mlir::RankedTensorType from = TypeOf(leader);
    const Layout plain = Layout::RowMajor(RankOf(op->getResult(0)));
    if (mlir::isa<graph::Elementwise>(op)) {
      return {llvm::SmallVector<Layout, 2>(op->getNumOperands(), LayoutOf(from)), LayoutOf(from)};
    }
    if (auto transpose = mlir::dyn_cast<graph::TransposeOp>(op)) {
      return {.result = graph::TransposedLayout(from, transpose.getPermutation())};
    }
    if (auto reshape = mlir::dyn_cast<graph::ReshapeOp>(op)) {
      // Tiles have to move, but the order of the dimensions need not.
      const mlir::RankedTensorType untiled = graph::WithLayout(from, {LayoutOf(from).order});
      return {.result = graph::ReshapedLayout(untiled, graph::SizesOf(reshape)).value_or(plain)};
    }
    if (auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(op)) {
      // The input's dimensions keep their order in memory, among the places that they occupy.
      Layout layout = plain;
      Shape places(broadcast.getDims());
      llvm::sort(places);
      for (auto [place, dim] : llvm::zip(places, LayoutOf(from).order)) {
        layout.order[place] = broadcast.getDims()[dim];
      }
      return {.result = layout};
    }
    if (auto reduce = mlir::dyn_cast<graph::ReduceOp>(op)) {
      const Shape kept = graph::OtherDims(RankOf(reduce.getInputs()[0]), reduce.getDims());
      Layout layout;
      for (int64_t dim : LayoutOf(TypeOf(reduce.getInputs()[0])).order) {
        if (llvm::is_contained(kept, dim))
          layout.order.push_back(llvm::find(kept, dim) - kept.begin());
      }
      return {.result = layout};
    }
    if (auto gather = mlir::dyn_cast<graph::GatherOp>(op); gather && KeepsDims(gather))
      return {.result = {LayoutOf(TypeOf(gather.getInput())).order}};
    // A Fourier transform can write its results in any order.
    if (mlir::isa<graph::FftOp>(op) && WouldBeMoved(op, {LayoutOf(from).order}))
      return {.result = plain};
    const bool keeps_dims =
        !mlir::isa<graph::GatherOp, graph::DotOp>(op) && from.getRank() == std::ssize(plain.order);
    const Layout layout = keeps_dims ? Layout{LayoutOf(from).order} : plain;
    const size_t in_place = mlir::isa<graph::ScatterOp>(op) ? op->getNumResults() : 0;
    return {llvm::SmallVector<Layout, 2>(in_place, layout), layout};
  }

  void Require(mlir::OpOperand& operand, const Layout& layout) {
    Value value = operand.get();
    const mlir::RankedTensorType type = graph::WithLayout(TypeOf(value), layout);
    if (type == value.getType()) return;
    Value& converted = converted_[{value, type}];
    if (!converted) {
      mlir::OpBuilder builder(value.getParentBlock()->findAncestorOpInBlock(*operand.getOwner()));
      converted = Convert(value, type, operand.getOwner()->getLoc(), builder);
    }
    operand.set(converted);
  }

  Value Convert(Value value, mlir::RankedTensorType type, mlir::Location location,
                mlir::OpBuilder& builder) {
    mlir::Operation* producer = value.getDefiningOp();
    if (auto constant = mlir::dyn_cast_if_present<graph::ConstantOp>(producer)) {
      if (mlir::isa<mlir::DenseResourceElementsAttr>(constant.getValue()) &&
          !TypeOf(value).getEncoding()) {
        return PackLater(builder, constant, type);
      }
      return graph::ConstantOp::create(builder, constant.getLoc(), type, Packed(constant, type));
    }
    if (graph::IsConstant(value)) return PackStackOf(value, type);
    if (mlir::isa_and_present<graph::BroadcastOp, graph::IotaOp>(producer)) {
      mlir::Operation* copy = builder.clone(*producer);
      copy->getResult(0).setType(type);
      if (auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(copy)) FollowTiles(broadcast);
      return copy->getResult(0);
    }
    return graph::RelayoutOp::create(builder, location, type, value);
  }

  // For the part of a constant. Its loop gets a further stack, whose parts have this type.
  Value PackStackOf(Value part, mlir::RankedTensorType type) {
    mlir::OpOperand& input = *graph::StackOf(part);
    auto loop = mlir::cast<graph::ForOp>(input.getOwner());
    const Progression rows = RowsOf(loop, input.getOperandNumber());
    mlir::OpBuilder builder(input.get().getParentBlock()->findAncestorOpInBlock(*loop));
    const mlir::RankedTensorType packed =
        graph::WithLayout(TypeOf(input.get()), graph::Stacked(LayoutOf(type)));
    return AddStack(loop, Convert(input.get(), packed, loop.getLoc(), builder), rows);
  }

  // Where tiles cut across the input's rows, it is the small input that is rearranged, and once.
  void FollowTiles(graph::BroadcastOp broadcast) {
    const Layout whole = LayoutOf(broadcast.getType());
    const graph::ShapeRef dims = broadcast.getDims();
    auto own = [&](int64_t dim) { return llvm::find(dims, dim) - dims.begin(); };
    const Shape stored = graph::IterationOrder(TypeOf(broadcast.getInput()));
    if (whole.tiled_dims.size() != 1 ||
        !llvm::is_contained(llvm::ArrayRef(stored).drop_back(!stored.empty()),
                            own(whole.tiled_dims[0]))) {
      return;
    }
    Layout layout{{}, {own(whole.tiled_dims[0])}, whole.tile_sizes};
    for (int64_t dim : whole.order) {
      if (llvm::is_contained(dims, dim)) layout.order.push_back(own(dim));
    }
    Require(broadcast.getInputMutable(), layout);
  }

  mlir::ElementsAttr Packed(graph::ConstantOp constant, mlir::RankedTensorType type) {
    if (auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue())) {
      return mlir::DenseElementsAttr::get(
          graph::TensorOf(graph::PhysicalSizes(type), type.getElementType()),
          splat.getSplatValue<mlir::Attribute>());
    }
    if (const std::optional<HostTensor> stored = ToTensor(constant.getValue())) {
      return ToAttribute(constant.getContext(), Pack(Unpack(*stored, constant.getType()), type));
    }
    constant.emitError("this constant's data was left out of the file");
    ok_ = false;
    return constant.getValue();
  }

  const LayoutAnchor& anchor_;
  llvm::DenseMap<Value, int64_t> weights_;
  llvm::DenseMap<std::pair<Value, mlir::Type>, Value> converted_;
  bool ok_ = true;
};

}  // namespace

Pass AssignLayouts(LayoutAnchor anchor) {
  return {"graph-assign-layouts", "Chooses each tensor's layout, and packs weights",
          [anchor = std::move(anchor)](mlir::func::FuncOp function) {
            return LayoutAssigner(anchor).Run(function.front());
          }};
}

}  // namespace modelc
