func.func @scatter(%a: tensor<7xf32>, %b: tensor<4xf32>) -> tensor<10xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<10xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i + j)>],
      iterator_types = ["reduction", "reduction"]}
      ins(%a, %b : tensor<7xf32>, tensor<4xf32>) outs(%zeros : tensor<10xf32>) {
  ^bb0(%x: f32, %unused: f32, %sum: f32):
    %is_positive = arith.cmpf ogt, %x, %zero : f32
    %j = linalg.index 1 : index
    %next = scf.if %is_positive -> f32 {
      %weight = tensor.extract %b[%j] : tensor<4xf32>
      %term = arith.mulf %x, %weight : f32
      %more = arith.addf %sum, %term : f32
      scf.yield %more : f32
    } else {
      scf.yield %sum : f32
    }
    linalg.yield %next : f32
  } -> tensor<10xf32>
  return %y : tensor<10xf32>
}
