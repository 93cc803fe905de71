// A host's whole use of a model is repeated with the first request of a resource failing, then the
// second, and so on to the last. Each call must succeed or give an error. After an error, the same
// call on the same handles must succeed. The outputs must be right, and nothing may leak.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <future>

#include "tests/conformance/fixture.h"
#include "tests/faults/injection.h"

namespace modelc::faults {
namespace {

using namespace conformance;              // NOLINT(google-build-using-namespace)
using Values = std::vector<std::string>;  // The bytes of each port.
using Functions = std::set<std::string_view>;

Platform EmulatedCuda() { return {"cuda", "cuda", true}; }

bool driver_may_fail = false;

Error Attempt(absl::FunctionRef<modelc_error*()> call) {
  Error error;
  Expose([&] { error.reset(call()); });
  if (!error) return error;
  EXPECT_FALSE(Struck().empty()) << MessageOf(error);
  EXPECT_NE(MessageOf(error), "");
  const bool of_driver = CodeOf(error) == MODELC_INTERNAL || CodeOf(error) == MODELC_UNSUPPORTED;
  if (!driver_may_fail || !of_driver)
    EXPECT_EQ(CodeOf(error), MODELC_OUT_OF_RESOURCES) << MessageOf(error);
  Mend();
  return error;
}

void Call(absl::FunctionRef<modelc_error*()> call) {
  if (Attempt(call)) Must(Error(call()));
}

template <typename Handle>
Handle Make(auto create) {
  typename Handle::pointer made = nullptr;
  Call([&] {
    made = reinterpret_cast<typename Handle::pointer>(&made);
    modelc_error* error = create(&made);
    if (error != nullptr && made != nullptr) std::abort();  // It must be set to NULL.
    return error;
  });
  return Handle(made);
}

// A call that is to fail with `code` anyway.
void CallInVain(modelc_code code, absl::FunctionRef<modelc_error*()> call) {
  Call([&]() -> modelc_error* {
    Error error(call());
    if (!error) std::abort();
    return CodeOf(error) == code ? nullptr : error.release();
  });
}

void Release(auto&... handles) {
  Expose([&] { (handles.reset(), ...); });
}

ContextHandle MakeContext(const ModelHandle& model) {
  const modelc_context_options options = {sizeof(options), 3};
  auto context = Make<ContextHandle>(
      [&](auto made) { return modelc_context_create(model.get(), &options, made); });
  Call([&] { return modelc_context_select_variant(context.get(), 0); });
  return context;
}

// Threes for inputs of i32, which suit every model here, and small floats.
struct Ports {
  explicit Ports(const ModelHandle& model) {
    for (size_t i = 0; const modelc_port* port = modelc_model_input(model.get(), i); ++i) {
      std::string& bytes = inputs.emplace_back(port->bytes, port->dtype == MODELC_I32 ? 0 : 0x3e);
      for (size_t at = 0; port->dtype == MODELC_I32 && at < bytes.size(); at += 4) bytes[at] = 3;
    }
    for (size_t i = 0; const modelc_port* port = modelc_model_output(model.get(), i); ++i)
      outputs.emplace_back(port->bytes, '?');
    for (std::string& bytes : inputs) buffers.push_back({bytes.data(), bytes.size()});
    for (std::string& bytes : outputs) buffers.push_back({bytes.data(), bytes.size()});
  }

  modelc_error* Run(const ContextHandle& context) const {
    return modelc_context_run(context.get(), buffers.data(), inputs.size(),
                              buffers.data() + inputs.size(), outputs.size());
  }

  Values inputs, outputs;
  std::vector<modelc_buffer> buffers;  // Of both.
};

// The ports in the device's memory.
struct Tensors {
  explicit Tensors(const ModelHandle& model) : ports(model) {
    for (const modelc_buffer& buffer : ports.buffers) {
      owned.push_back(Make<Tensor>([&](auto made) {
        return modelc_tensor_create(model.get(), buffer.data, buffer.bytes, made);
      }));
      list.push_back(owned.back().get());
    }
  }

  Values ReadOutputsAndRelease() {
    for (size_t i = ports.inputs.size(); i < list.size(); ++i) {
      const modelc_buffer& host = ports.buffers[i];
      Call([&] { return modelc_tensor_read(list[i], host.data, host.bytes); });
    }
    for (Tensor& tensor : owned) Release(tensor);
    return ports.outputs;
  }

  Ports ports;
  std::vector<Tensor> owned;
  std::vector<modelc_tensor*> list;
};

Values RunOnFreshTensors(const ModelHandle& model, const ContextHandle& context) {
  Tensors tensors(model);
  const auto& [ports, owned, list] = tensors;
  const size_t inputs = ports.inputs.size();
  modelc_tensor_data(list[0]);  // Calls then wait for the device.
  Call([&] { return modelc_tensor_write(list[0], ports.buffers[0].data, ports.buffers[0].bytes); });
  Call([&] {
    return modelc_context_run_tensors(context.get(), list.data(), inputs, list.data() + inputs,
                                      ports.outputs.size());
  });
  return tensors.ReadOutputsAndRelease();
}

ModelHandle LoadFile(const Platform& platform, const std::string& name) {
  const modelc_load_options options = {sizeof(options), platform.emulate};
  const std::string path = PathOf(platform, name);
  return Make<ModelHandle>(
      [&](auto made) { return modelc_model_load_with_options(path.c_str(), &options, made); });
}

// The scenarios.

Values UseEveryWay(const Platform& platform, const std::string& name) {
  ModelHandle model = LoadFile(platform, name);
  ContextHandle context = MakeContext(model);
  Ports ports(model);
  Call([&] { return ports.Run(context); });
  // The fifth set of addresses updates a CUDA graph.
  for (int round = 0; round < (platform.emulate ? 4 : 1); ++round)
    EXPECT_EQ(RunOnFreshTensors(model, context), ports.outputs);
  Release(context);
  EXPECT_EQ(modelc_model_memory(model.get()).live_bytes, 0u);
  Release(model);
  return ports.outputs;
}

// The second run is submitted before the first has been waited for.
Values SubmitTwice(const Platform& platform, const std::string& name) {
  ModelHandle model = LoadFile(platform, name);
  ContextHandle context = MakeContext(model);
  Tensors tensors(model);
  std::vector<modelc_buffer> buffers = tensors.ports.buffers;
  for (size_t i = 0; i < buffers.size(); ++i) buffers[i].data = modelc_tensor_data(tensors.list[i]);
  const size_t inputs = tensors.ports.inputs.size();
  Call([&] {
    modelc_event* events[2] = {};
    Error error;
    for (modelc_event*& event : events) {
      if (error) break;
      error.reset(modelc_context_submit(context.get(), buffers.data(), inputs, &buffers[inputs],
                                        buffers.size() - inputs, nullptr, &event));
    }
    for (modelc_event* event : events) {
      if (event == nullptr) continue;
      modelc_event_is_ready(event);
      if (Error outcome(modelc_event_wait(event)); !error) error = std::move(outcome);
      modelc_event_release(event);
    }
    return error.release();
  });
  Values outputs = tensors.ReadOutputsAndRelease();
  Release(context, model);
  return outputs;
}

// The second run outgrows all the memory of the first.
Values Outgrow(const Platform& platform, const std::string& name) {
  ModelHandle model = LoadFile(platform, name);
  ContextHandle context = MakeContext(model);
  int32_t values[] = {1, 2, 3};
  modelc_buffer grown = {};
  for (int64_t count : {1, 3}) {
    const modelc_shape shapes[] = {{1, &count}, {0, nullptr}};
    const modelc_buffer inputs[] = {{values, count * sizeof(int32_t)}, {&count, sizeof(count)}};
    const modelc_buffer held[] = {{nullptr, MODELC_HELD}, {nullptr, MODELC_HELD}};
    Call([&] { return modelc_context_set_input_shapes(context.get(), shapes, 2); });
    Call([&] { return modelc_context_run(context.get(), inputs, 2, held, 2); });
    Call([&] { return modelc_context_output(context.get(), 1, nullptr, &grown); });
  }
  Values outputs = {std::string(static_cast<const char*>(grown.data), grown.bytes)};
  Release(context);
  EXPECT_EQ(modelc_model_memory(model.get()).live_bytes, 0u);
  Release(model);
  return outputs;
}

Values BeRefused(const Platform& platform, const std::string& name) {
  modelc_model* none = nullptr;
  CallInVain(MODELC_IO_ERROR, [&] { return modelc_model_load("absent.mcx", &none); });
  CallInVain(MODELC_BAD_ARTIFACT, [&] { return modelc_model_load_bytes("<html>", 6, &none); });
  ModelHandle model = LoadFile(platform, name);
  const modelc_shape scalar = {};
  size_t variant = 0;
  CallInVain(MODELC_INVALID_ARGUMENT,
             [&] { return modelc_model_find_variant(model.get(), &scalar, 1, &variant); });
  ContextHandle context = MakeContext(model);
  Ports ports(model);
  ports.inputs[0][0] = 99;
  CallInVain(MODELC_ASSERTION_FAILED, [&] { return ports.Run(context); });
  ports.inputs[0][0] = 1;
  modelc_context_set_deadline(context.get(), 0);
  CallInVain(MODELC_DEADLINE_EXCEEDED, [&] { return ports.Run(context); });
  modelc_context_set_deadline(context.get(), MODELC_NO_DEADLINE);
  Call([&] { return ports.Run(context); });
  Release(model, context);
  return ports.outputs;
}

Values UseOwnMemory(const Platform& platform, const std::string& name) {
  std::ifstream file(PathOf(platform, name));
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  const modelc_allocator allocator = {
      [](void*, size_t size, size_t) {
        return operator new(size, std::align_val_t{64}, std::nothrow);
      },
      [](void*, void* data, size_t) { operator delete(data, std::align_val_t{64}); }};
  const modelc_load_options options = {sizeof(options), 0, 1 << 20, &allocator};
  auto model = Make<ModelHandle>([&](auto made) {
    return modelc_model_load_bytes_with_options(bytes.data(), bytes.size(), &options, made);
  });
  ContextHandle context = MakeContext(model);
  Values outputs = RunOnFreshTensors(model, context);
  Release(model, context);
  return outputs;
}

// Faults strike the first of two devices. The second must not wait for it for ever.
Values UseTwoDevices(const Platform& platform, const std::string& name) {
  using Job = std::unique_ptr<modelc_job, Releaser<modelc_job_release>>;
  ModelHandle model = LoadFile(platform, name);
  ContextHandle contexts[] = {MakeContext(model), MakeContext(model)};
  const Ports ports[] = {Ports(model), Ports(model)};
  for (bool done = false; !done;) {
    auto job = Make<Job>([](auto made) { return modelc_job_create(2, made); });
    for (const size_t device : {0, 1})
      Call([&] { return modelc_context_join(contexts[device].get(), job.get(), device); });
    Release(job);
    std::future<Error> peer = std::async(std::launch::async, [&] {
      immune = true;
      return Error(ports[1].Run(contexts[1]));
    });
    done = !Attempt([&] { return ports[0].Run(contexts[0]); });
    const Error error = peer.get();
    if (error) EXPECT_TRUE(!done && CodeOf(error) == MODELC_PEER_FAILED) << MessageOf(error);
  }
  EXPECT_EQ(ports[0].outputs, ports[1].outputs);
  Release(contexts[0], contexts[1], model);
  return ports[0].outputs;
}

struct Scenario {
  // On a thread of its own, since the emulated driver keeps a message for each.
  Values Play() const { return std::async(std::launch::async, use, platform, model).get(); }

  Values (*use)(const Platform&, const std::string&);
  Platform platform;
  std::string model;
};

// Returns the functions that have failed.
Functions Sweep(Resource resource, const std::vector<Scenario>& scenarios) {
  driver_may_fail = resource == Resource::kDriver;
  Functions all;
  for (const Scenario& scenario : scenarios) {
    Mend();
    // Their many kernels would only repeat the emulator's allocations for the other models.
    emulator_is_immune =
        (scenario.model == "mix" || scenario.model == "grow") && resource == Resource::kHeap;
    const Values wanted = scenario.Play();
    int64_t index = 0;
    for (bool struck = true; struck && !testing::Test::HasFailure(); ++index) {
      for (const bool lasts : {false, true}) {
        SCOPED_TRACE(testing::Message() << scenario.model << " on " << scenario.platform.name
                                        << ", request " << index << (lasts ? " and later" : ""));
        const Holdings before = CurrentHoldings();
        Arm({resource, index, lasts});
        EXPECT_NO_THROW(EXPECT_EQ(scenario.Play(), wanted));
        const Holdings after = CurrentHoldings();
        const Functions functions = Struck();
        if (!functions.contains("CtxPushCurrent")) EXPECT_EQ(after, before);
        all.insert(functions.begin(), functions.end());
        struck = !functions.empty();
      }
    }
    std::cout << scenario.model << " on " << scenario.platform.name << ": " << index - 1
              << " requests\n";
  }
  return all;
}

std::vector<Scenario> ScenariosOn(const Platform& platform) {
  std::vector<Scenario> scenarios = {
      {UseEveryWay, platform, "ports"},     {UseEveryWay, platform, "mix"},
      {UseEveryWay, platform, "countdown"}, {SubmitTwice, platform, "linear_step"},
      {BeRefused, platform, "lookup"},      {UseTwoDevices, platform, "pair"}};
  if (platform.target != "tpu") scenarios.push_back({Outgrow, platform, "grow"});
  if (!platform.emulate) scenarios.push_back({UseOwnMemory, platform, "linear_step"});
  return scenarios;
}

class FaultsTest : public testing::TestWithParam<Platform> {};

TEST_P(FaultsTest, EveryAllocationMayFail) {
  EXPECT_EQ(Sweep(Resource::kHeap, ScenariosOn(GetParam())), Functions{"new"});
}

TEST_P(FaultsTest, EverySystemCallMayFail) {
  Functions wanted = {"open", "fstat", "mmap"};
  if (GetParam().target == "cpu") wanted.insert({"mprotect", "pthread_create"});
  if (GetParam().target == "cuda") wanted.insert("calloc");
  EXPECT_THAT(Sweep(Resource::kSystem, ScenariosOn(GetParam())), testing::IsSupersetOf(wanted));
}

TEST(DriverFaultsTest, EveryCallOfEveryFunctionMayFail) {
  std::vector<Scenario> scenarios = ScenariosOn(EmulatedCuda());
  for (const char* model : {"boxes", "collatz", "echo", "linear_step"})
    scenarios.push_back({UseEveryWay, EmulatedCuda(), model});
#define MODELC_NAME(name, ...) #name,
  Functions all = {MODELC_CUDA_FUNCTIONS(MODELC_NAME)};
#undef MODELC_NAME
  EXPECT_THAT(Sweep(Resource::kDriver, scenarios), testing::ContainerEq(all));
}

TEST_P(FaultsTest, AThousandLoadsAndReleasesLeakNothing) {
  Mend();
  const Scenario scenario = {UseEveryWay, GetParam(), "lookup"};
  const Values wanted = scenario.Play();
  const Holdings before = CurrentHoldings();
  for (int load = 0; load < 1000; ++load) ASSERT_EQ(scenario.Play(), wanted);
  EXPECT_EQ(CurrentHoldings(), before);

  const ModelHandle kept = LoadFile(GetParam(), "lookup");  // The counts do work.
  EXPECT_GT(CurrentHoldings().heap_blocks, before.heap_blocks);
  EXPECT_GT(CurrentHoldings().mapped_bytes, before.mapped_bytes);
}

INSTANTIATE_TEST_SUITE_P(, FaultsTest,
                         testing::Values(Platform{"cpu", "cpu"}, Platform{"tpu", "tpu"},
                                         EmulatedCuda()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace modelc::faults
