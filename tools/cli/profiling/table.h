// A profile for the terminal: a line for each kernel, slowest first.

#ifndef MODELC_TOOLS_CLI_PROFILING_TABLE_H_
#define MODELC_TOOLS_CLI_PROFILING_TABLE_H_

#include <string>

#include "tools/cli/profiling/summary.h"

namespace modelc::cli {

std::string KernelTable(const ProfileSummary& summary);

// "1234 cycles, 0.0007 ms on a simulated v6e"
std::string SimulatedTime(const SimulatedChip& chip, int64_t cycles);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_PROFILING_TABLE_H_
