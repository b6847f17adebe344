!y = tensor<2x2x5x6x12xf32>
func.func @convolution(%x: tensor<2x2x3x11x12xf32>, %w: tensor<2x5x3x3x2xf32>) -> !y {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 0, 0, 1, 2] high[0, 0, 0, 1, 0] {
  ^bb0(%n: index, %g: index, %c: index, %i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<2x2x3x11x12xf32> to tensor<2x2x3x13x14xf32>
  %zeros = arith.constant dense<0.0> : !y
  %y = linalg.conv_2d_ngchw_gfchw {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
    ins(%padded, %w : tensor<2x2x3x13x14xf32>, tensor<2x5x3x3x2xf32>) outs(%zeros : !y) -> !y
  return %y : !y
}
