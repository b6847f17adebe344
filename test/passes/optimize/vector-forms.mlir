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

// CHECK-LABEL: @a_softmax_multiplies
// CHECK: arith.divf {{.*}} : tensor<16x1xf32>
// CHECK: arith.mulf {{.*}} : tensor<16x64xf32>
// CHECK: arith.divf {{.*}} : tensor<16x64xf32>
func.func @a_softmax_multiplies(%x: tensor<16x64xf32>) -> tensor<16x64xf32> attributes {tile.kernel} {
  %peak = tile.reduce %x axis = 1 : tensor<16x64xf32> -> tensor<16x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %max = arith.maximumf %a, %b : f32
    tile.yield %max : f32
  }
  %peaks = tile.broadcast %peak : tensor<16x1xf32> -> tensor<16x64xf32>
  %shifted = arith.subf %x, %peaks : tensor<16x64xf32>
  %p = math.exp %shifted : tensor<16x64xf32>
  %mass = tile.reduce %p axis = 1 : tensor<16x64xf32> -> tensor<16x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  %masses = tile.broadcast %mass : tensor<16x1xf32> -> tensor<16x64xf32>
  %y = arith.divf %p, %masses : tensor<16x64xf32>
  %by_any_other_column = arith.divf %y, %peaks : tensor<16x64xf32>
  return %by_any_other_column : tensor<16x64xf32>
}

// CHECK-LABEL: @positions_are_compared_as_halves
// CHECK: arith.cmpf olt, {{.*}} : tensor<64x64xf16>
func.func @positions_are_compared_as_halves(%limit: tensor<64x1xi32>) -> tensor<64x64xi1> attributes {tile.kernel} {
  %c0 = arith.constant 0 : i32
  %line = tile.arange %c0 : tensor<64xi32>
  %row = tile.reshape %line : tensor<64xi32> -> tensor<1x64xi32>
  %columns = tile.broadcast %row : tensor<1x64xi32> -> tensor<64x64xi32>
  %limits = tile.broadcast %limit : tensor<64x1xi32> -> tensor<64x64xi32>
  %y = arith.cmpi slt, %columns, %limits : tensor<64x64xi32>
  return %y : tensor<64x64xi1>
}

// CHECK-LABEL: @one_plus_tanh_is_a_sigmoid
// CHECK: math.exp
// CHECK: %[[Y:.*]] = arith.divf
// CHECK: return %[[Y]]
func.func @one_plus_tanh_is_a_sigmoid(%x: tensor<128xf32>) -> tensor<128xf32> attributes {tile.kernel} {
  %one = arith.constant dense<1.0> : tensor<128xf32>
  %t = math.tanh %x : tensor<128xf32>
  %y = arith.addf %one, %t : tensor<128xf32>
  return %y : tensor<128xf32>
}

// CHECK-LABEL: @flip
// CHECK-NOT: tile.flip
// CHECK: tile.gather {{.*}} axis = 0 : tensor<512xf16>, tensor<512xi32>
func.func @flip(%x: memref<?xf16>, %n: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %v = tile.load %x[%n] strides[%n, %c1] : memref<?xf16> -> tensor<8x64xf16>
  %back = tile.flip %v axis = 0 : tensor<8x64xf16>
  tile.store %back, %x[%n] strides[%n, %c1] : tensor<8x64xf16>, memref<?xf16>
  return
}

// CHECK-LABEL: @halves_of_rows
// CHECK-DAG: %[[A:.*]] = tensor.extract_slice %{{.*}}[0, 0] [8, 32]
// CHECK-DAG: %[[B:.*]] = tensor.extract_slice %{{.*}}[0, 32] [8, 32]
// CHECK: tensor.insert_slice %[[B]] into %{{.*}}[0, 0] [8, 32]
// CHECK: tensor.insert_slice %[[A]] into %{{.*}}[0, 32] [8, 32]
func.func @halves_of_rows(%x: tensor<8x2x32xf32>) attributes {tile.kernel} {
  %y = tile.flip %x axis = 1 : tensor<8x2x32xf32>
  tile.print "" (%y : tensor<8x2x32xf32>)
  return
}

// CHECK-LABEL: @only_clamped_halves_are_in_range
// CHECK: arith.fptoui %arg0 : tensor<256xf16> to tensor<256xi8>
// CHECK-NOT: math.trunc
// CHECK: arith.fptoui {{.*}} {tile.in_range} : tensor<256xf16> to tensor<256xi8>
func.func @only_clamped_halves_are_in_range(%x: tensor<256xf16>) attributes {tile.kernel} {
  %low = arith.constant dense<0.0> : tensor<256xf16>
  %high = arith.constant dense<255.0> : tensor<256xf16>
  %a = arith.fptoui %x : tensor<256xf16> to tensor<256xi8>
  %above = arith.maximumf %x, %low : tensor<256xf16>
  %between = arith.minimumf %above, %high : tensor<256xf16>
  %wide = arith.extf %between : tensor<256xf16> to tensor<256xf32>
  %b = arith.fptoui %wide : tensor<256xf32> to tensor<256xi8>
  tile.print "" (%a, %b : tensor<256xi8>, tensor<256xi8>)
  return
}

// CHECK-LABEL: @only_clamped_floats_need_no_wrapping
// CHECK: arith.fptosi {{.*}} : tensor<256xf32> to tensor<256xi8>
// CHECK: math.trunc
// CHECK: arith.fptosi {{.*}} : tensor<256xf16> to tensor<256xi8>
func.func @only_clamped_floats_need_no_wrapping(%x: tensor<256xf32>) attributes {tile.kernel} {
  %low = arith.constant dense<-128.0> : tensor<256xf32>
  %high = arith.constant dense<127.0> : tensor<256xf32>
  %above = arith.maxnumf %x, %low : tensor<256xf32>
  %a = arith.fptosi %above : tensor<256xf32> to tensor<256xi8>
  %between = arith.minnumf %above, %high : tensor<256xf32>
  %b = arith.fptosi %between : tensor<256xf32> to tensor<256xi8>
  tile.print "" (%a, %b : tensor<256xi8>, tensor<256xi8>)
  return
}
