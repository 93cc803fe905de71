// The two products of attention for a block that has only a few queries, as a decoding step does.
//
// QueryBlock::MultiplyInto takes as long for one query as for a whole vector of them. These take
// one query at a time, with the lanes along the features. They fill the same arrays, so the softmax
// between them does not change. The block must be one whose count only the run knows.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_FEW_QUERIES_H_
#define MODELC_BACKENDS_CPU_CODEGEN_FEW_QUERIES_H_

#include "backends/cpu/codegen/query_block.h"

namespace modelc::cpu {

class FewQueries {
 public:
  // For `count` keys from `first` on.
  FewQueries(Kernel& kernel, const Attention& attention, const QueryBlock& block,
             const Index& first, const BlockLength& count);

  // Whether the block has so few queries that these products are the faster ones.
  Val AreFaster() const;

  // scores[key] = keys[first + key] · queries
  void ScoreInto(Pointer scores) const;
  // mixed = mixed · fade + valuesᵀ · shares
  void MixInto(Pointer mixed, Val fade, Pointer shares) const;

 private:
  Kernel& kernel_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  const Attention& attention_;
  const QueryBlock& block_;
  Index first_;
  BlockLength count_;
  int lanes_;
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_FEW_QUERIES_H_
