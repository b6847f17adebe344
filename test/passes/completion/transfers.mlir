// RUN: tilenpu-opt %s --hivm-insert-transfers --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @both_ways
// CHECK: %[[LOADED:.*]] = hivm.hir.load ins(%arg0
// CHECK: %[[EXP:.*]] = hivm.hir.vexp ins(%[[LOADED]]
// CHECK: hivm.hir.store ins(%[[EXP]] {{.*}} outs(%[[OUT:[a-z0-9]+]]
// CHECK: %[[A:.*]] = hivm.hir.load ins(%[[OUT]]
// CHECK: %[[B:.*]] = hivm.hir.load ins(%arg0
// CHECK: %[[C:.*]] = hivm.hir.mmadL1 ins(%[[A]], %[[B]]
// CHECK: hivm.hir.fixpipe {enable_nz2nd} ins(%[[C]] {{.*}} outs(%[[BACK:[a-z0-9]+]]
// CHECK: %[[SUMS:.*]] = hivm.hir.load ins(%[[BACK]]
// CHECK: hivm.hir.vrelu ins(%[[SUMS]]
!t = tensor<16x16xf32>
func.func @both_ways(%x: !t, %p: i1, %n: index) {
  %e = tensor.empty() : !t
  %a = hivm.hir.vexp ins(%x : !t) outs(%e : !t) -> !t
  %c = hivm.hir.mmadL1 ins(%a, %x, %p, %n, %n, %n : !t, !t, i1, index, index, index) outs(%e : !t) -> !t
  %r = hivm.hir.vrelu ins(%c : !t) outs(%e : !t) -> !t
  return
}

// -----

// expected-error @+1 {{a tensor of dynamic shape must be moved by explicit ops}}
func.func @dynamic(%x: tensor<?xf32>) {
  %0 = hivm.hir.vexp ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return
}
