// RUN: modelc-opt --graph-compensate-scatters --split-input-file %s | modelc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @many_updates_carry_their_rounding_error
// CHECK: %[[SUMS:.*]]:2 = graph.scatter
// CHECK: return %[[SUMS]]#0
func.func @many_updates_carry_their_rounding_error(%bins: tensor<10xf32>, %ids: tensor<5000xi32>, %new: tensor<5000xf32>) -> tensor<10xf32> {
  %0 = graph.scatter %bins at [%ids] with %new : (tensor<10xf32>) (tensor<5000xi32>) (tensor<5000xf32>) -> tensor<10xf32> by add
  return %0 : tensor<10xf32>
}

// -----

// CHECK-LABEL: @bf16_is_summed_in_f32
// CHECK: graph.scatter {{.*}} -> tensor<10xf32> by add
// CHECK-NEXT: graph.convert
func.func @bf16_is_summed_in_f32(%bins: tensor<10xbf16>, %ids: tensor<50xi32>, %new: tensor<50xbf16>) -> tensor<10xbf16> {
  %0 = graph.scatter %bins at [%ids] with %new : (tensor<10xbf16>) (tensor<50xi32>) (tensor<50xbf16>) -> tensor<10xbf16> by add
  return %0 : tensor<10xbf16>
}

// -----

!table = tensor<1000000xf32>

// CHECK-LABEL: @a_large_table_is_still_updated_in_place
// CHECK-NEXT: graph.scatter %arg0 {{.*}} by add
// CHECK-NEXT: return
func.func @a_large_table_is_still_updated_in_place(%table: !table, %ids: tensor<5000xi32>, %new: tensor<5000xf32>) -> !table {
  %0 = graph.scatter %table at [%ids] with %new : (!table) (tensor<5000xi32>) (tensor<5000xf32>) -> !table by add
  return %0 : !table
}
