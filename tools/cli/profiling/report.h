// A profile as one HTML file that needs no other. The scripts under page/ draw it from JSON.

#ifndef MODELC_TOOLS_CLI_PROFILING_REPORT_H_
#define MODELC_TOOLS_CLI_PROFILING_REPORT_H_

#include <string>

#include "tools/cli/profiling/summary.h"

namespace modelc::cli {

std::string ReportHtml(const ProfileSummary& summary, int threads);

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_PROFILING_REPORT_H_
