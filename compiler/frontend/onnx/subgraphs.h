// What If, Loop and Scan share: passing items through control flow, and importing a subgraph.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_SUBGRAPHS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_SUBGRAPHS_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

using ItemsRef = llvm::ArrayRef<Item>;

// The tensors of the items, in order.
Values Flatten(ItemsRef items);
// Items like `models`, made of the leading `values`.
Items Unflatten(ItemsRef models, ValueRange values);
// Arguments for a draft, with the types of `models`.
Items Opaque(Node& node, ItemsRef models);

// Whether the items differ at most in their sizes.
bool HaveSameForm(ItemsRef first, ItemsRef second);
// Whether they differ only in sizes that are open in both.
bool HaveSameFixedSizes(ItemsRef first, ItemsRef second);

// Tells the symbols that exist when it is made from later ones, such as those of a draft.
class SymbolsSoFar {
 public:
  explicit SymbolsSoFar(Node& node);

  int64_t count() const { return count_; }
  bool Suffice(SizesRef sizes) const;

 private:
  int64_t count_;
};

// After a failure it gives `fallback`, so that a region still has something to yield.
Items Inline(Node& node, const ::onnx::GraphProto& graph, const Items& arguments,
             ItemsRef fallback = {});
// Builds what a draft has shown to fit. Within another draft it only repeats what that one gave, or
// each level of nesting would double the work.
Items InlineDrafted(Node& node, const ::onnx::GraphProto& graph, const Items& arguments,
                    ItemsRef draft);

// A bool scalar.
Expr AsCondition(Node& node, const Item& item);
inline bool IsTrue(Node& node, Value condition) { return node.Known(condition).IntegerAt(0) != 0; }

// Whether scan outputs are tensors whose sizes are known before their loop.
bool CanStack(ItemsRef rows, const SymbolsSoFar& outside);
// Room for `turns` of each. It fails unless they can be stacked.
Values StacksFor(Node& node, ItemsRef rows, Size turns, const SymbolsSoFar& outside);

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_SUBGRAPHS_H_
