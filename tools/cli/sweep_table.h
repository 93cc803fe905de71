// What a sweep has found, for programs and for people. docs/cli.md describes the JSON.

#ifndef MODELC_TOOLS_CLI_SWEEP_TABLE_H_
#define MODELC_TOOLS_CLI_SWEEP_TABLE_H_

#include <optional>
#include <string>
#include <vector>

#include "compiler/schedule_search.h"
#include "runtime/artifact/format.h"

namespace modelc::cli {

struct SweepTable {
  struct Row {
    Candidate candidate;
    std::optional<double> seconds;
    std::string error;  // Why it could not run, or how its results are wrong. It then has no time.
  };

  struct Kernel {
    format::Kernel described;
    int64_t launches = 0;      // In the plan. A loop's body counts once.
    bool is_complete = false;  // Whether no candidate is left.
    std::vector<Row> rows;     // In the order in which they ran. The first is the default.
  };

  // Both leave out the kernels that have no rows.
  std::string Json() const;
  std::string Summary() const;

  std::string target, arch, precision, device;
  bool is_emulated = false;
  std::vector<Kernel> kernels;
};

// The choices in which it differs from the default, as in "stages=4 band=2".
std::string Changes(const Candidate& candidate);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_SWEEP_TABLE_H_
