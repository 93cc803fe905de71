// A tile product by wgmma. Four warps share 64 rows, and go on while the tensor cores work.

#include "backends/cuda/codegen/tile_product.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kWarpRows = 16, kDepth = 16;  // Of one instruction.

std::string OperandList(size_t first, size_t count) {
  auto name = [](size_t number) { return "$" + std::to_string(number); };
  return "{" + llvm::join(llvm::map_range(llvm::seq(first, first + count), name), ", ") + "}";
}

class WarpGroupProduct : public TileProduct {
 public:
  WarpGroupProduct(Function& function, const Plan& plan, DType dtype)
      : TileProduct(function, dtype), builder_(function.builder()) {
    PlaceFragments(function.thread() / kWarpSize * kWarpRows, kWarpRows, 0, plan.columns);
    top_ = function.thread() / (4 * kWarpSize) * (4 * kWarpRows);
  }

  void PublishTiles() const override { builder_.Assembly("fence.proxy.async.shared::cta;"); }

  Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const override {
    return Start(sums, /*adds=*/true, &a, {}, b);
  }
  Vals Multiply(const SharedTile& a, const SharedTile& b) const override {
    return Start(Vals(2 * columns_.size(), builder_.Unspecified(DType::kF32)), /*adds=*/false, &a,
                 {}, b);
  }
  Vals AccumulatePairs(const Vals& sums, const Vals& a, const SharedTile& b) const override {
    return Start(sums, /*adds=*/true, nullptr, a, b);
  }

  // Passing the sums through keeps their readers after the wait.
  Vals Await(Vals sums, int pending) const override {
    return builder_.Assembly(llvm::formatv("wgmma.wait_group.sync.aligned {0};", pending), sums);
  }

 private:
  // The instruction lists the sums of 8 columns, of both rows, before the next 8.
  size_t RegisterOf(size_t sum) const {
    const size_t row = sum / columns_.size(), column = sum % columns_.size();
    return column / 2 * 4 + row * 2 + column % 2;
  }

  // `a` is a tile, or else `pairs`.
  Vals Start(const Vals& sums, bool adds, const SharedTile* a, Vals pairs,
             const SharedTile& b) const {
    Vals registers(sums.size());
    for (auto [i, sum] : llvm::enumerate(sums)) registers[RegisterOf(i)] = sum;
    // Registers must have their values before the fence.
    if (!a) pairs = builder_.Assembly("", pairs);
    registers = builder_.Assembly("wgmma.fence.sync.aligned;", registers);
    const size_t count = registers.size();
    for (int64_t depth = 0; depth < b.depth(); depth += kDepth) {
      Vals inputs = a ? Vals{a->Descriptor(top_, depth)} : FragmentOf(pairs, 0, depth);
      inputs.push_back(b.Descriptor(0, depth));
      const std::string text = llvm::formatv(
          "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, ${4}, {5:d}, 1, 1, "
          "{6}{7:d};",
          2 * count, NameOf(dtype_), OperandList(0, count),
          a ? "$" + std::to_string(count) : OperandList(count, 4), count + inputs.size() - 1,
          adds || depth > 0,
          !a                    ? ""
          : a->depth_is_minor() ? "0, "
                                : "1, ",
          !b.depth_is_minor());
      registers = builder_.Assembly(text, registers, inputs);
    }
    builder_.Assembly("wgmma.commit_group.sync.aligned;");
    return llvm::map_to_vector<2>(llvm::seq(count),
                                  [&](size_t i) { return registers[RegisterOf(i)]; });
  }

  Builder& builder_;
};

}  // namespace

std::unique_ptr<TileProduct> ProductByWarpGroups(Function& function, const TileProduct::Plan& plan,
                                                 DType dtype) {
  return std::make_unique<WarpGroupProduct>(function, plan, dtype);
}

}  // namespace modelc::cuda
