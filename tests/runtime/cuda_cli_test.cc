// The command line on cuda: with no driver, with the emulator, and with a mock driver that it takes
// for a GPU's.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "backends/cuda/device/driver.h"

namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr char kMockGpu[] = "LD_LIBRARY_PATH=backends/cuda/device";
constexpr char kNotice[] = "modelc: emulating the GPU";

struct Outcome {
  int status;
  std::string out, err;
};

std::string Scratch(const std::string& name) { return testing::TempDir() + name; }

std::string Contents(const std::string& name) {
  std::ifstream file(Scratch(name));
  return {std::istreambuf_iterator<char>(file), {}};
}

Outcome Shell(const std::string& command) {
  const std::string redirected = command + " >" + Scratch("out") + " 2>" + Scratch("err");
  // NOLINTNEXTLINE(bugprone-command-processor): the test wrote the command.
  const int status = std::system(redirected.c_str());
  return {WEXITSTATUS(status), Contents("out"), Contents("err")};
}

Outcome OnCuda(const std::string& environment, const std::string& arguments) {
  return Shell(environment + " tools/modelc " + arguments +
               " examples/linear_step.mlir --target cuda");
}

TEST(CudaCliTest, WithoutADriverItSaysHowToEmulate) {
  if (modelc::cuda::LoadDriver().ok()) GTEST_SKIP() << "this machine has a driver";
  const Outcome outcome = OnCuda("", "run");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("NVIDIA driver"), HasSubstr("--emulate")));
  EXPECT_EQ(outcome.out, "");
}

TEST(CudaCliTest, EmulationIsAnnouncedOnce) {
  for (const Outcome& outcome : {OnCuda("", "run --emulate"), OnCuda("MODELC_EMULATE=1", "run"),
                                 OnCuda("", "check --emulate")}) {
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(kNotice));
    EXPECT_EQ(outcome.err.find(kNotice), outcome.err.rfind(kNotice));
  }
}

TEST(CudaCliTest, OnlyCudaIsEmulated) {
  EXPECT_EQ(Shell("tools/modelc run examples/linear_step.mlir --emulate").status, 2);
  EXPECT_EQ(Shell("tools/modelc run examples/linear_step.mcx --emulate").status, 2);
  const Outcome outcome = Shell("MODELC_EMULATE=1 tools/modelc run examples/linear_step.mcx");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, Not(HasSubstr(kNotice)));
}

TEST(CudaCliTest, EmulatedTimesAreWithheldOrLabelled) {
  EXPECT_THAT(
      OnCuda("", "bench --emulate --json").out,
      AllOf(HasSubstr("\"emulated\":true"), HasSubstr("arena_bytes"), Not(HasSubstr("_ms"))));
  EXPECT_THAT(OnCuda("", "bench --emulate").out, HasSubstr("no GPU was timed"));
  const Outcome profile =
      OnCuda("", "profile --emulate -o " + Scratch("report") + " --trace " + Scratch("trace"));
  EXPECT_THAT(profile.out, Not(HasSubstr("FLOP/s")));
  for (const std::string& text : {profile.out, Contents("report"), Contents("trace")}) {
    EXPECT_THAT(text, HasSubstr("the emulator's times, not a GPU's"));
  }
}

TEST(CudaCliTest, AGpuIsTimedAndNamed) {
  const Outcome bench = OnCuda(kMockGpu, "bench --json --runs 3");
  EXPECT_THAT(bench.out, AllOf(HasSubstr("median_ms"), HasSubstr("\"gpu\":\"mock GPU\"")));
  EXPECT_THAT(bench.err, Not(HasSubstr(kNotice)));
  EXPECT_THAT(OnCuda(kMockGpu, "profile --runs 3 -o " + Scratch("report")).out, HasSubstr("GB/s"));
  EXPECT_THAT(Contents("report"), HasSubstr("\"peakFlops\":0"));
  EXPECT_EQ(OnCuda(kMockGpu, "run").out, OnCuda("", "run --emulate").out);
}

}  // namespace
