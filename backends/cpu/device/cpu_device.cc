#include "backends/cpu/device/cpu_device.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "backends/cpu/device/elf_image.h"
#include "backends/cpu/host_features.h"
#include "runtime/cpus.h"
#include "runtime/host_device.h"
#include "runtime/interrupt.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"
#include "runtime/thread_pool.h"

namespace modelc::cpu {
namespace {

constexpr int kMaxThreads = 1024;

// Work items of a kernel that may run in any order.
struct Phase {
  int64_t first, work_items, grain;
  int64_t slice;  // How many items a thread computes before it polls the interrupt.
};

struct Kernel {
  KernelFunction function;
  std::vector<Phase> phases;
};

// A slice takes some tens of milliseconds, unless one item takes longer. Most phases are one slice.
constexpr double kMostGrains = 16384, kMostFlops = 2e9;
// The manifest has no cost for an open phase, so the bytes of its buffers stand in for that.
constexpr double kMostBytes = 16e6;

// `slices` is how many the phase needs at least.
Phase Sliced(int64_t first, int64_t work_items, int64_t grain, double slices) {
  const double grains =
      std::min(static_cast<double>(work_items) / grain / std::max(1.0, slices), kMostGrains);
  return {first, work_items, grain, std::max<int64_t>(std::ceil(grains), 1) * grain};
}

std::vector<Phase> PhasesOf(const format::Kernel& kernel) {
  if (kernel.phases().empty())
    return {Sliced(0, kernel.work_items(), kernel.grain(), kernel.flops() / kMostFlops)};
  std::vector<Phase> phases;
  int64_t first = 0;
  for (const format::Phase& phase : kernel.phases()) {
    phases.push_back(Sliced(first, phase.work_items(), phase.grain(), phase.cost() / kMostGrains));
    first += phase.work_items();
  }
  return phases;
}

class CpuQueue : public Queue {
 public:
  CpuQueue(std::span<const Kernel> kernels, int threads, const QueueOptions& options)
      : kernels_(kernels),
        interrupt_(options.interrupt),
        pool_(options.pool != nullptr ? options.pool : &own_pool_.emplace(threads)) {}

  void UsePool(ThreadPool& pool) override { pool_ = &pool; }

  absl::Status Launch(const KernelCall& call) override {
    const DefaultFloatEnvironment environment;
    if (call.phases.empty()) {
      for (const Phase& phase : kernels_[call.kernel].phases) Run(call, phase);
      return absl::OkStatus();
    }
    double slices = call.flops / kMostFlops;
    for (const uint64_t bytes : call.bytes) slices += bytes / kMostBytes;
    int64_t first = 0;
    for (const auto [work_items, grain] : call.phases) {
      if (work_items > 0) Run(call, Sliced(first, work_items, grain, slices));
      first += work_items;
    }
    return absl::OkStatus();
  }

  void Copy(DeviceAddress source, DeviceAddress destination, size_t bytes) override {
    constexpr int64_t kGrain = 1 << 17;
    const DefaultFloatEnvironment inherited_by_workers;  // After a fork, they may start here.
    pool_->ParallelFor(bytes, kGrain, [&](int64_t begin, int64_t end) {
      std::memcpy(destination + begin, source + begin, end - begin);
    });
  }

  absl::StatusOr<uint32_t> Finish() override { return std::exchange(status_, kStatusOk); }

 private:
  void Run(const KernelCall& call, const Phase& phase) {
    // A phase must not start from what an interrupted one has left.
    if (phase.first > 0 && interrupt_ && interrupt_->ShouldStop()) return;
    const KernelFunction function = kernels_[call.kernel].function;
    pool_->ParallelFor(phase.work_items, phase.grain, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += phase.slice) {
        if (phase.slice < phase.work_items && interrupt_ && interrupt_->ShouldStop()) return;
        function(call.arguments.data(), phase.first + begin,
                 phase.first + std::min(begin + phase.slice, end), &status_);
      }
    });
  }

  std::span<const Kernel> kernels_;
  Interrupt* interrupt_;
  uint32_t status_ = kStatusOk;
  std::optional<ThreadPool> own_pool_;
  ThreadPool* pool_;
};

class CpuDevice : public HostDevice {
 public:
  CpuDevice(const Artifact& artifact, Mapping image, std::vector<Kernel> kernels)
      : HostDevice(artifact, Mapping::Allocate),
        image_(std::move(image)),
        kernels_(std::move(kernels)) {}

  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const QueueOptions& options) const override {
    if (options.threads < 0 || options.threads > kMaxThreads) {
      return absl::InvalidArgumentError(
          Format("threads must be from 0 to %d, not %d", kMaxThreads, options.threads));
    }
    const int threads = options.threads > 0 || options.pool ? options.threads : AvailableCpus();
    const DefaultFloatEnvironment inherited_by_workers;
    try {
      return std::make_unique<CpuQueue>(kernels_, threads, options);
    } catch (const std::system_error& error) {
      return absl::ResourceExhaustedError(
          Format("cannot start %d threads: %s", threads, error.what()));
    }
  }

 private:
  Mapping image_;
  std::vector<Kernel> kernels_;
};

absl::Status CheckFeatures(const format::Manifest& manifest, Spelling spelling) {
  std::vector<std::string> missing;
  for (const std::string& feature : manifest.required_features()) {
    if (feature != format::kPhasesFeature && !HostHas(feature)) missing.push_back(feature);
  }
  if (missing.empty()) return absl::OkStatus();
  const std::string advice =
      "compile the model again with " + Spell(spelling, Option::kArch, std::string(kHostBaseline));
  if (!manifest.arch().starts_with(kHostFamily)) {
    return absl::UnimplementedError(
        Format("the code is for %s, but this CPU is %s: run it on such a machine, or %s",
               manifest.arch(), kHostFamily, advice));
  }
  const bool lacks_baseline = std::ranges::count(missing, "avx2") > 0;
  return absl::UnimplementedError(Format("the code is for %s, but this CPU lacks %s: %s",
                                         manifest.arch(), absl::StrJoin(missing, ", "),
                                         lacks_baseline ? "modelc needs a CPU with AVX2" : advice));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact,
                                                   const DeviceOptions& options) {
  RETURN_IF_ERROR(CheckFeatures(artifact.manifest(), options.spelling));
  ASSIGN_OR_RETURN(Mapping image, LoadElfImage(artifact.code()));
  std::vector<Kernel> kernels;
  for (const format::Kernel& kernel : artifact.manifest().kernels()) {
    if (kernel.entry() >= image.bytes().size()) {
      return absl::DataLossError("the artifact names a kernel outside its code");
    }
    kernels.push_back(
        {reinterpret_cast<KernelFunction>(image.data() + kernel.entry()), PhasesOf(kernel)});
  }
  return std::make_unique<CpuDevice>(artifact, std::move(image), std::move(kernels));
}

}  // namespace modelc::cpu
