// RUN: tilenpu-opt %s --tt-lift-returns | FileCheck %s

// The code after a nested return is guarded, not duplicated.
// CHECK-LABEL: @nested
// CHECK-NOT: cf.cond_br
// CHECK: scf.if
// CHECK: tt.store %arg0
// CHECK-NOT: scf.index_switch
// CHECK: scf.if
// CHECK: tt.store %arg1
// CHECK-NOT: tt.store
tt.func public @nested(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %a: i1, %b: i1, %x: i32) {
  cf.cond_br %a, ^inner, ^rest
^inner:
  cf.cond_br %b, ^leave, ^first
^leave:
  tt.return
^first:
  tt.store %p, %x : !tt.ptr<i32>
  cf.br ^rest
^unreachable:
  cf.br ^rest
^rest:
  tt.store %q, %x : !tt.ptr<i32>
  tt.return
}
