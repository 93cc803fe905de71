// Attention for a block that has only a few queries, as a decoding step does.
//
// With the queries in the lanes, one of them takes as long as a whole vector. So here the queries
// take a block of keys one at a time. The lanes lie along the features in the two products, and
// along the keys in the softmax between them.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_FEW_QUERIES_H_
#define MODELC_BACKENDS_CPU_CODEGEN_FEW_QUERIES_H_

#include "backends/cpu/codegen/query_block.h"

namespace modelc::cpu {

// The arrays that hold what the queries have made of the keys so far. attention_emitter.cc
// describes them.
struct RunningSoftmax {
  Pointer highest, total;  // One row each.
  Pointer mixed;           // A row for each feature of a value.
};

// Whether the block has so few queries that AddKeysToEachQuery is the faster way.
Val HasFewQueries(Kernel& kernel, const QueryBlock& block);

// Takes in `count` keys from `first` on. It overwrites `spare`, which has a row for each key.
void AddKeysToEachQuery(Kernel& kernel, const Attention& attention, const QueryBlock& block,
                        const Index& first, const BlockLength& count, const RunningSoftmax& running,
                        Pointer spare);

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_FEW_QUERIES_H_
