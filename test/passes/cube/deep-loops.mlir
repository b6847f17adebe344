// RUN: tilenpu-opt %s --tile-place-dots --tile-deepen-loops --convert-dots-to-hivm --canonicalize | FileCheck %s
// RUN: tilenpu-opt %s --tile-place-dots --tile-deepen-loops | FileCheck %s --check-prefix=MARK
// RUN: tilenpu-opt %s --tile-place-dots --convert-dots-to-hivm --canonicalize | FileCheck %s --check-prefix=PLAIN

// MARK-LABEL: @eight_at_once
// MARK: } {tile.in_halves, tile.iterations_at_once = 8 : i64}
// PLAIN-LABEL: @eight_at_once
// PLAIN: scf.for {{.*}} step %c64

!a = tensor<128x64xf16>
!b = tensor<64x256xf16>
!c = tensor<128x256xf32>

// L1 has room for two copies of eight tiles of A, but for only one of B's, so B goes in halves.
// CHECK-LABEL: @eight_at_once
// CHECK: scf.for {{.*}} step %c512
// CHECK: memref.alloc() : memref<32x8x16x16xf16
// CHECK-COUNT-2: annotation.mark {{.*}} {hivm.multi_buffer = 1 : i32} : memref<16x16x16x16xf16
// CHECK-COUNT-2: hivm.hir.mmadL1
// CHECK: scf.yield
func.func @eight_at_once(%x: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant dense<0.0> : !c
  %total = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !c {
    %row = arith.muli %k, %n : index
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !a
    %b = tile.load %x[%row] strides[%n, %c1] : memref<?xf16> -> !b
    %next = tile.dot %a, %b, %acc : !a, !b -> !c
    scf.yield %next : !c
  }
  tile.store %total, %out[%c0] strides[%n, %c1] : !c, memref<?xf32>
  return
}

// CHECK-LABEL: @tiles_of_b_do_not_follow_one_another
// CHECK: scf.for {{.*}} step %c64
func.func @tiles_of_b_do_not_follow_one_another(%x: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant dense<0.0> : !c
  %total = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !c {
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !a
    %b = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !b
    %next = tile.dot %a, %b, %acc : !a, !b -> !c
    scf.yield %next : !c
  }
  tile.store %total, %out[%c0] strides[%n, %c1] : !c, memref<?xf32>
  return
}

// The cube drains at a signal, so the loops on both sides of one may each fill L1.
// MARK-LABEL: @on_both_sides_of_a_fence
// MARK-COUNT-2: } {tile.in_halves, tile.iterations_at_once = 8 : i64}
func.func @on_both_sides_of_a_fence(%x: memref<?xf16>, %out: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant dense<0.0> : !c
  %first = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !c {
    %row = arith.muli %k, %n : index
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !a
    %b = tile.load %x[%row] strides[%n, %c1] : memref<?xf16> -> !b
    %next = tile.dot %a, %b, %acc : !a, !b -> !c
    scf.yield %next : !c
  }
  tile.store %first, %out[%c0] strides[%n, %c1] : !c, memref<?xf32>
  tile.barrier_all
  %second = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !c {
    %row = arith.muli %k, %n : index
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !a
    %b = tile.load %x[%row] strides[%n, %c1] : memref<?xf16> -> !b
    %next = tile.dot %a, %b, %acc : !a, !b -> !c
    scf.yield %next : !c
  }
  tile.store %second, %out[%c0] strides[%n, %c1] : !c, memref<?xf32>
  return
}
