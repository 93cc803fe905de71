// A libcuda.so.1 for tests of the path through dlopen. It exports the emulated driver's functions.
// The variables MOCK_CUDA_VERSION, MOCK_CUDA_INIT_RESULT and MOCK_CUDA_MAJOR change its answers,
// and MOCK_CUDA_SECOND_MAJOR those for the second GPU alone.

#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "backends/cuda/device/emulated_driver.h"

namespace modelc::cuda {
namespace {

void Override(const char* variable, int& value) {
  const char* text = std::getenv(variable);
  if (text != nullptr && !absl::SimpleAtoi(text, &value)) std::abort();
}

Driver MockDriver() {
  Driver driver = EmulatedDriver();
  driver.DriverGetVersion = [](int* version) {
    const Result result = EmulatedDriver().DriverGetVersion(version);
    Override("MOCK_CUDA_VERSION", *version);
    return result;
  };
  driver.Init = [](unsigned flags) {
    int result = static_cast<int>(EmulatedDriver().Init(flags));
    Override("MOCK_CUDA_INIT_RESULT", result);
    return static_cast<Result>(result);
  };
  driver.DeviceGetName = [](char* name, int size, int) {
    std::snprintf(name, size, "mock GPU");
    return Result::kSuccess;
  };
  driver.DeviceGetAttribute = [](int* value, DeviceAttribute attribute, int device) {
    const Result result = EmulatedDriver().DeviceGetAttribute(value, attribute, device);
    if (attribute == DeviceAttribute::kCapabilityMajor) Override("MOCK_CUDA_MAJOR", *value);
    if (attribute == DeviceAttribute::kCapabilityMajor && device == 1)
      Override("MOCK_CUDA_SECOND_MAJOR", *value);
    return result;
  };
  return driver;
}

}  // namespace

// dlsym resolves an indirect function when it is asked for it, so none needs a wrapper.
#define MODELC_CUDA_EXPORT(name, symbol, ...)                                  \
  extern "C" decltype(Driver::name) Find##name() { return MockDriver().name; } \
  extern "C" [[gnu::visibility("default"), gnu::ifunc("Find" #name)]] Result symbol(__VA_ARGS__);
MODELC_CUDA_FUNCTIONS(MODELC_CUDA_EXPORT)

}  // namespace modelc::cuda
