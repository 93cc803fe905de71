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

// -----

!image = tensor<8x224x224x3xbf16>
!y = tensor<8x64x112x112xbf16>
!dy = tensor<64x8x112x112xbf16>

// The convolution and the gradient of its filter read one padded image.
// CHECK-LABEL: @stem_in_training
// CHECK: graph.pad {{.*}} -> tensor<8x224x224x4xbf16>
// CHECK-NOT: graph.pad {{.*}}x224
// CHECK: graph.conv {{.*}} : tensor<4x8x224x224xbf16>, tensor<64x8x112x112xbf16> -> tensor<4x64x7x7xbf16>
// CHECK: graph.slice {{.*}} -> tensor<3x64x7x7xbf16>
func.func @stem_in_training(%image: !image, %w: tensor<64x3x7x7xbf16>, %dy: !dy) -> (!y, tensor<3x64x7x7xbf16>) {
  %0 = graph.transpose %image dims [0, 3, 1, 2] : !image -> tensor<8x3x224x224xbf16>
  %1 = graph.conv %0, %w strides [2, 2] dilations [1, 1] low [3, 3] high [3, 3]
      : tensor<8x3x224x224xbf16>, tensor<64x3x7x7xbf16> -> !y
  %2 = graph.transpose %image dims [3, 0, 1, 2] : !image -> tensor<3x8x224x224xbf16>
  %3 = graph.conv %2, %dy strides [1, 1] dilations [2, 2] low [3, 3] high [2, 2]
      : tensor<3x8x224x224xbf16>, !dy -> tensor<3x64x7x7xbf16>
  return %1, %3 : !y, tensor<3x64x7x7xbf16>
}
