#include "backends/cuda/emulator/syntax.h"

#include <bit>
#include <utility>

namespace modelc::cuda::emulator {

std::optional<Type> TypeNamed(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", kB32},
      {"f32", kF32},
      {"b64", kB64},
      {"f64", kF64},
      {"pred", kPred},
      {"s32", {Type::kSigned, 32}},
      {"u32", {Type::kUnsigned, 32}},
      {"s64", {Type::kSigned, 64}},
      {"u64", {Type::kUnsigned, 64}},
      {"b16", {Type::kBits, 16}},
      {"s16", {Type::kSigned, 16}},
      {"u16", {Type::kUnsigned, 16}},
      {"b8", {Type::kBits, 8}},
      {"s8", {Type::kSigned, 8}},
      {"u8", {Type::kUnsigned, 8}},
      {"f16", kF16},
      {"bf16", kBf16},
      {"tf32", kTf32},
      {"f16x2", {Type::kFloat, 16, 2}},
      {"bf16x2", {Type::kBfloat, 16, 2}},
      {"s16x2", {Type::kSigned, 16, 2}},
      {"u16x2", {Type::kUnsigned, 16, 2}},
  };
  for (const auto& [known, type] : kTypes) {
    if (name == known) return type;
  }
  return std::nullopt;
}

std::optional<Space> SpaceNamed(std::string_view name) {
  if (name == "global") return Space::kGlobal;
  if (name == "shared" || name == "shared::cta") return Space::kShared;
  if (name == "param" || name == "param::entry") return Space::kParameter;
  if (name == "const") return Space::kConstant;
  if (name == "local") return Space::kLocal;
  return std::nullopt;
}

uint64_t LiteralBits(const Term& literal, Type type) {
  if (type == kPred) return literal.value != 0;
  if (literal.kind == Term::kFloat64 && type.width() == 32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
  }
  if (literal.kind == Term::kFloat32 && type == kF64) {
    return std::bit_cast<uint64_t>(
        double{std::bit_cast<float>(static_cast<uint32_t>(literal.value))});
  }
  return literal.value;
}

}  // namespace modelc::cuda::emulator
