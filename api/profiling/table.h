// A profile for the terminal: a line for each kernel, slowest first.

#ifndef MODELC_API_PROFILING_TABLE_H_
#define MODELC_API_PROFILING_TABLE_H_

#include <string>

#include "api/profiling/summary.h"

namespace modelc::api {

std::string KernelTable(const ProfileSummary& summary);

// "1234 cycles, 0.0007 ms on a simulated v6e"
std::string SimulatedTime(const SimulatedChip& chip, int64_t cycles);

}  // namespace modelc::api

#endif  // MODELC_API_PROFILING_TABLE_H_
