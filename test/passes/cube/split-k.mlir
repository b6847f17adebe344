// RUN: tilenpu-opt %s --tile-regroup-split-k 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

!t = tensor<32x32xf16>
!c = tensor<32x32xf32>

// REMARK: remark: each program takes one stretch of k
// CHECK-LABEL: @four_in_turn
// CHECK: tile.num_programs 0
// CHECK: scf.for
// CHECK: scf.for %[[STEP:.*]] = %{{.*}} to %{{.*}} step %c1
// CHECK: %[[AT:.*]] = arith.muli %[[STEP]], %c32
// CHECK: tile.load %arg0[%[[AT]]]
func.func @four_in_turn(%x: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %zero = arith.constant dense<0.0> : !c
  %id = tile.program_id 0
  %part = arith.index_cast %id : i32 to index
  %first = arith.muli %part, %c32 : index
  %total = scf.for %k = %first to %n step %c128 iter_args(%sum = %zero) -> !c {
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !t
    %next = tile.dot %a, %a, %sum : !t, !t -> !c
    scf.yield %next : !c
  }
  %old = tile.atomic <add> %total, %out[%n] strides[%n, %c1] : !c, memref<?xf32>
  return
}
