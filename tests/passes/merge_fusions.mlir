// RUN: modelc-opt --split-input-file --graph-arrange-reductions=target=cuda --graph-assign-layouts=target=cuda --graph-fuse=target=cuda --graph-merge-fusions=target=cuda %s | modelc-opt --split-input-file | FileCheck %s

!x = tensor<65536x64xf32>
!w = tensor<64x64xf32>

// CHECK-LABEL: @summary
// CHECK: graph.fusion contraction
// CHECK: graph.dot
// CHECK: graph.reduce
// CHECK-NOT: graph.fusion
func.func @summary(%x: !x, %w: !w) -> (!x, tensor<64xf32>) {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %y = graph.dot %x, %w batch [] x [] contract [1] x [0] : !x, !w -> !x
  %sums = graph.reduce %y from %zero over [0] : !x -> tensor<64xf32> by add
  return %y, %sums : !x, tensor<64xf32>
}

// -----

!x = tensor<65536x64xf32>
!w = tensor<64x64xf32>
!v = tensor<64xf32>

// The second sum needs the first, so it cannot join. It is then split, as any long sum is.
// CHECK-LABEL: @variance
// CHECK: graph.fusion contraction
// CHECK: graph.reduce
// CHECK: graph.fusion reduction
// CHECK: graph.mul
// CHECK: graph.reduce {{.*}} -> tensor<128x64xf32>
// CHECK: graph.fusion reduction
func.func @variance(%x: !x, %w: !w) -> !v {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %y = graph.dot %x, %w batch [] x [] contract [1] x [0] : !x, !w -> !x
  %sums = graph.reduce %y from %zero over [0] : !x -> !v by add
  %0 = graph.broadcast %sums dims [1] : !v -> !x
  %1 = graph.sub %y, %0 : !x
  %2 = graph.mul %1, %1 : !x
  %squares = graph.reduce %2 from %zero over [0] : !x -> !v by add
  return %squares : !v
}

// -----

!x = tensor<65536x64xbf16>
!w = tensor<64x64xbf16>

// CHECK-LABEL: @prologue
// CHECK-NEXT: graph.fusion contraction
// CHECK: graph.mul
// CHECK: graph.dot
// CHECK-NOT: graph.fusion
func.func @prologue(%x: !x, %w: !w) -> !x {
  %0 = graph.mul %x, %x : !x
  %y = graph.dot %0, %w batch [] x [] contract [1] x [0] : !x, !w -> !x
  return %y : !x
}

// -----

!m = tensor<4096x4096xbf16>

// Each of 32 tiles would compute the operand again.
// CHECK-LABEL: @stored
// CHECK-NEXT: graph.fusion loop
// CHECK: graph.fusion contraction
func.func @stored(%x: !m, %w: !m) -> !m {
  %0 = graph.mul %x, %x : !m
  %y = graph.dot %0, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  return %y : !m
}

// -----

!m = tensor<256x256xbf16>

// CHECK-LABEL: @paired
// CHECK-NEXT: graph.fusion contraction
// CHECK-COUNT-2: graph.dot
// CHECK-NOT: graph.fusion
func.func @paired(%x: !m, %a: !m, %b: !m) -> !m {
  %gate = graph.dot %x, %a batch [] x [] contract [1] x [0] : !m, !m -> !m
  %up = graph.dot %x, %b batch [] x [] contract [1] x [0] : !m, !m -> !m
  %y = graph.mul %gate, %up : !m
  return %y : !m
}

// -----

!m = tensor<256x256xbf16>

// The two products share no operand.
// CHECK-LABEL: @unpaired
// CHECK-COUNT-2: graph.fusion contraction
func.func @unpaired(%x: !m, %z: !m, %a: !m, %b: !m) -> !m {
  %first = graph.dot %x, %a batch [] x [] contract [1] x [0] : !m, !m -> !m
  %second = graph.dot %z, %b batch [] x [] contract [1] x [0] : !m, !m -> !m
  %y = graph.mul %first, %second : !m
  return %y : !m
}

// -----

!m = tensor<256x256xf32>

// The reader needs elements of other tiles.
// CHECK-LABEL: @elsewhere
// CHECK: graph.fusion contraction
// CHECK: graph.fusion loop
func.func @elsewhere(%x: !m, %w: !m) -> (!m, !m) {
  %y = graph.dot %x, %w batch [] x [] contract [1] x [0] : !m, !m -> !m
  %0 = graph.slice %y from [255, 0] by [-1, 1] : !m -> !m
  %1 = graph.add %y, %0 : !m
  return %y, %1 : !m, !m
}
