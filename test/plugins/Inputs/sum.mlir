func.func @sum(%x: tensor<64xf32>) -> tensor<64xf32> {
  %empty = tensor.empty() : tensor<64xf32>
  %0 = linalg.add ins(%x, %x : tensor<64xf32>, tensor<64xf32>)
                  outs(%empty : tensor<64xf32>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}
