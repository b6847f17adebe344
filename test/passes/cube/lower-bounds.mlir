// RUN: tilenpu-opt %s --tile-drop-lower-bounds | FileCheck %s

!tile = tensor<16x16xf32>

// CHECK-LABEL: @bounds(
// CHECK: tile.load %arg0[%c0] strides[%c16, %c1] : memref
// CHECK: %[[ANY:.*]] = arith.cmpi sle
// CHECK: %[[ROWS:.*]] = arith.select %[[ANY]]
// CHECK: tile.load %arg0[%c0] strides[%c16, %c1] upper[%[[ROWS]],
// CHECK: tile.store {{.*}} lower[%arg1,
func.func @bounds(%x: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %pid = tile.program_id 0
  %start = arith.index_cast %pid : i32 to index
  %before = arith.subi %c0, %start : index
  %a = tile.load %x[%c0] strides[%c16, %c1] lower[%before, %c0] : memref<?xf32> -> !tile
  %tiles = arith.muli %n, %c16 : index
  %b = tile.load %x[%c0] strides[%c16, %c1] lower[%tiles, %c0] : memref<?xf32> -> !tile
  %sum = tile.dot %a, %b, %a : !tile, !tile -> !tile
  tile.store %sum, %x[%c0] strides[%c16, %c1] lower[%n, %c0] : !tile, memref<?xf32>
  return
}
