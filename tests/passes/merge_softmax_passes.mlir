// RUN: modelc-opt --graph-merge-softmax-passes=arch=x86-64-v3 --split-input-file %s | modelc-opt --split-input-file | FileCheck %s

!rows = tensor<512xf32>

// CHECK-LABEL: @long_rows_are_read_once
// CHECK: graph.reduce {{.*}} over [1] : tensor<512x393x128xf32>, tensor<512x393x128xf32> ->
// CHECK-COUNT-1: graph.exp
// CHECK-NOT: graph.exp
// CHECK: %[[PAIR:.*]]:2 = graph.reduce {{.*}} over [1] : tensor<512x128xf32>,
// CHECK-NOT: graph.reduce
// CHECK: return %[[PAIR]]#0
func.func @long_rows_are_read_once(%x: tensor<512x50304xf32>) -> (!rows, !rows) {
  %lowest = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %max = graph.reduce %x from %lowest over [1] : tensor<512x50304xf32> -> !rows by max
  %0 = graph.broadcast %max dims [0] : !rows -> tensor<512x50304xf32>
  %1 = graph.sub %x, %0 : tensor<512x50304xf32>
  %2 = graph.exp %1 : tensor<512x50304xf32>
  %sum = graph.reduce %2 from %zero over [1] : tensor<512x50304xf32> -> !rows by add
  return %max, %sum : !rows, !rows
}

// -----

!rows = tensor<512xf32>

// CHECK-LABEL: @what_is_left_of_a_row_joins_the_second_stage
// CHECK: graph.reduce {{.*}} over [1] : tensor<512x392x128xf32>,
// CHECK: graph.reduce {{.*}} over [1] : tensor<512x209xf32>,
func.func @what_is_left_of_a_row_joins_the_second_stage(%x: tensor<512x50257xf32>) -> (!rows, !rows) {
  %lowest = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %max = graph.reduce %x from %lowest over [1] : tensor<512x50257xf32> -> !rows by max
  %0 = graph.broadcast %max dims [0] : !rows -> tensor<512x50257xf32>
  %1 = graph.sub %x, %0 : tensor<512x50257xf32>
  %2 = graph.exp %1 : tensor<512x50257xf32>
  %sum = graph.reduce %2 from %zero over [1] : tensor<512x50257xf32> -> !rows by add
  return %max, %sum : !rows, !rows
}

// -----

// CHECK-LABEL: @short_rows_are_one_kernel_already
// CHECK: by max
// CHECK: by add
func.func @short_rows_are_one_kernel_already(%x: tensor<51200x8192xf32>) -> (tensor<51200xf32>, tensor<51200xf32>) {
  %lowest = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %max = graph.reduce %x from %lowest over [1] : tensor<51200x8192xf32> -> tensor<51200xf32> by max
  %0 = graph.broadcast %max dims [0] : tensor<51200xf32> -> tensor<51200x8192xf32>
  %1 = graph.sub %x, %0 : tensor<51200x8192xf32>
  %2 = graph.exp %1 : tensor<51200x8192xf32>
  %sum = graph.reduce %2 from %zero over [1] : tensor<51200x8192xf32> -> tensor<51200xf32> by add
  return %max, %sum : tensor<51200xf32>, tensor<51200xf32>
}

// -----

!rows = tensor<512xf32>

// CHECK-LABEL: @the_second_pass_finds_these_in_the_cache
// CHECK: by max
// CHECK: by add
func.func @the_second_pass_finds_these_in_the_cache(%x: tensor<512x9000xf32>) -> (!rows, !rows) {
  %lowest = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %max = graph.reduce %x from %lowest over [1] : tensor<512x9000xf32> -> !rows by max
  %0 = graph.broadcast %max dims [0] : !rows -> tensor<512x9000xf32>
  %1 = graph.sub %x, %0 : tensor<512x9000xf32>
  %2 = graph.exp %1 : tensor<512x9000xf32>
  %sum = graph.reduce %2 from %zero over [1] : tensor<512x9000xf32> -> !rows by add
  return %max, %sum : !rows, !rows
}

// -----

!rows = tensor<512xf32>

// CHECK-LABEL: @the_maximum_of_something_else
// CHECK: by max
// CHECK: by add
func.func @the_maximum_of_something_else(%x: tensor<512x50304xf32>, %y: tensor<512x50304xf32>) -> (!rows, !rows) {
  %lowest = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %max = graph.reduce %y from %lowest over [1] : tensor<512x50304xf32> -> !rows by max
  %0 = graph.broadcast %max dims [0] : !rows -> tensor<512x50304xf32>
  %1 = graph.sub %x, %0 : tensor<512x50304xf32>
  %2 = graph.exp %1 : tensor<512x50304xf32>
  %sum = graph.reduce %2 from %zero over [1] : tensor<512x50304xf32> -> !rows by add
  return %max, %sum : !rows, !rows
}

// -----

!square = tensor<9000x9000xf32>

// CHECK-LABEL: @the_maximum_of_another_row
// CHECK: by max
// CHECK: by add
func.func @the_maximum_of_another_row(%x: !square) -> (tensor<9000xf32>, tensor<9000xf32>) {
  %lowest = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %max = graph.reduce %x from %lowest over [1] : !square -> tensor<9000xf32> by max
  %0 = graph.broadcast %max dims [1] : tensor<9000xf32> -> !square
  %1 = graph.sub %x, %0 : !square
  %2 = graph.exp %1 : !square
  %sum = graph.reduce %2 from %zero over [1] : !square -> tensor<9000xf32> by add
  return %max, %sum : tensor<9000xf32>, tensor<9000xf32>
}

// -----

!rows = tensor<512xf32>

// CHECK-LABEL: @columns
// CHECK: by max
// CHECK: by add
func.func @columns(%x: tensor<50304x512xf32>) -> (!rows, !rows) {
  %lowest = graph.constant dense<0xFF800000> : tensor<f32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %max = graph.reduce %x from %lowest over [0] : tensor<50304x512xf32> -> !rows by max
  %0 = graph.broadcast %max dims [1] : !rows -> tensor<50304x512xf32>
  %1 = graph.sub %x, %0 : tensor<50304x512xf32>
  %2 = graph.exp %1 : tensor<50304x512xf32>
  %sum = graph.reduce %2 from %zero over [0] : tensor<50304x512xf32> -> !rows by add
  return %max, %sum : !rows, !rows
}
