// RUN: tilenpu-run %s 128xf32=arange 8xf32 --check --print 1 | FileCheck %s

// The first slice of a tile has strides but no offset. Joined into one axis, that is no layout.
// CHECK: arg1: 8xf32 = [224, 232, 240, 248, 256, 264, 272, 280]
func.func @first(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %both = tile.load %x[%c0] strides[%c64, %c8, %c1] : memref<?xf32> -> tensor<2x8x8xf32>
  %first = tensor.extract_slice %both[0, 0, 0] [1, 8, 8] [1, 1, 1] : tensor<2x8x8xf32> to tensor<1x8x8xf32>
  %rows = tile.reshape %first : tensor<1x8x8xf32> -> tensor<8x8xf32>
  %sums = tile.reduce %rows axis = 0 : tensor<8x8xf32> -> tensor<1x8xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  tile.store %sums, %y[%c0] strides[%c8, %c1] : tensor<1x8xf32>, memref<?xf32>
  return
}
