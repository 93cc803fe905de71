// RUN: modelc-opt --graph-select-one-hots --split-input-file %s | modelc-opt --split-input-file | FileCheck %s

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @one_update_for_each_row
// CHECK-NOT: graph.scatter
// CHECK: graph.add {{.*}} : tensor<4x{{(1x)?}}f32>
// CHECK: graph.iota along 1
// CHECK: graph.compare eq
// CHECK: %[[ONE_HOT:.*]] = graph.select
// CHECK-NEXT: graph.neg %[[ONE_HOT]]
func.func @one_update_for_each_row(%ids: tensor<4xi32>, %new: tensor<4xf32>) -> !logits {
  %zeros = graph.constant dense<0.0> : !logits
  %0 = graph.scatter %zeros at [d0, %ids] with %new : (!logits) (tensor<4xi32>) (tensor<4xf32>) -> !logits by add
  %1 = graph.neg %0 : !logits
  return %1 : !logits
}

// -----

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @a_sum_along_the_row_is_the_update
// CHECK-NOT: 5000x
// CHECK: return
func.func @a_sum_along_the_row_is_the_update(%ids: tensor<4xi32>, %new: tensor<4xf32>, %init: tensor<f32>) -> tensor<4xf32> {
  %zeros = graph.constant dense<0.0> : !logits
  %0 = graph.scatter %zeros at [d0, %ids] with %new : (!logits) (tensor<4xi32>) (tensor<4xf32>) -> !logits by add
  %1 = graph.neg %0 : !logits
  %2 = graph.reduce %1 from %init over [1] : !logits -> tensor<4xf32> by add
  return %2 : tensor<4xf32>
}

// -----

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @a_sum_across_the_rows_stays
// CHECK: graph.reduce {{.*}} : tensor<4x5000xf32>
func.func @a_sum_across_the_rows_stays(%ids: tensor<4xi32>, %new: tensor<4xf32>, %init: tensor<f32>) -> tensor<5000xf32> {
  %zeros = graph.constant dense<0.0> : !logits
  %0 = graph.scatter %zeros at [d0, %ids] with %new : (!logits) (tensor<4xi32>) (tensor<4xf32>) -> !logits by add
  %1 = graph.neg %0 : !logits
  %2 = graph.reduce %1 from %init over [0] : !logits -> tensor<5000xf32> by add
  return %2 : tensor<5000xf32>
}

// -----

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @a_sum_with_another_fill_stays
// CHECK-NOT: graph.scatter
// CHECK: graph.reduce {{.*}} : tensor<4x5000xf32>
func.func @a_sum_with_another_fill_stays(%ids: tensor<4xi32>, %new: tensor<4xf32>, %init: tensor<f32>) -> tensor<4xf32> {
  %ones = graph.constant dense<1.0> : !logits
  %0 = graph.scatter %ones at [d0, %ids] with %new : (!logits) (tensor<4xi32>) (tensor<4xf32>) -> !logits by add
  %1 = graph.neg %0 : !logits
  %2 = graph.reduce %1 from %init over [1] : !logits -> tensor<4xf32> by add
  return %2 : tensor<4xf32>
}

// -----

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @updates_that_may_meet
// CHECK: graph.scatter
func.func @updates_that_may_meet(%ids: tensor<4x2xi32>, %new: tensor<4x2xf32>) -> !logits {
  %zeros = graph.constant dense<0.0> : !logits
  %0 = graph.scatter %zeros at [d0, %ids] with %new : (!logits) (tensor<4x2xi32>) (tensor<4x2xf32>) -> !logits by add
  %1 = graph.neg %0 : !logits
  return %1 : !logits
}

// -----

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @rows_without_an_update
// CHECK: graph.scatter
func.func @rows_without_an_update(%ids: tensor<3xi32>, %new: tensor<3xf32>) -> !logits {
  %zeros = graph.constant dense<0.0> : !logits
  %0 = graph.scatter %zeros at [d0, %ids] with %new : (!logits) (tensor<3xi32>) (tensor<3xf32>) -> !logits by add
  %1 = graph.neg %0 : !logits
  return %1 : !logits
}

// -----

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @a_table_is_still_updated_in_place
// CHECK: graph.scatter
func.func @a_table_is_still_updated_in_place(%table: !logits, %ids: tensor<4xi32>, %new: tensor<4xf32>) -> !logits {
  %0 = graph.scatter %table at [d0, %ids] with %new : (!logits) (tensor<4xi32>) (tensor<4xf32>) -> !logits by add
  %1 = graph.neg %0 : !logits
  return %1 : !logits
}

// -----

!logits = tensor<4x5000xf32>

// CHECK-LABEL: @what_is_only_stored_is_filled_faster
// CHECK: graph.scatter
func.func @what_is_only_stored_is_filled_faster(%ids: tensor<4xi32>, %new: tensor<4xf32>) -> !logits {
  %zeros = graph.constant dense<0.0> : !logits
  %0 = graph.scatter %zeros at [d0, %ids] with %new : (!logits) (tensor<4xi32>) (tensor<4xf32>) -> !logits by add
  return %0 : !logits
}
