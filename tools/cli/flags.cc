#include "tools/cli/flags.h"

#include "absl/strings/str_format.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Option/ArgList.h"
#include "llvm/Option/OptTable.h"
#include "llvm/Option/Option.h"

namespace modelc::cli {
namespace {

using llvm::StringRef;
using llvm::opt::Arg;
using llvm::opt::DefaultVis;
using llvm::opt::HelpHidden;
using llvm::opt::Visibility;

// The visibilities that flags.td names. DefaultVis is that of the flags that all commands have.
enum CommandBit : unsigned {
  kCompile = DefaultVis << 1,
  kRun = DefaultVis << 2,
  kBench = DefaultVis << 3,
  kProfile = DefaultVis << 4,
  kCheck = DefaultVis << 5,
  kInspect = DefaultVis << 6,
  kSweep = DefaultVis << 7,
};

Visibility VisibilityOf(StringRef command) {
  const CommandBit own = llvm::StringSwitch<CommandBit>(command)
                             .Case("compile", kCompile)
                             .Case("run", kRun)
                             .Case("bench", kBench)
                             .Case("profile", kProfile)
                             .Case("sweep", kSweep)
                             .Case("check", kCheck)
                             .Case("inspect", kInspect);
  return Visibility(own | unsigned{DefaultVis});
}

enum FlagId : unsigned {
  OPT_INVALID = 0,
#define OPTION(...) LLVM_MAKE_OPT_ID(__VA_ARGS__),
#include "tools/cli/flags.inc"
#undef OPTION
};

#define OPTTABLE_STR_TABLE_CODE
#define OPTTABLE_PREFIXES_TABLE_CODE
#include "tools/cli/flags.inc"
#undef OPTTABLE_STR_TABLE_CODE
#undef OPTTABLE_PREFIXES_TABLE_CODE

constexpr llvm::opt::OptTable::Info kFlagInfos[] = {
#define OPTION(...) LLVM_CONSTRUCT_OPT_INFO(__VA_ARGS__),
#include "tools/cli/flags.inc"
#undef OPTION
};

struct FlagTable : llvm::opt::GenericOptTable {
  FlagTable() : GenericOptTable(OptionStrTable, OptionPrefixesTable, kFlagInfos) {}
};

bool ParseSize(StringRef text, int64_t& size) {
  return llvm::to_integer(text, size, 10) && size >= 0;
}

// Before any --variant, those that hold for all.
api::GivenSizes& CurrentSizes(api::CompileOptions& options) {
  return options.variants.empty() ? options.sizes : options.variants.back().sizes;
}

bool SetShape(StringRef value, api::CompileOptions& options) {
  const auto [name, sizes] = value.rsplit('=');
  std::vector<int64_t> shape;
  for (StringRef size : llvm::split(sizes, sizes.contains(',') ? ',' : 'x')) {
    if (!sizes.empty() && !ParseSize(size, shape.emplace_back())) return false;
  }
  CurrentSizes(options).shapes[name.str()] = shape;
  return value.contains('=');
}

bool SetDim(StringRef value, api::CompileOptions& options) {
  const auto [name, list] = value.rsplit('=');
  std::vector<int64_t>& sizes = CurrentSizes(options).dims[name.str()];
  sizes.clear();
  return llvm::all_of(llvm::split(list, ','),
                      [&](StringRef size) { return ParseSize(size, sizes.emplace_back()); });
}

bool AddVariant(StringRef name, api::CompileOptions& options) {
  options.variants.push_back({.name = name.str()});
  return !name.starts_with("-");  // That is the next flag, after a name that was forgotten.
}

bool AddDonation(StringRef value, api::CompileOptions& options) {
  const auto [input, output] = value.split('=');
  options.donations.emplace_back(input, output);
  return !input.empty() && !output.empty();
}

// Returns false if the flag's value is malformed.
bool Apply(const Arg& flag, StringRef command, Flags& flags) {
  const bool has_value = flag.getNumValues() > 0;
  const StringRef value = has_value ? flag.getValue() : "";
  if (has_value && value.empty()) return false;
  switch (flag.getOption().getID()) {
      // clang-format off
    case OPT_Input: flags.input_files.emplace_back(value); break;
    case OPT_Shape: return SetShape(value, flags.compile);
    case OPT_Dim: return SetDim(value, flags.compile);
    case OPT_Variant: return AddVariant(value, flags.compile);
    case OPT_Donate: return AddDonation(value, flags.compile);
    case OPT_Target: flags.compile.target = value; break;
    case OPT_Arch: flags.compile.arch = value; break;
    case OPT_Precision: flags.compile.precision = value; break;
    case OPT_Winograd: flags.compile.winograd = true; break;
    case OPT_NoWinograd: flags.compile.winograd = false; break;
    case OPT_NoFusion: flags.compile.fusion = false; break;
    case OPT_NoDoubleBuffering: flags.compile.double_buffering = false; break;
    case OPT_DumpIr: flags.compile.dump_dir = value; break;
    case OPT_Weights: flags.run.weights = value; break;
    case OPT_Threads: return llvm::to_integer(value, flags.run.threads.emplace(), 10);
    case OPT_Seed: return llvm::to_integer(value, flags.run.seed, 10);
    case OPT_Emulate: flags.run.emulate = true; break;
    case OPT_Runs: return llvm::to_integer(value, flags.profile.runs.emplace(), 10);
    case OPT_Seconds: return llvm::to_float(value, flags.sweep_seconds) && flags.sweep_seconds > 0;
    case OPT_Output: (command == "profile" ? flags.profile.report : flags.output) = value; break;
    case OPT_Header: flags.header = value; break;
    case OPT_OutputDir: flags.output_dir = value; break;
    case OPT_Trace: flags.profile.trace = value; break;
    case OPT_Json: flags.json = true; break;
    case OPT_Help: flags.help = true; break;
    default: llvm_unreachable("every flag of flags.td needs a case here");
      // clang-format on
  }
  return true;
}

absl::Status UnknownFlag(const FlagTable& table, const std::string& command, StringRef argument) {
  constexpr unsigned kShortestSuggestion = 3;  // Any two letters are near -o and -h.
  constexpr unsigned kMostEdits = 2;
  const std::string name = argument.split('=').first.str();
  std::string nearest;
  const unsigned edits =
      table.findNearest(name, nearest, VisibilityOf(command), kShortestSuggestion);
  if (edits == 0) return UsageError(name + " takes no value");
  const std::string advice =
      edits <= kMostEdits ? "did you mean " + nearest + "?" : "see `modelc " + command + " --help`";
  return UsageError(absl::StrFormat("%s has no flag %s: %s", command, name, advice));
}

absl::Status BadValue(const FlagTable& table, StringRef command, const Arg& flag) {
  const llvm::opt::Option& option = flag.getOption();
  const StringRef help = table.getOptionHelpText(option.getID(), VisibilityOf(command));
  return UsageError(absl::StrFormat("cannot use '%s' for %s %s: %s", flag.getValue(),
                                    option.getPrefixedName().str(), option.getMetaVar().str(),
                                    help.split('\n').first.str()));
}

}  // namespace

absl::StatusOr<Flags> ParseFlags(const std::string& command,
                                 std::span<const std::string> arguments) {
  std::vector<const char*> words;
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  const FlagTable table;
  unsigned unfinished_flag = 0;
  unsigned missing_values = 0;
  const llvm::opt::InputArgList parsed =
      table.ParseArgs(words, unfinished_flag, missing_values, VisibilityOf(command));

  Flags flags;
  flags.compile.needs_fixed_sizes = command == "sweep";  // It times kernels by themselves.
  for (const Arg* argument : parsed) {
    if (argument->getOption().matches(OPT_UNKNOWN)) {
      return UnknownFlag(table, command, argument->getValue());
    }
    if (!argument->getOption().matches(OPT_INPUT)) {
      if (!Apply(*argument, command, flags)) return BadValue(table, command, *argument);
    } else if (flags.model.empty()) {
      flags.model = argument->getValue();
    } else {
      return UsageError(absl::StrFormat("%s takes one model, but got %s and %s", command,
                                        flags.model, argument->getValue()));
    }
  }
  const std::string see_help = ": see `modelc " + command + " --help`";
  if (missing_values > 0) {
    return UsageError(arguments[unfinished_flag] + " needs a value" + see_help);
  }
  if (flags.model.empty() && !flags.help) return UsageError(command + " needs a model" + see_help);
  return flags;
}

std::string FormatHelp(const std::string& command, const std::string& overview,
                       const std::string& usage) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  FlagTable().printHelp(stream, usage.c_str(), overview.c_str(), /*ShowHidden=*/false,
                        /*ShowAllAliases=*/false, VisibilityOf(command));
  return text;
}

}  // namespace modelc::cli
