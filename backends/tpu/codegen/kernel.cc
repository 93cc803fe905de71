#include "backends/tpu/codegen/kernel.h"

#include "backends/tpu/isa.h"
#include "compiler/diagnostics.h"
#include "compiler/indexing/access.h"
#include "llvm/Support/FormatVariadic.h"

namespace modelc::tpu {
namespace {

// A step should move enough to hide DMA's latency. More only delays the first one.
int64_t StepBytes(const Chip& chip) {
  constexpr double kLeast = 64 << 10;
  return std::min(std::max(3 * DmaLatency(chip) * DmaBytesPerCycle(chip), kLeast),
                  VmemBytes(chip) / 4.0);
}

void EmitBody(Kernel& kernel, graph::FusionKind kind) {
  if (kind == graph::FusionKind::kScan) return EmitScan(kernel);
  if (kind == graph::FusionKind::kScatter) return EmitScatter(kernel);
  if (kind == graph::FusionKind::kSort) return EmitSort(kernel);
  for (mlir::Operation& op : kernel.body()) {
    if (IsContraction(&op) && graph::IsFloat(op.getResult(0))) return EmitContraction(kernel, &op);
  }
  EmitLoops(kernel);
}

}  // namespace

std::unique_ptr<Kernel> Kernel::Emit(plan::KernelOp op, const Settings& settings) {
  const Chip& chip = settings.chip;
  const int64_t room = VmemBytes(chip), step_bytes = StepBytes(chip);
  // A group of registers keeps each ALU busy for two cycles.
  const int most_rows =
      std::min<int>(2 * kSublanes * llvm::bit_ceil<uint64_t>(chip.vector_alus()), kMaxVectorRows);
  Limits limits{.most_rows = most_rows, .window_bytes = INT64_MAX};
  while (true) {
    auto kernel = std::make_unique<Kernel>(op, settings, limits);
    EmitBody(*kernel, op.getKind());
    const Usage& usage = kernel->usage();
    const double fullness = static_cast<double>(kernel->builder().vmem_bytes()) / room;
    const double excess = std::max(fullness, usage.streamed_bytes / (2.0 * step_bytes));
    if (excess > 1 && usage.could_shrink) {
      limits.scale /= 1.5 * excess;
    } else if (fullness <= 1) {
      return kernel;
    } else if (limits.most_rows > kSublanes) {
      limits.most_rows = kSublanes;
      limits.scale = 1;
    } else if (limits.has_room) {
      limits.has_room = false;
      limits.scale = 1;
    } else if (usage.largest_window_bytes > 0) {
      limits = {.most_rows = most_rows,
                .window_bytes = std::min(usage.largest_window_bytes / 2, room)};
    } else {
      EmitUnsupported(op.getLoc())
          << llvm::formatv(
                 "this {0} needs {1:F2} MiB of VMEM at its smallest, but {2} has {3:F2} MiB",
                 stringifyFusionKind(op.getKind()), fullness * chip.vmem_mib(), chip.name(),
                 chip.vmem_mib())
                 .str();
      return nullptr;
    }
  }
}

Kernel::Kernel(plan::KernelOp op, const Settings& settings, const Limits& limits)
    : op_(op),
      settings_(settings),
      limits_(limits),
      builder_(mlir::UnknownLoc::get(op.getContext()), op.getSymName()),
      indices_(builder_),
      starts_{builder_.Integer(0).value.getDefiningOp(), builder_.Integer(0).value.getDefiningOp()},
      staging_semaphore_(builder_.NewSemaphores(1)) {}

mlir::RankedTensorType Kernel::TypeOfBuffer(int64_t buffer) {
  return graph::TypeOf(buffer < ResultBuffer(0) ? body().getArgument(buffer)
                                                : results()[buffer - ResultBuffer(0)]);
}

std::pair<Buffer, Val> Kernel::Staging(DType dtype) {
  auto [found, is_new] = staging_.try_emplace(dtype);
  if (is_new) found->second = builder_.Allocate(dtype, builder_.rows() * kLanes);
  return {found->second, builder_.Integer(staging_semaphore_)};
}

void Kernel::SizeBlocks(Grid& grid, graph::ShapeRef axes, graph::ShapeRef apart) {
  constexpr int64_t kBytesPerElement = 2 * sizeof(float);  // One in and one out, as a first guess.
  int64_t elements = limits_.scale * StepBytes(chip()) / kBytesPerElement;
  if (!apart.empty() && chip().cores() > 1) {
    int64_t all = 1;
    for (int64_t axis : grid.order) all *= grid.Blocks(axis) * grid.blocks[axis];
    elements = std::min(elements, all / chip().cores());
  }
  usage_.could_shrink = grid.Grow(axes, elements);
  grid.Split(apart, chip().cores());
  builder_.set_rows(grid.spread.rows);
}

}  // namespace modelc::tpu
