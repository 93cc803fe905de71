// RUN: modelc-opt --graph-simplify --split-input-file %s | modelc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @folds_constants
// CHECK-NEXT: graph.constant dense<[4, 1, -1]>
// CHECK-NEXT: return
func.func @folds_constants() -> tensor<3xi32> {
  %a = graph.constant dense<[8, -3, 5]> : tensor<3xi32>
  %b = graph.constant dense<[2, -2, 0]> : tensor<3xi32>
  %0 = graph.div %a, %b : tensor<3xi32>
  return %0 : tensor<3xi32>
}

// -----

// CHECK-LABEL: @never_expands_a_broadcast
// CHECK-NEXT: %[[SMALL:.*]] = graph.constant dense<[-1.000000e+00, -2.000000e+00]>
// CHECK-NEXT: graph.broadcast %[[SMALL]]
func.func @never_expands_a_broadcast() -> tensor<100000x2xf32> {
  %a = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = graph.broadcast %a dims [1] : tensor<2xf32> -> tensor<100000x2xf32>
  %1 = graph.neg %0 : tensor<100000x2xf32>
  return %1 : tensor<100000x2xf32>
}

// -----

// CHECK-LABEL: @removes_identities
// CHECK-NEXT: graph.mul %arg0, %arg0
// CHECK-NEXT: return
func.func @removes_identities(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %one = graph.constant dense<1.0> : tensor<2x3xf32>
  %two = graph.constant dense<2.0> : tensor<2x3xf32>
  %0 = graph.transpose %x dims [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %1 = graph.transpose %0 dims [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  %2 = graph.mul %one, %1 : tensor<2x3xf32>
  %3 = graph.pow %2, %two : tensor<2x3xf32>
  return %3 : tensor<2x3xf32>
}

// -----

// 0·NaN is NaN, -0 + 0 is +0, and a cast through bool loses the value.
// CHECK-LABEL: @keeps_what_only_looks_needless
// CHECK: graph.mul
// CHECK: graph.add
// CHECK-COUNT-2: graph.convert
func.func @keeps_what_only_looks_needless(%x: tensor<3xf32>) -> tensor<3xf32> {
  %zero = graph.constant dense<0.0> : tensor<3xf32>
  %0 = graph.mul %x, %zero : tensor<3xf32>
  %1 = graph.add %0, %zero : tensor<3xf32>
  %2 = graph.convert %1 : tensor<3xf32> -> tensor<3xi1>
  %3 = graph.convert %2 : tensor<3xi1> -> tensor<3xf32>
  return %3 : tensor<3xf32>
}

// -----

// CHECK-LABEL: @an_empty_sum_is_zero
// CHECK-NEXT: graph.constant dense<0.000000e+00> : tensor<2x3xf32>
func.func @an_empty_sum_is_zero(%x: tensor<2x0xf32>, %y: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %0 = graph.dot %x, %y batch [] x [] contract [1] x [0] : tensor<2x0xf32>, tensor<0x3xf32> -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// -----

// CHECK-LABEL: @folds_batch_norm_and_padding_into_a_convolution
// CHECK-DAG: %[[W:.*]] = graph.constant dense<{{\[\[\[}}2.000000e+00]], {{\[\[}}8.000000e+00]]]>
// CHECK-DAG: graph.constant dense<[-1.000000e+00, -6.000000e+00]>
// CHECK-DAG: graph.conv %arg0, %[[W]] strides [1] dilations [1] low [1] high [1]
// CHECK: graph.add
// CHECK-NEXT: return
func.func @folds_batch_norm_and_padding_into_a_convolution(%x: tensor<1x1x6xf32>) -> tensor<1x2x8xf32> {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %w = graph.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %mean = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %scale = graph.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %means = graph.broadcast %mean dims [1] : tensor<2xf32> -> tensor<1x2x8xf32>
  %scales = graph.broadcast %scale dims [1] : tensor<2xf32> -> tensor<1x2x8xf32>
  %0 = graph.pad %x with %zero low [0, 0, 1] high [0, 0, 1] : tensor<1x1x6xf32> -> tensor<1x1x8xf32>
  %1 = graph.conv %0, %w strides [1] dilations [1] low [0] high [0]
      : tensor<1x1x8xf32>, tensor<2x1x1xf32> -> tensor<1x2x8xf32>
  %2 = graph.sub %1, %means : tensor<1x2x8xf32>
  %3 = graph.mul %2, %scales : tensor<1x2x8xf32>
  %4 = graph.add %3, %means : tensor<1x2x8xf32>
  return %4 : tensor<1x2x8xf32>
}

// -----

// CHECK-LABEL: @keeps_other_padding_and_a_scale_along_the_image
// CHECK: graph.pad
// CHECK: graph.conv
// CHECK: graph.mul
func.func @keeps_other_padding_and_a_scale_along_the_image(%x: tensor<1x1x1xf32>) -> tensor<1x2x2xf32> {
  %one = graph.constant dense<1.0> : tensor<f32>
  %w = graph.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %scale = graph.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %scales = graph.broadcast %scale dims [2] : tensor<2xf32> -> tensor<1x2x2xf32>
  %0 = graph.pad %x with %one low [0, 0, 1] high [0, 0, 0] : tensor<1x1x1xf32> -> tensor<1x1x2xf32>
  %1 = graph.conv %0, %w strides [1] dilations [1] low [0] high [0]
      : tensor<1x1x2xf32>, tensor<2x1x1xf32> -> tensor<1x2x2xf32>
  %2 = graph.mul %1, %scales : tensor<1x2x2xf32>
  return %2 : tensor<1x2x2xf32>
}

// -----

// CHECK-LABEL: @a_sum_of_one_element
// CHECK-NOT: graph.reduce
// CHECK: graph.add
func.func @a_sum_of_one_element(%x: tensor<1x9xf32>) -> tensor<9xf32> {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %0 = graph.reduce %x from %zero over [0] : tensor<1x9xf32> -> tensor<9xf32> by add
  return %0 : tensor<9xf32>
}

// -----

// CHECK-LABEL: @the_mask_of_a_relu
// CHECK: %[[RELU:.*]] = graph.max
// CHECK: graph.compare {{.*}}%[[RELU]]
// CHECK: graph.compare {{.*}}%arg0
func.func @the_mask_of_a_relu(%x: tensor<9xf32>) -> (tensor<9xf32>, tensor<9xi1>, tensor<9xi1>) {
  %zeros = graph.constant dense<0.0> : tensor<9xf32>
  %0 = graph.max %x, %zeros : tensor<9xf32>
  %1 = graph.compare gt %x, %zeros : tensor<9xf32>
  %2 = graph.compare ge %x, %zeros : tensor<9xf32>
  return %0, %1, %2 : tensor<9xf32>, tensor<9xi1>, tensor<9xi1>
}

// -----

// CHECK-LABEL: @widened_and_narrowed
// CHECK-NEXT: graph.transpose %arg0
// CHECK-NEXT: return
func.func @widened_and_narrowed(%x: tensor<2x3xbf16>) -> tensor<3x2xbf16> {
  %0 = graph.convert %x : tensor<2x3xbf16> -> tensor<2x3xf32>
  %1 = graph.transpose %0 dims [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %2 = graph.convert %1 : tensor<3x2xf32> -> tensor<3x2xbf16>
  return %2 : tensor<3x2xbf16>
}

// -----

// CHECK-LABEL: @merges_nothing_across_a_barrier
// CHECK-NEXT: graph.exp %arg0
// CHECK-NEXT: graph.exp %arg0
// CHECK-NEXT: return
func.func @merges_nothing_across_a_barrier(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = graph.exp %x : tensor<3xf32>
  %1 = graph.barrier %x : tensor<3xf32>
  %2 = graph.exp %1 : tensor<3xf32>
  return %0, %2 : tensor<3xf32>, tensor<3xf32>
}
