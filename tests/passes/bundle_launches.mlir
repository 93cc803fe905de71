// RUN: modelc-opt --split-input-file --graph-fuse=target=cuda --graph-bundle-launches=target=cuda %s | modelc-opt --split-input-file | FileCheck %s

!m = tensor<256x256xbf16>

// CHECK-LABEL: @siblings
// CHECK-NEXT: graph.fusion bundle(%arg0, %arg1, %arg2)
// CHECK-COUNT-2: graph.fusion contraction
func.func @siblings(%x: !m, %a: !m, %b: !m) -> (!m, !m) {
  %q = graph.dot %x, %a batch [] x [] contract [1] x [0] : !m, !m -> !m
  %k = graph.dot %x, %b batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %q, %k : !m, !m
}

// -----

!m = tensor<256x256xbf16>

// The second waits for the first.
// CHECK-LABEL: @chain
// CHECK-NOT: bundle
func.func @chain(%x: !m, %a: !m) -> !m {
  %0 = graph.dot %x, %a batch [] x [] contract [1] x [0] : !m, !m -> !m
  %1 = graph.dot %x, %0 batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %1 : !m
}

// -----

!m = tensor<256x256xf32>
!v = tensor<256xf32>

// The first update is put off until the second is ready.
// CHECK-LABEL: @updates
// CHECK-NEXT: graph.fusion contraction
// CHECK: graph.fusion bundle
// CHECK: graph.sub
// CHECK: graph.reduce
func.func @updates(%a: !v, %b: !v, %x: !m) -> (!v, !v) {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %0 = graph.sub %a, %b : !v
  %1 = graph.dot %x, %x batch [] x [] contract [1] x [0] : !m, !m -> !m
  %2 = graph.reduce %1 from %zero over [1] : !m -> !v by add
  return %0, %2 : !v, !v
}

// -----

!v = tensor<67108864xf32>

// Kernels that take far longer than a launch gain nothing.
// CHECK-LABEL: @large
// CHECK-NOT: bundle
func.func @large(%a: !v, %b: !v) -> (!v, !v) {
  %0 = graph.neg %a : !v
  %1 = graph.abs %b : !v
  return %0, %1 : !v, !v
}

// -----

!v = tensor<256xf32>

// The first reads the old weights while the second would overwrite them.
// CHECK-LABEL: @donated
// CHECK-NOT: bundle
func.func @donated(%w: !v {graph.donated_to = 1}) -> (!v, !v) {
  %0 = graph.abs %w : !v
  %1 = graph.neg %w : !v
  return %0, %1 : !v, !v
}
