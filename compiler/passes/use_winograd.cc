// graph-use-winograd: computes convolutions with fewer products, where that pays.
//
// Correlating 6 inputs with 3 taps gives 4 results, from 12 products. Taken as polynomials and
// evaluated at 6 points, they need one product at each point. In two dimensions that is 36 in place
// of 144, and the sum over channels becomes one matrix product for each pair of points:
//
//   from_tiles(dot(to_tiles(input), to_tiles(kernel)))
//
// The gradient of a kernel is the same with the roles exchanged: 4×4 blocks of a large window give
// 3×3 results, and the dot sums over the blocks.

#include "compiler/constants.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrites.h"

namespace modelc {
namespace {

using graph::Shape;
using graph::ShapeOf;
using graph::ShapeRef;
using graph::SizesOf;
using llvm::divideCeilSigned;
using mlir::Value;
using Numbers = llvm::SmallVector<double>;

// Infinity is the last point of each. With these, the matrices that multiply activations are exact
// in f32, and they amplify rounding less than with ±1 and ±2.
constexpr double kFewPoints[] = {0, 1, -1};
constexpr double kManyPoints[] = {0, 0.625, -0.625, 1.5, -1.5};

// Of the transformed input and result together. More would add gigabytes to the arena.
constexpr double kMostElements = 1 << 28;

// `taps` neighbours of the window and `results` neighbours of the result, in both dimensions.
class Scheme {
 public:
  Scheme(llvm::ArrayRef<double> finite, int64_t taps) : finite_(finite), taps_(taps) {}

  int64_t points() const { return std::ssize(finite_) + 1; }
  int64_t taps() const { return taps_; }
  int64_t results() const { return points() + 1 - taps_; }

  double InputFactor(int64_t point, int64_t input) const {
    const Numbers polynomial = ZeroAtOthers(point);
    return input < std::ssize(polynomial) ? polynomial[input] : 0;
  }
  double TapFactor(int64_t point, int64_t tap) const {
    double scale = 1;
    for (auto [other, at] : llvm::enumerate(finite_)) {
      if (point < std::ssize(finite_) && point != static_cast<int64_t>(other))
        scale *= finite_[point] - at;
    }
    return Power(point, tap, taps_) / scale;
  }
  double ResultFactor(int64_t result, int64_t point) const {
    return Power(point, result, results());
  }

 private:
  // At infinity, a polynomial of `count` coefficients is its highest one.
  double Power(int64_t point, int64_t exponent, int64_t count) const {
    return point < std::ssize(finite_) ? std::pow(finite_[point], exponent) : exponent + 1 == count;
  }

  // The coefficients of the product of x - a, over the other finite points a.
  Numbers ZeroAtOthers(int64_t point) const {
    Numbers product = {1};
    for (auto [other, at] : llvm::enumerate(finite_)) {
      if (point == static_cast<int64_t>(other)) continue;
      product.insert(product.begin(), 0);
      for (size_t k = 0; k + 1 < product.size(); ++k) product[k] -= at * product[k + 1];
    }
    return product;
  }

  llvm::ArrayRef<double> finite_;
  int64_t taps_;
};

class Rewriter {
 public:
  Rewriter(graph::ConvOp conv, const Costs& costs)
      : conv_(conv),
        costs_(costs),
        ops_(conv),
        builder_(ops_, conv.getLoc()),
        window_(ShapeOf(conv.getKernel()).drop_front(2)),
        positions_(SizesOf(conv).drop_front(2).fixed()),
        cuts_window_(graph::Product(window_) > graph::Product(positions_)) {}

  void Run() {
    const ShapeRef whole = cuts_window_ ? positions_ : window_;
    if (whole[0] != whole[1] || whole[0] < 2) return;
    // The images would become the channels of the tiles.
    if (cuts_window_ && graph::IsOpen(conv_.getInput())) return;
    // It has to win clearly, since it also costs accuracy and memory.
    double least = 0.85 * ProductCost(graph::Product(window_), graph::Product(positions_));
    std::optional<Scheme> best;
    for (llvm::ArrayRef<double> finite : {llvm::ArrayRef(kFewPoints), {kManyPoints}}) {
      if (whole[0] > std::ssize(finite)) continue;
      const Scheme scheme(finite, cuts_window_ ? std::ssize(finite) + 2 - whole[0] : whole[0]);
      if (const double cost = CostOf(scheme); cost < least) {
        least = cost;
        best = scheme;
      }
    }
    if (best) conv_.replaceAllUsesWith(Build(*best));
  }

 private:
  // Of the two dimensions that are cut into blocks.
  Shape CountsOf(const Scheme& scheme) const {
    const ShapeRef cut = cuts_window_ ? window_ : positions_;
    const int64_t step = cuts_window_ ? scheme.taps() : scheme.results();
    return {divideCeilSigned(cut[0], step), divideCeilSigned(cut[1], step)};
  }

  // Of multiplying each of `taps` matrices of the kernel with `positions` rows of each image. The
  // kernel comes from memory meanwhile, and too few rows leave the multipliers waiting.
  double ProductCost(double taps, double positions) const {
    constexpr double kFewRows = 4;
    const double rows = std::max(SizesOf(conv_)[0].typical() * positions, kFewRows);
    return taps * graph::Product(ShapeOf(conv_.getKernel()).take_front(2)) *
           std::hypot(rows, sizeof(float) * costs_.per_byte / 2);
  }

  double CostOf(const Scheme& scheme) const {
    const double pairs = scheme.points() * scheme.points();
    const double blocks = graph::Product(CountsOf(scheme));
    const double images = SizesOf(conv_)[0].typical(), features = SizesOf(conv_)[1].fixed();
    const double channels = SizesOf(conv_.getInput())[1].fixed();
    const double window_blocks = cuts_window_ ? blocks : 1, result_blocks = blocks / window_blocks;
    double transformed = images * (channels * blocks + features * result_blocks);
    if (pairs * transformed > kMostElements) return INFINITY;
    // A kernel that is computed has to be stored and read again, where a constant is only read.
    if (!IsConstant()) transformed += 2 * features * channels * window_blocks;
    return ProductCost(pairs * window_blocks, result_blocks) + 3 * costs_.per_launch +
           pairs * transformed * (scheme.points() + sizeof(float) * costs_.per_byte);
  }

  bool IsConstant() const {
    auto constant = conv_.getKernel().getDefiningOp<graph::ConstantOp>();
    return constant && PeekTensor(constant.getValue());
  }

  mlir::DenseFPElementsAttr Matrix(int64_t rows, int64_t columns, auto factor) {
    Numbers factors;
    for (int64_t i = 0; i < rows * columns; ++i)
      factors.push_back(factor(i / columns, i % columns));
    return mlir::DenseFPElementsAttr::get(
        mlir::RankedTensorType::get({rows, columns}, ops_.getF64Type()), factors);
  }

  graph::ToTilesOp ToTiles(Value images, mlir::DenseFPElementsAttr matrix, int64_t step,
                           ShapeRef low, ShapeRef counts) {
    auto tiles = graph::ToTilesOp::create(ops_, conv_.getLoc(), images.getType(), images, matrix,
                                          step, low, counts);
    tiles.getResult().setType(graph::WithSizes(tiles.getType(), *tiles.inferShape()));
    return tiles;
  }

  Value Build(const Scheme& scheme) {
    const int64_t points = scheme.points(), step = cuts_window_ ? scheme.taps() : scheme.results();
    const Shape counts = CountsOf(scheme);
    const Shape summed_last = {0, 2, 3, 1}, summed_first = {1, 2, 3, 0};
    const Value input =
        ToTiles(builder_.Transpose(conv_.getInput(), cuts_window_ ? summed_first : summed_last),
                Matrix(points, points, std::bind_front(&Scheme::InputFactor, scheme)), step,
                conv_.getLow(), counts);
    Value kernel =
        ToTiles(builder_.Transpose(conv_.getKernel(), summed_first),
                Matrix(points, scheme.taps(), std::bind_front(&Scheme::TapFactor, scheme)), step,
                {0, 0}, cuts_window_ ? counts : Shape{1, 1});
    if (IsConstant()) {
      kernel = builder_.Constant(
          ToAttribute(ops_.getContext(), ComputeConstant(kernel.getDefiningOp())[0]));
    }
    const Value products = builder_.Dot(input, kernel, {{0}, {0}, {cuts_window_ ? 1 : 2}, {1}});
    const Value result = graph::FromTilesOp::create(
        ops_, conv_.getLoc(),
        graph::WithSizes(conv_.getType(), graph::Pick(SizesOf(conv_), summed_last)), products,
        Matrix(scheme.results(), points, std::bind_front(&Scheme::ResultFactor, scheme)));
    return builder_.Transpose(result, graph::InversePermutation(summed_last));
  }

  mutable graph::ConvOp conv_;
  Costs costs_;
  mlir::OpBuilder ops_;
  graph::Builder builder_;
  ShapeRef window_, positions_;
  bool cuts_window_;  // Into blocks. If not, it is the result that is cut.
};

bool IsPlain(graph::ConvOp conv) {
  const Shape ones = {1, 1};
  // The numbers of blocks are integers, so only the batch may be open.
  const bool is_open =
      graph::IsOpen(conv.getKernel()) || SizesOf(conv.getInput()).drop_front().is_open();
  return !is_open && conv.getStrides() == ShapeRef(ones) && conv.getDilations() == ShapeRef(ones) &&
         conv.getGroups() == 1 && !conv.getHighest() && graph::ElementOf(conv.getInput()).isF32();
}

mlir::LogicalResult RunOn(mlir::func::FuncOp function, const Costs& costs) {
  function.walk([&](graph::ConvOp conv) {
    if (IsPlain(conv)) Rewriter(conv, costs).Run();
  });
  EraseDeadOps(function.front());
  return mlir::success();
}

}  // namespace

Pass UseWinograd(const Costs& costs) {
  return {"graph-use-winograd", "Computes convolutions with fewer products, where that pays",
          [costs](mlir::func::FuncOp function) { return RunOn(function, costs); }};
}

}  // namespace modelc
