#include "compiler/frontend/options.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/frontend/conversion.h"
#include "dialects/limits.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

using Dims = std::map<std::string, int64_t>;

template <typename... Arguments>
absl::Status Invalid(const absl::FormatSpec<Arguments...>& format, const Arguments&... arguments) {
  return absl::InvalidArgumentError(absl::StrFormat(format, arguments...));
}

absl::Status NoSuchInput(const std::string& name, std::span<const std::string> names) {
  return Invalid("there is no input '%s': the inputs are %s", name,
                 names.empty() ? "none" : absl::StrJoin(names, ", "));
}

std::string ToString(const DeclaredInput& input) {
  auto append = [](std::string* text, const DeclaredInput::Dim& dim) {
    *text += dim.size ? std::to_string(*dim.size) : dim.symbol.empty() ? "?" : dim.symbol;
  };
  return absl::StrCat(NameOf(input.dtype), "[",
                      input.dims ? absl::StrJoin(*input.dims, " x ", append) : "...", "]");
}

// Checks a shape against the declaration, and learns the sizes of its symbols.
absl::Status Bind(const DeclaredInput& input, const TensorSpec& spec, const std::string& source,
                  Dims& dims) {
  auto mismatch = [&](const std::string& more) {
    return Invalid("input '%s' is %s%s, but %s gives %s", input.name, ToString(input), more, source,
                   spec.ToString());
  };
  if (!IsConvertible(spec.dtype, input.dtype)) return mismatch("");
  if (!input.dims) return absl::OkStatus();
  if (input.dims->size() != spec.shape.size()) return mismatch("");
  for (size_t i = 0; i < spec.shape.size(); ++i) {
    const auto& [size, symbol] = (*input.dims)[i];
    if (size && *size != spec.shape[i]) return mismatch("");
    if (symbol.empty()) continue;
    const int64_t known = dims.try_emplace(symbol, spec.shape[i]).first->second;
    if (known != spec.shape[i]) return mismatch(absl::StrFormat(" with %s = %d", symbol, known));
  }
  return absl::OkStatus();
}

bool Fits(const DeclaredInput& input, const GivenInput& given,
          const std::optional<TensorSpec>& fixed, Dims dims) {
  const TensorSpec& spec = given.tensor.spec();
  return fixed.value_or(spec).shape == spec.shape && Bind(input, spec, given.source, dims).ok();
}

absl::Status CheckNames(std::span<const DeclaredInput> declared, std::span<const std::string> names,
                        const ImportOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(names, name) == 0) return NoSuchInput(name, names);
  }
  std::set<std::string> symbols;
  for (const DeclaredInput& input : declared) {
    for (const auto& dim : input.dims.value_or(std::vector<DeclaredInput::Dim>())) {
      if (!dim.symbol.empty()) symbols.insert(dim.symbol);
    }
  }
  for (const auto& [symbol, size] : options.dims) {
    if (symbols.contains(symbol)) continue;
    return Invalid("no input has a dimension '%s': the named dimensions are %s", symbol,
                   symbols.empty() ? "none" : absl::StrJoin(symbols, ", "));
  }
  return absl::OkStatus();
}

// The sizes that nothing has fixed.
struct OpenSizes {
  bool empty() const { return symbols.empty() && inputs.empty(); }

  std::set<std::string> symbols;
  std::set<std::string> inputs;  // Those with an open size that has no symbol.
};

// The input's shape with the sizes of `dims`. It adds any others to `open`.
TensorSpec Substitute(const DeclaredInput& input, const Dims& dims, OpenSizes& open) {
  TensorSpec spec{input.dtype};
  if (!input.dims) open.inputs.insert(input.name);
  for (const auto& [size, symbol] : input.dims.value_or(std::vector<DeclaredInput::Dim>())) {
    if (size || dims.contains(symbol)) {
      spec.shape.push_back(size ? *size : dims.at(symbol));
    } else if (symbol.empty()) {
      open.inputs.insert(input.name);
    } else {
      open.symbols.insert(symbol);
    }
  }
  return spec;
}

// "--dim batch=N --shape x=AxBx...", or "dims={'batch': N}, shapes={'x': (A, B, ...)}".
std::string OptionsThatFix(const OpenSizes& open, Spelling spelling) {
  std::vector<std::string> options;
  if (spelling == Spelling::kFlags) {
    for (const std::string& symbol : open.symbols) options.push_back("--dim " + symbol + "=N");
    for (const std::string& input : open.inputs) options.push_back("--shape " + input + "=AxBx...");
    return absl::StrJoin(options, " ");
  }
  auto add_dict = [&](const char* keyword, const std::set<std::string>& keys, const char* value) {
    auto entry = [&](std::string* text, const std::string& key) {
      absl::StrAppend(text, "'", key, "': ", value);
    };
    if (!keys.empty())
      options.push_back(absl::StrCat(keyword, "={", absl::StrJoin(keys, ", ", entry), "}"));
  };
  add_dict("dims", open.symbols, "N");
  add_dict("shapes", open.inputs, "(A, B, ...)");
  return absl::StrJoin(options, ", ");
}

}  // namespace

absl::StatusOr<std::vector<const GivenInput*>> MatchInputs(std::span<const std::string> names,
                                                           std::span<const GivenInput> given) {
  std::vector<const GivenInput*> matched(names.size());
  for (const GivenInput& input : given) {
    if (input.name.empty()) continue;
    const size_t index = std::ranges::find(names, input.name) - names.begin();
    if (index == names.size()) return About(input.source, NoSuchInput(input.name, names));
    if (matched[index]) return Invalid("input '%s' is given twice", input.name);
    matched[index] = &input;
  }
  auto next = matched.begin();
  for (const GivenInput& input : given) {
    if (!input.name.empty()) continue;
    next = std::find(next, matched.end(), nullptr);
    if (next == matched.end()) {
      return Invalid("the model has %d input(s), but %d were given", names.size(), given.size());
    }
    *next = &input;
  }
  return matched;
}

absl::StatusOr<std::vector<ResolvedInput>> ResolveInputs(std::span<const DeclaredInput> declared,
                                                         const ImportOptions& options) {
  std::vector<std::string> names;
  for (const DeclaredInput& input : declared) names.push_back(input.name);
  RETURN_IF_ERROR(CheckNames(declared, names, options));
  ASSIGN_OR_RETURN(std::vector<const GivenInput*> given, MatchInputs(names, options.inputs));

  const std::string shape_option = Spell(options.spelling, Option::kShape);
  Dims dims = options.dims;
  std::vector<std::optional<TensorSpec>> fixed(declared.size());
  for (size_t i = 0; i < declared.size(); ++i) {
    if (auto shape = options.shapes.find(names[i]); shape != options.shapes.end()) {
      fixed[i] = {declared[i].dtype, shape->second};
      RETURN_IF_ERROR(Bind(declared[i], *fixed[i], shape_option, dims));
    }
    if (options.skips_unfit_inputs && given[i] && !Fits(declared[i], *given[i], fixed[i], dims)) {
      given[i] = nullptr;
    }
    if (given[i] == nullptr) continue;
    const TensorSpec& spec = given[i]->tensor.spec();
    RETURN_IF_ERROR(Bind(declared[i], spec, given[i]->source, dims));
    if (fixed[i] && fixed[i]->shape != spec.shape) {
      return Invalid("%s makes input '%s' %s, but %s gives %s", shape_option, names[i],
                     fixed[i]->ToString(), given[i]->source, spec.ToString());
    }
    // Integers may decide shapes, so they have to fit by now.
    if (!IsFloat(spec.dtype) && !IsComplex(spec.dtype)) {
      RETURN_IF_ERROR(About(given[i]->source + ", as input '" + names[i] + "'",
                            Convert(given[i]->tensor, declared[i].dtype).status()));
    }
    fixed[i] = {declared[i].dtype, spec.shape};
  }

  std::vector<ResolvedInput> resolved;
  OpenSizes open;
  for (size_t i = 0; i < declared.size(); ++i) {
    const TensorSpec spec = fixed[i] ? *fixed[i] : Substitute(declared[i], dims, open);
    if (std::ssize(spec.shape) > limits::kRank) {
      return absl::UnimplementedError(absl::StrFormat(
          "input '%s': modelc does not support more than %d dimensions", names[i], limits::kRank));
    }
    double elements = 1;
    for (int64_t size : spec.shape) elements *= std::max<int64_t>(size, 1);
    if (!spec.IsValid() || elements > limits::kElements) {
      return Invalid("input '%s' would be %s, which is too large: the limit is 2^44 elements",
                     names[i], spec.ToString());
    }
    resolved.push_back({spec, given[i] ? &given[i]->tensor : nullptr});
  }
  if (open.empty()) return resolved;
  return Invalid("some sizes of the inputs are open: give %s, or give the inputs with %s",
                 OptionsThatFix(open, options.spelling), Spell(options.spelling, Option::kInput));
}

}  // namespace modelc
