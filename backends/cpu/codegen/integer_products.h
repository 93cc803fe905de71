// The multiply-add of a contraction of 8-bit integers.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_INTEGER_PRODUCTS_H_
#define MODELC_BACKENDS_CPU_CODEGEN_INTEGER_PRODUCTS_H_

#include "backends/cpu/codegen/description.h"
#include "compiler/codegen/val.h"

namespace modelc::cpu {

// sums[j] + Σ row[k] · columns[n·j + k], where `columns` is i8 and `row` has n lanes: four of u8,
// for vpdpbusd, or two of i16, for vpmaddwd. Neither saturates, as vpmaddubsw would.
Val AddProducts(Val sums, Val row, Val columns, const Description& cpu);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_INTEGER_PRODUCTS_H_
