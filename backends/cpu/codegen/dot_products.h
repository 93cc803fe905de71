// The multiply-add of a contraction that takes several elements of the depth in each 32-bit lane.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_DOT_PRODUCTS_H_
#define MODELC_BACKENDS_CPU_CODEGEN_DOT_PRODUCTS_H_

#include "backends/cpu/codegen/description.h"
#include "compiler/codegen/val.h"
#include "compiler/pass.h"

namespace modelc::cpu {

// sums[j] + Σ row[k] · columns[n·j + k], where `row` has n lanes:
//
//   row         columns   x86-64      aarch64
//   4 of u8     i8        vpdpbusd    usdot
//   4 of u8     small i8  vpmaddubsw, then vpmaddwd
//   2 of i16    i8        vpmaddwd    smlal, twice
//   2 of bf16   bf16      vdpbf16ps   bfdot
//
// None saturates: vpmaddubsw would, but for columns from -64 to 64.
Val AddProducts(Val sums, Val row, Val columns, const Description& cpu);

// Gives each contraction of bf16 a DepthStep of 2, if its depth falls into pairs and it does not
// ask for the highest precision. Any other is widened to f32 as it is read. Layouts depend on this.
Pass TakeInPairs();

// The feature beyond `cpu.features` that AddProducts needs for this contraction. It may be empty.
std::string FeatureFor(mlir::Operation* contraction, const Description& cpu);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_DOT_PRODUCTS_H_
