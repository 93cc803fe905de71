// The plugin's view of the machine: a client has devices, and each device has one memory.

#ifndef MODELC_PYTHON_PJRT_CLIENT_H_
#define MODELC_PYTHON_PJRT_CLIENT_H_

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "python/pjrt/abi.h"
#include "python/pjrt/allocator.h"
#include "python/pjrt/toolchain.h"
#include "runtime/context.h"
#include "runtime/thread_pool.h"

namespace modelc::pjrt {

class Memory {
 public:
  static constexpr std::string_view kKind = "device";

  explicit Memory(Device* device) : device_(device) {}

  Device& device() const { return *device_; }
  std::span<Device* const> devices() const { return {&device_, 1}; }

 private:
  static const abi::MemoryMethods kMethods;

  [[maybe_unused]] const abi::MemoryMethods* methods_ = &kMethods;  // Callers look for it here.
  Device* device_;
  std::mutex mutex_;
  std::map<const void*, std::shared_ptr<void>> attached_;
};

// It does one run at a time, in the order of submission. All programs share its threads and its
// memory, so one that is not running costs only its code and constants.
class Device {
 public:
  struct Place {
    int id = 0, process = 0;
    bool is_addressable = true;  // Otherwise it is another rank's, and only describes itself.
    int threads = 1;
  };

  static absl::StatusOr<std::unique_ptr<Device>> Open(Place place, const Toolchain& toolchain);

  int id() const { return place_.id; }
  int process() const { return place_.process; }
  bool is_addressable() const { return place_.is_addressable; }
  const std::string& kind() const { return kind_; }  // "tpu v6e (simulated)"
  const std::string& name() const { return name_; }
  // For Python's device.target and device.arch.
  std::span<const abi::NamedValue> attributes() const { return attributes_; }
  std::span<Memory* const> memories() const { return memories_; }
  Allocator& allocator() { return allocator_; }
  // For transfers.
  const modelc::Device& hardware() const { return empty_model_->device(); }

  // These four are for whoever has the backlog's turn.
  Dispatcher& dispatcher() { return dispatcher_; }
  const std::shared_ptr<HostEvent>& last_run() const { return last_run_; }
  void set_last_run(std::shared_ptr<HostEvent> run) { last_run_ = std::move(run); }
  // Unfinished runs share one where they can, since only one of them uses it at a time.
  absl::StatusOr<Allocation> ArenaOf(int64_t bytes);

  // For the run that the device is doing, and until that ends.
  absl::StatusOr<Context*> ContextOf(const Program& program);
  // Lets go of what it keeps for the program's next run.
  void Forget(const Program& program);

 private:
  Device(Place place, std::shared_ptr<const Model> empty_model,
         std::optional<int64_t> memory_bytes);

  Place place_;
  std::shared_ptr<const Model> empty_model_;
  std::string kind_, name_;
  std::vector<abi::NamedValue> attributes_;
  Memory memory_{this};
  Memory* memories_[1] = {&memory_};
  Allocator allocator_;
  bool is_simulated_ = false;

  std::shared_ptr<HostEvent> last_run_ = HostEvent::Finished(absl::OkStatus());
  std::weak_ptr<char> arena_;
  int64_t arena_bytes_ = 0;

  std::mutex contexts_mutex_;
  std::optional<ThreadPool> threads_;  // Not before the first run: JAX opens devices it never uses.
  // The most recently used first.
  std::list<std::pair<const Model*, std::unique_ptr<Context>>> contexts_;
  Dispatcher dispatcher_;
};

class Client {
 public:
  static constexpr std::string_view kPlatform = "modelc";

  // With MODELC_DEVICES devices in this process. Otherwise one, or under mpirun one for each rank.
  static absl::StatusOr<std::unique_ptr<Client>> Create();

  // Waits for the runs of all its devices, since a run may use several.
  ~Client();

  const Toolchain& toolchain() const { return toolchain_; }
  const std::string& version() const { return version_; }
  // A device's id is its position.
  std::span<Device* const> devices() const { return devices_; }
  std::span<Device* const> addressable_devices() const { return addressable_; }
  std::span<Memory* const> memories() const { return memories_; }
  int process() const { return addressable_[0]->process(); }

 private:
  Toolchain toolchain_;
  std::string version_;
  std::vector<std::unique_ptr<Device>> owned_;
  std::vector<Device*> devices_, addressable_;
  std::vector<Memory*> memories_;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_CLIENT_H_
