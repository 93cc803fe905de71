// A short transform is a kernel, or a matrix product on a target that has no such kernels. Cooley
// and Tukey's method makes a long one of short ones. With 65,536 points as a matrix [a][b]:
//
//   y[k][b] = the transforms of the 256 columns
//   y[k][b] · e^(-2πi·k·b/65536)                      fused into the second kernel
//   z[l][k] = the transforms of the 256 rows          which writes them as columns
//
// Bluestein's method turns a length with a large prime factor into a convolution of a length that
// has none. A long real signal is packed into a complex one of half its length.

#include "compiler/expand/fft_expansion.h"

#include "compiler/expand/fft.h"
#include "compiler/interpreter/fft.h"
#include "compiler/roots_of_unity.h"

namespace modelc::expand {
namespace {

using graph::Join;
using Entry = std::function<std::complex<double>(int64_t)>;

// For matrix products: the largest factor that is split off, and the longest that stay whole.
constexpr int64_t kRadix = 16, kMaxDirectLength = 32, kMaxDirectPrime = 64;
// Kernels work on this many lines side by side, so its multiples are the best factors.
constexpr int64_t kLinesTogether = 16;
// More twiddle factors than this would not stay in a cache, and are products of two small tables.
constexpr int64_t kMostTwiddles = 1 << 16;

// The dimensions that are transformed are fixed. Others may be open.
int64_t LengthOf(const Tensor& x, int64_t dim) { return x.sizes()[dim].fixed(); }

// A constant of `shape` that broadcasts against `like`, in which it starts at `dim`.
Tensor TableAlong(const Tensor& like, int64_t dim, ShapeRef shape, const Entry& entry) {
  const HostTensor table = ComplexTable(like.re.dtype(), graph::Product(shape), entry);
  const Shape aligned = Join(shape, Shape(like.rank() - dim - shape.size(), 1));
  auto part = [&](int64_t start) {
    const HostTensor elements = table.Strided(Shape{table.shape()[0]}, Shape{2}, start);
    return like.re.With(like.builder().Constant(ToAttribute(
        like.re.value.getContext(), elements.Reshaped({aligned.begin(), aligned.end()}))));
  };
  const Expr re = part(0);
  return {re, part(1)};
}

// With `sizes` in place of `count` dimensions from `dim` on.
Tensor Regrouped(const Tensor& x, int64_t dim, int64_t count, ShapeRef sizes) {
  return x.Reshaped(Join(x.sizes().take_front(dim), sizes, x.sizes().drop_front(dim + count)));
}

Tensor Strided(const Tensor& x, int64_t dim, int64_t start, int64_t size, int64_t stride) {
  return x.Map([&](Expr part) { return x.builder().SliceDim(part, dim, start, size, stride); });
}

Tensor Scaled(const Tensor& x, double factor) {
  return x.Map([&](Expr part) { return part * factor; });
}

// Exchanging the parts before and after a transform makes it the inverse, without the division.
Tensor Swapped(const Tensor& z) { return {z.im, z.re}; }

// The least product of 2s, 3s and 5s from `least` on, among those that split into good factors.
int64_t SmoothLengthFrom(int64_t least) {
  const int64_t unit = least > 2048 ? kLinesTogether * kLinesTogether : kLinesTogether;
  int64_t length = llvm::alignTo(least, unit);
  while (LargestPrimeFactor(length) > 5) length += unit;
  return length;
}

// The largest factor up to kRadix, or else the smallest of all.
int64_t FactorForProducts(int64_t length) {
  for (int64_t factor = kRadix; factor > 1; --factor) {
    if (length % factor == 0) return factor;
  }
  for (int64_t factor = kRadix + 1; factor * factor <= length; ++factor) {
    if (length % factor == 0) return factor;
  }
  return length;
}

// The length of the first of as few passes as will do, each of at most `longest` points. The best
// passes are about equally long, and leave no lanes empty.
int64_t FactorForKernels(int64_t length, int64_t longest) {
  auto passes_for = [&](int64_t points) {
    int passes = 1;
    for (; points > longest; ++passes) points = llvm::divideCeil(points, longest);
    return passes;
  };
  const double even = std::pow(length, 1.0 / std::max(passes_for(length), 2));
  auto empty_share = [](int64_t lines) {
    return 1 - static_cast<double>(lines) / llvm::alignTo(lines, kLinesTogether);
  };
  // In passes over memory.
  auto cost = [&](int64_t factor) {
    constexpr double kPerDoubling = 0.1;
    return passes_for(length / factor) + empty_share(factor) + empty_share(length / factor) +
           kPerDoubling * std::abs(std::log2(factor / even));
  };
  int64_t best = LargestPrimeFactor(length);
  for (int64_t factor = 2; factor <= std::min(longest, length / 2); ++factor) {
    if (length % factor == 0 && cost(factor) < cost(best)) best = factor;
  }
  return best;
}

class Expander {
 public:
  explicit Expander(const FftLimits& limits) : limits_(limits) {}

  // All of the spectrum, or of the signal. Without kernels, `x` may be real.
  Tensor Whole(const Tensor& x, int64_t dim, bool inverse) const {
    if (!x.builder().ok()) return x;
    const int64_t length = LengthOf(x, dim);
    if (length == 1) return x.Complexified();
    if (!limits_.has_kernels()) return ByProducts(x, dim, inverse);
    if (HasKernel(x, dim, length)) return inverse ? InverseFft(x, dim) : Fft(x, dim);
    if (LargestPrimeFactor(length) > kLargestLoopedPrime) return Convolve(x, dim, inverse);
    return Split(x, dim, FactorForKernels(length, LongestFor(x).column), inverse);
  }

  Tensor HalfSpectrum(const Tensor& x, int64_t dim) const {
    const int64_t length = LengthOf(x, dim), half = length / 2;
    if (HasRealKernel(x, dim, length)) return HalfFft(x, dim);
    if (length > 1 && limits_.has_kernels() && !Packs(length) &&
        LargestPrimeFactor(length) <= kLargestLoopedPrime)
      return SplitOddSignal(x, dim);
    if (!Packs(length)) return Whole(x, dim, /*inverse=*/false).Sliced(dim, 0, half + 1);
    const Expr evens = Strided(x, dim, 0, half, 2).re;
    const Tensor packed = Whole({evens, Strided(x, dim, 1, half, 2).re}, dim, /*inverse=*/false);
    return Untangle(packed.Joined(packed.Sliced(dim, 0, 1), dim), dim, half + 1, false);
  }

  Expr RealSignal(Tensor x, int64_t dim, int64_t length) const {
    if (HasRealKernel(x, dim, length)) return InverseHalfFft(x, dim, length);
    Builder& builder = x.builder();
    const Expr twice = Iota(builder, DType::kI32, x.sizes(), dim) * 2;
    x.im = Select(Equal(twice, 0) | Equal(twice, length), 0, x.im);
    if (!Packs(length)) {
      const int64_t missing = (length - 1) / 2;
      if (missing > 0) x = x.Joined(Conjugate(Strided(x, dim, missing, missing, -1)), dim);
      return Whole(x, dim, /*inverse=*/true).re;
    }
    const Tensor packed = Whole(Untangle(x, dim, length / 2, true), dim, /*inverse=*/true);
    return Regrouped(Stack({packed.re, packed.im}, dim + 1), dim, 2, length).re;
  }

 private:
  const FftLimits::Longest& LongestFor(const Tensor& x) const {
    return x.re.dtype() == DType::kF32 ? limits_.f32 : limits_.f64;
  }

  // For a complex transform of this many points.
  bool HasKernel(const Tensor& x, int64_t dim, int64_t points) const {
    const int64_t prime = LargestPrimeFactor(points);
    if (!limits_.has_kernels() || prime > kLargestLoopedPrime) return false;
    const Size inner = graph::Product(x.sizes().drop_front(dim + 1));
    int64_t most = inner == 1 ? LongestFor(x).row : LongestFor(x).column;
    if ((graph::Product(x.sizes().take_front(dim)) * inner).typical() < limits_.few_lines)
      most = std::min(most, LongestFor(x).lone);
    const int64_t copies = prime > kLargestUnrolledPrime ? 2 : 1;
    return points == prime || copies * points <= most;
  }

  bool HasRealKernel(const Tensor& x, int64_t dim, int64_t length) const {
    return length > 1 && HasKernel(x, dim, length % 2 == 0 ? length / 2 : length);
  }

  // For matrix units, picking out every other element would cost more than it saves.
  bool Packs(int64_t length) const { return limits_.has_kernels() && length % 2 == 0; }

  Tensor ByProducts(const Tensor& x, int64_t dim, bool inverse) const {
    const int64_t length = LengthOf(x, dim), factor = FactorForProducts(length);
    const Shape order = Join(graph::OtherDims(x.rank(), dim), dim);
    const Sizes shape = graph::Pick(x.sizes(), order);
    Tensor rows = x.Transposed(order).Reshaped({graph::Product(shape) / length, length});
    if (length <= (factor == length ? kMaxDirectPrime : kMaxDirectLength)) {
      rows = Multiply(rows, inverse);
    } else {
      rows = factor == length ? Convolve(rows, 1, inverse) : Split(rows, 1, factor, inverse);
    }
    return rows.Reshaped(shape).Transposed(graph::InversePermutation(order));
  }

  static Tensor Multiply(const Tensor& rows, bool inverse) {
    const int64_t length = LengthOf(rows, 1);
    const Tensor matrix = TableAlong(rows, 0, {length, length}, [&](int64_t j) {
      const std::complex<double> root = RootOfUnity(j / length * (j % length), length);
      return inverse ? std::conj(root) / static_cast<double>(length) : root;
    });
    return Bilinear(rows, matrix, [](Expr a, Expr b) {
      return a.builder->Dot(a, b, {{}, {}, {1}, {0}}, {.highest = true});
    });
  }

  Tensor Split(const Tensor& x, int64_t dim, int64_t rows, bool inverse) const {
    const int64_t length = LengthOf(x, dim), columns = length / rows;
    const Tensor first = Whole(Regrouped(x, dim, 1, {rows, columns}), dim, inverse);
    return SecondPass(first, dim, length, inverse).Reshaped(x.sizes());
  }

  // Transforms the rows of the matrices at `dim`, and gives them as columns.
  Tensor SecondPass(const Tensor& first, int64_t dim, int64_t length, bool inverse) const {
    if (!first.builder().ok()) return first;
    Shape order = graph::Sequence(0, first.rank());
    std::swap(order[dim], order[dim + 1]);
    return Whole(Twiddled(first, dim, length, inverse).Transposed(order), dim, inverse);
  }

  // A real signal of odd length cannot be packed. But the spectra of its columns are symmetric, so
  // the second pass takes only half of the rows, and z[l][k] = conj z[columns - 1 - l][rows - k]
  // gives the rest. That pass gets the larger prime, since it costs more.
  Tensor SplitOddSignal(const Tensor& x, int64_t dim) const {
    const int64_t length = LengthOf(x, dim);
    int64_t rows = FactorForKernels(length, LongestFor(x).column), columns = length / rows;
    if (LargestPrimeFactor(rows) > LargestPrimeFactor(columns)) std::swap(rows, columns);
    const Tensor first = HalfSpectrum(Regrouped(x, dim, 1, {rows, columns}), dim);
    const Tensor z = SecondPass(first, dim, length, /*inverse=*/false);
    if (!x.builder().ok()) return x;
    const int64_t needed = columns / 2 + 1, mirrored = rows / 2;
    const Tensor opposite =
        Strided(Strided(z, dim, columns - 1, needed, -1), dim + 1, mirrored, mirrored, -1);
    const Tensor matrix = z.Sliced(dim, 0, needed).Joined(Conjugate(opposite), dim + 1);
    return Regrouped(matrix, dim, 2, needed * rows).Sliced(dim, 0, length / 2 + 1);
  }

  // Multiplies the matrices at `dim` by e^(∓2πi·row·column/length).
  Tensor Twiddled(const Tensor& x, int64_t dim, int64_t length, bool inverse) const {
    const int64_t rows = LengthOf(x, dim), columns = LengthOf(x, dim + 1);
    auto twiddles = [&](int64_t step) -> Entry {
      return [=](int64_t j) {
        return RootOfUnity((inverse ? -step : step) * (j / columns) * (j % columns), length);
      };
    };
    auto fine = static_cast<int64_t>(std::sqrt(rows));
    while (rows % fine != 0) --fine;
    if (!limits_.has_kernels() || rows * columns <= kMostTwiddles || fine == 1)
      return x * TableAlong(x, dim, {rows, columns}, twiddles(1));
    Tensor y = Regrouped(x, dim, 1, {rows / fine, fine});
    y = y * TableAlong(y, dim, {rows / fine, 1, columns}, twiddles(fine));
    y = y * TableAlong(y, dim + 1, {fine, columns}, twiddles(1));
    return y.Reshaped(x.sizes());
  }

  // With 2·j·k = j² + k² - (k - j)², the transform is a convolution with a chirp.
  Tensor Convolve(const Tensor& x, int64_t dim, bool inverse) const {
    Builder& builder = x.builder();
    const int64_t length = LengthOf(x, dim);
    const int64_t size = limits_.has_kernels() ? SmoothLengthFrom(2 * length - 1)
                                               : llvm::PowerOf2Ceil(2 * length - 1);
    auto chirp_at = [&](int64_t j) { return RootOfUnity(inverse ? -j * j : j * j, 2 * length); };
    const double divisor = static_cast<double>(size) * (inverse ? length : 1);
    interpreter::FourierTransform::Line taps(size);
    for (int64_t j = 0; j < length; ++j)
      taps[j] = taps[(size - j) % size] = std::conj(chirp_at(j)) / divisor;
    taps = interpreter::FourierTransform(size).SpectrumOf(taps);
    const Tensor filter = TableAlong(x, dim, size, [&](int64_t k) { return taps[k]; });
    const Tensor chirp = TableAlong(x, dim, length, chirp_at);

    Shape low(x.rank(), 0), high = low;
    high[dim] = size - length;
    const Tensor padded = (x * chirp).Map([&](Expr part) {
      return builder.Pad(part, builder.Splat(0, graph::ElementOf(part)), low, high);
    });
    const Tensor product = Whole(padded, dim, /*inverse=*/false) * filter;
    return Swapped(Whole(Swapped(product), dim, /*inverse=*/false)).Sliced(dim, 0, length) * chirp;
  }

  // Between the spectrum of a real signal of 2·m points, and that of the m complex numbers that its
  // neighbours make. `x` has elements 0 to m of the one, and this gives `count` of the other.
  static Tensor Untangle(const Tensor& x, int64_t dim, int64_t count, bool inverse) {
    if (!x.builder().ok()) return x;
    const int64_t half = LengthOf(x, dim) - 1;
    const Tensor own = x.Sliced(dim, 0, count);
    const Tensor opposite = Conjugate(Strided(x, dim, half, count, -1));
    const Tensor turn = TableAlong(x, dim, count, [&](int64_t k) {
      const std::complex<double> factor = RootOfUnity(2 * k + half, 4 * half) / 2.0;
      return inverse ? std::conj(factor) : factor;
    });
    const Tensor mean = Scaled(own + opposite, 0.5);
    return mean + (own - opposite) * turn;
  }

  const FftLimits& limits_;
};

}  // namespace

Builder::Values ExpandFft(graph::FftOp op, const FftLimits& limits, Builder& builder) {
  const Expander expander(limits);
  Tensor x(builder, op.getInputs());
  const int64_t dim = op.getDim();
  if (op.getNumResults() == 1) return {expander.RealSignal(x, dim, op.getLength())};
  if (!x.is_complex()) return expander.HalfSpectrum(x, dim).parts();
  // Products with zeros would be wasted.
  if (!limits.has_kernels() && IsSplatOf(x.im, 0)) x = x.re;
  return expander.Whole(x, dim, op.getInverse()).parts();
}

}  // namespace modelc::expand
