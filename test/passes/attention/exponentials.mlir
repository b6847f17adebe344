// RUN: tilenpu-opt %s --tile-cheapen-exponentials | FileCheck %s

!scores = tensor<16x16xf32>
!half = tensor<16x16xf16>
!column = tensor<16x1xf32>

// CHECK-LABEL: @the_scale_takes_the_factor
// CHECK:      %[[SCALE:.*]] = arith.constant dense<1.38629436>
// CHECK:      arith.mulf %{{.*}}, %[[SCALE]]
// CHECK-NEXT: arith.mulf {{.*}} : tensor<16x1xf32>
// CHECK-NEXT: tile.broadcast
// CHECK-NEXT: arith.subf
// CHECK-NEXT: math.exp %
func.func @the_scale_takes_the_factor(%a: !half, %peak: !column) -> !scores attributes {tile.kernel} {
  %zeros = arith.constant dense<0.0> : !scores
  %scale = arith.constant dense<2.0> : !scores
  %s = tile.dot %a, %a, %zeros : !half, !half -> !scores
  %scaled = arith.mulf %s, %scale : !scores
  %peaks = tile.broadcast %peak : !column -> !scores
  %shifted = arith.subf %scaled, %peaks : !scores
  %p = math.exp2 %shifted : !scores
  return %p : !scores
}

// CHECK-LABEL: @without_a_scale
// CHECK:      tile.dot
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: math.exp %
func.func @without_a_scale(%a: !half) -> !scores attributes {tile.kernel} {
  %zeros = arith.constant dense<0.0> : !scores
  %s = tile.dot %a, %a, %zeros : !half, !half -> !scores
  %p = math.exp2 %s : !scores
  return %p : !scores
}

// CHECK-LABEL: @powers_of_two_stay_exact
// CHECK: math.exp2
func.func @powers_of_two_stay_exact(%a: !half) -> !scores attributes {tile.kernel} {
  %zeros = arith.constant dense<0.0> : !scores
  %s = tile.dot %a, %a, %zeros : !half, !half -> !scores
  %whole = math.ceil %s : !scores
  %p = math.exp2 %whole : !scores
  return %p : !scores
}
