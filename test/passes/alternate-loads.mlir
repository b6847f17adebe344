// RUN: tilenpu-opt %s --tile-widen-alternate-loads --canonicalize | FileCheck %s
// RUN: tilenpu-run %s 15xf32=arange 8xf32 7 --check --print 1 | FileCheck %s --check-prefix=VALUES

// VALUES: [1, 3, 5, 7, 9, 11, 13, -1]
// CHECK: %[[ROW:.*]] = tile.load %arg0[%c1] strides[%c1] upper[{{.*}} -> tensor<16xf32>
// CHECK: %[[PAIRS:.*]] = tile.reshape %[[ROW]]
// CHECK: tile.split %[[PAIRS]]
// The kernel writes this array, and another program might write the elements in between.
// CHECK: tile.load %arg1[%c0] strides[%c2]
func.func @odd(%x: memref<?xf32>, %y: memref<?xf32>, %count: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %gap = arith.constant -1.0 : f32
  %n = arith.index_cast %count : i32 to index
  %a = tile.load %x[%c1] strides[%c2] upper[%n] other(%gap : f32) : memref<?xf32> -> tensor<8xf32>
  %b = tile.load %y[%c0] strides[%c2] upper[%c2] other(%zero : f32) : memref<?xf32> -> tensor<8xf32>
  %sum = arith.addf %a, %b : tensor<8xf32>
  tile.store %sum, %y[%c0] strides[%c1] : tensor<8xf32>, memref<?xf32>
  return
}
