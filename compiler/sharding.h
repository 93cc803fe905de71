// How a tensor is spread over the devices of a program.

#ifndef MODELC_COMPILER_SHARDING_H_
#define MODELC_COMPILER_SHARDING_H_

#include <optional>

#include "dialects/graph/builder.h"

namespace modelc {

// On an argument or a result whose type is that of one shard, and then on its port in the plan.
inline constexpr llvm::StringLiteral kShardingAttribute = "graph.sharding";

// It is cut into equal shards, numbered in row-major order. With pieces [2, 1] and devices
// [0, 2, 1, 3], devices 0 and 2 have the upper half of a matrix, and 1 and 3 the lower.
struct Sharding {
  // Device i has shard i of the first dimension.
  static Sharding ByRows(int64_t rank, int64_t devices);
  static std::optional<Sharding> FromAttribute(mlir::Attribute attribute);
  mlir::Attribute ToAttribute(mlir::MLIRContext* context) const;

  // Whether each device has all of the tensor.
  bool is_whole() const { return graph::Product(pieces) == 1; }
  // For each device, the number of its shard.
  graph::Shape ShardNumbers() const;
  bool operator==(const Sharding& other) const;

  // Nothing unless the pieces divide it evenly.
  std::optional<graph::Shape> ShardShape(graph::ShapeRef whole) const;
  Sizes WholeShape(SizesRef shard) const;

  graph::Shape pieces;   // Along each dimension. It may be empty if the tensor is whole.
  graph::Shape devices;  // Those that have the first shard, then those that have the second...
};

// From the shard that `from` gives this device to the one that `to` does.
mlir::Value Reshard(graph::Builder& builder, mlir::Value shard, const Sharding& from,
                    const Sharding& to);

}  // namespace modelc

#endif  // MODELC_COMPILER_SHARDING_H_
