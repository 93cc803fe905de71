#include "python/pjrt/client.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "python/pjrt/recording.h"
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

Device::Device(int id, std::shared_ptr<const Model> empty_model,
               std::optional<int64_t> memory_bytes)
    : id_(id), empty_model_(std::move(empty_model)), allocator_(hardware(), memory_bytes) {}

absl::StatusOr<std::unique_ptr<Device>> Device::Open(int id, const Toolchain& toolchain) {
  const std::shared_ptr<const Model>& model = toolchain.empty_model();
  ASSIGN_OR_RETURN(const auto queue, model->device().CreateQueue({.threads = 1}));
  std::unique_ptr<Device> device(new Device(id, model, toolchain.memory_bytes()));
  const format::Manifest& manifest = model->manifest();
  const bool emulated = model->device().traits().emulated;
  device->is_simulated_ = queue->simulation() != nullptr;
  device->kind_ =
      absl::StrCat(manifest.target(), " ", manifest.arch(), emulated ? " (emulated)" : "",
                   device->is_simulated_ ? " (simulated)" : "");
  device->name_ = absl::StrFormat("ModelcDevice(id=%d, %s)", id, device->kind_);
  device->attributes_ = {TextAttribute("target", manifest.target()),
                         TextAttribute("arch", manifest.arch())};
  return device;
}

absl::StatusOr<Context*> Device::ContextOf(const std::shared_ptr<const Model>& model) {
  const auto kept =
      std::ranges::find(contexts_, model.get(), [](auto& pair) { return pair.first; });
  if (kept != contexts_.end()) {
    contexts_.splice(contexts_.begin(), contexts_, kept);
    return kept->second.get();
  }
  if (!threads_) {
    const DefaultFloatEnvironment inherited_by_workers;
    threads_.emplace(is_simulated_ || hardware().traits().has_own_memory ? 1 : AvailableCpus());
  }
  if (contexts_.size() >= (is_simulated_ ? kKeptSimulators : kKeptContexts)) contexts_.pop_back();
  ASSIGN_OR_RETURN(auto context, Context::CreateWithoutArena(model, {.pool = &*threads_}));
  return contexts_.emplace_front(model.get(), std::move(context)).second.get();
}

absl::Status Device::Run(const Program& program, DeviceAddress arena, Buffers inputs,
                         Buffers outputs, bool& reached_donated) {
  const std::lock_guard lock(running_);
  ASSIGN_OR_RETURN(Context* const context, ContextOf(program.model));
  auto run = [&](Profiler* profiler) {
    const absl::Status status = context->RunIn(arena, inputs, outputs, profiler);
    reached_donated = context->reached_donated();
    return status;
  };
  return is_simulated_ ? Recording::Observe(program, *context->simulation(), run) : run(nullptr);
}

void Device::Forget(const Program& program) {
  const std::lock_guard lock(running_);
  contexts_.remove_if([&](auto& pair) { return pair.first == program.model.get(); });
}

absl::StatusOr<std::unique_ptr<Client>> Client::Create() {
  auto client = std::make_unique<Client>();
  ASSIGN_OR_RETURN(client->toolchain_, Toolchain::FromEnvironment());
  client->version_ = client->toolchain_.version();
  ASSIGN_OR_RETURN(client->owned_.emplace_back(), Device::Open(0, client->toolchain_));
  for (const std::unique_ptr<Device>& device : client->owned_) {
    client->devices_.push_back(device.get());
    client->memories_.push_back(device->memories()[0]);
  }
  return client;
}

}  // namespace modelc::pjrt
