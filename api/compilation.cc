#include "api/compilation.h"

#include <filesystem>
#include <mutex>

#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

absl::StatusOr<std::vector<Variant>> ShapeVariantsOf(const CompileOptions& options) {
  std::vector<Variant> variants;
  for (auto [name, sizes] :
       options.variants.empty() ? std::vector<NamedSizes>(1) : options.variants) {
    sizes.shapes.insert(options.sizes.shapes.begin(), options.sizes.shapes.end());
    sizes.dims.insert(options.sizes.dims.begin(), options.sizes.dims.end());
    const Variant base{name,
                       {.shapes = sizes.shapes,
                        .inputs = options.inputs,
                        .donations = options.donations,
                        .spelling = options.spelling}};
    ASSIGN_OR_RETURN(const std::vector<Variant> more, VariantsOver(base, sizes.dims));
    llvm::append_range(variants, more);
  }
  for (Variant& variant : variants) variant.options.skips_unfit_inputs = variants.size() > 1;
  return variants;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Compilation>> Compilation::Start(const Source& source,
                                                                const Target& target,
                                                                const CompileOptions& options) {
  RETURN_IF_ERROR(source.CheckIsModel());
  RETURN_IF_ERROR(options.Check());
  ASSIGN_OR_RETURN(std::vector<Variant> shapes, ShapeVariantsOf(options));
  std::unique_ptr<Compilation> compilation(new Compilation(source, target, options));
  compilation->variants_ = WithPrograms(source.contents(), std::move(shapes));
  for (Variant& variant : compilation->variants_) {
    variant.options.path = source.is_file() ? source.name() : "";
    variant.options.needs_fixed_sizes = options.needs_fixed_sizes || target.name() == "tpu";
  }
  return compilation;
}

absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> Compilation::Import(const Variant& variant) {
  auto module = compiler_.Import(source_.contents(), variant.options, variant.program);
  RETURN_IF_ERROR(source_.CheckWeightsUnchanged());
  return About(source_.name(), std::move(module));
}

absl::StatusOr<CompiledModel> Compilation::Compile(mlir::ModuleOp module) {
  CodegenOptions codegen{.progress = options_.progress};
  absl::Status dumped;
  std::mutex dumping;
  if (!options_.dump_dir.empty()) {
    RETURN_IF_ERROR(CreateFolder(options_.dump_dir));
    codegen.dump = [&](const std::string& name, std::string_view text) {
      const std::lock_guard lock(dumping);
      const Destination file{Spell(options_.spelling, Option::kDumpIr),
                             options_.dump_dir + "/" + name};
      dumped.Update(source_.files_read().CheckDestination(file));
      if (dumped.ok()) dumped = WriteFile(file.path, text);
    };
  }
  absl::StatusOr<CompiledModel> compiled =
      module ? compiler_.Compile(module, target_, codegen)
             : compiler_.Compile(source_.contents(), variants_, target_, codegen);
  RETURN_IF_ERROR(dumped);
  RETURN_IF_ERROR(source_.CheckWeightsUnchanged());
  return About(source_.name(), std::move(compiled));
}

absl::StatusOr<Artifact> Compilation::ToArtifact(mlir::ModuleOp module) {
  ASSIGN_OR_RETURN(CompiledModel compiled, Compile(module));
  return std::move(compiled).ToArtifact();
}

absl::Status CreateFolder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error ? absl::UnavailableError(path + ": cannot make the folder: " + error.message())
               : absl::OkStatus();
}

}  // namespace modelc::api
