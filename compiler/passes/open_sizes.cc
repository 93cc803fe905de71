#include "compiler/passes/open_sizes.h"

#include "dialects/graph/symbols.h"
#include "llvm/ADT/DenseSet.h"

namespace modelc {
namespace {

using mlir::Operation;

// A large symbol is this many times its typical value, and at least kLeastLarge.
constexpr int64_t kLargeFactor = 8, kLeastLarge = 64;

// Whether the op does nothing that matters, unless something uses a symbol that it defines.
bool OnlyDefinesSizes(Operation* op) {
  if (!op->use_empty()) return false;
  return !op->walk([](Operation* inner) -> mlir::WalkResult {
              return mlir::success(graph::IsControlFlow(inner) || mlir::isMemoryEffectFree(inner) ||
                                   mlir::isa<graph::DefineSizeOp, graph::RequireOp>(inner));
            }).wasInterrupted();
}

class Sweeper {
 public:
  explicit Sweeper(bool ignores_requires) : ignores_requires_(ignores_requires) {}

  // From last to first, so that all the users of a symbol come before its definition.
  void Sweep(mlir::Block& block) {
    for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (mlir::isOpTriviallyDead(&op)) {
        op.erase();
      } else if (!EraseIfUnused(&op) && !(ignores_requires_ && mlir::isa<graph::RequireOp>(op))) {
        for (const Size symbol : graph::SymbolsUsedBy(&op)) used_.insert(symbol.encoded());
      }
    }
  }

  bool has_erased() const { return !erased_.empty(); }

  bool UsesErased(Operation* op) const {
    return llvm::any_of(graph::SymbolsUsedBy(op),
                        [&](Size symbol) { return erased_.contains(symbol.encoded()); });
  }

 private:
  bool EraseIfUnused(Operation* op) {
    const Sizes defined = graph::SymbolsDefinedBy(op);
    auto is_used = [&](Size symbol) { return used_.contains(symbol.encoded()); };
    if (defined.empty() || llvm::any_of(defined, is_used) || !OnlyDefinesSizes(op)) return false;
    for (const Size symbol : defined) erased_.insert(symbol.encoded());
    op->erase();
    return true;
  }

  bool ignores_requires_;
  llvm::DenseSet<int64_t> used_, erased_;
};

}  // namespace

int64_t LargeValueOf(Size size) {
  if (size.is_fixed()) return size.fixed();
  auto large = [](Size open) -> Size {
    const Symbol& symbol = *open.AsSymbol();
    return std::clamp(std::max(kLargeFactor * symbol.typical, kLeastLarge), symbol.least,
                      symbol.most);
  };
  return std::clamp(size.Substitute(large).fixed(), -graph::kMaxElements, graph::kMaxElements);
}

double GrowthOf(Size size) {
  if (size.is_fixed()) return 1;
  return std::max(static_cast<double>(LargeValueOf(size)) / size.typical(), 1.0);
}

bool DefinesSizes(Operation* op) {
  return op
      ->walk([](Operation* inner) -> mlir::WalkResult {
        return mlir::success(graph::SymbolsDefinedBy(inner).empty());
      })
      .wasInterrupted();
}

mlir::Value SizeAs(graph::Builder& builder, Size size, mlir::Type element) {
  if (size.is_open()) return builder.Convert(builder.SizeValue(size), element);
  return builder.Splat(size.fixed(), element);
}

mlir::Value PadTo(graph::Builder& builder, mlir::Value input, mlir::Value value, int64_t dim,
                  Size size) {
  Sizes sizes(graph::SizesOf(input));
  const Sizes low(sizes.size(), 0);
  Sizes high = low;
  high[dim] = size - std::exchange(sizes[dim], size);
  if (high[dim].is_fixed()) return builder.Pad(input, value, low, high);
  return graph::PadOp::create(builder.op_builder(), builder.location(),
                              graph::WithSizes(graph::TypeOf(input), sizes), input, value, low,
                              high);
}

bool EraseUnusedSizes(mlir::Block& block, bool ignores_requires) {
  if (!DefinesSizes(block.getParentOp())) return false;
  bool has_erased = false;
  graph::ForEachBlock(block, [&](mlir::Block& each) {
    Sweeper sweeper(ignores_requires);
    sweeper.Sweep(each);
    if (!sweeper.has_erased()) return;
    has_erased = true;
    each.walk([&](graph::RequireOp require) {
      if (sweeper.UsesErased(require)) require.erase();
    });
  });
  return has_erased;
}

}  // namespace modelc
