// RUN: tilenpu-opt %s --tile-skip-masks | FileCheck %s

!scores = tensor<512xf32>
!indices = tensor<512xi32>

// The last index must be below the bound, and must not wrap.
// CHECK-LABEL: @bounded
// CHECK-DAG:  arith.constant -512 : index
// CHECK-DAG:  arith.constant 2147483136 : index
// CHECK:      scf.if
// CHECK-NEXT:   scf.yield %arg0
// CHECK-NEXT: else
// CHECK:        tile.arange
// CHECK:        arith.select
func.func @bounded(%x: !scores, %first: i32, %n: i32) -> !scores attributes {tile.kernel, tile.mixed} {
  %lowest = arith.constant dense<0xFF800000> : !scores
  %i = tile.arange %first : !indices
  %bound = tensor.splat %n : !indices
  %inside = arith.cmpi slt, %i, %bound : !indices
  %y = arith.select %inside, %x, %lowest : tensor<512xi1>, !scores
  return %y : !scores
}

// CHECK-LABEL: @added
// CHECK:      scf.if
// CHECK-NEXT:   scf.yield %arg0
// CHECK:        arith.select
// CHECK-NEXT:   arith.addf
func.func @added(%x: !scores, %first: i32, %n: i32) -> !scores attributes {tile.kernel, tile.mixed} {
  %low = arith.constant dense<-1.0e6> : !scores
  %zeros = arith.constant dense<0.0> : !scores
  %i = tile.arange %first : !indices
  %bound = tensor.splat %n : !indices
  %outside = arith.cmpi sge, %i, %bound : !indices
  %penalty = arith.select %outside, %low, %zeros : tensor<512xi1>, !scores
  %y = arith.addf %x, %penalty : !scores
  return %y : !scores
}

// CHECK-LABEL: @from_data
// CHECK-NOT: scf.if
func.func @from_data(%x: !scores, %i: !indices, %n: i32) -> !scores attributes {tile.kernel, tile.mixed} {
  %lowest = arith.constant dense<0xFF800000> : !scores
  %bound = tensor.splat %n : !indices
  %inside = arith.cmpi slt, %i, %bound : !indices
  %y = arith.select %inside, %x, %lowest : tensor<512xi1>, !scores
  return %y : !scores
}
