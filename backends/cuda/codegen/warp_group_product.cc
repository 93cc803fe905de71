// A tile product by wgmma. Four warps share 64 rows, and go on while the tensor cores work.

#include "backends/cuda/codegen/tile_product.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kWarpRows = 16, kDepthBytes = 32;  // Of one instruction.
constexpr size_t kFragmentWords = 4;

std::string OperandList(size_t first, size_t count) {
  auto name = [](size_t number) { return "$" + std::to_string(number); };
  return "{" + llvm::join(llvm::map_range(llvm::seq(first, first + count), name), ", ") + "}";
}

class WarpGroupProduct : public TileProduct {
 public:
  WarpGroupProduct(Function& function, const Plan& plan, DType dtype)
      : TileProduct(function, dtype),
        builder_(function.builder()),
        depth_(kDepthBytes / SizeOf(dtype)) {
    PlaceFragments(function.thread() / kWarpSize * kWarpRows, kWarpRows, 0, plan.columns);
    top_ = function.thread() / (4 * kWarpSize) * (4 * kWarpRows);
  }

  Vals Accumulate(Vals sums, const SharedTile& a, const SharedTile& b) const override {
    return StartFromTiles(sums, /*adds=*/true, a, b);
  }
  Vals Multiply(const SharedTile& a, const SharedTile& b) const override {
    return StartFromTiles(Vals(2 * columns_.size(), builder_.Unspecified(DType::kF32)),
                          /*adds=*/false, a, b);
  }
  Vals AccumulatePairs(const Vals& sums, const Vals& a, const SharedTile& b) const override {
    Vals fragments;
    for (int64_t depth = 0; depth < b.depth(); depth += depth_)
      fragments.append(FragmentOf(a, 0, depth));
    return Start(sums, /*adds=*/true, nullptr, fragments, b);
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

  // In tf32, `a` is rounded on its way through the registers, and `b` has been rounded in place.
  Vals StartFromTiles(const Vals& sums, bool adds, const SharedTile& a, const SharedTile& b) const {
    if (dtype_ != DType::kF32) return Start(sums, adds, &a, {}, b);
    Vals fragments;
    for (int64_t depth = 0; depth < b.depth(); depth += depth_)
      fragments.append(LoadOperand(a, function_.thread() / kWarpSize * kWarpRows, depth));
    return Start(sums, adds, nullptr, fragments, b.ByDepth());
  }

  // `a` is a tile, or else a fragment for each instruction.
  Vals Start(const Vals& sums, bool adds, const SharedTile* a, Vals fragments,
             const SharedTile& b) const {
    Vals registers(sums.size());
    for (auto [i, sum] : llvm::enumerate(sums)) registers[RegisterOf(i)] = sum;
    // Registers must have their values before the fence.
    if (!a) fragments = builder_.Assembly("", fragments);
    registers = builder_.Assembly("wgmma.fence.sync.aligned;", registers);
    const size_t count = registers.size();
    // Whether each operand in shared memory is transposed. tf32 cannot be.
    std::string orders;
    if (a) orders += a->depth_is_minor() ? ", 0" : ", 1";
    if (dtype_ != DType::kF32) orders += b.depth_is_minor() ? ", 0" : ", 1";
    for (int64_t depth = 0; depth < b.depth(); depth += depth_) {
      Vals inputs = a ? Vals{a->Descriptor(top_, depth)}
                      : Vals(llvm::ArrayRef(fragments).slice(depth / depth_ * kFragmentWords,
                                                             kFragmentWords));
      inputs.push_back(b.Descriptor(0, depth));
      const std::string text = llvm::formatv(
          "wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} {3}, {4}, ${5}, {6:d}, 1, 1{7};",
          2 * count, depth_, dtype_ == DType::kF32 ? "tf32" : NameOf(dtype_), OperandList(0, count),
          a ? "$" + std::to_string(count) : OperandList(count, kFragmentWords),
          count + inputs.size() - 1, adds || depth > 0, orders);
      registers = builder_.Assembly(text, registers, inputs);
    }
    builder_.Assembly("wgmma.commit_group.sync.aligned;");
    return llvm::map_to_vector<2>(llvm::seq(count),
                                  [&](size_t i) { return registers[RegisterOf(i)]; });
  }

  Builder& builder_;
  int64_t depth_;  // Of one instruction.
};

}  // namespace

std::unique_ptr<TileProduct> ProductByWarpGroups(Function& function, const TileProduct::Plan& plan,
                                                 DType dtype) {
  return std::make_unique<WarpGroupProduct>(function, plan, dtype);
}

// Each thread takes one line.
void RoundForWarpGroups(Function& function, const SharedTile& b, const Index& first_line) {
  constexpr int kLanes = kAlignment / sizeof(float);
  Builder& builder = function.builder();
  const Index line = first_line + function.thread() % kWarpSize;
  const Index lane = function.indices().Lane(kLanes);
  Vals chunks;
  for (int64_t depth = 0; depth < b.depth(); depth += kLanes) {
    const std::optional<Val> whole =
        b.depth_is_minor() ? std::optional(b.Load(line, lane + depth)) : std::nullopt;
    chunks.push_back(FromLanes(llvm::map_to_vector(llvm::seq(kLanes), [&](int i) {
      const Val element = whole ? LanesOf(*whole, i, 1) : b.Load(line, depth + i);
      return Bitcast(builder.RoundToTf32(element), DType::kF32);
    })));
  }
  if (!b.depth_is_minor()) builder.WarpBarrier();
  for (auto [number, chunk] : llvm::enumerate(chunks))
    b.ByDepth().Store(line, lane + number * kLanes, chunk);
}

}  // namespace modelc::cuda
