// RUN: modelc-opt --plan-choose-schedules='target=cuda arch=sm_80' --split-input-file --verify-diagnostics %s \
// RUN:   | modelc-opt --plan-choose-schedules='target=cuda arch=sm_80' --split-input-file | FileCheck %s
//
// The second run takes each whole schedule as pins, so it also shows that those are legal.

!a = tensor<128x4096xf16>
!b = tensor<4096x256xf16>
!c = tensor<128x256xf16>

// Even the smallest tiles are too few, so the depth is split.
// CHECK-LABEL: @best
// CHECK-SAME: stages = 3 :
// CHECK-SAME: steps_per_split = 4 :
// CHECK-SAME: tile_columns = 64 :
// CHECK-SAME: tile_rows = 64 :
// CHECK-SAME: units = "mma"
plan.kernel @best contraction {
^bb0(%a: !a, %b: !b):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] : !a, !b -> !c
  graph.yield %0 : !c
}

// CHECK-LABEL: @pinned
// CHECK-SAME: stages = 5 :
// CHECK-SAME: steps_per_split = 64 :
plan.kernel @pinned contraction schedule {stages = 5, steps_per_split = 64} {
^bb0(%a: !a, %b: !b):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] : !a, !b -> !c
  graph.yield %0 : !c
}

// -----

!a = tensor<128x4096xf16>
!b = tensor<4096x256xf16>
!c = tensor<128x256xf16>

// Shared memory has room for three stages of these tiles.
// expected-error @below {{stages is 4, but must be 2 or 3}}
plan.kernel @deep contraction schedule {tile_rows = 128, tile_columns = 128, stages = 4} {
^bb0(%a: !a, %b: !b):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] : !a, !b -> !c
  graph.yield %0 : !c
}

// -----

!a = tensor<128x4096xf16>
!b = tensor<4096x256xf16>
!c = tensor<128x256xf16>

// expected-error @below {{units is "wgmma", but must be "mma"}}
plan.kernel @too_new contraction schedule {units = "wgmma"} {
^bb0(%a: !a, %b: !b):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] : !a, !b -> !c
  graph.yield %0 : !c
}

// -----

!a = tensor<64x8192xf32>
!b = tensor<8192x64xf32>
!c = tensor<64x64xf32>

// One sum over the whole depth would drift.
// expected-error @below {{steps_per_split is 256, but must be from 1 to 32}}
plan.kernel @unsplit contraction schedule {steps_per_split = 256} {
^bb0(%a: !a, %b: !b):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] : !a, !b -> !c
  graph.yield %0 : !c
}

// -----

!m = tensor<512x512xf32>
!thin = tensor<512x4xf32>

// CHECK-LABEL: @split
// CHECK-SAME: units = "split_mma"
plan.kernel @split contraction {
^bb0(%a: !m, %b: !m):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] : !m, !m -> !m
  graph.yield %0 : !m
}

// Storing the result takes longer than FMA does.
// CHECK-LABEL: @shallow
// CHECK-SAME: units = "fma"
plan.kernel @shallow contraction {
^bb0(%a: !thin, %b: !thin):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [1] : !thin, !thin -> !m
  graph.yield %0 : !m
}

// -----

!m = tensor<512x512xf32>

// expected-error @below {{units is "split_mma", but must be "fma"}}
plan.kernel @highest contraction schedule {units = "split_mma"} {
^bb0(%a: !m, %b: !m):
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [0] highest : !m, !m -> !m
  graph.yield %0 : !m
}
