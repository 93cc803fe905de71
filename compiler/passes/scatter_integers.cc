// graph-scatter-integers: turns a scatter that adds many single floats into two of integers.
//
// Atomic additions of floats would give other bits on each run, and sorting the updates takes many
// launches. Integers add up to the same in any order. So one scatter finds each place's largest
// term, and a second adds the terms as 64-bit fixed-point numbers, in a unit that depends on it.
//
// Among 2^20 updates, the unit is 2^-41 of a place's largest term or less. The sum is exact in that
// unit, and is rounded once. Its error is therefore bounded by its own terms, and does not drift.

#include <cmath>

#include "compiler/combiners.h"
#include "compiler/expand/expr.h"
#include "compiler/indexing/scatter_runs.h"
#include "compiler/passes/open_sizes.h"
#include "compiler/passes/passes.h"

namespace modelc {
namespace {

using expand::Expr;
using graph::Builder;
using mlir::ValueRange;

// One block sorts fewer updates in a single launch. With more, the unit would be too coarse.
constexpr int64_t kLeastUpdates = 2049, kMostUpdates = 1 << 23;
// Wider rows spread the cost of sorting over enough elements.
constexpr int64_t kMostColumns = 7;
// Both scatters have tables of the operand's shape, which must not outweigh the updates.
constexpr int64_t kMostElementsPerUpdate = 4;

constexpr int kFractionBits = 23, kBias = 127, kWideFractionBits = 52, kWideBias = 1023;
constexpr uint32_t kSignBit = 0x8000'0000, kInfinityBits = 0x7f80'0000;

// A u32 that grows with the magnitude of an f32. It is 0 for -0, which alone changes no sum.
Expr SizeOfTerm(Expr term) {
  const Expr bits = term.BitsAs(DType::kU32);
  return Select(Equal(bits, kSignBit), 0, (bits & ~kSignBit) + 1);
}
constexpr uint32_t kSizeOfInfinity = kInfinityBits + 1;

// The exponent of a place's unit. Each of its terms is less than 2^bits units.
Expr UnitExponent(Expr largest, int bits) {
  return ((Max(largest, 1) - 1) >> kFractionBits).To(DType::kI64) - (kBias - 1 + bits);
}

Expr PowerOfTwo(Expr exponent) {
  return ((exponent + kWideBias) << kWideFractionBits).BitsAs(DType::kF64);
}

// A place with an infinite term counts the positive ones in its low half, and the others above.
constexpr int64_t kNegativeInfinity = int64_t{1} << 32;

Expr ToFixed(Expr term, Expr largest, int bits) {
  const Expr scaled = term.To(DType::kF64) * PowerOfTwo(-UnitExponent(largest, bits));
  const Expr fixed = RoundEven(scaled).To(DType::kI64);
  const Expr infinities =
      Select(Equal(term, -INFINITY), kNegativeInfinity, Equal(term, INFINITY).To(DType::kI64));
  return Select(largest < kSizeOfInfinity, fixed, infinities);
}

Expr FromFixed(Expr sum, Expr largest, int bits) {
  const Expr finite = sum.To(DType::kF64) * PowerOfTwo(UnitExponent(largest, bits));
  const Expr infinite = Select(sum < kNegativeInfinity, finite.Like(INFINITY), -INFINITY);
  const Expr has_both = (sum > kNegativeInfinity) & NotEqual(sum & (kNegativeInfinity - 1), 0);
  return Select((has_both & Equal(largest, kSizeOfInfinity)) | (largest > kSizeOfInfinity), NAN,
                Select(Equal(largest, kSizeOfInfinity), infinite, finite));
}

bool Suits(graph::ScatterOp scatter, const ScatterRuns& runs) {
  const mlir::Value result = scatter.getResult(0);
  return scatter.getNumResults() == 1 && IsFloatSum(scatter.getCombiner()) &&
         !graph::ElementOf(result).isF64() && !graph::TypeOf(result).getEncoding() &&
         runs.serial.size.least() >= kLeastUpdates && runs.serial.size.most() <= kMostUpdates &&
         runs.columns.size.most() <= kMostColumns && !scatter.getIndices().empty() &&
         LargeCountOf(result) <= kMostElementsPerUpdate * LargeCountOf(scatter.getUpdates()[0]);
}

void Rewrite(graph::ScatterOp scatter) {
  const ScatterRuns runs(scatter);
  if (!Suits(scatter, runs)) return;
  mlir::OpBuilder op_builder(scatter);
  Builder builder(op_builder, scatter.getLoc());
  const Expr input{&builder, scatter.getInputs()[0]};
  auto into_zeros = [&](Expr updates, auto combine) {
    const mlir::Value zeros =
        builder.Splat(0, graph::ElementOf(updates), graph::SizesOf(input.value));
    return input.With(
        builder.Scatter(zeros, updates.value, scatter.getIndices(), scatter.getIndexed(),
                        scatter.getWindow(), [&](ValueRange old, ValueRange fresh) {
                          return Builder::Values{combine(input.With(old[0]), input.With(fresh[0]))};
                        })[0]);
  };

  const int bits = 62 - static_cast<int>(llvm::Log2_64_Ceil(runs.serial.size.most()));
  const Expr terms = input.With(scatter.getUpdates()[0]).Widened();
  const Expr largest = into_zeros(SizeOfTerm(terms), [](Expr a, Expr b) { return Max(a, b); });
  const Expr at_place = input.With(
      builder.Gather(largest, scatter.getIndices(), scatter.getIndexed(), scatter.getWindow()));
  const Expr sums =
      into_zeros(ToFixed(terms, at_place, bits), [](Expr a, Expr b) { return a + b; });
  const Expr total = input.To(DType::kF64) + FromFixed(sums, largest, bits);
  scatter.getResult(0).replaceAllUsesWith(
      Select(Equal(largest, 0), input, total.To(input.dtype())));
  scatter.erase();
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function) {
  function.walk(Rewrite);
  return mlir::success();
}

}  // namespace

Pass ScatterIntegers() {
  return {"graph-scatter-integers", "Adds scattered floats as fixed-point integers", RunOn};
}

}  // namespace modelc
