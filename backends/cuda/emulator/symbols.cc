#include "backends/cuda/emulator/symbols.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>
#include <vector>

namespace modelc::cuda::emulator {
namespace {

constexpr uint64_t kMaxParameterBytes = 32764;
constexpr uint64_t kMaxLocalBytes = 512 << 10;
constexpr uint64_t kMaxStaticSharedBytes = 48 << 10;
// Left unwritten after each table, so that reading past its end is reported.
constexpr uint64_t kDataGap = 256;

uint64_t RoundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

uint64_t Place(const Variable& variable, uint64_t& end) {
  const uint64_t offset = RoundUp(end, variable.alignment);
  end = offset + variable.size;
  return offset;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Allocation>> LayOutData(const ModuleSyntax& module,
                                                       Symbols& symbols) {
  std::vector<std::pair<const Variable*, uint64_t>> placed;
  uint64_t end = 0;
  const auto place_all = [&](const std::vector<Variable>& variables) {
    for (const Variable& variable : variables) {
      if (variable.space != Space::kGlobal && variable.space != Space::kConstant) continue;
      if (!placed.empty()) end += kDataGap;
      placed.emplace_back(&variable, Place(variable, end));
    }
  };
  place_all(module.variables);
  for (const KernelSyntax& kernel : module.kernels) place_all(kernel.variables);
  std::shared_ptr<Allocation> data =
      end < kWindowSize ? Allocation::Create(kModuleData, end) : nullptr;
  if (!data) return absl::ResourceExhaustedError("there is no memory for the module's variables");
  for (const auto& [variable, offset] : placed) {
    if (!symbols.emplace(variable->name, Symbol{variable->space, kModuleData + offset}).second) {
      return absl::UnimplementedError("two variables are called " + std::string(variable->name));
    }
    std::ranges::copy(variable->initial_bytes, data->data() + offset);
    data->MarkRange(offset, variable->size, true);
  }
  return data;
}

absl::Status LayOutKernel(const ModuleSyntax& module, const KernelSyntax& kernel, Symbols& symbols,
                          Program& program) {
  uint64_t parameter_end = 0, local_end = 0, shared_end = 0;
  for (const Variable& parameter : kernel.parameters) {
    program.parameter_offsets.push_back(Place(parameter, parameter_end));
    symbols[parameter.name] = {Space::kParameter, program.parameter_offsets.back()};
  }
  std::unordered_set<std::string_view> used;
  for (const Statement& statement : kernel.statements) {
    for (const Operand& operand : statement.operands) {
      if (operand.terms[0].kind == Term::kName) used.insert(operand.terms[0].name);
    }
  }
  std::vector<std::string_view> dynamic;
  uint64_t dynamic_alignment = kCellSize;
  for (const std::vector<Variable>* variables : {&module.variables, &kernel.variables}) {
    for (const Variable& variable : *variables) {
      if (!used.contains(variable.name)) continue;
      if (variable.is_extern) {
        dynamic.push_back(variable.name);
        dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
      } else if (variable.space == Space::kShared) {
        symbols[variable.name] = {Space::kShared, kSharedBase + Place(variable, shared_end)};
      } else if (variable.space == Space::kLocal) {
        symbols[variable.name] = {Space::kLocal, Place(variable, local_end)};
      }
    }
  }
  if (parameter_end > kMaxParameterBytes)
    return absl::InvalidArgumentError("its parameters exceed 32764 bytes");
  if (local_end > kMaxLocalBytes)
    return absl::InvalidArgumentError("its local memory exceeds 512 KiB");
  if (shared_end > kMaxStaticSharedBytes)
    return absl::InvalidArgumentError("its static shared memory exceeds 48 KiB");
  program.parameter_bytes = parameter_end;
  program.local_bytes = local_end;
  program.static_shared_bytes = shared_end;
  program.dynamic_shared_offset = RoundUp(shared_end, dynamic_alignment);
  for (const std::string_view name : dynamic)
    symbols[name] = {Space::kShared, kSharedBase + program.dynamic_shared_offset};
  return absl::OkStatus();
}

uint64_t WindowOf(Space space) {
  if (space == Space::kParameter) return kParameterWindow;
  return space == Space::kShared ? kSharedWindow : space == Space::kLocal ? kLocalWindow : 0;
}

}  // namespace modelc::cuda::emulator
