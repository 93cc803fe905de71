// modelc compile --header.

#include <filesystem>

#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/linking/c_header.h"
#include "tools/cli/linking/static_library.h"
#include "tools/cli/loading.h"

namespace modelc::cli {

absl::Status CompileLibrary(const Flags& flags) {
  if (flags.output.empty()) return UsageError("with --header, compile needs -o LIBRARY.a");
  ASSIGN_OR_RETURN(const std::unique_ptr<Loader> loader, Loader::Open(flags));
  ASSIGN_OR_RETURN(const Artifact artifact, loader->TakeArtifact());
  const CHeader header = MakeCHeader(artifact, std::filesystem::path(flags.header).stem());
  const Machine machine =
      artifact.manifest().arch().starts_with("aarch64") ? Machine::kAArch64 : Machine::kX86;
  ASSIGN_OR_RETURN(
      const Wrapping wrapping,
      About(flags.model, WrapAsLibrary(artifact.bytes().size(), header.symbol, machine)));

  // Neither file appears until both are written.
  const std::string_view library[] = {wrapping.front, artifact.bytes(), wrapping.back},
                         text[] = {header.text};
  ASSIGN_OR_RETURN(StagedFile staged_library, StagedFile::Write(flags.output, library));
  ASSIGN_OR_RETURN(StagedFile staged_header, StagedFile::Write(flags.header, text));
  RETURN_IF_ERROR(staged_library.Commit());
  return staged_header.Commit();
}

}  // namespace modelc::cli
