// What the user says about a model's inputs.

#ifndef MODELC_COMPILER_FRONTEND_OPTIONS_H_
#define MODELC_COMPILER_FRONTEND_OPTIONS_H_

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/host_tensor.h"
#include "dialects/graph/size.h"
#include "runtime/spelling.h"

namespace modelc {

struct GivenInput {
  std::string name;    // Empty for the next input that is not given by name.
  std::string source;  // For messages.
  HostTensor tensor;
};

struct ImportOptions {
  std::map<std::string, std::vector<int64_t>> shapes;  // By input.
  std::map<std::string, int64_t> dims;                 // By symbol.
  // These fix shapes too, and any values that decide shapes.
  std::vector<GivenInput> inputs;
  // Of the model's file, beside which its external data is. Empty if it came from memory.
  std::string path;
  // Then one of another shape is ignored, since it is meant for another variant.
  bool skips_unfit_inputs = false;
  // Inputs by name, each with the output that may take over its memory.
  std::vector<std::pair<std::string, std::string>> donations;
  // Then a dimension of an input that nothing fixes is refused, with the options that would fix it.
  bool needs_fixed_sizes = false;
  Spelling spelling = Spelling::kFlags;
};

// For each name, the input that was given for it, or null.
absl::StatusOr<std::vector<const GivenInput*>> MatchInputs(std::span<const std::string> names,
                                                           std::span<const GivenInput> given);

// A model's input as its file declares it.
struct DeclaredInput {
  struct Dim {
    std::optional<int64_t> size;
    std::string symbol;  // May be empty, even without a size.
  };

  std::string name;
  DType dtype;
  std::optional<std::vector<Dim>> dims;  // Nothing if even the rank is open.
};

struct SizedInput {
  DType dtype;
  Sizes sizes;
  const HostTensor* value;  // Null unless it was given.
};

// Fixes the dimensions that the options give, and makes a symbol of each other one. Dimensions of
// one name are one symbol. The first dimension of `x` is called "x_dim0" if it has no name.
absl::StatusOr<std::vector<SizedInput>> SizeInputs(std::span<const DeclaredInput> declared,
                                                   const ImportOptions& options);

// "--dim batch=N --dim tokens=N", or "dims={'batch': N, 'tokens': N}".
std::string OptionsThatFix(std::set<std::string> symbols, Spelling spelling);

struct ResolvedInput {
  TensorSpec spec;
  const HostTensor* value;  // Null unless it was given.
};

// As SizeInputs, where the caller has to give every size on any target.
absl::StatusOr<std::vector<ResolvedInput>> ResolveInputs(std::span<const DeclaredInput> declared,
                                                         const ImportOptions& options);

}  // namespace modelc

#endif  // MODELC_COMPILER_FRONTEND_OPTIONS_H_
