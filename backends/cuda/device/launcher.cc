#include "backends/cuda/device/launcher.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/device/tensor_maps.h"
#include "runtime/status_macros.h"

namespace modelc::cuda {
namespace {

CopyNode CopyNodeOf(const Batch& batch, const Command& command) {
  const std::span<const DevicePointer> parameters = batch.ParametersOf(command);
  return {.source = {.device = parameters[0]},
          .destination = {.device = parameters[1]},
          .width_bytes = parameters[2]};
}

}  // namespace

absl::Status Launcher::Submit(const Batch& batch, StreamHandle stream) {
  ASSIGN_OR_RETURN(const Graph* graph, GraphFor(batch));
  if (graph != nullptr) return CUDA_CALL(gpu_, GraphLaunch, graph->executable.get(), stream);
  for (const Command& command : batch.commands)
    RETURN_IF_ERROR(SubmitAlone(batch, command, stream));
  return absl::OkStatus();
}

absl::StatusOr<const Launcher::Graph*> Launcher::GraphFor(const Batch& batch) {
  if (batch.commands.size() < 2) return nullptr;
  size_t variants = 0;
  auto oldest = graphs_.end();
  for (auto graph = graphs_.begin(); graph != graphs_.end(); ++graph) {
    if (graph->batch.commands != batch.commands) continue;
    if (graph->batch.parameters == batch.parameters) {
      graphs_.splice(graphs_.begin(), graphs_, graph);
      return &graphs_.front();
    }
    ++variants;
    oldest = graph;
  }
  if (variants == kVariants || graphs_.size() == kMaxGraphs) {
    if (variants == 0) return nullptr;
    // A graph that is half updated is dropped. The driver may refuse to point a copy at another
    // kind of allocation, or to change its size.
    std::list<Graph> updated;
    updated.splice(updated.begin(), graphs_, oldest);
    if (Update(*oldest, batch).ok()) {
      graphs_.splice(graphs_.begin(), updated);
      return &graphs_.front();
    }
  }
  ASSIGN_OR_RETURN(Graph graph, Build(batch));
  return &graphs_.emplace_front(std::move(graph));
}

// Each node waits for the one before it, since the arena's plan holds for that order alone.
absl::StatusOr<Launcher::Graph> Launcher::Build(const Batch& batch) {
  Graph graph{.batch = batch};
  GraphHandle source = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(gpu_, GraphCreate, &source, 0));
  graph.source = gpu_.Own(source, gpu_.driver().GraphDestroy);
  bool follows_kernel = false;
  for (const Command& command : batch.commands) {
    const bool starts_early = std::exchange(follows_kernel, command.launch != nullptr) &&
                              command.starts_early && gpu_.driver().GraphAddDependencies;
    const NodeHandle* before = graph.nodes.empty() || starts_early ? nullptr : &graph.nodes.back();
    const size_t count = before != nullptr;
    NodeHandle node = nullptr;
    if (command.launch != nullptr) {
      ASSIGN_OR_RETURN(const KernelNode kernel, KernelNodeOf(batch, command));
      RETURN_IF_ERROR(CUDA_CALL(gpu_, GraphAddKernelNode, &node, source, before, count, &kernel));
    } else {
      const CopyNode copy = CopyNodeOf(batch, command);
      RETURN_IF_ERROR(
          CUDA_CALL(gpu_, GraphAddMemcpyNode, &node, source, before, count, &copy, gpu_.context()));
    }
    if (const EarlyStartEdge edge; starts_early)
      RETURN_IF_ERROR(
          CUDA_CALL(gpu_, GraphAddDependencies, source, &graph.nodes.back(), &node, &edge, 1));
    graph.nodes.push_back(node);
  }
  ExecutableHandle executable = nullptr;
  RETURN_IF_ERROR(CUDA_CALL(gpu_, GraphInstantiate, &executable, source, 0));
  graph.executable = gpu_.Own(executable, gpu_.driver().GraphExecDestroy);
  return graph;
}

absl::Status Launcher::Update(Graph& graph, const Batch& batch) {
  for (size_t i = 0; i < batch.commands.size(); ++i) {
    const Command& command = batch.commands[i];
    if (std::ranges::equal(batch.ParametersOf(command), graph.batch.ParametersOf(command)))
      continue;
    if (command.launch != nullptr) {
      ASSIGN_OR_RETURN(const KernelNode kernel, KernelNodeOf(batch, command));
      RETURN_IF_ERROR(CUDA_CALL(gpu_, GraphExecKernelNodeSetParams, graph.executable.get(),
                                graph.nodes[i], &kernel));
    } else {
      const CopyNode copy = CopyNodeOf(batch, command);
      RETURN_IF_ERROR(CUDA_CALL(gpu_, GraphExecMemcpyNodeSetParams, graph.executable.get(),
                                graph.nodes[i], &copy, gpu_.context()));
    }
  }
  graph.batch.parameters = batch.parameters;
  return absl::OkStatus();
}

absl::Status Launcher::SubmitAlone(const Batch& batch, const Command& command,
                                   StreamHandle stream) {
  if (command.launch == nullptr) {
    const CopyNode copy = CopyNodeOf(batch, command);
    return CUDA_CALL(gpu_, MemcpyDtoDAsync, copy.destination.device, copy.source.device,
                     copy.width_bytes, stream);
  }
  ASSIGN_OR_RETURN(const KernelNode node, KernelNodeOf(batch, command));
  return CUDA_CALL(gpu_, LaunchKernel, node.function, node.grid[0], 1, 1, node.block[0], 1, 1,
                   node.shared_bytes, stream, node.parameters, nullptr);
}

absl::StatusOr<KernelNode> Launcher::KernelNodeOf(const Batch& batch, const Command& command) {
  parameters_.clear();
  for (const DevicePointer& parameter : batch.ParametersOf(command)) {
    parameters_.push_back(const_cast<DevicePointer*>(&parameter));
  }
  tensor_maps_.clear();
  for (const TensorMap& map : command.launch->tensor_maps) {
    ASSIGN_OR_RETURN(tensor_maps_.emplace_back(), Encode(gpu_, map, batch.ParametersOf(command)));
  }
  for (EncodedTensorMap& map : tensor_maps_) parameters_.push_back(&map);
  // The driver reads as many as the kernel declares. With too few, it meets this and not garbage.
  parameters_.push_back(nullptr);
  KernelNode node = command.launch->node;
  node.parameters = parameters_.data();
  if (command.blocks_parameter)
    node.grid[0] = batch.ParametersOf(command)[*command.blocks_parameter];
  return node;
}

}  // namespace modelc::cuda
