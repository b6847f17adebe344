!x = tensor<3x40000xi32>
func.func @long_sum(%x: !x, %y: tensor<70001xi32>, %start: tensor<i32>) -> (tensor<70001xi32>, !x) {
  %twice = arith.addi %x, %x : !x
  %sum = linalg.reduce { arith.addi } ins(%twice : !x) outs(%start : tensor<i32>) dimensions = [0, 1]
  %sums = linalg.broadcast ins(%sum : tensor<i32>) outs(%y : tensor<70001xi32>) dimensions = [0]
  %z = arith.subi %y, %sums : tensor<70001xi32>
  return %z, %twice : tensor<70001xi32>, !x
}
