// RUN: tilenpu-opt %s --tile-hoist-masks | FileCheck %s

!row = tensor<64xf32>
!indices = tensor<64xi32>

// CHECK-LABEL: @only_the_invariant_mask_leaves
// CHECK: arith.cmpi ne
// CHECK: scf.for
// CHECK-NOT: arith.cmpi ne
// CHECK: arith.cmpi eq
func.func @only_the_invariant_mask_leaves(%x: !row, %n: i32) -> !row attributes {tile.kernel} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %y = scf.for %k = %c0 to %n step %c1 iter_args(%v = %x) -> !row : i32 {
    %i = tile.arange %c0 : !indices
    %ns = tensor.splat %n : !indices
    %ks = tensor.splat %k : !indices
    %fixed = arith.cmpi ne, %i, %ns : !indices
    %moving = arith.cmpi eq, %i, %ks : !indices
    %a = arith.select %fixed, %v, %x : tensor<64xi1>, !row
    %b = arith.select %moving, %a, %x : tensor<64xi1>, !row
    scf.yield %b : !row
  }
  return %y : !row
}

// CHECK-LABEL: @a_mask_that_a_loop_gives_stays
// CHECK: %[[MASK:.*]] = scf.for
// CHECK: arith.select %[[MASK]]
func.func @a_mask_that_a_loop_gives_stays(%x: !row, %y: !row, %n: i32) -> !row attributes {tile.kernel} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %less = arith.cmpf olt, %x, %y : !row
  %mask = scf.for %k = %c0 to %n step %c1 iter_args(%m = %less) -> tensor<64xi1> : i32 {
    %flipped = arith.xori %m, %less : tensor<64xi1>
    scf.yield %flipped : tensor<64xi1>
  }
  %z = arith.select %mask, %x, %y : tensor<64xi1>, !row
  return %z : !row
}
