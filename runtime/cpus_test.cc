#include "runtime/cpus.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace modelc {
namespace {

class CpuQuotaTest : public testing::Test {
 protected:
  ~CpuQuotaTest() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << '\n';
  }

  void WriteV1(const std::string& folder, const std::string& time) const {
    Write(folder + "/cpu.cfs_quota_us", time);
    Write(folder + "/cpu.cfs_period_us", "100000");
  }

  const std::string root_ = testing::TempDir() + "/root";
};

TEST_F(CpuQuotaTest, ThereIsNoneWithoutControlGroups) { EXPECT_EQ(CpuQuota(root_), std::nullopt); }

TEST_F(CpuQuotaTest, AContainersQuotaIsRoundedUp) {
  Write("/proc/self/cgroup", "0::/");
  Write("/proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup ro shared:4 - cgroup2 cgroup rw");
  const std::pair<const char*, std::optional<int>> cases[] = {
      {"200000 100000", 2},         {"250000 100000", 3},  {"1000 100000", 1}, {"200000 50000", 4},
      {"max 100000", std::nullopt}, {"5 0", std::nullopt}, {"", std::nullopt}};
  for (const auto& [text, wanted] : cases) {
    Write("/sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(CpuQuota(root_), wanted) << text;
  }
}

TEST_F(CpuQuotaTest, TheLeastOfNestedQuotasCounts) {
  Write("/proc/self/cgroup", "0::/pods/pod:1/job");
  Write("/proc/self/mountinfo", "30 20 0:26 / /my\\040groups rw - cgroup2 none rw");
  Write("/my groups/pods/cpu.max", "800000 100000");
  Write("/my groups/pods/pod:1/cpu.max", "300000 100000");
  Write("/my groups/pods/pod:1/job/cpu.max", "500000 100000");
  Write("/my groups/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(CpuQuota(root_), 3);
}

TEST_F(CpuQuotaTest, Version1MountsAContainersOwnGroup) {
  Write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc/job\n0::/");
  Write("/proc/self/mountinfo",
        "30 20 0:26 / /unified rw - cgroup2 none rw\n"
        "31 20 0:27 /docker/abc /cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 20 0:28 /docker/ab /neighbour rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 20 0:28 /docker/abc /cpu rw master:1 - cgroup cgroup rw,cpu,cpuacct");
  WriteV1("/cpuset", "100000");
  WriteV1("/neighbour", "100000");
  WriteV1("/cpu", "-1");
  WriteV1("/cpu/job", "-1");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  WriteV1("/cpu", "400000");
  EXPECT_EQ(CpuQuota(root_), 4);
  WriteV1("/cpu/job", "200000");
  EXPECT_EQ(CpuQuota(root_), 2);
}

}  // namespace
}  // namespace modelc
