// What the executor needs from a back end.
//
// A Device is one artifact's code and weights, ready to run. It is immutable, and shared. Each
// context has its own Queue, which holds whatever changes during a run.

#ifndef MODELC_RUNTIME_DEVICE_H_
#define MODELC_RUNTIME_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "runtime/artifact/artifact.h"
#include "runtime/simulation.h"
#include "runtime/spelling.h"

namespace modelc {

// Addresses are the device's own, and only the device may follow them.
using DeviceAddress = char*;
using DeviceMemory = std::unique_ptr<char, std::function<void(DeviceAddress)>>;

// Every kernel receives the run's status word, which starts as this. A kernel whose assertion fails
// stores AssertionStatus of its index, unless the word is set already.
inline constexpr uint32_t kStatusOk = 0;
constexpr uint32_t AssertionStatus(uint32_t kernel) { return kernel + 1; }

struct DeviceOptions {
  bool emulate = false;         // Run a GPU's code on this CPU.
  bool uploads_weights = true;  // If not, each context must be told where they are.
  Spelling spelling = Spelling::kFlags;
  int ordinal = 0;  // Which of the target's devices. Only cuda has more than one.
};

struct DeviceTraits {
  const char* name = "";  // A GPU's, which lives as long as the device.
  // Then its addresses are not the host's, and it works in streams.
  bool has_own_memory = false;
  // Then its times say nothing of the hardware's.
  bool emulated = false;
  // What the buffers of ports need, if that is more than their elements do.
  size_t alignment = 1;
  int ordinal = 0;
};

class Interrupt;
class ThreadPool;

struct QueueOptions {
  int threads = 0;  // 0 means one for each available CPU.
  // If set, it serves in place of new threads. Queues that share it must not work at the same time.
  ThreadPool* pool = nullptr;
  // A queue may poll this in a long kernel, and leave the rest of it undone. A context sets it.
  Interrupt* interrupt = nullptr;
};

// Work that is in a stream. It may outlive its queue but not its device, and any threads may use
// it.
class SentWork {
 public:
  virtual ~SentWork() = default;

  virtual bool IsFinished() const = 0;
  // Waits for the work, and returns the status word that it left.
  virtual absl::StatusOr<uint32_t> Wait() const = 0;
};

struct KernelCall {
  struct Phase {
    int64_t work_items, grain;
  };

  // The value of one of an open kernel's sizes.
  int64_t size(size_t index) const {
    return reinterpret_cast<int64_t>(arguments[bytes.size() + index]);
  }

  uint32_t kernel;
  // Its inputs, its outputs and any scratch memory, and then an open kernel's sizes.
  std::span<const DeviceAddress> arguments;
  std::span<const uint64_t> bytes;  // Of each of the buffers.
  // Only an open kernel has these, since the manifest has those of the others.
  std::span<const Phase> phases;
  double flops = 0;
};

// Work is done in order, perhaps after the call that queued it returns. Queuing allocates nothing.
class Queue {
 public:
  virtual ~Queue() = default;

  // Later work goes to the caller's stream, or with nothing to the queue's own. None may be queued.
  virtual void UseStream(std::optional<void*> stream) {}
  // Later work runs on these threads, in place of the pool that the queue was created with.
  virtual void UsePool(ThreadPool& pool) {}

  // It fails only if an open kernel's sizes are too large for the device.
  virtual absl::Status Launch(const KernelCall& call) = 0;
  virtual void Copy(DeviceAddress source, DeviceAddress destination, size_t bytes) = 0;

  // Marks the end of a turn of a counted loop. A queue that works after its calls return may wait
  // here, so that a long loop neither fills it nor runs on far past an interrupt.
  virtual absl::Status EndTurn() { return absl::OkStatus(); }

  // Waits for all work, then returns the status word and resets it.
  virtual absl::StatusOr<uint32_t> Finish() = 0;
  // Like Finish, but it only puts the work in the stream. Later work follows it, in any stream.
  virtual absl::StatusOr<std::unique_ptr<SentWork>> Send() {
    return absl::InternalError("this device has no streams");
  }

  // Null on a real device.
  virtual Simulation* simulation() { return nullptr; }
};

class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceTraits traits() const { return {}; }

  // Where the artifact's weights section is.
  virtual DeviceAddress weights() const = 0;

  // Aligned to at least format::kBufferAlignment.
  virtual absl::StatusOr<DeviceMemory> Allocate(size_t bytes) const = 0;

  // Between the host's memory and the device's. No queued work may be using the latter.
  virtual absl::Status Read(DeviceAddress source, void* destination, size_t bytes) const = 0;
  virtual absl::Status Write(const void* source, DeviceAddress destination, size_t bytes) const = 0;

  // Waits for all that the process has queued on the device, also through other libraries. Memory
  // whose address has been handed out needs this before it is used again.
  virtual absl::Status Synchronize() const { return absl::OkStatus(); }

  virtual absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const QueueOptions& options) const = 0;
};

// Loads `artifact`, which must outlive the device, on the back end that it was compiled for.
// backends/devices.cc defines this, so that the runtime names no back end.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Artifact& artifact,
                                                   const DeviceOptions& options);

}  // namespace modelc

#endif  // MODELC_RUNTIME_DEVICE_H_
