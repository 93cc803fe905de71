// A profile's timeline in Chrome's trace format, which Perfetto opens.

#ifndef MODELC_API_PROFILING_TRACE_H_
#define MODELC_API_PROFILING_TRACE_H_

#include <string>

#include "api/profiling/summary.h"

namespace modelc::api {

// The model is a process with a row of steps and counters of memory. Each simulated core is a
// process with a row for each unit.
std::string TraceJson(const ProfileSummary& summary);

}  // namespace modelc::api

#endif  // MODELC_API_PROFILING_TRACE_H_
