// RUN: modelc-opt --cpu-take-in-pairs='arch=x86-64-v4+bf16 precision=bf16' %s | FileCheck %s
// RUN: modelc-opt --cpu-take-in-pairs='arch=x86-64-v4 precision=bf16' %s | FileCheck %s --check-prefix=NONE
// RUN: modelc-opt --graph-assign-layouts='arch=x86-64-v4+bf16 precision=bf16' %s | FileCheck %s --check-prefix=NONE

!even = tensor<8x8xbf16>
!odd = tensor<7x7xbf16>

// NONE-NOT: in_pairs
func.func @main(%x: !even, %y: !odd) -> (!even, !even, !odd) {
  // CHECK: graph.dot {{.*}}graph.in_pairs
  %0 = graph.dot %x, %x batch [] x [] contract [1] x [0] : !even, !even -> !even
  // CHECK-NOT: in_pairs
  %1 = graph.dot %x, %x batch [] x [] contract [1] x [0] highest : !even, !even -> !even
  %2 = graph.dot %y, %y batch [] x [] contract [1] x [0] : !odd, !odd -> !odd
  return %0, %1, %2 : !even, !even, !odd
}
