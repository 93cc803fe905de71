// The ops that have a region of scalar ops.
//
// In a reduction all results advance together: each step combines one element into every one of
// them.

#include <numeric>

#include "compiler/combiners.h"
#include "compiler/constants.h"
#include "compiler/interpreter/ops.h"

namespace modelc::interpreter {
namespace {

// Runs a region of scalar ops on tensors, which are all of one shape.
HostTensors RunOnEach(mlir::Region& region, const HostTensors& arguments) {
  const ShapeRef shape = arguments[0].shape();
  llvm::DenseMap<mlir::Value, HostTensor> values;
  for (auto [argument, tensor] : llvm::zip(region.getArguments(), arguments)) {
    values[argument] = tensor;
  }
  HostTensors operands;
  for (mlir::Operation& op : region.front()) {
    operands.clear();
    for (mlir::Value operand : op.getOperands()) operands.push_back(values[operand]);
    if (auto elementwise = mlir::dyn_cast<graph::Elementwise>(op)) {
      values[op.getResult(0)] = Apply(elementwise, operands);
    } else if (auto constant = mlir::dyn_cast<graph::ConstantOp>(op)) {
      values[constant] = SplatOf(constant)->Strided(shape, Shape(shape.size(), 0));
    }
  }
  return operands;  // Those of the yield.
}

class Accumulators {
 public:
  template <typename Op>
  Accumulators(Op op, const HostTensors& operands, int64_t count) : op_(op) {
    const bool plain = graph::SoleCombinerOp(op.getCombiner()) || IsFloatSum(op.getCombiner());
    for (auto [input, init] :
         llvm::zip(operands, llvm::drop_begin(operands, op->getNumResults()))) {
      const DType dtype = plain && IsFloat(input.dtype()) ? DType::kF64 : input.dtype();
      inputs_.push_back(Convert(input, dtype));
      sums_.push_back(Convert(init, dtype).Strided(Shape{count}, Shape{0}));
    }
  }

  // Combines the input at offsets[i] into result i, where there is an offset.
  void Step(llvm::ArrayRef<std::optional<int64_t>> offsets) {
    const HostTensor present = HostTensor::Zeros({DType::kBool, {std::ssize(offsets)}});
    llvm::transform(offsets, present.elements<bool>().begin(), [](auto at) { return !!at; });
    const auto places = llvm::map_to_vector(offsets, [](auto at) { return at.value_or(0); });
    HostTensors arguments = sums_;
    for (const HostTensor& input : inputs_) arguments.push_back(input.Take(places));
    for (auto [sum, next] : llvm::zip(sums_, RunOnEach(op_->getRegion(0), arguments))) {
      sum = Select(present, next, sum);
    }
  }

  HostTensors Rounded(ShapeRef shape) const {
    HostTensors results;
    for (auto [sum, result] : llvm::zip(sums_, op_->getResults())) {
      results.push_back(Convert(sum, DTypeOf(result)).Reshaped(shape.vec()));
    }
    return results;
  }

 private:
  mlir::Operation* op_;
  HostTensors inputs_, sums_;
};

}  // namespace

HostTensors Apply(graph::ReduceOp op, const HostTensors& operands) {
  Accumulators sums(op, operands, graph::CountOf(op.getResult(0)));
  const std::vector<int64_t> starts =
      OffsetsAlong(operands[0], graph::OtherDims(std::ssize(operands[0].shape()), op.getDims()));
  for (int64_t step : OffsetsAlong(operands[0], op.getDims())) {
    sums.Step(llvm::map_to_vector(starts, [&](int64_t at) { return std::optional(at + step); }));
  }
  return sums.Rounded(graph::ShapeOf(op.getResult(0)));
}

HostTensors Apply(graph::ReduceWindowOp op, const HostTensors& operands) {
  Accumulators sums(op, operands, graph::CountOf(op.getResult(0)));
  if (operands[0].count() == 0) return sums.Rounded(graph::ShapeOf(op.getResult(0)));
  ForEachIndex(op.getWindow(), [&](ShapeRef tap) {
    std::vector<std::optional<int64_t>> offsets;
    ForEachIndex(graph::ShapeOf(op.getResult(0)), [&](ShapeRef position) {
      offsets.push_back(TapOffset(op, operands[0].shape(), position, tap));
    });
    sums.Step(offsets);
  });
  return sums.Rounded(graph::ShapeOf(op.getResult(0)));
}

HostTensors Apply(graph::ScanOp op, const HostTensors& operands) {
  const ShapeRef shape = operands[0].shape();
  const Shape others = graph::OtherDims(std::ssize(shape), op.getDim());
  const std::vector<int64_t> starts = OffsetsAlong(operands[0], others);
  Accumulators sums(op, operands, std::ssize(starts));
  HostTensors results;
  for (mlir::Type type : op.getResultTypes()) results.push_back(HostTensor::Zeros(SpecOf(type)));
  for (int64_t step : OffsetsAlong(operands[0], op.getDim())) {
    sums.Step(llvm::map_to_vector(starts, [&](int64_t at) { return std::optional(at + step); }));
    for (auto [result, sum] : llvm::zip(results, sums.Rounded(graph::Pick(shape, others)))) {
      result.Place(sum, graph::Pick(graph::RowMajorStrides(shape), others), step);
    }
  }
  return results;
}

HostTensors Apply(graph::ScatterOp op, const HostTensors& operands) {
  const size_t count = op.getNumResults();
  const ShapeRef whole = operands[0].shape(), shape = operands[count].shape();
  const Shape sizes(SizesRef(graph::WindowSizes(op.getWindow(), shape)).fixed());
  const bool sums = IsFloatSum(op.getCombiner());
  HostTensors results, updates;
  for (size_t i = 0; i < count; ++i) {
    const DType dtype = sums ? DType::kF64 : operands[i].dtype();
    results.push_back(Convert(HostTensor::CopyOf(operands[i].spec(), operands[i].data()), dtype));
    updates.push_back(Convert(operands[count + i], dtype));
  }
  int64_t update = -1;
  ForEachIndex(shape, [&](ShapeRef index) {
    ++update;
    Shape at;
    for (int64_t dim : op.getWindow()) at.push_back(dim == graph::kNoDim ? 0 : index[dim]);
    for (auto [dim, starts] : llvm::zip(op.getIndexed(), llvm::drop_begin(operands, 2 * count))) {
      const int64_t start = starts.IntegerAt(update);
      if (start < 0 || start > whole[dim] - sizes[dim]) return;
      at[dim] += start;
    }
    int64_t place = 0;
    for (auto [coordinate, size] : llvm::zip(at, whole)) place = place * size + coordinate;
    HostTensors arguments;
    for (const HostTensor& result : results) arguments.push_back(result.Take({&place, 1}));
    for (const HostTensor& tensor : updates) arguments.push_back(tensor.Take({&update, 1}));
    for (auto [result, combined] : llvm::zip(results, RunOnEach(op.getCombiner(), arguments))) {
      result.Place(combined, Shape{1}, place);
    }
  });
  for (auto [result, input] : llvm::zip(results, operands)) result = Convert(result, input.dtype());
  return results;
}

HostTensor Apply(graph::SortOp op, const HostTensors& operands) {
  HostTensor result = HostTensor::Zeros(SpecOf(op.getType()));
  const Shape others = graph::OtherDims(graph::RankOf(op), op.getDim());
  const std::vector<int64_t> steps = OffsetsAlong(operands[0], op.getDim());
  for (auto [from, to] :
       llvm::zip(OffsetsAlong(operands[0], others), OffsetsAlong(result, others))) {
    std::vector<int32_t> order(steps.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int32_t a, int32_t b) {
      HostTensors arguments;
      for (const int64_t at : {from + steps[a], from + steps[b]}) {
        for (const HostTensor& key : operands) arguments.push_back(key.Take({&at, 1}));
      }
      return RunOnEach(op.getComparator(), arguments)[0].elements<bool>()[0];
    });
    for (auto [step, position] : llvm::zip(OffsetsAlong(result, op.getDim()), order)) {
      result.elements<int32_t>()[to + step] = position;
    }
  }
  return result;
}

}  // namespace modelc::interpreter
