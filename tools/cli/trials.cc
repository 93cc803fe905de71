#include "tools/cli/trials.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "absl/strings/str_format.h"
#include "api/printable.h"
#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "compiler/indexing/attention.h"
#include "runtime/profiler.h"
#include "runtime/status_macros.h"
#include "tools/cli/comparison.h"

namespace modelc::cli {
namespace {

using api::Purpose;
using api::Runner;

// Floats are ±1/8 to ±8/8. Sums of their products are then exact in any order, so a comparison or a
// rounding after such a sum cannot tell two schedules apart. Integers are 0 or 1, which are valid
// as indices and as masks. A large tensor repeats its start, whose length is a prime.
HostTensor MadeUp(const TensorSpec& spec, uint64_t seed) {
  constexpr size_t kPeriod = 65'521;
  std::mt19937_64 random(seed);
  const HostTensor tensor = HostTensor::Zeros(spec);
  VisitDType(spec.dtype, [&]<typename T>(T) {
    const std::span<T> elements = tensor.elements<T>();
    for (T& element : elements.first(std::min(kPeriod, elements.size()))) {
      const auto bit = static_cast<double>(random() % 2), size = (random() % 8 + 1) / 8.0;
      element = static_cast<T>(IsFloat(spec.dtype) ? (2 * bit - 1) * size : bit);
    }
    for (size_t start = kPeriod; start < elements.size(); start += kPeriod)
      std::copy_n(elements.begin(), std::min(kPeriod, elements.size() - start), &elements[start]);
  });
  return tensor;
}

// Attention relies on its range of visible keys, so an argument that holds an end of that range is
// not made up. Every key is visible.
std::optional<HostTensor> WholeRange(plan::KernelOp kernel, mlir::Value argument) {
  if (!graph::IsAttention(kernel.getRoot())) return std::nullopt;
  const Attention attention(kernel.getRoot());
  for (auto [number, visible] : llvm::enumerate(attention.visible)) {
    mlir::Value source = visible;
    while (source.getDefiningOp() && IsMove(source.getDefiningOp()))
      source = source.getDefiningOp()->getOperand(0);
    if (source != argument) continue;
    const HostTensor ends = HostTensor::Zeros(SpecOf(argument.getType()));
    std::ranges::fill(ends.elements<int32_t>(), number == 0 ? 0 : attention.key_count.fixed());
    return ends;
  }
  return std::nullopt;
}

// The shortest run, which is the one that was disturbed least.
absl::StatusOr<double> ShortestRun(Runner& runner) {
  constexpr int kLeastRuns = 3;
  constexpr double kLeastSeconds = 0.02;
  using Clock = std::chrono::steady_clock;
  double shortest = INFINITY, total = 0;
  for (int runs = 0; runs < kLeastRuns || total < kLeastSeconds; ++runs) {
    const Clock::time_point start = Clock::now();
    RETURN_IF_ERROR(runner.Run());
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    shortest = std::min(shortest, seconds);
    total += seconds;
  }
  return shortest;
}

}  // namespace

double WorkOf(plan::KernelOp kernel) {
  // About what a GPU does in the time of one byte, and moves in the time of one launch.
  constexpr double kFlopsPerByte = 200, kLaunchBytes = 4e6;
  double work = kLaunchBytes;
  kernel.walk([&](mlir::Operation* op) { work += FlopsOf(op) / kFlopsPerByte; });
  for (mlir::Value argument : kernel.getBlock().getArguments())
    work += graph::StorageBytes(graph::TypeOf(argument));
  for (mlir::Value result : kernel.getYielded()) work += graph::StorageBytes(graph::TypeOf(result));
  return work;
}

Trials::Trials(plan::KernelOp kernel, Loader& loader) : kernel_(kernel), loader_(loader) {
  for (mlir::Value argument : kernel.getBlock().getArguments()) {
    const mlir::RankedTensorType type = graph::TypeOf(argument);
    const std::optional<HostTensor> range = WholeRange(kernel, argument);
    const HostTensor values = range ? *range : MadeUp(SpecOf(type), inputs_.size());
    // Only tiles have padding, which has to be zeros. In any other layout, the order is immaterial.
    inputs_.push_back(graph::LayoutOf(type).tiled_dims.empty() ? values : Pack(values, type));
  }
}

absl::StatusOr<Runner> Trials::Open(const LoneKernel& compiled, int64_t launches, Purpose purpose) {
  ASSIGN_OR_RETURN(Artifact artifact, compiled.ToArtifact(launches));
  ASSIGN_OR_RETURN(Runner runner, loader_.OpenRunner(std::move(artifact), purpose));
  RETURN_IF_ERROR(runner.SetInputs(inputs_));
  return runner;
}

// A run has enough launches that its own start and end count for little.
absl::StatusOr<std::optional<double>> Trials::Time(const LoneKernel& compiled,
                                                   const DeviceTraits& device) {
  constexpr double kMostLaunches = 50;
  const double work_of_a_run = device.has_own_memory ? 4e9 : 4e7;  // About a millisecond's.
  const int64_t launches =
      device.emulated ? 2 : std::clamp(work_of_a_run / WorkOf(kernel_), 1.0, kMostLaunches);
  ASSIGN_OR_RETURN(Runner runner, Open(compiled, launches, Purpose::kTime));
  RETURN_IF_ERROR(runner.Run());
  if (device.emulated) return std::nullopt;
  ASSIGN_OR_RETURN(const double seconds, ShortestRun(runner));
  return seconds / launches;
}

absl::StatusOr<Trial> Trials::Run(mlir::DictionaryAttr schedule) {
  ASSIGN_OR_RETURN(const LoneKernel compiled,
                   LoneKernel::Compile(kernel_, schedule, loader_.target()));
  ASSIGN_OR_RETURN(Runner runner, Open(compiled, 1, Purpose::kValues));
  Simulation* const simulation = runner.instance().simulation();
  Profiler profiler = Profiler::TotalsOnly(runner.manifest(), simulation);
  RETURN_IF_ERROR(runner.Run(simulation ? &profiler : nullptr));

  Trial trial{.kernel = runner.manifest().kernels(0)};
  const DeviceTraits device = runner.instance().device();
  if (simulation) {
    trial.device = "a simulated " + api::Printable(profiler.chip()->name);
    trial.seconds = profiler.Total().ticks / profiler.ticks_per_second();
  } else {
    trial.device = device.emulated ? "the emulator"
                   : device.has_own_memory
                       ? api::Printable(device.name)
                       : absl::StrCat(runner.options().ThreadCount(), " CPU threads");
    ASSIGN_OR_RETURN(trial.seconds, Time(compiled, device));
  }
  for (auto [output, result] : llvm::zip_equal(runner.outputs(), kernel_.getYielded())) {
    const mlir::RankedTensorType type = graph::TypeOf(result);
    trial.results.push_back(graph::LayoutOf(type).tiled_dims.empty() ? output
                                                                     : Unpack(output, type));
  }
  return trial;
}

std::optional<std::string> Trials::Mismatch(const Trial& got, const Trial& wanted) const {
  const double tolerance = ToleranceOf(kernel_, loader_.target());
  for (auto [index, own, expected] : llvm::enumerate(got.results, wanted.results)) {
    if (own.bytes() == expected.bytes()) continue;
    if (const auto mismatch = Compare(own, expected, tolerance).mismatch)
      return absl::StrFormat("result %d is not the default schedule's: %s", index, *mismatch);
  }
  return std::nullopt;
}

}  // namespace modelc::cli
