// RUN: tilenpu-opt %s --tile-narrow-tested-integers | FileCheck %s

!wide = tensor<64xi64>

// CHECK-LABEL: @tested_and_narrowed
// CHECK-COUNT-2: tile.reduce
// CHECK: scf.if
// CHECK: arith.muli {{.*}} : tensor<64xi32>
// CHECK-NEXT: arith.cmpi slt, {{.*}} : tensor<64xi32>
// CHECK: else
// CHECK: arith.muli {{.*}} {tile.fallback} : tensor<64xi64>
func.func @tested_and_narrowed(%a: !wide, %b: !wide) -> tensor<64xi1> attributes {tile.kernel} {
  %p = arith.muli %a, %b : !wide
  %m = arith.cmpi slt, %p, %a : !wide
  return %m : tensor<64xi1>
}

// CHECK-LABEL: @addresses_are_left_alone
// CHECK-NOT: scf.if
func.func @addresses_are_left_alone(%x: memref<?xf32>, %a: !wide) -> tensor<64xf32> attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %p = arith.muli %a, %a : !wide
  %y = tile.load %x[%c0] strides[%c0] indirect(%p : !wide) : memref<?xf32> -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// The test branches on all elements, so the masked ones must have a value.
// CHECK-LABEL: @masked
// CHECK: tile.load {{.*}} other(%c0_i64
// CHECK: scf.if
func.func @masked(%x: memref<?xi64>, %n: index) -> tensor<64xi1> attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %v = tile.load %x[%c0] strides[%c1] upper[%n] : memref<?xi64> -> !wide
  %p = arith.muli %v, %v : !wide
  %m = arith.cmpi slt, %p, %v : !wide
  return %m : tensor<64xi1>
}

// CHECK-LABEL: @masked_atomic
// CHECK-NOT: scf.if
func.func @masked_atomic(%x: memref<?xi64>, %n: index, %a: !wide) -> tensor<64xi1> attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %v = tile.atomic <xor> %a, %x[%c0] strides[%n] upper[%n] : !wide, memref<?xi64>
  %p = arith.muli %v, %v : !wide
  %m = arith.cmpi slt, %p, %v : !wide
  return %m : tensor<64xi1>
}
