// RUN: modelc-opt --split-input-file --graph-fuse-attention=target=cuda %s | modelc-opt --split-input-file | FileCheck %s
// RUN: modelc-opt --split-input-file --graph-fuse-attention=target=tpu %s | FileCheck %s --check-prefix=TPU

// TPU-NOT: graph.attention

!m = tensor<8x8xf32>
!v = tensor<8xf32>

// CHECK-LABEL: @biased
// CHECK-NEXT: graph.attention %arg0, %arg1, %arg2 with(%arg3)
// CHECK: graph.add
// CHECK-NOT: graph.dot
func.func @biased(%q: !m, %k: !m, %v: !m, %bias: !m) -> !m {
  %low = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %products = graph.dot %q, %k batch [] x [] contract [1] x [1] : !m, !m -> !m
  %scores = graph.add %products, %bias : !m
  %0 = graph.reduce %scores from %low over [1] : !m -> !v by max
  %1 = graph.broadcast %0 dims [0] : !v -> !m
  %2 = graph.sub %scores, %1 : !m
  %3 = graph.exp %2 : !m
  %4 = graph.reduce %3 from %zero over [1] : !m -> !v by add
  %5 = graph.broadcast %4 dims [0] : !v -> !m
  %shares = graph.div %3, %5 : !m
  %y = graph.dot %shares, %v batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %y : !m
}

// -----

!m = tensor<8x8xf32>
!v = tensor<8xf32>

// The softmax runs over the queries, not over what the second product sums.
// CHECK-LABEL: @across
// CHECK-NOT: graph.attention
func.func @across(%q: !m, %k: !m, %v: !m) -> !m {
  %low = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %scores = graph.dot %q, %k batch [] x [] contract [1] x [1] : !m, !m -> !m
  %0 = graph.reduce %scores from %low over [0] : !m -> !v by max
  %1 = graph.broadcast %0 dims [1] : !v -> !m
  %2 = graph.sub %scores, %1 : !m
  %3 = graph.exp %2 : !m
  %4 = graph.reduce %3 from %zero over [0] : !m -> !v by add
  %5 = graph.broadcast %4 dims [1] : !v -> !m
  %shares = graph.div %3, %5 : !m
  %y = graph.dot %shares, %v batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %y : !m
}

// -----

!m = tensor<8x8xf32>
!v = tensor<8xf32>

// The shares are a result too, so they have to be stored.
// CHECK-LABEL: @shown
// CHECK-NOT: graph.attention
func.func @shown(%q: !m, %k: !m, %v: !m) -> (!m, !m) {
  %low = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %scores = graph.dot %q, %k batch [] x [] contract [1] x [1] : !m, !m -> !m
  %0 = graph.reduce %scores from %low over [1] : !m -> !v by max
  %1 = graph.broadcast %0 dims [0] : !v -> !m
  %2 = graph.sub %scores, %1 : !m
  %3 = graph.exp %2 : !m
  %4 = graph.reduce %3 from %zero over [1] : !m -> !v by add
  %5 = graph.broadcast %4 dims [0] : !v -> !m
  %shares = graph.div %3, %5 : !m
  %y = graph.dot %shares, %v batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %y, %shares : !m, !m
}
