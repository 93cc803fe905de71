// The command line of modelc. flags.td lists the flags.

#ifndef MODELC_TOOLS_CLI_FLAGS_H_
#define MODELC_TOOLS_CLI_FLAGS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/options.h"

namespace modelc::cli {

using api::UsageError;  // These exit with status 2.

struct Flags {
  std::string model;
  api::CompileOptions compile;  // Without the inputs, which are still in their files.
  api::RunOptions run;
  api::ProfileOptions profile;
  std::vector<std::string> input_files;
  std::string output, header, output_dir;
  double sweep_seconds = 60;
  bool json = false, help = false;
};

absl::StatusOr<Flags> ParseFlags(const std::string& command,
                                 std::span<const std::string> arguments);

// The command's overview and usage, and then a line or two for each of its flags.
std::string FormatHelp(const std::string& command, const std::string& overview,
                       const std::string& usage);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_FLAGS_H_
