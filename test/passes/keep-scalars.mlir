// RUN: tilenpu-opt %s --tile-keep-scalars-in-tiles | FileCheck %s

!row = tensor<64xf32>

// CHECK-LABEL: @an_instruction_repeats_the_scalar
// CHECK-NOT: tensor.extract
// CHECK: %[[ROOT:.*]] = math.sqrt %{{.*}} : tensor<1xf32>
// CHECK: tile.broadcast %[[ROOT]]
func.func @an_instruction_repeats_the_scalar(%x: !row, %total: tensor<1xf32>) -> !row attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %scalar = tensor.extract %total[%c0] : tensor<1xf32>
  %root = math.sqrt %scalar : f32
  %roots = tensor.splat %root : !row
  %y = arith.mulf %x, %roots : !row
  return %y : !row
}

// CHECK-LABEL: @a_comparison_takes_a_scalar_more_cheaply
// CHECK: tensor.extract
// CHECK: tensor.splat
func.func @a_comparison_takes_a_scalar_more_cheaply(%x: !row, %total: tensor<1xf32>) -> tensor<64xi1>
    attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %scalar = tensor.extract %total[%c0] : tensor<1xf32>
  %scalars = tensor.splat %scalar : !row
  %y = arith.cmpf olt, %x, %scalars : !row
  return %y : tensor<64xi1>
}
