// The CPU's emitters other than those of products, on sizes that are open: each kernel is compiled
// once, and then meets every kind of tail, and each of its versions.

#include "compiler/constants.h"
#include "compiler/expand/fft.h"
#include "compiler/expand/solvers/solvers.h"
#include "tests/differential/every_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using expand::Expr;
using graph::Builder;
using graph::kNoDim;
using graph::Predicate;
using graph::Shape;
using graph::ShapeRef;
using mlir::Value;
using mlir::ValueRange;
using Values = Builder::Values;

// A model with two symbols. Its elements are small whole numbers, so that sums are exact.
struct Case {
  explicit Case(uint32_t seed) : random(seed) {}

  Expr Input(SizesRef sizes, DType dtype = DType::kF32, bool small = true) {
    auto fill = [=, this](ShapeRef shape) { return random.RandomTensor(dtype, shape, small); };
    return {&b, model.AddInput(dtype, sizes, fill)};
  }
  Expr Filled(SizesRef sizes, float value) {
    auto fill = [=](ShapeRef shape) {
      const HostTensor tensor = HostTensor::Zeros({DType::kF32, shape.vec()});
      std::ranges::fill(tensor.elements<float>(), value);
      return tensor;
    };
    return {&b, model.AddInput(DType::kF32, sizes, fill)};
  }
  Value Zero() { return b.Splat(0, b.op_builder().getF32Type()); }
  Value Sum(Value x, ShapeRef dims) { return b.Reduce<graph::AddOp>(x, dims); }
  Value Sort(Value keys, int64_t dim, Size count) {
    return b.Sort(keys, dim, count, [&](ValueRange x, ValueRange y) {
      return Values{b.Compare(Predicate::kLt, x[0], y[0])};
    });
  }
  auto Adding() {
    return [this](ValueRange x, ValueRange y) { return Values{b.Add(x[0], y[0])}; };
  }

  RandomTensors random;
  TestModel model;
  Builder& b = model.builder();
  Size rows = model.AddSymbol("rows", 1), length = model.AddSymbol("length");
};

// Rows and lengths around the widths of vectors, tiles and groups of vectors.
std::vector<Shape> RaggedSizes() {
  return {{0, 5},  {3, 0},  {1, 1},  {2, 7},   {9, 8},   {17, 15},
          {1, 16}, {8, 33}, {3, 64}, {35, 70}, {2, 131}, {1, 2500}};
}

class OpenLoopsTest : public EveryTargetTest {
 protected:
  // Both widths of vectors have their best schedules, and random ones.
  static void Check(llvm::ArrayRef<Shape> all_values, llvm::function_ref<Values(Case&)> build,
                    double share = 0) {
    for (const uint32_t seed : Seeds(4)) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      Case test(seed);
      const Values results = build(test);
      test.model.Return(results);
      const auto target = TargetFor(seed, seed < 2 ? std::nullopt : std::optional(seed));
      const Closeness closeness = {.exact = std::vector(results.size(), true), .share = share};
      EXPECT_EQ(ExpectAsInterpretedAt(test.model, *target, all_values, closeness),
                std::ssize(all_values));
    }
  }
};

TEST_P(OpenLoopsTest, RowsOfEachWidthOfElement) {
  Check(RaggedSizes(), [](Case& test) {
    Values results;
    for (const DType dtype : {DType::kU8, DType::kF16, DType::kF32, DType::kI64}) {
      const Expr x = test.Input({test.rows, test.length}, dtype);
      results.push_back(x * test.Input({test.length}, dtype) + test.length % 3);
    }
    const Expr x = test.Input({test.rows, test.length});
    results.push_back(expand::Iota(test.b, DType::kF32, x.sizes(), 1) < x + 2);
    results.push_back(test.Input({test.length, 3}) - test.Input({3}));
    return results;
  });
}

TEST_P(OpenLoopsTest, TransposesAndReshapes) {
  Check(RaggedSizes(), [](Case& test) {
    Builder& b = test.b;
    const Expr x = test.Input({test.rows, test.length});
    const Expr outer =
        x.With(b.Broadcast(test.Input({test.rows}), x.sizes(), 0)) + test.Input({test.length});
    const Expr repeated = x.With(b.Broadcast(test.Input({test.length}), {test.length, 3}, 0));
    return Values{b.Transpose(x, {1, 0}),
                  b.Transpose(test.Input({11, test.length}), {1, 0}),
                  b.Transpose(test.Input({test.length, 11}, DType::kI16), {1, 0}),
                  outer.Reshaped(test.rows * test.length) * test.Input({test.rows * test.length}),
                  repeated.Reshaped(3 * test.length) + test.Input({3 * test.length}),
                  b.Reverse(x, 1)};
  });
}

TEST_P(OpenLoopsTest, PadsAndConcatsAtOpenOffsets) {
  Check(RaggedSizes(), [](Case& test) {
    Builder& b = test.b;
    const Size rows = test.rows, length = test.length;
    const Expr x = test.Input({2, length}), y = test.Input({2, rows}), one = test.Input({2, 1});
    const Values many = {x, y, one, x, test.Input({2, 20}), y};
    const Values computed = {x + 1, y * 2, one, x * x, y};
    const Expr padded = x.With(b.Pad(x, test.Zero(), {0, rows}, {1, 3}));
    return Values{padded,
                  b.Pad(padded, test.Zero(), {0, 2}, {0, length}),
                  b.Concat({x, y}, 1),
                  b.Concat(many, 1),
                  b.Concat(computed, 1),
                  b.Pad(test.Input({length}, DType::kU8), test.Input({}, DType::kU8), 5, rows)};
  });
}

TEST_P(OpenLoopsTest, Reductions) {
  Check(RaggedSizes(), [](Case& test) {
    auto input = [&] { return test.Input({test.rows, test.length}); };
    const Expr cube = test.Input({2, test.rows, test.length});
    return Values{test.Sum(input(), 0),
                  test.Sum(input(), 1),
                  test.Sum(cube, {1, 2}),
                  test.Sum(cube * test.Input({test.length}), {1, 2}),
                  test.b.Reduce<graph::MaxOp>(input(), 1),
                  test.Sum(test.Input({test.rows, 300}), 0),
                  test.Sum(test.Input({test.length, 3}), 0)};
  });
}

// The longest row is beyond what the stack keeps.
TEST_P(OpenLoopsTest, Softmax) {
  auto softmax = [](Case& test) {
    const Expr x = test.Input({test.rows, test.length});
    auto spread = [&](Value each) { return x.With(test.b.Broadcast(each, x.sizes(), 0)); };
    const Expr powers = Exp(x - spread(test.b.Reduce<graph::MaxOp>(x, 1)));
    return Values{powers / spread(test.Sum(powers, 1))};
  };
  Check(RaggedSizes(), softmax, 1e-5);
  Check({{2, 8192}, {2, 8193}}, softmax, 1e-5);
}

TEST_P(OpenLoopsTest, LongSumsDoNotDrift) {
  for (const uint32_t seed : Seeds(2)) {
    constexpr float kTerm = 0.1;
    Case test(seed);
    const Expr row = test.Filled({1, test.length}, kTerm);
    const Value total = test.b.Broadcast(test.Sum(row, 1), row.sizes(), 0);
    const Value columns = test.Sum(test.Filled({test.length, 2}, kTerm), 0);
    test.model.Return({row.With(total) + row * 0, columns});
    ASSERT_TRUE(test.model.SetSymbols({0, 2'000'003}));
    const absl::StatusOr<HostTensors> got = test.model.Run(*TargetFor(seed));
    ASSERT_TRUE(got.ok()) << got.status();
    const double wanted = 2'000'003 * double{kTerm};
    for (const HostTensor& result : *got) EXPECT_NEAR(result.DoubleAt(1), wanted, 3e-5 * wanted);
  }
}

TEST_P(OpenLoopsTest, Windows) {
  Check({{2, 2}, {3, 9}, {7, 33}, {4, 70}, {19, 131}}, [](Case& test) {
    auto pool = [&](int64_t stride, int64_t pad) {
      const graph::Sliding sliding = {{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
      return test.b.ReduceWindow<graph::MaxOp>(test.Input({test.rows, test.length}),
                                               {2 + pad, 2 + pad}, sliding);
    };
    const graph::Sliding wide = {{1}, {1}, {63}, {0}};
    return Values{pool(1, 1), pool(2, 1), pool(2, 0), pool(3, 1),
                  test.b.ReduceWindow<graph::AddOp>(test.Input({test.length}), 64, wide)};
  });
}

TEST_P(OpenLoopsTest, Scans) {
  Check(RaggedSizes(), [](Case& test) {
    auto scan = [&](SizesRef sizes, int64_t dim) {
      return test.b.Scan(test.Input(sizes).value, test.Zero(), dim, test.Adding())[0];
    };
    return Values{scan({test.rows, test.length}, 0), scan({test.rows, test.length}, 1),
                  scan({test.rows, 5, 70}, 1), scan({test.length, 3}, 0)};
  });
}

TEST_P(OpenLoopsTest, GathersAndScatters) {
  Check({{1, 0}, {1, 1}, {3, 7}, {4, 70}, {20, 33}, {2, 5000}}, [](Case& test) {
    Builder& b = test.b;
    const Size rows = test.rows, length = test.length;
    const Value indices = test.Input({length}, DType::kI32);
    auto add_rows = [&](Size width) {
      const Expr updates = test.Input({length, width});
      return b.Scatter(b.Broadcast(test.Zero(), {rows, width}, {}), updates.value,
                       b.Broadcast(indices, updates.sizes(), 0), 0, {kNoDim, 1}, test.Adding())[0];
    };
    return Values{
        b.Gather(test.Input({rows}), indices, 0, kNoDim),
        b.Gather(test.Input({rows, rows}), b.Broadcast(indices, {length, rows}, 0), 0, {kNoDim, 1}),
        b.Scatter(test.Input({rows}).value, test.Input({length}).value, indices, 0, kNoDim,
                  test.Adding())[0],
        add_rows(rows), add_rows(20)};
  });
}

// Random schedules cut even these into parts.
std::vector<Shape> SortedSizes() {
  return {{0, 5}, {3, 0}, {1, 1}, {2, 7}, {19, 12}, {1, 33}, {9, 256}, {2, 257}};
}

TEST_P(OpenLoopsTest, Sorts) {
  Check(SortedSizes(), [](Case& test) {
    const Expr keys = test.Input({test.rows, test.length}, DType::kI32, /*small=*/false);
    return Values{test.Sort(keys, 1, test.length), test.Sort(test.Input({50, test.rows}), 0, 50)};
  });
}

TEST_P(OpenLoopsTest, SortsByAComparatorThatIsNoOrderOfKeys) {
  Check(SortedSizes(), [](Case& test) {
    Builder& b = test.b;
    auto precedes = [&](ValueRange x, ValueRange y) {
      return Values{b.Compare(Predicate::kLt, b.Sub(x[0], y[0]), 0.0)};
    };
    return Values{b.Sort(test.Input({test.rows, test.length}).value, 1, test.length, precedes)};
  });
}

TEST_P(OpenLoopsTest, SelectionsOfAnOpenCount) {
  auto keys = [](Case& test, Size length) {
    return test.Input({test.rows, length}, DType::kI16, /*small=*/false);
  };
  Check(SortedSizes(), [&](Case& test) {
    return Values{test.Sort(keys(test, test.length), 1, MinSize(test.length, 10)),
                  test.Sort(keys(test, test.length + 3), 1, 3)};
  });
  // Of the longest row it keeps so much that it sorts all.
  Check({{2, 1}, {1, 300}, {1, 4200}},
        [&](Case& test) { return Values{test.Sort(keys(test, test.length), 1, test.length - 1)}; });
}

TEST_P(OpenLoopsTest, BatchesOfTransformsAndSolvers) {
  auto build = [](Case& test) {
    const expand::Tensor rows = expand::HalfFft(test.Input({test.rows, 20}), 1);
    const expand::Tensor columns = expand::Fft(test.Input({12, test.rows}), 0);
    const Expr a = test.Input({test.rows, 4, 4});
    const Expr diagonal = expand::IdentityLike(a, 4, 4).re * 20;
    return Values{rows.re, rows.im, columns.re, columns.im,
                  expand::Cholesky(a + diagonal, /*lower=*/true).re};
  };
  Check({{0, 0}, {1, 0}, {7, 0}, {16, 0}, {37, 0}}, build, 1e-5);
}

// A loop of small steps is one kernel, which reads and updates tensors of open length.
TEST_P(OpenLoopsTest, RecurrenceOverAnOpenSequence) {
  Check({{0, 1}, {0, 2}, {0, 300}}, [](Case& test) {
    Builder& b = test.b;
    const Expr steps = test.Input({test.length, 8});
    const Values initial = {b.SizeValue(0), test.Input({1, 8}), steps.Like(0)};
    auto goes_on = [&](ValueRange state) { return Values{steps.With(state[0]) < test.length}; };
    return b.While(initial, goes_on, [&](ValueRange state) {
      const Value sum = b.Add(state[1], b.DynamicSlice(steps, {state[0], nullptr}, {1, 8}));
      return Values{b.Add(state[0], 1), sum, b.DynamicUpdate(state[2], sum, {state[0], nullptr})};
    });
  });
}

INSTANTIATE_TEST_SUITE_P(On, OpenLoopsTest, testing::Values("cpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace modelc
