// RUN: modelc-opt --graph-rematerialize=arch=x86-64-v3 --split-input-file %s | modelc-opt --split-input-file | FileCheck %s
// RUN: modelc-opt --graph-rematerialize='target=tpu arch=v2' --split-input-file %s | FileCheck %s --check-prefix=FULL

!m = tensor<16384x16384xf32>
!s = tensor<f32>

// CHECK-LABEL: @a_chain_is_cloned_with_its_views
// CHECK: graph.fusion loop(%arg0) {graph.recomputed}
// CHECK: graph.fusion contraction
// CHECK: %[[FIRST:.*]] = graph.fusion loop(%arg0) {graph.recomputed}
// CHECK: %[[SECOND:.*]] = graph.fusion loop(%[[FIRST]]) {graph.recomputed}
// CHECK: %[[VIEW:.*]] = graph.reshape %[[SECOND]]
// CHECK-NEXT: graph.fusion reduction(%[[VIEW]])
func.func @a_chain_is_cloned_with_its_views(%x: !m, %w: !m) -> (!s, !s, !s) {
  %first = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.abs %in0 : !m
    graph.yield %out : !m
  }
  %kept = graph.fusion loop(%first) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.neg %in0 : !m
    graph.yield %out : !m
  }
  %view = graph.reshape %kept : !m -> tensor<268435456xf32>
  %early = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %other = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %peak = graph.fusion contraction(%other, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%peak) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%view) : (tensor<268435456xf32>) -> !s {
  ^bb0(%in0: tensor<268435456xf32>):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0] : tensor<268435456xf32> -> !s by add
    graph.yield %out : !s
  }
  return %early, %middle, %late : !s, !s, !s
}

// -----

!m = tensor<3000x3000xf32>
!s = tensor<f32>

// CHECK-LABEL: @a_small_arena_is_not_worth_it
// CHECK-NOT: graph.recomputed
func.func @a_small_arena_is_not_worth_it(%x: !m, %w: !m) -> (!s, !s, !s) {
  %kept = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.exp %in0 : !m
    graph.yield %out : !m
  }
  %early = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %peak = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%peak) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  return %early, %middle, %late : !s, !s, !s
}

// -----

!m = tensor<8192x8192xf32>
!s = tensor<f32>

// CHECK-LABEL: @it_would_add_too_much_time
// CHECK-NOT: graph.recomputed
func.func @it_would_add_too_much_time(%x: !m, %w: !m) -> (!s, !s, !s) {
  %kept = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.exp %in0 : !m
    graph.yield %out : !m
  }
  %early = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %peak = graph.fusion loop(%w) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.log %in0 : !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%peak) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  return %early, %middle, %late : !s, !s, !s
}

// -----

!m = tensor<8192x8192xf32>
!s = tensor<f32>

// CHECK-LABEL: @the_peak_is_elsewhere
// CHECK-NOT: graph.recomputed
func.func @the_peak_is_elsewhere(%x: !m, %w: !m) -> (!s, !s, !s) {
  %kept = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.exp %in0 : !m
    graph.yield %out : !m
  }
  %early = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %other = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%other) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %a = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %b = graph.fusion contraction(%a, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %last = graph.fusion reduction(%b) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  return %last, %middle, %late : !s, !s, !s
}

// -----

!m = tensor<8192x8192xf32>
!s = tensor<f32>

// CHECK-LABEL: @its_input_is_overwritten_by_then
// CHECK-NOT: graph.recomputed
func.func @its_input_is_overwritten_by_then(%x: !m {graph.donated_to = 0}, %w: !m) -> (!m, !s, !s, !s) {
  %kept = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.exp %in0 : !m
    graph.yield %out : !m
  }
  %early = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %next = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.neg %in0 : !m
    graph.yield %out : !m
  }
  %peak = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%peak) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  return %next, %early, %middle, %late : !m, !s, !s, !s
}

// -----

!m = tensor<8192x8192xf32>
!s = tensor<f32>

// CHECK-LABEL: @its_input_is_overwritten_later
// CHECK-COUNT-2: graph.fusion loop(%arg0) {graph.recomputed}
func.func @its_input_is_overwritten_later(%x: !m {graph.donated_to = 0}, %w: !m) -> (!m, !s, !s, !s) {
  %kept = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.exp %in0 : !m
    graph.yield %out : !m
  }
  %early = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %peak = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%peak) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %next = graph.fusion loop(%x) : (!m) -> !m {
  ^bb0(%in0: !m):
    %out = graph.neg %in0 : !m
    graph.yield %out : !m
  }
  return %next, %early, %middle, %late : !m, !s, !s, !s
}

// -----

!m = tensor<34000x34000xf32>
!s = tensor<f32>

// Unless the four matrices would not fit the 16 GB of the chip.
// CHECK-LABEL: @a_product_is_too_dear
// CHECK-NOT: graph.recomputed
// FULL-LABEL: @a_product_is_too_dear
// FULL-COUNT-2: graph.fusion contraction(%arg0, %arg0) {graph.recomputed}
func.func @a_product_is_too_dear(%x: !m, %w: !m) -> (!s, !s, !s) {
  %kept = graph.fusion contraction(%x, %x) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %early = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %peak = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%peak) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%kept) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  return %early, %middle, %late : !s, !s, !s
}

// -----

!m = tensor<8192x8192xf32>
!s = tensor<f32>

// CHECK-LABEL: @in_the_body_of_a_loop
// CHECK: graph.while
// CHECK-COUNT-2: graph.fusion loop(%arg0) {graph.recomputed}
func.func @in_the_body_of_a_loop(%x: !m, %w: !m, %start: !s, %go: tensor<i1>) -> (!s, !s, !s) {
  %results:3 = graph.while(%start, %start, %start) : (!s, !s, !s) -> (!s, !s, !s) {
  ^bb0(%a: !s, %b: !s, %c: !s):
    graph.yield %go : tensor<i1>
  } do {
  ^bb0(%a: !s, %b: !s, %c: !s):
    %kept = graph.fusion loop(%x) : (!m) -> !m {
    ^bb0(%in0: !m):
      %out = graph.exp %in0 : !m
      graph.yield %out : !m
    }
    %early = graph.fusion reduction(%kept) : (!m) -> !s {
    ^bb0(%in0: !m):
      %zero = graph.constant dense<0.0> : !s
      %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
      graph.yield %out : !s
    }
    %peak = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
    ^bb0(%in0: !m, %in1: !m):
      %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
      graph.yield %out : !m
    }
    %middle = graph.fusion reduction(%peak) : (!m) -> !s {
    ^bb0(%in0: !m):
      %zero = graph.constant dense<0.0> : !s
      %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
      graph.yield %out : !s
    }
    %late = graph.fusion reduction(%kept) : (!m) -> !s {
    ^bb0(%in0: !m):
      %zero = graph.constant dense<0.0> : !s
      %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
      graph.yield %out : !s
    }
    graph.yield %early, %middle, %late : !s, !s, !s
  }
  return %results#0, %results#1, %results#2 : !s, !s, !s
}

// -----

!m = tensor<16384x16384xf32>
!s = tensor<f32>
!images = tensor<64x3x112x112xf32>
!filters = tensor<64x3x7x7xf32>
!maps = tensor<64x64x112x112xf32>

// The convolution has few products, but it would leave a TPU's matrix units nearly empty.
// CHECK-LABEL: @padding_counts_as_work
// CHECK: graph.fusion contraction(%arg0, %arg1) {graph.recomputed}
// FULL-LABEL: @padding_counts_as_work
// FULL-NOT: graph.recomputed
func.func @padding_counts_as_work(%x: !images, %f: !filters, %w: !m) -> (!s, !s, !s) {
  %kept = graph.fusion contraction(%x, %f) : (!images, !filters) -> !maps {
  ^bb0(%in0: !images, %in1: !filters):
    %out = graph.conv %in0, %in1 strides [1, 1] dilations [1, 1] low [3, 3] high [3, 3]
        : !images, !filters -> !maps
    graph.yield %out : !maps
  }
  %early = graph.fusion reduction(%kept) : (!maps) -> !s {
  ^bb0(%in0: !maps):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1, 2, 3] : !maps -> !s by add
    graph.yield %out : !s
  }
  %other = graph.fusion contraction(%w, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %peak = graph.fusion contraction(%other, %w) : (!m, !m) -> !m {
  ^bb0(%in0: !m, %in1: !m):
    %out = graph.dot %in0, %in1 batch [] x [] contract [1] x [0] : !m, !m -> !m
    graph.yield %out : !m
  }
  %middle = graph.fusion reduction(%peak) : (!m) -> !s {
  ^bb0(%in0: !m):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1] : !m -> !s by add
    graph.yield %out : !s
  }
  %late = graph.fusion reduction(%kept) : (!maps) -> !s {
  ^bb0(%in0: !maps):
    %zero = graph.constant dense<0.0> : !s
    %out = graph.reduce %in0 from %zero over [0, 1, 2, 3] : !maps -> !s by add
    graph.yield %out : !s
  }
  return %early, %middle, %late : !s, !s, !s
}
