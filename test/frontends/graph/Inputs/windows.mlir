!y = tensor<1x7x7x6xf32>
!z = tensor<1x3x3x6xf32>
func.func @windows(%x: tensor<1x9x9x6xf32>, %w: tensor<3x3x6xf32>) -> !z {
  %zeros = arith.constant dense<0.0> : !y
  %y = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %w : tensor<1x9x9x6xf32>, tensor<3x3x6xf32>) outs(%zeros : !y) -> !y
  %lowest = arith.constant dense<0xFF800000> : !z
  %window = tensor.empty() : tensor<3x3xf32>
  %z = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
    ins(%y, %window : !y, tensor<3x3xf32>) outs(%lowest : !z) -> !z
  return %z : !z
}
