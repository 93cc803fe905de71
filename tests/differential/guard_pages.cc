#include "tests/differential/guard_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <optional>

#include "absl/strings/str_format.h"
#include "backends/cpu/abi.h"
#include "backends/cpu/device/elf_image.h"
#include "runtime/context.h"
#include "runtime/host_device.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

enum class Edge { kEnd, kStart };

// Accessible memory between two guards, which are wide enough to catch a stray row as well.
class Cell {
 public:
  absl::StatusOr<char*> Place(size_t bytes, Edge edge) {
    if (memory_.data() == nullptr || bytes > room_) {
      room_ = format::AlignUp(bytes, kLargestPage);
      ASSIGN_OR_RETURN(memory_, Mapping::Reserve(room_ + 2 * kGuardBytes));
      if (mprotect(memory_.data(), kGuardBytes, PROT_NONE) != 0 ||
          mprotect(memory_.data() + kGuardBytes + room_, kGuardBytes, PROT_NONE) != 0) {
        return absl::InternalError("cannot make a guard page");
      }
    }
    return memory_.data() + kGuardBytes + (edge == Edge::kEnd ? room_ - bytes : 0);
  }

  bool Holds(const char* address) const {
    return address >= memory_.data() && address < memory_.data() + memory_.bytes().size();
  }

 private:
  static constexpr size_t kLargestPage = 64 << 10, kGuardBytes = 16 * kLargestPage;

  Mapping memory_;
  size_t room_ = 0;
};

// The address at which `call` faults, if it does. It must have nothing to destroy.
std::optional<const char*> FaultOf(auto call) {
  static sigjmp_buf escape;
  static const char* volatile address;
  struct sigaction handler = {}, former = {};
  handler.sa_flags = SA_SIGINFO | SA_NODEFER;
  handler.sa_sigaction = [](int, siginfo_t* fault, void*) {
    address = static_cast<const char*>(fault->si_addr);
    siglongjmp(escape, 1);
  };
  sigaction(SIGSEGV, &handler, &former);
  if (sigsetjmp(escape, /*savemask=*/0) != 0) {
    sigaction(SIGSEGV, &former, nullptr);
    return address;
  }
  call();
  sigaction(SIGSEGV, &former, nullptr);
  return std::nullopt;
}

// What an earlier run left in the arena and the outputs. Floats read it as NaN.
constexpr char kLeftOver = '\xff';

constexpr modelc_allocator kUsedMemory = {
    .allocate = [](void*, size_t bytes, size_t alignment) -> void* {
      void* data = std::aligned_alloc(alignment, format::AlignUp(bytes, alignment));
      return data != nullptr ? std::memset(data, kLeftOver, bytes) : nullptr;
    },
    .release = [](void*, void* data, size_t) { std::free(data); }};

// Takes each launch between guards.
class GuardedQueue : public Queue {
 public:
  GuardedQueue(const format::Manifest& manifest, const Mapping& image, Edge edge)
      : manifest_(manifest), image_(image), edge_(edge) {}

  absl::Status Launch(const KernelCall& call) override {
    const format::Kernel& kernel = manifest_.kernels(call.kernel);
    return About("kernel " + kernel.name(), Launch(kernel, call));
  }
  void Copy(DeviceAddress source, DeviceAddress destination, size_t bytes) override {
    std::copy_n(source, bytes, destination);
  }
  absl::StatusOr<uint32_t> Finish() override { return std::exchange(status_, kStatusOk); }

 private:
  // Operands that overlap, and where they have been moved to.
  struct Group {
    std::span<char> home;
    char* moved = nullptr;
    int first_operand = 0;
    bool is_written = false;
  };

  absl::Status Launch(const format::Kernel& kernel, const KernelCall& call) {
    std::vector<std::span<char>> operands;
    for (const uint64_t bytes : call.bytes)
      operands.emplace_back(call.arguments[operands.size()], bytes);
    std::vector<int> by_address(operands.size()), group_of(operands.size());
    std::iota(by_address.begin(), by_address.end(), 0);
    std::ranges::sort(by_address, {}, [&](int i) {
      return std::tuple(operands[i].empty(), operands[i].data(), i);
    });
    std::vector<Group> groups;
    for (const int i : by_address) {
      if (groups.empty() || operands[i].empty() ||
          operands[i].data() >= std::to_address(groups.back().home.end())) {
        groups.push_back({.home = operands[i], .first_operand = i});
      }
      Group& group = groups.back();
      group.home = {group.home.begin(), std::max(group.home.end(), operands[i].end())};
      group.is_written |= i >= kernel.input_types_size();
      group_of[i] = static_cast<int>(groups.size()) - 1;
    }

    cells_.resize(std::max(cells_.size(), groups.size()));
    for (size_t i = 0; i < groups.size(); ++i) {
      ASSIGN_OR_RETURN(groups[i].moved, cells_[i].Place(groups[i].home.size(), edge_));
      std::ranges::copy(groups[i].home, groups[i].moved);
    }
    std::vector<char*> arguments(call.arguments.begin(), call.arguments.end());
    for (size_t i = 0; i < operands.size(); ++i) {
      const Group& group = groups[group_of[i]];
      arguments[i] = group.moved + (operands[i].data() - group.home.data());
    }

    const auto function = reinterpret_cast<cpu::KernelFunction>(image_.data() + kernel.entry());
    const std::optional<const char*> fault = FaultOf([&] {
      if (call.phases.empty() && kernel.work_items() > 0)
        function(arguments.data(), 0, kernel.work_items(), &status_);
      int64_t first = 0;
      for (const KernelCall::Phase& phase : call.phases) {
        if (phase.work_items > 0)
          function(arguments.data(), first, first + phase.work_items, &status_);
        first += phase.work_items;
      }
    });
    if (fault) return Explain(*fault, groups);

    for (const Group& group : groups) {
      const std::span moved(group.moved, group.home.size());
      if (!group.is_written && !std::ranges::equal(moved, group.home))
        return absl::InternalError(absl::StrCat("it writes to its input ", group.first_operand));
      if (group.is_written) std::ranges::copy(moved, group.home.begin());
    }
    return absl::OkStatus();
  }

  absl::Status Explain(const char* fault, std::span<const Group> groups) const {
    for (size_t i = 0; i < groups.size(); ++i) {
      if (!cells_[i].Holds(fault)) continue;
      return absl::OutOfRangeError(absl::StrFormat("it touches byte %d of operand %d, which has %d",
                                                   fault - groups[i].moved, groups[i].first_operand,
                                                   groups[i].home.size()));
    }
    return absl::OutOfRangeError("it faults, far from its operands or for want of alignment");
  }

  const format::Manifest& manifest_;
  const Mapping& image_;
  Edge edge_;
  std::vector<Cell> cells_;
  uint32_t status_ = kStatusOk;
};

absl::StatusOr<std::vector<std::string>> GuardedOutputs(const Artifact& artifact,
                                                        const Mapping& image, Edge edge,
                                                        std::vector<std::string> inputs,
                                                        InputShapes shapes) {
  ASSIGN_OR_RETURN(const auto model, Model::Load(artifact, {}, {.allocator = kUsedMemory}));
  ASSIGN_OR_RETURN(const auto context, Context::Create(model, {.threads = 1}));
  context->UseQueue(std::make_unique<GuardedQueue>(model->manifest(), image, edge));
  if (!shapes.empty()) RETURN_IF_ERROR(context->SetInputShapes(shapes));
  std::vector<modelc_buffer> given(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) given[i] = {inputs[i].data(), inputs[i].size()};
  const std::vector<modelc_buffer> held(model->manifest().outputs_size(), kHeld);
  RETURN_IF_ERROR(context->Run(given, held));
  std::vector<std::string> outputs;
  for (size_t i = 0; i < held.size(); ++i) {
    ASSIGN_OR_RETURN(const Context::Output output, context->GetOutput(i));
    outputs.emplace_back(
        std::string_view(static_cast<char*>(output.buffer.data), output.buffer.bytes));
  }
  return outputs;
}

}  // namespace

absl::Status RunBetweenGuardPages(const Artifact& artifact,
                                  std::span<const std::string_view> inputs,
                                  std::span<const std::string_view> outputs, InputShapes shapes) {
  const DefaultFloatEnvironment environment;
  ASSIGN_OR_RETURN(const Mapping image, cpu::LoadElfImage(artifact.code()));
  for (const Edge edge : {Edge::kEnd, Edge::kStart}) {
    ASSIGN_OR_RETURN(const auto guarded,
                     GuardedOutputs(artifact, image, edge, {inputs.begin(), inputs.end()}, shapes));
    if (!std::ranges::equal(guarded, outputs))
      return absl::InternalError("the outputs depend on where the buffers are, or what they held");
  }
  return absl::OkStatus();
}

}  // namespace modelc
