#include "backends/cuda/device/emulated_work.h"

#include <algorithm>

#include "runtime/host_device.h"

namespace modelc::cuda::emulated {
namespace {

constexpr uint64_t kMaxThreads = 1024;
constexpr unsigned kMaxBlock[] = {1024, 1024, 64}, kMaxGrid[] = {0x7fffffff, 65535, 65535};

emulator::LaunchShape ShapeOf(const KernelNode& node, const Function& function) {
  emulator::LaunchShape shape{.shared_bytes = node.shared_bytes};
  uint64_t threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    shape.grid[axis] = node.grid[axis];
    threads *= shape.block[axis] = node.block[axis];
    Require(node.grid[axis] >= 1 && node.grid[axis] <= kMaxGrid[axis], Result::kInvalidValue,
            "the grid is empty or too large");
    Require(threads >= 1 && threads <= kMaxThreads && node.block[axis] <= kMaxBlock[axis],
            Result::kInvalidValue, "the block is empty or too large");
  }
  Require(node.shared_bytes <= function.max_dynamic_bytes, Result::kInvalidValue,
          "the function has not opted in to that much shared memory");
  return shape;
}

absl::Status RunKernel(FunctionHandle handle, const emulator::LaunchShape& shape,
                       std::vector<std::string> arguments) {
  std::shared_ptr<const emulator::Module> module;
  const emulator::Function* code = nullptr;
  Call(Needs::kNothing, [&](State& state) {
    code = state.functions.Get(handle).code;
    module = state.modules.Get(state.functions.Get(handle).module);
  });
  if (module == nullptr) return absl::InternalError("a kernel's module was unloaded before it ran");
  std::vector<void*> parameters;
  parameters.reserve(arguments.size());
  for (std::string& argument : arguments) parameters.push_back(argument.data());
  emulator::Counters* counters =
      recorder ? &recorder->launches.emplace_back(RecordedLaunch{code->name, shape}).counters
               : nullptr;
  const DefaultFloatEnvironment environment;
  return emulator::Launch(*code, shape, parameters.data(), TheState().memory, counters);
}

}  // namespace

// Copying a byte out tells whether it is allocated, and the copy itself checks what lies between.
void RequireAllocated(const State& state, DevicePointer address, size_t bytes) {
  Require(bytes > 0, Result::kInvalidValue, "the copy is empty");
  char byte = 0;
  RequireOk(state.memory.Read(address, &byte, 1), Result::kInvalidValue);
  RequireOk(state.memory.Read(address + bytes - 1, &byte, 1), Result::kInvalidValue);
}

Work CopyWork(State& state, DevicePointer to, DevicePointer from, size_t bytes) {
  RequireAllocated(state, to, bytes);
  RequireAllocated(state, from, bytes);
  Require(std::max(to, from) - std::min(to, from) >= bytes, Result::kInvalidValue,
          "the copy overlaps itself");
  return [=, &memory = state.memory] { return memory.Copy(to, from, bytes); };
}

Work CopyWork(State& state, const CopyNode& copy, ContextHandle context) {
  Require(context == pushed.top()->handle, Result::kInvalidContext,
          "the copy does not name the current context");
  for (const CopyNode::Side& side : {copy.source, copy.destination}) {
    Require(side.type == MemoryType::kDevice && side.reserved == nullptr &&
                (side.x | side.y | side.z | side.level) == 0 && copy.height == 1 && copy.depth == 1,
            Result::kInvalidValue, "only plain copies within the GPU's memory are emulated");
  }
  return CopyWork(state, copy.destination.device, copy.source.device, copy.width_bytes);
}

Work KernelWork(State& state, const KernelNode& node) {
  const Function& function = state.functions.Get(node.function);
  Require(node.extra == nullptr, Result::kInvalidValue, "packed parameters are not emulated");
  std::vector<std::string> arguments;
  for (const size_t size : function.code->parameter_sizes) {
    Require(node.parameters != nullptr && node.parameters[arguments.size()] != nullptr,
            Result::kInvalidValue, "the kernel has more parameters than it was given");
    const char* value = static_cast<const char*>(node.parameters[arguments.size()]);
    arguments.emplace_back(value, size);
  }
  return std::bind_front(RunKernel, node.function, ShapeOf(node, function), std::move(arguments));
}

}  // namespace modelc::cuda::emulated
