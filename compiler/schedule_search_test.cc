#include "compiler/schedule_search.h"

#include <gtest/gtest.h>

#include <set>

namespace modelc {
namespace {

using graph::Shape;

class ScheduleSearchTest : public testing::Test {
 protected:
  ScheduleSearchTest() {
    context_.loadDialect<plan::PlanDialect>();
    mlir::OpBuilder builder(&context_);
    kernel_ = plan::KernelOp::create(builder, builder.getUnknownLoc(), "kernel",
                                     graph::FusionKind::kLoop, /*schedule=*/nullptr);
  }

  ScheduleSearch Searching(void (*choose)(Chooser&)) {
    auto scheduler = [choose](plan::KernelOp, Chooser& chooser) {
      choose(chooser);
      return mlir::success();
    };
    return {*kernel_, Pipeline{{.scheduler = scheduler}}};
  }

  // In the order of their names.
  static Shape NumbersOf(const Candidate& candidate) {
    return llvm::map_to_vector<6>(candidate.schedule, [](mlir::NamedAttribute choice) {
      return mlir::cast<mlir::IntegerAttr>(choice.getValue()).getInt();
    });
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<plan::KernelOp> kernel_;
};

TEST_F(ScheduleSearchTest, ListsEveryLegalScheduleOnce) {
  ScheduleSearch search = Searching([](Chooser& chooser) {
    const int64_t tile = chooser.Number("tile", LegalValues::Doublings(32, 128), 64);
    chooser.Number("stages", LegalValues::Range(2, 256 / tile), 4);
    chooser.Numbers("blocks", {LegalValues::Divisors(4), LegalValues::OneOf({3, 5})}, {2, 3});
    chooser.Subset("kept", {0, 2}, {2});
    const bool overlaps = chooser.Flag("overlaps", /*is_free=*/true, false);
    chooser.Flag("fixed", /*is_free=*/false, true);
    if (chooser.Word("units", {"threads", "warps"}, "warps") == "threads" && overlaps)
      chooser.Refuse("threads cannot overlap");
  });
  size_t count = 0;
  llvm::DenseSet<mlir::DictionaryAttr> distinct;
  while (const std::optional<Candidate> candidate = search.Next()) {
    EXPECT_EQ(candidate->changed.empty(), count++ == 0);
    distinct.insert(candidate->schedule);
  }
  EXPECT_EQ(count, (7 + 3 + 1) * 6 * 4 * 3);
  EXPECT_EQ(distinct.size(), count);
}

TEST_F(ScheduleSearchTest, TakesTheDefaultsNeighboursAndThenThoseOfTheFastest) {
  ScheduleSearch search = Searching([](Chooser& chooser) {
    chooser.Number("a", LegalValues::Range(1, 5), 3);
    chooser.Number("b", LegalValues::Range(1, 5), 3);
  });
  std::vector<Shape> order;
  for (int count = 0; count < 6; ++count) {
    order.push_back(NumbersOf(search.Next().value_or(Candidate{})));
    search.SetTime(1.0 / order.back()[0]);
  }
  EXPECT_EQ(order, (std::vector<Shape>{{3, 3}, {2, 3}, {4, 3}, {3, 2}, {3, 4}, {5, 3}}));
}

TEST_F(ScheduleSearchTest, ThinsOutALongRange) {
  ScheduleSearch search =
      Searching([](Chooser& chooser) { chooser.Number("steps", LegalValues::Range(3, 100), 29); });
  std::set<int64_t> steps;
  while (const std::optional<Candidate> candidate = search.Next())
    steps.insert(NumbersOf(*candidate)[0]);
  EXPECT_EQ(steps, (std::set<int64_t>{3, 4, 8, 16, 29, 32, 64, 100}));
}

}  // namespace
}  // namespace modelc
