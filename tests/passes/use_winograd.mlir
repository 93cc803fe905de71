// RUN: modelc-opt --split-input-file --graph-use-winograd='arch=x86-64-v3 winograd' %s | FileCheck %s
// RUN: modelc-opt --split-input-file --graph-use-winograd=arch=x86-64-v3 %s | FileCheck %s --check-prefix=DEFAULT

// DEFAULT-NOT: to_tiles

!image = tensor<2x64x30x28xf32>
!kernel = tensor<64x64x3x3xf32>

// CHECK-LABEL: @forward
// CHECK: %[[X:.*]] = graph.to_tiles {{.*}} step 4 low [1, 1] counts [8, 7] {{.*}} -> tensor<36x112x64xf32>
// CHECK: %[[W:.*]] = graph.to_tiles {{.*}} counts [1, 1] {{.*}} -> tensor<36x64x64xf32>
// CHECK: %[[Y:.*]] = graph.dot %[[X]], %[[W]] batch [0] x [0] contract [2] x [1]
// CHECK: graph.from_tiles %[[Y]] {{.*}} -> tensor<2x30x28x64xf32>
func.func @forward(%x: !image, %w: !kernel) -> !image {
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : !image, !kernel -> !image
  return %0 : !image
}

// -----

!image = tensor<512x8x28x28xf32>

// The dot sums over the blocks of the window.
// CHECK-LABEL: @gradient_of_a_kernel
// CHECK: graph.dot {{.*}} contract [1] x [1] : tensor<36x392x512xf32>, tensor<36x392x512xf32>
// CHECK: graph.from_tiles {{.*}} -> tensor<512x3x3x512xf32>
func.func @gradient_of_a_kernel(%x: !image, %dy: !image) -> tensor<512x512x3x3xf32> {
  %0 = graph.conv %x, %dy strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : !image, !image -> tensor<512x512x3x3xf32>
  return %0 : tensor<512x512x3x3xf32>
}

// -----

!image = tensor<1x512x7x7xf32>
!kernel = tensor<512x512x3x3xf32>

// A constant is transformed now. With so few pixels, 36 matrices would take too long to read.
// CHECK-LABEL: @few_pixels
// CHECK: graph.constant {{.*}} : tensor<16x512x512xf32>
// CHECK-NOT: graph.to_tiles
func.func @few_pixels(%x: !image) -> !image {
  %w = graph.constant dense<0.5> : !kernel
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : !image, !kernel -> !image
  return %0 : !image
}

// -----

!image = tensor<1x3x64x64xf32>
!kernel = tensor<3x3x3x3xf32>

// CHECK-LABEL: @few_channels
// CHECK-NEXT: graph.conv
func.func @few_channels(%x: !image, %w: !kernel) -> !image {
  %0 = graph.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] : !image, !kernel -> !image
  return %0 : !image
}
