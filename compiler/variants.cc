#include "compiler/variants.h"

#include "absl/strings/str_format.h"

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

}  // namespace modelc
