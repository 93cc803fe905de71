// Emits graph.to_tiles and graph.from_tiles, with the rest of their fusion as an epilogue.
//
// The lanes are a cache line of channels. The matrix is applied down each column of a block, into
// the stack, and then along each row.

#include "backends/cpu/codegen/blocks.h"
#include "backends/cpu/codegen/kernel.h"

namespace modelc::cpu {
namespace {

constexpr int kLanes = kCacheLineBytes / sizeof(float);

class TilesEmitter {
 public:
  TilesEmitter(Kernel& kernel, mlir::Operation* op)
      : kernel_(kernel),
        indices_(kernel.indices()),
        input_(op->getOperand(0)),
        result_(op->getResult(0)),
        to_tiles_(mlir::dyn_cast<graph::ToTilesOp>(op)),
        images_(graph::SizesOf(to_tiles_ ? input_ : result_)) {
    const mlir::DenseElementsAttr matrix =
        to_tiles_ ? to_tiles_.getMatrix() : mlir::cast<graph::FromTilesOp>(op).getMatrix();
    factors_ = llvm::to_vector(matrix.getValues<double>());
    outputs_ = matrix.getType().getDimSize(0);
    inputs_ = matrix.getType().getDimSize(1);
    grid_ = to_tiles_
                ? graph::Join(images_[0], to_tiles_.getCounts())
                : Sizes{images_[0], CeilDiv(images_[1], outputs_), CeilDiv(images_[2], outputs_)};
  }

  // A work item takes `group` neighbouring tiles.
  void Emit(int64_t group) {
    half_ = kernel_.builder().Scratch(DType::kF32, outputs_ * inputs_ * kLanes);
    const Size tiles = graph::Product(grid_), channels = images_[3];
    const double cost =
        4.0 * inputs_ * outputs_ * (inputs_ + outputs_) * (tiles * channels).typical();
    kernel_.ForEachItem({CeilDiv(tiles, group)}, cost, [&](PointRef item) {
      const Val begin = indices_.Emit(item[0] * group),
                end = Min(begin + group, indices_.Emit(tiles));
      indices_.ForVectors(channels, kLanes, [&](const Index& channel) {
        channel_ = channel;
        if (group == 1) return EmitTile(item[0]);
        indices_.For(begin, end, tiles, [&](const Index& tile) { EmitTile(tile); });
      });
    });
  }

 private:
  void EmitTile(const Index& tile) {
    tile_ = tile;
    auto in_half = [&](const Index& row, const Index& column) {
      return (row * inputs_ + column) * kLanes + indices_.Lane(channel_.lanes());
    };
    indices_.For(inputs_, [&](const Index& column) {
      const Vals mixed = Mix([&](int64_t row) { return Load(row, column); });
      for (int64_t row = 0; row < outputs_; ++row)
        indices_.Store(half_, in_half(row, column), mixed[row]);
    });
    indices_.For(outputs_, [&](const Index& row) {
      const Vals mixed =
          Mix([&](int64_t column) { return indices_.Load(half_, in_half(row, column)); });
      for (int64_t column = 0; column < outputs_; ++column) Finish(row, column, mixed[column]);
    });
  }

  // The matrix times a vector. A sum starts from a term whose factor is 1, if it has one.
  Vals Mix(llvm::function_ref<Val(int64_t)> load) {
    const Vals terms = llvm::map_to_vector<2>(llvm::seq(inputs_), load);
    return llvm::map_to_vector<2>(llvm::seq(outputs_), [&](int64_t output) {
      const llvm::ArrayRef<double> row = llvm::ArrayRef(factors_).slice(output * inputs_, inputs_);
      const int64_t plain = llvm::find(row, 1.0) - row.begin();
      std::optional<Val> sum = plain < inputs_ ? std::optional(terms[plain]) : std::nullopt;
      for (int64_t k = 0; k < inputs_; ++k) {
        if (k == plain || row[k] == 0) continue;
        sum = sum ? Fma(terms[k], terms[k].Like(row[k]), *sum) : terms[k] * row[k];
      }
      return sum.value_or(terms[0].Like(0));
    });
  }

  // Calls `then` with the point of the images at this place of the block, if there is one.
  Vals InImages(const Index& row, const Index& column, const Vals& otherwise,
                llvm::function_ref<Vals(PointRef)> then) {
    const Point at = Delinearize(tile_, grid_);
    auto coordinate = [&](int dim, const Index& within) {
      return to_tiles_ ? at[dim] * to_tiles_.getStep() + within - to_tiles_.getLow()[dim - 1]
                       : at[dim] * outputs_ + within;
    };
    return indices_.IfInRange(coordinate(1, row), images_[1], otherwise, [&](const Index& y) {
      return indices_.IfInRange(coordinate(2, column), images_[2], otherwise,
                                [&](const Index& x) { return then({at[0], y, x, channel_}); });
    });
  }

  Val Load(const Index& row, const Index& column) {
    auto load = [&](PointRef point) {
      return Vals{indices_.Load(kernel_.MemoryOf(input_), OffsetOf(graph::TypeOf(input_), point))};
    };
    if (!to_tiles_) return load({row * inputs_ + column, tile_, channel_})[0];
    return InImages(row, column, {kernel_.builder().Zero(DType::kF32, channel_.lanes())}, load)[0];
  }

  void Finish(const Index& row, const Index& column, Val value) {
    auto finish = [&](PointRef point) {
      kernel_.EmitEpilogue(result_.getDefiningOp(), point, {value});
      return Vals();
    };
    to_tiles_ ? finish({row * outputs_ + column, tile_, channel_})
              : InImages(row, column, {}, finish);
  }

  Kernel& kernel_;
  IndexEmitter& indices_;
  mlir::Value input_, result_;
  graph::ToTilesOp to_tiles_;  // Null for the way back.
  SizesRef images_;
  Sizes grid_;  // Of the tiles.
  llvm::SmallVector<double> factors_;
  int64_t outputs_, inputs_;  // Of the matrix.
  Pointer half_;
  Index tile_, channel_;
};

}  // namespace

void Emit(Kernel& kernel, const TilesSchedule& schedule) {
  TilesEmitter(kernel, *llvm::find_if(llvm::make_pointer_range(kernel.body()), IsTileTransform))
      .Emit(schedule.tiles_per_item);
}

}  // namespace modelc::cpu
