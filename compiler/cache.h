// Keeps compiled artifacts on disk, so that a later process need not compile them again.
//
// An entry is an .mcx file, whose name is its key: the program's name, then a digest of each thing
// that decides the code. So two names show why one entry could not serve for the other.
//
//   jit_step.PROGRAM.OPTIONS.TARGET.CPU.BUILD.mcx
//
// Entries appear by renaming and are verified when read, so any processes may share a folder. The
// least recently used make room for new ones. Trouble with the folder never fails a compile.

#ifndef MODELC_COMPILER_CACHE_H_
#define MODELC_COMPILER_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/artifact/artifact.h"

namespace modelc {

struct TargetOptions;

// 32 hexadecimal digits, which depend on where the pieces end too.
std::string Digest(std::span<const std::string_view> pieces);
inline std::string Digest(std::string_view bytes) { return Digest({&bytes, 1}); }

// It covers the contents of a chip file, so take it when creating the Target.
std::string Digest(const TargetOptions& target);

// Of this build of modelc and this machine's CPU, which are part of every key.
std::string DigestOfCompiler();

struct CacheKey {
  std::string name;     // For people.
  std::string program;  // The Digest of all of the model, with any weights in other files.
  std::string options;  // Any text that tells apart the ways to import it, such as its shapes.
  std::string target;   // The Digest of the TargetOptions.
};

struct CompileCache {
  // From MODELC_COMPILE_CACHE, MODELC_COMPILE_CACHE_MB and MODELC_LOG_COMPILES.
  static absl::StatusOr<CompileCache> FromEnvironment();

  // The entry of `key`, or else the result of `compile`, which is stored. Any threads may call it.
  absl::StatusOr<Artifact> Get(const CacheKey& key,
                               absl::FunctionRef<absl::StatusOr<Artifact>()> compile) const;

  std::filesystem::path folder;  // If it is empty, nothing is kept.
  uint64_t max_bytes = 4'000'000'000;
  // If set, hears of each hit, and of each compile with its reason.
  std::function<void(const std::string& line)> log;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CACHE_H_
