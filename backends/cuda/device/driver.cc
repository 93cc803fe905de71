#include "backends/cuda/device/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <climits>

#include "backends/cuda/abi.h"
#include "runtime/fork.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc::cuda {
namespace {

constexpr char kLibrary[] = "libcuda.so.1";

constexpr int kUnclaimed = INT_MAX;
std::atomic<int> claimed_at_depth = kUnclaimed;

std::string VersionText(int version) {
  return Format("%d.%d", version / 1000, version % 1000 / 10);
}

}  // namespace

absl::Status CannotRunHere(const std::string& problem, const std::string& remedy) {
  return absl::UnimplementedError(absl::StrCat(problem, ": ", remedy));
}

absl::Status Driver::Check(Result result, const char* call) const {
  if (result == Result::kSuccess) return absl::OkStatus();
  const std::string reason = explain ? ": " + explain() : "";
  const char* name = nullptr;
  if (GetErrorName(result, &name) != Result::kSuccess) name = "an unknown error";
  const std::string message =
      Format("%s failed with %s (%d)%s", call, name, static_cast<int>(result), reason);
  switch (result) {
    case Result::kOutOfMemory:
      return absl::ResourceExhaustedError(
          "the GPU is out of memory: stop other programs that use it, or compile for a smaller "
          "batch. " +
          message);
    case Result::kStubLibrary:
      return CannotRunHere(absl::StrCat(kLibrary, " is the toolkit's stub, and not a driver"),
                           "take its folder off LD_LIBRARY_PATH");
    case Result::kNoDevice:
      return CannotRunHere("the NVIDIA driver finds no GPU",
                           "check nvidia-smi and CUDA_VISIBLE_DEVICES");
    case Result::kSystemDriverMismatch:
      return CannotRunHere("the NVIDIA driver's library and its kernel module differ in version",
                           "restart the machine if the driver was just updated");
    case Result::kUnsupportedPtxVersion:
      return CannotRunHere("the NVIDIA driver is too old for this artifact's PTX", "update it");
    case Result::kJitCompilerNotFound:
      return CannotRunHere("the NVIDIA driver lacks its PTX compiler",
                           "install libnvidia-ptxjitcompiler");
    case Result::kInvalidPtx:
    case Result::kNotFound:  // Only kernels are looked up.
      return absl::DataLossError(message);
    default:
      return absl::InternalError(message);
  }
}

absl::Status RequireVersion(const Driver& driver, int least) {
  int version = 0;
  RETURN_IF_ERROR(driver.Check(driver.DriverGetVersion(&version), "cuDriverGetVersion"));
  if (version >= least) return absl::OkStatus();
  return CannotRunHere(Format("the NVIDIA driver supports CUDA %s, but this needs %s",
                              VersionText(version), VersionText(least)),
                       "update the driver");
}

bool DriverIsInherited() { return claimed_at_depth < ForkDepth(); }

absl::Status ClaimDriver() {
  if (DriverIsInherited()) {
    return absl::UnimplementedError(
        "this process was forked from one that had used CUDA, so it cannot: fork before loading a "
        "cuda model, or start the child with exec");
  }
  claimed_at_depth = ForkDepth();
  return absl::OkStatus();
}

absl::StatusOr<Driver> LoadDriver() {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return CannotRunHere(absl::StrCat("there is no NVIDIA driver (", dlerror(), ")"),
                         "install one");
  }
  Driver driver;
  const char* missing = nullptr;
  auto find = [&]<typename Function>(Function*& function, const char* symbol) {
    function = reinterpret_cast<Function*>(dlsym(library, symbol));
    if (function == nullptr && missing == nullptr) missing = symbol;
  };
#define MODELC_CUDA_FIND(name, symbol, ...) find(driver.name, #symbol);
  MODELC_CUDA_FUNCTIONS(MODELC_CUDA_FIND)
#undef MODELC_CUDA_FIND
  driver.GraphAddDependencies = reinterpret_cast<decltype(driver.GraphAddDependencies)>(
      dlsym(library, "cuGraphAddDependencies_v2"));
  // An old driver lacks functions, and its version is the better explanation.
  if (driver.DriverGetVersion && driver.GetErrorName) {
    RETURN_IF_ERROR(RequireVersion(driver, kLeastDriverVersion));
  }
  if (missing == nullptr) return driver;
  return CannotRunHere(absl::StrCat(kLibrary, " lacks ", missing), "install the driver again");
}

}  // namespace modelc::cuda
