// A profile as one HTML file that needs no other. The scripts under page/ draw it from JSON.

#ifndef MODELC_API_PROFILING_REPORT_H_
#define MODELC_API_PROFILING_REPORT_H_

#include <string>

#include "api/profiling/summary.h"

namespace modelc::api {

std::string ReportHtml(const ProfileSummary& summary, int threads);

}  // namespace modelc::api

#endif  // MODELC_API_PROFILING_REPORT_H_
