// What an instruction's definition uses to read its statement and to say what it does.
//
// A definition takes the modifiers that it knows, then the operands in order, and names a handler.
// Whatever it leaves is an error, so nothing unknown is ever ignored. The first error is kept and
// decoding carries on harmlessly, which spares definitions all error handling.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_DECODER_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_DECODER_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "backends/cuda/emulator/lanes.h"
#include "backends/cuda/emulator/program.h"
#include "backends/cuda/emulator/symbols.h"
#include "backends/cuda/emulator/syntax.h"

namespace modelc::cuda::emulator {

class Decoder;
using Definitions = std::unordered_map<std::string_view, void (*)(Decoder&)>;

template <typename T>
constexpr Type TypeOf() {
  if (std::is_same_v<T, bool>) return kPred;
  return {std::is_floating_point_v<T> ? Type::kFloat : Type::kBits, 8 * sizeof(T)};
}

class Decoder {
 public:
  Decoder(const KernelSyntax& kernel, const Symbols& symbols, Program& program)
      : kernel_(kernel),
        symbols_(symbols),
        program_(program),
        register_bits_(kernel.register_bits) {}

  // Fills in the program's instructions and registers.
  absl::Status Decode(const Definitions& definitions);

  std::string_view opcode() const { return statement_->opcode; }
  Annotation& annotation() { return program_.annotations.back(); }
  Instruction& instruction() { return program_.instructions.back(); }

  // Modifiers.
  bool Has(std::string_view modifier) const { return std::ranges::count(modifiers_, modifier) > 0; }
  bool Take(std::string_view modifier);
  int TakeOneOf(std::initializer_list<std::string_view> modifiers);  // Its index, or -1.
  void Require(std::string_view modifier);
  Type PeekType() const;  // The first that is left, or b32.
  Type TakeType();
  Space TakeSpace();

  // Operands. The results come first. In ld, st and cvt a register may be wider than the type.
  enum Fit { kExact, kOrWider };
  const Operand& Peek(int ahead = 0) const;
  bool HasOperand(int ahead = 0) const {
    return next_operand_ + ahead < statement_->operands.size();
  }
  int RegisterBits(int ahead) const;  // 0 if it is no register.
  void Result(Type type, Fit fit = kExact) { Results(type, 1, fit); }
  void Source(Type type, Fit fit = kExact) { Sources(type, 1, fit); }
  void Results(Type type, size_t count, Fit fit = kExact);
  void Sources(Type type, size_t count, Fit fit = kExact);
  void Updated(Type type, size_t count);  // Results that are sources too.
  void ResultAndPredicate(Type type);     // d|p, where p may be left out.
  bool NegatableSource();                 // True for !p.
  // A tensor map's address is followed by `coordinates` more sources.
  void Address(Space space, int which = 0, size_t coordinates = 0);
  uint64_t Integer();
  void Target();
  void TargetList();

  // Operands that the text does not show.
  void Constant(uint64_t bits, Type type = kB32);
  void CarryResult();
  void CarrySource();

  // Makes it a memory instruction, of which a lane accesses `size` bytes at a time.
  void AccessesMemory(Space space, int size);

  // Takes a result and a source for each parameter of a lambda without captures, and applies it to
  // all lanes at once. `constant`, if given, is its last parameter.
  template <typename Function>
  void Map(Function, std::optional<uint32_t> constant = std::nullopt) {
    MapAs<Function>(&Function::operator(), constant);
  }

  // Applies `function` lane by lane to the operands taken. With two results, the first gets the low
  // `first_bits` of its value and the second the rest.
  void PerLane(LaneFunction function, int first_bits = 64);

  void Unsupported(const std::string& what = "this form of the instruction");
  void Malformed(const std::string& why);

 private:
  template <typename Function, typename Value, typename... Parameters>
  void MapAs(Value (Function::*)(Parameters...) const, std::optional<uint32_t> constant) {
    TakeOperands(TypeOf<Value>(), {TypeOf<Parameters>()...}, constant);
    instruction().handler = Vectorised<MapLanes<Function, Value, Parameters...>>();
  }

  void TakeOperands(Type result, std::initializer_list<Type> sources,
                    std::optional<uint32_t> constant);
  void DecodeStatement(const Definitions& definitions);
  void Begin(Control control);
  const Operand& Next();
  const Operand& NextList(size_t count);
  void AddAddress(const Term& term, Space space);
  void AddResult(const Term& term, Type type, Fit fit);
  void AddSource(const Term& term, Type type, Fit fit);
  void AddRegister(uint32_t number, Type type, Fit fit);
  void AddSlot(Slot slot, bool wide);
  void AddTarget(const Operand& operand);
  uint32_t NewRegister(int bits);
  std::optional<uint32_t> FindSpecialRegister(std::string_view name);
  const Symbol* FindSymbol(std::string_view name);
  void Fail(absl::StatusCode code, const std::string& message);

  const KernelSyntax& kernel_;
  const Symbols& symbols_;
  Program& program_;
  std::vector<uint8_t> register_bits_;
  std::map<std::pair<uint64_t, bool>, Slot> constants_;
  std::unordered_map<std::string_view, uint32_t> special_registers_;
  uint32_t carry_ = 0;

  const Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
  size_t next_operand_ = 0;
  absl::Status status_;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_DECODER_H_
