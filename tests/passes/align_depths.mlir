// RUN: modelc-opt --split-input-file --graph-align-depths=target=cuda %s | FileCheck %s
// RUN: modelc-opt --split-input-file --graph-align-depths %s | FileCheck %s --check-prefix=CPU

// CPU-NOT: graph.pad

// CHECK-LABEL: @stem
// CHECK: graph.conv {{.*}} : tensor<8x4x224x224xbf16>, tensor<64x4x7x7xbf16> ->
func.func @stem(%x: tensor<8x3x224x224xbf16>, %w: tensor<64x3x7x7xbf16>) -> tensor<8x64x112x112xbf16> {
  %0 = graph.conv %x, %w strides [2, 2] dilations [1, 1] low [3, 3] high [3, 3]
      : tensor<8x3x224x224xbf16>, tensor<64x3x7x7xbf16> -> tensor<8x64x112x112xbf16>
  return %0 : tensor<8x64x112x112xbf16>
}

// -----

!a = tensor<1024x1001xf16>

// CHECK-LABEL: @odd_depth
// CHECK: graph.dot {{.*}} : tensor<1024x1008xf16>, tensor<1024x1008xf16> ->
func.func @odd_depth(%a: !a, %b: !a) -> tensor<1024x1024xf16> {
  %0 = graph.dot %a, %b batch [] x [] contract [1] x [1] : !a, !a -> tensor<1024x1024xf16>
  return %0 : tensor<1024x1024xf16>
}

// -----

!a = tensor<1001x1024xf16>
!small = tensor<64x33xf16>

// The first sums over rows, which start where they should, and the second is small.
// CHECK-LABEL: @left_alone
// CHECK-NOT: graph.pad
func.func @left_alone(%a: !a, %s: !small) -> (tensor<1024x1024xf16>, tensor<64x64xf16>) {
  %0 = graph.dot %a, %a batch [] x [] contract [0] x [0] : !a, !a -> tensor<1024x1024xf16>
  %1 = graph.dot %s, %s batch [] x [] contract [1] x [1] : !small, !small -> tensor<64x64xf16>
  return %0, %1 : tensor<1024x1024xf16>, tensor<64x64xf16>
}
