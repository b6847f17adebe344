// RUN: tilenpu-opt %s --tile-split-flat-indices --canonicalize --verify-diagnostics | FileCheck %s

!i = tensor<256xi32>

// CHECK-LABEL: @rows_with_a_pitch
// CHECK-NOT: arith.divsi
// CHECK: tile.load %arg0[%c0] strides[%c100, %c1] : memref<?xf32> -> tensor<4x64xf32>
func.func @rows_with_a_pitch(%x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %first = arith.constant 0 : i32
  %n = arith.constant dense<64> : !i
  %pitch = arith.constant dense<100> : !i
  %i = tile.arange %first : !i
  %row = arith.divsi %i, %n : !i
  %column = arith.remsi %i, %n : !i
  %start = arith.muli %row, %pitch : !i
  %at = arith.addi %start, %column : !i
  // expected-remark @below {{one copy of 4x64 elements}}
  %t = tile.load %x[%c0] strides[%c0] indirect(%at : !i) : memref<?xf32> -> tensor<256xf32>
  tile.print "" (%t : tensor<256xf32>)
  return
}

// The table is read once. The gather, and its indices, are left for a tile that is cut short.
// CHECK-LABEL: @a_small_table
// CHECK-NOT: arith.remsi
// CHECK: scf.if
// CHECK: tile.load {{.*}} -> tensor<1x64xf32>
// CHECK: tile.broadcast
// CHECK: else
// CHECK: arith.remsi
// CHECK: tile.load {{.*}} indirect
func.func @a_small_table(%x: memref<?xf32>, %count: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %first = arith.constant 0 : i32
  %n = arith.constant dense<64> : !i
  %i = tile.arange %first : !i
  %at = arith.remsi %i, %n : !i
  // expected-remark @below {{one copy of 4x64 elements}}
  %t = tile.load %x[%c0] strides[%c0] upper[%count] indirect(%at : !i) : memref<?xf32> -> tensor<256xf32>
  tile.print "" (%t : tensor<256xf32>)
  return
}

// CHECK-LABEL: @a_tile_that_may_start_in_mid_row
// CHECK-NOT: scf.if
// CHECK: indirect
func.func @a_tile_that_may_start_in_mid_row(%x: memref<?xf32>, %first: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %n = arith.constant dense<64> : !i
  %i = tile.arange %first : !i
  %at = arith.remsi %i, %n : !i
  %t = tile.load %x[%c0] strides[%c0] indirect(%at : !i) : memref<?xf32> -> tensor<256xf32>
  tile.print "" (%t : tensor<256xf32>)
  return
}
