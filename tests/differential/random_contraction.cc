#include "tests/differential/random_contraction.h"

namespace modelc {
namespace {

using graph::Join;
using graph::Shape;
using graph::ShapeRef;
using mlir::Value;

Value Dot(RandomTensors& random, graph::Builder& builder, MakeOperand operand) {
  const Shape batch(random.Between(0, 1), random.Between(1, 3));
  Shape depth(random.Chance(0.2) ? 1 : 0, random.Between(1, 5));
  depth.push_back(random.OneOf(std::array{1, 2, 3, 4, 7, 16, 33, 64, 300, 1024}));
  graph::DotDims dims;
  auto side = [&](int64_t lines, double constant_share, Shape& batch_dims, Shape& depth_dims) {
    const Shape shape = Join(batch, lines, depth), order = random.Permutation(std::ssize(shape));
    const Shape places = graph::InversePermutation(order);
    batch_dims = Shape(ShapeRef(places).take_front(batch.size()));
    depth_dims = Shape(ShapeRef(places).take_back(depth.size()));
    return random.Chance(0.3)
               ? builder.Transpose(operand(shape, std::ssize(batch), constant_share), order)
               : operand(graph::Pick(shape, order), places[batch.size()], constant_share);
  };
  const Value lhs = side(random.Between(1, 20), 0.1, dims.lhs_batch, dims.lhs_contracting);
  const Value rhs = side(random.OneOf(std::array{1, 2, 7, 16, 17, 40, 64, 97}), 0.7, dims.rhs_batch,
                         dims.rhs_contracting);
  return builder.Dot(lhs, rhs, dims);
}

Value Conv(RandomTensors& random, graph::Builder& builder, MakeOperand operand) {
  const int64_t groups = random.OneOf(std::array{1, 1, 2, 3});
  const int64_t channels = random.OneOf(std::array{1, 2, 3, 4, 6, 16, 35});
  Shape image = {random.Between(1, 2), groups * channels};
  Shape kernel = {groups * random.OneOf(std::array{1, 2, 5, 16, 24, 70}), channels};
  graph::Sliding sliding;
  for (int64_t left = random.Between(1, 2); left > 0; --left) {
    image.push_back(random.Between(7, 12));
    kernel.push_back(random.Between(1, 3));
    sliding.strides.push_back(random.Between(1, 2));
    sliding.dilations.push_back(random.Between(1, 2));
    sliding.low.push_back(random.Between(-1, 2));
    sliding.high.push_back(random.Between(-1, 2));
  }
  const Value input = operand(image, graph::kNoDim, 0);
  return builder.Conv(input, operand(kernel, 0, 0.8), sliding, groups);
}

}  // namespace

Value RandomContraction(RandomTensors& random, graph::Builder& builder, MakeOperand operand) {
  return (random.Chance(0.5) ? Dot : Conv)(random, builder, operand);
}

}  // namespace modelc
