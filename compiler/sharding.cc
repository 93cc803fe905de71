#include "compiler/sharding.h"

namespace modelc {
namespace {

using graph::Join;
using graph::Shape;
using graph::ShapeRef;
using mlir::Value;

// The k-th holders of all shards form a group.
Value Assemble(graph::Builder& builder, Value shard, const Sharding& sharding) {
  const int64_t shards = graph::Product(sharding.pieces), rank = graph::RankOf(shard);
  const int64_t copies = std::ssize(sharding.devices) / shards;
  graph::DeviceGroups groups{.size = shards};
  for (int64_t i = 0; i < shards * copies; ++i)
    groups.devices.push_back(sharding.devices[i % shards * copies + i / shards]);
  const Value all =
      builder.Reshape(builder.Collective(graph::CollectiveKind::kAllGather, shard, groups),
                      Join(sharding.pieces, graph::ShapeOf(shard)));
  Shape interleaved;
  for (int64_t dim = 0; dim < rank; ++dim) interleaved.append({dim, rank + dim});
  return builder.Reshape(builder.Transpose(all, interleaved),
                         sharding.WholeShape(graph::ShapeOf(shard)));
}

Value Cut(graph::Builder& builder, Value whole, const Sharding& sharding) {
  const std::optional<Shape> shape = sharding.ShardShape(graph::ShapeOf(whole));
  if (!shape) {
    builder.Fail("a tensor of shape " + graph::Show(graph::ShapeOf(whole)) +
                 " cannot be cut evenly into " + graph::Show(sharding.pieces) + " shards");
    return whole;
  }
  const Shape strides = graph::RowMajorStrides(sharding.pieces);
  llvm::SmallVector<Value> starts;
  for (auto [pieces, stride, size] : llvm::zip(sharding.pieces, strides, *shape)) {
    Shape table = sharding.ShardNumbers();
    for (int64_t& entry : table) entry = entry / stride % pieces * size;
    starts.push_back(pieces == 1 ? Value() : builder.OfThisDevice(table));
  }
  return builder.DynamicSlice(whole, starts, *shape);
}

}  // namespace

Sharding Sharding::ByRows(int64_t rank, int64_t devices) {
  return {Join(devices, Shape(rank - 1, 1)), graph::Sequence(0, devices)};
}

std::optional<Sharding> Sharding::FromAttribute(mlir::Attribute attribute) {
  auto fields = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(attribute);
  if (!fields) return std::nullopt;
  const auto pieces = fields.getAs<mlir::DenseI64ArrayAttr>("pieces"),
             devices = fields.getAs<mlir::DenseI64ArrayAttr>("devices");
  if (!pieces || !devices) return std::nullopt;
  return Sharding{Shape(pieces.asArrayRef()), Shape(devices.asArrayRef())};
}

mlir::Attribute Sharding::ToAttribute(mlir::MLIRContext* context) const {
  mlir::Builder builder(context);
  return builder.getDictionaryAttr({{"pieces", builder.getDenseI64ArrayAttr(pieces)},
                                    {"devices", builder.getDenseI64ArrayAttr(devices)}});
}

Shape Sharding::ShardNumbers() const {
  Shape numbers = graph::InversePermutation(devices);
  for (int64_t& number : numbers) number /= std::ssize(devices) / graph::Product(pieces);
  return numbers;
}

bool Sharding::operator==(const Sharding& other) const {
  if (is_whole() || other.is_whole()) return is_whole() && other.is_whole();
  return pieces == other.pieces && ShardNumbers() == other.ShardNumbers();
}

std::optional<Shape> Sharding::ShardShape(ShapeRef whole) const {
  Shape shard(whole);
  if (is_whole()) return shard;
  if (pieces.size() != whole.size()) return std::nullopt;
  for (auto [size, count] : llvm::zip(shard, pieces)) {
    if (size % count != 0) return std::nullopt;
    size /= count;
  }
  return shard;
}

Sizes Sharding::WholeShape(SizesRef shard) const {
  Sizes whole(shard);
  for (auto [size, count] : llvm::zip(whole, pieces)) size *= count;
  return whole;
}

Value Reshard(graph::Builder& builder, Value shard, const Sharding& from, const Sharding& to) {
  if (from == to) return shard;
  const Value whole = from.is_whole() ? shard : Assemble(builder, shard, from);
  return to.is_whole() || !builder.ok() ? whole : Cut(builder, whole, to);
}

}  // namespace modelc
