// RUN: tilenpu-opt %s --hivm-expand-scalar-maths | FileCheck %s

// CHECK-NOT: math.exp
// CHECK: scf.for
// CHECK: arith.remsi
// CHECK-NOT: arith.remf
// CHECK: math.sqrt %{{.*}} : f32
// CHECK: math.floor %{{.*}} : f64
func.func @kernel(%x: f32, %half: f16, %wide: f64) {
  %grown = math.exp %x : f32
  %rest = arith.remf %half, %half : f16
  %root = math.sqrt %x : f32
  %whole = math.floor %wide : f64
  return
}
