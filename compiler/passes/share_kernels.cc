// graph-share-kernels: makes fusions that differ only in scalars equal, so that they share a
// kernel.
//
// Each such fusion gets one more operand, a small table of the scalars in which it differs:
//
//   fusion(x) { tanh(x · 2) }       fusion(x, [2]) { tanh(x · table[0]) }
//   fusion(y) { tanh(y · 3) }   →   fusion(y, [3]) { tanh(y · table[0]) }
//   fusion(z) { tanh(z · 4) }       fusion(z, [4]) { tanh(z · table[0]) }
//
// The arithmetic stays the same, and so do the bits. A constant stays in the code if that is much
// faster for knowing it, as with an exponent. Where there are very many slices of an operand, as
// after a Split, their starts are such scalars too, and the slices become gathers.

#include <map>

#include "compiler/constants.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"
#include "dialects/limits.h"
#include "llvm/ADT/MapVector.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using graph::FusionKind;
using graph::FusionOp;
using graph::Opcode;
using graph::Shape;
using mlir::Operation;
using mlir::Value;

// Two kernels that are nearly alike are common in any model, and cost little to compile.
constexpr size_t kLeastVariants = 3;
// A gather may be slower than a slice, so it has to save the code of this many slices.
constexpr size_t kLeastSlices = 128;
// Each scalar takes a register. A concat's inputs may have some more each, as they come in turn.
constexpr size_t kMostScalars = 16, kMostScalarsForAnInput = 3;

// Whether the op would be about as fast if this operand, a constant, were known only at run time.
bool MayVary(mlir::OpOperand& use) {
  Operation* op = use.getOwner();
  if (graph::ElementOf(use.get()).isInteger(1)) return false;
  if (mlir::isa<graph::YieldOp>(op)) return op->getNumOperands() == 1;
  auto elementwise = mlir::dyn_cast<graph::Elementwise>(op);
  if (!elementwise)
    return mlir::isa<graph::ConcatOp, graph::PadOp, graph::GatherOp, graph::ScatterOp>(op);
  switch (elementwise.getOpcode()) {
    case Opcode::kPow:
      return false;
    case Opcode::kDiv:
      return use.getOperandNumber() == 0 || graph::IsFloat(use.get());
    case Opcode::kRem:
    case Opcode::kShl:
    case Opcode::kShr:
      return use.getOperandNumber() == 0;
    case Opcode::kMax:
      return !IsSplatOf(use.get(), 0);  // ReLU has a shorter form.
    default:
      return true;
  }
}

// Whether the op is a plain window of a tensor in memory, which a gather could load as well.
bool MayVary(graph::SliceOp slice) {
  const FusionKind kind = slice->getParentOfType<FusionOp>().getKind();
  const Value source = graph::ViewedValue(slice.getInput());
  auto is_fixed_or_whole = [&](int64_t dim) {
    const Size size = graph::SizesOf(slice)[dim], whole = graph::SizesOf(slice.getInput())[dim];
    return size == whole || (size.is_fixed() && whole.is_fixed());
  };
  return llvm::is_contained({FusionKind::kLoop, FusionKind::kReduction, FusionKind::kScatter},
                            kind) &&
         !slice.getStarts().is_open() &&
         llvm::all_of(llvm::seq(graph::RankOf(slice)), is_fixed_or_whole) &&
         mlir::isa<mlir::BlockArgument>(source) && graph::TypicalCountOf(source) <= INT32_MAX &&
         2 * graph::RankOf(slice) <= limits::kRank &&
         graph::LayoutOf(graph::TypeOf(source)).tiled_dims.empty() &&
         llvm::all_of(slice.getStrides(), [](int64_t stride) { return stride == 1; });
}

// A place in a fusion's body at which others may have another scalar.
struct Slot {
  Operation* op;
  unsigned number;  // Of the op's operand, or of a slice's dimension.
};

// A fusion, taken apart into the scalars that may vary and everything else.
class Description {
 public:
  Description(FusionOp fusion, bool varies_slices) : fusion(fusion), varies_slices_(varies_slices) {
    Add(fusion.getKindAttr());
    Add(fusion->getAttr(kPinsAttribute));
    Add(fusion.getBody().front());
  }

  FusionOp fusion;
  // Equal for fusions that differ only in their slots, wherever in the body their constants stand.
  std::vector<uintptr_t> form;
  llvm::SmallVector<Slot> slots;
  std::vector<mlir::Attribute> scalars;  // In those slots.

 private:
  void Add(mlir::Attribute attribute) {
    form.push_back(reinterpret_cast<uintptr_t>(attribute.getAsOpaquePointer()));
  }

  void Define(mlir::ValueRange values) {
    form.push_back(values.size());
    for (Value value : values) {
      numbers_.try_emplace(value, numbers_.size() + 1);
      form.push_back(reinterpret_cast<uintptr_t>(value.getType().getAsOpaquePointer()));
    }
  }

  void Add(mlir::OpOperand& use) {
    form.push_back(numbers_.lookup(use.get()));
    auto constant = use.get().getDefiningOp<graph::ConstantOp>();
    if (!constant) return;
    Add(mlir::TypeAttr::get(constant.getType()));
    auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue());
    if (!splat || constant->getParentOp() != fusion || !MayVary(use))
      return Add(constant.getValue());
    Add(mlir::Attribute());
    slots.push_back({use.getOwner(), use.getOperandNumber()});
    scalars.push_back(splat.getSplatValue<mlir::Attribute>());
  }

  void Add(mlir::Block& block) {
    Define(block.getArguments());
    for (Operation& op : block) {
      if (mlir::isa<graph::ConstantOp>(op)) continue;
      form.push_back(reinterpret_cast<uintptr_t>(op.getName().getAsOpaquePointer()));
      auto slice = mlir::dyn_cast<graph::SliceOp>(op);
      if (slice && varies_slices_ && MayVary(slice)) {
        Add(mlir::Attribute());
        for (auto [dim, start] : llvm::enumerate(slice.getStarts().fixed())) {
          slots.push_back({slice, static_cast<unsigned>(dim)});
          scalars.push_back(mlir::Builder(&op).getI32IntegerAttr(static_cast<int32_t>(start)));
        }
      } else {
        Add(op.getAttrDictionary());
      }
      form.push_back(op.getNumOperands());
      for (mlir::OpOperand& use : op.getOpOperands()) Add(use);
      Define(op.getResults());
      for (mlir::Region& region : op.getRegions()) {
        for (mlir::Block& inner : region) Add(inner);
      }
    }
  }

  bool varies_slices_;
  llvm::DenseMap<Value, uintptr_t> numbers_;  // From 1. Constants have none.
};

// Fusions of one form. The first is the *model*, whose body they all get.
using Family = std::vector<Description>;

// What each fusion of a family has in one slot.
using Column = llvm::SmallVector<mlir::Attribute, 0>;

int64_t IntegerOf(mlir::Attribute scalar) { return mlir::cast<mlir::IntegerAttr>(scalar).getInt(); }

class Sharer {
 public:
  explicit Sharer(const Family& family) : family_(family), model_(family[0].fusion) {
    for (auto [position, slot] : llvm::enumerate(family[0].slots)) {
      Column column;
      for (const Description& member : family) column.push_back(member.scalars[position]);
      if (!llvm::all_equal(column)) varying_.push_back({slot, std::move(column)});
    }
  }

  // Gives false if it has changed nothing.
  bool Run() {
    if (!Pays()) return false;
    for (Varying& varying : varying_) {
      if (mlir::isa<graph::SliceOp>(varying.slot.op)) CountInWindows(varying);
      auto& columns = tables_[mlir::cast<mlir::TypedAttr>(varying.column[0]).getType()];
      varying.entry = llvm::find(columns, varying.column) - columns.begin();
      if (varying.entry == std::ssize(columns)) columns.push_back(varying.column);
    }
    size_t scalars = 0;
    for (const auto& [element, columns] : tables_) scalars += columns.size();
    if (scalars > MostScalars()) return false;

    RewriteModel();
    for (auto [number, member] : llvm::enumerate(family_)) Rewrite(member.fusion, number);
    return true;
  }

 private:
  struct Varying {
    Slot slot;
    Column column;
    int64_t entry = 0;            // In the table of its element type.
    bool counts_windows = false;  // If so, a slice's start is in units of its size.
  };

  bool Pays() const {
    llvm::DenseSet<llvm::ArrayRef<mlir::Attribute>> variants;
    for (const Description& member : family_) variants.insert(member.scalars);
    const size_t slices = llvm::count_if(
        varying_, [](const Varying& own) { return mlir::isa<graph::SliceOp>(own.slot.op); });
    return variants.size() >= kLeastVariants &&
           (slices == 0 || slices * variants.size() >= kLeastSlices);
  }

  size_t MostScalars() {
    size_t most = kMostScalars;
    for (graph::ConcatOp concat : model_.getBody().getOps<graph::ConcatOp>())
      most += kMostScalarsForAnInput * concat->getNumOperands();
    return most;
  }

  // If the slices tile their dimension, the emitters can still tell that their loads are aligned.
  static void CountInWindows(Varying& varying) {
    auto slice = mlir::cast<graph::SliceOp>(varying.slot.op);
    const int64_t size = graph::SizesOf(slice)[varying.slot.number].fixed();
    auto is_aligned = [&](mlir::Attribute start) { return IntegerOf(start) % size == 0; };
    varying.counts_windows =
        graph::SizesOf(slice.getInput())[varying.slot.number].IsMultipleOf(size) &&
        llvm::all_of(varying.column, is_aligned);
    if (!varying.counts_windows) return;
    for (mlir::Attribute& start : varying.column)
      start = mlir::Builder(slice).getI32IntegerAttr(static_cast<int32_t>(IntegerOf(start) / size));
  }

  void RewriteModel() {
    mlir::Block& body = model_.getBody().front();
    for (const auto& [element, columns] : tables_) {
      arguments_[element] = body.addArgument(
          mlir::RankedTensorType::get(std::ssize(columns), element), model_.getLoc());
    }
    llvm::MapVector<Operation*, llvm::SmallVector<const Varying*, 1>> slices;
    for (const Varying& varying : varying_) {
      const auto [op, number] = varying.slot;
      if (mlir::isa<graph::SliceOp>(op)) {
        slices[op].push_back(&varying);
      } else {
        op->setOperand(number, Spread(varying, graph::TypeOf(op->getOperand(number))));
      }
    }
    for (const auto& [slice, starts] : slices)
      MakeGather(mlir::cast<graph::SliceOp>(slice), starts);
    for (graph::ConstantOp constant : llvm::to_vector(body.getOps<graph::ConstantOp>())) {
      if (constant->use_empty()) constant.erase();
    }
  }

  // The slot's entry of its table in every element, just before the slot's op.
  Value Spread(const Varying& varying, mlir::RankedTensorType type) {
    mlir::OpBuilder op_builder(varying.slot.op);
    graph::Builder builder(op_builder, varying.slot.op->getLoc());
    const Value entry = builder.SliceDim(arguments_.at(type.getElementType()), 0, varying.entry, 1);
    return graph::BroadcastOp::create(op_builder, builder.location(), type,
                                      builder.Reshape(entry, {}), graph::ShapeRef());
  }

  // A dimension whose start counts windows becomes two: which window, and the place in it.
  void MakeGather(graph::SliceOp slice, llvm::ArrayRef<const Varying*> starts) {
    mlir::OpBuilder op_builder(slice);
    graph::Builder builder(op_builder, slice.getLoc());
    const SizesRef sizes = graph::SizesOf(slice), whole = graph::SizesOf(slice.getInput());
    const auto index_type = graph::TensorOf(sizes, op_builder.getI32Type());
    Sizes shape;
    Shape indexed, window;
    llvm::SmallVector<Value> indices;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      const auto* start = llvm::find_if(
          starts, [&](const Varying* varying) { return varying->slot.number == dim; });
      const bool varies = start != starts.end(),
                 counts_windows = varies && (*start)->counts_windows;
      if (varies || slice.getStarts()[dim] != 0) {
        indexed.push_back(std::ssize(shape));
        indices.push_back(varies ? Spread(**start, index_type)
                                 : builder.Splat(slice.getStarts()[dim].fixed(),
                                                 index_type.getElementType(), sizes));
      }
      if (counts_windows) {
        shape.push_back(whole[dim] / sizes[dim]);
        window.push_back(graph::kNoDim);
      }
      shape.push_back(counts_windows ? sizes[dim] : whole[dim]);
      window.push_back(dim);
    }
    Value input = slice.getInput();
    if (SizesRef(shape) != whole) {
      const auto split = graph::TensorOf(shape, graph::ElementOf(input));
      const graph::Layout layout = *graph::ReshapedLayout(graph::TypeOf(input), shape);
      input = graph::ReshapeOp::create(op_builder, slice.getLoc(), graph::WithLayout(split, layout),
                                       input);
    }
    auto gather = graph::GatherOp::create(op_builder, slice.getLoc(), slice.getType(), input,
                                          indices, indexed, window);
    slice.replaceAllUsesWith(gather.getResult());
    slice.erase();
  }

  // Gives the family's fusion of this number the model's body, and its own tables.
  void Rewrite(FusionOp fusion, size_t number) {
    if (fusion != model_) {
      mlir::Region copy;
      mlir::IRMapping mapping;
      model_.getBody().cloneInto(&copy, mapping);
      fusion.getBody().takeBody(copy);
    }
    mlir::OpBuilder builder(fusion);
    for (const auto& [element, columns] : tables_) {
      const auto type = mlir::RankedTensorType::get(std::ssize(columns), element);
      const auto entries =
          llvm::map_to_vector(columns, [&](const Column& column) { return column[number]; });
      const Value table = graph::ConstantOp::create(builder, fusion.getLoc(), type,
                                                    mlir::DenseElementsAttr::get(type, entries));
      fusion.getInputsMutable().append(table);
    }
  }

  const Family& family_;
  FusionOp model_;
  std::vector<Varying> varying_;
  llvm::MapVector<mlir::Type, std::vector<Column>> tables_;  // Distinct columns, by element type.
  llvm::DenseMap<mlir::Type, Value> arguments_;              // The tables in the model's body.
};

// Gives the fusions that it has left as they were.
llvm::SmallVector<FusionOp> Share(llvm::ArrayRef<FusionOp> fusions, bool varies_slices) {
  std::map<std::vector<uintptr_t>, size_t> numbers;
  std::vector<Family> families;
  for (FusionOp fusion : fusions) {
    Description description(fusion, varies_slices);
    const auto [entry, is_new] = numbers.try_emplace(std::move(description.form), families.size());
    if (is_new) families.emplace_back();
    families[entry->second].push_back(std::move(description));
  }
  llvm::SmallVector<FusionOp> left;
  for (const Family& family : families) {
    if (Sharer(family).Run()) continue;
    for (const Description& member : family) left.push_back(member.fusion);
  }
  return left;
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  llvm::SmallVector<FusionOp> fusions;
  graph::ForEachBlock(function.front(), [&](mlir::Block& block) {
    for (FusionOp fusion : block.getOps<FusionOp>()) {
      // An assertion has a kernel of its own in any case, and so has a whole loop.
      const bool has_parts =
          llvm::is_contained({FusionKind::kBundle, FusionKind::kControl}, fusion.getKind());
      if (fusion->getNumResults() > 0 && !has_parts) fusions.push_back(fusion);
    }
  });
  Share(Share(fusions, /*varies_slices=*/true), /*varies_slices=*/false);
  return mlir::success();
}

}  // namespace

Pass ShareKernels(const Costs& /*costs*/) {
  return {"graph-share-kernels", "Gives one kernel to fusions that differ only in scalars", RunOn};
}

}  // namespace modelc
