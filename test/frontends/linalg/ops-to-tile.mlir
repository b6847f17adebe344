// RUN: tilenpu-opt %s --linalg-ops-to-tile | FileCheck %s

!t = tensor<16x16xf32>
#same = affine_map<(i, j) -> (i, j)>
#swapped = affine_map<(i, j) -> (j, i)>

// CHECK-LABEL: func.func @plus_transposed
// CHECK: %[[X:.*]] = tile.load
// CHECK: %[[T:.*]] = tile.transpose %[[X]]
// CHECK: %[[SUM:.*]] = arith.addf %[[X]], %[[T]] : tensor<16x16xf32>
// CHECK: tile.store %[[SUM]]
func.func @plus_transposed(%p: memref<?xf32>, %at: index, %pitch: index, %step: index) attributes {tile.kernel} {
  %x = tile.load %p[%at] strides[%pitch, %step] : memref<?xf32> -> !t
  %y = linalg.generic {indexing_maps = [#same, #swapped, #same], iterator_types = ["parallel", "parallel"]}
      ins(%x, %x : !t, !t) outs(%x : !t) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> !t
  tile.store %y, %p[%at] strides[%pitch, %step] : !t, memref<?xf32>
  return
}
