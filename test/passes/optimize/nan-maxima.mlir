// RUN: tilenpu-opt %s --tile-propagate-nan | FileCheck %s

!rows = tensor<4x64xf32>
!column = tensor<4x1xf32>

// CHECK-LABEL: @a_sum_makes_the_row_nan_anyway
// CHECK: arith.maximumf
func.func @a_sum_makes_the_row_nan_anyway(%x: !rows) -> !column attributes {tile.kernel} {
  %peak = tile.reduce %x axis = 1 : !rows -> !column {
  ^bb0(%a: f32, %b: f32):
    %max = arith.maxnumf %a, %b : f32
    tile.yield %max : f32
  }
  %peaks = tile.broadcast %peak : !column -> !rows
  %shifted = arith.subf %x, %peaks : !rows
  %mass = tile.reduce %shifted axis = 1 : !rows -> !column {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  %y = arith.addf %peak, %mass : !column
  return %y : !column
}

// CHECK-LABEL: @the_other_elements_of_the_row_would_show_it
// CHECK: arith.maxnumf
func.func @the_other_elements_of_the_row_would_show_it(%x: !rows) -> !rows attributes {tile.kernel} {
  %peak = tile.reduce %x axis = 1 : !rows -> !column {
  ^bb0(%a: f32, %b: f32):
    %max = arith.maxnumf %a, %b : f32
    tile.yield %max : f32
  }
  %peaks = tile.broadcast %peak : !column -> !rows
  %shifted = arith.subf %x, %peaks : !rows
  return %shifted : !rows
}

// CHECK-LABEL: @a_sum_down_the_columns_hides_nothing
// CHECK: arith.maxnumf
func.func @a_sum_down_the_columns_hides_nothing(%x: !rows) -> tensor<1x64xf32> attributes {tile.kernel} {
  %peak = tile.reduce %x axis = 1 : !rows -> !column {
  ^bb0(%a: f32, %b: f32):
    %max = arith.maxnumf %a, %b : f32
    tile.yield %max : f32
  }
  %peaks = tile.broadcast %peak : !column -> !rows
  %shifted = arith.subf %x, %peaks : !rows
  %mass = tile.reduce %shifted axis = 0 : !rows -> tensor<1x64xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  return %mass : tensor<1x64xf32>
}

// CHECK-LABEL: @the_second_half_of_a_clamp_meets_no_nan
// CHECK: arith.maxnumf
// CHECK-NEXT: arith.minimumf
func.func @the_second_half_of_a_clamp_meets_no_nan(%x: !rows) -> !rows attributes {tile.kernel} {
  %low = arith.constant dense<-1.0> : !rows
  %high = arith.constant dense<1.0> : !rows
  %above = arith.maxnumf %x, %low : !rows
  %y = arith.minnumf %above, %high : !rows
  return %y : !rows
}
