#include "compiler/frontend/options.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/frontend/conversion.h"
#include "dialects/limits.h"
#include "llvm/ADT/STLExtras.h"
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
    *text += dim.size ? std::to_string(*dim.size) : dim.symbol;
  };
  return absl::StrCat(NameOf(input.dtype), "[",
                      input.dims ? absl::StrJoin(*input.dims, " x ", append) : "...", "]");
}

// The model's own names of dimensions.
std::set<std::string> SymbolsOf(std::span<const DeclaredInput> declared) {
  std::set<std::string> symbols;
  for (const DeclaredInput& input : declared) {
    for (const auto& dim : input.dims.value_or(std::vector<DeclaredInput::Dim>())) {
      if (!dim.symbol.empty()) symbols.insert(dim.symbol);
    }
  }
  return symbols;
}

std::vector<DeclaredInput> WithAllNamed(std::span<const DeclaredInput> declared) {
  std::set<std::string> taken = SymbolsOf(declared);
  std::vector<DeclaredInput> named(declared.begin(), declared.end());
  for (DeclaredInput& input : named) {
    if (!input.dims) continue;
    for (auto [position, dim] : llvm::enumerate(*input.dims)) {
      if (dim.size || !dim.symbol.empty()) continue;
      dim.symbol = absl::StrCat(input.name, "_dim", position);
      while (!taken.insert(dim.symbol).second) dim.symbol += '_';
    }
  }
  return named;
}

// Whether two open dimensions, from `first` on, look like the height and the width of an image.
bool IsImageFrom(std::span<const DeclaredInput::Dim> dims, size_t first) {
  constexpr int64_t kMostChannels = 4;
  if (first + 1 >= dims.size() || dims[first].size || dims[first + 1].size) return false;
  auto is_channels = [&](size_t at) { return dims[at].size.value_or(INT64_MAX) <= kMostChannels; };
  if (dims.size() == 3) return is_channels(first == 0 ? 2 : 0);
  return dims.size() == 4 && (first == 2 || (first == 1 && is_channels(3)));
}

// A guess for each open dimension, by where it stands: a batch, the side of an image, or a length.
Dims TypicalSizes(std::span<const DeclaredInput> declared) {
  constexpr int64_t kBatch = 1, kSide = 224, kLength = 128;
  Dims typical;
  for (const DeclaredInput& input : declared) {
    if (!input.dims) continue;
    const std::span dims = *input.dims;
    for (size_t i = 0; i < dims.size(); ++i) {
      const bool is_side = IsImageFrom(dims, i) || (i > 0 && IsImageFrom(dims, i - 1));
      const int64_t guess = is_side ? kSide : i == 0 && dims.size() > 1 ? kBatch : kLength;
      int64_t& size = typical.try_emplace(dims[i].symbol, guess).first->second;
      size = std::min(size, guess);
    }
  }
  return typical;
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
  const std::set<std::string> symbols = SymbolsOf(declared);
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

// The sizes of `dims`, and symbols for the others.
Sizes SizesOf(std::span<const DeclaredInput::Dim> declared, const Dims& dims, const Dims& typical) {
  Sizes sizes;
  for (const auto& [size, symbol] : declared) {
    if (size || dims.contains(symbol)) {
      sizes.push_back(size ? *size : dims.at(symbol));
    } else {
      sizes.emplace_back(Symbol{.name = symbol, .typical = typical.at(symbol)});
    }
  }
  return sizes;
}

absl::Status CheckLimits(const std::string& name, const SizedInput& input) {
  if (std::ssize(input.sizes) > limits::kRank) {
    return absl::UnimplementedError(absl::StrFormat(
        "input '%s': modelc does not support more than %d dimensions", name, limits::kRank));
  }
  TensorSpec least{input.dtype};
  double elements = 1;
  for (const Size size : input.sizes) {
    least.shape.push_back(size.is_open() ? 1 : size.fixed());
    elements *= std::max<int64_t>(least.shape.back(), 1);
  }
  if (least.IsValid() && elements <= limits::kElements) return absl::OkStatus();
  return Invalid("input '%s' would be %s, which is too large: the limit is 2^44 elements", name,
                 least.ToString());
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

// If `refusal` is set, an open size is an error with that code.
absl::StatusOr<std::vector<SizedInput>> SizeAll(std::span<const DeclaredInput> as_declared,
                                                const ImportOptions& options,
                                                std::optional<absl::StatusCode> refusal) {
  const std::vector<DeclaredInput> declared = WithAllNamed(as_declared);
  std::vector<std::string> names;
  names.reserve(declared.size());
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

  const Dims typical = TypicalSizes(declared);
  const std::set<std::string> own_names = SymbolsOf(as_declared);
  std::vector<SizedInput> inputs;
  OpenSizes open;
  for (size_t i = 0; i < declared.size(); ++i) {
    SizedInput input{.dtype = declared[i].dtype, .value = given[i] ? &given[i]->tensor : nullptr};
    if (fixed[i]) {
      input.sizes.assign(fixed[i]->shape.begin(), fixed[i]->shape.end());
    } else if (declared[i].dims) {
      input.sizes = SizesOf(*declared[i].dims, dims, typical);
    } else {
      open.inputs.insert(names[i]);
    }
    RETURN_IF_ERROR(CheckLimits(names[i], input));
    for (const Size size : input.sizes) {
      if (size.is_fixed() || !refusal) continue;
      const std::string& symbol = size.AsSymbol()->name;
      own_names.contains(symbol) ? open.symbols.insert(symbol) : open.inputs.insert(names[i]);
    }
    inputs.push_back(std::move(input));
  }
  if (open.empty()) return inputs;
  const std::string advice =
      absl::StrFormat("give %s, or give the inputs with %s", OptionsThatFix(open, options.spelling),
                      Spell(options.spelling, Option::kInput));
  if (!refusal)
    return Invalid("the model does not say how many dimensions some inputs have: %s", advice);
  return absl::Status(*refusal,
                      "some sizes of the inputs are open, but must be known here: " + advice);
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

absl::StatusOr<std::vector<SizedInput>> SizeInputs(std::span<const DeclaredInput> declared,
                                                   const ImportOptions& options) {
  return SizeAll(
      declared, options,
      options.needs_fixed_sizes ? std::optional(absl::StatusCode::kUnimplemented) : std::nullopt);
}

std::string OptionsThatFix(std::set<std::string> symbols, Spelling spelling) {
  return OptionsThatFix(OpenSizes{.symbols = std::move(symbols)}, spelling);
}

absl::StatusOr<std::vector<ResolvedInput>> ResolveInputs(std::span<const DeclaredInput> declared,
                                                         const ImportOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<SizedInput> inputs,
                   SizeAll(declared, options, absl::StatusCode::kInvalidArgument));
  std::vector<ResolvedInput> resolved;
  resolved.reserve(inputs.size());
  for (const SizedInput& input : inputs)
    resolved.push_back({{input.dtype, SizesRef(input.sizes).fixed().vec()}, input.value});
  return resolved;
}

}  // namespace modelc
