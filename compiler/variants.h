// Shape variants: one model, compiled for several sets of input shapes into one artifact.

#ifndef MODELC_COMPILER_VARIANTS_H_
#define MODELC_COMPILER_VARIANTS_H_

#include <map>
#include <string>
#include <vector>

#include "compiler/frontend/options.h"

namespace modelc {

struct Variant {
  std::string name;
  ImportOptions options;
  std::string program;  // Which of its programs, for a model that has several.
};

// By named dimension.
using DimChoices = std::map<std::string, std::vector<int64_t>>;

// A copy of `base` for each combination of sizes. Where there is a choice, its name gains that:
// "decode" becomes "decode,batch=1" and "decode,batch=8".
absl::StatusOr<std::vector<Variant>> VariantsOver(const Variant& base, const DimChoices& dims);

// Embedding tables have a lookup and an update for each of `shapes`, and one program that
// initialises them. Any other model has just those.
std::vector<Variant> WithPrograms(std::string_view model, std::vector<Variant> shapes);

}  // namespace modelc

#endif  // MODELC_COMPILER_VARIANTS_H_
