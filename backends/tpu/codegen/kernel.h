// One attempt at emitting a fusion, within limits that are tightened until it fits VMEM.

#ifndef MODELC_BACKENDS_TPU_CODEGEN_KERNEL_H_
#define MODELC_BACKENDS_TPU_CODEGEN_KERNEL_H_

#include <array>
#include <memory>

#include "backends/tpu/codegen/indices.h"
#include "dialects/plan/ops.h"

namespace modelc::tpu {

struct Settings {
  Chip chip;
  bool rounds_to_bf16;  // The operands of f32 contractions.
  bool double_buffers;
};

struct Limits {
  double scale = 1;  // Of the blocks that the emitter would like.
  int most_rows;     // Of a vector.
  // If not, blocks may be thin: no axis has a vector's rows, and none is kept whole.
  bool has_room = true;
  // What would need a larger window is moved a vector at a time.
  int64_t window_bytes;
};

// What the attempt came to.
struct Usage {
  int64_t cores = 1;
  bool could_shrink = false;
  int64_t streamed_bytes = 0;  // By each step, for blocks whose size only decides how DMA overlaps.
  int64_t largest_window_bytes = 0;
  double useful_products = 0;
};

class Kernel {
 public:
  // The first attempt that fits. Gives null after a diagnostic.
  static std::unique_ptr<Kernel> Emit(plan::KernelOp op, const Settings& settings);

  Kernel(plan::KernelOp op, const Settings& settings, const Limits& limits);

  const Settings& settings() const { return settings_; }
  const Chip& chip() const { return settings_.chip; }
  const Limits& limits() const { return limits_; }
  Usage& usage() { return usage_; }
  Builder& builder() { return builder_; }
  Indices& indices() { return indices_; }

  mlir::Block& body() { return op_.getBlock(); }
  mlir::Operation* root() { return op_.getRoot(); }
  mlir::ValueRange results() { return op_.getYielded(); }
  // The arguments, then the results, are the kernel's buffers in HBM.
  int64_t ResultBuffer(size_t result) { return body().getNumArguments() + result; }
  mlir::RankedTensorType TypeOfBuffer(int64_t buffer);

  // DMA that depends on no data starts before these ops: for the first step, then for the second.
  mlir::Operation* start(int step) const { return starts_[step]; }
  // One vector's worth of VMEM, and a semaphore for it.
  std::pair<Buffer, Val> Staging(DType dtype);

  // Grows the grid's blocks along `axes` in turn, and shares it between cores along one of `apart`.
  void SizeBlocks(Grid& grid, graph::ShapeRef axes, graph::ShapeRef apart);

 private:
  plan::KernelOp op_;
  const Settings& settings_;
  Limits limits_;
  Usage usage_;
  Builder builder_;
  Indices indices_;
  std::array<mlir::Operation*, 2> starts_;
  llvm::SmallDenseMap<DType, Buffer> staging_;
  int64_t staging_semaphore_;
};

// One for each graph::FusionKind. Loops also serve reductions, transposes and integer products.
void EmitLoops(Kernel& kernel);
void EmitContraction(Kernel& kernel, mlir::Operation* op);
void EmitScan(Kernel& kernel);
void EmitScatter(Kernel& kernel);
void EmitSort(Kernel& kernel);

}  // namespace modelc::tpu

#endif  // MODELC_BACKENDS_TPU_CODEGEN_KERNEL_H_
