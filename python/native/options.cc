#include "python/native/options.h"

#include "nanobind/stl/vector.h"

namespace modelc::python {
namespace {

std::string TextOf(nb::handle bytes) { return std::string(ViewOf(nb::cast<nb::bytes>(bytes))); }

std::string TextAt(const nb::dict& keywords, const char* name) {
  return keywords.contains(name) ? TextOf(keywords[name]) : "";
}

template <typename T>
std::optional<T> ValueAt(const nb::dict& keywords, const char* name) {
  return keywords.contains(name) ? std::optional(nb::cast<T>(keywords[name])) : std::nullopt;
}

nb::dict DictAt(const nb::dict& keywords, const char* name) {
  return ValueAt<nb::dict>(keywords, name).value_or(nb::dict());
}

api::GivenSizes SizesOf(const nb::dict& keywords) {
  api::GivenSizes sizes;
  for (const auto [input, shape] : DictAt(keywords, "shapes"))
    sizes.shapes[TextOf(input)] = nb::cast<std::vector<int64_t>>(shape);
  for (const auto [dim, choices] : DictAt(keywords, "dims"))
    sizes.dims[TextOf(dim)] = nb::cast<std::vector<int64_t>>(choices);
  return sizes;
}

}  // namespace

api::CompileOptions CompileOptionsOf(const nb::dict& keywords) {
  api::CompileOptions options{.spelling = Spelling::kKeywords,
                              .target = TextAt(keywords, "target"),
                              .arch = TextAt(keywords, "arch"),
                              .precision = TextAt(keywords, "precision"),
                              .winograd = ValueAt<bool>(keywords, "winograd"),
                              .sizes = SizesOf(keywords),
                              .dump_dir = TextAt(keywords, "dump_ir")};
  for (const auto [name, sizes] : DictAt(keywords, "variants"))
    options.variants.push_back({TextOf(name), SizesOf(nb::cast<nb::dict>(sizes))});
  for (const auto [input, output] : DictAt(keywords, "donate"))
    options.donations.emplace_back(TextOf(input), TextOf(output));
  return options;
}

api::RunOptions RunOptionsOf(const nb::dict& keywords) {
  return {.spelling = Spelling::kKeywords,
          .threads = ValueAt<int64_t>(keywords, "threads"),
          .emulate = ValueAt<bool>(keywords, "emulate").value_or(false),
          .seed = ValueAt<uint64_t>(keywords, "seed").value_or(0),
          .weights = TextAt(keywords, "weights")};
}

api::ProfileOptions ProfileOptionsOf(const nb::dict& keywords) {
  return {.spelling = Spelling::kKeywords,
          .runs = ValueAt<int64_t>(keywords, "runs"),
          .report = TextAt(keywords, "report"),
          .trace = TextAt(keywords, "trace")};
}

}  // namespace modelc::python
