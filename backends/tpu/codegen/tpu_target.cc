#include "backends/tpu/codegen/tpu_target.h"

#include "backends/tpu/codegen/control_emitter.h"
#include "backends/tpu/codegen/encode.h"
#include "backends/tpu/codegen/fitting.h"
#include "backends/tpu/codegen/kernel.h"
#include "backends/tpu/codegen/layouts.h"
#include "backends/tpu/codegen/select_instructions.h"
#include "backends/tpu/codegen/steering.h"
#include "backends/tpu/isa.h"
#include "compiler/diagnostics.h"
#include "compiler/expand/fft_limits.h"
#include "compiler/passes/bounds/pad_to_bounds.h"
#include "compiler/passes/expand_solvers.h"
#include "compiler/passes/passes.h"

namespace modelc::tpu {
namespace {

mlir::LogicalResult RefuseF64(plan::KernelOp kernel) {
  auto is_f64 = [](mlir::Value value) { return graph::ElementOf(value).isF64(); };
  const mlir::WalkResult found =
      kernel.getBody().walk([&](mlir::Operation* op) -> mlir::WalkResult {
        if (llvm::none_of(op->getOperands(), is_f64) && llvm::none_of(op->getResults(), is_f64))
          return mlir::success();
        return EmitUnsupported(op->getLoc())
               << "a TPU has no f64: export the model in f32, or use the cpu target";
      });
  return mlir::failure(found.wasInterrupted());
}

void LoadDialects(mlir::MLIRContext* context) {
  KernelBuilder::LoadDialects(context);
  context->loadDialect<TpuDialect>();
}

// Takes the code out of the function in which the shared emitters built it.
mlir::OwningOpRef<KernelOp> ToOp(Kernel& kernel, plan::KernelOp source) {
  Builder& builder = kernel.builder();
  graph::Shape bytes;
  for (int64_t buffer = 0; buffer < kernel.ResultBuffer(kernel.results().size()); ++buffer) {
    bytes.push_back(graph::StorageBytes(kernel.TypeOfBuffer(buffer)));
  }
  mlir::OpBuilder detached(source.getContext());
  auto op =
      KernelOp::create(detached, source.getLoc(), source.getSymName(), kernel.schedule().grid.cores,
                       builder.rows(), VmemBytes(kernel.chip()), bytes);
  mlir::Block& code = op.getCode().emplaceBlock();
  code.getOperations().splice(code.end(), builder.entry()->getOperations());
  return op;
}

class TpuTarget : public Target {
 public:
  TpuTarget(ChipFile file, const TargetOptions& options)
      : chip_text_(std::move(file.text)),
        settings_{std::move(file.chip), options.precision != "f32", options.double_buffering},
        fusion_(options.fusion),
        schedule_seed_(options.schedule_seed) {}

  std::string name() const override { return kTargetName; }
  std::string arch() const override { return settings_.chip.name(); }
  std::string precision() const override { return settings_.rounds_to_bf16 ? "bf16" : "f32"; }
  std::optional<int64_t> memory_bytes() const override { return HbmBytes(settings_.chip); }

  Pipeline Passes() const override {
    // With no limits, every Fourier transform becomes matrix products.
    Pipeline passes = {PadToBounds(), ExpandFfts({}), ExpandSolvers({}), Simplify(),
                       RewriteFilterGradients(kLanes)};
    llvm::append_range(passes, ControlPasses(costs()));
    passes.push_back(ShrinkToSlices(costs()));
    passes.push_back(ExpandThinDots());
    if (fusion_) passes.push_back(SelectOneHots());
    // MergeSoftmaxPasses would cost the vector units more cycles than a pass over HBM takes.
    passes.push_back(ArrangeReductions(costs()));
    passes.push_back(CompensateScatters(costs()));
    passes.push_back(NarrowIntegers());
    passes.push_back(AssignLayouts(AnchorLayouts));
    llvm::append_range(passes, PlanningPasses(costs()));
    auto scheduler = [this](plan::KernelOp op, Chooser& chooser) {
      return failed(RefuseF64(op)) ? mlir::failure()
             : op.getKind() == graph::FusionKind::kControl
                 ? mlir::success()
                 : ChooseFittingSchedule(op, settings_, chooser);
    };
    passes.push_back(ChooseSchedules(scheduler, schedule_seed_, LoadDialects));
    return passes;
  }

  mlir::FailureOr<Code> Generate(llvm::ArrayRef<plan::KernelOp> ops,
                                 const CodegenOptions& options) const override {
    if (options.dump) options.dump("chip.textproto", chip_text_);
    if (!ops.empty()) LoadDialects(ops[0]->getContext());
    Code code{.kernels = std::vector<Code::Kernel>(ops.size())};
    Program program;
    *program.mutable_chip() = settings_.chip;
    for (size_t i = 0; i < ops.size(); ++i) program.add_routines();
    auto compile = [&](size_t index) {
      return Compile(ops[index], options, *program.mutable_routines(index), code.kernels[index]);
    };
    if (failed(CompileEach(ops, options, compile))) return mlir::failure();
    code.image = program.SerializeAsString();
    return code;
  }

 private:
  // A reduction's window is at least a register's rows, or its lanes, wide, and has two slots.
  Costs costs() const {
    const Chip& chip = settings_.chip;
    const double per_cycle = kSublanes * kLanes * chip.vector_alus();
    const int64_t floats = VmemBytes(chip) / sizeof(float) / 16;
    const double per_pass =
        per_cycle / (chip.matrix_units() * chip.array_rows() * chip.array_columns());
    constexpr int kPassesOfF32 = 6;
    return {.per_byte = per_cycle / DmaBytesPerCycle(chip),
            .per_launch = per_cycle * (CyclesIn(chip.launch_ns(), chip) + 2 * DmaLatency(chip)),
            .min_parallelism = static_cast<double>(chip.cores()),
            .longest_row = std::max<int64_t>(floats / kSublanes, 1024),
            .longest_column = std::max<int64_t>(floats / kLanes, 64),
            .most_reduced = static_cast<double>(floats),
            .merges_fusions = fusion_,
            // A loop's temporaries must fit a small part of VMEM.
            .small_step = fusion_ ? std::min(64 * per_cycle, VmemBytes(chip) / 64.0) : 0,
            .interrupts_kernels = true,
            .fuses = fusion_,
            .per_product = per_pass * (settings_.rounds_to_bf16 ? 1 : kPassesOfF32),
            .per_narrow_product = per_pass,
            .tile_depth = chip.array_rows(),
            .tile_columns = chip.array_columns(),
            .memory_bytes = memory_bytes()};
  }

  mlir::LogicalResult Compile(plan::KernelOp source, const CodegenOptions& options,
                              Routine& routine, Code::Kernel& described) const {
    const bool is_control = source.getKind() == graph::FusionKind::kControl;
    const std::unique_ptr<Kernel> kernel =
        is_control ? EmitControl(source, settings_)
                   : Kernel::Emit(source, settings_, ScheduleOf(source, settings_));
    const mlir::OwningOpRef<KernelOp> op = ToOp(*kernel, source);
    if (failed(SelectInstructions(*op))) return mlir::failure();
    const Steering steering = Steering::Of(*op);
    routine = Encode(*op);
    routine.set_semaphores(kernel->builder().semaphores());
    routine.set_steered_by_vectors(steering.by_vectors);
    routine.set_useful_products(kernel->usage().useful_products);
    described.work_items = routine.cores();
    // Only a loop can be steered by what it has written itself.
    described.steering_inputs.assign(steering.buffers.begin(),
                                     is_control
                                         ? steering.buffers.end()
                                         : steering.buffers.lower_bound(kernel->ResultBuffer(0)));
    if (options.dump) {
      options.dump(source.getSymName().str() + ".mlir", TextOf(*op));
      options.dump(source.getSymName().str() + ".s", Disassemble(routine));
    }
    if (const absl::Status status = Verify(routine); !status.ok())
      return source.emitError(std::string(status.message()));
    return mlir::success();
  }

  std::string chip_text_;
  Settings settings_;
  bool fusion_;
  std::optional<uint32_t> schedule_seed_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Target>> CreateTarget(ChipFile chip, const TargetOptions& options) {
  if (options.precision == "tf32")
    return absl::UnimplementedError("the tpu target has no precision tf32: use bf16 or f32");
  return std::make_unique<TpuTarget>(std::move(chip), options);
}

}  // namespace modelc::tpu
