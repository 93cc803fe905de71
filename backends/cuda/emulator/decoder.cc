#include "backends/cuda/emulator/decoder.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "backends/cuda/emulator/control_flow.h"
#include "backends/cuda/emulator/product_registers.h"
#include "backends/cuda/emulator/register_assignment.h"
#include "runtime/text.h"

namespace modelc::cuda::emulator {
namespace {

bool RunPerLane(Warp& warp, const Instruction& instruction, LaneMask active) {
  const int results = instruction.results;
  for (const int lane : LanesOf{active}) {
    LaneValues sources = {};
    for (int i = results; i < instruction.slot_count; ++i)
      sources[i - results] = warp.Get(instruction, i, lane);
    const LaneResult result = (*instruction.lane_function)(sources);
    warp.Set(instruction, 0, lane, result & ((LaneResult{1} << instruction.mode) - 1));
    if (results == 2) warp.Set(instruction, 1, lane, result >> instruction.mode);
  }
  return true;
}

std::string OnOneLine(std::string_view text) {
  std::string line;
  for (const char c : text) {
    if (!absl::ascii_isspace(c)) {
      line += c;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
  }
  return line;
}

std::optional<SpecialRegister> SpecialRegisterNamed(std::string_view name) {
  using enum SpecialRegister::Kind;
  static constexpr std::pair<std::string_view, SpecialRegister> kRegisters[] = {
      {"%tid.x", {kThread, 0}},
      {"%tid.y", {kThread, 1}},
      {"%tid.z", {kThread, 2}},
      {"%ntid.x", {kBlockSize, 0}},
      {"%ntid.y", {kBlockSize, 1}},
      {"%ntid.z", {kBlockSize, 2}},
      {"%ctaid.x", {kBlock, 0}},
      {"%ctaid.y", {kBlock, 1}},
      {"%ctaid.z", {kBlock, 2}},
      {"%nctaid.x", {kGridSize, 0}},
      {"%nctaid.y", {kGridSize, 1}},
      {"%nctaid.z", {kGridSize, 2}},
      {"%laneid", {kLane}},
      {"%warpid", {kWarp}},
      {"%dynamic_smem_size", {kDynamicSharedSize}},
      {"%lanemask_lt", {kLaneMask, 1}},
      {"%lanemask_eq", {kLaneMask, 2}},
      {"%lanemask_le", {kLaneMask, 3}},
      {"%lanemask_gt", {kLaneMask, 4}},
      {"%lanemask_ge", {kLaneMask, 6}},
  };
  for (const auto& [known, special] : kRegisters) {
    if (name == known) return special;
  }
  return std::nullopt;
}

}  // namespace

absl::Status Decoder::Decode(const Definitions& definitions) {
  carry_ = NewRegister(32);
  program_.instructions.reserve(kernel_.statements.size() + 2);
  program_.annotations.reserve(kernel_.statements.size() + 2);
  Begin(Control::kLabel);
  for (const Statement& statement : kernel_.statements) {
    statement_ = &statement;
    DecodeStatement(definitions);
    if (!status_.ok()) return status_;
  }
  Begin(Control::kExit);
  instruction().line = statement_ ? statement_->line : 0;
  annotation().text = "the kernel's end";
  Slot* slots = program_.slots.data();
  for (Instruction& instruction : program_.instructions) {
    instruction.slots = slots;
    slots += instruction.slot_count;
  }
  AnalyseControlFlow(program_);
  WatchProductRegisters(register_bits_.size(), program_);
  AssignRegisters(register_bits_, program_);
  return absl::OkStatus();
}

void Decoder::Begin(Control control) {
  program_.instructions.push_back({.control = control});
  program_.annotations.emplace_back();
}

void Decoder::DecodeStatement(const Definitions& definitions) {
  if (opcode().empty() || opcode() == ".branchtargets") return Begin(Control::kLabel);
  Begin(Control::kNone);
  instruction().line = statement_->line;
  program_.annotations.back().text = OnOneLine(statement_->text);
  modifiers_ = statement_->modifiers;
  next_operand_ = 0;
  if (const std::optional<Term>& guard = statement_->guard) {
    if (guard->kind != Term::kRegister || register_bits_[guard->value] != 1)
      return Malformed("the guard is no predicate");
    instruction().guarded = true;
    instruction().guard_negated = guard->negated;
    instruction().guard = 2 * guard->value;
  }
  const auto definition = definitions.find(opcode());
  if (definition == definitions.end())
    return Unsupported("the instruction " + std::string(opcode()));
  definition->second(*this);
  // An unknown modifier may well be why the operands did not fit.
  if (!modifiers_.empty() && !absl::IsUnimplemented(status_)) {
    status_ = absl::OkStatus();
    Unsupported("the modifier ." + std::string(modifiers_[0]));
  }
  if (instruction().control == Control::kNone && !instruction().handler) Unsupported();
  if (HasOperand()) Malformed("it has too many operands");
}

bool Decoder::Take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::TakeOneOf(std::initializer_list<std::string_view> modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers);
  if (found == modifiers_.end()) return -1;
  const int index = std::ranges::find(modifiers, *found) - modifiers.begin();
  modifiers_.erase(found);
  return index;
}

void Decoder::Require(std::string_view modifier) {
  if (!Take(modifier)) Unsupported("this instruction without ." + std::string(modifier));
}

Type Decoder::PeekType() const {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = TypeNamed(modifier)) return *type;
  }
  return kB32;
}

Type Decoder::TakeType() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = TypeNamed(modifier); type && Take(modifier)) return *type;
  }
  if (!modifiers_.empty()) Unsupported("the modifier ." + std::string(modifiers_.back()));
  Malformed("a type is missing");
  return kB32;
}

Space Decoder::TakeSpace() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Space> space = SpaceNamed(modifier); space && Take(modifier))
      return *space;
  }
  return Space::kGeneric;
}

const Operand& Decoder::Peek(int ahead) const {
  static const Operand& missing = *new Operand{Operand::kScalar, {Term()}};
  const size_t index = next_operand_ + ahead;
  return index < statement_->operands.size() ? statement_->operands[index] : missing;
}

int Decoder::RegisterBits(int ahead) const {
  const Term& term = Peek(ahead).terms[0];
  return term.kind == Term::kRegister ? register_bits_[term.value] : 0;
}

const Operand& Decoder::Next() {
  if (!HasOperand()) Malformed("it has too few operands");
  const Operand& operand = Peek();
  ++next_operand_;
  return operand;
}

const Operand& Decoder::NextList(size_t count) {
  const Operand& operand = Next();
  if (operand.form == Operand::kAddress || operand.form == Operand::kPair ||
      operand.terms.size() != count) {
    Malformed(
        Format("operand %d should be %d value%s", next_operand_, count, count == 1 ? "" : "s"));
  }
  return operand;
}

void Decoder::Results(Type type, size_t count, Fit fit) {
  for (const Term& term : NextList(count).terms) AddResult(term, type, fit);
}

void Decoder::Sources(Type type, size_t count, Fit fit) {
  for (const Term& term : NextList(count).terms) {
    if (term.negated) Unsupported("'!' in this place");
    AddSource(term, type, fit);
  }
}

void Decoder::Updated(Type type, size_t count) {
  Results(type, count);
  --next_operand_;
  Sources(type, count);
}

void Decoder::ResultAndPredicate(Type type) {
  const bool pair = Peek().form == Operand::kPair;
  const Operand& operand = pair ? Next() : NextList(1);
  AddResult(operand.terms[0], type, kExact);
  AddResult(pair ? operand.terms[1] : Term{Term::kSink}, kPred, kExact);
}

bool Decoder::NegatableSource() {
  const Term& term = NextList(1).terms[0];
  AddSource(term, kPred, kExact);
  return term.negated;
}

void Decoder::Address(Space space, int which, size_t coordinates) {
  const Operand& operand = Next();
  if (operand.form != Operand::kAddress)
    return Malformed(Format("operand %d should be an address", next_operand_));
  if (operand.terms.size() != 1 + coordinates)
    return Malformed(Format("operand %d should have %d coordinates", next_operand_, coordinates));
  const Term& term = operand.terms[0];
  if (term.offset != static_cast<int32_t>(term.offset))
    return Malformed("the offset has more than 32 bits");
  instruction().offsets[which] = term.offset;
  AddAddress(term, space);
  for (size_t i = 1; i <= coordinates; ++i) AddSource(operand.terms[i], kB32, kExact);
}

void Decoder::AddAddress(const Term& term, Space space) {
  if (term.kind == Term::kRegister) return AddRegister(term.value, kB32, kOrWider);
  if (term.kind == Term::kInteger) return Constant(term.value, kB64);
  const Symbol* symbol = FindSymbol(term.name);
  if (!symbol) return;
  if (space != Space::kGeneric && space != symbol->space)
    return Malformed("the variable is in another state space");
  Constant(symbol->address + (space == Space::kGeneric ? WindowOf(symbol->space) : 0), kB64);
}

uint64_t Decoder::Integer() {
  const Term& term = NextList(1).terms[0];
  if (term.kind != Term::kInteger)
    Malformed(Format("operand %d should be a number", next_operand_));
  return term.value;
}

void Decoder::AddTarget(const Operand& operand) {
  if (operand.terms[0].kind != Term::kLabel) return Malformed("there is no such label");
  instruction().mode = operand.terms[0].value + 1;
  program_.annotations.back().targets.push_back(instruction().mode);
}

void Decoder::Target() { AddTarget(NextList(1)); }

void Decoder::TargetList() {
  const Term& label = NextList(1).terms[0];
  if (label.kind != Term::kLabel || label.value + 1 >= kernel_.statements.size() ||
      kernel_.statements[label.value + 1].opcode != ".branchtargets") {
    return Malformed("there is no such list of targets");
  }
  for (const Operand& operand : kernel_.statements[label.value + 1].operands) AddTarget(operand);
}

void Decoder::Constant(uint64_t bits, Type type) {
  const bool wide = type.width() == 64;
  std::vector<Row>& rows = program_.constants;
  const auto [entry, is_new] =
      constants_.emplace(std::pair(bits, wide), rows.size() * sizeof(Row) | kConstantSlot);
  if (is_new) {
    Row row;
    for (int i = 0; i < kLanes; ++i) row.lanes[i] = wide && i % 2 ? bits >> 32 : bits;
    rows.insert(rows.end(), wide ? 2 : 1, row);
  }
  AddSlot(entry->second, wide);
}

void Decoder::CarryResult() { AddResult({Term::kRegister, carry_}, kB32, kExact); }

void Decoder::CarrySource() { AddRegister(carry_, kB32, kExact); }

void Decoder::AccessesMemory(Space space, int size) {
  if (size < 1 || size > int{kCellSize}) return Unsupported("an access of this size");
  instruction().space = space;
  instruction().size = size;
  if (space == Space::kShared || space == Space::kGeneric) {
    program_.narrowest_shared_access = std::min<uint32_t>(program_.narrowest_shared_access, size);
  } else if (space != Space::kGlobal) {
    return;
  }
  instruction().traffic = program_.memory_instructions.size();
  program_.memory_instructions.push_back(program_.instructions.size() - 1);
}

void Decoder::PerLane(LaneFunction function, int first_bits) {
  program_.annotations.back().lane_function = std::make_unique<LaneFunction>(std::move(function));
  instruction().lane_function = program_.annotations.back().lane_function.get();
  instruction().mode = first_bits;
  instruction().handler = RunPerLane;
}

void Decoder::TakeOperands(Type result, std::initializer_list<Type> sources,
                           std::optional<uint32_t> constant) {
  Result(result);
  for (size_t i = 0; i + constant.has_value() < sources.size(); ++i) Source(sources.begin()[i]);
  if (constant) Constant(*constant);
}

void Decoder::AddResult(const Term& term, Type type, Fit fit) {
  if (term.kind != Term::kRegister && term.kind != Term::kSink)
    return Malformed("a result is not a declared register");
  AddRegister(term.kind == Term::kSink ? NewRegister(type.width()) : term.value, type, fit);
  ++instruction().results;
}

void Decoder::AddSource(const Term& term, Type type, Fit fit) {
  if (term.kind == Term::kSink || term.kind == Term::kLabel)
    return Malformed("a source is not a value");
  if (term.kind != Term::kName && term.offset != 0)
    return Unsupported("an expression in this place");
  if (term.kind == Term::kRegister) return AddRegister(term.value, type, fit);
  if (term.kind != Term::kName) return Constant(LiteralBits(term, type), type);
  if (term.name == "WARP_SZ") return Constant(kLanes, type);
  if (const std::optional<uint32_t> special = FindSpecialRegister(term.name))
    return AddRegister(*special, type, kOrWider);
  if (const Symbol* symbol = FindSymbol(term.name)) Constant(symbol->address + term.offset, type);
}

void Decoder::AddRegister(uint32_t number, Type type, Fit fit) {
  const int bits = register_bits_[number];
  if (fit == kExact ? bits != type.width() : bits < type.width()) {
    Malformed(Format("a register of %d bits stands where %d are needed", bits, type.width()));
  }
  AddSlot(2 * number, bits == 64);
}

void Decoder::AddSlot(Slot slot, bool wide) {
  if (wide && instruction().slot_count < 16) instruction().wide |= 1 << instruction().slot_count;
  program_.slots.push_back(slot);
  ++instruction().slot_count;
}

uint32_t Decoder::NewRegister(int bits) {
  register_bits_.push_back(bits);
  return register_bits_.size() - 1;
}

std::optional<uint32_t> Decoder::FindSpecialRegister(std::string_view name) {
  const std::optional<SpecialRegister> special = SpecialRegisterNamed(name);
  if (!special) return std::nullopt;
  const auto [entry, is_new] = special_registers_.emplace(name, register_bits_.size());
  if (is_new)
    program_.special_registers.push_back({special->kind, special->variant, 2 * NewRegister(32)});
  return entry->second;
}

const Symbol* Decoder::FindSymbol(std::string_view name) {
  const auto found = symbols_.find(name);
  if (found != symbols_.end()) return &found->second;
  Unsupported("the name " + std::string(name));
  return nullptr;
}

void Decoder::Unsupported(const std::string& what) {
  Fail(absl::StatusCode::kUnimplemented, "the emulator does not know " + what);
}

void Decoder::Malformed(const std::string& why) { Fail(absl::StatusCode::kInvalidArgument, why); }

void Decoder::Fail(absl::StatusCode code, const std::string& message) {
  status_.Update(absl::Status(code, Format("PTX line %d `%s`: %s", statement_->line,
                                           program_.annotations.back().text, message)));
}

}  // namespace modelc::cuda::emulator
