#include "tests/differential/large_graphs.h"

#include "compiler/constants.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Join;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;

class LargeOps : public RandomTensors {
 public:
  LargeOps(uint32_t seed, TestModel& model) : RandomTensors(seed), model_(model) {}

  int64_t Long() { return Chance(0.3) ? 128 * Between(1, 3) : Between(2, 400); }

  // In any order in memory.
  Value Operand(ShapeRef shape, DType dtype = DType::kF32) {
    const Shape order = Chance(0.4) ? Permutation(shape.size()) : graph::Sequence(0, shape.size());
    const HostTensor tensor = RandomTensor(dtype, graph::Pick(shape, order), /*small=*/true);
    return b().Transpose(
        Chance(0.2) ? b().Constant(ToAttribute(model_.context(), tensor)) : model_.AddInput(tensor),
        graph::InversePermutation(order));
  }

  Value Starts(int64_t count, int64_t limit) {
    const HostTensor starts = HostTensor::Zeros({DType::kI32, {count}});
    for (int32_t& start : starts.elements<int32_t>()) start = Between(-1, limit);
    return model_.AddInput(starts);
  }

  // With a bias, a residual, or a reshape that joins or splits the axes of its tiles.
  void ReturnWithEpilogue(Value x) {
    const Shape shape(ShapeOf(x));
    if (Chance(0.5))
      x = b().Max(b().Add(x, b().Convert(Operand(shape.back()), graph::ElementOf(x))), 0.0);
    if (Chance(0.3)) x = b().Sub(x, Operand(shape, DTypeOf(x)));
    if (Chance(0.2)) x = b().Reshape(x, Join(shape[0] * shape[1], ShapeRef(shape).drop_front(2)));
    if (const ShapeRef now = ShapeOf(x); now.back() % 4 == 0 && Chance(0.3))
      x = b().Reshape(x, Join(now.drop_back(), 4, now.back() / 4));
    if (const int64_t rank = graph::RankOf(x); Chance(0.3) && DTypeOf(x) == DType::kF32) {
      x = b().Dot(x, Operand({ShapeOf(x).back(), 3}), {{}, {}, {rank - 1}, {0}}, {.highest = true});
    }
    Return(x);
  }

  Value ChannelsLast(Value x) {
    return b().Transpose(x, Join(0, graph::Sequence(2, graph::RankOf(x)), 1));
  }

  void Return(Value result) { model_.Return(result); }

  graph::Builder& b() { return model_.builder(); }

 private:
  TestModel& model_;
};

void Product(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  const DType dtype =
      ops.OneOf(std::array{DType::kF32, DType::kF32, DType::kBF16, DType::kF16, DType::kI32});
  const int64_t batch = ops.Between(1, 3), depth = ops.Long(), shared = ops.Chance(0.5);
  const Value a = ops.Operand({batch, ops.Long(), depth}, dtype);
  const Value b = ops.Operand(Join(Shape(shared ? 0 : 1, batch), depth, ops.Long()), dtype);
  ops.ReturnWithEpilogue(ops.b().Dot(
      a, b, shared ? graph::DotDims{{}, {}, {2}, {0}} : graph::DotDims{{0}, {0}, {2}, {1}},
      {.widens = SizeOf(dtype) == 2}));
}

void Convolution(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  const bool is_gradient = ops.Chance(0.25);
  const int64_t groups = ops.Chance(0.7) ? 1 : ops.Between(2, 3), side = ops.Between(5, 20);
  const int64_t channels = ops.Between(1, is_gradient ? 20 : 200 / groups),
                taps = is_gradient ? side - 2 : ops.Between(1, 3);
  const Value image =
      ops.Operand({ops.Between(1, is_gradient ? 150 : 9), groups * channels, side, side + 1});
  const Value kernel = ops.Operand({groups * ops.Between(1, 200 / groups), channels, taps, taps});
  auto each = [&](int64_t low, int64_t high) {
    return Shape{ops.Between(low, high), ops.Between(low, high)};
  };
  ops.ReturnWithEpilogue(ops.b().Conv(
      image, kernel, {each(1, 2), each(1, is_gradient ? 1 : 2), each(0, 2), each(0, 2)}, groups));
}

void FewRows(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  const int64_t depth = ops.Long();
  const HostTensor weights =
      ops.RandomTensor(DType::kF32, {depth, ops.Between(200, 1500)}, /*small=*/true);
  ops.ReturnWithEpilogue(ops.b().Dot(ops.Operand({ops.Between(1, 3), depth}),
                                     ops.b().Constant(ToAttribute(model.context(), weights)),
                                     {{}, {}, {1}, {0}}));
}

void Depthwise(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  const int64_t channels = ops.Between(2, 40), dims = ops.OneOf(std::array{1, 2, 2, 2, 3});
  auto each = [&](int64_t low, int64_t high) {
    return llvm::map_to_vector<6>(llvm::seq(dims), [&](int64_t) { return ops.Between(low, high); });
  };
  Shape image = graph::Join(ops.Between(1, 2), channels, each(9, 12));
  image.back() = ops.Between(13, 50);
  const DType dtype = ops.OneOf(std::array{DType::kF32, DType::kF32, DType::kF16, DType::kI32});
  const Value input = ops.Operand(image, dtype);
  const Value kernel = ops.Operand(Join(channels, 1, each(1, dims == 3 ? 3 : 5)), dtype);
  const Value result =
      ops.b().Conv(input, kernel, {each(1, 3), each(1, 2), each(0, 9), each(0, 4)}, channels);
  ops.ReturnWithEpilogue(seed % 3 == 0 ? result : ops.ChannelsLast(result));
}

// The gradient of a depthwise convolution's filter. One in four sums more terms than kSumBlock.
void DepthwiseGradient(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  const bool is_long = seed % 4 == 1;
  const int64_t channels = is_long ? 4 : ops.OneOf(std::array{3, 8, 20, 36, 64, 128}),
                images = ops.Between(1, 3), stride = ops.Between(1, 2), taps = ops.Between(2, 5);
  const Shape pixels = {is_long ? 36 : ops.Between(6, 9), is_long ? 32 : ops.Between(6, 17)};
  const DType dtype = ops.OneOf(std::array{DType::kF32, DType::kBF16});
  const Value input =
      ops.Operand({1, channels * images, pixels[0] * stride, pixels[1] * stride}, dtype);
  const Value gradient = ops.Operand(Join(channels, images, pixels), dtype);
  const Shape low(2, taps / 2), high(2, (taps - 1) / 2);
  ops.Return(ops.ChannelsLast(ops.b().Conv(input, gradient, {{1, 1}, {stride, stride}, low, high},
                                           channels, {.widens = dtype != DType::kF32})));
}

void Table(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  graph::Builder& b = ops.b();
  const int64_t rows = 2000, width = ops.Long(), count = ops.Long();
  const Value table = ops.Operand({rows, width}),
              ids = b.Broadcast(ops.Starts(count, rows), {count, width}, 0);
  if (seed % 2 == 0) {
    ops.Return(b.Gather(table, ids, 0, {graph::kNoDim, 1}));
    return;
  }
  auto add = [&](mlir::ValueRange old, mlir::ValueRange fresh) {
    return graph::Builder::Values{b.Add(old[0], fresh[0])};
  };
  ops.Return(b.Scatter(table, ops.Operand({count, width}), ids, 0, {graph::kNoDim, 1}, add)[0]);
}

void LongRows(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  graph::Builder& b = ops.b();
  const Value x = ops.Operand({ops.Between(1, 40), ops.Between(3000, 9000)});
  if (seed % 2 == 0) {
    ops.Return(b.Sub(x, b.Broadcast(b.Reduce<graph::AddOp>(x, 1), ShapeOf(x), 0)));
    return;
  }
  auto add = [&](mlir::ValueRange sum, mlir::ValueRange next) {
    return graph::Builder::Values{b.Add(sum[0], next[0])};
  };
  ops.Return(b.Scan(x, b.Splat(0, graph::ElementOf(x)), 1, add)[0]);
}

void WideColumns(uint32_t seed, TestModel& model) {
  LargeOps ops(seed, model);
  graph::Builder& b = ops.b();
  const Value x = ops.Operand(
      {ops.Between(1, 3), ops.Between(1, 5), ops.Between(2, 30), ops.Between(250, 2500)});
  const Shape dims = ops.OneOf(std::array{Shape{2}, Shape{1, 2}, Shape{0, 2}});
  const Value sums = b.Reduce<graph::AddOp>(x, dims);
  ops.ReturnWithEpilogue(seed % 2 ? sums : b.Sub(sums, b.Reduce<graph::MaxOp>(b.Mul(x, x), dims)));
}

constexpr LargeGraph kGraphs[] = {{"Product", 80, Product},
                                  {"Convolution", 60, Convolution},
                                  {"FewRows", 20, FewRows},
                                  {"Depthwise", 40, Depthwise},
                                  {"DepthwiseGradient", 24, DepthwiseGradient},
                                  {"Table", 30, Table},
                                  {"LongRows", 40, LongRows},
                                  {"WideColumns", 30, WideColumns}};

}  // namespace

llvm::ArrayRef<LargeGraph> LargeGraphs() { return kGraphs; }

}  // namespace modelc
