// RUN: modelc-opt --graph-arrange-reductions=target=cuda --split-input-file %s | FileCheck %s

// CHECK-LABEL: @a_deep_product_with_few_results_is_a_reduction
// CHECK-NOT: graph.dot
// CHECK: graph.reduce
func.func @a_deep_product_with_few_results_is_a_reduction(%x: tensor<100000x4xf32>) -> tensor<4x4xf32> {
  %0 = graph.dot %x, %x batch [] x [] contract [0] x [0] : tensor<100000x4xf32>, tensor<100000x4xf32> -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @one_with_more_keeps_its_tile
// CHECK-NEXT: graph.dot
func.func @one_with_more_keeps_its_tile(%x: tensor<100000x16xf32>) -> tensor<16x16xf32> {
  %0 = graph.dot %x, %x batch [] x [] contract [0] x [0] : tensor<100000x16xf32>, tensor<100000x16xf32> -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}
