// Compiles each random graph with open sizes once, and compares it with the interpreter at several
// sizes. MODELC_SEEDS=FIRST:END tries other seeds.

#include "tests/differential/every_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_graph.h"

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

INSTANTIATE_TEST_SUITE_P(On, OpenGraphsTest, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace modelc
