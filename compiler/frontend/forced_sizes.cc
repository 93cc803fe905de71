#include "compiler/frontend/forced_sizes.h"

#include "dialects/graph/ops.h"
#include "llvm/ADT/DenseSet.h"

namespace modelc {
namespace {

// The sizes that have to be 0, because both they and their negations are required.
Sizes ZerosIn(mlir::Block& block) {
  Sizes zeros;
  llvm::DenseSet<int64_t> required;
  for (auto require : block.getOps<graph::RequireOp>()) {
    const Size size = require.getSize();
    if (required.insert(size.encoded()).second && required.contains((-size).encoded()))
      zeros.push_back(size);
  }
  return zeros;
}

Sizes SymbolsOf(Size size) {
  Sizes symbols;
  size.AddSymbolsTo(symbols);
  return symbols;
}

Size With(Size size, Size symbol, Size value) {
  return size.Substitute([&](Size other) { return other == symbol ? value : other; });
}

// The value of `symbol` at which `zero` is 0, if there is one that is never negative.
std::optional<Size> Solve(Size zero, Size symbol) {
  const Size rest = With(zero, symbol, 0);
  const std::optional<Size> weight = ExactQuotient(zero - rest, symbol);
  if (!weight || weight->is_open()) return std::nullopt;
  const std::optional<Size> value = ExactQuotient(-rest, *weight);
  return value && value->least() >= 0 ? value : std::nullopt;
}

}  // namespace

bool ReplaceForcedSizes(mlir::Block& block, std::span<SizedInput> inputs) {
  Sizes symbols;
  for (const SizedInput& input : inputs) {
    for (const Size size : input.sizes) size.AddSymbolsTo(symbols);
  }
  bool has_replaced = false;
  Sizes zeros = ZerosIn(block);
  for (const Size& zero : zeros) {
    const Sizes used = SymbolsOf(zero);
    if (!llvm::all_of(used, [&](Size symbol) { return llvm::is_contained(symbols, symbol); }))
      continue;
    // The names of the first inputs stay.
    for (const Size symbol : llvm::reverse(symbols)) {
      const std::optional<Size> value =
          llvm::is_contained(used, symbol) ? Solve(zero, symbol) : std::nullopt;
      if (!value) continue;
      for (SizedInput& input : inputs) {
        for (Size& size : input.sizes) size = With(size, symbol, *value);
      }
      for (Size& other : zeros) other = With(other, symbol, *value);
      has_replaced = true;
      break;
    }
  }
  return has_replaced;
}

}  // namespace modelc
