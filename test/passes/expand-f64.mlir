// RUN: tilenpu-opt %s --hivm-expand-f64 | FileCheck %s

// CHECK-NOT: arith.mulf {{.*}} : f64
// CHECK: arith.muli
// CHECK-NOT: arith.mulf {{.*}} : f64
// CHECK: arith.mulf {{.*}} : f32
func.func @kernel(%x: f64, %y: f32) {
  %wide = arith.mulf %x, %x : f64
  %narrow = arith.mulf %y, %y : f32
  return
}
