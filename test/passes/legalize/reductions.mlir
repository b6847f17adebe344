// RUN: tilenpu-opt %s --tile-legalize --cse | FileCheck %s

// CHECK-LABEL: @half_maximum_keeps_its_combiner
// CHECK: ^bb0
// CHECK-NEXT: arith.maximumf %{{.*}} : f16
func.func @half_maximum_keeps_its_combiner(%x: tensor<64xf16>) -> tensor<1xf16> attributes {tile.kernel} {
  %y = tile.reduce %x axis = 0 : tensor<64xf16> -> tensor<1xf16> {
  ^bb0(%a: f16, %b: f16):
    %max = arith.maximumf %a, %b : f16
    tile.yield %max : f16
  }
  return %y : tensor<1xf16>
}

// CHECK-LABEL: @bf16_is_summed_in_f32
// CHECK: %[[WIDE:.*]] = arith.extf %arg0
// CHECK: tile.reduce %[[WIDE]] axis = 0 : tensor<64xf32>
func.func @bf16_is_summed_in_f32(%x: tensor<64xbf16>) -> tensor<1xbf16> attributes {tile.kernel} {
  %y = tile.reduce %x axis = 0 : tensor<64xbf16> -> tensor<1xbf16> {
  ^bb0(%a: bf16, %b: bf16):
    %sum = arith.addf %a, %b : bf16
    tile.yield %sum : bf16
  }
  return %y : tensor<1xbf16>
}

// CHECK-LABEL: @argmax_is_two_plain_reductions
// CHECK: tile.reduce %{{\w+}} axis = 0 : tensor<64xf32> -> tensor<1xf32>
// CHECK: arith.maximumf
// CHECK: %[[CANDIDATES:.*]] = arith.select %{{.*}}, %arg1
// CHECK: tile.reduce %[[CANDIDATES]] axis = 0
// CHECK: arith.minsi
func.func @argmax_is_two_plain_reductions(%x: tensor<64xf32>, %i: tensor<64xi32>) -> tensor<1xi32>
    attributes {tile.kernel} {
  %max, %at = tile.reduce %x, %i axis = 0 : tensor<64xf32>, tensor<64xi32> -> tensor<1xf32>, tensor<1xi32> {
  ^bb0(%a: f32, %j: i32, %b: f32, %k: i32):
    %equal = arith.cmpf oeq, %a, %b : f32
    %earlier = arith.cmpi slt, %j, %k : i32
    %tie = arith.andi %equal, %earlier : i1
    %greater = arith.cmpf ogt, %a, %b : f32
    %wins = arith.ori %greater, %tie : i1
    %value = arith.select %wins, %a, %b : f32
    %index = arith.select %wins, %j, %k : i32
    tile.yield %value, %index : f32, i32
  }
  return %at : tensor<1xi32>
}
