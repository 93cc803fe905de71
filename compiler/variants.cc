#include "compiler/variants.h"

#include "absl/strings/str_format.h"
#include "compiler/frontend/embedding/config.h"
#include "compiler/frontend/embedding/importer.h"

namespace modelc {

absl::StatusOr<std::vector<Variant>> VariantsOver(const Variant& base, const DimChoices& dims) {
  constexpr size_t kMostVariants = 1024;
  std::vector<Variant> variants = {base};
  for (const auto& [symbol, sizes] : dims) {
    if (variants.size() * sizes.size() > kMostVariants) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the sizes combine into more than %d variants: list fewer", kMostVariants));
    }
    for (const Variant& partial : std::exchange(variants, {})) {
      for (const int64_t size : sizes) {
        Variant& variant = variants.emplace_back(partial);
        variant.options.dims[symbol] = size;
        if (sizes.size() == 1) continue;
        absl::StrAppendFormat(&variant.name, "%s%s=%d", partial.name.empty() ? "" : ",", symbol,
                              size);
      }
    }
  }
  return variants;
}

std::vector<Variant> WithPrograms(std::string_view model, std::vector<Variant> shapes) {
  if (!embedding::IsConfig(model)) return shapes;
  std::vector<Variant> variants;
  auto add = [&](std::string_view program, const std::string& name, const ImportOptions& options) {
    variants.push_back(
        {std::string(program) + (name.empty() ? "" : "," + name), options, std::string(program)});
  };
  for (const Variant& variant : shapes) {
    add(embedding::kLookUp, variant.name, variant.options);
    add(embedding::kUpdate, variant.name, variant.options);
  }
  add(embedding::kInitialise, "", shapes[0].options);
  return variants;
}

}  // namespace modelc
