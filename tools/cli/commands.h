// The subcommands of modelc. They print to standard output, and return errors for Main to print.

#ifndef MODELC_TOOLS_CLI_COMMANDS_H_
#define MODELC_TOOLS_CLI_COMMANDS_H_

#include <string>
#include <vector>

#include "tools/cli/flags.h"

namespace modelc::cli {

// Takes the arguments without the program's name, and returns the exit status.
int Main(const std::vector<std::string>& arguments);

absl::Status Compile(const Flags& flags);
absl::Status CompileLibrary(const Flags& flags);  // With --header.
absl::Status Run(const Flags& flags);
absl::Status Bench(const Flags& flags);
absl::Status Profile(const Flags& flags);
absl::Status Sweep(const Flags& flags);
absl::Status Check(const Flags& flags);
absl::Status Inspect(const Flags& flags);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_COMMANDS_H_
