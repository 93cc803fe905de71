// What a host program controls on every device: memory, stopping a run, threads and fork.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <thread>

#include "tests/conformance/fixture.h"

namespace modelc::conformance {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;

Floats Scores(const ContextHandle& context) {
  Floats image(size_t{3} * 32 * 32, 0.5), scores(10);
  Must(RunOnHost(context, {Host(image)}, {Host(scores)}));
  return scores;
}

Error TryTensor(const ModelHandle& model, size_t bytes) {
  modelc_tensor* tensor = nullptr;
  Error error(modelc_tensor_create(model.get(), nullptr, bytes, &tensor));
  modelc_tensor_release(tensor);
  return error;
}

TEST_P(ConformanceTest, ALoadedModelDoesNotFollowItsFile) {
  const std::string path = testing::TempDir() + "/overwritten.mcx";
  std::ofstream(path) << std::ifstream(PathOf(GetParam(), "tiny_cnn")).rdbuf();
  const modelc_load_options options = {sizeof(options), GetParam().emulate};
  modelc_model* loaded = nullptr;
  Must(Error(modelc_model_load_with_options(path.c_str(), &options, &loaded)));
  const ModelHandle model(loaded);
  const Floats wanted = Scores(NewContext(model));
  for (const size_t bytes : {std::filesystem::file_size(path), size_t{0}}) {
    std::ofstream(path) << std::string(bytes, '\1');
    EXPECT_EQ(Scores(NewContext(model)), wanted);
  }
}

TEST_P(ConformanceTest, ATensorWaitsForTheHostsWorkOnItsAddress) {
  if (gpu_ == nullptr) GTEST_SKIP() << "only a GPU has streams";
  const ModelHandle model = Load("tiny_cnn");
  const Floats zeros(size_t{3} * 32 * 32), halves(zeros.size(), 0.5);
  const Tensor image = NewTensor(model, zeros), scores = NewTensor(model, Floats(10));
  const cuda::Gpu::Scope scope(*gpu_);
  const auto stream = gpu_->CreateStream().value();
  auto queue_a_write = [&](const Floats& values) {
    const auto address = cuda::PointerOf(static_cast<char*>(modelc_tensor_data(image.get())));
    ASSERT_EQ(CUDA_CALL(*gpu_, MemcpyHtoDAsync, address, values.data(),
                        values.size() * sizeof(float), stream.get()),
              absl::OkStatus());
  };
  queue_a_write(halves);
  Must(RunOnTensors(NewContext(model), {image.get()}, {scores.get()}));
  EXPECT_EQ(Read<float>(scores, 10), Scores(NewContext(model)));
  queue_a_write(zeros);
  EXPECT_EQ(Read<float>(image, zeros.size()), zeros);
}

// A memory limit, and a caller's allocator.

TEST_P(ConformanceTest, AMemoryLimitHoldsToTheByte) {
  const ModelHandle unlimited = Load("tiny_cnn");
  const Floats wanted = Scores(NewContext(unlimited));
  const size_t needed = modelc_model_memory(unlimited.get()).peak_bytes;
  EXPECT_THROW(Scores(NewContext(LoadOn(GetParam(), "tiny_cnn", needed - 1))), std::runtime_error);

  const ModelHandle model = LoadOn(GetParam(), "tiny_cnn", needed);
  ContextHandle context = NewContext(model);
  EXPECT_EQ(Scores(context), wanted);
  for (const size_t bytes : {size_t{1}, SIZE_MAX}) {
    const Error error = TryTensor(model, bytes);
    EXPECT_EQ(CodeOf(error), MODELC_OUT_OF_RESOURCES);
    EXPECT_THAT(MessageOf(error), HasSubstr("memory limit is " + std::to_string(needed)));
  }
  context.reset();
  Must(TryTensor(model, needed));
  EXPECT_EQ(modelc_model_memory(model.get()).peak_bytes, needed);
}

TEST_P(ConformanceTest, AMemoryLimitHoldsAcrossThreads) {
  const ModelHandle model = LoadOn(GetParam(), "ports", 2500);
  {
    std::jthread threads[4];
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 300; ++round) TryTensor(model, 1000);
      });
    }
  }
  EXPECT_LE(modelc_model_memory(model.get()).peak_bytes, 2000u);
  Must(TryTensor(model, 2500));
}

// Hands out tensors of another model, which are memory of the right kind on any device.
struct Lender {
  static void* Allocate(void* user, size_t bytes, size_t) {
    Lender& self = *static_cast<Lender*>(user);
    if (self.throws) throw std::runtime_error("not today");
    Tensor tensor = NewTensor(self.source, std::vector<char>(bytes + self.offset, -1));
    char* data = static_cast<char*>(modelc_tensor_data(tensor.get())) + self.offset;
    self.lent[data] = std::move(tensor);
    self.lent_bytes += bytes;
    return data;
  }
  static void Release(void* user, void* data, size_t bytes) {
    Lender& self = *static_cast<Lender*>(user);
    EXPECT_EQ(self.lent.erase(data), 1u);
    self.lent_bytes -= bytes;
  }

  ModelHandle source;
  std::map<void*, Tensor> lent;
  size_t lent_bytes = 0, offset = 0;
  bool throws = false;
};

TEST_P(ConformanceTest, ACallersAllocatorServesContextsAndTensors) {
  Lender lender{Load("tiny_cnn")};
  const modelc_allocator allocator = {Lender::Allocate, Lender::Release, &lender, gpu_ != nullptr};
  ModelHandle model = LoadOn(GetParam(), "tiny_cnn", 0, &allocator);
  ContextHandle context = NewContext(model);
  Tensor tensor = NewTensor(model, Floats{7});
  Must(TryTensor(model, 0));
  EXPECT_EQ(Scores(context), Scores(NewContext(lender.source)));
  EXPECT_TRUE(lender.lent.contains(modelc_tensor_data(tensor.get())));
  EXPECT_EQ(lender.lent_bytes, modelc_model_memory(model.get()).live_bytes);
  model.reset();
  context.reset();
  tensor.reset();
  EXPECT_EQ(lender.lent_bytes, 0u);
}

TEST_P(ConformanceTest, AnAllocatorThatMisbehavesGivesAnError) {
  Lender lender{.source = Load("ports"), .offset = 8};
  modelc_allocator allocator = {Lender::Allocate, Lender::Release, &lender, gpu_ != nullptr};
  const ModelHandle model = LoadOn(GetParam(), "ports", 0, &allocator);
  EXPECT_THAT(MessageOf(TryTensor(model, 4)), HasSubstr("not aligned to 64"));
  lender.throws = true;
  EXPECT_EQ(MessageOf(TryTensor(model, 4)), "not today");
  EXPECT_EQ(lender.lent_bytes + modelc_model_memory(model.get()).peak_bytes, 0u);

  auto load = [&] { LoadOn(GetParam(), "ports", 0, &allocator); };
  allocator.on_gpu = !allocator.on_gpu;
  EXPECT_THAT(load, testing::ThrowsMessage<std::runtime_error>(HasSubstr("the allocator gives")));
  allocator.release = nullptr;
  EXPECT_THAT(load, testing::ThrowsMessage<std::runtime_error>(HasSubstr("both of its functions")));
}

// Stopping a run.

Error CountDown(const ContextHandle& context, int32_t stride) {
  Integers start = {6}, strides = {stride}, count = {-1};
  Error error = RunOnHost(context, {Host(start), Host(strides)}, {Host(count)});
  EXPECT_TRUE(error || count[0] == 6 / stride);
  return error;
}

// Returns once the context is in a run that never ends by itself.
std::future<Error> RunForEver(const ContextHandle& context) {
  std::future<Error> run = std::async(std::launch::async, [&] {
    Error error;
    while (CodeOf(error = CountDown(context, 0)) == MODELC_INVALID_ARGUMENT) continue;
    return error;
  });
  while (!Error(modelc_context_select_variant(context.get(), 0))) std::this_thread::yield();
  return run;
}

TEST_P(ConformanceTest, AnotherThreadCannotRunAContextButCanStopIt) {
  const ModelHandle model = Load("countdown");
  const ContextHandle context = NewContext(model, 2);
  std::future<Error> run = RunForEver(context);
  EXPECT_THAT(MessageOf(CountDown(context, 1)), HasSubstr("already running"));
  modelc_context_cancel(context.get());
  Must(CountDown(NewContext(model), 1));
  EXPECT_EQ(CodeOf(run.get()), MODELC_CANCELLED);
  Must(CountDown(context, 2));

  run = RunForEver(context);
  modelc_context_set_deadline(context.get(), 0);
  EXPECT_EQ(CodeOf(run.get()), MODELC_DEADLINE_EXCEEDED);
}

TEST_P(ConformanceTest, ACancellationBetweenRunsStopsTheNextBeforeItWrites) {
  const ContextHandle context = NewContext(Load("linear_step"));
  Floats weights(4), x(64, 1), y(16, 4), loss(1);
  auto step = [&] {
    return RunOnHost(context, {Host(weights), Host(x), Host(y)}, {Host(weights), Host(loss)});
  };
  modelc_context_cancel(context.get());
  modelc_context_cancel(context.get());
  EXPECT_EQ(CodeOf(step()), MODELC_CANCELLED);
  EXPECT_THAT(weights, Each(0));
  Must(step());
  modelc_context_cancel(context.get());
  modelc_context_withdraw_cancel(context.get());
  Must(step());
  EXPECT_THAT(weights, Each(testing::FloatEq(0.8704)));
}

TEST_P(ConformanceTest, ADeadlineStopsALoopAndHoldsUntilItIsSetAgain) {
  const ContextHandle context = NewContext(Load("countdown"));
  for (const int64_t nanoseconds : {int64_t{5'000'000}, INT64_MIN}) {
    modelc_context_set_deadline(context.get(), nanoseconds);
    EXPECT_EQ(CodeOf(CountDown(context, 0)), MODELC_DEADLINE_EXCEEDED);
    EXPECT_EQ(CodeOf(CountDown(context, 1)), MODELC_DEADLINE_EXCEEDED);
    for (const int64_t later : {int64_t{3'600'000'000'000}, MODELC_NO_DEADLINE}) {
      modelc_context_set_deadline(context.get(), later);
      Must(CountDown(context, 3));
    }
  }
}

TEST_P(ConformanceTest, ALongKernelStopsBeforeItsEnd) {
  if (gpu_) GTEST_SKIP() << "a GPU finishes what has been launched";
  const ContextHandle context = NewContext(Load("square"), 2);
  Floats x(size_t{4096} * 4096), square(x.size(), -1);
  // The kernel's first store is the only sign that it has begun, so this read races with it.
  const std::jthread watcher([&]() __attribute__((no_sanitize("thread"))) {
    while (*static_cast<volatile float*>(square.data()) == -1) std::this_thread::yield();
    modelc_context_cancel(context.get());
  });
  EXPECT_EQ(CodeOf(RunOnHost(context, {Host(x)}, {Host(square)})), MODELC_CANCELLED);
  EXPECT_GT(std::ranges::count(square, -1), 0);
}

// Threads.

// Each has inputs of its own, so that one which saw another's memory would give another answer.
TEST_P(ConformanceTest, EightThreadsMakeAHundredThousandCallsOnOneModel) {
  constexpr int kThreads = 8;
  const int calls = GetParam().target == "cpu" ? 100'000 : 4'000;  // A simulated one takes longer.
  const ModelHandle model = Load("linear_step");
  auto step = [](const ContextHandle& context, int seed) {
    Floats weights(4, seed / 7.0f), x(64, 1.0f / (seed + 3)), y(16, seed), loss(1);
    Must(RunOnHost(context, {Host(weights), Host(x), Host(y)}, {Host(weights), Host(loss)}));
    weights.push_back(loss[0]);
    return weights;
  };
  std::vector<std::future<int>> matches;
  matches.reserve(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) {
    matches.push_back(
        std::async(std::launch::async, [&, seed, wanted = step(NewContext(model), seed)] {
          ContextHandle context;
          int count = 0;
          for (int call = 0; call < calls / kThreads; ++call) {
            if (call % 1000 == 0) context = NewContext(model, 1 + seed % 2);
            count += step(context, seed) == wanted;
          }
          return count;
        }));
  }
  for (std::future<int>& count : matches) EXPECT_EQ(count.get(), calls / kThreads);
  EXPECT_EQ(modelc_model_memory(model.get()).live_bytes, 0u);
}

// Fork.

TEST_P(ConformanceTest, AForkedChildUsesWhatItInheritsOrIsToldWhyNot) {
  ModelHandle model = Load("tiny_cnn");
  ContextHandle used = NewContext(model, 3), unused = NewContext(model, 3);
  Tensor tensor = NewTensor(model, Floats{7});
  const Floats wanted = Scores(used);
  InChild([&] {
    if (gpu_) {
      const auto refused = testing::ThrowsMessage<std::runtime_error>(HasSubstr("was forked"));
      EXPECT_THAT([&] { Scores(used); }, refused);
      EXPECT_THAT([&] { Read<float>(tensor, 1); }, refused);
      EXPECT_THAT([&] { NewContext(model); }, refused);
      EXPECT_THAT([&] { Load("ports"); }, refused);
      EXPECT_EQ(CodeOf(TryTensor(model, 4)), MODELC_UNSUPPORTED);
    } else {
      EXPECT_EQ(Scores(used), wanted);
      const std::filesystem::directory_iterator threads("/proc/self/task");
      EXPECT_EQ(std::distance(threads, {}), GetParam().target == "cpu" ? 3 : 1);
      EXPECT_EQ(Scores(NewContext(Load("tiny_cnn"), 2)), wanted);
      EXPECT_THAT(Read<float>(tensor, 1), ElementsAre(7));
    }
    model.reset();
    used.reset();
    unused.reset();
    tensor.reset();
  });
  EXPECT_EQ(Scores(used), wanted);
}

TEST_P(ConformanceTest, AForkDuringOtherThreadsCallsHangsNothing) {
  const ModelHandle model = Load("countdown");
  ContextHandle context = NewContext(model, 2);
  std::future<Error> run = RunForEver(context);
  const std::jthread allocating([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) TryTensor(model, 4);
  });
  for (int round = 0; round < 10; ++round) {
    InChild([&] {
      EXPECT_THAT(MessageOf(CountDown(context, 1)), HasSubstr("when the process forked"));
      context.reset();
      EXPECT_EQ(CodeOf(TryTensor(model, 4)), gpu_ ? MODELC_UNSUPPORTED : MODELC_OK);
      if (!gpu_) Must(CountDown(NewContext(model, 2), 1));
    });
  }
  modelc_context_cancel(context.get());
  EXPECT_EQ(CodeOf(run.get()), MODELC_CANCELLED);
}

}  // namespace
}  // namespace modelc::conformance
