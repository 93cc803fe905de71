// Sizes that an operator counts from its data.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_COUNTS_H_
#define MODELC_COMPILER_FRONTEND_ONNX_COUNTS_H_

#include "compiler/frontend/onnx/node.h"

namespace modelc::onnx {

// The value of `count`, an i64 scalar from 0 to `most`. It is fixed if `count` is a constant, and
// otherwise a new symbol, which messages call `name`.
inline Size Counted(Node& node, Value count, Size most, const std::string& name) {
  if (!node.ok() || most == 0) return 0;
  if (node.IsConstant(count)) return node.Known(count).IntegerAt(0);
  // Without a bound, nothing says how much is typical.
  const bool is_useful = most.typical() < limits::kElements;
  return node.DefineSize(count, {.name = name,
                                 .most = std::clamp<int64_t>(most.most(), 0, limits::kElements),
                                 .typical = is_useful ? most.typical() : Symbol().typical});
}

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_COUNTS_H_
