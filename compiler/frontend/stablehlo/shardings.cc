// The ops that say where values lie: those of Shardy, and the custom calls that came before them.

#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {
namespace {

llvm::ArrayRef<mlir::Attribute> ListOf(Op& op, StringRef name, size_t count) {
  auto list = mlir::dyn_cast_if_present<mlir::ArrayAttr>(op.Find(name));
  if (list && list.size() == count) return list.getValue();
  op.Invalid("needs " + llvm::Twine(count) + " " + name);
  return {};
}

// For each part of the values.
llvm::SmallVector<Sharding> ShardingsOf(Op& op, StringRef name, mlir::TypeRange types) {
  Placement& placement = op.translator.placement();
  llvm::SmallVector<Sharding> shardings;
  for (auto [attribute, type] : llvm::zip(ListOf(op, name, types.size()), types)) {
    if (!placement.SpanTheMesh(op.Find("manual_axes"), attribute))
      placement.RefusePartitioning("a shard_map leaves some axes of its mesh out");
    shardings.append(PartCount(type), placement.Read(attribute).value_or(Sharding()));
  }
  return shardings;
}

Values Inline(Op& op) {
  op.Ignore({"in_shardings", "name", "out_shardings"});
  return op.translator.Run(op.source->getRegion(0), op.Parts());
}

// With all axes manual already, one inside another has nothing left to cut.
Values ManualComputation(Op& op) {
  Placement& placement = op.translator.placement();
  op.Ignore({"manual_axes"});
  if (!placement.has_shardings()) return Inline(op);
  const auto before = ShardingsOf(op, "in_shardings", op.source->getOperandTypes());
  const auto after = ShardingsOf(op, "out_shardings", op.source->getResultTypes());
  const Values shards = placement.MoveEach(op.Parts(), before);
  return placement.MarkEach(
      placement.Inside([&] { return op.translator.Run(op.source->getRegion(0), shards); }), after);
}

Values Constrain(Op& op) {
  Placement& placement = op.translator.placement();
  const std::optional<Sharding> wanted = placement.Read(op.Find("sharding"));
  return wanted ? placement.MoveEach(op.Parts(),
                                     llvm::SmallVector<Sharding>(op.Parts().size(), *wanted))
                : op.Parts();
}

Values WithoutShardy(Op& op) {
  op.Ignore({"backend_config"});  // It lists the dimensions that a partitioner may choose for.
  if (op.translator.placement().devices() == 1) return op.Parts(0, 1);
  return op.Unsupported("several devices, which needs automatic partitioning: turn Shardy on");
}

// These two only guide a partitioner.
Values PropagationBarrier(Op& op) {
  op.Ignore({"allowed_direction"});
  return op.Parts(0, 1);
}

Values ShardingGroup(Op& op) {
  op.Ignore({"group_id"});
  op.IgnoreOperands(0, 1);
  return {};
}

constexpr Expansion kOps[] = {
    {"@SPMDFullToShardShape", 1, WithoutShardy},
    {"@SPMDShardToFullShape", 1, WithoutShardy},
    {"@Sharding", 1, WithoutShardy},
    {"sdy.manual_computation", 0, ManualComputation, 1},
    {"sdy.named_computation", 0, Inline, 1},
    {"sdy.propagation_barrier", 1, PropagationBarrier},
    {"sdy.reshard", 1, Constrain},
    {"sdy.sharding_constraint", 1, Constrain},
    {"sdy.sharding_group", 1, ShardingGroup},
};

}  // namespace

std::span<const Expansion> ShardingOps() { return kOps; }

}  // namespace modelc::stablehlo
