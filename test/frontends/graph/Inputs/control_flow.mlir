!v = tensor<?xf32>
func.func @control_flow(%x: !v, %count: index) -> (!v, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %doubled = scf.for %i = %c0 to %count step %c1 iter_args(%v = %x) -> !v {
    %twice = arith.addf %v, %v : !v
    scf.yield %twice : !v
  }
  %start = tensor.from_elements %zero : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%doubled : !v) outs(%start : tensor<f32>) dimensions = [0]
  %total = tensor.extract %sum[] : tensor<f32>
  %is_positive = arith.cmpf ogt, %total, %zero : f32
  %y = scf.if %is_positive -> !v {
    scf.yield %doubled : !v
  } else {
    %negated = arith.negf %doubled : !v
    scf.yield %negated : !v
  }
  %first = tensor.extract %y[%c0] : !v
  return %y, %first : !v, f32
}
