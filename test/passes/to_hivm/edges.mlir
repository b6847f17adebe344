// RUN: tilenpu-run %s 8xi32 8xi32 8xi32 | FileCheck %s

// CHECK: arg0: 8xi32 = [0, 4, 5, 6, 7, 8, 9, 10]
// CHECK: arg1: 8xi32 = [3, 3, 3, 3, 3, 3, 3, 3]
// CHECK: arg2: 8xi32 = [11, 12, 13, 14, 15, 16, 17, 18]
func.func @edges(%x: memref<?xi32>, %y: memref<?xi32>, %z: memref<?xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %three = arith.constant 3 : i32

  // The whole store lies before the first aligned element.
  %short = tile.arange %three : tensor<8xi32>
  tile.store %short, %x[%c0] strides[%c1] lower[%c1] : tensor<8xi32>, memref<?xi32>

  // The bounds are known to leave nothing to load.
  %nothing = tile.load %x[%c0] strides[%c1] lower[%c8] other(%three : i32) : memref<?xi32> -> tensor<8xi32>
  tile.store %nothing, %y[%c0] strides[%c1] : tensor<8xi32>, memref<?xi32>

  // The stored tile does not start its buffer.
  %long = tile.arange %three : tensor<16xi32>
  %tail = tensor.extract_slice %long[8] [8] [1] : tensor<16xi32> to tensor<8xi32>
  tile.store %tail, %z[%c0] strides[%c1] : tensor<8xi32>, memref<?xi32>
  return
}
