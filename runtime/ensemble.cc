#include "runtime/ensemble.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "runtime/collectives/mpi_job.h"
#include "runtime/liveness.h"
#include "runtime/profiler.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

// Calls `visit(offset in the whole, offset in the shard, bytes)` for each run of a device's shard.
void ForEachRun(const format::Port& port, int device, auto visit) {
  const auto& [pieces, devices] = std::tie(port.sharding().pieces(), port.sharding().devices());
  int cut = pieces.size();
  while (cut > 0 && pieces[cut - 1] == 1) --cut;
  if (port.bytes() == 0) return;
  if (cut == 0) return void(visit(0, 0, port.bytes()));
  const int64_t shards = std::reduce(pieces.begin(), pieces.end(), int64_t{1}, std::multiplies());
  const int64_t number =
      (std::ranges::find(devices, device) - devices.begin()) / (devices.size() / shards);
  const int64_t runs = std::reduce(port.shape().begin(), port.shape().begin() + cut - 1, int64_t{1},
                                   std::multiplies());
  const int64_t bytes = port.bytes() / runs;
  for (int64_t run = 0; run < runs; ++run) {
    int64_t offset = 0, stride = bytes, inside = run, shard = number;
    for (int dim = cut - 1; dim >= 0; --dim) {
      const int64_t size = dim == cut - 1 ? 1 : port.shape(dim);
      offset += (shard % pieces[dim] * size + inside % size) * stride;
      stride *= size * pieces[dim];
      inside /= size;
      shard /= pieces[dim];
    }
    visit(offset, run * bytes, bytes);
  }
}

absl::Status CheckSizes(const google::protobuf::RepeatedPtrField<format::Port>& ports,
                        Buffers buffers, const std::vector<bool>& needed = {}) {
  auto fits = [&](const format::Port& port, const modelc_buffer& buffer) {
    return (!needed.empty() && !needed[&buffer - buffers.data()]) ||
           std::cmp_equal(buffer.bytes, WholeSpecOf(port).bytes());
  };
  return std::equal(ports.begin(), ports.end(), buffers.begin(), buffers.end(), fits)
             ? absl::OkStatus()
             : absl::InvalidArgumentError("the buffers are not those of the model's whole tensors");
}

bool DependsOnOtherDevices(const format::Manifest& manifest, const std::vector<bool>& needed) {
  for (int index = 0; index < manifest.steps_size(); ++index) {
    const format::Step& step = manifest.steps(index);
    if (needed[index] && (step.has_finish() || step.has_device_id())) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<Ensemble> Ensemble::Create(const std::shared_ptr<const Model>& model, size_t variant,
                                          int threads, bool for_time) {
  Ensemble ensemble;
  ensemble.model_ = model;
  ensemble.variant_ = variant;
  const int devices = DeviceCount(model->manifest());
  int first = 0, count = devices;
  if (const std::optional<MpiPlace> place = PlaceInMpiJob()) {
    if (place->ranks != devices) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the model is for ", devices, " devices, but mpirun started ", place->ranks, " ranks"));
    }
    RETURN_IF_ERROR(StartMpi());
    ensemble.ranks_.resize(devices);
    std::iota(ensemble.ranks_.begin(), ensemble.ranks_.end(), 0);
    first = place->rank;
    count = 1;
  }
  const format::Manifest manifest = model->artifact().ManifestOf(variant);
  const NeededValues needed = for_time ? ValuesNeededForTiming(manifest) : NeededValues();
  ensemble.needed_inputs_.assign(manifest.inputs_size(), true);
  for (int device = first; device < first + count; ++device) {
    ASSIGN_OR_RETURN(
        auto context,
        Context::Create(model, {.threads = threads > 0 ? threads : ThreadsForEach(count)}));
    RETURN_IF_ERROR(context->SelectVariant(variant));
    if (for_time && context->simulation() != nullptr) {
      context->ComputeOnly(needed.steps);
      ensemble.needed_inputs_ = needed.inputs;
      if (!DependsOnOtherDevices(manifest, needed.steps)) count = 1;
    }
    ASSIGN_OR_RETURN(PortMemory ports, PortMemory::Allocate(*model, variant));
    ensemble.members_.push_back({device, std::move(context), std::move(ports)});
  }
  return ensemble;
}

absl::Status Ensemble::WriteInputs(Buffers inputs) const {
  RETURN_IF_ERROR(CheckSizes(variant().inputs(), inputs, needed_inputs_));
  absl::Status status;
  for (const Member& member : members_) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!needed_inputs_[i]) continue;
      ForEachRun(variant().inputs(i), member.device,
                 [&](int64_t whole, int64_t shard, size_t bytes) {
                   status.Update(model_->device().Write(
                       static_cast<const char*>(inputs[i].data) + whole,
                       static_cast<DeviceAddress>(member.ports.inputs()[i].data) + shard, bytes));
                 });
    }
  }
  return status;
}

absl::StatusOr<std::vector<char>> Ensemble::ShardsOf(int output) const {
  const size_t bytes = variant().outputs(output).bytes();
  const int devices = DeviceCount(model_->manifest());
  std::vector<char> shards(bytes * (devices + is_under_mpi()));
  for (size_t i = 0; i < members_.size(); ++i) {
    RETURN_IF_ERROR(
        model_->device().Read(static_cast<DeviceAddress>(members_[i].ports.outputs()[output].data),
                              shards.data() + i * bytes, bytes));
  }
  if (!is_under_mpi()) return shards;
  format::Collective gather;
  gather.set_kind(format::Collective::ALL_GATHER);
  gather.mutable_devices()->Add(ranks_.begin(), ranks_.end());
  gather.set_group_size(devices);
  gather.add_sources()->set_bytes(bytes);
  RETURN_IF_ERROR(RunOnRank(ranks_, [&](Communicator& communicator) {
    Transfer transfer(gather, shards.data());
    Interrupt never;
    RETURN_IF_ERROR(communicator.Start(transfer, never));
    return communicator.Finish(transfer, never);
  }));
  shards.erase(shards.begin(), shards.begin() + bytes);
  return shards;
}

absl::Status Ensemble::ReadOutputs(Buffers outputs) const {
  RETURN_IF_ERROR(CheckSizes(variant().outputs(), outputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const format::Port& port = variant().outputs(i);
    if (!port.has_sharding() || port.bytes() == 0) {
      RETURN_IF_ERROR(
          model_->device().Read(static_cast<DeviceAddress>(members_[0].ports.outputs()[i].data),
                                outputs[i].data, port.bytes()));
      continue;
    }
    ASSIGN_OR_RETURN(const std::vector<char> shards, ShardsOf(i));
    for (int device = DeviceCount(model_->manifest()) - 1; device >= 0; --device) {
      ForEachRun(port, device, [&](int64_t whole, int64_t shard, size_t bytes) {
        std::memcpy(static_cast<char*>(outputs[i].data) + whole,
                    &shards[device * port.bytes() + shard], bytes);
      });
    }
  }
  return absl::OkStatus();
}

absl::Status Ensemble::Run(Profiler* profiler) {
  std::vector<Profiler> profilers;
  for (const Member& member : members_) {
    if (profiler) profilers.push_back(profiler->Sibling(member.context->simulation()));
  }
  auto run = [&](size_t index, Communicator* communicator) {
    const Member& member = members_[index];
    RETURN_IF_ERROR(member.context->Join(communicator));
    return member.context->RunOnDevice(member.ports.inputs(), member.ports.outputs(),
                                       profiler ? &profilers[index] : nullptr);
  };
  if (is_under_mpi()) {
    RETURN_IF_ERROR(RunOnRank(ranks_, [&](Communicator& own) { return run(0, &own); }));
  } else if (members_.size() == 1) {
    RETURN_IF_ERROR(run(0, nullptr));
  } else {
    RETURN_IF_ERROR(RunOnThreads(std::ssize(members_),
                                 [&](Communicator& own) { return run(own.device(), &own); }));
  }
  if (profiler == nullptr) return absl::OkStatus();
  profiler->BeginRun();
  profiler->Append(Slowest(profilers), 0, /*with_timeline=*/true);
  profiler->EndRun();
  return absl::OkStatus();
}

}  // namespace modelc
