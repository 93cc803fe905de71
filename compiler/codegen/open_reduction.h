// Reduces an open number of elements, about as fast as a fixed number and as accurately.
//
// Any such sum may be long, but compensating each addition would make it several times slower. So
// blocks of kSumBlock terms are summed plainly, and only the total of the blocks is compensated.
//
// A row is taken several vectors at a time, which hides the latency of combining. What is left, or
// all of a short row, is taken in single vectors, of which the last is partial.

#ifndef MODELC_COMPILER_CODEGEN_OPEN_REDUCTION_H_
#define MODELC_COMPILER_CODEGEN_OPEN_REDUCTION_H_

#include "compiler/codegen/element_emitter.h"

namespace modelc {

// If `row_lanes` is 1, it gives the results at `point`. Otherwise the point has no lanes, vectors
// of that many lie along its row, and the caller has yet to combine their lanes.
Vals ReduceOpenLength(ElementEmitter& elements, IndexEmitter& indices, graph::ReduceOp reduce,
                      PointRef point, int row_lanes);

}  // namespace modelc

#endif  // MODELC_COMPILER_CODEGEN_OPEN_REDUCTION_H_
