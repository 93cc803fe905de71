#include "runtime/cpus.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace modelc {
namespace {

using Strings = std::vector<std::string>;

// None if the file cannot be read.
Strings LinesOf(const std::string& path) {
  Strings lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::string FirstLineOf(const std::string& path) {
  const Strings lines = LinesOf(path);
  return lines.empty() ? "" : lines[0];
}

bool ListsCpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

struct Group {
  std::string path;  // In its hierarchy.
  bool is_v2;
};

// A line is ID:CONTROLLERS:PATH, and that of v2 has no controllers. Where both versions are in use,
// the cpu controller belongs to v1 if v1 lists it.
std::optional<Group> OwnGroup(const std::string& root) {
  std::optional<Group> group;
  for (const std::string& line : LinesOf(root + "/proc/self/cgroup")) {
    const Strings fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (ListsCpu(fields[1])) return Group{fields[2], /*is_v2=*/false};
    if (fields[1].empty()) group = Group{fields[2], /*is_v2=*/true};
  }
  return group;
}

// The table of mounts writes a space as \040.
Strings NamesIn(const std::string& escaped_path) {
  std::string path;
  absl::CUnescape(escaped_path, &path);
  return absl::StrSplit(path, '/', absl::SkipEmpty());
}

// Those of the group, and of the groups above it as far as they are mounted. A line of the table is
//   ID PARENT DEVICE TOP_GROUP MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS
Strings FoldersOf(const Group& group, const std::string& root) {
  constexpr size_t kTopGroup = 3, kMountPoint = 4, kLeastFields = 10;
  const Strings names = absl::StrSplit(group.path, '/', absl::SkipEmpty());
  Strings folders;
  for (const std::string& line : LinesOf(root + "/proc/self/mountinfo")) {
    const Strings fields = absl::StrSplit(line, ' ');
    if (fields.size() < kLeastFields) continue;
    const std::string& type = fields[fields.size() - 3];
    if (group.is_v2 ? type != "cgroup2" : type != "cgroup" || !ListsCpu(fields.back())) continue;
    const Strings top = NamesIn(fields[kTopGroup]);
    auto [unmatched, below_top] = std::ranges::mismatch(top, names);
    if (unmatched != top.end()) continue;
    std::string folder = root;
    for (const std::string& name : NamesIn(fields[kMountPoint])) folder += "/" + name;
    folders.push_back(folder);
    for (; below_top != names.end(); ++below_top) folders.push_back(folder += "/" + *below_top);
  }
  return folders;
}

// A group without a quota has "max" in v2, and -1 in v1.
std::optional<int> QuotaIn(const std::string& folder, bool is_v2) {
  const Strings words = is_v2 ? Strings(absl::StrSplit(FirstLineOf(folder + "/cpu.max"), ' '))
                              : Strings{FirstLineOf(folder + "/cpu.cfs_quota_us"),
                                        FirstLineOf(folder + "/cpu.cfs_period_us")};
  int64_t time = 0, period = 0;
  if (words.size() != 2 || !absl::SimpleAtoi(words[0], &time) ||
      !absl::SimpleAtoi(words[1], &period) || time <= 0 || period <= 0) {
    return std::nullopt;
  }
  return std::min<int64_t>((time - 1) / period + 1, INT_MAX);
}

}  // namespace

std::optional<int> CpuQuota(const std::string& root) {
  const std::optional<Group> group = OwnGroup(root);
  if (!group) return std::nullopt;
  std::optional<int> least;
  for (const std::string& folder : FoldersOf(*group, root)) {
    const std::optional<int> quota = QuotaIn(folder, group->is_v2);
    if (quota && (!least || quota < least)) least = quota;
  }
  return least;
}

int AvailableCpus() {
  cpu_set_t cpus;
  const int allowed = sched_getaffinity(0, sizeof(cpus), &cpus) == 0
                          ? CPU_COUNT(&cpus)
                          : std::max<int>(1, std::thread::hardware_concurrency());
  return std::min(allowed, CpuQuota().value_or(allowed));
}

}  // namespace modelc
