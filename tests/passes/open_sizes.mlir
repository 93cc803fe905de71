// The CPU's passes in their order, as far as the kernels, on programs with open sizes.
// RUN: modelc-opt --split-input-file %s --graph-simplify --graph-count-loops --graph-hoist-requires \
// RUN:   --graph-hoist-invariants --graph-fuse-attention=arch=x86-64-v3 --graph-shrink-to-slices \
// RUN:   --graph-arrange-reductions --graph-split-scatters --graph-compensate-scatters \
// RUN:   --graph-narrow-integers=arch=x86-64-v3 --graph-fuse=arch=x86-64-v3 --graph-schedule \
// RUN:   --graph-merge-loops=arch=x86-64-v3 | FileCheck %s
// RUN: modelc-opt --split-input-file %s --graph-to-plan | FileCheck %s --check-prefix=PLAN
// RUN: modelc-opt --split-input-file %s --graph-to-plan=target=cuda | FileCheck %s --check-prefix=PLAN

// PLAN-COUNT-18: plan.program

!rows = tensor<$(batch)x$(n)xf32>
!each = tensor<$(batch)xf32>

// CHECK-LABEL: @softmax_is_one_kernel
// CHECK-NEXT: graph.fusion reduction(%arg0)
// CHECK-NOT: graph.fusion
func.func @softmax_is_one_kernel(%x: !rows) -> !rows {
  %low = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %0 = graph.reduce %x from %low over [1] : !rows -> !each by max
  %1 = graph.broadcast %0 dims [0] : !each -> !rows
  %2 = graph.sub %x, %1 : !rows
  %3 = graph.exp %2 : !rows
  %4 = graph.reduce %3 from %zero over [1] : !rows -> !each by add
  %5 = graph.broadcast %4 dims [0] : !each -> !rows
  %6 = graph.div %3, %5 : !rows
  return %6 : !rows
}

// -----

!v = tensor<$(n)xf32>

// Threads share the first stage and the subtraction, however long the vector is.
// CHECK-LABEL: @a_total_has_two_stages
// CHECK: graph.fusion reduction
// CHECK: graph.reduce {{.*}}x$(min({{.*}}))xf32> -> tensor<$(div({{.*}}))xf32>
// CHECK: graph.fusion reduction{{.*}} refusal "it has too few results
// CHECK: graph.fusion loop
func.func @a_total_has_two_stages(%x: !v) -> !v {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %0 = graph.reduce %x from %zero over [0] : !v -> tensor<f32> by add
  %1 = graph.broadcast %0 dims [] : tensor<f32> -> !v
  %2 = graph.sub %x, %1 : !v
  return %2 : !v
}

// -----

!v = tensor<4096xf32>
!rows = tensor<$(batch)x4096xf32>

// CHECK-LABEL: @an_open_broadcast_repeats_its_operand
// CHECK: graph.fusion loop(%arg1) refusal "computing it 64.0 times costs more than storing it"
// CHECK: graph.fusion loop
func.func @an_open_broadcast_repeats_its_operand(%x: !rows, %w: !v) -> !rows {
  %0 = graph.exp %w : !v
  %1 = graph.broadcast %0 dims [1] : !v -> !rows
  %2 = graph.mul %x, %1 : !rows
  return %2 : !rows
}

// -----

!q = tensor<$(batch)x4x$(n)x16xf32>
!s = tensor<$(batch)x4x$(n)x$(n)xf32>
!r = tensor<$(batch)x4x$(n)xf32>
!mask = tensor<$(batch)x$(n)xf32>

// CHECK-LABEL: @attention_with_a_mask
// CHECK: graph.require {{.*}}2^31 keys
// CHECK: graph.fusion attention
// CHECK: graph.attention {{.*}} sees
// CHECK-NOT: graph.dot
func.func @attention_with_a_mask(%q: !q, %k: !q, %v: !q, %mask: !mask) -> !q {
  %low = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %products = graph.dot %q, %k batch [0, 1] x [0, 1] contract [3] x [3] : !q, !q -> !s
  %bias = graph.broadcast %mask dims [0, 3] : !mask -> !s
  %scores = graph.add %products, %bias : !s
  %0 = graph.reduce %scores from %low over [3] : !s -> !r by max
  %1 = graph.broadcast %0 dims [0, 1, 2] : !r -> !s
  %2 = graph.sub %scores, %1 : !s
  %3 = graph.exp %2 : !s
  %4 = graph.reduce %3 from %zero over [3] : !s -> !r by add
  %5 = graph.broadcast %4 dims [0, 1, 2] : !r -> !s
  %shares = graph.div %3, %5 : !s
  %y = graph.dot %shares, %v batch [0, 1] x [0, 1] contract [3] x [2] : !s, !q -> !q
  return %y : !q
}

// -----

!q = tensor<$(batch)x4x$(n)x16xf32>
!k = tensor<$(batch)x4x$(past)x16xf32>
!flat_q = tensor<$(4*batch)x$(n)x16xf32>
!flat_k = tensor<$(4*batch)x$(past)x16xf32>
!s = tensor<$(4*batch)x$(n)x$(past)xf32>
!heads = tensor<$(batch)x4x$(n)x$(past)xf32>
!r = tensor<$(4*batch)x$(n)xf32>
!mask = tensor<$(batch)x$(n)x$(past)xf32>

// Whisper's exporter joins the batch to the heads, and parts them again for the mask.
// CHECK-LABEL: @attention_with_joined_heads
// CHECK: graph.attention
// CHECK-NOT: graph.dot
func.func @attention_with_joined_heads(%q: !q, %k: !k, %v: !k, %mask: !mask) -> !flat_q {
  %low = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %fq = graph.reshape %q : !q -> !flat_q
  %fk = graph.reshape %k : !k -> !flat_k
  %fv = graph.reshape %v : !k -> !flat_k
  %products = graph.dot %fq, %fk batch [0] x [0] contract [2] x [2] : !flat_q, !flat_k -> !s
  %parted = graph.reshape %products : !s -> !heads
  %bias = graph.broadcast %mask dims [0, 2, 3] : !mask -> !heads
  %masked = graph.add %parted, %bias : !heads
  %scores = graph.reshape %masked : !heads -> !s
  %0 = graph.reduce %scores from %low over [2] : !s -> !r by max
  %1 = graph.broadcast %0 dims [0, 1] : !r -> !s
  %2 = graph.sub %scores, %1 : !s
  %3 = graph.exp %2 : !s
  %4 = graph.reduce %3 from %zero over [2] : !s -> !r by add
  %5 = graph.broadcast %4 dims [0, 1] : !r -> !s
  %shares = graph.div %3, %5 : !s
  %y = graph.dot %shares, %fv batch [0] x [0] contract [2] x [1] : !s, !flat_k -> !flat_q
  return %y : !flat_q
}

// -----

!x = tensor<$(batch)x$(n)x256xf32>
!last = tensor<$(batch)x1x256xf32>

// CHECK-LABEL: @only_the_last_token_is_computed
// CHECK: graph.slice {{.*}} from [0, $(n - 1), 0]
// CHECK: graph.dot {{.*}} -> tensor<$(batch)x1x256xf32>
func.func @only_the_last_token_is_computed(%x: !x, %w: tensor<256x256xf32>) -> !last {
  graph.require $(n - 1), "there is no token"
  %0 = graph.dot %x, %w batch [] x [] contract [2] x [0] : !x, tensor<256x256xf32> -> !x
  %1 = graph.tanh %0 : !x
  %2 = graph.slice %1 from [0, $(n - 1), 0] by [1, 1, 1] : !x -> !last
  return %2 : !last
}

// -----

// The count is known only after the exponential, which therefore stays whole.
// CHECK-LABEL: @a_window_does_not_pass_its_definition
// CHECK: graph.define_size
// CHECK: graph.exp {{.*}} : tensor<100000xf32>
func.func @a_window_does_not_pass_its_definition(%x: tensor<100000xf32>, %count: tensor<i64>) -> tensor<$(m#1)xf32> {
  %0 = graph.exp %x : tensor<100000xf32>
  graph.define_size $(m#1) = %count : tensor<i64>
  graph.require $(100000 - m#1), "the count is too large"
  %1 = graph.slice %0 from [0] by [1] : tensor<100000xf32> -> tensor<$(m#1)xf32>
  return %1 : tensor<$(m#1)xf32>
}

// -----

// CHECK-LABEL: @constants_fold_only_if_they_are_splats
// CHECK-DAG: graph.slice
// CHECK-DAG: graph.constant dense<4.0{{.*}}> : tensor<$(n)xf32>
// CHECK-NOT: graph.mul
func.func @constants_fold_only_if_they_are_splats(%x: tensor<$(n)xf32>) -> (tensor<$(n)xf32>, tensor<1xf32>) {
  graph.require $(2 - n), "n is too large"
  %two = graph.constant dense<2.0> : tensor<$(n)xf32>
  %four = graph.mul %two, %two : tensor<$(n)xf32>
  %sum = graph.add %x, %four : tensor<$(n)xf32>
  %table = graph.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %entry = graph.slice %table from [$(n)] by [1] : tensor<3xf32> -> tensor<1xf32>
  return %sum, %entry : tensor<$(n)xf32>, tensor<1xf32>
}

// -----

// CHECK-LABEL: @an_unused_size_goes
// CHECK-NEXT: return %arg0
func.func @an_unused_size_goes(%x: tensor<i64>) -> tensor<i64> {
  %0 = graph.neg %x : tensor<i64>
  graph.define_size $(m#1) = %0 : tensor<i64>
  graph.require $(9 - m#1), "m is too large"
  %1 = graph.size $(2*m#1) : tensor<i64>
  graph.define_size $(k#2) = %1 : tensor<i64>
  %2 = graph.iota along 0 : tensor<$(k#2)xi32>
  return %x : tensor<i64>
}

// -----

// Neither result has an operand that leads to the definition.
// CHECK-LABEL: @kernels_wait_for_their_symbols
// CHECK: graph.fusion loop(%arg0) refusal "it is the size of other tensors"
// CHECK: graph.define_size
// CHECK-DAG: graph.iota
// CHECK-DAG: graph.constant {{.*}} : tensor<$(m#1)xf32>
func.func @kernels_wait_for_their_symbols(%x: tensor<i64>) -> (tensor<$(m#1)xf32>, tensor<$(m#1)xi32>) {
  %ones = graph.constant dense<1.0> : tensor<$(m#1)xf32>
  %0 = graph.neg %x : tensor<i64>
  graph.define_size $(m#1) = %0 : tensor<i64>
  graph.require $(9 - m#1), "m is too large"
  %1 = graph.iota along 0 : tensor<$(m#1)xi32>
  return %ones, %1 : tensor<$(m#1)xf32>, tensor<$(m#1)xi32>
}

// -----

// CHECK-LABEL: @a_branch_stays_for_its_size
// CHECK: graph.case
// CHECK: graph.size $(m#1)
func.func @a_branch_stays_for_its_size(%i: tensor<i32>, %a: tensor<2xf32>, %b: tensor<$(n)xf32>) -> tensor<i64> {
  %0 = graph.case(%i) : (tensor<i32>) -> tensor<$(m#1)xf32> {
    graph.yield %a : tensor<2xf32>
  }, {
    graph.yield %b : tensor<$(n)xf32>
  }
  %1 = graph.size $(m#1) : tensor<i64>
  return %1 : tensor<i64>
}

// -----

!state = tensor<$(m#1)xf32>

// The loop has three turns, but a graph.for could not grow. The sum has no operand from the loop,
// but differs in each turn.
// CHECK-LABEL: @a_growing_loop_stays_a_while
// CHECK-NOT: graph.reduce
// CHECK: graph.while
// CHECK: graph.reduce
func.func @a_growing_loop_stays_a_while(%x: tensor<1xf32>) -> !state {
  %zero = graph.constant dense<0> : tensor<i32>
  %one = graph.constant dense<1> : tensor<i32>
  %three = graph.constant dense<3> : tensor<i32>
  %none = graph.constant dense<0.0> : tensor<f32>
  %0:2 = graph.while(%zero, %x) : (tensor<i32>, tensor<1xf32>) -> (tensor<i32>, !state) {
  ^bb0(%i: tensor<i32>, %state: !state):
    %more = graph.compare lt %i, %three : tensor<i32>
    graph.yield %more : tensor<i1>
  } do {
  ^bb0(%i: tensor<i32>, %state: !state):
    %next = graph.add %i, %one : tensor<i32>
    %places = graph.iota along 0 : !state
    %sum = graph.reduce %places from %none over [0] : !state -> tensor<f32> by add
    %entry = graph.reshape %sum : tensor<f32> -> tensor<1xf32>
    %longer = graph.concat %state, %entry along 0 : !state, tensor<1xf32> -> tensor<$(m#1 + 1)xf32>
    graph.yield %next, %longer : tensor<i32>, tensor<$(m#1 + 1)xf32>
  }
  return %0#1 : !state
}

// -----

!xs = tensor<$(n)x8xf32>
!h = tensor<8xf32>

// An empty sequence takes no turn, and so must not fail the require.
// CHECK-LABEL: @a_recurrence_over_an_open_sequence_is_one_kernel
// CHECK-NOT: graph.require
// CHECK: graph.while
// CHECK: } do {
// CHECK: graph.require
// CHECK: graph.fusion control
func.func @a_recurrence_over_an_open_sequence_is_one_kernel(%xs: !xs, %first: !h) -> !h {
  %zero = graph.constant dense<0> : tensor<i64>
  %one = graph.constant dense<1> : tensor<i64>
  %n = graph.size $(n) : tensor<i64>
  %0:2 = graph.while(%zero, %first) : (tensor<i64>, !h) -> (tensor<i64>, !h) {
  ^bb0(%i: tensor<i64>, %h: !h):
    %more = graph.compare lt %i, %n : tensor<i64>
    graph.yield %more : tensor<i1>
  } do {
  ^bb0(%i: tensor<i64>, %h: !h):
    graph.require $(n - 1), "the sequence is empty"
    %row = graph.broadcast %i dims [] : tensor<i64> -> tensor<8xi64>
    %x = graph.gather %xs[%row, d0] : !xs, tensor<8xi64> -> !h
    %sum = graph.add %h, %x : !h
    %new = graph.tanh %sum : !h
    %next = graph.add %i, %one : tensor<i64>
    graph.yield %next, %new : tensor<i64>, !h
  }
  return %0#1 : !h
}

// -----

!v = tensor<$(n)xf32>

// One thread would run the whole kernel, however long the vector is.
// CHECK-LABEL: @a_loop_with_open_work_is_not_one_kernel
// CHECK-NOT: graph.fusion control
// CHECK: graph.require
// CHECK-NOT: graph.fusion control
// CHECK: graph.for
func.func @a_loop_with_open_work_is_not_one_kernel(%x: !v) -> !v {
  %0 = graph.for 3 (%x) from [0] by [0] : (!v) -> !v {
  ^bb0(%state: !v):
    graph.require $(n - 1), "the vector is empty"
    %new = graph.tanh %state : !v
    graph.yield %new : !v
  }
  return %0 : !v
}

// -----

!table = tensor<1000000xf32>

// CHECK-LABEL: @each_run_decides_whether_a_table_is_worth_a_pass
// CHECK: graph.case(%{{.*}}, %arg0)
// CHECK: graph.scatter {{.*}} -> tensor<1000000xf32> by add
// CHECK: graph.scatter {{.*}} -> tensor<1000000xf64> by add
func.func @each_run_decides_whether_a_table_is_worth_a_pass(%table: !table {graph.donated_to = 0}, %ids: tensor<$(n)xi32>, %new: tensor<$(n)xf32>) -> !table {
  %0 = graph.scatter %table at [%ids] with %new : (!table) (tensor<$(n)xi32>) (tensor<$(n)xf32>) -> !table by add
  return %0 : !table
}

// -----

// CHECK-LABEL: @threads_share_a_histogram
// CHECK: graph.scatter {{.*}} -> tensor<$({{.*}})x10xi32> by add
// CHECK: graph.reduce
func.func @threads_share_a_histogram(%bins: tensor<10xi32>, %ids: tensor<$(n)xi32>, %new: tensor<$(n)xi32>) -> tensor<10xi32> {
  %0 = graph.scatter %bins at [%ids] with %new : (tensor<10xi32>) (tensor<$(n)xi32>) (tensor<$(n)xi32>) -> tensor<10xi32> by add
  return %0 : tensor<10xi32>
}

// -----

!v = tensor<$(n)xf32>

// CHECK-LABEL: @a_running_product_is_taken_in_blocks
// CHECK-COUNT-3: graph.fusion scan
// CHECK-NOT: graph.fusion scan
func.func @a_running_product_is_taken_in_blocks(%x: !v) -> !v {
  %one = graph.constant dense<1.0> : tensor<f32>
  %0 = graph.scan %x from %one along 0 : !v -> !v by mul
  return %0 : !v
}

// -----

!x = tensor<$(batch)x$(depth)xi32>
!w = tensor<$(depth)x16xi32>

// The zero points are not sliced out of their broadcasts, which may be empty.
// CHECK-LABEL: @zero_points_leave_an_open_sum
// CHECK-NOT: graph.slice
// CHECK: graph.dot {{.*}}xi16>, {{.*}}xi8> -> tensor<$(batch)x16xi32>
// CHECK-NOT: graph.slice
func.func @zero_points_leave_an_open_sum(%x: tensor<$(batch)x$(depth)xui8>, %w: tensor<$(depth)x16xi8>, %zero: tensor<i32>) -> tensor<$(batch)x16xi32> {
  %0 = graph.convert %x : tensor<$(batch)x$(depth)xui8> -> !x
  %1 = graph.convert %w : tensor<$(depth)x16xi8> -> !w
  %2 = graph.broadcast %zero dims [] : tensor<i32> -> !x
  %3 = graph.broadcast %zero dims [] : tensor<i32> -> !w
  %4 = graph.sub %0, %2 : !x
  %5 = graph.sub %1, %3 : !w
  %6 = graph.dot %4, %5 batch [] x [] contract [1] x [0] : !x, !w -> tensor<$(batch)x16xi32>
  return %6 : tensor<$(batch)x16xi32>
}
