// PTX as it is written, with registers and labels resolved. It refers to the text.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_SYNTAX_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_SYNTAX_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace modelc::cuda::emulator {

enum class Space : uint8_t { kGeneric, kGlobal, kConstant, kShared, kLocal, kParameter };

struct Type {
  enum Kind { kBits, kUnsigned, kSigned, kFloat, kBfloat, kTf32, kPredicate };

  Kind kind = kBits;
  int bits = 32;  // Of one element.
  int count = 1;  // 2 in f16x2 and its like.

  int width() const { return bits * count; }
  bool is_integer() const { return kind <= kSigned; }
  bool is_float() const { return kind == kFloat || kind == kBfloat; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kB32{Type::kBits, 32};
inline constexpr Type kB64{Type::kBits, 64};
inline constexpr Type kF16{Type::kFloat, 16};
inline constexpr Type kBf16{Type::kBfloat, 16};
inline constexpr Type kF32{Type::kFloat, 32};
inline constexpr Type kF64{Type::kFloat, 64};
inline constexpr Type kTf32{Type::kTf32, 32};
inline constexpr Type kPred{Type::kPredicate, 1};

struct Term {
  enum Kind { kRegister, kInteger, kFloat32, kFloat64, kName, kLabel, kSink };

  Kind kind = kInteger;
  uint64_t value = 0;  // A register's number, a literal's bits, or a label's statement.
  std::string_view name;
  int64_t offset = 0;
  bool negated = false;
};

struct Operand {
  enum Form { kScalar, kVector, kAddress, kPair };  // a, {a, b}, [a+4] or [a, {b}], a|b

  Form form = kScalar;
  std::vector<Term> terms;
};

// An instruction, or a label, which has no opcode.
struct Statement {
  int line = 0;
  std::string_view text;
  std::optional<Term> guard;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
};

struct Variable {
  std::string_view name;
  Space space = Space::kGlobal;
  uint64_t size = 0;
  uint64_t alignment = 1;
  bool is_extern = false;
  std::string initial_bytes;
};

struct KernelSyntax {
  std::string_view name;
  std::vector<Variable> parameters;
  std::vector<Variable> variables;
  std::vector<uint8_t> register_bits;
  std::vector<Statement> statements;
  std::optional<std::array<uint32_t, 3>> max_threads, required_threads;
  uint32_t max_registers = 0, resident_blocks = 0;  // .maxnreg and .minnctapersm, or 0.
};

struct ModuleSyntax {
  std::string_view version, target;
  std::vector<Variable> variables;
  std::vector<KernelSyntax> kernels;
};

// Names are without their dot.
std::optional<Type> TypeNamed(std::string_view name);
std::optional<Space> SpaceNamed(std::string_view name);

// What a literal is as a value of `type`.
uint64_t LiteralBits(const Term& literal, Type type);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_SYNTAX_H_
