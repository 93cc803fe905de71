#include "backends/cuda/codegen/units.h"

#include "compiler/codegen/arithmetic.h"

namespace modelc::cuda {

Units ChooseUnits(DType dtype, bool allows_tf32, const Description& gpu, Chooser& chooser) {
  // In the order of the enumeration, which is from the slowest to the fastest.
  constexpr llvm::StringRef kWords[] = {"fma", "mma", "wgmma"};
  const llvm::ArrayRef<llvm::StringRef> all = kWords;
  // wgmma would cut tf32 short instead of rounding it, and cannot transpose it.
  const llvm::ArrayRef<llvm::StringRef> legal =
      ComputeType(dtype) != dtype ? all.slice(1, gpu.has_warp_groups ? 2 : 1)
                                  : all.take_front(dtype == DType::kF32 && allows_tf32 ? 2 : 1);
  return static_cast<Units>(llvm::find(all, chooser.Word("units", legal, legal.back())) -
                            all.begin());
}

}  // namespace modelc::cuda
