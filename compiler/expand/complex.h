// Tensors that may be complex. The graph has only real ones, so a complex tensor is two of them.

#ifndef MODELC_COMPILER_EXPAND_COMPLEX_H_
#define MODELC_COMPILER_EXPAND_COMPLEX_H_

#include "compiler/expand/expr.h"

namespace modelc::expand {

struct Tensor {
  Tensor() = default;
  Tensor(Expr re, Expr im = {}) : re(re), im(im) {}  // NOLINT(google-explicit-constructor)
  // From one value or two.
  Tensor(Builder& builder, mlir::ValueRange parts)
      : re{&builder, parts[0]}, im{&builder, parts.size() > 1 ? parts[1] : nullptr} {}

  bool is_complex() const { return im.value != nullptr; }
  SizesRef sizes() const { return re.sizes(); }
  ShapeRef shape() const { return re.shape(); }
  int64_t rank() const { return re.rank(); }
  Builder& builder() const { return *re.builder; }
  Builder::Values parts() const {
    return is_complex() ? Builder::Values{re, im} : Builder::Values{re};
  }
  Tensor Complexified() const { return {re, is_complex() ? im : re.Like(0)}; }

  // Applies `function` to each part, or to each pair of parts.
  Tensor Map(auto function) const {
    const Expr real = re.With(function(re));
    return {real, is_complex() ? re.With(function(im)) : Expr()};
  }
  Tensor Zip(const Tensor& other, auto function) const {
    const Expr real = re.With(function(re, other.re));
    if (!is_complex() && !other.is_complex()) return real;
    return {real, re.With(function(Complexified().im, other.Complexified().im))};
  }

  Tensor Reshaped(SizesRef shape) const {
    return Map([&](Expr x) { return x.Reshaped(shape); });
  }
  Tensor Transposed(ShapeRef order) const {
    return Map([&](Expr x) { return builder().Transpose(x, order); });
  }
  Tensor Sliced(int64_t dim, Size start, Size size) const {
    return Map([&](Expr x) { return x.Sliced(dim, start, size); });
  }
  Tensor Joined(const Tensor& other, int64_t dim) const {
    return Zip(other, [&](Expr a, Expr b) { return builder().Concat({a.value, b.value}, dim); });
  }

  Expr re, im;
};

// These take real and complex tensors in any mixture.

// Extends a product of real tensors, such as a dot or a convolution, to complex ones.
Tensor Bilinear(const Tensor& a, const Tensor& b,
                llvm::function_ref<mlir::Value(Expr, Expr)> product);

Tensor operator-(const Tensor& z);
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor Select(Expr condition, const Tensor& yes, const Tensor& no);
Tensor Conjugate(const Tensor& z);

// Complex numbers are ordered by their real parts, and then by their imaginary ones.
Expr Compare(graph::Predicate predicate, const Tensor& a, const Tensor& b);
Tensor Max(const Tensor& a, const Tensor& b);
Tensor Min(const Tensor& a, const Tensor& b);

// The principal values of functions of a complex argument.
namespace complex {

Tensor Abs(const Tensor& z);
Tensor Sign(const Tensor& z);
Tensor Sqrt(const Tensor& z);
Tensor Cbrt(const Tensor& z);
Tensor Exp(const Tensor& z);
Tensor Expm1(const Tensor& z);
Tensor Log(const Tensor& z);
Tensor Log1p(const Tensor& z);
Tensor Logistic(const Tensor& z);
Tensor Pow(const Tensor& z, const Tensor& w);
Tensor Sin(const Tensor& z);
Tensor Cos(const Tensor& z);
Tensor Tan(const Tensor& z);
Tensor Sinh(const Tensor& z);
Tensor Cosh(const Tensor& z);
Tensor Tanh(const Tensor& z);
Tensor Asin(const Tensor& z);
Tensor Acos(const Tensor& z);
Tensor Atan(const Tensor& z);
Tensor Atan2(const Tensor& y, const Tensor& x);
Tensor Asinh(const Tensor& z);
Tensor Acosh(const Tensor& z);
Tensor Atanh(const Tensor& z);

}  // namespace complex
}  // namespace modelc::expand

#endif  // MODELC_COMPILER_EXPAND_COMPLEX_H_
