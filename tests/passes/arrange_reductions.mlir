// RUN: modelc-opt --graph-arrange-reductions --split-input-file %s | modelc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @splits_columns_between_dimensions
// CHECK: over [2] : tensor<8x56x56x64xf32> -> tensor<8x56x64xf32>
// CHECK: over [0, 1] : tensor<8x56x64xf32> -> tensor<64xf32>
func.func @splits_columns_between_dimensions(%x: tensor<8x56x56x64xf32>, %zero: tensor<f32>) -> tensor<64xf32> {
  %0 = graph.reduce %x from %zero over [0, 1, 2] : tensor<8x56x56x64xf32> -> tensor<64xf32> by add
  return %0 : tensor<64xf32>
}

// -----

// CHECK-LABEL: @pads_a_prime_length_with_the_identity
// CHECK: graph.pad %arg0 with %arg1 low [0] high [349]
// CHECK: over [1] : tensor<49x2048xf32> -> tensor<49xf32>
// CHECK: over [0]
func.func @pads_a_prime_length_with_the_identity(%x: tensor<100003xf32>, %low: tensor<f32>) -> tensor<f32> {
  %0 = graph.reduce %x from %low over [0] : tensor<100003xf32> -> tensor<f32> by max
  return %0 : tensor<f32>
}

// -----

// CHECK-LABEL: @leaves_the_rows_of_a_layer_norm
// CHECK-NEXT: graph.reduce
// CHECK-NEXT: return
func.func @leaves_the_rows_of_a_layer_norm(%x: tensor<128x4096xf32>, %zero: tensor<f32>) -> tensor<128xf32> {
  %0 = graph.reduce %x from %zero over [1] : tensor<128x4096xf32> -> tensor<128xf32> by add
  return %0 : tensor<128xf32>
}

// -----

!m = tensor<64x32xf32>

// CHECK-LABEL: @siblings_share_a_pass
// CHECK-NEXT: %[[SQUARES:.*]] = graph.mul
// CHECK-NEXT: :2 = graph.reduce %arg0, %[[SQUARES]]
// CHECK-NOT: graph.reduce
// CHECK: return
func.func @siblings_share_a_pass(%x: !m, %zero: tensor<f32>) -> (tensor<32xf32>, tensor<32xf32>) {
  %0 = graph.reduce %x from %zero over [0] : !m -> tensor<32xf32> by add
  %1 = graph.neg %0 : tensor<32xf32>
  %2 = graph.mul %x, %x : !m
  %3 = graph.reduce %2 from %zero over [0] : !m -> tensor<32xf32> by add
  return %1, %3 : tensor<32xf32>, tensor<32xf32>
}

// -----

!m = tensor<64x32xf32>

// CHECK-LABEL: @a_reduction_that_needs_the_other_stays_apart
// CHECK-COUNT-2: by add
func.func @a_reduction_that_needs_the_other_stays_apart(%x: !m, %zero: tensor<f32>) -> tensor<32xf32> {
  %0 = graph.reduce %x from %zero over [0] : !m -> tensor<32xf32> by add
  %1 = graph.broadcast %0 dims [1] : tensor<32xf32> -> !m
  %2 = graph.sub %x, %1 : !m
  %3 = graph.reduce %2 from %zero over [0] : !m -> tensor<32xf32> by add
  return %3 : tensor<32xf32>
}

// -----

// The CPU sums f32 in f64, and integers are exact.
// CHECK-LABEL: @splits_a_long_scan_that_would_drift
// CHECK: graph.scan {{.*}} along 1 : tensor<10x1000xf64>
// CHECK: graph.scan {{.*}} along 0 : tensor<10x1xf64>
// CHECK: graph.add {{.*}} : tensor<10x1000xf64>
// CHECK: graph.scan {{.*}} along 0 : tensor<10000xf32>
// CHECK: graph.scan {{.*}} along 0 : tensor<10000xi32>
func.func @splits_a_long_scan_that_would_drift(
    %x: tensor<10000xf64>, %x0: tensor<f64>, %y: tensor<10000xf32>, %y0: tensor<f32>,
    %z: tensor<10000xi32>, %z0: tensor<i32>) -> (tensor<10000xf64>, tensor<10000xf32>, tensor<10000xi32>) {
  %0 = graph.scan %x from %x0 along 0 : tensor<10000xf64> -> tensor<10000xf64> by add
  %1 = graph.scan %y from %y0 along 0 : tensor<10000xf32> -> tensor<10000xf32> by add
  %2 = graph.scan %z from %z0 along 0 : tensor<10000xi32> -> tensor<10000xi32> by add
  return %0, %1, %2 : tensor<10000xf64>, tensor<10000xf32>, tensor<10000xi32>
}
