// RUN: modelc-opt --plan-assign-buffers --plan-choose-schedules=arch=x86-64-v3 --split-input-file \
// RUN:   --verify-diagnostics %s | FileCheck %s

!v = tensor<4096xf32>

// Equal fusions share a kernel only if they pin the same choices.
// CHECK: plan.kernel @mul_0 loop schedule {lanes = 8 :
// CHECK: plan.kernel @mul_1 loop schedule {lanes = 2 :
// CHECK: plan.kernel @mul_2 loop schedule {lanes = 4 :
// CHECK-NOT: plan.kernel
// CHECK: plan.launch @mul_0
// CHECK: plan.launch @mul_1
// CHECK: plan.launch @mul_2
// CHECK: plan.launch @mul_1
// CHECK: plan.launch @mul_0
func.func @shares(%x: !v) -> !v {
  %0 = graph.fusion loop(%x) : (!v) -> !v {
  ^bb0(%a: !v):
    %r = graph.mul %a, %a : !v
    graph.yield %r : !v
  }
  %1 = graph.fusion loop(%0) {plan.schedule = {lanes = 2}} : (!v) -> !v {
  ^bb0(%a: !v):
    %r = graph.mul %a, %a : !v
    graph.yield %r : !v
  }
  %2 = graph.fusion loop(%1) {plan.schedule = {lanes = 4}} : (!v) -> !v {
  ^bb0(%a: !v):
    %r = graph.mul %a, %a : !v
    graph.yield %r : !v
  }
  %3 = graph.fusion loop(%2) {plan.schedule = {lanes = 2}} : (!v) -> !v {
  ^bb0(%a: !v):
    %r = graph.mul %a, %a : !v
    graph.yield %r : !v
  }
  %4 = graph.fusion loop(%3) : (!v) -> !v {
  ^bb0(%a: !v):
    %r = graph.mul %a, %a : !v
    graph.yield %r : !v
  }
  return %4 : !v
}

// -----

!v = tensor<4096xf32>

func.func @not_a_dictionary(%x: !v) -> !v {
  // expected-error @below {{needs a dictionary of choices as its plan.schedule}}
  %0 = graph.fusion loop(%x) {plan.schedule = 2} : (!v) -> !v {
  ^bb0(%a: !v):
    %r = graph.mul %a, %a : !v
    graph.yield %r : !v
  }
  return %0 : !v
}
