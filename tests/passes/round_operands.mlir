// RUN: modelc-opt --graph-round-operands='target=cuda precision=bf16' %s | FileCheck %s
// RUN: modelc-opt --graph-round-operands=target=cuda %s | FileCheck %s --check-prefix=PLAIN

// PLAIN-NOT: bf16

!m = tensor<4x4xf32>

// An operand is rounded once, a constant now, and the sums stay f32.
// CHECK-LABEL: @dense
// CHECK-DAG: %[[W:.*]] = graph.constant {{.*}} : tensor<4x4xbf16>
// CHECK-DAG: %[[X:.*]] = graph.convert %arg0
// CHECK: graph.dot %[[X]], %[[W]] {{.*}} -> tensor<4x4xf32>
// CHECK-NEXT: graph.dot %[[X]], %[[X]]
func.func @dense(%x: !m) -> (!m, !m) {
  %w = graph.constant dense<3.0> : !m
  %0 = graph.dot %x, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  %1 = graph.dot %x, %x batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @highest
// CHECK-NOT: bf16
func.func @highest(%x: !m) -> !m {
  %0 = graph.dot %x, %x batch [] x [] contract [1] x [0] highest : !m, !m -> !m
  return %0 : !m
}
