#include "api/options.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "runtime/cpus.h"
#include "runtime/status_macros.h"

namespace modelc::api {
namespace {

constexpr int64_t kMostThreads = 1024, kMostRuns = 100'000'000;

absl::Status CheckCount(std::optional<int64_t> count, int64_t most, const std::string& option) {
  if (!count || (*count >= 1 && *count <= most)) return absl::OkStatus();
  return UsageError(absl::StrFormat("%s must be from 1 to %d, but is %d", option, most, *count));
}

absl::Status CheckSizes(const GivenSizes& sizes, Spelling spelling) {
  auto refuse = [&](Option option, const std::string& name, const char* what) {
    return UsageError(absl::StrFormat("%s gives '%s' %s", Spell(spelling, option), name, what));
  };
  auto is_negative = [](int64_t size) { return size < 0; };
  for (const auto& [input, shape] : sizes.shapes) {
    if (std::ranges::any_of(shape, is_negative))
      return refuse(Option::kShape, input, "a negative size");
  }
  for (const auto& [dim, choices] : sizes.dims) {
    if (choices.empty()) return refuse(Option::kDim, dim, "no size");
    if (std::ranges::any_of(choices, is_negative))
      return refuse(Option::kDim, dim, "a negative size");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CompileOptions::Check() const {
  RETURN_IF_ERROR(CheckSizes(sizes, spelling));
  for (const NamedSizes& variant : variants) {
    if (variant.name.empty())
      return UsageError(Spell(spelling, Option::kVariant) + " needs a name for each variant");
    RETURN_IF_ERROR(CheckSizes(variant.sizes, spelling));
    if (!variant.sizes.empty()) continue;
    return UsageError(spelling == Spelling::kFlags
                          ? "--variant " + variant.name + " needs a --dim or a --shape after it"
                          : "variant '" + variant.name + "' needs `dims` or `shapes`");
  }
  return absl::OkStatus();
}

absl::Status RunOptions::Check(const std::string& target) const {
  if (emulate && target != "cuda") {
    return UsageError(Spell(spelling, Option::kEmulate) + " needs " +
                      Spell(spelling, Option::kTarget, "cuda"));
  }
  return CheckCount(threads, kMostThreads, Spell(spelling, Option::kThreads));
}

int RunOptions::ThreadCount() const {
  return threads ? static_cast<int>(*threads) : AvailableCpus();
}

absl::Status ProfileOptions::Check() const {
  return CheckCount(runs, kMostRuns, Spell(spelling, Option::kRuns));
}

}  // namespace modelc::api
