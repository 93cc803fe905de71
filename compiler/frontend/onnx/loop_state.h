// Finds the types that hold a Loop's state in every turn.
//
// A body is drafted with the state's first types. Wherever it gives back another size, the state
// gets a symbol, and the body is drafted again. A sequence that gets longer becomes an open
// sequence.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_LOOP_STATE_H_
#define MODELC_COMPILER_FRONTEND_ONNX_LOOP_STATE_H_

#include "compiler/frontend/onnx/subgraphs.h"

namespace modelc::onnx {

class LoopState {
 public:
  LoopState(Node& node, const Items& initial, const SymbolsSoFar& outside);

  // What the loop starts from.
  const Items& initial() const { return initial_; }
  // Arguments for a draft, with the types that have been found so far.
  const Items& held() const { return held_; }

  // Makes room for `next`, which a draft gave for held(), in a loop of at most `turns`. It returns
  // whether anything changed.
  bool Widen(ItemsRef next, int64_t turns);

 private:
  bool OpenSequence(size_t index, const Item& next);

  Node& node_;
  const SymbolsSoFar outside_;
  Items initial_, held_;
};

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_LOOP_STATE_H_
