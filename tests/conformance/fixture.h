// The C API's handles with owners, and a fixture that loads models on one of the devices.

#ifndef MODELC_TESTS_CONFORMANCE_FIXTURE_H_
#define MODELC_TESTS_CONFORMANCE_FIXTURE_H_

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <initializer_list>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/cuda/device/emulated_driver.h"
#include "backends/cuda/device/gpu.h"
#include "runtime/modelc.h"

namespace modelc::conformance {

struct Platform {
  std::string name, target;
  bool emulate = false;
};

inline void PrintTo(const Platform& platform, std::ostream* out) { *out << platform.name; }

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
using ModelHandle = std::unique_ptr<modelc_model, Releaser<modelc_model_release>>;
using ContextHandle = std::unique_ptr<modelc_context, Releaser<modelc_context_release>>;
using Tensor = std::unique_ptr<modelc_tensor, Releaser<modelc_tensor_release>>;
using Event = std::unique_ptr<modelc_event, Releaser<modelc_event_release>>;
using Error = std::unique_ptr<modelc_error, Releaser<modelc_error_release>>;

inline modelc_code CodeOf(const Error& error) { return modelc_error_code(error.get()); }
inline std::string MessageOf(const Error& error) { return modelc_error_message(error.get()); }

// GoogleTest reports the exception as the test's failure.
inline void Must(const Error& error) {
  if (error) throw std::runtime_error(MessageOf(error));
}

template <typename T>
modelc_buffer Host(std::vector<T>& values) {
  return {values.data(), values.size() * sizeof(T)};
}

inline ContextHandle NewContext(const ModelHandle& model, int threads = 1) {
  const modelc_context_options options = {sizeof(options), threads};
  modelc_context* context = nullptr;
  Must(Error(modelc_context_create(model.get(), &options, &context)));
  return ContextHandle(context);
}

template <typename T>
Tensor NewTensor(const ModelHandle& model, const std::vector<T>& values) {
  modelc_tensor* tensor = nullptr;
  Must(Error(modelc_tensor_create(model.get(), values.data(), values.size() * sizeof(T), &tensor)));
  return Tensor(tensor);
}

template <typename T>
std::vector<T> Read(const Tensor& tensor, size_t count) {
  std::vector<T> values(count);
  Must(Error(modelc_tensor_read(tensor.get(), values.data(), count * sizeof(T))));
  return values;
}

using BufferList = std::initializer_list<modelc_buffer>;
using TensorList = std::initializer_list<modelc_tensor*>;

inline Error RunOnHost(const ContextHandle& context, BufferList inputs, BufferList outputs) {
  return Error(modelc_context_run(context.get(), inputs.begin(), inputs.size(), outputs.begin(),
                                  outputs.size()));
}

inline Error RunOnTensors(const ContextHandle& context, TensorList inputs, TensorList outputs) {
  return Error(modelc_context_run_tensors(context.get(), inputs.begin(), inputs.size(),
                                          outputs.begin(), outputs.size()));
}

inline Error RunOnDevice(const ContextHandle& context, BufferList inputs, BufferList outputs,
                         void* stream = nullptr) {
  return Error(modelc_context_run_device(context.get(), inputs.begin(), inputs.size(),
                                         outputs.begin(), outputs.size(), stream));
}

inline Event Submit(const ContextHandle& context, BufferList inputs, BufferList outputs,
                    void* stream = nullptr) {
  modelc_event* event = nullptr;
  Must(Error(modelc_context_submit(context.get(), inputs.begin(), inputs.size(), outputs.begin(),
                                   outputs.size(), stream, &event)));
  return Event(event);
}

inline Error Wait(const Event& event) { return Error(modelc_event_wait(event.get())); }

// A child that hangs is ended by the alarm, and so fails.
inline void InChild(const std::function<void()>& body) {
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "ThreadSanitizer does not support threads in a forked child";
#endif
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    EXPECT_NO_THROW(body());
    _exit(testing::Test::HasFailure());
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

inline std::string PathOf(const Platform& platform, const std::string& name) {
  return "tests/conformance/" + name + "." + platform.target + ".mcx";
}

inline ModelHandle LoadOn(const Platform& platform, const std::string& name,
                          size_t memory_limit = 0, const modelc_allocator* allocator = nullptr) {
  const modelc_load_options options = {sizeof(options), platform.emulate, memory_limit, allocator};
  modelc_model* model = nullptr;
  Must(Error(modelc_model_load_with_options(PathOf(platform, name).c_str(), &options, &model)));
  return ModelHandle(model);
}

class ConformanceTest : public testing::TestWithParam<Platform> {
 protected:
  void SetUp() override {
    if (GetParam().target != "cuda") return;
    const absl::StatusOr<cuda::Driver> driver =
        GetParam().emulate ? cuda::EmulatedDriver() : cuda::LoadDriver();
    auto gpu = driver.ok() ? cuda::Gpu::Open(*driver) : driver.status();
    if (absl::IsUnimplemented(gpu.status())) GTEST_SKIP() << gpu.status().message();
    ASSERT_EQ(gpu.status(), absl::OkStatus());
    gpu_ = *std::move(gpu);
  }

  static ModelHandle Load(const std::string& name) { return LoadOn(GetParam(), name); }

  // What the driver itself counts as in use. Zero where there is no driver.
  size_t DriverBytes() const {
    if (gpu_ == nullptr) return 0;
    const cuda::Gpu::Memory memory = gpu_->memory().value();
    return memory.total_bytes - memory.free_bytes;
  }

  // On cuda, the test's own hold on the GPU, as a program with other CUDA code would have.
  std::unique_ptr<cuda::Gpu> gpu_;
};

}  // namespace modelc::conformance

#endif  // MODELC_TESTS_CONFORMANCE_FIXTURE_H_
