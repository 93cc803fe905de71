#include "compiler/chooser.h"

#include <gtest/gtest.h>

#include <set>

#include "mlir/AsmParser/AsmParser.h"

namespace modelc {
namespace {

using graph::Shape;

struct Example {
  bool operator==(const Example&) const = default;

  int64_t tile;
  int64_t stages;
  Shape blocks;
  Shape kept;
  bool overlaps;
  std::string units;
};

// A larger tile leaves room for fewer stages, and only three or more can overlap.
Example Choose(Chooser& chooser) {
  Example example;
  example.tile = chooser.Number("tile", LegalValues::Doublings(32, 128), 64);
  example.stages = chooser.Number("stages", LegalValues::Range(2, 256 / example.tile), 4);
  example.blocks = chooser.Numbers(
      "blocks", {LegalValues::Divisors(12, 6), LegalValues::Range(8, 30, 8)}, {3, 16});
  example.kept = chooser.Subset("kept", {0, 2, 5}, {2});
  example.overlaps = chooser.Flag("overlaps", /*is_free=*/example.stages > 2, false);
  example.units = chooser.Word("units", {"threads", "warps"}, "warps");
  return example;
}

class ChooserTest : public testing::Test {
 protected:
  Chooser Pinning(const char* pins) {
    return {&context_, mlir::cast<mlir::DictionaryAttr>(mlir::parseAttribute(pins, &context_))};
  }

  std::string FaultOf(const char* pins) {
    Chooser chooser = Pinning(pins);
    Choose(chooser);
    return chooser.Fault().value_or("");
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
};

TEST_F(ChooserTest, TakesTheBestValues) {
  Chooser chooser(&context_, nullptr);
  EXPECT_EQ(Choose(chooser), (Example{64, 4, {3, 16}, {2}, false, "warps"}));
  EXPECT_EQ(chooser.Fault(), std::nullopt);
}

TEST_F(ChooserTest, KeepsPinsAndFitsTheOtherChoicesToThem) {
  Chooser chooser = Pinning("{tile = 128, kept = [0, 5]}");
  EXPECT_EQ(Choose(chooser), (Example{128, 2, {3, 16}, {0, 5}, false, "warps"}));
  EXPECT_EQ(chooser.Fault(), std::nullopt);
}

TEST_F(ChooserTest, SaysWhatIsLegalInPlaceOfAPin) {
  EXPECT_EQ(FaultOf("{tile = 48}"), "tile is 48, but must be 32, 64 or 128");
  EXPECT_EQ(FaultOf("{tile = 64 : i32}"), "tile is 64 : i32, but must be 32, 64 or 128");
  EXPECT_EQ(FaultOf("{stages = 5}"), "stages is 5, but must be from 2 to 4");
  EXPECT_EQ(FaultOf("{blocks = [3]}"),
            "blocks is [3], but must be [1, 2, 3, 4 or 6; from 8 to 24 in steps of 8]");
  EXPECT_NE(FaultOf("{blocks = [3, 12]}"), "");
  EXPECT_EQ(FaultOf("{kept = [5, 0]}"),
            "kept is [5, 0], but must be a list of any of [0, 2, 5], in that order");
  EXPECT_EQ(FaultOf("{stages = 2, overlaps = true}"), "overlaps is true, but must be false");
  EXPECT_EQ(FaultOf("{units = 1}"), R"(units is 1, but must be "threads" or "warps")");
  EXPECT_EQ(FaultOf("{tiles = 64}"),
            "it has no choice called tiles, only tile, stages, blocks, kept, overlaps, units");
}

TEST_F(ChooserTest, DrawsEveryLegalScheduleAndReadsItBack) {
  std::mt19937_64 random(0);
  std::set<std::pair<int64_t, int64_t>> tiles_and_stages;
  for (int draw = 0; draw < 1000; ++draw) {
    Chooser chooser(&context_, nullptr, &random);
    const Example drawn = Choose(chooser);
    tiles_and_stages.emplace(drawn.tile, drawn.stages);

    Chooser reader = Chooser::Reading(chooser.Schedule());
    EXPECT_EQ(Choose(reader), drawn);
    Chooser checker(&context_, chooser.Schedule());
    EXPECT_EQ(Choose(checker), drawn);
    EXPECT_EQ(checker.Fault(), std::nullopt);
  }
  EXPECT_EQ(tiles_and_stages.size(), 7 + 3 + 1);
}

}  // namespace
}  // namespace modelc
