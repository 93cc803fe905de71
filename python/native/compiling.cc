#include "python/native/compiling.h"

#include <filesystem>

#include "compiler/cache.h"
#include "compiler/mapped_file.h"
#include "runtime/fork_delay.h"
#include "runtime/host_device.h"
#include "runtime/status_macros.h"
#include "tools/cli/loading.h"

namespace modelc::python {
namespace {

// An imported module has all that the code depends on: weights from other files, the shapes, and
// the values of just those inputs that decide shapes.
std::string DigestOf(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().elideLargeResourceString(1));
  module.walk([&](mlir::Operation* op) {
    op->getAttrDictionary().walk([&](mlir::DenseResourceElementsAttr weights) {
      const std::string_view bytes(weights.getData().data(), weights.getData().size());
      for (size_t start = 0; start < bytes.size(); start += kSlabBytes) {
        text += Digest(bytes.substr(start, kSlabBytes));
        LetGo(bytes.substr(start, kSlabBytes));
      }
    });
  });
  return Digest(text);
}

absl::StatusOr<Artifact> ArtifactOf(cli::Loader& loader, const cli::Flags& flags, CacheKey key) {
  ASSIGN_OR_RETURN(const CompileCache cache, CompileCache::FromEnvironment());
  if (!loader.CheckIsModel().ok() || !flags.dump_dir.empty()) return loader.TakeArtifact();
  // A chip file may have changed between its digest and the loader's reading of it.
  if (key.target != Digest(flags.target)) return FileChangedError(flags.target.arch);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  for (const Variant& variant : loader.variants()) {
    ASSIGN_OR_RETURN(module, loader.Import(variant));
    key.program = Digest(key.program + DigestOf(*module));
    if (!variant.name.empty()) key.options += Digest(variant.name);
  }
  RETURN_IF_ERROR(loader.CheckWeightsUnchanged());
  const bool has_variants = !key.options.empty();
  return cache.Get(key, [&] { return loader.ToArtifact(has_variants ? nullptr : *module); });
}

}  // namespace

absl::StatusOr<std::shared_ptr<Executable>> Compile(const cli::Flags& flags,
                                                    std::optional<std::string_view> contents,
                                                    std::vector<GivenInput> inputs) {
  const ForkDelay delay;
  const DefaultFloatEnvironment for_folding_constants;
  CacheKey key{.name = std::filesystem::path(flags.model).stem(), .target = Digest(flags.target)};
  ASSIGN_OR_RETURN(const std::unique_ptr<cli::Loader> loader,
                   cli::Loader::Open(flags, contents, std::move(inputs)));
  ASSIGN_OR_RETURN(Artifact artifact, ArtifactOf(*loader, flags, std::move(key)));
  return std::make_shared<Executable>(std::move(artifact), flags, loader->files_read());
}

}  // namespace modelc::python
