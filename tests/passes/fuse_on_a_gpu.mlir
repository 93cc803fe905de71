// RUN: modelc-opt --graph-fuse=target=cuda --split-input-file %s | FileCheck %s

!rows = tensor<4096x768xf32>

// Converting it for every row takes less time than one more launch.
// CHECK-LABEL: @a_cheap_weight_is_not_stored
// CHECK: graph.fusion
// CHECK-NOT: graph.fusion
func.func @a_cheap_weight_is_not_stored(%x: !rows, %w: tensor<768xbf16>) -> !rows {
  %0 = graph.convert %w : tensor<768xbf16> -> tensor<768xf32>
  %1 = graph.broadcast %0 dims [1] : tensor<768xf32> -> !rows
  %2 = graph.mul %x, %1 : !rows
  return %2 : !rows
}

// -----

!rows = tensor<4096x768xf32>

// CHECK-LABEL: @a_dear_one_is
// CHECK-COUNT-2: graph.fusion
func.func @a_dear_one_is(%x: !rows, %w: tensor<768xf32>) -> !rows {
  %0 = graph.exp %w : tensor<768xf32>
  %1 = graph.broadcast %0 dims [1] : tensor<768xf32> -> !rows
  %2 = graph.mul %x, %1 : !rows
  return %2 : !rows
}
