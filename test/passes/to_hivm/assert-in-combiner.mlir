// RUN: tilenpu-run %s 8xi32=arange 1xi32 --print 1 | FileCheck %s
// RUN: not tilenpu-run %s 8xi32=20 1xi32 2>&1 | FileCheck %s --check-prefix=FAILS

// Triton's debug mode checks each addition of a combiner for overflow.
// CHECK: arg1: 1xi32 = [28]
// FAILS: error: assertion {{.*}} the sum is too large
func.func @checked_sum(%x: memref<?xi32>, %out: memref<?xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %limit = arith.constant 100 : i32
  %t = tile.load %x[%c0] strides[%c1] : memref<?xi32> -> tensor<8xi32>
  %total = tile.reduce %t axis = 0 : tensor<8xi32> -> tensor<1xi32> {
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    %fits = arith.cmpi slt, %sum, %limit : i32
    tile.assert %fits, "the sum is too large" : i1
    tile.yield %sum : i32
  }
  tile.store %total, %out[%c0] strides[%c1] : tensor<1xi32>, memref<?xi32>
  return
}
