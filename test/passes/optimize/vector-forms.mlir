// RUN: tilenpu-opt %s --tile-use-vector-forms | FileCheck %s

// CHECK-LABEL: @square
// CHECK-NOT: math.powf
// CHECK: arith.mulf %arg0, %arg0
func.func @square(%x: tensor<256xf32>) attributes {tile.kernel} {
  %two = arith.constant dense<2.0> : tensor<256xf32>
  %y = math.powf %x, %two : tensor<256xf32>
  tile.print "" (%y : tensor<256xf32>)
  return
}

// CHECK-LABEL: @any_power
// CHECK: scf.if
// CHECK: math.log
// CHECK: else
// CHECK: math.powf {{.*}} {tile.fallback}
func.func @any_power(%x: tensor<256xf32>, %e: tensor<256xf32>) attributes {tile.kernel} {
  %y = math.powf %x, %e : tensor<256xf32>
  tile.print "" (%y : tensor<256xf32>)
  return
}

// CHECK-LABEL: @shift_by_a_tile
// CHECK-COUNT-5: arith.select
// CHECK-NOT: arith.select
func.func @shift_by_a_tile(%x: tensor<256xi32>, %s: tensor<256xi32>) attributes {tile.kernel} {
  %y = arith.shrsi %x, %s : tensor<256xi32>
  tile.print "" (%y : tensor<256xi32>)
  return
}

// CHECK-LABEL: @few_elements
// CHECK: arith.shrsi %arg0, %arg1
func.func @few_elements(%x: tensor<8xi32>, %s: tensor<8xi32>) attributes {tile.kernel} {
  %y = arith.shrsi %x, %s : tensor<8xi32>
  tile.print "" (%y : tensor<8xi32>)
  return
}

// CHECK-LABEL: @long_join
// CHECK: scf.for
// CHECK: tile.join {{.*}} : tensor<1024xf32>
func.func @long_join(%a: tensor<4096xf32>) attributes {tile.kernel} {
  %y = tile.join %a, %a : tensor<4096xf32>
  tile.print "" (%y : tensor<4096x2xf32>)
  return
}

// CHECK-LABEL: @scan_along_rows
// CHECK: tile.transpose
// CHECK: tile.scan {{.*}} axis = 0 : tensor<64x16xf32>
// CHECK: tile.transpose
func.func @scan_along_rows(%x: tensor<16x64xf32>) attributes {tile.kernel} {
  %y = tile.scan %x axis = 1 : tensor<16x64xf32> -> tensor<16x64xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  tile.print "" (%y : tensor<16x64xf32>)
  return
}
