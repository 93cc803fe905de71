// Open shapes: shapes in, shapes out, outputs that the context holds, and the memory of it all.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/conformance/fixture.h"

namespace modelc::conformance {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;
using Shape = std::vector<int64_t>;

constexpr modelc_buffer kHeld = {nullptr, MODELC_HELD};

Error SetShapes(const ContextHandle& context, const std::vector<Shape>& shapes) {
  std::vector<modelc_shape> list;
  list.reserve(shapes.size());
  for (const Shape& shape : shapes) list.push_back({shape.size(), shape.data()});
  return Error(modelc_context_set_input_shapes(context.get(), list.data(), list.size()));
}

Shape ShapeOf(const ContextHandle& context, size_t output) {
  modelc_shape shape = {};
  Must(Error(modelc_context_output(context.get(), output, &shape, nullptr)));
  return {shape.sizes, shape.sizes + shape.rank};
}

modelc_buffer BufferOf(const ContextHandle& context, size_t output) {
  modelc_buffer buffer = {};
  Must(Error(modelc_context_output(context.get(), output, nullptr, &buffer)));
  return buffer;
}

Integers IntegersOf(const ContextHandle& context, size_t output) {
  const auto [data, bytes] = BufferOf(context, output);
  const std::span integers(static_cast<const int32_t*>(data), bytes / sizeof(int32_t));
  return {integers.begin(), integers.end()};
}

Error Grow(const ContextHandle& context, int64_t count, int64_t turns) {
  Integers ones(count, 1);
  if (Error error = SetShapes(context, {{count}, {}})) return error;
  return RunOnHost(context, {Host(ones), {&turns, sizeof(turns)}}, {kHeld, kHeld});
}

// What Grow leaves in its second output.
Integers Grown(int64_t count, int64_t turns) {
  Integers grown(count * (turns + 1));
  for (size_t i = 0; i < grown.size(); ++i) grown[i] = i % count + 1;
  return grown;
}

class OpenShapesTest : public ConformanceTest {};

TEST_P(OpenShapesTest, PortsShowTheirOpenDimensions) {
  const ModelHandle model = Load("open_mix"), grow = Load("grow");
  const modelc_port& port = *modelc_model_input(model.get(), 0);
  EXPECT_THAT(Shape(port.shape, port.shape + port.rank), ElementsAre(MODELC_OPEN, MODELC_OPEN, 2));
  EXPECT_EQ(port.bytes, 0u);
  EXPECT_STREQ(port.dimension_names[0], "batch");
  EXPECT_STREQ(port.dimension_names[1], "length");
  EXPECT_EQ(port.dimension_names[2], nullptr);
  EXPECT_EQ(modelc_model_input(grow.get(), 1)->dimension_names, nullptr);
  EXPECT_EQ(modelc_model_output(grow.get(), 0)->depends_on_data, 0);
  EXPECT_EQ(modelc_model_output(grow.get(), 1)->depends_on_data, 1);
}

TEST_P(OpenShapesTest, OneContextUpdatesADonatedInputAtAnyShape) {
  const ContextHandle context = NewContext(Load("open_mix"));
  // More shapes than a GPU keeps graphs for, and then the first again.
  for (const auto [batch, length] :
       {std::pair(2, 3), {3, 2}, {1, 1}, {0, 4}, {5, 70}, {1, 9}, {4, 4}, {2, 3}}) {
    const Shape shape = {batch, length, 2};
    Must(SetShapes(context, {shape, shape}));
    EXPECT_EQ(ShapeOf(context, 0), shape);
    Floats pairs(batch * length * 2, 1), totals(pairs.size(), 100), wanted;
    EXPECT_EQ(BufferOf(context, 0).bytes, Host(totals).bytes);
    Must(RunOnHost(context, {Host(pairs), Host(totals)}, {Host(totals)}));
    while (wanted.size() < totals.size()) wanted.insert(wanted.end(), {104, 106});
    EXPECT_EQ(totals, wanted);
  }
}

TEST_P(OpenShapesTest, BadShapesAreNamedAndLeaveNoneSet) {
  const ContextHandle context = NewContext(Load("open_mix"));
  Floats pairs(2), totals(2);
  auto run = [&] { return RunOnHost(context, {Host(pairs), Host(totals)}, {Host(totals)}); };
  EXPECT_THAT(MessageOf(run()), HasSubstr("input 'pairs' is f32[batch, length, 2], so set"));
  const int64_t huge = int64_t{1} << 40;
  const std::pair<std::vector<Shape>, const char*> cases[] = {
      {{{1, 1, 2}}, "2 input(s), but got 1 shape(s)"},
      {{{1, 2}, {1, 1, 2}}, "input 'pairs' is f32[batch, length, 2], but got the shape [1, 2]"},
      {{{1, 1, 3}, {1, 1, 2}}, "but got the shape [1, 1, 3]"},
      {{{-1, 1, 2}, {-1, 1, 2}}, "negative"},
      {{{1, 3, 2}, {1, 4, 2}}, "[1, 4, 2], where length is 3 (dimension 1 of input 'pairs')"},
      {{{huge, huge, 2}, {huge, huge, 2}},
       "input 'pairs' is f32[batch, length, 2], which is too large"},
      {{{INT64_MAX, 1, 2}, {1, 1, 2}}, "batch must be from"},
  };
  for (const auto& [shapes, message] : cases) {
    Must(SetShapes(context, {{1, 1, 2}, {1, 1, 2}}));
    Must(run());
    const Error error = SetShapes(context, shapes);
    EXPECT_EQ(CodeOf(error), MODELC_INVALID_ARGUMENT);
    EXPECT_THAT(MessageOf(error), HasSubstr(message));
    EXPECT_EQ(CodeOf(run()), MODELC_INVALID_ARGUMENT);
  }
  Must(SetShapes(context, {{1, 2, 2}, {1, 2, 2}}));
  EXPECT_THAT(MessageOf(run()), HasSubstr("takes 16 bytes, but its buffer has 8"));
}

TEST_P(OpenShapesTest, DataSizesAnOutput) {
  const ContextHandle context = NewContext(Load("grow"));
  for (const auto [count, turns] : {std::pair(3, 2), {1, 0}, {0, 5}, {40, 9}, {2, 1}}) {
    Must(SetShapes(context, {{count}, {}}));
    EXPECT_THAT(ShapeOf(context, 0), ElementsAre(count));
    EXPECT_THAT(ShapeOf(context, 1), ElementsAre(MODELC_OPEN));
    Must(Grow(context, count, turns));
    EXPECT_THAT(ShapeOf(context, 1), ElementsAre(count * (turns + 1)));
    EXPECT_EQ(IntegersOf(context, 1), Grown(count, turns));
  }
  EXPECT_THAT(IntegersOf(context, 0), ElementsAre(1, 3));
}

TEST_P(OpenShapesTest, TheCallersBufferServesIfItHasRoom) {
  const ContextHandle context = NewContext(Load("grow"));
  Integers values = {1, 1}, sums(5, -1), grown(5, -1);
  Must(SetShapes(context, {{2}, {}}));
  auto run = [&](int64_t turns) {
    return RunOnHost(context, {Host(values), {&turns, sizeof(turns)}}, {Host(sums), Host(grown)});
  };
  Must(run(1));
  EXPECT_THAT(sums, ElementsAre(1, 3, -1, -1, -1));
  EXPECT_THAT(grown, ElementsAre(1, 2, 1, 2, -1));
  EXPECT_THAT(MessageOf(run(2)),
              HasSubstr("output 'grown' is i32[6], which takes 24 bytes, but its buffer has 20"));
  EXPECT_EQ(grown.back(), -1);
  EXPECT_EQ(BufferOf(context, 1).data, nullptr);
}

TEST_P(OpenShapesTest, ARunWithWrongBuffersLeavesNoOutputs) {
  const ContextHandle context = NewContext(Load("grow"));
  Must(Grow(context, 2, 1));
  Integers too_few(1);
  int64_t turns = 1;
  EXPECT_EQ(CodeOf(RunOnHost(context, {Host(too_few), {&turns, sizeof(turns)}}, {kHeld, kHeld})),
            MODELC_INVALID_ARGUMENT);
  EXPECT_EQ(BufferOf(context, 1).data, nullptr);
  EXPECT_THAT(ShapeOf(context, 1), ElementsAre(MODELC_OPEN));
}

TEST_P(OpenShapesTest, AHeldOutputIsTheNextInput) {
  const ContextHandle context = NewContext(Load("grow"));
  int64_t turns = 1;
  Must(Grow(context, 1, turns));
  for (int run = 0; run < 2; ++run) {
    const modelc_buffer last = BufferOf(context, 1);
    Must(SetShapes(context, {ShapeOf(context, 1), {}}));
    Must(RunOnHost(context, {last, {&turns, sizeof(turns)}}, {kHeld, kHeld}));
  }
  EXPECT_THAT(IntegersOf(context, 1), ElementsAre(1, 3, 4, 6, 1, 3, 4, 6));
}

TEST_P(OpenShapesTest, SubmittedRunsKeepTheirOwnShapesInLargerTensors) {
  const ModelHandle model = Load("grow");
  const ContextHandle context = NewContext(model);
  const Tensor values = NewTensor(model, Integers(8, 1)), turns = NewTensor(model, Shape{1});
  const Tensor first = NewTensor(model, Integers(8)), second = NewTensor(model, Integers(8));
  auto submit = [&](int64_t count, const Tensor& grown) {
    Must(SetShapes(context, {{count}, {}}));
    return Submit(context,
                  {{modelc_tensor_data(values.get()), count * sizeof(int32_t)},
                   {modelc_tensor_data(turns.get()), sizeof(int64_t)}},
                  {kHeld, {modelc_tensor_data(grown.get()), 8 * sizeof(int32_t)}});
  };
  const Event events[] = {submit(2, first), submit(3, second)};
  EXPECT_THAT(ShapeOf(context, 1), ElementsAre(6));
  for (const Event& event : events) Must(Wait(event));
  EXPECT_THAT(Read<int32_t>(first, 8), ElementsAre(1, 2, 1, 2, 0, 0, 0, 0));
  EXPECT_THAT(Read<int32_t>(second, 8), ElementsAre(1, 2, 3, 1, 2, 3, 0, 0));

  Must(SetShapes(context, {{4}, {}}));
  Must(RunOnTensors(context, {values.get(), turns.get()}, {nullptr, first.get()}));
  EXPECT_EQ(Read<int32_t>(first, 8), Grown(4, 1));
}

TEST_P(OpenShapesTest, MemoryIsFlatOverRunsOfRandomSizes) {
  const ModelHandle model = Load("grow");
  const ContextHandle context = NewContext(model);
  constexpr int kMostCount = 50, kMostTurns = 4;
  Must(Grow(context, kMostCount, kMostTurns));
  const modelc_memory before = modelc_model_memory(model.get());
  std::mt19937 random(1);
  for (int run = 0; run < (GetParam().emulate ? 50 : 10'000); ++run) {
    const int count = random() % (kMostCount + 1), turns = random() % (kMostTurns + 1);
    Must(Grow(context, count, turns));
    ASSERT_EQ(IntegersOf(context, 1), Grown(count, turns));
    ASSERT_EQ(modelc_model_memory(model.get()).live_bytes, before.live_bytes);
  }
  EXPECT_EQ(modelc_model_memory(model.get()).peak_bytes, before.peak_bytes);
}

TEST_P(OpenShapesTest, TheMemoryLimitHoldsWhateverRanBefore) {
  constexpr size_t kLimit = 40'000;
  const ModelHandle model = LoadOn(GetParam(), "grow", kLimit);
  const ContextHandle context = NewContext(model);
  const Error by_shape = Grow(context, 20'000, 0), by_data = Grow(context, 500, 20);
  EXPECT_EQ(CodeOf(by_shape), MODELC_OUT_OF_RESOURCES);
  EXPECT_THAT(MessageOf(by_shape), AllOf(HasSubstr("memory limit is 40000"),
                                         HasSubstr("n is 20000 (dimension 0 of input 'values')")));
  EXPECT_EQ(CodeOf(by_data), MODELC_OUT_OF_RESOURCES);
  EXPECT_THAT(MessageOf(by_data), HasSubstr("computed at node 'repeat'"));
  // On cuda, the copies of its buffers fit, and leave room for nothing else.
  EXPECT_EQ(CodeOf(Grow(context, 4900, 0)), MODELC_OUT_OF_RESOURCES);
  // Each needs most of the limit, and in other places than the one before.
  for (const auto [count, turns] : {std::pair(1500, 0), {400, 7}, {1500, 0}}) {
    Must(Grow(context, count, turns));
    EXPECT_EQ(IntegersOf(context, 1), Grown(count, turns));
  }
  EXPECT_LE(modelc_model_memory(model.get()).peak_bytes, kLimit);
}

// The TPU takes no open sizes.
INSTANTIATE_TEST_SUITE_P(, OpenShapesTest,
                         testing::Values(Platform{"cpu", "cpu"},
                                         Platform{"cuda_emulated", "cuda", true},
                                         Platform{"cuda_card", "cuda"}),
                         testing::PrintToStringParamName());

TEST_P(ConformanceTest, ShapesChooseAVariant) {
  const ContextHandle context = NewContext(Load("mix"));
  Must(SetShapes(context, {{1, 4, 2}, {1, 4, 2}}));
  Floats pairs(8, 1), totals(8);
  Must(RunOnHost(context, {Host(pairs), Host(totals)}, {kHeld}));
  EXPECT_THAT(ShapeOf(context, 0), ElementsAre(1, 4, 2));
  EXPECT_EQ(static_cast<const float*>(BufferOf(context, 0).data)[7], 6);
  EXPECT_THAT(MessageOf(SetShapes(context, {{3, 4, 2}, {3, 4, 2}})), HasSubstr("no variant"));
}

TEST_P(ConformanceTest, TheSeedDecidesRandomNumbers) {
  const ContextHandle context = NewContext(Load("noise"));
  auto draw = [&] {
    Floats noise(8, -1);
    Must(RunOnHost(context, {}, {Host(noise)}));
    return noise;
  };
  const Floats first = draw();
  EXPECT_THAT(first, Each(AllOf(testing::Ge(0), testing::Lt(1))));
  EXPECT_EQ(draw(), first);
  Must(Error(modelc_context_set_seed(context.get(), uint64_t{1} << 40)));
  EXPECT_NE(draw(), first);
  Must(Error(modelc_context_set_seed(context.get(), 0)));
  EXPECT_EQ(draw(), first);
}

}  // namespace
}  // namespace modelc::conformance
