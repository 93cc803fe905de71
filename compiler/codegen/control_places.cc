#include "compiler/codegen/control_places.h"

#include "compiler/indexing/access.h"
#include "dialects/graph/layout.h"

namespace modelc {
namespace {

using mlir::Value;

// Registers are not without number, and a tensor that spills is no better than a near one.
constexpr int64_t kMostRegisterTensors = 16;

bool IsTiled(Value value) { return !graph::LayoutOf(graph::TypeOf(value)).tiled_dims.empty(); }

// The buffers that some part needs to address.
llvm::DenseSet<Value> AddressedBuffers(const ControlPlan& plan, const Capacity& capacity) {
  llvm::DenseSet<Value> addressed;
  plan.root()->walk([&](plan::LaunchOp launch) {
    plan::KernelOp part = plan.PartOf(launch);
    mlir::Block& body = part.getBlock();
    const bool has_registers = WorksInRegisters(part, capacity);
    if (!has_registers) addressed.insert_range(launch.getOutputs());
    for (auto [buffer, argument] : llvm::zip(launch.getInputs(), body.getArguments())) {
      const Size count = graph::ElementCount(argument);
      const bool is_at_hand =
          count == 1 || (has_registers && count == graph::ElementCount(DomainOf(body)) &&
                         IsReadInPlace(body, argument.getArgNumber()));
      if (!is_at_hand || IsTiled(argument)) addressed.insert(buffer);
    }
  });
  return addressed;
}

}  // namespace

bool WorksInRegisters(plan::KernelOp part, const Capacity& capacity) {
  const Value domain = DomainOf(part.getBlock());
  return part.getKind() == graph::FusionKind::kLoop && !IsTiled(domain) && !graph::IsOpen(domain) &&
         graph::CountOf(domain) <= capacity.register_elements;
}

// Temporaries choose first, since they would need scratch memory, and then the smallest.
llvm::DenseMap<Value, Level> ChooseLevels(const ControlPlan& plan, const Capacity& capacity) {
  auto is_port = [&](Value buffer) {
    const ControlPlan::Tensor tensor = plan.tensors().lookup(buffer);
    return tensor.argument || tensor.result;
  };
  auto type_of = [&](Value buffer) { return plan.tensors().lookup(buffer).type; };
  llvm::DenseMap<Value, Level> levels;
  llvm::SmallVector<Value> buffers;
  for (Value buffer : plan.tensors().keys()) {
    levels[buffer] = Level::kMemory;
    if (!graph::IsOpen(type_of(buffer))) buffers.push_back(buffer);
  }
  llvm::stable_sort(buffers, [&](Value a, Value b) {
    return std::pair(is_port(a), plan::BytesOf(a)) < std::pair(is_port(b), plan::BytesOf(b));
  });
  const llvm::DenseSet<Value> addressed = AddressedBuffers(plan, capacity);
  int64_t register_tensors = 0, near_bytes = 0;
  for (Value buffer : buffers) {
    const int64_t count = graph::CountOf(type_of(buffer));
    const int64_t bytes = llvm::alignTo(plan::BytesOf(buffer), capacity.near_alignment);
    Level& level = levels[buffer];
    if (!addressed.contains(buffer) && count <= capacity.register_elements &&
        (count == 1 || register_tensors < kMostRegisterTensors)) {
      level = Level::kRegister;
      register_tensors += count > 1;
    } else if (bytes <= capacity.near_bytes_each && near_bytes + bytes <= capacity.near_bytes) {
      level = Level::kNear;
      near_bytes += bytes;
    }
  }
  return levels;
}

}  // namespace modelc
