#include "compiler/frontend/onnx/subgraphs.h"

namespace modelc::onnx {

Values Flatten(ItemsRef items) {
  Values values;
  for (const Item& item : items) {
    if (item.tensor) values.push_back(item.tensor);
    if (item.sequence) values.append(*item.sequence);
  }
  return values;
}

Items Unflatten(ItemsRef models, ValueRange values) {
  Items items = models;
  auto next = values.begin();
  for (Item& item : items) {
    item.quantised.reset();
    if (item.tensor) item.tensor = *next++;
    if (item.sequence) llvm::for_each(*item.sequence, [&](Value& tensor) { tensor = *next++; });
  }
  return items;
}

Items Opaque(Node& node, ItemsRef models) {
  return Unflatten(models, llvm::map_to_vector(Flatten(models), [&](Value value) {
                     return node.surroundings().Opaque(value.getType());
                   }));
}

bool HaveSameForm(ItemsRef first, ItemsRef second) {
  auto form = [](const Item& item) {
    auto kind = [](Value tensor) { return std::pair(ElementOf(tensor), RankOf(tensor)); };
    return std::tuple(item.sequence.has_value(), item.joined_dim,
                      llvm::map_to_vector(Flatten(item), kind));
  };
  return std::ranges::equal(first, second, {}, form, form);
}

bool HaveSameFixedSizes(ItemsRef first, ItemsRef second) {
  auto agree = [](Value a, Value b) {
    return std::ranges::equal(SizesOf(a), SizesOf(b), [](Size one, Size other) {
      return one == other || (one.is_open() && other.is_open());
    });
  };
  return HaveSameForm(first, second) && std::ranges::equal(Flatten(first), Flatten(second), agree);
}

SymbolsSoFar::SymbolsSoFar(Node& node)
    : count_(
          node.location().getContext()->getLoadedDialect<graph::GraphDialect>()->computed_symbols) {
}

bool SymbolsSoFar::Suffice(SizesRef sizes) const {
  Sizes symbols;
  for (const Size size : sizes) size.AddSymbolsTo(symbols);
  return llvm::all_of(symbols, [&](Size symbol) { return symbol.AsSymbol()->number <= count_; });
}

Items Inline(Node& node, const ::onnx::GraphProto& graph, const Items& arguments,
             ItemsRef fallback) {
  const auto results = node.ok() ? node.surroundings().Inline(graph, arguments) : std::nullopt;
  if (!results) node.MarkFailed();
  return results.value_or(fallback);
}

Items InlineDrafted(Node& node, const ::onnx::GraphProto& graph, const Items& arguments,
                    ItemsRef draft) {
  return node.surroundings().is_drafting() ? Items(draft) : Inline(node, graph, arguments, draft);
}

Expr AsCondition(Node& node, const Item& item) {
  if (!item.tensor) node.Invalid("needs a tensor as its condition");
  return node.ok() ? node.Wrap(item.tensor).Reshaped({}).To(DType::kBool)
                   : node.Number(0, DType::kBool);
}

bool CanStack(ItemsRef rows, const SymbolsSoFar& outside) {
  return llvm::all_of(
      rows, [&](const Item& row) { return row.tensor && outside.Suffice(SizesOf(row.tensor)); });
}

Values StacksFor(Node& node, ItemsRef rows, Size turns, const SymbolsSoFar& outside) {
  if (!CanStack(rows, outside))
    return node.Unsupported("a scan output that is no tensor, or whose size its own body computes");
  return llvm::map_to_vector<2>(rows, [&](const Item& row) {
    return node.Splat(0, ElementOf(row.tensor), Join(turns, SizesOf(row.tensor)));
  });
}

}  // namespace modelc::onnx
