// RUN: modelc-opt --split-input-file --graph-rewrite-filter-gradients=target=cuda %s | FileCheck %s --check-prefixes=CHECK,CUDA
// RUN: modelc-opt --split-input-file --graph-rewrite-filter-gradients=target=tpu %s | FileCheck %s --check-prefixes=CHECK,TPU

!x = tensor<1x384x16x16xbf16>
!dy = tensor<96x4x16x16xbf16>
!dw = tensor<1x96x3x3xbf16>

// Side by side, the TPU's 128 lanes would straddle two images.
// CHECK-LABEL: @depthwise
// CUDA: graph.conv {{.*}} : tensor<1x384x16x16xbf16>, tensor<384x1x16x16xbf16> -> tensor<1x384x3x3xf32>
// CUDA: graph.reduce
// TPU: graph.conv {{.*}} : tensor<1x96x4x16x16xbf16>, tensor<96x1x4x16x16xbf16> -> tensor<1x96x1x3x3xbf16>
func.func @depthwise(%x: !x, %dy: !dy) -> !dw {
  %0 = graph.conv %x, %dy strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 96 : !x, !dy -> !dw
  return %0 : !dw
}

// -----

!x = tensor<1x384x16x16xf32>
!w = tensor<96x4x3x3xf32>
!y = tensor<1x96x16x16xf32>

// A small window makes this an ordinary grouped convolution.
// CHECK-LABEL: @left_alone
// CHECK-NEXT: graph.conv {{.*}} tensor<96x4x3x3xf32>
func.func @left_alone(%x: !x, %w: !w) -> !y {
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 96 : !x, !w -> !y
  return %0 : !y
}
