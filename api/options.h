// What a caller may ask for. Each front door fills these in from its own flags, keywords or
// variables, and says with `spelling` how messages should name them.

#ifndef MODELC_API_OPTIONS_H_
#define MODELC_API_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "compiler/variants.h"
#include "runtime/spelling.h"

namespace modelc::api {

// A mistake in the options, as opposed to one in a model or its inputs.
inline absl::Status UsageError(const std::string& message) { return absl::NotFoundError(message); }

// What fixes a model's open shapes.
struct GivenSizes {
  bool empty() const { return shapes.empty() && dims.empty(); }

  std::map<std::string, std::vector<int64_t>> shapes;  // By input.
  DimChoices dims;  // By named dimension. Several sizes give a variant for each.
};

struct NamedSizes {
  std::string name;
  GivenSizes sizes;
};

// Text that is empty, like an optional that is not set, means the default.
struct CompileOptions {
  // Refuses values that no model could use.
  absl::Status Check() const;

  Spelling spelling = Spelling::kFlags;

  std::string target, arch, precision;
  std::optional<bool> winograd;
  // Switches for studying what each is worth.
  bool fusion = true, double_buffering = true;

  GivenSizes sizes;  // These hold for every variant.
  std::vector<NamedSizes> variants;
  // Then sizes that stay open are refused, as they are on tpu.
  bool needs_fixed_sizes = false;
  // Examples, which fix shapes too, and any values that decide shapes.
  std::vector<GivenInput> inputs;
  // Inputs by name, each with the output that may take over its memory.
  std::vector<std::pair<std::string, std::string>> donations;

  // A folder for the IR after each pass, and for each kernel's code. It bypasses the cache.
  std::string dump_dir;
  // If set, is called after each kernel, one call at a time.
  std::function<void(size_t done, size_t total)> progress;
};

struct RunOptions {
  // Refuses values that code for this target could not use.
  absl::Status Check(const std::string& target) const;
  int ThreadCount() const;

  Spelling spelling = Spelling::kFlags;
  std::optional<int64_t> threads;  // By default, one for each available CPU.
  bool emulate = false;            // Run a GPU's code on this CPU.
  uint64_t seed = 0;               // Of the model's random operators.
  std::string weights;  // A .safetensors file, whose tensors replace the model's weights.
};

struct ProfileOptions {
  absl::Status Check() const;
  bool WritesFiles() const { return !report.empty() || !trace.empty(); }

  Spelling spelling = Spelling::kFlags;
  std::optional<int64_t> runs;  // By default, about 3 seconds' worth.
  std::string report, trace;    // The files to write, if any.
};

}  // namespace modelc::api

#endif  // MODELC_API_OPTIONS_H_
