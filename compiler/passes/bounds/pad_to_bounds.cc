// graph-pad-to-bounds: replaces each open size with the most that it can be.
//
// With n at most 20, a sum of the rows that a mask has kept changes as follows:
//
//   define_size n = %count
//   %rows = gather ... : [n, 4]      →     %rows = gather ... : [20, 4]
//   %sum = reduce %rows over [0]           %sum = reduce select(iota < %count, %rows, 0) over [0]
//
// A size that a loop or a branch defines becomes a further scalar of its state or its results, and
// a requirement becomes an assertion. Results are packed, as compiler/bounded_results.h describes.

#include "compiler/passes/bounds/pad_to_bounds.h"

#include "compiler/bounded_results.h"
#include "compiler/diagnostics.h"
#include "compiler/passes/bounds/padded_ops.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/symbols.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/IRMapping.h"

namespace modelc {
namespace {

using expand::Expr;
using graph::Shape;
using graph::SizesOf;
using mlir::Value;
using mlir::ValueRange;
using Values = graph::Builder::Values;

// It builds a padded copy of each op, and leaves the originals for their types.
class Padder {
 public:
  explicit Padder(mlir::func::FuncOp function)
      : function_(function),
        op_builder_(mlir::OpBuilder::atBlockBegin(&function.front())),
        builder_(op_builder_, function.getLoc()) {}

  mlir::LogicalResult Run() {
    mlir::Block& block = function_.front();
    mlir::Operation* first_original = &block.front();
    CopyOps(block);
    if (!builder_.ok()) return mlir::failure();
    Values results;
    for (Value result : block.back().getOperands()) results.push_back(Packed(result));
    block.back().setOperands(results);
    function_.setType(op_builder_.getFunctionType(block.getArgumentTypes(), ValueRange(results)));
    for (bool is_done = first_original == &block.back(); !is_done;) {
      mlir::Operation* original = block.back().getPrevNode();
      is_done = original == first_original;
      original->erase();
    }
    return mlir::success(builder_.ok());
  }

 private:
  Value Padded(Value original) const { return padded_.lookupOrDefault(original); }

  Value Packed(Value result) {
    if (!graph::IsOpen(result)) return Padded(result);
    const Shape bounds = BoundsOf(SizesOf(result));
    const Value flat = builder_.Rearranged(Padded(result), SizesOf(result),
                                           graph::ElementCount(result), graph::Product(bounds));
    return builder_.Reshape(flat, bounds);
  }

  void CopyOps(mlir::Block& block) {
    for (mlir::Operation& op : block.without_terminator()) {
      if (!builder_.ok()) return;
      if (!graph::HasOpenSizes(&op)) {
        op_builder_.clone(op, padded_);
        continue;
      }
      builder_.set_location(op.getLoc());
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case<graph::DefineSizeOp, graph::RequireOp, graph::AssertOp, graph::WhileOp,
                graph::CaseOp>([&](auto typed) { Copy(typed); })
          .Default([&](mlir::Operation* primitive) { CopyPrimitive(primitive); });
    }
  }

  void CopyPrimitive(mlir::Operation* op) {
    const Values operands =
        llvm::map_to_vector<2>(op->getOperands(), [&](Value operand) { return Padded(operand); });
    for (auto [result, padded] : llvm::zip(op->getResults(), BuildPadded(builder_, op, operands)))
      padded_.map(result, builder_.Resized(padded, BoundsOf(SizesOf(result))));
  }

  void Copy(graph::DefineSizeOp define) {
    const Size symbol = define.getSymbol();
    const Expr value{&builder_, Padded(define.getValue())};
    builder_.Assert((value >= symbol.least()) & (value <= symbol.most()),
                    "a size that depends on data is negative or too large");
    builder_.Bind(symbol, value);
  }

  void Copy(graph::RequireOp require) {
    builder_.Assert(builder_.Scalar(require.getSize()) >= 0, require.getMessage());
  }

  void Copy(graph::AssertOp assertion) {
    const Value condition = assertion.getCondition();
    builder_.Assert(builder_.Masked(Padded(condition), SizesOf(condition),
                                    graph::Sequence(0, graph::RankOf(condition)),
                                    builder_.Splat(1, op_builder_.getI1Type())),
                    assertion.getMessage());
  }

  // What passes `sources` to the state or the results of `op`: their padded forms, and then the
  // values that they give to the symbols which it defines.
  Values Passed(mlir::Operation* op, ValueRange sources) {
    if (!builder_.ok()) return {};
    Values passed;
    Sizes held, given;
    for (auto [result, source] : llvm::zip_equal(op->getResults(), sources)) {
      passed.push_back(builder_.Resized(Padded(source), BoundsOf(SizesOf(result))));
      llvm::append_range(held, SizesOf(result));
      llvm::append_range(given, SizesOf(source));
    }
    for (const Size symbol : graph::SymbolsDefinedBy(op))
      passed.push_back(builder_.Scalar(given[llvm::find(held, symbol) - held.begin()]));
    return passed;
  }

  // The other end of that. `originals` are the results of `op`, or the arguments of a region.
  void Receive(mlir::Operation* op, ValueRange originals, ValueRange passed) {
    if (!builder_.ok()) return;
    padded_.map(originals, passed);
    for (auto [symbol, scalar] :
         llvm::zip_equal(graph::SymbolsDefinedBy(op), passed.drop_front(originals.size())))
      builder_.Bind(symbol, scalar);
  }

  void Copy(graph::WhileOp loop) {
    auto copy_region = [&](mlir::Region& region, ValueRange state) {
      return builder_.InRegion([&] {
        Receive(loop, region.getArguments(), state);
        CopyOps(region.front());
        const ValueRange yielded = region.front().back().getOperands();
        return &region == &loop.getBody() ? Passed(loop, yielded) : Values{Padded(yielded[0])};
      });
    };
    const Values end = builder_.While(
        Passed(loop, loop.getInitial()),
        [&](ValueRange state) { return copy_region(loop.getCondition(), state); },
        [&](ValueRange state) { return copy_region(loop.getBody(), state); });
    Receive(loop, loop.getResults(), end);
  }

  void Copy(graph::CaseOp choice) {
    auto copy_branch = [&](size_t number) {
      return builder_.InRegion([&] {
        mlir::Block& branch = choice.getBranches()[number].front();
        for (auto [argument, initial] : llvm::zip(branch.getArguments(), choice.getInitial()))
          padded_.map(argument, Padded(initial));
        CopyOps(branch);
        return Passed(choice, branch.back().getOperands());
      });
    };
    Receive(choice, choice.getResults(),
            builder_.Case(Padded(choice.getIndex()), choice.getBranches().size(), copy_branch));
  }

  mlir::func::FuncOp function_;
  mlir::OpBuilder op_builder_;
  PaddedBuilder builder_;
  mlir::IRMapping padded_;
};

mlir::LogicalResult CheckBounds(mlir::func::FuncOp function) {
  for (const mlir::BlockArgument input : function.getArguments()) {
    if (graph::IsOpen(input)) {
      return EmitUnsupported(input.getLoc()) << "the open shape " << graph::Show(SizesOf(input))
                                             << " on this target: fix the sizes of the inputs";
    }
  }
  const mlir::WalkResult checked =
      function.walk<mlir::WalkOrder::PreOrder>([](mlir::Operation* op) -> mlir::WalkResult {
        for (const Value result : op->getResults()) {
          if (!graph::IsOpen(result) || HasBound(graph::TypeOf(result))) continue;
          return EmitUnsupported(op->getLoc())
                 << "the shape " << graph::Show(SizesOf(result))
                 << " on this target, since it depends on data and has no bound: if a small input "
                    "decides it, give that input's value when compiling, or else use the "
                    "cpu or the cuda target";
        }
        return mlir::success();
      });
  return mlir::failure(checked.wasInterrupted());
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  if (!graph::HasOpenSizes(function)) return mlir::success();
  EraseDeadOps(function.front());
  return failed(CheckBounds(function)) ? mlir::failure() : Padder(function).Run();
}

}  // namespace

Pass PadToBounds() {
  return {"graph-pad-to-bounds", "Gives each size that depends on data its bound", RunOn};
}

}  // namespace modelc
