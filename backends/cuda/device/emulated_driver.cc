#include "backends/cuda/device/emulated_driver.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "absl/strings/numbers.h"
#include "backends/cuda/device/emulated_tensor_map.h"
#include "backends/cuda/device/emulated_work.h"
#include "runtime/text.h"

namespace modelc::cuda {
namespace emulated {
namespace {

// The limits are those of an H100, or of an A100 for a module that targets sm_80.
constexpr int kVersion = 13000;
constexpr size_t kSharedBytesWithoutOptIn = size_t{48} * 1024;
constexpr size_t kMaxSharedBytesSm80 = size_t{163} * 1024, kMaxSharedBytes = size_t{227} * 1024;

Result InContext(auto body) { return Call(Needs::kContext, body); }

Result OnDevice(int device, auto body) {
  return Call(Needs::kInit, [&](State& state) {
    Require(device >= 0 && device < kGpuCount, Result::kInvalidDevice, "there is no such GPU");
    body(state);
  });
}

void RequireNoFlags(uint64_t flags) {
  Require(flags == 0, Result::kInvalidValue, "the flags must be 0");
}

const std::shared_ptr<Stream>& StreamOf(State& state, StreamHandle stream) {
  if (stream == nullptr) return state.default_stream;
  const std::shared_ptr<Stream>& found = state.streams.Get(stream);
  Require(found->owner == pushed.top(), Result::kInvalidContext, "the stream is another GPU's");
  return found;
}

void Enqueue(State& state, StreamHandle stream, Work work) {
  StreamOf(state, stream)->pending.push_back(std::move(work));
}

Result Drain(Stream& stream) {
  const std::lock_guard running(stream.running);
  std::vector<Work> pending;
  Call(Needs::kNothing, [&](State&) { pending.swap(stream.pending); });
  return Guarded([&] {
    for (const Work& work : pending) RequireOk(work(), Result::kLaunchFailed);
  });
}

// Nodes of a real graph run at once unless an edge orders them, which the emulator would hide.
constexpr char kOrderRule[] = "a node must depend on just the one that was added before it";

NodeHandle AddNode(State& state, GraphHandle graph, const NodeHandle* before, size_t count,
                   bool is_kernel, Work work) {
  std::vector<Node>& nodes = state.graphs.Get(graph);
  Require(count == 0 || (count == 1 && !nodes.empty() && before[0] == nodes.back().handle),
          Result::kInvalidValue, kOrderRule);
  nodes.push_back(
      {NewHandle<NodeHandle>(), is_kernel, std::move(work), count == 1 || nodes.empty()});
  return nodes.back().handle;
}

void UpdateNode(State& state, ExecutableHandle handle, NodeHandle node, bool is_kernel, Work work) {
  Executable& executable = state.executables.Get(handle);
  Require(state.graphs.objects.contains(executable.source), Result::kInvalidValue,
          "the node's graph was destroyed");
  const auto found = std::ranges::find(executable.nodes, node, &Node::handle);
  Require(found != executable.nodes.end() && found->is_kernel == is_kernel, Result::kInvalidValue,
          "the graph has no such node");
  found->work = std::move(work);
  ++state.use.node_updates;
}

absl::Status CheckParameterBytes(const emulator::Module& module) {
  double version = 0;
  const size_t most = absl::SimpleAtod(module.version(), &version) && version > 8.05 ? 32764 : 4096;
  for (const emulator::Function& function : module.functions()) {
    size_t bytes = 0;
    for (const size_t size : function.parameter_sizes) bytes += size;
    if (bytes <= most) continue;
    return absl::InvalidArgumentError(Format("%s has %d bytes of parameters, but PTX %s allows %d",
                                             function.name, bytes, module.version(), most));
  }
  return absl::OkStatus();
}

// The driver's functions.

Result DriverGetVersion(int* version) {
  *version = kVersion;
  return Result::kSuccess;
}

Result GetErrorName(Result result, const char** name) {
  static constexpr std::pair<Result, const char*> kNames[] = {
      {Result::kInvalidValue, "CUDA_ERROR_INVALID_VALUE"},
      {Result::kOutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY"},
      {Result::kNotInitialized, "CUDA_ERROR_NOT_INITIALIZED"},
      {Result::kInvalidDevice, "CUDA_ERROR_INVALID_DEVICE"},
      {Result::kInvalidContext, "CUDA_ERROR_INVALID_CONTEXT"},
      {Result::kInvalidPtx, "CUDA_ERROR_INVALID_PTX"},
      {Result::kInvalidHandle, "CUDA_ERROR_INVALID_HANDLE"},
      {Result::kNotFound, "CUDA_ERROR_NOT_FOUND"},
      {Result::kLaunchFailed, "CUDA_ERROR_LAUNCH_FAILED"}};
  *name = nullptr;
  for (const auto& [known, text] : kNames) {
    if (known == result) *name = text;
  }
  return *name ? Result::kSuccess : Result::kInvalidValue;
}

Result Init(unsigned flags) {
  return Call(Needs::kNothing, [&](State& state) {
    RequireNoFlags(flags);
    state.initialized = true;
  });
}

Result DeviceGet(int* device, int ordinal) {
  return OnDevice(ordinal, [&](State&) { *device = ordinal; });
}

Result DeviceGetCount(int* count) {
  return Call(Needs::kInit, [&](State&) { *count = kGpuCount; });
}

Result DeviceGetName(char* name, int size, int device) {
  return OnDevice(device, [&](State&) { std::snprintf(name, size, "emulated GPU"); });
}

Result DeviceGetAttribute(int* value, DeviceAttribute attribute, int device) {
  return OnDevice(device, [&](State&) {
    switch (attribute) {
      case DeviceAttribute::kCapabilityMajor:
        return *value = 9;
      case DeviceAttribute::kCapabilityMinor:
        return *value = 0;
      case DeviceAttribute::kMaxSharedBytesOptIn:
        return *value = kMaxSharedBytes;
    }
    throw Refusal{Result::kInvalidValue, "that attribute is not emulated"};
  });
}

Result DevicePrimaryCtxRetain(ContextHandle* context, int device) {
  return OnDevice(device, [&](State& state) {
    ++state.contexts[device].references;
    *context = state.contexts[device].handle;
  });
}

// What is left in the context stays, so that tests see the leak.
Result DevicePrimaryCtxRelease(int device) {
  return OnDevice(device, [&](State& state) {
    Require(state.contexts[device].references > 0, Result::kInvalidContext, "it was not retained");
    --state.contexts[device].references;
  });
}

Result CtxPushCurrent(ContextHandle context) {
  return Call(Needs::kInit, [&](State& state) {
    const auto found = std::ranges::find(state.contexts, context, &Context::handle);
    Require(found != state.contexts.end() && found->references > 0, Result::kInvalidContext,
            "the context is not a live one");
    Require(pushed.depth < pushed.contexts.size(), Result::kInvalidValue,
            "too many contexts are pushed");
    pushed.contexts[pushed.depth++] = &*found;
  });
}

Result CtxPopCurrent(ContextHandle* context) {
  return InContext([&](State&) {
    if (context != nullptr) *context = pushed.top()->handle;
    --pushed.depth;
  });
}

Result CtxSynchronize() {
  std::vector<std::shared_ptr<Stream>> streams;
  Result result = InContext([&](State& state) {
    streams.push_back(state.default_stream);
    for (const auto& [handle, stream] : state.streams.objects) streams.push_back(stream);
  });
  for (const std::shared_ptr<Stream>& stream : streams) {
    if (result == Result::kSuccess) result = Drain(*stream);
  }
  return result;
}

Result MemGetInfo(size_t* free, size_t* total) {
  return InContext([&](State& state) {
    *total = state.memory.capacity();
    *free = *total - state.memory.live_bytes();
  });
}

Result MemAlloc(DevicePointer* pointer, size_t bytes) {
  return InContext([&](State& state) {
    Require(bytes > 0, Result::kInvalidValue, "the allocation is empty");
    const absl::StatusOr<uint64_t> address = state.memory.Allocate(bytes);
    RequireOk(address.status(), Result::kOutOfMemory);
    *pointer = *address;
    ++state.use.allocations;
  });
}

Result MemFree(DevicePointer pointer) {
  return InContext(
      [&](State& state) { RequireOk(state.memory.Free(pointer), Result::kInvalidValue); });
}

Result MemcpyHtoDAsync(DevicePointer to, const void* from, size_t bytes, StreamHandle stream) {
  return InContext([&](State& state) {
    RequireAllocated(state, to, bytes);
    Enqueue(state, stream, [=, &memory = state.memory] { return memory.Write(to, from, bytes); });
    state.use.uploaded_bytes += bytes;
  });
}

Result MemcpyDtoHAsync(void* to, DevicePointer from, size_t bytes, StreamHandle stream) {
  return InContext([&](State& state) {
    RequireAllocated(state, from, bytes);
    Enqueue(state, stream, [=, &memory = state.memory] { return memory.Read(from, to, bytes); });
  });
}

Result MemcpyDtoDAsync(DevicePointer to, DevicePointer from, size_t bytes, StreamHandle stream) {
  return InContext([&](State& state) { Enqueue(state, stream, CopyWork(state, to, from, bytes)); });
}

Result StreamCreate(StreamHandle* stream, unsigned flags) {
  return InContext([&](State& state) {
    Require(flags == kStreamNonBlocking, Result::kInvalidValue,
            "only streams that do not wait for the default one are emulated");
    *stream = state.streams.Add(std::make_shared<Stream>());
    state.streams.Get(*stream)->owner = pushed.top();
  });
}

Result StreamSynchronize(StreamHandle handle) {
  std::shared_ptr<Stream> stream;
  const Result found = InContext([&](State& state) { stream = StreamOf(state, handle); });
  return found == Result::kSuccess ? Drain(*stream) : found;
}

Result StreamDestroy(StreamHandle stream) {
  return InContext([&](State& state) {
    Require(state.streams.Get(stream)->pending.empty(), Result::kInvalidValue,
            "the stream has work that nothing waited for");
    state.streams.Remove(stream);
  });
}

Result EventSynchronize(EventHandle event) {
  std::shared_ptr<Stream> stream;
  const Result found = InContext([&](State& state) { stream = state.events.Get(event).stream; });
  return found == Result::kSuccess && stream != nullptr ? Drain(*stream) : found;
}

// The work of another stream is done now, which is one way to have it come first.
Result StreamWaitEvent(StreamHandle stream, EventHandle event, unsigned flags) {
  bool is_in_order = false;
  const Result found = InContext([&](State& state) {
    RequireNoFlags(flags);
    is_in_order = state.events.Get(event).stream == StreamOf(state, stream);
  });
  return found != Result::kSuccess || is_in_order ? found : EventSynchronize(event);
}

Result EventCreate(EventHandle* event, unsigned flags) {
  return InContext([&](State& state) {
    Require(flags == kEventDisableTiming, Result::kInvalidValue, "events have no times here");
    *event = state.events.Add({});
  });
}

Result EventRecord(EventHandle event, StreamHandle stream) {
  return InContext([&](State& state) { state.events.Get(event) = {StreamOf(state, stream)}; });
}

// The first query finds that work is still pending, and the next one does it, so that polling ends.
Result EventQuery(EventHandle handle) {
  bool is_late = false;
  const Result found = InContext([&](State& state) {
    Event& event = state.events.Get(handle);
    const bool is_first = !std::exchange(event.was_queried, true);
    is_late = is_first && event.stream != nullptr && !event.stream->pending.empty();
  });
  if (found != Result::kSuccess) return found;
  return is_late ? Result::kNotReady : EventSynchronize(handle);
}

Result EventDestroy(EventHandle event) {
  return InContext([&](State& state) { state.events.Remove(event); });
}

Result ModuleLoadDataEx(ModuleHandle* module, const void* image, unsigned count, JitOption* options,
                        void** values) {
  char* log = nullptr;
  size_t log_bytes = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == JitOption::kErrorLog) log = static_cast<char*>(values[i]);
    if (options[i] == JitOption::kErrorLogBytes) log_bytes = reinterpret_cast<size_t>(values[i]);
  }
  std::shared_ptr<const emulator::Module> loaded;
  absl::Status status;
  const Result read = Guarded([&] {  // Not under the lock, so that modules load at once.
    auto parsed = emulator::Module::Parse(static_cast<const char*>(image));
    status = parsed.ok() ? CheckParameterBytes(**parsed) : parsed.status();
    if (status.ok()) loaded = *std::move(parsed);
    if (log != nullptr) absl::SNPrintF(log, log_bytes, "%s", status.message());
  });
  if (read != Result::kSuccess) return read;
  return InContext([&](State& state) {
    if (absl::IsResourceExhausted(status)) RequireOk(status, Result::kOutOfMemory);
    Require(status.ok(), Result::kInvalidPtx, "the emulator refuses the PTX");
    *module = state.modules.Add(std::move(loaded));
  });
}

Result ModuleGetFunction(FunctionHandle* handle, ModuleHandle module, const char* name) {
  return InContext([&](State& state) {
    const emulator::Module& loaded = *state.modules.Get(module);
    const emulator::Function* code = loaded.Find(name);
    Require(code != nullptr, Result::kNotFound, "the module has no such kernel");
    for (const auto& [known, function] : state.functions.objects) {
      if (function.code == code) return void(*handle = known);
    }
    Require(code->static_shared_bytes <= kSharedBytesWithoutOptIn, Result::kInvalidPtx,
            "the kernel has over 48 KiB of static shared memory");
    *handle = state.functions.Add(
        {module, code, loaded.target() == "sm_80" ? kMaxSharedBytesSm80 : kMaxSharedBytes,
         kSharedBytesWithoutOptIn - code->static_shared_bytes});
  });
}

Result ModuleUnload(ModuleHandle module) {
  return InContext([&](State& state) {
    state.modules.Remove(module);
    std::erase_if(state.functions.objects,
                  [&](const auto& entry) { return entry.second.module == module; });
  });
}

Result FuncSetAttribute(FunctionHandle handle, FunctionAttribute attribute, int value) {
  return InContext([&](State& state) {
    Function& function = state.functions.Get(handle);
    Require(attribute == FunctionAttribute::kMaxDynamicSharedBytes, Result::kInvalidValue,
            "that attribute is not emulated");
    Require(value >= 0 && value + function.code->static_shared_bytes <= function.max_shared_bytes,
            Result::kInvalidValue, "the module's target has less shared memory than that");
    function.max_dynamic_bytes = value;
  });
}

Result LaunchKernel(FunctionHandle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                    StreamHandle stream, void** parameters, void** extra) {
  const KernelNode node{
      function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters,
      extra};
  return InContext([&](State& state) {
    Enqueue(state, stream, KernelWork(state, node));
    ++state.use.lone_launches;
  });
}

Result GraphCreate(GraphHandle* graph, unsigned flags) {
  return InContext([&](State& state) {
    RequireNoFlags(flags);
    *graph = state.graphs.Add({});
  });
}

Result GraphAddKernelNode(NodeHandle* node, GraphHandle graph, const NodeHandle* before,
                          size_t count, const KernelNode* kernel) {
  return InContext([&](State& state) {
    *node = AddNode(state, graph, before, count, true, KernelWork(state, *kernel));
  });
}

Result GraphAddMemcpyNode(NodeHandle* node, GraphHandle graph, const NodeHandle* before,
                          size_t count, const CopyNode* copy, ContextHandle context) {
  return InContext([&](State& state) {
    *node = AddNode(state, graph, before, count, false, CopyWork(state, *copy, context));
  });
}

Result GraphAddDependencies(GraphHandle graph, const NodeHandle* from, const NodeHandle* to,
                            const EarlyStartEdge*, size_t count) {
  return InContext([&](State& state) {
    std::vector<Node>& nodes = state.graphs.Get(graph);
    Require(count == 1 && nodes.size() >= 2 && *from == nodes.rbegin()[1].handle &&
                *to == nodes.back().handle && !nodes.back().is_ordered,
            Result::kInvalidValue, kOrderRule);
    Require(nodes.rbegin()[1].is_kernel && nodes.back().is_kernel, Result::kInvalidValue,
            "only a kernel can start early, and only after a kernel");
    nodes.back().is_ordered = true;
    ++state.use.early_starts;
  });
}

Result GraphDestroy(GraphHandle graph) {
  return InContext([&](State& state) { state.graphs.Remove(graph); });
}

Result GraphInstantiate(ExecutableHandle* executable, GraphHandle graph, unsigned long long flags) {
  return InContext([&](State& state) {
    RequireNoFlags(flags);
    Require(std::ranges::all_of(state.graphs.Get(graph), &Node::is_ordered), Result::kInvalidValue,
            kOrderRule);
    *executable = state.executables.Add({graph, state.graphs.Get(graph)});
    ++state.use.instantiations;
  });
}

Result GraphExecKernelNodeSetParams(ExecutableHandle executable, NodeHandle node,
                                    const KernelNode* kernel) {
  return InContext(
      [&](State& state) { UpdateNode(state, executable, node, true, KernelWork(state, *kernel)); });
}

Result GraphExecMemcpyNodeSetParams(ExecutableHandle executable, NodeHandle node,
                                    const CopyNode* copy, ContextHandle context) {
  return InContext([&](State& state) {
    UpdateNode(state, executable, node, false, CopyWork(state, *copy, context));
  });
}

Result GraphLaunch(ExecutableHandle executable, StreamHandle stream) {
  return InContext([&](State& state) {
    for (const Node& node : state.executables.Get(executable).nodes) {
      Enqueue(state, stream, node.work);
    }
    ++state.use.graph_launches;
  });
}

Result GraphExecDestroy(ExecutableHandle executable) {
  return InContext([&](State& state) { state.executables.Remove(executable); });
}

}  // namespace
}  // namespace emulated

Driver EmulatedDriver() {
#define MODELC_CUDA_FILL(name, symbol, ...) .name = emulated::name,
  return {
      MODELC_CUDA_FUNCTIONS(MODELC_CUDA_FILL).GraphAddDependencies = emulated::GraphAddDependencies,
      .explain = [] { return emulated::last_reason; }};
#undef MODELC_CUDA_FILL
}

LaunchRecorder::LaunchRecorder() : outer_(std::exchange(emulated::recorder, this)) {}

LaunchRecorder::~LaunchRecorder() { emulated::recorder = outer_; }

EmulatedUse UseOfEmulatedDriver() {
  emulated::State& state = emulated::TheState();
  const std::lock_guard lock(state.mutex);
  EmulatedUse use = state.use;
  use.live_bytes = state.memory.live_bytes();
  use.live_handles = state.events.objects.size() + state.modules.objects.size() +
                     state.functions.objects.size() + state.streams.objects.size() +
                     state.graphs.objects.size() + state.executables.objects.size();
  for (const emulated::Context& context : state.contexts) use.live_handles += context.references;
  return use;
}

}  // namespace modelc::cuda
