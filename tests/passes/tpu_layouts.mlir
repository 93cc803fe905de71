// RUN: modelc-opt --split-input-file --graph-assign-layouts=target=tpu %s | FileCheck %s

// Weights and results are tiled. An input stays as it is, since DMA can read that.
// CHECK-LABEL: @dense
// CHECK: graph.constant {{.*}} : tensor<38x2x8x128xf32> as tensor<300x200xf32, #graph.layout<d0, d1, d0:8, d1:128>>
// CHECK: graph.dot %arg0, {{.*}} -> tensor<70x200xf32, #graph.layout<d0, d1, d0:8, d1:128>>
func.func @dense(%x: tensor<70x300xf32>) -> tensor<70x200xf32> {
  %w = graph.constant dense<1.0> : tensor<300x200xf32>
  %y = graph.dot %x, %w batch [] x [] contract [1] x [0] : tensor<70x300xf32>, tensor<300x200xf32> -> tensor<70x200xf32>
  return %y : tensor<70x200xf32>
}

// -----

// A batch fills a tile's rows better than 7 pixels do.
// CHECK-LABEL: @image
// CHECK: graph.relayout %arg0 {{.*}} -> tensor<16x64x7x7xf32, #graph.layout<d2, d3, d0, d1, d0:8, d1:128>>
// CHECK: graph.relayout %arg1 {{.*}} -> tensor<32x64x3x3xf32, #graph.layout<d2, d3, d1, d0, d1:8, d0:128>>
// CHECK: graph.conv {{.*}} highest
func.func @image(%x: tensor<16x64x7x7xf32>, %w: tensor<32x64x3x3xf32>) -> tensor<16x32x7x7xf32> {
  %y = graph.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] highest : tensor<16x64x7x7xf32>, tensor<32x64x3x3xf32> -> tensor<16x32x7x7xf32>
  return %y : tensor<16x32x7x7xf32>
}
