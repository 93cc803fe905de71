#include "tools/cli/flags.h"

#include "absl/strings/str_format.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc::cli {
namespace {

using api::CompileOptions;
using api::ProfileOptions;
using llvm::StringRef;

struct Flag {
  bool AppliesTo(StringRef command) const {
    return commands.empty() || llvm::is_contained(llvm::split(commands, ' '), command);
  }

  StringRef name;
  StringRef value;     // As the help shows it. Empty for a switch.
  StringRef commands;  // Empty for all.
  StringRef help;
  bool (*set)(Flags&, StringRef);  // False if the value is malformed.
};

bool SetText(std::string& field, StringRef value) {
  field = value;
  return !value.empty();
}

template <std::string Flags::* kField>
bool SetText(Flags& flags, StringRef value) {
  return SetText(flags.*kField, value);
}

template <std::string CompileOptions::* kField>
bool SetCompileText(Flags& flags, StringRef value) {
  return SetText(flags.compile.*kField, value);
}

template <std::string ProfileOptions::* kField>
bool SetProfileText(Flags& flags, StringRef value) {
  return SetText(flags.profile.*kField, value);
}

template <auto kField, bool kValue>
bool SetCompileSwitch(Flags& flags, StringRef) {
  flags.compile.*kField = kValue;
  return true;
}

template <bool Flags::* kField>
bool SetSwitch(Flags& flags, StringRef) {
  flags.*kField = true;
  return true;
}

bool SetEmulate(Flags& flags, StringRef) {
  flags.run.emulate = true;
  return true;
}

bool SetThreads(Flags& flags, StringRef value) {
  return llvm::to_integer(value, flags.run.threads.emplace(), 10);
}

bool SetRuns(Flags& flags, StringRef value) {
  return llvm::to_integer(value, flags.profile.runs.emplace(), 10);
}

bool ParseSize(StringRef text, int64_t& size) {
  return llvm::to_integer(text, size, 10) && size >= 0;
}

// Before any --variant, those that hold for all.
api::Sizes& CurrentSizes(Flags& flags) {
  CompileOptions& options = flags.compile;
  return options.variants.empty() ? options.sizes : options.variants.back().sizes;
}

bool SetShape(Flags& flags, StringRef value) {
  const auto [name, sizes] = value.rsplit('=');
  std::vector<int64_t> shape;
  for (StringRef size : llvm::split(sizes, sizes.contains(',') ? ',' : 'x')) {
    if (!sizes.empty() && !ParseSize(size, shape.emplace_back())) return false;
  }
  CurrentSizes(flags).shapes[name.str()] = shape;
  return value.contains('=');
}

bool SetDim(Flags& flags, StringRef value) {
  const auto [name, list] = value.rsplit('=');
  std::vector<int64_t>& sizes = CurrentSizes(flags).dims[name.str()];
  sizes.clear();
  return llvm::all_of(llvm::split(list, ','),
                      [&](StringRef size) { return ParseSize(size, sizes.emplace_back()); });
}

bool AddVariant(Flags& flags, StringRef value) {
  flags.compile.variants.push_back({.name = value.str()});
  return !value.empty() && !value.starts_with("-");
}

bool AddDonation(Flags& flags, StringRef value) {
  const auto [input, output] = value.split('=');
  flags.compile.donations.emplace_back(input, output);
  return !input.empty() && !output.empty();
}

bool AddInput(Flags& flags, StringRef value) {
  return !flags.input_files.emplace_back(value).empty();
}

constexpr Flag kFlags[] = {
    {"-o", "OUT.mcx", "compile", "where to write the artifact", SetText<&Flags::output>},
    {"--header", "NAME.h", "compile",
     "write a C header for the model, and make -o a static library that holds it",
     SetText<&Flags::header>},
    {"-o", "REPORT.html", "profile", "write a report with a timeline, a roofline and memory use",
     SetProfileText<&ProfileOptions::report>},
    {"--trace", "TRACE.json", "profile", "write the timeline as a trace that Perfetto opens",
     SetProfileText<&ProfileOptions::trace>},
    {"--input", "[NAME=]FILE", "",
     "an input, in the model's order or by name: .npy, .npz, .safetensors or\n"
     "ONNX .pb. Repeat it for each. It also fixes the input's shape",
     AddInput},
    {"--shape", "NAME=1x3x224x224", "", "fix the shape of an input", SetShape},
    {"--dim", "NAME=8", "",
     "fix a named dimension, such as batch_size\n"
     "With a list, such as 1,8,32, the artifact has a variant for each",
     SetDim},
    {"--variant", "NAME", "",
     "start a shape variant, which the --dim and --shape flags after it fix\n"
     "For an artifact, pick the variant to use",
     AddVariant},
    {"--donate", "INPUT=OUTPUT", "",
     "let an output take over an input's memory, to update it in place", AddDonation},
    {"--output-dir", "DIR", "run", "write output_0.npy, output_1.npy, ... there",
     SetText<&Flags::output_dir>},
    {"--runs", "N", "bench profile",
     "how many runs to time (default: about 3 seconds' worth)\n"
     "A simulator or an emulator runs once",
     SetRuns},
    {"--json", "", "bench inspect", "print one JSON object", SetSwitch<&Flags::json>},
    {"--threads", "N", "", "CPU threads for a run (default: one for each available CPU)",
     SetThreads},
    {"--target", "NAME", "", "the back end: cpu (default), cuda, or tpu, which is simulated",
     SetCompileText<&CompileOptions::target>},
    {"--arch", "NAME", "",
     "for cpu: host (default), x86-64-v3[+vnni] (AVX2),\n"
     "  x86-64-v4[+vnni][+bf16] (AVX-512) or aarch64[+i8mm][+bf16]\n"
     "for cuda: sm_80 (default; A100 and later), sm_90 (H100 and later)\n"
     "  or sm_90a (H100 and H200 only)\n"
     "for tpu: v2, v3, v4, v5e, v5p, v6e (default) or a chip file",
     SetCompileText<&CompileOptions::arch>},
    {"--precision", "f32|tf32|bf16", "",
     "the arithmetic of f32 contractions (default: f32; on tpu, bf16)\n"
     "Only cuda has tf32. There, tf32 and bf16 use the tensor cores",
     SetCompileText<&CompileOptions::precision>},
    {"--winograd", "", "",
     "on cpu, allow Winograd's convolution, which is faster and less exact:\n"
     "zeros need not stay zero, and a NaN spreads to its neighbours",
     SetCompileSwitch<&CompileOptions::winograd, true>},
    {"--no-winograd", "", "", "compute convolutions as plain sums of products (default)",
     SetCompileSwitch<&CompileOptions::winograd, false>},
    {"--no-fusion", "", "", "give each op that computes a kernel of its own",
     SetCompileSwitch<&CompileOptions::fusion, false>},
    {"--no-double-buffering", "", "", "on tpu, never overlap DMA with computing",
     SetCompileSwitch<&CompileOptions::double_buffering, false>},
    {"--emulate", "", "run bench check profile",
     "run cuda kernels without a GPU, as MODELC_EMULATE=1 does", SetEmulate},
    {"--dump-ir", "DIR", "", "write the IR after each stage, and each kernel's assembly",
     SetCompileText<&CompileOptions::dump_dir>},
    {"--help", "", "", "print this", SetSwitch<&Flags::help>},
};

absl::StatusOr<const Flag*> FindFlag(const std::string& command, StringRef name) {
  if (name == "-h") name = "--help";
  for (const Flag& flag : kFlags) {
    if (flag.name == name && flag.AppliesTo(command)) return &flag;
  }
  const Flag* nearest = llvm::min_element(kFlags, [&](const Flag& a, const Flag& b) {
    return a.name.edit_distance(name) < b.name.edit_distance(name);
  });
  const bool is_near = nearest->name.edit_distance(name) <= 2 && nearest->AppliesTo(command);
  return UsageError(absl::StrFormat("%s has no flag %s: %s", command, name.str(),
                                    is_near ? "did you mean " + nearest->name.str() + "?"
                                            : "see `modelc " + command + " --help`"));
}

}  // namespace

absl::StatusOr<Flags> ParseFlags(const std::string& command,
                                 std::span<const std::string> arguments) {
  Flags flags;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const StringRef argument = arguments[i];
    if (!argument.starts_with("-")) {
      if (!flags.model.empty()) {
        return UsageError(absl::StrFormat("%s takes one model, but got %s and %s", command,
                                          flags.model, arguments[i]));
      }
      flags.model = argument;
      continue;
    }
    auto [name, value] = argument.split('=');
    const absl::StatusOr<const Flag*> found = FindFlag(command, name);
    if (!found.ok()) return found.status();
    const Flag& flag = **found;
    if (flag.value.empty() && name != argument) return UsageError(name.str() + " takes no value");
    if (!flag.value.empty() && name == argument && i + 1 < arguments.size()) value = arguments[++i];
    if (!flag.set(flags, value)) {
      return UsageError(absl::StrFormat("cannot use '%s' for %s %s: %s", value.str(), name.str(),
                                        flag.value.str(), flag.help.split('\n').first.str()));
    }
  }
  if (flags.model.empty() && !flags.help) {
    return UsageError(command + " needs a model: see `modelc " + command + " --help`");
  }
  return flags;
}

std::string DescribeFlags(const std::string& command) {
  std::string text;
  for (const Flag& flag : kFlags) {
    if (!flag.AppliesTo(command)) continue;
    std::string usage = flag.name.str() + " " + flag.value.str();
    for (StringRef line : llvm::split(flag.help, '\n')) {
      absl::StrAppendFormat(&text, "  %-26s%s\n", std::exchange(usage, ""), line.str());
    }
  }
  return text;
}

}  // namespace modelc::cli
