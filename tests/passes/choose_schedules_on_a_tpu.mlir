// RUN: modelc-opt --plan-choose-schedules='target=tpu arch=v4' --split-input-file --verify-diagnostics %s \
// RUN:   | modelc-opt --plan-choose-schedules='target=tpu arch=v4' --split-input-file | FileCheck %s
//
// The second run takes each whole schedule as pins, so it also shows that those are legal.

!v = tensor<64x1024xf32>

// Each of the two cores takes half of the rows.
// CHECK-LABEL: @best
// CHECK-SAME: blocks = [32, 1024]
// CHECK-SAME: double_buffers = true
// CHECK-SAME: split_axis = 0 :
plan.kernel @best loop {
^bb0(%x: !v):
  %0 = graph.mul %x, %x : !v
  graph.yield %0 : !v
}

// CHECK-LABEL: @pinned
// CHECK-SAME: blocks = [64, 256]
// CHECK-SAME: double_buffers = false
// CHECK-SAME: split_axis = 1 :
plan.kernel @pinned loop schedule {blocks = [64, 256], double_buffers = false} {
^bb0(%x: !v):
  %0 = graph.mul %x, %x : !v
  graph.yield %0 : !v
}

// -----

!v = tensor<64x1024xf32>

// expected-error @below {{blocks is [8, 100], but must be [from 8 to 64 in steps of 8; from 128 to 1024 in steps of 128]}}
plan.kernel @ragged loop schedule {row_axis = 0, vector_rows = 8, blocks = [8, 100]} {
^bb0(%x: !v):
  %0 = graph.mul %x, %x : !v
  graph.yield %0 : !v
}

// -----

!v = tensor<4096x4096xf32>

// expected-error @below {{MiB of VMEM at its smallest, but v4 has}}
plan.kernel @whole loop schedule {blocks = [4096, 4096]} {
^bb0(%x: !v):
  %0 = graph.mul %x, %x : !v
  graph.yield %0 : !v
}

// -----

!a = tensor<8x1048576xf32>
!b = tensor<1048576x128xf32>
!c = tensor<8x128xf32>

// expected-error @below {{its blocks are so deep that the sum within a step would drift}}
plan.kernel @deep contraction schedule {blocks = [8, 128, 1048576, 1]} {
^bb0(%a: !a, %b: !b):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] : !a, !b -> !c
  graph.yield %0 : !c
}
