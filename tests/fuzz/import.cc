#include "tests/fuzz/import.h"

#include "compiler/compiler.h"
#include "compiler/frontend/embedding/config.h"
#include "dialects/stablehlo/dialects.h"
#include "runtime/status_macros.h"
#include "tests/fuzz/scratch.h"

namespace modelc::fuzz {
namespace {

Frontend FrontendFor(std::string_view model) {
  if (embedding::IsConfig(model)) return Frontend::kEmbedding;
  return stablehlo::IsProgram(model) ? Frontend::kStablehlo : Frontend::kOnnx;
}

// Making one takes longer than most imports, but it never frees its types and attributes.
Compiler& RecentCompiler() {
  constexpr int kUses = 100;
  static std::unique_ptr<Compiler>& compiler = *new std::unique_ptr<Compiler>;
  static int uses = 0;
  if (uses++ % kUses == 0) {
    compiler = std::make_unique<Compiler>();
    compiler->context()->disableMultithreading();
  }
  return *compiler;
}

}  // namespace

absl::Status Import(std::string_view model, Frontend frontend) {
  if (FrontendFor(model) != frontend) return absl::InvalidArgumentError("it is of another format");
  // ONNX finds external data of this name.
  static const std::string path = WriteScratch("weights.bin", std::string(4096, 1));
  for (const Variant& variant : WithPrograms(model, {{.options = {.path = path}}})) {
    RETURN_IF_ERROR(RecentCompiler().Import(model, variant.options, variant.program).status());
  }
  return absl::OkStatus();
}

}  // namespace modelc::fuzz
