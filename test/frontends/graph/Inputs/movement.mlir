func.func @movement(%a: tensor<45x70xi16>, %b: tensor<70x?xi16>) -> (tensor<70x?xi16>, tensor<22xi16>) {
  %empty = tensor.empty() : tensor<70x45xi16>
  %at = linalg.transpose ins(%a : tensor<45x70xi16>) outs(%empty : tensor<70x45xi16>) permutation = [1, 0]
  %twice = arith.addi %b, %b : tensor<70x?xi16>
  %joined = tensor.concat dim(1) %at, %twice : (tensor<70x45xi16>, tensor<70x?xi16>) -> tensor<70x?xi16>
  %column = tensor.extract_slice %a[1, 5] [22, 1] [2, 1] : tensor<45x70xi16> to tensor<22xi16>
  return %joined, %column : tensor<70x?xi16>, tensor<22xi16>
}
