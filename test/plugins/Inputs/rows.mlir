// y = x + 1, for four rows of 64 in a loop.
func.func @rows(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c256 = arith.constant 256 : index
  %one = arith.constant dense<1.0> : tensor<64xf32>
  scf.for %at = %c0 to %c256 step %c64 {
    %row = tile.load %x[%at] strides[%c1] : memref<?xf32> -> tensor<64xf32>
    %sum = arith.addf %row, %one : tensor<64xf32>
    tile.store %sum, %y[%at] strides[%c1] : tensor<64xf32>, memref<?xf32>
  }
  return
}
