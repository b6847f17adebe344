func.func @softmax(%x: tensor<$SHAPExf32>) -> tensor<$SHAPExf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<$SHAPExf32>) outs(%x : tensor<$SHAPExf32>) -> tensor<$SHAPExf32>
  return %y : tensor<$SHAPExf32>
}
