#include "tools/cli/commands.h"

#include <csignal>
#include <iostream>
#include <new>

#include "absl/strings/str_format.h"
#include "runtime/status_macros.h"
#include "tools/cli/version.h"

namespace modelc::cli {
namespace {

struct Command {
  const char *name, *operands, *summary, *details, *example;
  absl::Status (*run)(const Flags&);
};

constexpr Command kCommands[] = {
    {"compile", "MODEL -o OUT.mcx", "compile a model into one self-contained file",
     "The artifact holds the code and the weights, and serves every size of the dimensions that\n"
     "are left open. The other commands and the C runtime load it without compiling again.\n"
     "With --header, it is linked into a program instead: -o libresnet50.a --header resnet50.h\n"
     "gives resnet50_load and resnet50_run.",
     "resnet50.onnx -o resnet50.mcx", Compile},
    {"run", "MODEL|OUT.mcx", "run it once, and summarise each output",
     "Without --input, the inputs are seeded random numbers. On tpu it also prints the cycles.",
     "resnet50.mcx --input image=cat.npy --output-dir results", Run},
    {"bench", "MODEL|OUT.mcx", "time it",
     "Prints percentiles of the latency, after a warm-up. On tpu it prints simulated cycles, and\n"
     "computes only the values that can change them. On cuda the inputs stay on the GPU, and with\n"
     "--emulate there is no latency to print.",
     "resnet50.mcx --threads 2 --runs 100", Bench},
    {"profile", "MODEL|OUT.mcx", "time each of its kernels",
     "Lists the kernels from the slowest down, with the model's nodes that each computes.",
     "resnet50.mcx -o report.html --trace trace.json", Profile},
    {"sweep", "MODEL", "time other schedules for its kernels",
     "Runs each kernel by itself under other legal schedules, and checks their results against "
     "the\n"
     "default's. The slowest kernels get most of the time. It changes nothing about compiling.",
     "resnet50.onnx --dim batch_size=32 --target cuda --seconds 300 -o table.json", Sweep},
    {"check", "MODEL", "compare the compiled code with the reference interpreter",
     "If an output differs, this searches for the first op that does, names it, and exits with 1.",
     "encoder.onnx --input tokens.npz", Check},
    {"inspect", "MODEL|OUT.mcx", "show its signature, kernels, layouts and memory",
     "Each step lists the nodes that were fused into it, and why it was not fused further.",
     "resnet50.mcx --json", Inspect},
};

std::string Overview() {
  std::string text =
      "modelc compiles ONNX and StableHLO models for the CPU, an NVIDIA GPU or a simulated TPU.\n\n"
      "Usage: modelc COMMAND MODEL [FLAGS]\n\n";
  for (const Command& command : kCommands)
    absl::StrAppendFormat(&text, "  %-9s%s\n", command.name, command.summary);
  return text + R"(
Dimensions that the model leaves open stay open, unless --dim, --shape or --input fixes them:

  modelc compile model.onnx -o model.mcx
  modelc run model.mcx --input image.npy --output-dir results
  modelc bench model.mcx --dim batch_size=8

With --target cuda, a model runs on the GPU, or without one on an emulator:

  modelc run model.onnx --target cuda --emulate

With --target tpu, shapes must be fixed, and outputs and cycles come from the simulator:

  modelc profile model.onnx --target tpu --arch v4 -o report.html

Exit status: 0 done, 1 bad input or a failed check, 2 bad usage, 3 an unsupported model or machine.
`modelc COMMAND --help` lists a command's flags, and `modelc --version` prints the version.)";
}

std::string HelpFor(const Command& command) {
  const std::string overview =
      absl::StrFormat("modelc %s: %s\n\n%s", command.name, command.summary, command.details);
  const std::string usage = absl::StrFormat("modelc %s %s [FLAGS]", command.name, command.operands);
  return absl::StrFormat("%s\nExample:\n  modelc %s %s", FormatHelp(command.name, overview, usage),
                         command.name, command.example);
}

enum ExitStatus : uint8_t { kDone = 0, kBadInput = 1, kBadUsage = 2, kUnsupported = 3 };

ExitStatus ExitStatusOf(const absl::Status& status) {
  if (absl::IsUnimplemented(status)) return kUnsupported;
  return absl::IsNotFound(status) ? kBadUsage : kBadInput;
}

absl::Status RunCommandLine(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return UsageError("no command was given\n\n" + Overview());
  const std::string& name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") {
    if (arguments.size() > 1) return RunCommandLine({arguments[1], "--help"});
    std::cout << Overview() << '\n';
    return absl::OkStatus();
  }
  if (name == "--version") {
    if (arguments.size() > 1) return UsageError("--version takes nothing after it");
    std::cout << "modelc " MODELC_VERSION "\n";
    return absl::OkStatus();
  }
  for (const Command& command : kCommands) {
    if (name != command.name) continue;
    ASSIGN_OR_RETURN(const Flags flags, ParseFlags(name, std::span(arguments).subspan(1)));
    if (!flags.help) return command.run(flags);
    std::cout << HelpFor(command) << '\n';
    return absl::OkStatus();
  }
  return UsageError("there is no command '" + name + "': see `modelc --help`");
}

}  // namespace

int Main(const std::vector<std::string>& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is then an error, as a full disk is.
  absl::Status status;
  try {
    status = RunCommandLine(arguments);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  }
  if (!std::cout.flush() && status.ok())
    status = absl::UnavailableError("cannot write to standard output");
  if (status.ok()) return kDone;
  std::cerr << "modelc: " << status.message() << '\n';
  return ExitStatusOf(status);
}

}  // namespace modelc::cli
