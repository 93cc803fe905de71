#include "compiler/passes/windows.h"

#include <numeric>

#include "llvm/ADT/TypeSwitch.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeRef;

// With a stride of 1 if it has a single position, so that equal ranges compare equal.
Range Between(Size first, Size last, int64_t stride) {
  return first == last ? Range{first} : Range{first, (last - first) / stride + 1, stride};
}

int64_t StepOf(const Range& range) { return range.size == 1 ? 0 : range.stride; }

// Sets the dimensions `dims` of an operand's window to consecutive ranges of the result's.
void Follow(Window& operand, ShapeRef dims, llvm::ArrayRef<Range> ranges) {
  for (auto [dim, range] : llvm::zip(dims, ranges)) operand[dim] = range;
}

// A reshape regroups runs of dimensions that have the same product. This handles one such run, from
// the sizes `from` to the sizes `to`, none of which is 1. It may widen `result`.
Window UnreshapeRun(SizesRef from, SizesRef to, Window& result) {
  Size first = 0, last = 0, step = 0, count = 1;
  int64_t long_ranges = 0;
  for (auto [range, stride] : llvm::zip(result, graph::RowMajorStrides(to))) {
    first += range.start * stride;
    last += range.last() * stride;
    step += StepOf(range) * stride;
    count *= range.size;
    long_ranges += range.size != 1;
  }
  // The last token of each sequence in [batch, tokens] is every so many rows of [batch · tokens].
  if (from.size() == 1 && long_ranges <= 1 && step.is_fixed() && from[0] == graph::Product(to))
    return {Range{first, count, std::max<int64_t>(step.fixed(), 1)}};
  if (from.is_open() || to.is_open() || first.is_open() || last.is_open()) {
    result = WholeWindow(to);
    return WholeWindow(from);
  }
  // Otherwise only the major dimensions are cut, at places where both shapes start a new line.
  const int64_t line =
      std::lcm(graph::Product(from.drop_front()).fixed(), graph::Product(to.drop_front()).fixed());
  auto lines_of = [&, begin = first / line * line, end = (last / line + 1) * line](SizesRef sizes) {
    const Size inner = graph::Product(sizes.drop_front());
    Window window = WholeWindow(sizes);
    window[0] = Between(begin / inner, end / inner - 1, 1);
    return window;
  };
  result = lines_of(to);
  return lines_of(from);
}

Shape LongDims(SizesRef shape) {
  return llvm::filter_to_vector<6>(graph::Sequence(0, std::ssize(shape)),
                                   [&](int64_t dim) { return shape[dim] != 1; });
}

// How many of the first sizes of each make the shortest run. It is all of them if algebra finds
// none.
std::pair<size_t, size_t> FirstRun(SizesRef from, SizesRef to) {
  for (size_t taken = 1; taken <= from.size(); ++taken) {
    const Size product = graph::Product(from.take_front(taken));
    for (size_t given = 1; given <= to.size(); ++given) {
      if (graph::Product(to.take_front(given)) == product) return {taken, given};
    }
  }
  return {from.size(), to.size()};
}

void Narrow(graph::ReshapeOp reshape, OpWindows& windows) {
  const SizesRef from = graph::SizesOf(reshape.getInput()), to = graph::SizesOf(reshape);
  const Shape from_dims = LongDims(from), to_dims = LongDims(to);
  for (ShapeRef sources = from_dims, targets = to_dims; !sources.empty() || !targets.empty();) {
    const auto [taken, given] = FirstRun(graph::Pick(from, sources), graph::Pick(to, targets));
    const ShapeRef source_run = sources.take_front(taken), target_run = targets.take_front(given);
    Window ranges(graph::Pick(windows.result, target_run));
    Follow(windows.operands[0], source_run,
           UnreshapeRun(graph::Pick(from, source_run), graph::Pick(to, target_run), ranges));
    Follow(windows.result, target_run, ranges);
    sources = sources.drop_front(taken);
    targets = targets.drop_front(given);
  }
}

void Narrow(graph::Elementwise, OpWindows& windows) {
  llvm::fill(windows.operands, windows.result);
}

void Narrow(graph::BroadcastOp broadcast, OpWindows& windows) {
  for (auto [range, dim] : llvm::zip(windows.operands[0], broadcast.getDims())) {
    if (range.size != 1) range = windows.result[dim];
  }
}

void Narrow(graph::TransposeOp transpose, OpWindows& windows) {
  Follow(windows.operands[0], transpose.getPermutation(), windows.result);
}

void Narrow(graph::ConcatOp concat, OpWindows& windows) {
  const Shape others = graph::OtherDims(graph::RankOf(concat), concat.getDim());
  windows.result[concat.getDim()] = {.size = graph::SizesOf(concat)[concat.getDim()]};
  for (Window& operand : windows.operands)
    Follow(operand, others, graph::Pick(windows.result, others));
}

void Narrow(graph::ReduceOp reduce, OpWindows& windows) {
  const Shape kept = graph::OtherDims(graph::RankOf(reduce.getInputs()[0]), reduce.getDims());
  for (unsigned input = 0; input < reduce.getNumResults(); ++input)
    Follow(windows.operands[input], kept, windows.result);
}

// Only the first ranks can be found without the others.
void Narrow(graph::SortOp sort, OpWindows& windows) {
  Range& ranks = windows.result[sort.getDim()];
  ranks = {.size = ranks.is_open() ? graph::SizesOf(sort)[sort.getDim()] : ranks.last() + 1};
  const Shape others = graph::OtherDims(graph::RankOf(sort), sort.getDim());
  for (Window& keys : windows.operands) Follow(keys, others, graph::Pick(windows.result, others));
}

// Whether it applies the positions of a sort. Shrinking it then lets the sort shrink too.
bool AppliesSort(graph::GatherOp gather) {
  return gather.getIndices().size() == 1 && gather.getIndices()[0].getDefiningOp<graph::SortOp>() &&
         gather.getWindow()[gather.getIndexed()[0]] == graph::kNoDim;
}

void Narrow(graph::GatherOp gather, OpWindows& windows) {
  for (auto [range, dim] : llvm::zip(windows.operands[0], gather.getWindow())) {
    if (dim != graph::kNoDim) range = windows.result[dim];
  }
  windows.operands[1] = windows.result;
}

void Narrow(graph::DotOp dot, OpWindows& windows) {
  const llvm::ArrayRef<Range> result = windows.result;
  const Shape columns = dot.getRhsFree();
  Follow(windows.operands[0], graph::Join(dot.getLhsBatch(), dot.getLhsFree()), result);
  Follow(windows.operands[1], dot.getRhsBatch(), result);
  Follow(windows.operands[1], columns, result.take_back(columns.size()));
}

}  // namespace

Window WholeWindow(SizesRef shape) {
  return llvm::map_to_vector<4>(shape, [](Size size) { return Range{.size = size}; });
}

Window WindowOf(graph::SliceOp slice) {
  Window window;
  for (auto [start, size, stride] :
       llvm::zip(slice.getStarts(), graph::SizesOf(slice), slice.getStrides())) {
    const Size end = start + (size - 1) * stride;
    window.push_back({stride > 0 ? start : end, size, size == 1 ? 1 : std::abs(stride)});
  }
  return window;
}

Sizes SizesOf(const Window& window) {
  return llvm::map_to_vector<6>(window, [](const Range& range) { return range.size; });
}

Window Cover(const Window& a, const Window& b, SizesRef shape) {
  Window both;
  for (auto [x, y, whole] : llvm::zip_equal(a, b, shape)) {
    const Size distance = x.start - y.start;
    if (x == y) {
      both.push_back(x);
    } else if (x.size.is_open() || y.size.is_open() || distance.is_open()) {
      // An open range may be empty, and its start then means nothing.
      both.push_back({.size = whole});
    } else {
      const int64_t stride = std::gcd(std::gcd(StepOf(x), StepOf(y)), distance.fixed());
      both.push_back(Between(MinSize(x.start, y.start), MaxSize(x.last(), y.last()), stride));
    }
  }
  return both;
}

std::optional<OpWindows> WindowsFor(mlir::Operation* op, const Window& wanted) {
  if (auto gather = mlir::dyn_cast<graph::GatherOp>(op); gather && !AppliesSort(gather))
    return std::nullopt;
  OpWindows windows{.result = wanted};
  for (mlir::Value operand : op->getOperands())
    windows.operands.push_back(WholeWindow(graph::SizesOf(operand)));
  return llvm::TypeSwitch<mlir::Operation*, std::optional<OpWindows>>(op)
      .Case<graph::Elementwise, graph::BroadcastOp, graph::TransposeOp, graph::ReshapeOp,
            graph::ConcatOp, graph::ReduceOp, graph::SortOp, graph::GatherOp, graph::DotOp>(
          [&](auto typed) {
            Narrow(typed, windows);
            return windows;
          })
      .Default([](mlir::Operation*) { return std::nullopt; });
}

}  // namespace modelc
