// A tile product of f32 by mma.sync, nearly as accurate as one by FMA.
//
// Each operand is split into a high part, which is its 11 leading bits, and the low rest. A product
// is then low · high + high · low + high · high, which are three products of tf32. What that leaves
// out is below 2^-20 of the product. Three more things keep the results those of f32:
//
// - Tensor cores truncate their sums, which would drift. They therefore sum only the 8 terms of one
//   instruction, from zero. The threads add those sums up, rounding to nearest.
// - The parts of a tiny operand would lose bits to underflow, so all operands are scaled up first.
// - An infinite or huge operand has parts that are not finite. Every sum that it enters is then not
//   finite either, and those sums alone are computed again by FMA.

#include "backends/cuda/codegen/tile_product.h"

namespace modelc::cuda {
namespace {

// It makes the least subnormal number a normal one.
constexpr double kScale = 0x1p23;
// A scaled sum below this has not overflowed, whether tensor cores then give infinity or saturate.
constexpr double kLargestTrusted = 0x1p126;
constexpr int64_t kInstructionDepth = 8;
// A thread takes its sums through the depth a *patch* at a time, of at most this many rows and
// sums. Their partial sums take registers beside the running ones, and with more of them ptxas
// spills.
constexpr size_t kPatchRows = 4, kPatchSums = 32;

// Among a thread's rows and columns.
struct Patch {
  size_t first_row, rows, first_column, columns;
};

// The words of a fragment, times kScale.
struct SplitFragment {
  // By Veltkamp's method: adding 2^13 times a number to it rounds its last 13 bits away.
  explicit SplitFragment(const Vals& elements) {
    constexpr double kShifted = kScale * 0x1p13;
    for (const Val x : elements) {
      const Val leading = Fma(x, x.Like(-kShifted), x * (kShifted + kScale));
      high.push_back(Bitcast(leading, DType::kI32));
      low.push_back(Bitcast(Fma(x, x.Like(kScale), -leading), DType::kI32));
    }
  }

  Vals high, low;
};

class SplitProduct : public TileProduct {
 public:
  SplitProduct(Function& function, const Plan& plan)
      : TileProduct(function, DType::kF32),
        builder_(function.builder()),
        is_transposed_(plan.is_transposed) {
    PlaceWarps(plan);
  }

  Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const override {
    const size_t across = columns_.size();
    const size_t rows = std::min(rows_.size(), kPatchRows);
    const size_t columns = std::min(across, kPatchSums / rows);
    for (size_t row = 0; row < rows_.size(); row += rows) {
      for (size_t column = 0; column < across; column += columns) {
        const Patch patch{row, rows, column, columns};
        auto sum_at = [&](size_t i) -> Val& {
          return sums[(row + i / columns) * across + column + i % columns];
        };
        const Vals next = Add(llvm::map_to_vector<2>(llvm::seq(rows * columns), sum_at),
                              ScaledSums(a, b, patch), a, b, patch);
        for (auto [i, sum] : llvm::enumerate(next)) sum_at(i) = sum;
      }
    }
    return sums;
  }

 private:
  Vals ZerosFor(const Patch& patch) const {
    return Vals(patch.rows * patch.columns, builder_.Zero(DType::kF32));
  }

  // For the start of a loop's body. Unrolled, it would have more loads under way than registers.
  void KeepRolled() const { builder_.Assembly(".pragma \"nounroll\";"); }

  // kScale² · a · b
  Vals ScaledSums(const SharedTile& a, const SharedTile& b, const Patch& patch) const {
    auto add_slice = [&](const Index& slice, Vals sums) {
      KeepRolled();
      const Index depth = slice * kInstructionDepth;
      llvm::SmallVector<SplitFragment> columns;
      for (size_t column = 0; column < patch.columns; column += 4)
        columns.emplace_back(LoadFragment(b, left_ + 4 * (patch.first_column + column), depth));
      for (size_t row = 0; row < patch.rows; row += 2) {
        const SplitFragment rows(LoadFragment(a, top_ + 8 * (patch.first_row + row), depth));
        for (size_t column = 0; column < patch.columns; column += 2) {
          const Vals terms = MultiplyFragments(rows, columns[column / 4], column / 2 % 2);
          for (auto [i, term] : llvm::enumerate(terms)) {
            Val& sum = sums[(row + i / 2) * patch.columns + column + i % 2];
            sum = sum + term;
          }
        }
      }
      return sums;
    };
    return function_.indices().For(b.depth() / kInstructionDepth, ZerosFor(patch), add_slice);
  }

  // 16 rows by one half of 16 columns. The small terms come first, so that they are not cut short.
  Vals MultiplyFragments(const SplitFragment& a, const SplitFragment& b, size_t half) const {
    std::array factors = {std::pair(&a.low, &b.high), std::pair(&a.high, &b.low),
                          std::pair(&a.high, &b.high)};
    if (is_transposed_) std::swap(factors[0], factors[1]);
    Vals sums(4, builder_.Zero(DType::kF32));
    for (const auto [rows, columns] : factors)
      sums = builder_.Mma(DType::kF32, *rows, {(*columns)[half], (*columns)[half + 2]}, sums);
    return sums;
  }

  // sums + a · b, given the patch's scaled sums.
  Vals Add(const Vals& sums, const Vals& scaled, const SharedTile& a, const SharedTile& b,
           const Patch& patch) const {
    const size_t count = sums.size();
    Vals both = sums;
    both.append(scaled);
    // Where a scaled sum is not to be trusted, this adds the right one, and leaves a zero in its
    // place.
    auto repair = [&] {
      const Vals exact = SumsByFma(a, b, patch);
      Vals next = both;
      for (size_t i = 0; i < count; ++i) {
        const Val is_trusted = Abs(scaled[i]) < kLargestTrusted;
        next[i] = Select(is_trusted, sums[i], sums[i] + exact[i]);
        next[count + i] = Select(is_trusted, scaled[i], -0.0);
      }
      return next;
    };
    Vals sizes = llvm::map_to_vector<2>(scaled, Abs);
    for (size_t half = count / 2; half > 0; half /= 2) {
      for (size_t i = 0; i < half; ++i) sizes[i] = sizes[i] + sizes[i + half];
    }
    const Vals repaired = builder_.If(~(sizes[0] < kLargestTrusted), repair, both);
    const Val unscale = builder_.Float(1 / (kScale * kScale), DType::kF32);
    return llvm::map_to_vector<2>(
        llvm::seq(count), [&](size_t i) { return Fma(repaired[count + i], unscale, repaired[i]); });
  }

  Vals SumsByFma(const SharedTile& a, const SharedTile& b, const Patch& patch) const {
    return function_.indices().For(b.depth(), ZerosFor(patch), [&](const Index& depth, Vals sums) {
      KeepRolled();
      auto load = [&](const SharedTile& tile, PointRef lines) {
        return llvm::map_to_vector(lines,
                                   [&](const Index& line) { return tile.Load(line, depth); });
      };
      const auto of_rows = load(a, rows().slice(patch.first_row, patch.rows));
      const auto of_columns = load(b, columns().slice(patch.first_column, patch.columns));
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = Fma(of_rows[i / patch.columns], of_columns[i % patch.columns], sum);
      return sums;
    });
  }

  Builder& builder_;
  bool is_transposed_;
};

}  // namespace

std::unique_ptr<TileProduct> ProductBySplitting(Function& function, const TileProduct::Plan& plan) {
  return std::make_unique<SplitProduct>(function, plan);
}

}  // namespace modelc::cuda
