!all = tensor<70x100xf32>
!rows = tensor<70xf32>
func.func private @mean(%x: !all) -> !rows {
  %zero = arith.constant dense<0.0> : !rows
  %count = arith.constant dense<100.0> : !rows
  %sum = linalg.reduce { arith.addf } ins(%x : !all) outs(%zero : !rows) dimensions = [1]
  %mean = arith.divf %sum, %count : !rows
  return %mean : !rows
}
func.func @layer_norm(%x: !all, %scale: tensor<100xf32>) -> (!all, !rows) {
  %empty = tensor.empty() : !all
  %mean = call @mean(%x) : (!all) -> !rows
  %means = linalg.broadcast ins(%mean : !rows) outs(%empty : !all) dimensions = [1]
  %centred = arith.subf %x, %means : !all
  %squares = arith.mulf %centred, %centred : !all
  %variance = call @mean(%squares) : (!all) -> !rows
  %factor = math.rsqrt %variance : !rows
  %factors = linalg.broadcast ins(%factor : !rows) outs(%empty : !all) dimensions = [1]
  %scales = linalg.broadcast ins(%scale : tensor<100xf32>) outs(%empty : !all) dimensions = [0]
  %normal = arith.mulf %centred, %factors : !all
  %y = arith.mulf %normal, %scales : !all
  return %y, %mean : !all, !rows
}
