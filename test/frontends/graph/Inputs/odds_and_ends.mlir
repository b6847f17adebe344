!m = tensor<?x?xf32>
func.func @odds_and_ends(%x: !m, %low: index, %shape: tensor<2xi32>, %picks: tensor<3x1xi32>)
    -> (!m, !m, tensor<3x4xf32>, tensor<4xi1>, tensor<2xindex>) {
  %c1 = arith.constant 1 : index
  %filler = tensor.extract %x[%c1, %c1] : !m
  %padded = tensor.pad %x low[%low, %low] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %filler : f32
  } : !m to !m
  %reshaped = tensor.reshape %x(%shape) : (!m, tensor<2xi32>) -> !m
  %table = arith.constant dense<[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]> : tensor<2x4xf32>
  %rows = tensor.gather %table[%picks] gather_dims([0]) : (tensor<2x4xf32>, tensor<3x1xi32>) -> tensor<3x4xf32>
  %before = tensor.generate {
  ^bb0(%i: index):
    %is_before = arith.cmpi slt, %i, %low : index
    tensor.yield %is_before : i1
  } : tensor<4xi1>
  %ones = tensor.splat %c1 : tensor<2xindex>
  %inserted = tensor.insert %low into %ones[%c1] : tensor<2xindex>
  return %padded, %reshaped, %rows, %before, %inserted : !m, !m, tensor<3x4xf32>, tensor<4xi1>, tensor<2xindex>
}
