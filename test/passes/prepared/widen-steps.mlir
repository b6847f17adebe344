// RUN: tilenpu-opt %s --tile-widen-steps=most=4 --verify-diagnostics | FileCheck %s

!half = tensor<32x32xf16>
!sum = tensor<32x32xf32>

// Two steps share a row of scales, so four steps load two rows.
// CHECK-LABEL: @scaled(
// CHECK: %[[SO_FAR:.*]] = scf.for
// CHECK-DAG: tile.load {{.*}} -> tensor<32x128xf16>
// CHECK-DAG: tile.load {{.*}} -> tensor<2x32xf16>
// CHECK: tile.dot {{.*}} tensor<32x128xf16>, tensor<128x32xf16>
// CHECK: scf.for {{.*}} = %[[SO_FAR]])
// CHECK: tile.dot {{.*}} tensor<32x32xf16>, tensor<32x32xf16>
func.func @scaled(%x: memref<?xf16>, %n: index, %c: !sum) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  // expected-remark @+1 {{4 steps of this loop are taken at once}}
  %y = scf.for %k = %c0 to %n step %c32 iter_args(%sum = %c) -> !sum {
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !half
    %group = arith.divsi %k, %c64 : index
    %at = arith.muli %group, %n : index
    %scales = tile.load %x[%at] strides[%c0, %c1] : memref<?xf16> -> tensor<1x32xf16>
    %b = tile.broadcast %scales : tensor<1x32xf16> -> !half
    %next = tile.dot %a, %b, %sum : !half, !half -> !sum
    scf.yield %next : !sum
  }
  tile.print "" (%y : !sum)
  return
}

// The cube's own operand does not go on where the last step's ended.
// CHECK-LABEL: @overlapping(
// CHECK: scf.for
// CHECK-NOT: scf.for
func.func @overlapping(%x: memref<?xf16>, %n: index, %c: !sum) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %c) -> !sum {
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !half
    %b = math.exp %a : !half
    %next = tile.dot %a, %b, %sum : !half, !half -> !sum
    scf.yield %next : !sum
  }
  tile.print "" (%y : !sum)
  return
}
