// RUN: modelc-opt --graph-fuse --plan-assign-buffers --split-input-file %s \
// RUN:   | modelc-opt --split-input-file | FileCheck %s

!rows = tensor<$(n)x16xf32>
!w = tensor<16x16xf32>

// The requirement comes first. The third product shares the place of the first, below the second.
// CHECK: plan.program arena 0
// CHECK: %[[FIRST:.*]] = plan.block : !plan.buffer<$(64*n)>
// CHECK-NEXT: plan.block : !plan.buffer<$(64*n)>
// CHECK-NEXT: plan.block above(%[[FIRST]], %
// CHECK-NEXT: plan.require $(n - 2), "two rows"
// CHECK-NOT: plan.require
// CHECK-NOT: plan.copy
func.func @orders_blocks(%x: !rows, %w: !w) -> !rows {
  %0 = graph.dot %x, %w batch [] x [] contract [1] x [0] : !rows, !w -> !rows
  %1 = graph.dot %0, %w batch [] x [] contract [1] x [0] : !rows, !w -> !rows
  graph.require $(n - 2), "two rows"
  %2 = graph.dot %1, %w batch [] x [] contract [1] x [0] : !rows, !w -> !rows
  graph.require $(n - 2), "two rows again"
  %3 = graph.dot %2, %w batch [] x [] contract [1] x [0] : !rows, !w -> !rows
  return %3 : !rows
}

// -----

!state = tensor<$(length#1)xf32>
!longer = tensor<$(length#1 + 4)xf32>

// The state takes over the memory of its successor, and the output is sized at the end.
// CHECK: plan.program
// CHECK: %[[OUT:.*]] = plan.output
// CHECK: plan.assign [$(length#1)] = [4]
// CHECK: plan.place %[[STATE:.*]] :
// CHECK: plan.while
// CHECK: plan.place %[[NEXT:.*]] :
// CHECK-NEXT: plan.launch
// CHECK-NEXT: plan.assign [$(length#1)] = [$(length#1 + 4)]
// CHECK-NEXT: plan.move %[[NEXT]] to %[[STATE]]
// CHECK: plan.place %[[OUT]]
// CHECK-NEXT: plan.copy %[[STATE]] to %[[OUT]]
func.func @grows(%x: tensor<4xf32>, %goes_on: tensor<i1>) -> !state {
  %0 = graph.while(%x) : (tensor<4xf32>) -> !state {
  ^bb0(%state: !state):
    graph.yield %goes_on : tensor<i1>
  } do {
  ^bb0(%state: !state):
    %1 = graph.concat %state, %x along 0 : !state, tensor<4xf32> -> !longer
    graph.yield %1 : !longer
  }
  return %0 : !state
}
