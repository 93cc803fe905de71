// Compiles each random graph with open sizes once, and compares it with the interpreter at several
// sizes. MODELC_SEEDS=FIRST:END tries other seeds.

#include "tests/differential/every_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_graph.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

class OpenGraphsTest : public EveryTargetTest {};

TEST_P(OpenGraphsTest, MatchTheInterpreterAtEverySize) {
  int runs = 0, compared = 0;
  for (const uint32_t seed : Seeds(GetParam() == "cpu" ? 400 : 150)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    TestModel model;
    const OpenGraph graph = BuildOpenGraph(seed, model);
    runs += std::ssize(graph.all_values);
    compared += ExpectAsInterpretedAt(model, *TargetFor(seed, ScheduleSeed(seed)), graph.all_values,
                                      {.exact = graph.exact}, 1 + seed % 2);
  }
  // The others have sizes that their graph rejects, such as an image that is smaller than a window.
  EXPECT_GT(compared, runs / 2);
}

// As that of a flattened image is.
TEST_P(OpenGraphsTest, AScanMayHaveALengthWhoseBoundIsBeyondAnyInteger) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    TestModel model;
    graph::Builder& builder = model.builder();
    const Size height = model.AddSymbol("height"), width = model.AddSymbol("width");
    const mlir::Value x = model.AddInput(DType::kI32, height * width, [&](graph::ShapeRef shape) {
      return RandomTensors(seed).RandomTensor(DType::kI32, shape, /*small=*/true);
    });
    model.Return(builder.Scan(x, builder.Splat(0, graph::ElementOf(x)), 0, [&](auto a, auto b) {
      return graph::Builder::Values{builder.Add(a[0], b[0])};
    }));
    EXPECT_EQ(
        ExpectAsInterpretedAt(model, *TargetFor(seed, ScheduleSeed(seed)), {{1, 3}, {45, 70}}), 2);
  }
}

INSTANTIATE_TEST_SUITE_P(On, OpenGraphsTest, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace modelc
