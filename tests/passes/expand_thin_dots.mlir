// RUN: modelc-opt --split-input-file --graph-expand-thin-dots %s | FileCheck %s

// CHECK-LABEL: @vector
// CHECK-NOT: graph.dot
// CHECK: graph.reduce
func.func @vector(%x: tensor<1x8xf32>, %w: tensor<8x4xf32>) -> tensor<1x4xf32> {
  %0 = graph.dot %x, %w batch [] x [] contract [1] x [0] : tensor<1x8xf32>, tensor<8x4xf32> -> tensor<1x4xf32>
  return %0 : tensor<1x4xf32>
}

// -----

// A constant is packed when compiling, so that costs nothing.
// CHECK-LABEL: @weights
// CHECK: graph.dot
func.func @weights(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %0 = graph.dot %x, %w batch [] x [] contract [1] x [0] : tensor<1x2xf32>, tensor<2x2xf32> -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
