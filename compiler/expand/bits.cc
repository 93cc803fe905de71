#include "compiler/expand/bits.h"

#include <cmath>

namespace modelc::expand {
namespace {

uint64_t TopBit(const Expr& x) { return uint64_t{1} << (x.bits() - 1); }

}  // namespace

// Adds neighbouring fields of 1, 2 and 4 bits. The product then sums the bytes in the highest.
Expr PopulationCount(Expr x) {
  constexpr uint64_t kOnes = ~uint64_t{0};
  Expr sums = AsUnsigned(x);
  for (int width : {1, 2, 4}) {
    const uint64_t mask = kOnes / ((1 << width) + 1);
    sums = (sums & mask) + ((sums >> width) & mask);
  }
  return ((sums * (kOnes / 255)) >> (x.bits() - 8)).To(x.dtype());
}

Expr CountLeadingZeros(Expr x) {
  Expr smeared = AsUnsigned(x);
  for (int distance = 1; distance < x.bits(); distance *= 2)
    smeared = smeared | (smeared >> distance);
  return PopulationCount(~smeared).To(x.dtype());
}

Expr BitcastConvert(Expr x, DType dtype) {
  const int from = x.bits(), to = 8 * SizeOf(dtype);
  if (from == to) return x.BitsAs(dtype);
  const DType wide = UnsignedLike(from > to ? x.dtype() : dtype);
  if (from > to) {
    const Sizes shape = graph::Join(x.sizes(), from / to);
    const Expr whole =
        x.With(x.builder->Broadcast(AsUnsigned(x), shape, graph::Sequence(0, x.rank())));
    return (whole >> (Iota(*x.builder, wide, shape, x.rank()) * to))
        .To(UnsignedLike(dtype))
        .BitsAs(dtype);
  }
  const Expr parts = AsUnsigned(x).To(wide)
                     << (Iota(*x.builder, wide, x.sizes(), x.rank() - 1) * from);
  return x.With(x.builder->Reduce<graph::OrOp>(parts, x.rank() - 1)).BitsAs(dtype);
}

Expr CopySign(Expr magnitude, Expr sign) {
  return ((AsUnsigned(magnitude) & ~TopBit(sign)) | (AsUnsigned(sign) & TopBit(sign)))
      .BitsAs(sign.dtype());
}

Expr NextAfter(Expr from, Expr towards) {
  const Expr bits = AsUnsigned(from), grows = Equal(from < towards, from > 0);
  const Expr next = Select(Equal(from, 0), (AsUnsigned(towards) & TopBit(from)) | 1,
                           Select(grows, bits + 1, bits - 1));
  return Select(IsNan(from) | IsNan(towards), NAN,
                Select(Equal(from, towards), towards, next.BitsAs(from.dtype())));
}

Expr TotalOrderKey(Expr x) {
  if (!x.is_float()) return x;
  const Expr bits = AsSigned(x);
  return Select(bits < 0, bits ^ ~TopBit(x), bits);
}

Expr ReducePrecision(Expr x, int64_t exponent_bits, int64_t fraction_bits) {
  const int own_fraction =
      mlir::cast<mlir::FloatType>(graph::ElementOf(x)).getFPMantissaWidth() - 1;
  const int own_exponent = x.bits() - 1 - own_fraction;
  Expr bits = AsUnsigned(x);
  if (const int64_t dropped = own_fraction - fraction_bits; dropped > 0) {
    const uint64_t unit = uint64_t{1} << dropped;
    bits = (bits + (unit / 2 - 1) + ((bits >> dropped) & 1)) & ~(unit - 1);
  }
  Expr rounded = bits.BitsAs(x.dtype());
  if (exponent_bits < own_exponent) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const Expr size = Abs(rounded);
    rounded = CopySign(Select(size >= std::ldexp(1, bias + 1), INFINITY,
                              Select(size < std::ldexp(1, 1 - bias), 0, size)),
                       x);
  }
  return Select(IsNan(x), x, rounded);
}

}  // namespace modelc::expand
