func.func @gather(%table: tensor<10x20xf32>, %rows: tensor<3xi64>) -> tensor<3x20xf32> {
  %c10 = arith.constant 10 : index
  %empty = tensor.empty() : tensor<3x20xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<3xi64>) outs(%empty : tensor<3x20xf32>) {
  ^bb0(%row: i64, %unused: f32):
    %i = arith.index_cast %row : i64 to index
    %j = linalg.index 1 : index
    %exists = arith.cmpi ult, %i, %c10 : index
    cf.assert %exists, "no such row"
    %element = tensor.extract %table[%i, %j] : tensor<10x20xf32>
    linalg.yield %element : f32
  } -> tensor<3x20xf32>
  return %y : tensor<3x20xf32>
}
