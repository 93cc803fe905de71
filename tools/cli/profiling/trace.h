// A profile's timeline in Chrome's trace format, which Perfetto opens.

#ifndef MODELC_TOOLS_CLI_PROFILING_TRACE_H_
#define MODELC_TOOLS_CLI_PROFILING_TRACE_H_

#include <string>

#include "tools/cli/profiling/summary.h"

namespace modelc::cli {

// The model is a process with a row of steps and counters of memory. Each simulated core is a
// process with a row for each unit.
std::string TraceJson(const ProfileSummary& summary);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_PROFILING_TRACE_H_
