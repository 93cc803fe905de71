#include "backends/cpu/codegen/arrange_sums.h"

#include "backends/cpu/codegen/contraction_layouts.h"
#include "compiler/indexing/access.h"
#include "compiler/passes/passes.h"
#include "dialects/graph/builder.h"

namespace modelc::cpu {
namespace {

using graph::Builder;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using graph::SizesOf;
using llvm::divideCeilSigned;
using mlir::Value;

// A part of a split dot is at least this deep, so that storing its sums and adding them up costs a
// few percent of its products.
constexpr int64_t kShallowestPart = 512;
// An operand of f16 is converted beforehand if each element meets this many of the other's lines.
constexpr int64_t kManyLines = 128;

// The first stage of a reduction combines at least this many rows, for the same reason.
constexpr int64_t kFewestRows = 32;
// A work item takes up to kWideItem columns of a large reduction with at least kWideRow, and
// kNarrowItem columns of any other.
constexpr int64_t kWideRow = 256, kWideItem = 2048, kNarrowItem = 64;

// A dot that may be changed before it is built.
struct Product {
  explicit Product(graph::DotOp dot)
      : lhs(dot.getLhs()),
        rhs(dot.getRhs()),
        dims{Shape(dot.getLhsBatch()), Shape(dot.getRhsBatch()), Shape(dot.getLhsContracting()),
             Shape(dot.getRhsContracting())},
        rows(graph::Product(graph::Pick(SizesOf(lhs), dot.getLhsFree())).typical()),
        columns(graph::Product(graph::Pick(SizesOf(rhs), dot.getRhsFree())).typical()) {}

  Value lhs, rhs;
  graph::DotDims dims;
  int64_t rows, columns;  // At the typical sizes.
};

// Into how many equal parts the first contracted dimension is cut. An open dot stays whole: its
// depth need not fall into equal parts, and with many rows, storing the parts would only cost time.
int64_t DepthParts(const Product& product, const Description& cpu) {
  if (graph::IsOpen(product.lhs) || graph::IsOpen(product.rhs)) return 1;
  const ShapeRef lhs = ShapeOf(product.lhs);
  const int64_t width = cpu.TileColumns(
      std::max<int64_t>(graph::ElementBytes(graph::ElementOf(product.lhs)), sizeof(float)));
  const int64_t tiles = graph::Product(graph::Pick(lhs, product.dims.lhs_batch)) *
                        divideCeilSigned(product.rows, Description::kTileRows) *
                        divideCeilSigned(product.columns, width);
  const int64_t depth = graph::Product(graph::Pick(lhs, product.dims.lhs_contracting));
  if (tiles >= cpu.many_threads / 2 || depth < 4 * kShallowestPart) return 1;
  int64_t parts = std::min(depth / kShallowestPart, divideCeilSigned(4 * cpu.many_threads, tiles));
  while (lhs[product.dims.lhs_contracting[0]] % parts != 0) --parts;
  return parts;
}

// Makes two dimensions of the first contracted one. The major one leads the batch.
void SplitDepth(Value& operand, Shape& batch, Shape& contracting, int64_t parts, Builder& builder) {
  const int64_t split = contracting[0];
  Shape shape(ShapeOf(operand));
  shape[split] /= parts;
  shape.insert(shape.begin() + split, parts);
  operand = builder.Reshape(operand, shape);
  for (int64_t& dim : llvm::concat<int64_t>(batch, contracting)) dim += dim >= split ? 1 : 0;
  batch.insert(batch.begin(), split);
}

void Arrange(graph::DotOp dot, const Description& cpu) {
  Product product(dot);
  // Weights keep their shape and their size.
  if (!graph::IsFloat(dot) || graph::IsConstant(product.lhs) || graph::IsConstant(product.rhs))
    return;
  const int64_t parts = DepthParts(product, cpu);
  const bool converts = graph::ElementOf(product.lhs).isF16() &&
                        std::min(product.rows, product.columns) >= kManyLines;
  if (parts == 1 && !converts) return;

  mlir::OpBuilder op_builder(dot);
  Builder builder(op_builder, dot.getLoc());
  graph::DotDims& dims = product.dims;
  if (parts > 1) {
    SplitDepth(product.lhs, dims.lhs_batch, dims.lhs_contracting, parts, builder);
    SplitDepth(product.rhs, dims.rhs_batch, dims.rhs_contracting, parts, builder);
  }
  if (converts) {
    product.lhs = builder.Widen(product.lhs);
    product.rhs = builder.Widen(product.rhs);
  }
  Value sums =
      builder.Dot(product.lhs, product.rhs, dims, {.highest = AsksForHighest(dot), .widens = true});
  if (parts > 1) sums = builder.Reduce<graph::AddOp>(sums, 0);
  dot.replaceAllUsesWith(builder.Convert(sums, graph::ElementOf(dot)));
  dot.erase();
}

void Arrange(graph::ConvOp conv, const Description& cpu) {
  Shape low(conv.getLow()), high(conv.getHigh());
  if (!PrefersVectorsOfTaps(conv, cpu) || (low.back() <= 0 && high.back() <= 0)) return;
  Shape before(graph::RankOf(conv), 0), after = before;
  std::swap(before.back(), low.back());
  std::swap(after.back(), high.back());
  mlir::OpBuilder op_builder(conv);
  Builder builder(op_builder, conv.getLoc());
  const Value zero = builder.Splat(0, graph::ElementOf(conv.getInput()));
  conv.getInputMutable().assign(builder.Pad(conv.getInput(), zero, before, after));
  conv.setLow(low);
  conv.setHigh(high);
}

void Split(graph::ReduceOp reduce, const Description& cpu, Costs costs) {
  const mlir::RankedTensorType input = graph::TypeOf(reduce.getInputs()[0]);
  auto has_tiles = [](Value value) {
    return !graph::LayoutOf(graph::TypeOf(value)).tiled_dims.empty();
  };
  if (graph::TypicalBytes(input) <= cpu.l2_bytes / 2 || llvm::any_of(reduce.getInputs(), has_tiles))
    return;
  const int64_t minor = graph::IterationOrder(input).back(),
                columns = SizesOf(input)[minor].typical();
  if (llvm::is_contained(reduce.getDims(), minor)) return;
  const bool is_wide = columns >= kWideRow && graph::TypicalBytes(input) > cpu.l2_bytes;
  const int64_t results = graph::TypicalCountOf(reduce.getResult(0));
  const int64_t items =
      results / columns * divideCeilSigned(columns, is_wide ? kWideItem : kNarrowItem);
  const int64_t rows = graph::TypicalCountOf(reduce.getInputs()[0]) / results;
  // The first stage then combines a quarter of this, and a shorter column stays whole.
  costs.longest_column =
      4 * std::max(kFewestRows, divideCeilSigned(rows * items, cpu.many_threads));
  if (rows > costs.longest_column) SplitWithLayouts(reduce, costs);
}

}  // namespace

Pass ArrangeContractions(const Description& cpu) {
  auto run = [cpu](mlir::func::FuncOp function) {
    function.walk([&](graph::DotOp dot) { Arrange(dot, cpu); });
    function.walk([&](graph::ConvOp conv) { Arrange(conv, cpu); });
    return mlir::success();
  };
  return {"cpu-arrange-contractions", "Splits deep dots, and prepares operands for whole vectors",
          run};
}

Pass SplitColumns(const Description& cpu, const Costs& costs) {
  auto run = [cpu, costs](mlir::func::FuncOp function) {
    function.walk([&](graph::ReduceOp reduce) { Split(reduce, cpu, costs); });
    return mlir::success();
  };
  return {"cpu-split-columns", "Splits reductions down columns between threads", run};
}

}  // namespace modelc::cpu
