// Runs that are submitted and not waited for: their order, their errors, and stopping them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "tests/conformance/fixture.h"

namespace modelc::conformance {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;
using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;

// Memory on a model's device, as a buffer.
template <typename T>
struct Array {
  Array(const ModelHandle& model, const std::vector<T>& values)
      : tensor(NewTensor(model, values)),
        buffer{modelc_tensor_data(tensor.get()), values.size() * sizeof(T)} {}

  std::vector<T> values() const { return Read<T>(tensor, buffer.bytes / sizeof(T)); }

  Tensor tensor;
  modelc_buffer buffer;
};

// With x = 1 and y = 4, a step takes each weight from w to 0.36 w + 0.64.
struct Training {
  explicit Training(const ModelHandle& model)
      : weights(model, Floats(4)),
        x(model, Floats(64, 1)),
        y(model, Floats(16, 4)),
        loss(model, Floats(1)),
        context(NewContext(model, 2)) {}

  Event SubmitStep(void* stream = nullptr) const {
    return Submit(context, {weights.buffer, x.buffer, y.buffer}, {weights.buffer, loss.buffer},
                  stream);
  }

  Array<float> weights, x, y, loss;
  ContextHandle context;
};

constexpr float kAfterTwoSteps = 0.8704, kAfterThreeSteps = 0.953344;

// With a stride of 0, the countdown never ends by itself.
struct Countdown {
  explicit Countdown(const ModelHandle& model)
      : start(model, {6}),
        zero(model, {0}),
        two(model, {2}),
        count(model, {-1}),
        context(NewContext(model)) {}

  Event SubmitWith(const Array<int32_t>& stride) const {
    return Submit(context, {start.buffer, stride.buffer}, {count.buffer});
  }

  Array<int32_t> start, zero, two, count;
  ContextHandle context;
};

TEST_P(ConformanceTest, SubmittedRunsFinishInOrder) {
  const Training training(Load("linear_step"));
  const Event first = training.SubmitStep();
  training.SubmitStep();  // Releasing an event does not stop its run.
  const Event last = training.SubmitStep();
  while (modelc_event_is_ready(last.get()) == 0) std::this_thread::yield();
  EXPECT_EQ(modelc_event_is_ready(first.get()), 1);
  Must(Wait(last));
  EXPECT_THAT(training.weights.values(), Each(FloatEq(kAfterThreeSteps)));
}

TEST_P(ConformanceTest, ABlockingRunFollowsTheSubmittedOnes) {
  const Training t(Load("linear_step"));
  const Event submitted = t.SubmitStep();
  Must(RunOnTensors(t.context, {t.weights.tensor.get(), t.x.tensor.get(), t.y.tensor.get()},
                    {t.weights.tensor.get(), t.loss.tensor.get()}));
  EXPECT_EQ(modelc_event_is_ready(submitted.get()), 1);
  EXPECT_THAT(t.weights.values(), Each(FloatEq(kAfterTwoSteps)));
}

TEST_P(ConformanceTest, EachEventHasTheErrorOfItsOwnRun) {
  const ModelHandle model = Load("lookup");
  const Array good(model, Integers{0, -1, 2}), bad(model, Integers{0, 5, 2});
  const Array values(model, Floats(3));
  const ContextHandle context = NewContext(model);
  for (int round = 0; round < 3; ++round) {
    const Event before = Submit(context, {good.buffer}, {values.buffer});
    const Event rejected = Submit(context, {bad.buffer}, {values.buffer});
    const Event after = Submit(context, {good.buffer}, {values.buffer});
    Must(Wait(after));
    EXPECT_EQ(CodeOf(Wait(rejected)), MODELC_ASSERTION_FAILED);
    EXPECT_THAT(MessageOf(Wait(rejected)), HasSubstr("pick"));
    Must(Wait(before));
    EXPECT_THAT(values.values(), ElementsAre(10, 14, 12));
  }
  Submit(context, {bad.buffer}, {values.buffer});
  Must(RunOnDevice(context, {good.buffer}, {values.buffer}));
}

TEST_P(ConformanceTest, WrongArgumentsAreRefusedByTheCall) {
  const ModelHandle model = Load("lookup");
  const Array indices(model, Integers(3));
  const Array values(model, Floats(2));
  const ContextHandle context = NewContext(model);
  modelc_event* event = nullptr;
  auto submit = [&](modelc_event** result) {
    return Error(modelc_context_submit(context.get(), &indices.buffer, 1, &values.buffer, 1,
                                       nullptr, result));
  };
  EXPECT_THAT(MessageOf(submit(&event)), HasSubstr("its buffer has 8"));
  EXPECT_EQ(event, nullptr);
  EXPECT_EQ(MessageOf(submit(nullptr)), "event is NULL");
  EXPECT_EQ(CodeOf(Wait(Event())), MODELC_INVALID_ARGUMENT);
}

TEST_P(ConformanceTest, AnEventOutlivesItsContextAndServesManyThreads) {
  Event event;
  {
    const ModelHandle model = Load("lookup");
    const Array bad(model, Integers{0, 5, 2});
    const Array values(model, Floats(3));
    event = Submit(NewContext(model), {bad.buffer}, {values.buffer});
  }
  EXPECT_EQ(modelc_event_is_ready(event.get()), 1);
  std::future<Error> waits[4];
  for (auto& wait : waits) wait = std::async(std::launch::async, [&] { return Wait(event); });
  for (auto& wait : waits) EXPECT_EQ(CodeOf(wait.get()), MODELC_ASSERTION_FAILED);
}

TEST_P(ConformanceTest, ACancellationArrivesThroughOneEvent) {
  const Training training(Load("linear_step"));
  modelc_context_cancel(training.context.get());
  const Event cancelled = training.SubmitStep();
  training.SubmitStep();
  Must(Wait(training.SubmitStep()));
  EXPECT_EQ(CodeOf(Wait(cancelled)), MODELC_CANCELLED);
  EXPECT_THAT(training.weights.values(), Each(FloatEq(kAfterTwoSteps)));
}

// On a GPU the call itself follows the loop, so another thread makes it.
TEST_P(ConformanceTest, ASubmittedLoopStopsOnRequestOrAtADeadline) {
  const Countdown countdown(Load("countdown"));
  auto endless =
      std::async(std::launch::async, [&] { return countdown.SubmitWith(countdown.zero); });
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  modelc_context_cancel(countdown.context.get());
  EXPECT_EQ(CodeOf(Wait(endless.get())), MODELC_CANCELLED);

  modelc_context_set_deadline(countdown.context.get(), 5'000'000);
  EXPECT_EQ(CodeOf(Wait(countdown.SubmitWith(countdown.zero))), MODELC_DEADLINE_EXCEEDED);
  modelc_context_set_deadline(countdown.context.get(), MODELC_NO_DEADLINE);
  Must(Wait(countdown.SubmitWith(countdown.two)));
  EXPECT_THAT(countdown.count.values(), ElementsAre(3));
}

TEST_P(ConformanceTest, ASubmissionReturnsBeforeItsRunHasFinished) {
  if (gpu_ == nullptr) {
    const Countdown countdown(Load("countdown"));
    const Event endless = countdown.SubmitWith(countdown.zero);
    const Event behind = countdown.SubmitWith(countdown.two);
    EXPECT_EQ(modelc_event_is_ready(endless.get()) + modelc_event_is_ready(behind.get()), 0);
    modelc_context_cancel(countdown.context.get());
    Must(Wait(behind));
    EXPECT_EQ(CodeOf(Wait(endless)), MODELC_CANCELLED);
  } else if (GetParam().emulate) {
    // The emulator launches nothing until something waits for the stream.
    const Training training(Load("linear_step"));
    const cuda::LaunchRecorder recorder;
    const Event event = training.SubmitStep();
    EXPECT_EQ(modelc_event_is_ready(event.get()), 0);
    EXPECT_TRUE(recorder.launches.empty());
    Must(Wait(event));
    EXPECT_FALSE(recorder.launches.empty());
  } else {
    GTEST_SKIP() << "a real GPU may finish at any time";
  }
}

TEST_P(ConformanceTest, TheCallersStreamsHoldTheRunsInOrder) {
  const ModelHandle model = Load("linear_step");
  if (gpu_ == nullptr) {
    EXPECT_THAT([&] { Training(model).SubmitStep(&gpu_); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr("no streams")));
    return;
  }
  const auto first = gpu_->CreateStream().value(), second = gpu_->CreateStream().value();
  const Training training(model);
  training.SubmitStep(first.get());
  training.SubmitStep(second.get());
  training.SubmitStep(first.get());
  Floats weights(4);
  ASSERT_EQ(gpu_->Read(static_cast<char*>(training.weights.buffer.data), weights.data(),
                       training.weights.buffer.bytes, first.get()),
            absl::OkStatus());
  EXPECT_THAT(weights, Each(FloatEq(kAfterThreeSteps)));
}

TEST_P(ConformanceTest, AForkedChildIsToldOfARunThatItCannotFinish) {
  if (gpu_) GTEST_SKIP() << "a forked child cannot use a GPU at all";
  const ModelHandle model = Load("countdown");
  Countdown busy(model);
  const Countdown idle(model);
  Must(Wait(idle.SubmitWith(idle.two)));
  const Event endless = busy.SubmitWith(busy.zero);
  InChild([&] {
    EXPECT_THAT(MessageOf(Wait(endless)), HasSubstr("was forked"));
    EXPECT_THAT([&] { busy.SubmitWith(busy.two); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr("when the process forked")));
    busy.context.reset();
    Must(Wait(idle.SubmitWith(idle.two)));
  });
  modelc_context_cancel(busy.context.get());
  EXPECT_EQ(CodeOf(Wait(endless)), MODELC_CANCELLED);
}

TEST_P(ConformanceTest, AModelLoadsOnTheDeviceOfItsOrdinal) {
  auto load = [](int ordinal) {
    const modelc_load_options options = {
        .struct_size = sizeof(options), .emulate = GetParam().emulate, .ordinal = ordinal};
    modelc_model* model = nullptr;
    Must(Error(modelc_model_load_with_options(PathOf(GetParam(), "linear_step").c_str(), &options,
                                              &model)));
    return ModelHandle(model);
  };
  for (const int absent : {-1, 1000}) {
    EXPECT_THAT([&] { load(absent); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr("ordinal")));
  }
  const int last = GetParam().emulate ? 1 : 0;  // The emulator has two GPUs.
  const ModelHandle model = load(last);
  EXPECT_EQ(modelc_model_device(model.get())->ordinal, last);
  const Training t(model);
  t.SubmitStep();
  Must(Wait(t.SubmitStep()));
  EXPECT_THAT(t.weights.values(), Each(FloatEq(kAfterTwoSteps)));
  if (last == 0) return;
  const Error mixed = RunOnTensors(NewContext(load(0)),
                                   {t.weights.tensor.get(), t.x.tensor.get(), t.y.tensor.get()},
                                   {t.weights.tensor.get(), t.loss.tensor.get()});
  EXPECT_THAT(MessageOf(mixed), HasSubstr("on another device"));
}

}  // namespace
}  // namespace modelc::conformance
