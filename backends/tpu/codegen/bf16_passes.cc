#include "backends/tpu/codegen/bf16_passes.h"

#include "compiler/constants.h"
#include "compiler/indexing/access.h"

namespace modelc::tpu {

// An f16 is the sum of two bf16 pieces, so it takes four passes. An f32 is the sum of three. Of
// their nine products, three are too small to survive f32's rounding, so it takes six.
llvm::ArrayRef<Bf16Pass> PassesFor(mlir::Operation* contraction, const Settings& settings) {
  using enum Piece;
  static constexpr Bf16Pass kRounded[] = {{rounded_, rounded_}};
  static constexpr Bf16Pass kExact[] = {{low_, finite_high_},    {finite_high_, low_},
                                        {finite_high_, middle_}, {middle_, middle_},
                                        {middle_, finite_high_}, {high_, high_}};
  const DType dtype = DTypeOf(contraction->getOperand(0));
  if (dtype == DType::kF16) return llvm::ArrayRef(kExact).drop_front(2);
  const bool rounds =
      dtype == DType::kBF16 || (settings.rounds_to_bf16 && !AsksForHighest(contraction));
  return rounds ? llvm::ArrayRef(kRounded) : llvm::ArrayRef(kExact);
}

}  // namespace modelc::tpu
