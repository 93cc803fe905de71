#include "backends/cuda/emulator/register_assignment.h"

#include <span>

namespace modelc::cuda::emulator {
namespace {

struct Lifetime {
  int64_t stretch = -1;  // The label that it first appears after.
  uint32_t last_use = 0;
  bool lasting = false;
  bool placed = false;
  Slot slot = 0;
};

// Sources come before results.
template <typename Visit>
void ForEachRegister(Instruction& instruction, Visit visit) {
  if (instruction.guarded) visit(instruction.guard, false);
  for (int i = instruction.slot_count - 1; i >= 0; --i) {
    if (!(instruction.slots[i] & kConstantSlot))
      visit(instruction.slots[i], i < instruction.results);
  }
}

std::vector<Lifetime> FindLifetimes(size_t registers, Program& program) {
  std::vector<Lifetime> lifetimes(registers);
  uint32_t stretch = 0;
  for (uint32_t pc = 0; pc < program.instructions.size(); ++pc) {
    Instruction& instruction = program.instructions[pc];
    if (instruction.control == Control::kLabel) stretch = pc;
    ForEachRegister(instruction, [&](Slot slot, bool is_result) {
      Lifetime& life = lifetimes[slot / 2];
      life.lasting |=
          life.stretch < 0 ? !is_result || instruction.guarded : life.stretch != stretch;
      life.stretch = stretch;
      life.last_use = pc;
    });
  }
  for (const SpecialRegister& special : program.special_registers)
    lifetimes[special.slot / 2].lasting = true;
  return lifetimes;
}

}  // namespace

void AssignRegisters(const std::vector<uint8_t>& register_bits, Program& program) {
  std::vector<Lifetime> lifetimes = FindLifetimes(register_bits.size(), program);
  // Rows are not shared between widths: lanes lie differently in them, and other paths' lanes are
  // live.
  std::vector<Slot> free_slots[2];
  const auto place = [&](size_t number) {
    const bool wide = register_bits[number] == 64;
    Lifetime& life = lifetimes[number];
    life.placed = true;
    if (free_slots[wide].empty()) {
      life.slot = program.register_rows * sizeof(Row);
      program.register_rows += wide ? 2 : 1;
    } else {
      life.slot = free_slots[wide].back();
      free_slots[wide].pop_back();
    }
  };
  for (size_t number = 0; number < lifetimes.size(); ++number) {
    if (lifetimes[number].lasting) place(number);
  }
  program.lasting_rows = program.register_rows;
  for (SpecialRegister& special : program.special_registers)
    special.slot = lifetimes[special.slot / 2].slot;

  std::vector<size_t> sources, results;
  for (uint32_t pc = 0; pc < program.instructions.size(); ++pc) {
    Instruction& instruction = program.instructions[pc];
    const auto release = [&](std::vector<size_t>& numbers) {
      for (const size_t number : numbers) {
        Lifetime& life = lifetimes[number];
        if (life.lasting || life.last_use != pc || !life.placed) continue;
        free_slots[register_bits[number] == 64].push_back(life.slot);
        life.placed = false;
      }
      numbers.clear();
    };
    ForEachRegister(instruction, [&](Slot& slot, bool is_result) {
      const size_t number = slot / 2;
      if (is_result) release(sources);
      if (!lifetimes[number].placed) place(number);
      (is_result ? results : sources).push_back(number);
      slot = lifetimes[number].slot;
    });
    release(sources);
    release(results);
  }
}

}  // namespace modelc::cuda::emulator
