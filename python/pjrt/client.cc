#include "python/pjrt/client.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "runtime/collectives/job.h"
#include "runtime/collectives/mpi_job.h"
#include "runtime/host_device.h"
#include "runtime/status_macros.h"

namespace modelc::pjrt {
namespace {

// Contexts are kept for the programs that ran last. A GPU's holds its graphs, and a simulator's
// holds a whole VMEM.
constexpr size_t kKeptContexts = 256, kKeptSimulators = 16;

abi::NamedValue TextAttribute(std::string_view name, const std::string& text) {
  return {.name = name, .kind = abi::NamedValue::kText, .items = text.data(), .count = text.size()};
}

}  // namespace

constexpr abi::MemoryMethods Memory::kMethods = {
    .attached =
        [](Memory* memory, const void* key) {
          const std::lock_guard lock(memory->mutex_);
          return memory->attached_[key].get();
        },
    .attach =
        [](Memory* memory, const void* key, void* object, void (*destroy)(void*)) {
          std::shared_ptr<void> owner(object, [destroy](void* owned) {
            if (destroy != nullptr && owned != nullptr) destroy(owned);
          });
          const std::lock_guard lock(memory->mutex_);
          memory->attached_[key].swap(owner);
        }};

Device::Device(Place place, std::shared_ptr<const Model> empty_model,
               std::optional<int64_t> memory_bytes)
    : place_(place), empty_model_(std::move(empty_model)), allocator_(hardware(), memory_bytes) {}

absl::StatusOr<std::unique_ptr<Device>> Device::Open(Place place, const Toolchain& toolchain) {
  const std::shared_ptr<const Model>& model = toolchain.empty_model();
  ASSIGN_OR_RETURN(const auto queue, model->device().CreateQueue({.threads = 1}));
  std::unique_ptr<Device> device(new Device(place, model, toolchain.memory_bytes()));
  const format::Manifest& manifest = model->manifest();
  const bool emulated = model->device().traits().emulated;
  device->is_simulated_ = queue->simulation() != nullptr;
  device->kind_ =
      absl::StrCat(manifest.target(), " ", manifest.arch(), emulated ? " (emulated)" : "",
                   device->is_simulated_ ? " (simulated)" : "");
  device->name_ = absl::StrFormat("ModelcDevice(id=%d, %s)", place.id, device->kind_);
  device->attributes_ = {TextAttribute("target", manifest.target()),
                         TextAttribute("arch", manifest.arch())};
  return device;
}

absl::StatusOr<Allocation> Device::ArenaOf(int64_t bytes) {
  if (Allocation shared = arena_.lock(); shared != nullptr && arena_bytes_ >= bytes) return shared;
  ASSIGN_OR_RETURN(Allocation arena, allocator_.Allocate(bytes, /*briefly=*/true));
  arena_ = arena;
  arena_bytes_ = bytes;
  return arena;
}

absl::StatusOr<Context*> Device::ContextOf(const Program& program) {
  const std::lock_guard lock(contexts_mutex_);
  const std::shared_ptr<const Model>& model = program.model;
  const auto kept =
      std::ranges::find(contexts_, model.get(), [](auto& pair) { return pair.first; });
  if (kept != contexts_.end()) {
    contexts_.splice(contexts_.begin(), contexts_, kept);
    return kept->second.get();
  }
  if (!threads_) {
    const DefaultFloatEnvironment inherited_by_workers;
    threads_.emplace(is_simulated_ || hardware().traits().has_own_memory ? 1 : place_.threads);
  }
  if (contexts_.size() >= (is_simulated_ ? kKeptSimulators : kKeptContexts)) contexts_.pop_back();
  ASSIGN_OR_RETURN(auto context, Context::CreateWithoutArena(model, {.pool = &*threads_}));
  return contexts_.emplace_front(model.get(), std::move(context)).second.get();
}

void Device::Forget(const Program& program) {
  const std::lock_guard lock(contexts_mutex_);
  contexts_.remove_if([&](auto& pair) { return pair.first == program.model.get(); });
}

Client::~Client() {
  for (const Device* device : devices_) device->last_run()->Wait().IgnoreError();
}

absl::StatusOr<std::unique_ptr<Client>> Client::Create() {
  auto client = std::make_unique<Client>();
  ASSIGN_OR_RETURN(client->toolchain_, Toolchain::FromEnvironment());
  client->version_ = client->toolchain_.version();
  const char* wanted = std::getenv("MODELC_DEVICES");
  const bool is_given = wanted != nullptr && *wanted != 0;
  const std::optional<MpiPlace> mpi = is_given ? std::nullopt : PlaceInMpiJob();
  int count = mpi ? mpi->ranks : 1;
  if (is_given && (!absl::SimpleAtoi(wanted, &count) || count < 1 || count > format::kMaxDevices)) {
    return absl::InvalidArgumentError(
        absl::StrCat("MODELC_DEVICES=", wanted, ": it must be from 1 to ", format::kMaxDevices));
  }
  if (mpi) RETURN_IF_ERROR(StartMpi());
  for (int id = 0; id < count; ++id) {
    const Device::Place place{id, mpi ? id : 0, !mpi || id == mpi->rank,
                              ThreadsForEach(mpi ? 1 : count)};
    ASSIGN_OR_RETURN(client->owned_.emplace_back(), Device::Open(place, client->toolchain_));
    client->devices_.push_back(client->owned_.back().get());
    if (!place.is_addressable) continue;
    client->addressable_.push_back(client->devices_.back());
    client->memories_.push_back(client->devices_.back()->memories()[0]);
  }
  return client;
}

}  // namespace modelc::pjrt
