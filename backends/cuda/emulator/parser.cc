#include "backends/cuda/emulator/parser.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "backends/cuda/emulator/lexer.h"

namespace modelc::cuda::emulator {
namespace {

constexpr uint64_t kMaxRegisters = 1 << 24;
constexpr uint64_t kMaxVariableSize = 1 << 30;

template <typename T>
std::optional<T> Dotted(std::string_view token, std::optional<T> (*named)(std::string_view)) {
  return token.starts_with('.') ? named(token.substr(1)) : std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view ptx) : lexer_(ptx) {}

  absl::StatusOr<ModuleSyntax> Parse() {
    if (lexer_.Peek() != ".version") lexer_.Malformed("'.version'");
    while (!lexer_.done()) ParseDirective();
    if (module_.target.empty()) lexer_.Malformed("'.target'");
    if (!lexer_.status().ok()) return lexer_.status();
    return std::move(module_);
  }

 private:
  struct Scope {
    int parent = -1;
    std::unordered_map<std::string_view, uint32_t> registers, labels;
    // %r<8> declares %r0 to %r7: the first one's number, and how many there are.
    std::unordered_map<std::string_view, std::pair<uint32_t, uint32_t>> register_ranges;
  };

  void ParseDirective() {
    if (lexer_.Accept(".version")) {
      module_.version = lexer_.Next();
    } else if (lexer_.Accept(".target")) {
      module_.target = lexer_.Name();
      while (lexer_.Accept(",")) lexer_.Expect("debug");
    } else if (lexer_.Accept(".address_size")) {
      if (!lexer_.Accept("64")) lexer_.Unsupported("any .address_size but 64");
    } else if (lexer_.Accept(".section")) {  // Only debuggers read these.
      while (!lexer_.done() && !lexer_.Accept("}")) lexer_.Next();
    } else if (lexer_.Accept(".entry")) {
      ParseKernel();
    } else if (!lexer_.Accept(".visible") && !lexer_.Accept(".weak") && !SkipHint()) {
      ParseVariables(module_.variables);
    }
  }

  bool SkipHint() {
    if (lexer_.Peek() == ".loc" || lexer_.Peek() == ".file") {
      lexer_.SkipLine();
      return true;
    }
    if (!lexer_.Accept(".pragma")) return false;
    while (!lexer_.done() && !lexer_.Accept(";")) lexer_.Next();
    return true;
  }

  void ParseVariables(std::vector<Variable>& variables) {
    const bool is_extern = lexer_.Accept(".extern");
    const std::optional<Space> space = Dotted(lexer_.Peek(), SpaceNamed);
    if (!space || space == Space::kParameter || (is_extern && space != Space::kShared)) {
      if (lexer_.Peek().starts_with('.')) lexer_.Unsupported(lexer_.Peek());
      return lexer_.Malformed("a directive");
    }
    lexer_.Next();
    variables.push_back(ParseVariable(*space));
    variables.back().is_extern = is_extern;
    lexer_.Expect(";");
  }

  Type ParseType() {
    const std::optional<Type> type = Dotted(lexer_.Peek(), TypeNamed);
    if (!type && lexer_.Peek().starts_with('.')) lexer_.Unsupported(lexer_.Peek());
    if (!type) lexer_.Malformed("a type");
    lexer_.Next();
    return type.value_or(kB32);
  }

  Variable ParseVariable(Space space) {
    Variable variable{.space = space};
    if (lexer_.Accept(".align")) variable.alignment = lexer_.Integer(1 << 16);
    if (!std::has_single_bit(variable.alignment)) lexer_.Malformed("a power of two before this");
    const Type type = ParseType();
    const uint64_t element_size = std::max(type.width() / 8, 1);
    variable.alignment = std::max(variable.alignment, element_size);
    if (lexer_.Accept(".ptr")) {  // These describe what it points to.
      if (Dotted(lexer_.Peek(), SpaceNamed)) lexer_.Next();
      if (lexer_.Accept(".align")) lexer_.Integer(kMaxVariableSize);
    }
    variable.name = lexer_.Name();
    variable.size = element_size;
    while (lexer_.Accept("[")) {
      variable.size *=
          lexer_.Peek() == "]"
              ? 0
              : lexer_.Integer(kMaxVariableSize / std::max<uint64_t>(variable.size, 1));
      lexer_.Expect("]");
    }
    if (lexer_.Accept("=")) {
      const bool braces = lexer_.Accept("{");
      do {
        if (!lexer_.AtLiteral()) lexer_.Unsupported("initialisers other than lists of numbers");
        const uint64_t bits = LiteralBits(lexer_.Literal(), type);
        variable.initial_bytes.append(reinterpret_cast<const char*>(&bits), element_size);
      } while (braces && lexer_.Accept(","));
      if (variable.size == 0) variable.size = variable.initial_bytes.size();
      if (variable.initial_bytes.size() > variable.size) lexer_.Malformed("fewer values");
      if (braces) lexer_.Expect("}");
    }
    return variable;
  }

  std::array<uint32_t, 3> ParseExtents() {
    std::array<uint32_t, 3> extents = {1, 1, 1};
    for (uint32_t& extent : extents) {
      extent = lexer_.Integer(1024);
      if (!lexer_.Accept(",")) break;
    }
    return extents;
  }

  void ParseKernel() {
    kernel_ = {.name = lexer_.Name()};
    if (lexer_.Accept("(") && !lexer_.Accept(")")) {
      do {
        lexer_.Expect(".param");
        kernel_.parameters.push_back(ParseVariable(Space::kParameter));
      } while (lexer_.Accept(","));
      lexer_.Expect(")");
    }
    while (lexer_.Peek().starts_with('.')) {
      if (lexer_.Accept(".maxntid")) {
        kernel_.max_threads = ParseExtents();
      } else if (lexer_.Accept(".reqntid")) {
        kernel_.required_threads = ParseExtents();
      } else if (lexer_.Accept(".minnctapersm")) {
        kernel_.resident_blocks = lexer_.Integer(1024);
      } else if (lexer_.Accept(".maxnreg")) {
        kernel_.max_registers = lexer_.Integer(1024);
      } else if (!SkipHint()) {
        lexer_.Unsupported(lexer_.Peek());
      }
    }
    ParseBody();
    module_.kernels.push_back(std::move(kernel_));
  }

  void ParseBody() {
    lexer_.Expect("{");
    scopes_.assign(1, {});
    std::vector<int> statement_scopes;
    for (scope_ = 0; scope_ >= 0;) {
      if (lexer_.done()) return lexer_.Malformed("'}'");
      if (lexer_.Accept("{")) {
        scopes_.push_back({.parent = scope_});
        scope_ = scopes_.size() - 1;
      } else if (lexer_.Accept("}")) {
        scope_ = scopes_[scope_].parent;
      } else if (lexer_.Accept(".reg")) {
        ParseRegisters();
      } else if (!lexer_.Peek().starts_with('.') || lexer_.Peek() == ".branchtargets") {
        kernel_.statements.push_back(ParseStatement());
        statement_scopes.push_back(scope_);
      } else if (!SkipHint()) {
        ParseVariables(kernel_.variables);
      }
    }
    for (size_t i = 0; i < statement_scopes.size(); ++i) {
      for (Operand& operand : kernel_.statements[i].operands) {
        ResolveLabel(operand.terms[0], statement_scopes[i]);
      }
    }
  }

  void ResolveLabel(Term& term, int scope) const {
    for (; term.kind == Term::kName && scope >= 0; scope = scopes_[scope].parent) {
      const auto found = scopes_[scope].labels.find(term.name);
      if (found != scopes_[scope].labels.end()) term = {Term::kLabel, found->second};
    }
  }

  void ParseRegisters() {
    const Type type = ParseType();
    do {
      const std::string_view name = lexer_.Name();
      const uint32_t first = kernel_.register_bits.size();
      uint32_t count = 1;
      if (lexer_.Accept("<")) {
        count = lexer_.Integer(kMaxRegisters - std::min<uint64_t>(first, kMaxRegisters));
        lexer_.Expect(">");
        scopes_[scope_].register_ranges[name] = {first, count};
      } else {
        scopes_[scope_].registers[name] = first;
      }
      kernel_.register_bits.resize(first + count, type.width());
    } while (lexer_.Accept(","));
    lexer_.Expect(";");
  }

  std::optional<uint32_t> FindRegister(std::string_view name) const {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    uint32_t index = UINT32_MAX;
    std::from_chars(name.begin() + stem.size(), name.end(), index);
    for (int i = scope_; i >= 0; i = scopes_[i].parent) {
      const Scope& scope = scopes_[i];
      if (auto found = scope.registers.find(name); found != scope.registers.end())
        return found->second;
      const auto range = scope.register_ranges.find(stem);
      if (range != scope.register_ranges.end() && index < range->second.second) {
        return range->second.first + index;
      }
    }
    return std::nullopt;
  }

  Statement ParseStatement() {
    Statement statement{.line = lexer_.line()};
    const char* begin = lexer_.Peek().begin();
    if (lexer_.Accept("@")) statement.guard = ParseTerm();
    std::string_view word = lexer_.Peek() == ".branchtargets" ? lexer_.Next() : lexer_.Name();
    if (!statement.guard && lexer_.Accept(":")) {
      if (!scopes_[scope_].labels.emplace(word, kernel_.statements.size()).second) {
        lexer_.Malformed("a new label before this");
      }
      return statement;
    }
    statement.opcode = word.substr(0, word.find('.', 1));
    for (word.remove_prefix(statement.opcode.size()); !word.empty();) {
      word.remove_prefix(1);
      statement.modifiers.push_back(word.substr(0, word.find('.')));
      word.remove_prefix(statement.modifiers.back().size());
    }
    if (statement.opcode == "call") lexer_.Unsupported("call");
    if (lexer_.Peek() != ";") {
      do {
        statement.operands.push_back(ParseOperand());
      } while (lexer_.Accept(","));
    }
    statement.text = {begin, lexer_.Peek().begin()};
    lexer_.Expect(";");
    return statement;
  }

  // After its opening brace.
  void ParseList(std::vector<Term>& terms) {
    do {
      terms.push_back(ParseTerm());
    } while (lexer_.Accept(","));
    lexer_.Expect("}");
  }

  Operand ParseOperand() {
    Operand operand;
    if (lexer_.Accept("{")) {
      operand.form = Operand::kVector;
      ParseList(operand.terms);
    } else if (lexer_.Accept("[")) {
      operand = {Operand::kAddress, {ParseTerm()}};
      if (lexer_.Accept(",")) {
        lexer_.Expect("{");
        ParseList(operand.terms);
      }
      lexer_.Expect("]");
    } else {
      operand.terms.push_back(ParseTerm());
      if (lexer_.Accept("|")) {
        operand.form = Operand::kPair;
        operand.terms.push_back(ParseTerm());
      }
    }
    return operand;
  }

  Term ParseTerm() {
    Term term;
    if (lexer_.AtLiteral()) {
      term = lexer_.Literal();
    } else if (lexer_.Accept("_")) {
      term.kind = Term::kSink;
    } else {
      term.negated = lexer_.Accept("!");
      term.name = lexer_.Name();
      const std::optional<uint32_t> number = FindRegister(term.name);
      term.kind = number ? Term::kRegister : Term::kName;
      term.value = number.value_or(0);
    }
    if (lexer_.Accept("+") || lexer_.Peek() == "-") term.offset = lexer_.Literal().value;
    return term;
  }

  Lexer lexer_;
  ModuleSyntax module_;
  KernelSyntax kernel_;
  std::vector<Scope> scopes_;
  int scope_ = 0;
};

}  // namespace

absl::StatusOr<ModuleSyntax> ParseSyntax(std::string_view ptx) { return Parser(ptx).Parse(); }

}  // namespace modelc::cuda::emulator
