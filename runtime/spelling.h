// How the caller writes its options, so that a message can tell it what to change.
//
// The same advice reads "--arch sm_80" from the command, "arch='sm_80'" from Python, and
// "MODELC_ARCH=sm_80" from JAX, which has only the environment.

#ifndef MODELC_RUNTIME_SPELLING_H_
#define MODELC_RUNTIME_SPELLING_H_

#include <cstdint>
#include <string>

namespace modelc {

// Those that messages mention.
enum class Option : uint8_t {
  kTarget,
  kArch,
  kPrecision,
  kWinograd,
  kShape,
  kDim,
  kVariant,
  kDonate,
  kInput,
  kDumpIr,
  kThreads,
  kEmulate,
  kRuns,
  kReport,
  kTrace,
};

enum class Spelling : uint8_t { kFlags, kKeywords, kEnvironment };

// "--arch", "`arch`" or "MODELC_ARCH". An option that has no variable is spelled as its keyword.
std::string Spell(Spelling spelling, Option option);
// The option with a value that is text.
std::string Spell(Spelling spelling, Option option, const std::string& value);

}  // namespace modelc

#endif  // MODELC_RUNTIME_SPELLING_H_
