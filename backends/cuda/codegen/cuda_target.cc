#include "backends/cuda/codegen/cuda_target.h"

#include "backends/cuda/codegen/control_emitter.h"
#include "backends/cuda/codegen/fft_schedule.h"
#include "backends/cuda/codegen/kernel.h"
#include "backends/cuda/codegen/layouts.h"
#include "backends/cuda/codegen/ptx.h"
#include "backends/cuda/codegen/tf32_operands.h"
#include "compiler/codegen/to_llvm.h"
#include "compiler/constants.h"
#include "compiler/diagnostics.h"
#include "compiler/passes/expand_solvers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/select_last_ranks.h"
#include "runtime/artifact/format.h"

namespace modelc::cuda {
namespace {

bool HasTensorMaps(const Routine& routine) {
  return llvm::any_of(routine.entries(),
                      [](const Entry& entry) { return !entry.tensor_maps().empty(); });
}

// The kernel computes with its symbols. The device reads its counts, which include its blocks.
Sizes SizesTakenBy(const Kernel& kernel) {
  Sizes sizes(kernel.symbols());
  for (const Size count : kernel.counts()) {
    if (!llvm::is_contained(sizes, count)) sizes.push_back(count);
  }
  return sizes;
}

// The blocks of the first function. A kernel with no work items is not launched at all, so there is
// one if only a later function has blocks, as for the summary of a product with no rows.
Size WorkItemsOf(Kernel& kernel) {
  const Size blocks = kernel.functions().front().launched_blocks();
  return kernel.functions().size() == 1 ? blocks : MaxSize(blocks, 1);
}

// One block works on a matrix, and 128 rows and columns of f32 fit its shared memory. A very tall
// panel is better off as a loop whose steps use the whole GPU.
constexpr expand::SolverKernels kSolverKernels = {
    .most_rows = 16384, .most_columns = 128, .most_unknowns = 128, .panel_columns = 128};

class CudaTarget : public Target {
 public:
  CudaTarget(Description gpu, const TargetOptions& options)
      : precision_(options.precision.empty() ? "f32" : options.precision),
        settings_{std::move(gpu), precision_ == "tf32"},
        fusion_(options.fusion),
        schedule_seed_(options.schedule_seed) {}

  std::string name() const override { return kTargetName; }
  std::string arch() const override { return settings_.gpu.arch; }
  std::string precision() const override { return precision_; }

  Pipeline Passes() const override {
    Pipeline passes = {UnroundTf32Operands(), ExpandFfts(FftLimitsOf(settings_.gpu)),
                       ExpandSolvers(kSolverKernels), Simplify(),
                       RewriteFilterGradients(/*lanes=*/1)};
    if (precision_ == "bf16") passes.push_back(RoundOperands());
    const AttentionFilter has_attention = std::bind_front(&CudaTarget::HasAttention, this);
    llvm::append_range(passes, ControlPasses(costs(), has_attention));
    if (fusion_) passes.insert(passes.end(), {FuseAttention(has_attention), HoistInvariants()});
    passes.push_back(ShrinkToSlices(costs()));
    passes.push_back(SelectLastRanks());
    passes.push_back(ExpandThinDots());
    if (fusion_) passes.push_back(SelectOneHots());
    if (fusion_) passes.push_back(MergeSoftmaxPasses(costs()));
    passes.push_back(SpreadGathers(costs()));
    passes.push_back(AlignDepths(kAlignment, costs()));
    passes.push_back(ArrangeReductions(costs()));
    passes.push_back(ScatterIntegers());
    passes.push_back(NarrowIntegers());
    passes.push_back(AssignLayouts(AnchorLayouts));
    llvm::append_range(passes, PlanningPasses(costs()));
    passes.push_back(GuardTurns());
    auto scheduler = [this](plan::KernelOp op, Chooser& chooser) {
      if (op.getKind() != graph::FusionKind::kControl) ChooseSchedule(op, settings_, chooser);
      return mlir::success();
    };
    passes.push_back(ChooseSchedules(scheduler, schedule_seed_));
    return passes;
  }

  mlir::FailureOr<Code> Generate(llvm::ArrayRef<plan::KernelOp> ops,
                                 const CodegenOptions& options) const override {
    if (!ops.empty()) {
      Builder::LoadDialects(ops[0]->getContext());
      PrepareForLowering(ops[0]->getContext());
    }
    Code code{.kernels = std::vector<Code::Kernel>(ops.size())};
    Program program;
    program.set_compute_capability(settings_.gpu.compute_capability);
    program.set_is_exclusive(settings_.gpu.has_warp_groups);
    program.set_starts_early(settings_.gpu.starts_early);
    program.set_driver_version(kLeastDriverVersion);
    for (size_t i = 0; i < ops.size(); ++i) program.add_routines();
    auto compile = [&](size_t index) {
      return Compile(ops[index], index, options, *program.mutable_routines(index),
                     code.kernels[index]);
    };
    if (failed(CompileEach(ops, options, compile))) return mlir::failure();
    if (llvm::any_of(program.routines(), HasTensorMaps))
      code.required_features.emplace_back(format::kTensorMapsFeature);
    code.image = program.SerializeAsString();
    return code;
  }

 private:
  Costs costs() const {
    constexpr int64_t kLongestRow = 64 * kBlockThreads;
    constexpr int64_t kCacheBytes = 20 << 20;  // The half of L2 that is near a multiprocessor.
    return {.per_byte = settings_.gpu.operations_per_byte,
            .per_launch = 16.0 * kBlockThreads,
            .per_wide_launch = 128.0 * settings_.gpu.WantedThreads(),
            .per_load = 4,
            .min_parallelism = static_cast<double>(settings_.gpu.min_parallelism),
            .longest_row = kLongestRow,
            .longest_column = 2048,
            .most_reduced = 8.0 * kLongestRow,
            .too_few_for_a_tile = 64,
            .scans_in_parts = true,
            .prologue_lines = 128,
            .has_summaries = fusion_,
            .pairs_contractions = true,
            .merges_fusions = fusion_,
            .bundles = fusion_,
            // What one block does in about the time that a launch takes.
            .small_step = fusion_ ? 256.0 * kBlockThreads : 0,
            .alignment = kAlignment,
            .fuses = fusion_,
            .per_product = 0.5,
            .per_narrow_product = 0.1,
            .cache_bytes = kCacheBytes,
            // The driver and the kernels' scratch memory need the rest.
            .memory_bytes = settings_.gpu.memory_bytes / 16 * 15};
  }

  // Without tensor cores, the empty rows of a single query's tile would take longer than its keys.
  bool HasAttention(const AttentionSizes& sizes) const {
    return !sizes.element.isF64() && (sizes.queries != 1 || !sizes.element.isF32()) &&
           AttentionFits(DTypeOf(sizes.element), sizes.key_width, sizes.value_width,
                         sizes.has_gradient, settings_.gpu);
  }

  mlir::LogicalResult Compile(plan::KernelOp op, size_t index, const CodegenOptions& options,
                              Routine& routine, Code::Kernel& described) const {
    constexpr size_t kMostParameters = 4095;
    Kernel kernel(op, index, settings_.gpu);
    if (op.getKind() == graph::FusionKind::kControl) {
      EmitControl(kernel, op, settings_);
    } else {
      Chooser reader = Chooser::Reading(op.getScheduleAttr());
      std::visit([&](const auto& schedule) { Emit(kernel, schedule); },
                 ChooseSchedule(op, settings_, reader));
    }
    mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(op.getLoc());
    const Sizes sizes = SizesTakenBy(kernel);
    auto position_of = [&](Size size) { return llvm::find(sizes, size) - sizes.begin(); };
    for (const Size count : kernel.counts()) routine.add_counts(position_of(count));
    for (Function& function : kernel.functions()) {
      const Size blocks = function.launched_blocks();
      function.builder().AddUnusedSizes(sizes.size() - kernel.symbols().size());
      if (blocks.least() > INT32_MAX ||
          function.builder().entry()->getNumArguments() > kMostParameters) {
        return EmitUnsupported(op.getLoc())
               << "this needs more blocks or more buffers than a CUDA kernel can have";
      }
      Entry& entry = *routine.add_entries() = function.entry();
      if (blocks.is_open()) {
        entry.set_blocks_from(position_of(blocks));
      } else {
        entry.set_blocks(blocks.fixed());
      }
      const mlir::OwningOpRef<mlir::ModuleOp> own = function.builder().Finish();
      MoveGlobals(*own, *module);
      auto& all = module->getBody()->getOperations();
      all.splice(all.end(), own.get().getBody()->getOperations());
    }
    if (options.dump) options.dump(op.getSymName().str() + ".mlir", TextOf(*module));
    mlir::FailureOr<std::string> ptx = CompileToPtx(*module, settings_.gpu);
    if (failed(ptx)) return mlir::failure();
    if (options.dump) options.dump(op.getSymName().str() + ".ptx", *ptx);
    routine.set_ptx(std::move(*ptx));
    described.work_items = WorkItemsOf(kernel);
    described.sizes.assign(sizes.begin(), sizes.end());
    described.scratch_bytes = kernel.scratch_bytes();
    return mlir::success();
  }

  std::string precision_;
  Settings settings_;
  bool fusion_;
  std::optional<uint32_t> schedule_seed_;
};

}  // namespace

std::unique_ptr<Target> CreateTarget(Description gpu, const TargetOptions& options) {
  return std::make_unique<CudaTarget>(std::move(gpu), options);
}

}  // namespace modelc::cuda
