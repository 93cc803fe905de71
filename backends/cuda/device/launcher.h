// Sends batches to a stream as CUDA graphs, which it keeps.
//
// A batch that was seen before costs one call. One that differs from an earlier one only in its
// addresses and sizes gets a graph of its own, so that buffers which alternate stay as cheap. Once
// there are kVariants of those, the least recently used has its changed nodes updated instead.
//
// Graphs are built node by node. Capturing a stream would forbid calls elsewhere in the process.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_LAUNCHER_H_
#define MODELC_BACKENDS_CUDA_DEVICE_LAUNCHER_H_

#include <cstddef>
#include <list>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/cuda/device/batch.h"
#include "backends/cuda/device/gpu.h"

namespace modelc::cuda {

class Launcher {
 public:
  static constexpr size_t kVariants = 4;
  // Further batches go command by command. Evicting would rebuild a graph for every batch of a
  // model that has more than fit.
  static constexpr size_t kMaxGraphs = 128;

  explicit Launcher(const Gpu& gpu) : gpu_(gpu) {}

  // The GPU's context must be current. This does not wait.
  absl::Status Submit(const Batch& batch, StreamHandle stream);

 private:
  struct Graph {
    Batch batch;
    Owned<GraphHandle> source;  // Updates name its nodes.
    std::vector<NodeHandle> nodes;
    Owned<ExecutableHandle> executable;
  };

  // Null if the batch is to have none.
  absl::StatusOr<const Graph*> GraphFor(const Batch& batch);
  absl::StatusOr<Graph> Build(const Batch& batch);
  absl::Status Update(Graph& graph, const Batch& batch);
  absl::Status SubmitAlone(const Batch& batch, const Command& command, StreamHandle stream);
  // Valid until the next call.
  absl::StatusOr<KernelNode> KernelNodeOf(const Batch& batch, const Command& command);

  const Gpu& gpu_;
  std::list<Graph> graphs_;  // The most recently used first.
  std::vector<void*> parameters_;
  std::vector<EncodedTensorMap> tensor_maps_;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_LAUNCHER_H_
