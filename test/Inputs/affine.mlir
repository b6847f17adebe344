// factor * x + [1, 2, 3, 4] for any number of rows, and x itself.
#each = affine_map<(row, column) -> (row, column)>
#by_column = affine_map<(row, column) -> (column)>
func.func @affine(%x: tensor<?x4xf32>, %factor: f32) -> (tensor<?x4xf32>, tensor<?x4xf32>) {
  %bias = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [#by_column, #each], iterator_types = ["parallel", "parallel"]}
      ins(%bias : tensor<4xf32>) outs(%x : tensor<?x4xf32>) {
  ^bb0(%b: f32, %element: f32):
    %scaled = arith.mulf %element, %factor : f32
    %sum = arith.addf %scaled, %b : f32
    linalg.yield %sum : f32
  } -> tensor<?x4xf32>
  return %y, %x : tensor<?x4xf32>, tensor<?x4xf32>
}
