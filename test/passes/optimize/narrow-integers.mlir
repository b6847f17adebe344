// RUN: tilenpu-opt %s --tile-narrow-integers | FileCheck %s

!wide = tensor<64xi64>

// CHECK-LABEL: @index_from_a_wide_start
// CHECK-NOT: xi64>
// CHECK: arith.cmpi slt, {{.*}} : tensor<64xi32>
// CHECK-NOT: xi64>
// CHECK: return
func.func @index_from_a_wide_start(%start: i64, %n: i64) attributes {tile.kernel} {
  %c0 = arith.constant 0 : i32
  %i = tile.arange %c0 : tensor<64xi32>
  %w = arith.extsi %i : tensor<64xi32> to !wide
  %s = tensor.splat %start : !wide
  %t = arith.addi %s, %w : !wide
  %ns = tensor.splat %n : !wide
  %m = arith.cmpi slt, %t, %ns : !wide
  tile.print "" (%m : tensor<64xi1>)
  return
}

// CHECK-LABEL: @steps_too_large
// CHECK: arith.cmpi slt, {{.*}} : tensor<64xi64>
func.func @steps_too_large(%n: i64) attributes {tile.kernel} {
  %c0 = arith.constant 0 : i32
  %step = arith.constant dense<1073741824> : !wide
  %i = tile.arange %c0 : tensor<64xi32>
  %w = arith.extsi %i : tensor<64xi32> to !wide
  %t = arith.muli %w, %step : !wide
  %ns = tensor.splat %n : !wide
  %m = arith.cmpi slt, %t, %ns : !wide
  tile.print "" (%m : tensor<64xi1>)
  return
}

// CHECK-LABEL: @only_low_bits_are_used
// CHECK: arith.muli {{.*}} : tensor<64xi32>
// CHECK-NOT: arith.muli
func.func @only_low_bits_are_used(%a: !wide, %b: !wide) attributes {tile.kernel} {
  %p = arith.muli %a, %b : !wide
  %t = arith.trunci %p : !wide to tensor<64xi32>
  tile.print "" (%t : tensor<64xi32>)
  return
}
