#include "runtime/spelling.h"

#include <iterator>

namespace modelc {
namespace {

struct Names {
  const char *flag, *keyword, *variable = nullptr;
};

// By Option.
constexpr Names kNames[] = {
    {"--target", "target", "MODELC_TARGET"},
    {"--arch", "arch", "MODELC_ARCH"},
    {"--precision", "precision", "MODELC_PRECISION"},
    {"--winograd", "winograd", "MODELC_WINOGRAD"},
    {"--shape", "shapes"},
    {"--dim", "dims"},
    {"--variant", "variants"},
    {"--donate", "donate"},
    {"--input", "inputs"},
    {"--dump-ir", "dump_ir"},
    {"--threads", "threads"},
    {"--emulate", "emulate", "MODELC_EMULATE"},
    {"--runs", "runs"},
    {"-o", "report"},
    {"--trace", "trace"},
};
static_assert(std::size(kNames) == static_cast<size_t>(Option::kTrace) + 1);

}  // namespace

std::string Spell(Spelling spelling, Option option) {
  const Names& names = kNames[static_cast<size_t>(option)];
  if (spelling == Spelling::kFlags) return names.flag;
  if (spelling == Spelling::kEnvironment && names.variable) return names.variable;
  return std::string("`") + names.keyword + "`";
}

std::string Spell(Spelling spelling, Option option, const std::string& value) {
  const Names& names = kNames[static_cast<size_t>(option)];
  if (spelling == Spelling::kFlags) return names.flag + (" " + value);
  if (spelling == Spelling::kEnvironment && names.variable) return names.variable + ("=" + value);
  return names.keyword + ("='" + value + "'");
}

}  // namespace modelc
