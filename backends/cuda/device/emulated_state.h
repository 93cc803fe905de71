// What the emulated driver keeps, and how each of its calls takes hold of that or refuses.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_EMULATED_STATE_H_
#define MODELC_BACKENDS_CUDA_DEVICE_EMULATED_STATE_H_

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "backends/cuda/device/emulated_driver.h"

namespace modelc::cuda::emulated {

// Thrown inside a call, which returns its result.
struct Refusal {
  Result result;
  std::string reason;
};

inline void Require(bool holds, Result result, const char* reason) {
  if (!holds) throw Refusal{result, reason};
}

inline void RequireOk(const absl::Status& status, Result result) {
  if (!status.ok()) throw Refusal{result, std::string(status.message())};
}

using Work = std::function<absl::Status()>;

// They share one memory and one default stream.
inline constexpr int kGpuCount = 2;

struct Context {
  ContextHandle handle;
  size_t references = 0;
};

struct Stream {
  const Context* owner = nullptr;  // Null for the default stream.
  std::mutex running;  // Held while its work is done, so that a second waiter waits too.
  std::vector<Work> pending;
};

struct Event {
  std::shared_ptr<Stream> stream;  // Where it was last recorded, if it was.
  bool was_queried = false;        // Since then.
};

struct Function {
  ModuleHandle module;
  const emulator::Function* code;
  size_t max_shared_bytes;  // Static and dynamic together.
  size_t max_dynamic_bytes;
};

struct Node {
  NodeHandle handle;
  bool is_kernel;
  Work work;
  bool is_ordered;  // After the node before it.
};

struct Executable {
  GraphHandle source;
  std::vector<Node> nodes;
};

// Handles are serial numbers, so a stale one never names a new object.
template <typename Handle>
Handle NewHandle() {
  static uintptr_t last = 0x100;
  return reinterpret_cast<Handle>(++last);  // NOLINT(performance-no-int-to-ptr)
}

template <typename Handle, typename Object>
struct Table {
  Handle Add(Object object) {
    return objects.emplace(NewHandle<Handle>(), std::move(object)).first->first;
  }
  Object& Get(Handle handle) {
    const auto found = objects.find(handle);
    Require(found != objects.end(), Result::kInvalidHandle, "the handle is not a live one");
    return found->second;
  }
  void Remove(Handle handle) {
    Get(handle);
    objects.erase(handle);
  }

  std::map<Handle, Object> objects;
};

struct State {
  std::mutex mutex;  // Guards all but `memory`.
  emulator::GlobalMemory memory;
  bool initialized = false;
  std::array<Context, kGpuCount> contexts = {
      {{NewHandle<ContextHandle>()}, {NewHandle<ContextHandle>()}}};
  Table<ModuleHandle, std::shared_ptr<const emulator::Module>> modules;
  Table<FunctionHandle, Function> functions;
  Table<StreamHandle, std::shared_ptr<Stream>> streams;
  std::shared_ptr<Stream> default_stream = std::make_shared<Stream>();
  Table<EventHandle, Event> events;
  Table<GraphHandle, std::vector<Node>> graphs;
  Table<ExecutableHandle, Executable> executables;
  EmulatedUse use;
};

// Never destroyed, since static objects may hold models.
inline State& TheState() {
  static State& state = *new State();
  return state;
}

// The contexts that a thread has pushed. It is no vector, so that pushing cannot run out of memory.
struct ContextStack {
  const Context* top() const { return depth > 0 ? contexts[depth - 1] : nullptr; }

  std::array<const Context*, 16> contexts = {};
  size_t depth = 0;
};

inline thread_local ContextStack pushed;
inline thread_local std::string last_reason;
inline thread_local LaunchRecorder* recorder = nullptr;

enum class Needs : uint8_t { kNothing, kInit, kContext };

// Like a C library, the driver lets no exception out.
Result Guarded(auto body) {
  try {
    body();
    return Result::kSuccess;
  } catch (Refusal& refusal) {
    last_reason.swap(refusal.reason);
    return refusal.result;
  } catch (const std::bad_alloc&) {
    last_reason = "out of memory";  // Too short to need the heap.
    return Result::kOutOfMemory;
  }
}

Result Call(Needs needs, auto body) {
  State& state = TheState();
  const std::lock_guard lock(state.mutex);
  return Guarded([&] {
    Require(needs == Needs::kNothing || state.initialized, Result::kNotInitialized,
            "cuInit has not been called");
    Require(needs != Needs::kContext || (pushed.top() != nullptr && pushed.top()->references > 0),
            Result::kInvalidContext, "no context is current");
    body(state);
  });
}

}  // namespace modelc::cuda::emulated

#endif  // MODELC_BACKENDS_CUDA_DEVICE_EMULATED_STATE_H_
