// How many threads this process can keep busy.

#ifndef MODELC_RUNTIME_CPUS_H_
#define MODELC_RUNTIME_CPUS_H_

#include <optional>
#include <string>

namespace modelc {

// The CPUs that it may run on, or fewer if it has a quota.
int AvailableCpus();

// The CPUs' worth of time that its control groups allow, as in `docker run --cpus`, rounded up.
// That is the least quota of its group and of those above it, in cgroup v1 or v2. Tests give a
// `root` that stands for "/".
std::optional<int> CpuQuota(const std::string& root = "");

}  // namespace modelc

#endif  // MODELC_RUNTIME_CPUS_H_
