#include "backends/cuda/emulator/product_registers.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "backends/cuda/emulator/machine.h"

namespace modelc::cuda::emulator {
namespace {

constexpr char kInFlight[] = "race with a wgmma that uses the register and has not been waited for";
constexpr char kUnfenced[] =
    "missing wgmma.fence: there must be one after the last other access to its registers";
constexpr int kRegistersOfA = 4;

bool IsProduct(const Annotation& annotation) { return annotation.role >= Annotation::kProduct; }

// These give what is wrong, or null.
const char* StartProduct(GroupState& group, const Annotation& product) {
  const uint32_t sums = product.watched_results.size();
  for (const uint32_t number : product.watched_results) {
    ProductRegister& sum = group.registers[number];
    // Products of one shape may follow each other on the same sums.
    if (sum.group > group.completed && sum.sums != sums) return kInFlight;
    if (std::max(sum.written_at, sum.read_at) >= group.fences) return kUnfenced;
    sum.group = group.committed + 1;
    sum.sums = sums;
  }
  for (const uint32_t number : product.watched_sources) {
    ProductRegister& a = group.registers[number];
    if (a.group > group.completed && a.sums != 0) return kInFlight;
    if (a.written_at >= group.fences) return kUnfenced;
    a.group = group.committed + 1;
    a.sums = 0;
  }
  return nullptr;
}

const char* Touch(GroupState& group, const Annotation& annotation) {
  for (const uint32_t number : annotation.watched_sources) {
    ProductRegister& source = group.registers[number];
    if (source.group > group.completed && source.sums != 0) return kInFlight;
    source.read_at = group.fences;
  }
  for (const uint32_t number : annotation.watched_results) {
    ProductRegister& result = group.registers[number];
    if (result.group > group.completed) return kInFlight;
    result.written_at = group.fences;
  }
  return nullptr;
}

bool CheckAndRun(Warp& warp, const Instruction& instruction, LaneMask active) {
  const Program& program = warp.block->program;
  const Annotation& annotation = program.annotations[&instruction - program.instructions.data()];
  GroupState& group = warp.group;
  if (annotation.role == Annotation::kCopy) {
    group.registers[annotation.watched_results[0]] = group.registers[annotation.watched_sources[0]];
  } else if (const char* misuse =
                 (IsProduct(annotation) ? StartProduct : Touch)(group, annotation)) {
    return warp.Fail(instruction, *LanesOf{active}, misuse);
  }
  return annotation.unwatched(warp, instruction, active);
}

// A product's old sums are its results, and its descriptors are ordinary sources.
std::span<const Slot> WatchedSources(const Instruction& instruction, const Annotation& annotation) {
  const std::span<const Slot> slots(instruction.slots, instruction.slot_count);
  if (!IsProduct(annotation)) return slots.subspan(instruction.results);
  return slots.subspan(size_t{2} * instruction.results,
                       annotation.role == Annotation::kProductOfRegisters ? kRegistersOfA : 0);
}

// Numbers the products' registers, and all that are copied to or from them. The rest get -1.
std::vector<int> NumberRegisters(size_t register_count, Program& program) {
  std::vector<std::vector<Slot>> copies(register_count);
  std::vector<Slot> found;
  for (size_t pc = 0; pc < program.instructions.size(); ++pc) {
    const Instruction& instruction = program.instructions[pc];
    const Annotation& annotation = program.annotations[pc];
    if (annotation.role == Annotation::kCopy) {
      copies[instruction.slots[0] / 2].push_back(instruction.slots[1]);
      copies[instruction.slots[1] / 2].push_back(instruction.slots[0]);
    } else if (IsProduct(annotation)) {
      found.insert(found.end(), instruction.slots, instruction.slots + instruction.results);
      for (const Slot slot : WatchedSources(instruction, annotation)) found.push_back(slot);
    }
  }
  std::vector<int> numbers(register_count, -1);
  while (!found.empty()) {
    const Slot slot = found.back();
    found.pop_back();
    if ((slot & kConstantSlot) || numbers[slot / 2] >= 0) continue;
    numbers[slot / 2] = program.product_registers++;
    found.insert(found.end(), copies[slot / 2].begin(), copies[slot / 2].end());
  }
  return numbers;
}

}  // namespace

void WatchProductRegisters(size_t register_count, Program& program) {
  if (std::ranges::none_of(program.annotations, IsProduct)) return;
  const std::vector<int> numbers = NumberRegisters(register_count, program);
  auto watched = [&](std::span<const Slot> slots) {
    std::vector<uint32_t> among;
    for (const Slot slot : slots) {
      if (!(slot & kConstantSlot) && numbers[slot / 2] >= 0) among.push_back(numbers[slot / 2]);
    }
    return among;
  };
  for (size_t pc = 0; pc < program.instructions.size(); ++pc) {
    Instruction& instruction = program.instructions[pc];
    Annotation& annotation = program.annotations[pc];
    if (!instruction.handler) continue;
    annotation.watched_results = watched({instruction.slots, instruction.results});
    annotation.watched_sources = watched(WatchedSources(instruction, annotation));
    if (!annotation.watched_results.empty() || !annotation.watched_sources.empty())
      annotation.unwatched = std::exchange(instruction.handler, CheckAndRun);
  }
}

}  // namespace modelc::cuda::emulator
