#row = affine_map<(i, j) -> (i)>
func.func @argmax(%x: tensor<21x13xf32>) -> (tensor<21xf32>, tensor<21xi64>) {
  %lowest = arith.constant dense<0xFF800000> : tensor<21xf32>
  %zeros = arith.constant dense<0> : tensor<21xi64>
  %y:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<21x13xf32>) outs(%lowest, %zeros : tensor<21xf32>, tensor<21xi64>) {
  ^bb0(%element: f32, %best: f32, %at: i64):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i64
    %wins = arith.cmpf ogt, %element, %best : f32
    %value = arith.maximumf %element, %best : f32
    %index = arith.select %wins, %here, %at : i64
    linalg.yield %value, %index : f32, i64
  } -> (tensor<21xf32>, tensor<21xi64>)
  return %y#0, %y#1 : tensor<21xf32>, tensor<21xi64>
}
