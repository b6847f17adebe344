!x = tensor<$Mx600x$T>
!y = tensor<$Mx50x$T>
func.func @linear(%x: !x, %w: tensor<50x600x$T>, %bias: tensor<50x$T>) -> !y {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : !x
  %any = tensor.empty(%rows) : tensor<?x50x$T>
  %empty = tensor.cast %any : tensor<?x50x$T> to !y
  %biases = linalg.broadcast ins(%bias : tensor<50x$T>) outs(%empty : !y) dimensions = [0]
  %tall = tensor.empty() : tensor<600x50x$T>
  %wt = linalg.transpose ins(%w : tensor<50x600x$T>) outs(%tall : tensor<600x50x$T>) permutation = [1, 0]
  %product = linalg.matmul ins(%x, %wt : !x, tensor<600x50x$T>) outs(%biases : !y) -> !y
  %y = math.tanh %product : !y
  return %y : !y
}
