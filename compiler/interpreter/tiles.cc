// The tile transforms of Winograd's convolution, summed in f64.

#include "compiler/constants.h"
#include "compiler/interpreter/ops.h"

namespace modelc::interpreter {
namespace {

// For each of `channels`: writes matrix · block · matrixᵀ. `source` and `target` give the channels
// at a place in the two blocks, or null for a place that lies outside its tensor.
void Transform(mlir::DenseElementsAttr matrix, int64_t channels,
               llvm::function_ref<const float*(int64_t, int64_t)> source,
               llvm::function_ref<float*(int64_t, int64_t)> target) {
  const int64_t rows = matrix.getType().getDimSize(0), columns = matrix.getType().getDimSize(1);
  const auto factors = llvm::to_vector(matrix.getValues<double>());
  std::vector<double> half, sums;
  auto add = [&](double factor, const auto* from, double* to) {
    if (factor == 0 || from == nullptr) return;
    for (int64_t c = 0; c < channels; ++c) to[c] += factor * from[c];
  };
  for (int64_t p = 0; p < rows; ++p) {
    half.assign(columns * channels, 0);
    for (int64_t i = 0; i < columns; ++i) {
      for (int64_t j = 0; j < columns; ++j)
        add(factors[p * columns + i], source(i, j), &half[j * channels]);
    }
    for (int64_t q = 0; q < rows; ++q) {
      sums.assign(channels, 0);
      for (int64_t j = 0; j < columns; ++j)
        add(factors[q * columns + j], &half[j * channels], sums.data());
      if (float* to = target(p, q)) llvm::copy(sums, to);
    }
  }
}

// The channels at `index`, which lacks the last dimension.
float* ChannelsAt(const HostTensor& tensor, ShapeRef index) {
  int64_t offset = 0;
  for (auto [at, size] : llvm::zip(index, tensor.shape())) {
    if (at < 0 || at >= size) return nullptr;
    offset = offset * size + at;
  }
  return &tensor.elements<float>()[offset * tensor.shape().back()];
}

}  // namespace

HostTensor Apply(graph::ToTilesOp op, const HostTensors& operands) {
  const HostTensor tiles = HostTensor::Zeros(SpecOf(op.getType()));
  const int64_t points = op.getMatrix().getType().getDimSize(0), step = op.getStep();
  int64_t tile = 0;
  ForEachIndex(graph::Join(operands[0].shape()[0], op.getCounts()), [&](ShapeRef at) {
    const int64_t top = at[1] * step - op.getLow()[0], left = at[2] * step - op.getLow()[1];
    Transform(
        op.getMatrix(), tiles.shape().back(),
        [&](int64_t i, int64_t j) { return ChannelsAt(operands[0], {at[0], top + i, left + j}); },
        [&](int64_t p, int64_t q) { return ChannelsAt(tiles, {p * points + q, tile}); });
    ++tile;
  });
  return tiles;
}

HostTensor Apply(graph::FromTilesOp op, const HostTensors& operands) {
  const HostTensor images = HostTensor::Zeros(SpecOf(op.getType()));
  const ShapeRef matrix = op.getMatrix().getType().getShape(), shape = images.shape();
  const int64_t step = matrix[0], points = matrix[1];
  int64_t tile = 0;
  auto blocks = [&](int64_t size) { return llvm::divideCeilSigned(size, step); };
  ForEachIndex({shape[0], blocks(shape[1]), blocks(shape[2])}, [&](ShapeRef at) {
    Transform(
        op.getMatrix(), shape.back(),
        [&](int64_t p, int64_t q) { return ChannelsAt(operands[0], {p * points + q, tile}); },
        [&](int64_t i, int64_t j) {
          return ChannelsAt(images, {at[0], at[1] * step + i, at[2] * step + j});
        });
    ++tile;
  });
  return images;
}

}  // namespace modelc::interpreter
