// RUN: modelc-opt --graph-fuse --plan-assign-buffers --split-input-file %s \
// RUN:   | modelc-opt --split-input-file | FileCheck %s
// RUN: modelc-opt --graph-to-plan --split-input-file %s | modelc-opt --split-input-file
// RUN: not modelc-opt --plan-assign-buffers --split-input-file %s 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: is in no fusion: run graph-fuse first

!m = tensor<16x16xf32>

// One kernel serves all four products. None may overwrite its operand, but the third reuses the
// place of the first.
// CHECK: plan.kernel @dot_0 contraction
// CHECK-NOT: plan.kernel
// CHECK: plan.program arena 2048
// CHECK: %[[OUT:.*]] = plan.output "y"
// CHECK: plan.slice at 0
// CHECK: plan.slice at 1024
// CHECK: plan.slice at 0
// CHECK: into(%[[OUT]])
// CHECK-NOT: plan.copy
func.func @reuses_the_arena(%x: !m, %w: !m) -> (!m {graph.name = "y"}) {
  %0 = graph.dot %x, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  %1 = graph.dot %0, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  %2 = graph.dot %1, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  %3 = graph.dot %2, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %3 : !m
}

// -----

!m = tensor<16x16xf32>

// A residual is overwritten in place, here in the caller's buffer.
// CHECK: plan.program arena 0
// CHECK: %[[OUT:.*]] = plan.output
// CHECK: into(%[[OUT]])
// CHECK: plan.launch @{{.*}}(%[[OUT]], {{.*}}) into(%[[OUT]])
func.func @works_in_place(%x: !m, %w: !m) -> !m {
  %0 = graph.dot %w, %x batch [] x [] contract [1] x [0] : !m, !m -> !m
  %1 = graph.neg %0 : !m
  %2 = graph.dot %x, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  %3 = graph.add %1, %2 : !m
  return %3 : !m
}

// -----

!m = tensor<16x16xf32>

// A reversal would read what it has overwritten.
// CHECK: plan.program arena 1024
func.func @does_not_work_in_place(%x: !m) -> !m {
  %0 = graph.dot %x, %x batch [] x [] contract [1] x [0] : !m, !m -> !m
  %1 = graph.slice %0 from [15, 0] by [-1, 1] : !m -> !m
  return %1 : !m
}

// -----

// CHECK: plan.program arena 0
// CHECK-COUNT-2: plan.copy
func.func @copies_what_has_a_place_already(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = graph.neg %x : tensor<4xf32>
  return %x, %0, %0 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// -----

// CHECK: plan.output "output_0" {graph.shape_from = 1 : i64} : tensor<4xf32>
// CHECK: plan.output "output_1" : tensor<1xi64>
func.func @keeps_bounds(%x: tensor<4xf32>, %n: tensor<1xi64>) -> (tensor<4xf32> {graph.shape_from = 1 : i64}, tensor<1xi64>) {
  return %x, %n : tensor<4xf32>, tensor<1xi64>
}
