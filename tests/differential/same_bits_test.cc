// A value has the same bits wherever it is read.
//
// Each graph sums numbers whose order matters, and reads the sums in several ways that only move or
// compare them. No reference is needed: all the copies of one element have to agree.

#include <map>

#include "compiler/constants.h"
#include "tests/differential/every_target.h"
#include "tests/differential/expectations.h"
#include "tests/differential/random_tensors.h"

namespace modelc {
namespace {

using graph::Builder;
using graph::Predicate;
using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using mlir::Value;
using mlir::ValueRange;

class Sums : public RandomTensors, public TestModel {
 public:
  using RandomTensors::RandomTensors;

  Value Numbers(ShapeRef shape) {
    const Shape order = Chance(0.3) ? Permutation(shape.size()) : graph::Sequence(0, shape.size());
    const Shape stored = graph::Pick(shape, order);
    const HostTensor tensor = HostTensor::Zeros({DType::kF32, {stored.begin(), stored.end()}});
    for (float& element : tensor.elements<float>()) element = Between(5000, 15000) / 9973.0;
    return builder().Transpose(AddInput(tensor), graph::InversePermutation(order));
  }

  // A matrix in which every element has been rounded many times.
  Value Matrix() {
    Builder& b = builder();
    const Shape sides = {Between(1, 33), OneOf(Shape{2, 3, 6, 9, 17, 33, 64, 65})};
    const int64_t depth = OneOf(Shape{3, 5, 8, 12, 32, 50, 130});
    const Value terms = Numbers(graph::Join(sides, depth));
    switch (Between(0, 6)) {
      case 0:
        return b.Reduce<graph::MulOp>(terms, 2);
      case 1:  // As the scores of one query.
        return b.Dot(Numbers({sides[0], depth}), terms, {{0}, {0}, {1}, {2}});
      case 2:
        return b.Dot(Numbers({sides[0], depth}), Numbers({depth, sides[1]}), {{}, {}, {1}, {0}});
      case 3:
        return b.Reshape(b.ReduceWindow<graph::AddOp>(terms, {1, 1, depth},
                                                      {{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}}),
                         sides);
      case 4: {  // Siblings, as in a variance.
        const Value sum = b.Reduce<graph::AddOp>(terms, 2);
        return b.Sub(b.Mul(sum, sum), b.Reduce<graph::AddOp>(b.Mul(terms, terms), 2));
      }
      default:
        return b.Reduce<graph::AddOp>(terms, 2);
    }
  }

  // Whether each row, or each column, has an element that equals its maximum.
  Value FindsItsMaximum(Value matrix, int64_t dim) {
    Builder& b = builder();
    const Value maxima = b.Broadcast(b.Reduce<graph::MaxOp>(matrix, dim), ShapeOf(matrix), 1 - dim);
    return b.Reduce<graph::OrOp>(b.Compare(Predicate::kEq, matrix, maxima), dim);
  }

  // Whether no element of a row lies above the row's maximum.
  Value IsBounded(Value matrix) {
    Builder& b = builder();
    const Value maxima = b.Broadcast(b.Reduce<graph::MaxOp>(matrix, 1), ShapeOf(matrix), 0);
    return b.Compare(Predicate::kLe, matrix, maxima);
  }

  // Whether the first of each sorted row is that row's minimum.
  Value SortsItsMinimumFirst(Value matrix) {
    Builder& b = builder();
    const Value first = b.Sort(matrix, 1, 1, [&](ValueRange x, ValueRange y) {
      return Builder::Values{b.Compare(Predicate::kLt, x[0], y[0])};
    });
    const Value least =
        b.Gather(matrix, b.Reshape(first, ShapeOf(matrix)[0]), 1, {0, graph::kNoDim});
    return b.Compare(Predicate::kEq, least, b.Reduce<graph::MinOp>(matrix, 1));
  }

  // Moves the elements of each tensor in the same way, which repeats or drops some.
  Builder::Values Copies(Builder::Values tensors) {
    Builder& b = builder();
    const int64_t rows = ShapeOf(tensors[0])[0], columns = ShapeOf(tensors[0])[1];
    const int64_t kind = Between(0, 5), count = Between(2, 19);
    Value picks;
    if (kind == 0) {
      const HostTensor starts = HostTensor::Zeros({DType::kI32, {count}});
      for (int32_t& start : starts.elements<int32_t>()) start = Between(0, 1);
      picks = b.Broadcast(AddInput(starts), {rows, count}, 1);
    }
    auto move = [&](Value x) {
      switch (kind) {
        case 0:
          return b.Gather(x, picks, 1, {0, graph::kNoDim});
        case 1:
          return b.Concat({x, b.Reverse(x, 1), x}, 1);
        case 2:
          return b.Reshape(b.Broadcast(x, {rows, count, columns}, {0, 2}), rows * count * columns);
        case 3:
          return b.Reshape(b.Broadcast(x, {rows, columns, count}, {0, 1}), rows * count * columns);
        case 4:
          return b.Transpose(b.SliceDim(x, 1, 1, columns - 1), {1, 0});
        default:
          return b.SliceDim(x, 1, columns - 1, 1);
      }
    };
    return llvm::map_to_vector<2>(tensors, move);
  }
};

using SameBitsTest = EveryTargetTest;

TEST_P(SameBitsTest, AValueMeetsItsOwnMaximumAndItsOwnSort) {
  for (uint32_t seed : Seeds(100)) {
    Sums model(seed);
    const Value matrix = model.Matrix();
    const int64_t kind = model.Between(0, 3);
    model.Return(kind < 2    ? model.FindsItsMaximum(matrix, kind)
                 : kind == 2 ? model.IsBounded(matrix)
                             : model.SortsItsMinimumFirst(matrix));
    const absl::StatusOr<HostTensors> got = model.Run(*TargetFor(seed, ScheduleSeed(seed)));
    ASSERT_TRUE(got.ok()) << got.status() << "\n" << model.ToString();
    EXPECT_EQ(llvm::count(got->front().elements<bool>(), false), 0) << "seed " << seed << "\n"
                                                                    << model.ToString();
  }
}

TEST_P(SameBitsTest, AllCopiesOfAnElementAgree) {
  for (uint32_t seed : Seeds(100)) {
    Sums model(seed);
    Builder& b = model.builder();
    const Value matrix = model.Matrix();
    const Value numbers =
        b.Reshape(b.Iota(b.op_builder().getI32Type(), graph::CountOf(matrix), 0), ShapeOf(matrix));
    // Each copy of the matrix is followed by the numbers of the elements that it holds.
    Builder::Values results;
    for (int64_t readers = model.Between(1, 3); readers > 0; --readers)
      results.append(model.Copies({matrix, numbers}));
    model.Return(results);
    const absl::StatusOr<HostTensors> got = model.Run(*TargetFor(seed, ScheduleSeed(seed)));
    ASSERT_TRUE(got.ok()) << got.status() << "\n" << model.ToString();

    std::map<int32_t, float> first_seen;
    int64_t differing = 0;
    for (size_t i = 0; i < got->size(); i += 2) {
      for (auto [copy, number] :
           llvm::zip_equal((*got)[i].elements<float>(), (*got)[i + 1].elements<int32_t>())) {
        differing += first_seen.try_emplace(number, copy).first->second != copy;
      }
    }
    EXPECT_EQ(differing, 0) << "seed " << seed << "\n" << model.ToString();
  }
}

// The last row is left over from the vectors that take the others.
TEST_P(SameBitsTest, EqualShortRowsHaveEqualSums) {
  constexpr int64_t kRows = 129;
  const std::array<float, 4> row = {1e8, 1, -1e8, 1};
  const HostTensor rows = HostTensor::Zeros({DType::kF32, {kRows, std::ssize(row)}});
  for (auto [i, element] : llvm::enumerate(rows.elements<float>())) element = row[i % row.size()];
  TestModel model;
  model.Return(model.builder().Reduce<graph::AddOp>(model.AddInput(rows), 1));
  for (uint32_t seed : Seeds(16)) {
    const absl::StatusOr<HostTensors> got = model.Run(*TargetFor(seed, ScheduleSeed(seed)));
    ASSERT_TRUE(got.ok()) << got.status();
    EXPECT_TRUE(llvm::all_equal(got->front().elements<float>())) << "seed " << seed;
  }
}

MODELC_ON_EVERY_TARGET(SameBitsTest);

}  // namespace
}  // namespace modelc
