// What every device must do. The cases for a real GPU are skipped where there is none.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <future>
#include <numeric>
#include <random>

#include "tests/conformance/fixture.h"

namespace modelc::conformance {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;

Floats Noise(size_t count, int seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// Memory and transfers.

TEST_P(ConformanceTest, AModelSaysWhereItRuns) {
  const ModelHandle model = Load("ports");
  const modelc_device& device = *modelc_model_device(model.get());
  EXPECT_EQ(device.target, GetParam().target);
  EXPECT_EQ(device.emulated, GetParam().emulate);
  EXPECT_EQ(device.name, gpu_ ? gpu_->name() : "");
  EXPECT_EQ(device.alignment, gpu_ ? 16u : 1u);
}

TEST_P(ConformanceTest, TensorsOfAnySizeKeepTheirBytes) {
  const ModelHandle model = Load("ports");
  for (const size_t size : {0, 1, 15, 4097, 3'000'001}) {
    std::vector<uint8_t> bytes(size);
    for (size_t i = 0; i < size; ++i) bytes[i] = i % 251;
    const Tensor tensor = NewTensor(model, bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(modelc_tensor_data(tensor.get())) % 64, 0u);
    EXPECT_EQ(Read<uint8_t>(tensor, size), bytes);
    std::ranges::reverse(bytes);
    Must(Error(modelc_tensor_write(tensor.get(), bytes.data(), size)));
    EXPECT_EQ(Read<uint8_t>(tensor, size), bytes);
  }
}

TEST_P(ConformanceTest, MemoryIsReturnedOnRelease) {
  constexpr size_t kBytes = 64 << 20;
  const ModelHandle model = Load("tiny_cnn");
  const size_t before = DriverBytes();
  modelc_tensor* tensor = nullptr;
  Must(Error(modelc_tensor_create(model.get(), nullptr, kBytes, &tensor)));
  EXPECT_EQ(modelc_model_memory(model.get()).live_bytes, kBytes);
  EXPECT_GE(DriverBytes(), gpu_ ? before + kBytes : 0);
  modelc_tensor_release(tensor);
  EXPECT_EQ(DriverBytes(), before);
  NewContext(model).reset();
  EXPECT_EQ(modelc_model_memory(model.get()).live_bytes, 0u);
  EXPECT_EQ(modelc_model_memory(model.get()).peak_bytes, kBytes);
}

TEST_P(ConformanceTest, ModelsAndContextsLeaveNothingBehind) {
  auto use_and_release = [] {
    Integers indices = {0, 1, 2};
    Floats values(3);
    Must(RunOnHost(NewContext(Load("lookup")), {Host(indices)}, {Host(values)}));
  };
  use_and_release();  // A driver keeps some memory from its first launch.
  const size_t before = DriverBytes();
  for (int round = 0; round < 20; ++round) use_and_release();
  EXPECT_EQ(DriverBytes(), before);
}

TEST_P(ConformanceTest, RunningOutOfMemoryIsAnErrorThatPasses) {
  const ModelHandle model = Load("ports");
  modelc_tensor* tensor = nullptr;
  const Error error(modelc_tensor_create(model.get(), nullptr, size_t{1} << 50, &tensor));
  EXPECT_EQ(CodeOf(error), MODELC_OUT_OF_RESOURCES) << MessageOf(error);
  EXPECT_EQ(modelc_model_memory(model.get()).peak_bytes, 0u);
  EXPECT_THAT(Read<float>(NewTensor(model, Floats{3}), 1), ElementsAre(3));
}

TEST_P(ConformanceTest, HandlesOutliveTheirModel) {
  ModelHandle model = Load("lookup");
  ContextHandle context = NewContext(model);
  const Tensor indices = NewTensor(model, Integers{4, 0, -2}), values = NewTensor(model, Floats(3));
  model.reset();
  Must(RunOnTensors(context, {indices.get()}, {values.get()}));
  context.reset();
  EXPECT_THAT(Read<float>(values, 3), ElementsAre(14, 10, 13));
}

TEST_P(ConformanceTest, PortsThatNoKernelWritesAreCopiedExactly) {
  std::vector<int8_t> odd(38), twice(80, -1);
  std::iota(odd.begin(), odd.end(), 0);
  std::vector<double> unused(3);
  std::vector<int16_t> constant(3);
  // Host buffers need no more alignment than their elements.
  Must(RunOnHost(NewContext(Load("ports")), {{&odd[1], 37}, {nullptr, 0}, Host(unused)},
                 {{&twice[1], 37}, {&twice[41], 37}, {nullptr, 0}, Host(constant)}));
  for (int i = 0; i < 80; ++i) EXPECT_EQ(twice[i], i % 40 >= 1 && i % 40 <= 37 ? i % 40 : -1) << i;
  EXPECT_THAT(constant, ElementsAre(7, -8, 9));
}

// A GPU's graphs outlive the tensors that they copied, and a new tensor may get an old address.
TEST_P(ConformanceTest, CopiesFollowTensorsThatAreReleasedAndMadeAgain) {
  constexpr size_t kCount = 1 << 20;
  const ModelHandle model = Load("relay");
  const ContextHandle context = NewContext(model);
  std::vector<Tensor> spacers;
  for (int run = 1; run <= 12; ++run) {
    if (run % 2 == 0) spacers.push_back(NewTensor(model, Integers(kCount)));
    const Integers values(kCount, run);
    const Tensor first = NewTensor(model, Integers(kCount));
    const Tensor second = NewTensor(model, Integers(kCount));
    Must(RunOnTensors(context, {NewTensor(model, values).get()}, {first.get(), second.get()}));
    EXPECT_TRUE(Read<int32_t>(first, kCount) == values && Read<int32_t>(second, kCount) == values)
        << run;
  }
}

TEST_P(ConformanceTest, WrongBuffersAreRefused) {
  const ModelHandle model = Load("lookup");
  const ContextHandle context = NewContext(model);
  Integers indices(3), few(2);
  Floats values(3);
  EXPECT_THAT(MessageOf(RunOnHost(context, {Host(few)}, {Host(values)})), HasSubstr("'indices'"));
  EXPECT_THAT(MessageOf(RunOnHost(context, {Host(indices)}, {Host(indices)})),
              HasSubstr("overlaps"));
  const Tensor tensor = NewTensor(model, indices);
  EXPECT_EQ(CodeOf(RunOnTensors(context, {tensor.get()}, {tensor.get()})), MODELC_INVALID_ARGUMENT);

  const Platform other = gpu_ ? Platform{.target = "cpu"} : Platform{"", "cuda", true};
  const Tensor foreign = NewTensor(LoadOn(other, "lookup"), values);
  EXPECT_THAT(MessageOf(RunOnTensors(context, {tensor.get()}, {foreign.get()})),
              HasSubstr("another device"));
}

// The caller's device memory.

TEST_P(ConformanceTest, RunsOnDevicePointers) {
  const ModelHandle model = Load("lookup");
  const ContextHandle context = NewContext(model);
  const Tensor memory = NewTensor(model, Integers{1, 2, 3, 0, 0, 0, 0, 0});
  char* const base = static_cast<char*>(modelc_tensor_data(memory.get()));
  Must(RunOnDevice(context, {{base, 12}}, {{base + 16, 12}}));
  EXPECT_THAT(Read<float>(memory, 8),
              ElementsAre(testing::_, testing::_, testing::_, 0, 11, 12, 13, 0));

  const Error misaligned = RunOnDevice(context, {{base, 12}}, {{base + 20, 12}});
  EXPECT_EQ(MessageOf(misaligned),
            gpu_ ? "the buffer of output 'values' must start at a multiple of 16 bytes" : "");
}

TEST_P(ConformanceTest, ARunFollowsTheWorkInTheCallersStream) {
  const ModelHandle model = Load("lookup");
  const ContextHandle context = NewContext(model);
  const Tensor indices = NewTensor(model, Integers(3)), values = NewTensor(model, Floats(3));
  const modelc_buffer input = {modelc_tensor_data(indices.get()), 12};
  const modelc_buffer output = {modelc_tensor_data(values.get()), 12};
  if (!gpu_) {
    EXPECT_THAT(MessageOf(RunOnDevice(context, {input}, {output}, &gpu_)), HasSubstr("no streams"));
    return;
  }
  const cuda::Owned<cuda::StreamHandle> stream = gpu_->CreateStream().value();
  const Integers later = {4, 3, 2};
  const cuda::Gpu::Scope scope(*gpu_);
  ASSERT_EQ(CUDA_CALL(*gpu_, MemcpyHtoDAsync, cuda::PointerOf(static_cast<char*>(input.data)),
                      later.data(), 12, stream.get()),
            absl::OkStatus());
  Must(RunOnDevice(context, {input}, {output}, stream.get()));
  EXPECT_THAT(Read<float>(values, 3), ElementsAre(14, 13, 12));
}

// Donation and training. With x = 1 and y = 4, a step takes each weight from w to 0.36 w + 0.64.

TEST_P(ConformanceTest, ADonatedHostBufferIsUpdatedInPlaceOrKept) {
  const ModelHandle model = Load("linear_step");
  const ContextHandle context = NewContext(model);
  Floats weights(4), updated(4), x(64, 1), y(16, 4), loss(1);
  Must(RunOnHost(context, {Host(weights), Host(x), Host(y)}, {Host(updated), Host(loss)}));
  EXPECT_THAT(weights, Each(0));
  EXPECT_THAT(updated, Each(testing::FloatEq(0.64)));
  EXPECT_THAT(loss, ElementsAre(256));
  const size_t peak = modelc_model_memory(model.get()).peak_bytes;
  for (int step = 0; step < 2; ++step) {
    Must(RunOnHost(context, {Host(weights), Host(x), Host(y)}, {Host(weights), Host(loss)}));
  }
  EXPECT_THAT(weights, Each(testing::FloatEq(0.8704)));
  EXPECT_EQ(modelc_model_memory(model.get()).peak_bytes, peak);
}

TEST_P(ConformanceTest, StateAlternatesBetweenTwoTensors) {
  const ModelHandle model = Load("linear_step");
  const ContextHandle context = NewContext(model);
  const Tensor x = NewTensor(model, Floats(64, 1)), y = NewTensor(model, Floats(16, 4));
  const Tensor loss = NewTensor(model, Floats(1));
  Tensor from = NewTensor(model, Floats(4)), to = NewTensor(model, Floats(4));
  for (int step = 0; step < 6; ++step, from.swap(to)) {
    Must(RunOnTensors(context, {from.get(), x.get(), y.get()}, {to.get(), loss.get()}));
    EXPECT_THAT(Read<float>(from, 4), Each(FloatNear(1 - std::pow(0.36, step), 1e-6)));
    EXPECT_THAT(Read<float>(to, 4), Each(FloatNear(1 - std::pow(0.36, step + 1), 1e-6)));
  }
}

TEST_P(ConformanceTest, MemoryIsFlatOverAThousandStepsWithFreshInputs) {
  const ModelHandle model = Load("linear_step");
  const ContextHandle context = NewContext(model);
  const Floats truth = {1, -2, 3, 0.5};
  const Tensor weights = NewTensor(model, Floats(4));
  // Some stay alive, or an allocator would hand out the same addresses at every step.
  std::vector<Tensor> recent(7);
  size_t live = 0, peak = 0, driver = 0;
  for (int step = 0; step < 1000; ++step) {
    const Floats x = Noise(64, step);
    Floats y(16);
    for (int i = 0; i < 64; ++i) y[i / 4] += x[i] * truth[i % 4];
    const Tensor& features = recent[step % recent.size()] = NewTensor(model, x);
    Must(RunOnTensors(context, {weights.get(), features.get(), NewTensor(model, y).get()},
                      {weights.get(), NewTensor(model, Floats(1)).get()}));
    const modelc_memory memory = modelc_model_memory(model.get());
    if (step <= 20) {
      live = memory.live_bytes;
      peak = memory.peak_bytes;
      driver = DriverBytes();
    }
    ASSERT_EQ(memory.live_bytes, live) << step;
    ASSERT_EQ(memory.peak_bytes, peak) << step;
    ASSERT_EQ(DriverBytes(), driver) << step;
  }
  EXPECT_THAT(Read<float>(weights, 4), Pointwise(FloatNear(1e-5), truth));
}

// Assertions and control flow.

TEST_P(ConformanceTest, AFailedAssertionNamesItsNodeAndAffectsNoOtherRun) {
  const ModelHandle model = Load("lookup");
  const ContextHandle context = NewContext(model), other = NewContext(model);
  Integers good = {0, -1, 2}, bad = {0, 1'000'000'000, 2};
  Floats values(3);
  for (const ContextHandle* next : {&other, &context}) {
    const Error error = RunOnHost(context, {Host(bad)}, {Host(values)});
    EXPECT_EQ(CodeOf(error), MODELC_ASSERTION_FAILED);
    EXPECT_THAT(MessageOf(error), HasSubstr("pick"));
    Must(RunOnHost(*next, {Host(good)}, {Host(values)}));
    EXPECT_THAT(values, ElementsAre(10, 14, 12));
  }
}

void ExpectCollatz(const ContextHandle& context, int32_t start) {
  int32_t count = 0, sum = 0;
  for (int32_t n = start; n > 1; n = n % 2 ? 3 * n + 1 : n / 2) {
    ++count;
    sum += n;
  }
  Integers first = {start}, totals(300), steps(1), sums(300);
  std::iota(totals.begin(), totals.end(), 0);
  Must(RunOnHost(context, {Host(first), Host(totals)}, {Host(steps), Host(sums)}));
  EXPECT_THAT(steps, ElementsAre(count));
  for (int32_t& total : totals) total += sum;
  EXPECT_EQ(sums, totals);
}

TEST_P(ConformanceTest, LoopsAndBranchesFollowTheInput) {
  const ContextHandle context = NewContext(Load("collatz"));
  for (const int32_t start : {27, 1, 2, 7, 27}) ExpectCollatz(context, start);
}

// Threads, and repeatable bits.

TEST_P(ConformanceTest, ContextsRunAtOnce) {
  const ModelHandle model = Load("collatz");
  std::future<void> threads[4];
  for (int thread = 0; thread < 4; ++thread) {
    threads[thread] = std::async(std::launch::async, [&, thread] {
      const ContextHandle context = NewContext(model);
      for (int run = 0; run < 5; ++run) ExpectCollatz(context, 3 + 5 * thread + run);
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

TEST_P(ConformanceTest, HandlesPassFromThreadToThread) {
  auto elsewhere = [](auto call) { return std::async(std::launch::async, call).get(); };
  ModelHandle model = elsewhere([] { return Load("collatz"); });
  ContextHandle context = elsewhere([&] { return NewContext(model); });
  for (const int32_t start : {6, 9}) elsewhere([&] { ExpectCollatz(context, start); });
  elsewhere([&] {
    model.reset();
    context.reset();
  });
}

TEST_P(ConformanceTest, SumsHaveTheSameBitsOnEveryRun) {
  const ModelHandle model = Load("sums");
  Floats values = Noise(4096, 1), first;
  Integers bins(4096);
  std::vector<double> exact(8);
  for (int i = 0; i < 4096; ++i) {
    bins[i] = i * i % 7;
    exact[0] += values[i];
    exact[1 + bins[i]] += values[i];
  }
  for (int threads = 1; threads <= 3; ++threads) {
    const ContextHandle context = NewContext(model, threads);
    for (int run = 0; run < 3; ++run) {
      Floats sums(8);
      Must(RunOnHost(context, {Host(values), Host(bins)}, {{sums.data(), 4}, {&sums[1], 28}}));
      if (first.empty()) first = sums;
      EXPECT_EQ(sums, first);
    }
  }
  EXPECT_THAT(first, Pointwise(FloatNear(1e-3), exact));
}

TEST_P(ConformanceTest, ANetworkMatchesTheCpuAndRepeatsItsBits) {
  Floats image = Noise(size_t{3} * 32 * 32, 2), wanted(10), scores(10);
  Must(RunOnHost(NewContext(LoadOn({.target = "cpu"}, "tiny_cnn")), {Host(image)}, {Host(wanted)}));
  const ModelHandle model = Load("tiny_cnn");
  Must(RunOnHost(NewContext(model), {Host(image)}, {Host(scores)}));
  EXPECT_THAT(scores, Pointwise(FloatNear(1e-5), wanted));
  const Tensor input = NewTensor(model, image), output = NewTensor(model, Floats(10));
  Must(RunOnTensors(NewContext(model, 2), {input.get()}, {output.get()}));
  EXPECT_EQ(Read<float>(output, 10), scores);
}

// Shape variants. Those of "mix" are 1x2, 1x4, 2x2 and 2x4 pairs.

// On pairs of ones, with totals that start at 10 and are updated in place.
Error Mix(const ContextHandle& context, size_t count) {
  Floats pairs(2 * count, 1), totals(2 * count, 10);
  Error error = RunOnHost(context, {Host(pairs), Host(totals)}, {Host(totals)});
  for (size_t i = 0; !error && i < totals.size(); ++i) EXPECT_EQ(totals[i], i % 2 ? 16 : 14);
  return error;
}

TEST_P(ConformanceTest, VariantsAreDescribedAndFoundByShape) {
  const ModelHandle model = Load("mix");
  ASSERT_EQ(modelc_model_variant_count(model.get()), 4u);
  EXPECT_EQ(modelc_variant_input(model.get(), 0, 1), modelc_model_input(model.get(), 1));
  EXPECT_EQ(modelc_variant_name(model.get(), 4), nullptr);
  EXPECT_EQ(modelc_variant_output(model.get(), 4, 0), nullptr);
  int64_t sizes[] = {2, 2, 2};
  const modelc_shape shapes[] = {{3, sizes}, {3, sizes}};
  size_t variant = 0;
  Must(Error(modelc_model_find_variant(model.get(), shapes, 2, &variant)));
  EXPECT_STREQ(modelc_variant_name(model.get(), variant), "batch=2,length=2");
  EXPECT_EQ(modelc_variant_output(model.get(), variant, 0)->shape[0], 2);
  sizes[0] = 3;
  EXPECT_THAT(MessageOf(Error(modelc_model_find_variant(model.get(), shapes, 2, &variant))),
              HasSubstr("batch=2,length=4: pairs f32[2x4x2]"));
}

TEST_P(ConformanceTest, ARunPicksItsVariantBySizeUnlessSeveralFit) {
  const ContextHandle context = NewContext(Load("mix"));
  for (const size_t count : {2, 8, 2, 8}) Must(Mix(context, count));
  EXPECT_THAT(MessageOf(Mix(context, 4)), HasSubstr("fit several variants"));
  EXPECT_THAT(MessageOf(Mix(context, 3)), HasSubstr("batch=1,length=2: pairs f32[1x2x2]"));
  for (const size_t variant : {1, 2}) {
    Must(Error(modelc_context_select_variant(context.get(), variant)));
    Must(Mix(context, 4));
    EXPECT_EQ(CodeOf(Mix(context, 8)), MODELC_INVALID_ARGUMENT);
  }
  EXPECT_EQ(CodeOf(Error(modelc_context_select_variant(context.get(), 4))),
            MODELC_INVALID_ARGUMENT);
  Must(Error(modelc_context_select_variant(context.get(), MODELC_ANY_VARIANT)));
  Must(Mix(context, 8));
}

TEST_P(ConformanceTest, VariantsRunOnTensors) {
  const ModelHandle model = Load("mix");
  const ContextHandle context = NewContext(model);
  for (const size_t count : {16, 4}) {
    const Tensor pairs = NewTensor(model, Floats(count, 1)),
                 totals = NewTensor(model, Floats(count));
    for (int run = 0; run < 2; ++run)
      Must(RunOnTensors(context, {pairs.get(), totals.get()}, {totals.get()}));
    EXPECT_EQ(Read<float>(totals, count).back(), 12);
  }
}

INSTANTIATE_TEST_SUITE_P(, ConformanceTest,
                         testing::Values(Platform{"cpu", "cpu"}, Platform{"tpu", "tpu"},
                                         Platform{"cuda_emulated", "cuda", true},
                                         Platform{"cuda_card", "cuda"}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace modelc::conformance
