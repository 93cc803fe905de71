#include "backends/cuda/codegen/units.h"

#include "compiler/codegen/arithmetic.h"

namespace modelc::cuda {
namespace {

// From the slowest to the fastest.
llvm::SmallVector<Units> LegalUnits(const Products& products, const Settings& settings) {
  if (ComputeType(products.dtype) != products.dtype) {
    if (settings.gpu.has_warp_groups) return {Units::kWarps, Units::kWarpGroups};
    return {Units::kWarps};
  }
  if (products.dtype != DType::kF32 || products.accuracy == Accuracy::kHighest)
    return {Units::kThreads};
  const bool allows_tf32 = products.accuracy == Accuracy::kTf32 ||
                           (products.accuracy == Accuracy::kDefault && settings.uses_tf32);
  llvm::SmallVector<Units> legal = {Units::kThreads};
  if (products.may_split) legal.push_back(Units::kSplitWarps);
  if (allows_tf32) legal.push_back(Units::kWarps);
  if (allows_tf32 && products.has_producers) legal.push_back(Units::kWarpGroups);
  return legal;
}

}  // namespace

Units ChooseUnits(const Products& products, const Settings& settings, Chooser& chooser) {
  // In the order of the enumeration.
  static constexpr llvm::StringRef kWords[] = {"fma", "split_mma", "mma", "wgmma"};
  auto word_of = [](Units units) { return kWords[static_cast<size_t>(units)]; };
  const llvm::SmallVector<Units> legal = LegalUnits(products, settings);
  // If FMA keeps up with memory, splitting gains nothing, and FMA is a little more accurate.
  const bool fma_keeps_up = products.count <= products.bytes * settings.gpu.operations_per_byte;
  const Units best =
      legal.back() == Units::kSplitWarps && fma_keeps_up ? Units::kThreads : legal.back();
  const llvm::StringRef chosen =
      chooser.Word("units", llvm::map_to_vector(legal, word_of), word_of(best));
  return static_cast<Units>(llvm::find(kWords, chosen) - std::begin(kWords));
}

}  // namespace modelc::cuda
