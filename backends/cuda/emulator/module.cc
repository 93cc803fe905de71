#include "backends/cuda/emulator/module.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/emulator/decoder.h"
#include "backends/cuda/emulator/instructions.h"
#include "backends/cuda/emulator/parser.h"
#include "backends/cuda/emulator/symbols.h"
#include "runtime/status_macros.h"

namespace modelc::cuda::emulator {
namespace {

// A multiprocessor's registers are handed to whole warps, in steps of 8 a thread.
uint32_t RegisterLimitOf(const KernelSyntax& kernel) {
  constexpr uint64_t kRegisters = 1 << 16, kMostOfAThread = 256;
  if (kernel.max_registers != 0) return (kernel.max_registers + 7) / 8 * 8;
  const auto& extents = kernel.required_threads ? kernel.required_threads : kernel.max_threads;
  if (!extents || kernel.resident_blocks == 0) return 0;
  const uint64_t warps =
      (uint64_t{(*extents)[0]} * (*extents)[1] * (*extents)[2] + kLanes - 1) / kLanes;
  const uint64_t threads = std::max<uint64_t>(warps, 1) * kLanes * kernel.resident_blocks;
  return std::min(kRegisters / threads / 8 * 8, kMostOfAThread);
}

absl::StatusOr<Function> DecodeKernel(const ModuleSyntax& module, const KernelSyntax& kernel,
                                      Symbols symbols, std::shared_ptr<Allocation> data) {
  auto program = std::make_shared<Program>();
  program->module_data = std::move(data);
  program->max_threads = kernel.max_threads;
  program->required_threads = kernel.required_threads;
  program->register_limit = RegisterLimitOf(kernel);
  RETURN_IF_ERROR(LayOutKernel(module, kernel, symbols, *program));
  RETURN_IF_ERROR(Decoder(kernel, symbols, *program).Decode(AllDefinitions()));
  Function function{std::string(kernel.name), {}, program->static_shared_bytes, program};
  for (const Variable& parameter : kernel.parameters)
    function.parameter_sizes.push_back(parameter.size);
  return function;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> Module::Parse(std::string_view ptx) {
  ASSIGN_OR_RETURN(const ModuleSyntax syntax, ParseSyntax(ptx));
  Symbols symbols;
  ASSIGN_OR_RETURN(const std::shared_ptr<Allocation> data, LayOutData(syntax, symbols));
  auto module = std::make_unique<Module>();
  module->target_ = syntax.target;
  module->version_ = syntax.version;
  for (const KernelSyntax& kernel : syntax.kernels) {
    const std::string subject = "kernel " + std::string(kernel.name);
    if (module->Find(kernel.name)) return absl::InvalidArgumentError(subject + " is defined twice");
    ASSIGN_OR_RETURN(Function function,
                     About(subject, DecodeKernel(syntax, kernel, symbols, data)));
    module->functions_.push_back(std::move(function));
  }
  return module;
}

const Function* Module::Find(std::string_view name) const {
  for (const Function& function : functions_) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

}  // namespace modelc::cuda::emulator
