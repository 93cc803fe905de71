// The CPU's element emitter, which looks after the caches.
//
// Results that no cache would keep are stored past them, which spares reading each line first. A
// kernel that passes over each row several times, as softmax does, keeps what is costly on the
// stack, and fetches the next row meanwhile.

#ifndef MODELC_BACKENDS_CPU_CODEGEN_ELEMENTS_H_
#define MODELC_BACKENDS_CPU_CODEGEN_ELEMENTS_H_

#include "backends/cpu/codegen/loop_schedule.h"
#include "compiler/codegen/pointer_elements.h"

namespace modelc::cpu {

// For each result that the schedule stores past the caches, whether this launch should do so.
// One of open size is streamed only in the runs in which it is large.
using Streams = llvm::SmallVector<std::optional<Val>>;

Streams StreamsOf(const KernelMemory& memory, KernelBuilder& builder, graph::ShapeRef streamed,
                  const Description& cpu);

class Elements : public PointerElements {
 public:
  Elements(IndexEmitter& indices, const KernelMemory& memory, int lanes, const Streams& streams)
      : PointerElements(indices, memory, lanes),
        indices_(indices),
        memory_(memory),
        streams_(streams),
        lanes_(lanes),
        floor_(indices.builder().block()) {}

  // The caller goes on to store what lies after each vector.
  void ExpectStoresInOrder() { in_order_ = true; }
  // The caller goes row by row, and reductions pass over each row again.
  void ExpectPassesOverRows(const RowPasses& rows);
  // Reductions of up to kLongestUnrolled elements get no loop.
  void UnrollReductions() { unrolls_reductions_ = true; }

  // Finish, for points whose lanes lie interleaved in the results: first lane 0 of each point, then
  // lane 1 of each, and so on.
  void FinishInterleaved(llvm::ArrayRef<Point> points);

 private:
  struct KeptRow {
    Point row;  // With 0 along the row.
    Pointer elements;
  };

  Vals Compute(mlir::Operation* op, PointRef point) override;
  Vals Reduce(graph::ReduceOp reduce, PointRef point) override;
  Val Load(const Access& argument) override;
  void Store(size_t result, const Index& offset, Val value) override;

  IndexEmitter& indices_;
  const KernelMemory& memory_;
  const Streams& streams_;
  int lanes_;
  mlir::Block* floor_;
  bool in_order_ = false;
  bool unrolls_reductions_ = false;
  bool is_in_gather_ = false;
  llvm::SmallVector<Vals> held_;  // What FinishInterleaved has yet to store, for each result.
  llvm::SmallDenseMap<mlir::Operation*, int64_t> costly_;  // As RowPasses::kept.
  llvm::SmallDenseMap<mlir::Operation*, KeptRow> kept_;
  llvm::SmallDenseSet<mlir::Value> far_;  // Arguments whose next row is still to be fetched.
};

}  // namespace modelc::cpu

#endif  // MODELC_BACKENDS_CPU_CODEGEN_ELEMENTS_H_
