#include "backends/tpu/device/tpu_device.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/tpu/device/core.h"
#include "backends/tpu/device/torus.h"
#include "runtime/artifact/parsed.h"
#include "runtime/artifact/variants.h"
#include "runtime/host_device.h"
#include "runtime/status_macros.h"

namespace modelc::tpu {
namespace {

// What a device and its queues share.
struct Loaded {
  const format::Manifest& manifest;
  Parsed<Program> program;
  std::vector<DecodedRoutine> kernels;
  SimulatedChip chip;
};

class TpuQueue : public Queue, Simulation {
 public:
  static absl::StatusOr<std::unique_ptr<Queue>> Create(const Loaded& loaded, Interrupt* interrupt) {
    auto queue = std::make_unique<TpuQueue>(loaded, interrupt);
    ASSIGN_OR_RETURN(queue->core_, Core::Create(queue->chip_, loaded.kernels, queue->recorder_));
    return queue;
  }

  TpuQueue(const Loaded& loaded, Interrupt* interrupt)
      : loaded_(loaded),
        interrupt_(interrupt),
        chip_(loaded.program->chip()),
        torus_(chip_, DeviceCount(loaded.manifest)),
        recorder_(chip_),
        steps_(loaded.kernels.size() + 1) {
    for (Step& step : steps_) step.activity.busy.resize(loaded.chip.units.size());
  }

  absl::Status Launch(const KernelCall& call) override {
    Simulate(call.kernel, call.arguments);
    return absl::OkStatus();
  }

  // Cores share no data during a kernel, so they are simulated one after another.
  void Simulate(uint32_t index, std::span<const DeviceAddress> buffers) {
    const DecodedRoutine& kernel = loaded_.kernels[index];
    const format::Kernel& described = loaded_.manifest.kernels(index);
    last_ = &steps_[index];
    if (!error_.ok() || (last_->repeats && !computes_values_)) return;
    const DefaultFloatEnvironment environment;
    recorder_.Start(last_->activity);
    double cycles = 0;
    for (int core = 0; core < kernel.cores; ++core) {
      const absl::StatusOr<Core::Outcome> outcome =
          core_->Run({&kernel, buffers, core, computes_values_, interrupt_});
      if (!outcome.ok())
        return void(error_ = About("kernel " + described.name(), outcome.status()));
      cycles = std::max(cycles, outcome->cycles);
      if (outcome->assertion_failed && status_ == kStatusOk) status_ = AssertionStatus(index);
    }
    recorder_.Finish(cycles);
    last_->activity.useful_products = kernel.routine->useful_products();
    last_->activity.vmem_bytes = kernel.vmem_bytes;
    last_->repeats = described.steering_inputs().empty();
  }

  // The DMA engines of all cores each read and write their share.
  void Copy(DeviceAddress source, DeviceAddress destination, size_t bytes) override {
    if (computes_values_) std::copy_n(source, bytes, destination);
    last_ = &steps_.back();
    const double begin = DmaLatency(chip_),
                 busy = 2.0 * bytes / chip_.cores() / DmaBytesPerCycle(chip_);
    recorder_.Start(last_->activity);
    for (int core = 0; core < chip_.cores(); ++core) {
      recorder_.SwitchTo(core);
      recorder_.Occupy(kDmaUnit, begin, begin + busy, busy);
    }
    recorder_.Finish(begin + busy);
    last_->activity.hbm_bytes = last_->activity.useful_hbm_bytes = 2 * bytes;
  }

  absl::StatusOr<uint32_t> Finish() override {
    const uint32_t status = std::exchange(status_, kStatusOk);
    RETURN_IF_ERROR(std::exchange(error_, absl::OkStatus()));
    return status;
  }

  Simulation* simulation() override { return this; }
  const SimulatedChip& chip() const override { return loaded_.chip; }
  void set_computes_values(bool computes) override { computes_values_ = computes; }
  const Activity& last_step() const override { return last_->activity; }
  int64_t CyclesOf(const format::Collective& collective) override {
    return torus_.CyclesOf(collective);
  }

  void set_records_spans(bool records) override {
    if (records == recorder_.records_spans()) return;
    recorder_.set_records_spans(records);
    for (Step& step : steps_) step.repeats = false;
  }

 private:
  // The latest launch of a kernel.
  struct Step {
    Activity activity;
    bool repeats = false;  // Whether every launch of it takes the same course.
  };

  const Loaded& loaded_;
  Interrupt* interrupt_;
  const Chip& chip_;
  Torus torus_;
  Recorder recorder_;
  std::unique_ptr<Core> core_;
  std::vector<Step> steps_;  // The last is for copies.
  Step* last_ = &steps_.back();
  bool computes_values_ = true;
  uint32_t status_ = kStatusOk;
  absl::Status error_;
};

class TpuDevice : public HostDevice {
 public:
  explicit TpuDevice(const Artifact& artifact)
      : HostDevice(artifact, Mapping::Reserve), loaded_{artifact.manifest()} {}

  absl::Status Load(std::string_view code) {
    const format::Manifest& manifest = loaded_.manifest;
    const Program& program = *loaded_.program;
    if (!loaded_.program.Parse(code) || program.routines_size() != manifest.kernels_size() ||
        !CheckChip(program.chip()).ok() || !manifest.expressions().empty()) {
      return absl::DataLossError("the artifact's code is not a TPU program");
    }
    if (DeviceCount(manifest) > 1 && program.chip().links() == 0) {
      return absl::InvalidArgumentError(
          "the model is for several chips, but its chip file has no links: give `links` and "
          "`link_gb_per_s`");
    }
    loaded_.chip = Describe(program.chip());
    for (const format::Kernel& described : manifest.kernels()) {
      ASSIGN_OR_RETURN(DecodedRoutine kernel,
                       About("kernel " + described.name(),
                             Decode(program.routines(loaded_.kernels.size()), program.chip())));
      for (uint32_t input : described.steering_inputs()) {
        if (input < kernel.steering_buffers.size()) kernel.steering_buffers[input] = true;
      }
      loaded_.kernels.push_back(std::move(kernel));
    }
    bool sizes_agree = true;
    ForEachStep(manifest, [&](const format::Step& step) {
      if (!step.has_launch()) return;
      sizes_agree &= std::ranges::equal(step.launch().buffers(),
                                        program.routines(step.launch().kernel()).buffer_bytes(), {},
                                        &format::Buffer::bytes);
    });
    if (sizes_agree) return absl::OkStatus();
    return absl::DataLossError(
        "the artifact launches a kernel on buffers of other sizes than its own");
  }

  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const QueueOptions& options) const override {
    return TpuQueue::Create(loaded_, options.interrupt);
  }

 private:
  Loaded loaded_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact) {
  auto device = std::make_unique<TpuDevice>(artifact);
  RETURN_IF_ERROR(device->Load(artifact.code()));
  return device;
}

}  // namespace modelc::tpu
