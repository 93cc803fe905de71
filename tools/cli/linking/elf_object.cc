// The object is its header, the bytes, the small sections, and last the table of sections.

#include "tools/cli/linking/elf_object.h"

#include <elf.h>

#include <array>

namespace modelc::cli {
namespace {

constexpr uint64_t kPageBytes = 4096;
// SHF_X86_64_LARGE. Linkers keep such a section from between the code and its data.
constexpr uint64_t kLargeSection = 0x10000000;

enum Section : uint8_t { kBytes = 1, kPointer, kRelocation, kStack, kSymbols, kNames, kSections };
enum Symbol : uint8_t { kBytesSymbol = 1, kPointerSymbol };

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

Wrapping WrapAsObject(uint64_t bytes, const std::string& symbol, Machine machine) {
  const bool x86 = machine == Machine::kX86;
  std::string names(1, '\0'), back;
  auto name = [&](const std::string& text) -> Elf64_Word {
    names += text + '\0';
    return names.size() - text.size() - 1;
  };
  auto next_offset = [&] {
    while ((bytes + back.size()) % 8 != 0) back += '\0';
    return kPageBytes + bytes + back.size();
  };

  std::array<Elf64_Shdr, kSections> sections = {};
  sections[kBytes] = {.sh_name = name((x86 ? ".lrodata." : ".rodata.") + symbol),
                      .sh_type = SHT_PROGBITS,
                      .sh_flags = SHF_ALLOC | (x86 ? kLargeSection : 0),
                      .sh_offset = kPageBytes,
                      .sh_size = bytes,
                      .sh_addralign = kPageBytes};
  sections[kPointer] = {
      .sh_name = name(".data.rel.ro"), .sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_WRITE};
  sections[kRelocation] = {.sh_name = name(".rela.data.rel.ro"),
                           .sh_type = SHT_RELA,
                           .sh_flags = SHF_INFO_LINK,
                           .sh_link = kSymbols,
                           .sh_info = kPointer,
                           .sh_entsize = sizeof(Elf64_Rela)};
  // Without this one, the program's stack would be executable.
  sections[kStack] = {.sh_name = name(".note.GNU-stack"), .sh_type = SHT_PROGBITS};
  sections[kSymbols] = {.sh_name = name(".symtab"),
                        .sh_type = SHT_SYMTAB,
                        .sh_link = kNames,
                        .sh_info = kPointerSymbol,
                        .sh_entsize = sizeof(Elf64_Sym)};
  sections[kNames] = {.sh_name = name(".strtab"), .sh_type = SHT_STRTAB};

  const Elf64_Sym symbols[] = {
      {},
      {.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION), .st_shndx = kBytes},
      {.st_name = name(symbol),
       .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
       .st_shndx = kPointer,
       .st_size = sizeof(Elf64_Addr)}};
  const Elf64_Rela relocation = {
      .r_info = ELF64_R_INFO(kBytesSymbol, x86 ? R_X86_64_64 : R_AARCH64_ABS64)};
  auto fill = [&](Section section, const std::string& contents) {
    sections[section].sh_offset = next_offset();
    sections[section].sh_size = contents.size();
    sections[section].sh_addralign = 8;
    back += contents;
  };
  fill(kPointer, BytesOf(Elf64_Addr{0}));
  fill(kRelocation, BytesOf(relocation));
  fill(kStack, "");
  fill(kSymbols, BytesOf(symbols));
  fill(kNames, names);

  std::string front = BytesOf(Elf64_Ehdr{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_REL,
      .e_machine = static_cast<Elf64_Half>(x86 ? EM_X86_64 : EM_AARCH64),
      .e_version = EV_CURRENT,
      .e_shoff = next_offset(),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = kSections,
      .e_shstrndx = kNames});
  front.resize(kPageBytes);
  return {front, back + BytesOf(sections)};
}

}  // namespace modelc::cli
