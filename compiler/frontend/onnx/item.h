// What an ONNX name stands for during an import.

#ifndef MODELC_COMPILER_FRONTEND_ONNX_ITEM_H_
#define MODELC_COMPILER_FRONTEND_ONNX_ITEM_H_

#include <optional>
#include <vector>

#include "compiler/expand/expr.h"

namespace modelc::onnx {

using expand::Expr;
using graph::CountOf;
using graph::ElementCount;
using graph::ElementOf;
using graph::Join;
using graph::RankOf;
using graph::Sequence;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using graph::SizesOf;
using mlir::Value;
using mlir::ValueRange;
using Values = graph::Builder::Values;

// The tensor is `integers` times `scale`, so a contraction may sum the integers instead.
struct Quantised {
  Value integers;  // i32, and less than 256 in magnitude.
  Value scale;     // A scalar, or a vector along `dim`.
  int64_t dim;
};

// A tensor, a sequence of them, or neither: a missing input, or an optional without an element.
struct Item {
  Item(Value tensor = nullptr) : tensor(tensor) {}  // NOLINT(google-explicit-constructor)

  static Item OfSequence(Values tensors) {
    Item item;
    item.sequence = std::move(tensors);
    return item;
  }

  bool exists() const { return tensor || sequence; }

  Value tensor;
  std::optional<Quantised> quantised;
  std::optional<Values> sequence;
  // Set for a sequence of open length. open_sequences.h says what `sequence` then holds.
  std::optional<int64_t> joined_dim;
};

using Items = std::vector<Item>;

inline Items ItemsOf(ValueRange tensors) { return {tensors.begin(), tensors.end()}; }

}  // namespace modelc::onnx

#endif  // MODELC_COMPILER_FRONTEND_ONNX_ITEM_H_
