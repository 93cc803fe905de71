// modelc compile and modelc run.

#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"
#include "api/printable.h"
#include "api/profiling/table.h"
#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"
#include "tools/cli/commands.h"
#include "tools/cli/loading.h"
#include "tools/cli/npy.h"

namespace modelc::cli {
namespace {

std::string Summary(const HostTensor& tensor) {
  constexpr int64_t kShown = 6;
  const int64_t count = tensor.count();
  std::string text = "[";
  for (int64_t i = 0; i < std::min(count, kShown); ++i) {
    absl::StrAppendFormat(&text, "%s%.*g", i > 0 ? ", " : "", IsFloat(tensor.dtype()) ? 6 : 20,
                          tensor.DoubleAt(i));
  }
  if (count <= kShown) return text + "]";

  double least = INFINITY, most = -INFINITY, sum = 0;
  int64_t nans = 0, most_at = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.DoubleAt(i);
    nans += std::isnan(value);
    sum += value;
    least = std::min(least, value);
    if (value > most) {
      most = value;
      most_at = i;
    }
  }
  absl::StrAppendFormat(&text, ", ...]\n  min %.6g, mean %.6g, max %.6g at element %d", least,
                        sum / count, most, most_at);
  return nans == 0 ? text : absl::StrFormat("%s, %d NaN", text, nans);
}

std::string OutputPath(const std::string& folder, size_t index) {
  return absl::StrFormat("%s/output_%d.npy", folder, index);
}

// No file appears until all are written.
absl::Status WriteOutputs(const std::string& folder, const HostTensors& outputs) {
  RETURN_IF_ERROR(api::CreateFolder(folder));
  std::vector<StagedFile> files;
  for (const auto& [index, output] : llvm::enumerate(outputs)) {
    const std::string header = NpyHeader(output.spec());
    const std::string_view pieces[] = {header, output.bytes()};
    ASSIGN_OR_RETURN(StagedFile file, StagedFile::Write(OutputPath(folder, index), pieces));
    files.push_back(std::move(file));
  }
  for (StagedFile& file : files) RETURN_IF_ERROR(file.Commit());
  return absl::OkStatus();
}

}  // namespace

absl::Status Compile(const Flags& flags) {
  if (!flags.header.empty()) return CompileLibrary(flags);
  if (flags.output.empty()) return UsageError("compile needs -o OUT.mcx");
  ASSIGN_OR_RETURN(const std::unique_ptr<Loader> loader, Loader::Open(flags));
  if (!flags.run.weights.empty()) {
    ASSIGN_OR_RETURN(const Artifact artifact, loader->TakeArtifact());
    return WriteFile(flags.output, artifact.bytes());
  }
  ASSIGN_OR_RETURN(const auto compilation, loader->StartCompilation());
  ASSIGN_OR_RETURN(CompiledModel compiled, compilation->Compile());
  return WriteFile(flags.output, compiled.writer.Finish());
}

absl::Status Run(const Flags& flags) {
  ASSIGN_OR_RETURN(Loaded loaded, Load(flags, api::Purpose::kValues));
  api::Runner& runner = loaded.runner;
  const int files = flags.output_dir.empty() ? 0 : format::OwnOutputCount(runner.manifest());
  for (int index = 0; index < files; ++index) {
    RETURN_IF_ERROR(
        loaded.files_read.CheckDestination({"--output-dir", OutputPath(flags.output_dir, index)}));
  }
  Profiler profiler = Profiler::TotalsOnly(runner.manifest(), runner.instance().simulation());
  RETURN_IF_ERROR(About(flags.model, runner.Run(profiler.chip() ? &profiler : nullptr)));
  if (!runner.instance().reports()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const HostTensors outputs,
                   About(flags.model, api::OwnOutputs(runner.manifest(), runner.outputs())));
  if (!flags.output_dir.empty()) RETURN_IF_ERROR(WriteOutputs(flags.output_dir, outputs));
  for (auto [port, output] : llvm::zip(runner.manifest().outputs(), outputs)) {
    std::cout << api::Printable(port.name()) << ": " << output.spec().ToString() << " = "
              << Summary(output.AsReal()) << '\n';
  }
  if (profiler.chip())
    std::cout << api::SimulatedTime(*profiler.chip(), profiler.Total().ticks) << '\n';
  return absl::OkStatus();
}

}  // namespace modelc::cli
