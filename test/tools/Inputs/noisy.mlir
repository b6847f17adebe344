func.func @k(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %a = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<8xf32>
  %b = math.exp %a : tensor<8xf32>
  %c = math.exp %a : tensor<8xf32>
  %d = arith.addf %b, %c : tensor<8xf32>
  %e = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %d) -> tensor<8xf32> {
    %root = math.absf %sum : tensor<8xf32>
    %next = arith.addf %sum, %root : tensor<8xf32>
    scf.yield %next : tensor<8xf32>
  }
  tile.store %e, %y[%c0] strides[%c1] : tensor<8xf32>, memref<?xf32>
  return
}
