// RUN: modelc-opt --graph-spread-gathers=target=cuda --split-input-file %s | modelc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @many_lookups_have_two_stages
// CHECK: graph.reduce {{.*}} over [1] : tensor<313x32xf32>
// CHECK-NEXT: graph.reduce {{.*}} over [0] : tensor<313xf32>
func.func @many_lookups_have_two_stages(%table: tensor<100000000xf32>, %ids: tensor<10000xi32>, %zero: tensor<f32>) -> tensor<f32> {
  %0 = graph.gather %table[%ids] : tensor<100000000xf32>, tensor<10000xi32> -> tensor<10000xf32>
  %1 = graph.neg %0 : tensor<10000xf32>
  %2 = graph.reduce %1 from %zero over [0] : tensor<10000xf32> -> tensor<f32> by add
  return %2 : tensor<f32>
}

// -----

// CHECK-LABEL: @few_lookups_have_one
// CHECK: graph.neg
// CHECK-NEXT: graph.reduce {{.*}} -> tensor<f32>
func.func @few_lookups_have_one(%table: tensor<100000000xf32>, %ids: tensor<1000xi32>, %zero: tensor<f32>) -> tensor<f32> {
  %0 = graph.gather %table[%ids] : tensor<100000000xf32>, tensor<1000xi32> -> tensor<1000xf32>
  %1 = graph.neg %0 : tensor<1000xf32>
  %2 = graph.reduce %1 from %zero over [0] : tensor<1000xf32> -> tensor<f32> by add
  return %2 : tensor<f32>
}

// -----

// CHECK-LABEL: @a_small_table_is_in_the_cache
// CHECK: graph.neg
// CHECK-NEXT: graph.reduce {{.*}} -> tensor<f32>
func.func @a_small_table_is_in_the_cache(%table: tensor<1000xf32>, %ids: tensor<10000xi32>, %zero: tensor<f32>) -> tensor<f32> {
  %0 = graph.gather %table[%ids] : tensor<1000xf32>, tensor<10000xi32> -> tensor<10000xf32>
  %1 = graph.neg %0 : tensor<10000xf32>
  %2 = graph.reduce %1 from %zero over [0] : tensor<10000xf32> -> tensor<f32> by add
  return %2 : tensor<f32>
}
