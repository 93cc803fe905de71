// The gradient of max pooling, in a form that writes each element once.

#ifndef MODELC_COMPILER_EXPAND_POOLING_H_
#define MODELC_COMPILER_EXPAND_POOLING_H_

#include "compiler/expand/expr.h"

namespace modelc::expand {

// Windows over a tensor of `shape`. Every list has an entry for each dimension.
struct Windows {
  Sizes shape;  // Fixed along the dimensions that the windows slide along.
  Shape window;
  graph::Sliding sliding;
  // An element's *position* is the sum of its coordinates, each times this. Two elements of one
  // window have different positions.
  Shape pitches;
};

// Whether AddToChosen suits these windows. It makes ops for each tap, so large ones are better
// served by a scatter.
bool CanAddToChosen(const Windows& windows);

// Each window has `chosen` the position of one of its elements, and gives that its value of
// `source`. The result holds the sum of what each element is given.
Expr AddToChosen(const Windows& windows, Expr chosen, Expr source);

}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_POOLING_H_
