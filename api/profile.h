// Times a model's runs, as a whole or kernel by kernel.

#ifndef MODELC_API_PROFILE_H_
#define MODELC_API_PROFILE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "api/files_read.h"
#include "api/options.h"
#include "api/profiling/summary.h"
#include "api/runner.h"

namespace modelc::api {

// The wall seconds of each run after a warm-up. A simulator is deterministic, and an emulator's
// time means little, so they run once. `name` is the model's, for messages.
absl::StatusOr<std::vector<double>> TimeRuns(const std::string& name, Runner& runner,
                                             std::optional<int64_t> runs,
                                             Profiler* profiler = nullptr);

// The files that Profile would write, for FilesRead::CheckDestinations.
std::vector<Destination> DestinationsOf(const ProfileOptions& options);

// Times each kernel, writes the report and the trace, and then calls `show`. Under MPI, only the
// first rank does the last two.
absl::Status Profile(const std::string& name, Runner& runner, const ProfileOptions& options,
                     absl::FunctionRef<void(const ProfileSummary&)> show);

}  // namespace modelc::api

#endif  // MODELC_API_PROFILE_H_
