#include "runtime/artifact/sizes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "runtime/artifact/consistency.h"
#include "runtime/artifact/variants.h"

namespace modelc {
namespace {

using format::Expression;
using testing::HasSubstr;

// A model whose only input is f32[n], and which computes a symbol `count`.
class SizesTest : public testing::Test {
 protected:
  SizesTest() {
    n_ = AddSymbol("n", /*is_computed=*/false);
    count_ = AddSymbol("count", /*is_computed=*/true);
    format::Port& input = *manifest_.add_inputs();
    input.set_name("x");
    input.set_dtype(static_cast<uint32_t>(DType::kF32));
    input.add_shape(format::kOpen);
    input.add_sizes(n_);
    input.add_dimension_names("n");
  }

  uint32_t Add(Expression::Kind kind, const std::vector<uint32_t>& operands, int64_t number = 0) {
    Expression& expression = *manifest_.add_expressions();
    expression.set_kind(kind);
    expression.set_number(number);
    expression.mutable_operands()->Add(operands.begin(), operands.end());
    return manifest_.expressions_size() - 1;
  }
  uint32_t Constant(int64_t number) { return Add(Expression::CONSTANT, {}, number); }
  uint32_t AddSymbol(const char* name, bool is_computed) {
    format::Symbol& symbol = *manifest_.add_symbols();
    symbol.set_name(name);
    symbol.set_most(int64_t{1} << 44);
    symbol.set_is_computed(is_computed);
    symbol.set_node("node 'counter'");
    return Add(Expression::SYMBOL, {}, manifest_.symbols_size() - 1);
  }

  absl::Status Start(int64_t n) {
    variant_ = format::FirstVariant(manifest_);
    const std::vector<int64_t> shapes[] = {{n}};
    return sizes_.emplace(manifest_).Start(variant_, shapes);
  }

  bool IsConsistent() const {
    return HasValidTables(manifest_) && IsValid(manifest_, format::FirstVariant(manifest_));
  }

  format::Manifest manifest_;
  format::Variant variant_;
  std::optional<RunSizes> sizes_;
  uint32_t n_, count_;
};

TEST_F(SizesTest, QuotientsRoundDownAndNeverDivideByLessThanOne) {
  const uint32_t negative = Add(Expression::QUOTIENT, {Constant(-7), Constant(2)});
  const uint32_t by_zero = Add(Expression::QUOTIENT, {Constant(7), n_});
  ASSERT_EQ(Start(0), absl::OkStatus());
  EXPECT_EQ(sizes_->Value(negative), -4);
  EXPECT_EQ(sizes_->Count(negative), std::nullopt);
  EXPECT_EQ(sizes_->Value(by_zero), 7);
}

TEST_F(SizesTest, AnOverflowSpoilsOnlyWhatUsesIt) {
  const uint32_t square = Add(Expression::PRODUCT, {n_, n_});
  const uint32_t least = Add(Expression::MINIMUM, {square, n_}),
                 sum = Add(Expression::SUM, {n_, n_});
  ASSERT_EQ(Start(int64_t{1} << 32), absl::OkStatus());
  EXPECT_EQ(sizes_->Value(least), std::nullopt);
  EXPECT_EQ(sizes_->Value(sum), int64_t{1} << 33);
  EXPECT_EQ(sizes_->BadCount("node 'a'", square),
            absl::InvalidArgumentError("node 'a': a size is too large, where n is 4294967296 "
                                       "(dimension 0 of input 'x')"));
}

TEST_F(SizesTest, ALeadingRequirementRefusesTheShapes) {
  const uint32_t size = Add(Expression::SUM, {n_, Constant(-3)});
  format::Require& require = *manifest_.add_steps()->mutable_require();
  require.set_size(size);
  require.set_node("node 'conv'");
  require.set_message("the window must fit");
  EXPECT_EQ(Start(3), absl::OkStatus());
  EXPECT_EQ(Start(2), absl::InvalidArgumentError("node 'conv': the window must fit, where n is 2 "
                                                 "(dimension 0 of input 'x')"));
}

TEST_F(SizesTest, ComputedSymbolsChangeWithinTheirBounds) {
  const uint32_t sum = Add(Expression::SUM, {n_, count_});
  ASSERT_EQ(Start(2), absl::OkStatus());
  EXPECT_EQ(sizes_->Value(sum), std::nullopt);
  ASSERT_EQ(sizes_->Define(1, 5), absl::OkStatus());
  format::Assign grow;
  grow.add_symbols(1);
  grow.add_sizes(sum);
  ASSERT_EQ(sizes_->Assign(grow), absl::OkStatus());
  EXPECT_EQ(sizes_->Value(sum), 9);
  const absl::Status negative = sizes_->Define(1, -1);
  EXPECT_TRUE(absl::IsFailedPrecondition(negative));
  EXPECT_THAT(negative.ToString(), HasSubstr("node 'counter': the size count is -1"));
}

TEST_F(SizesTest, BlocksLieAboveThoseThatTheyName) {
  manifest_.set_arena_bytes(10);
  for (int block = 0; block < 3; ++block) manifest_.add_blocks()->set_bytes(n_);
  manifest_.mutable_blocks(2)->add_above(1);
  ASSERT_EQ(Start(100), absl::OkStatus());
  BlockPlace places[3];
  EXPECT_EQ(sizes_->PlanBlocks(places), 292u);
  EXPECT_EQ(places[0].offset, 64u);
  EXPECT_EQ(places[1].offset, 64u);
  EXPECT_EQ(places[2].offset, 192u);
}

TEST_F(SizesTest, TheCheckerRefusesWhatIsOutOfRange) {
  manifest_.add_blocks()->set_bytes(n_);
  ASSERT_TRUE(IsConsistent());
  EXPECT_EQ(VersionFor(manifest_), 6u);
  const format::Manifest valid = manifest_;
  const std::function<void()> changes[] = {
      [&] { Add(Expression::SUM, {2}); },
      [&] { Add(Expression::SUM, {}); },
      [&] { Add(Expression::SYMBOL, {}, -1); },
      [&] {
        for (int depth = 0; depth < format::kDeepestExpression; ++depth)
          count_ = Add(Expression::SUM, {count_});
      },
      [&] { manifest_.set_devices(2); },
      [&] { manifest_.mutable_inputs(0)->add_sizes(0); },
      [&] { manifest_.mutable_inputs(0)->set_sizes(0, 2); },
      [&] { manifest_.mutable_inputs(0)->clear_dimension_names(); },
      [&] { manifest_.mutable_blocks(0)->add_above(0); },
      [&] { manifest_.mutable_blocks(0)->set_bytes(2); },
      [&] { manifest_.add_steps()->set_place(0); },
      [&] { manifest_.add_steps()->set_release(1); },
      [&] { manifest_.add_steps()->set_size_output(0); },
      [&] { manifest_.add_steps()->mutable_require()->set_size(2); },
      [&] { manifest_.add_steps()->mutable_assign()->add_symbols(1); },
      [&] { manifest_.add_steps()->mutable_define()->set_symbol(1); },
      [&] { manifest_.add_steps()->mutable_seed()->set_block(0); },
  };
  for (const auto& change : changes) {
    manifest_ = valid;
    change();
    EXPECT_FALSE(IsConsistent()) << &change - changes;
  }
}

}  // namespace
}  // namespace modelc
