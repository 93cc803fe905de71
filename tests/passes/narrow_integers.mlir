// RUN: modelc-opt --split-input-file --graph-narrow-integers=arch=x86-64-v3 %s | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: modelc-opt --split-input-file --graph-narrow-integers=arch=x86-64-v3+vnni %s | FileCheck %s --check-prefixes=CHECK,VNNI

// Signed rows need no correction as i16. As u8, they are 128 too large.
// CHECK-LABEL: @signed
// AVX2: %[[DOT:.*]] = graph.dot {{.*}} : tensor<5x6xi16>, tensor<6x7xi8> -> tensor<5x7xi32>
// AVX2-NEXT: return %[[DOT]]
// VNNI: graph.reduce
// VNNI: graph.dot {{.*}} : tensor<5x8xui8>, tensor<8x7xi8> -> tensor<5x7xi32>
// VNNI-NEXT: graph.sub
func.func @signed(%x: tensor<5x6xi8>, %w: tensor<6x7xi8>) -> tensor<5x7xi32> {
  %0 = graph.convert %x : tensor<5x6xi8> -> tensor<5x6xi32>
  %1 = graph.convert %w : tensor<6x7xi8> -> tensor<6x7xi32>
  %2 = graph.dot %0, %1 batch [] x [] contract [1] x [0] : tensor<5x6xi32>, tensor<6x7xi32> -> tensor<5x7xi32>
  return %2 : tensor<5x7xi32>
}

// -----

!m = tensor<2x2xi32>

// Each column of the first constant spans at most 256 values. One of the second does not.
// CHECK-LABEL: @constants
// CHECK: graph.dot {{.*}}xi8> -> tensor<2x2xi32>
// CHECK: graph.dot {{.*}} : tensor<2x2xi32>, tensor<2x2xi32> ->
func.func @constants(%x: tensor<2x2xui8>) -> (!m, !m) {
  %0 = graph.convert %x : tensor<2x2xui8> -> !m
  %near = graph.constant dense<[[-255, 0], [0, 255]]> : !m
  %far = graph.constant dense<[[-1, 0], [255, 0]]> : !m
  %1 = graph.dot %0, %near batch [] x [] contract [1] x [0] : !m, !m -> !m
  %2 = graph.dot %0, %far batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %1, %2 : !m, !m
}

// -----

!m = tensor<4x4xi32>

// CHECK-LABEL: @zero_point_along_the_depth
// CHECK: graph.dot {{.*}} : tensor<4x4xi32>, tensor<4x4xi32> ->
func.func @zero_point_along_the_depth(%x: tensor<4x4xi8>, %zero: tensor<4xi32>) -> !m {
  %0 = graph.convert %x : tensor<4x4xi8> -> !m
  %1 = graph.broadcast %zero dims [1] : tensor<4xi32> -> !m
  %2 = graph.sub %0, %1 : !m
  %3 = graph.dot %2, %0 batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %3 : !m
}
