// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt --mlir-print-debuginfo > %t
// RUN: FileCheck %s < %t
// The vendor's tool reads what we print, locations included, as the same program.
// RUN: %if bishengir %{ bishengir-opt %s > %t.vendor && bishengir-opt %t | diff %t.vendor - %}

// CHECK-LABEL: func.func @scope
func.func @scope(%x: f32, %n: i32) {
  // CHECK: scope.scope : () -> (f32, i32) {
  %0:2 = scope.scope : () -> (f32, i32) {
    // CHECK: scope.scope : () -> () {
    scope.scope : () -> () {
      // CHECK: hir.pipe_barrier[<PIPE_V>]
      hivm.hir.pipe_barrier[<PIPE_V>]
    }
    // CHECK: scope.return %{{.*}}, %{{.*}} : f32, i32
    scope.return %x, %n : f32, i32
    // CHECK-NEXT: } {no_inline}
  } {no_inline}
  return
}
