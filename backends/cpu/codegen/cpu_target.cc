#include "backends/cpu/codegen/cpu_target.h"

#include "backends/cpu/codegen/arrange_sums.h"
#include "backends/cpu/codegen/attention_tiling.h"
#include "backends/cpu/codegen/control_emitter.h"
#include "backends/cpu/codegen/dot_products.h"
#include "backends/cpu/codegen/fft_schedule.h"
#include "backends/cpu/codegen/kernel.h"
#include "backends/cpu/codegen/layouts.h"
#include "backends/cpu/codegen/machine_code.h"
#include "backends/cpu/codegen/split_windows.h"
#include "compiler/codegen/to_llvm.h"
#include "compiler/constants.h"
#include "compiler/indexing/contraction.h"
#include "compiler/passes/expand_solvers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/select_last_ranks.h"
#include "runtime/artifact/format.h"

namespace modelc::cpu {
namespace {

// One thread factors 512 columns in about a millisecond. Beyond that, dots between panels are worth
// their copies, since all the threads share them. A triangular system's kernel shares its sides.
constexpr expand::SolverKernels kSolverKernels = {
    .most_rows = INT64_MAX, .most_columns = 512, .most_unknowns = INT64_MAX, .panel_columns = 256};

class CpuTarget : public Target {
 public:
  CpuTarget(Description cpu, const TargetOptions& options)
      : cpu_(std::move(cpu)),
        rounds_(options.precision == "bf16"),
        fusion_(options.fusion),
        winograd_(options.winograd),
        schedule_seed_(options.schedule_seed) {}

  std::string name() const override { return kTargetName; }
  std::string arch() const override { return cpu_.arch; }
  std::string precision() const override { return rounds_ ? "bf16" : "f32"; }

  Pipeline Passes() const override {
    // A loop keeps four registers of sums.
    Pipeline passes = {ExpandFfts(FftLimitsOf(cpu_)), ExpandSolvers(kSolverKernels), Simplify(),
                       RewriteFilterGradients(4 * cpu_.LoopLanes(sizeof(float)))};
    if (rounds_) passes.push_back(RoundOperands());
    const AttentionFilter has_attention = std::bind_front(&CpuTarget::HasAttention, this);
    llvm::append_range(passes, ControlPasses(costs(), has_attention));
    if (fusion_) passes.insert(passes.end(), {FuseAttention(has_attention), HoistInvariants()});
    passes.push_back(ShrinkToSlices(costs()));
    passes.push_back(SelectLastRanks());
    passes.push_back(ExpandThinDots());
    if (fusion_) passes.push_back(SelectOneHots());
    if (fusion_) passes.push_back(MergeSoftmaxPasses(costs()));
    if (winograd_) passes.push_back(UseWinograd(costs()));
    passes.push_back(SplitWindows());
    passes.push_back(ArrangeReductions(costs()));
    passes.push_back(SplitScatters());
    passes.push_back(CompensateScatters(costs()));
    passes.push_back(NarrowIntegers(std::bind_front(&CpuTarget::TypeToMultiplyWithI8, this)));
    passes.push_back(ArrangeContractions(cpu_));
    // The instructions are less exact than FMAs, so even a model in bf16 gets them only on request.
    if (rounds_ && !cpu_.bf16_dots.empty()) passes.push_back(TakeInPairs());
    passes.push_back(
        AssignLayouts([this](mlir::Operation* op) { return AnchorLayouts(op, cpu_); }));
    passes.push_back(SplitColumns(cpu_, costs()));
    llvm::append_range(passes, PlanningPasses(costs()));
    auto scheduler = [this](plan::KernelOp op, Chooser& chooser) {
      if (op.getKind() != graph::FusionKind::kControl) ChooseSchedule(op, cpu_, chooser);
      return mlir::success();
    };
    passes.push_back(ChooseSchedules(scheduler, schedule_seed_));
    return passes;
  }

  mlir::FailureOr<Code> Generate(llvm::ArrayRef<plan::KernelOp> ops,
                                 const CodegenOptions& options) const override {
    Code code{.kernels = std::vector<Code::Kernel>(ops.size()), .required_features = cpu_.features};
    if (ops.empty()) return code;
    for (const plan::KernelOp op : ops) {
      for (const std::string& feature : DescriptionFor(op).features) {
        if (!llvm::is_contained(code.required_features, feature))
          code.required_features.push_back(feature);
      }
    }
    mlir::MLIRContext* context = ops[0]->getContext();
    KernelBuilder::LoadDialects(context);
    PrepareForLowering(context);

    std::vector<std::string> objects(ops.size());
    auto compile = [&](size_t index) -> mlir::LogicalResult {
      plan::KernelOp op = ops[index];
      const mlir::OwningOpRef<mlir::ModuleOp> module =
          op.getKind() == graph::FusionKind::kControl ? EmitControl(op, cpu_, code.kernels[index])
                                                      : EmitFusion(op, index, code.kernels[index]);
      auto object = CompileKernel(*module, op.getSymName().str(), DescriptionFor(op), options);
      if (failed(object)) return mlir::failure();
      objects[index] = std::move(*object);
      return mlir::success();
    };
    if (failed(CompileEach(ops, options, compile))) return mlir::failure();
    if (llvm::any_of(code.kernels, [](const Code::Kernel& each) { return each.phases.size() > 1; }))
      code.required_features.emplace_back(format::kPhasesFeature);

    mlir::FailureOr<Image> image = Link(objects, mlir::UnknownLoc::get(context));
    if (failed(image)) return mlir::failure();
    code.image = std::move(image->bytes);
    for (auto [op, kernel] : llvm::zip(ops, code.kernels)) {
      kernel.entry = image->entries.at(plan::KernelOp(op).getSymName());
    }
    return code;
  }

 private:
  // A core does two vector operations in a cycle, and gets 4 bytes from memory. Rows as long as
  // those of softmax are best left whole, but each column is a separate stream through memory.
  Costs costs() const {
    const double per_cycle = 2.0 * cpu_.LoopLanes(sizeof(float));
    return {.per_byte = per_cycle / 4,
            .per_launch = 1000 * per_cycle,
            .min_parallelism = static_cast<double>(cpu_.min_parallelism),
            .longest_row = 8192,
            .longest_column = 1024,
            .scans_sums_in_f64 = true,
            .scatters_count_terms = true,
            .merges_fusions = fusion_,
            // Such a kernel is not worth sharing between threads.
            .small_step = fusion_ ? cpu_.grain_cost : 0,
            .small_loops_have_products = true,
            .fuses = fusion_,
            .cache_bytes = cpu_.l3_bytes};
  }

  mlir::OwningOpRef<mlir::ModuleOp> EmitFusion(plan::KernelOp op, size_t index,
                                               Code::Kernel& described) const {
    Chooser reader = Chooser::Reading(op.getScheduleAttr());
    const Schedule schedule = ChooseSchedule(op, cpu_, reader);
    Kernel kernel(op, index, cpu_, schedule);
    std::visit([&](const auto& method) { Emit(kernel, method); }, schedule.method);
    described = kernel.launch();
    return kernel.builder().Finish();
  }

  mlir::Type TypeToMultiplyWithI8(mlir::MLIRContext* context, bool is_small) const {
    const bool takes_bytes =
        !cpu_.byte_dots.empty() || (is_small && cpu_.family == Description::Family::kX86);
    return ElementType(context, takes_bytes ? DType::kU8 : DType::kI16);
  }

  // The queries lie in the lanes, so a single one is better off with reductions.
  bool HasAttention(const AttentionSizes& sizes) const {
    return sizes.element.isF32() && sizes.queries.most() > 1 &&
           AttentionFitsStack(sizes.key_width, sizes.value_width, sizes.has_gradient, cpu_);
  }

  // With all the features that the kernel uses.
  Description DescriptionFor(plan::KernelOp op) const {
    Description cpu = cpu_;
    op.walk([&](mlir::Operation* inner) {
      const std::string feature = IsContraction(inner) ? FeatureFor(inner, cpu_) : "";
      if (!feature.empty() && !llvm::is_contained(cpu.features, feature))
        cpu.features.push_back(feature);
    });
    return cpu;
  }

  Description cpu_;
  bool rounds_, fusion_, winograd_;
  std::optional<uint32_t> schedule_seed_;
};

}  // namespace

std::unique_ptr<Target> CreateTarget(Description cpu, const TargetOptions& options) {
  return std::make_unique<CpuTarget>(std::move(cpu), options);
}

}  // namespace modelc::cpu
