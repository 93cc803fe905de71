// The devices of a program, and how its values lie on them.
//
// Inside a manual computation, which is what shard_map and pmap give, each device has values of its
// own. Outside, a value is whole on every device, and all compute the same, or else it is sharded.
// A sharded value can be passed on, resharded or sliced. Anything else would need a partitioner.

#ifndef MODELC_COMPILER_FRONTEND_STABLEHLO_PLACEMENT_H_
#define MODELC_COMPILER_FRONTEND_STABLEHLO_PLACEMENT_H_

#include "compiler/sharding.h"
#include "mlir/IR/BuiltinOps.h"

namespace modelc::stablehlo {

class Placement {
 public:
  using Values = graph::Builder::Values;

  // Errors go to the builder.
  Placement(mlir::ModuleOp source, graph::Builder& builder);

  // Device r * partitions + p is partition p of replica r.
  int64_t replicas() const { return replicas_; }
  int64_t partitions() const { return partitions_; }
  int64_t devices() const { return replicas_ * partitions_; }
  // Whether all of the program is written for one of its devices.
  bool is_manual() const { return is_manual_; }
  // Whether a value of the code that is being translated may be sharded.
  bool has_shardings() const { return devices() > 1 && !is_manual_ && !is_inside_; }

  // What an attribute of sdy says, if there is one and values may be sharded.
  std::optional<Sharding> Read(mlir::Attribute sharding);
  // Whether the axes leave nothing of a sharding's mesh to a partitioner.
  bool SpanTheMesh(mlir::Attribute axes, mlir::Attribute sharding);
  // The replica groups that some axes of a mesh stand for, if the mesh has `count` members. A
  // group's members differ only along those axes, of which the last varies fastest.
  llvm::SmallVector<graph::Shape> GroupsAlong(mlir::Attribute mesh_and_axes, int64_t count);

  // These take parts, whose type is that of a shard.
  Sharding Of(mlir::Value part) const {
    return has_shardings() ? shardings_.lookup(part) : Sharding();
  }
  mlir::Value Mark(mlir::Value part, const Sharding& sharding);
  mlir::Value Move(mlir::Value part, const Sharding& to);
  // The same for each part.
  llvm::SmallVector<Sharding> OfEach(mlir::ValueRange parts) const;
  Values MarkEach(mlir::ValueRange parts, llvm::ArrayRef<Sharding> shardings);
  Values MoveEach(mlir::ValueRange parts, llvm::ArrayRef<Sharding> to);

  // Makes an operand's parts whole if `op` needs that, or refuses them.
  void Admit(mlir::Operation* op, Values& parts);
  Values Inside(llvm::function_ref<Values()> manual_computation);
  void RefusePartitioning(const llvm::Twine& because);

 private:
  struct Mesh {
    llvm::SmallVector<mlir::Attribute> names;
    graph::Shape sizes, devices;  // The devices are in row-major order.
  };

  // Of a sharding, or of replica groups.
  std::optional<Mesh> MeshOf(mlir::Attribute user, int64_t count);

  graph::Builder& builder_;
  int64_t replicas_, partitions_;
  bool is_manual_ = false, is_inside_ = false;
  llvm::DenseMap<mlir::Attribute, mlir::Attribute> meshes_;  // By name.
  llvm::DenseMap<mlir::Value, Sharding> shardings_;
};

}  // namespace modelc::stablehlo

#endif  // MODELC_COMPILER_FRONTEND_STABLEHLO_PLACEMENT_H_
