// RUN: tilenpu-opt %s --tile-legalize --cse | FileCheck %s

// CHECK-LABEL: @bf16_is_computed_in_f32
// CHECK: %[[WIDE:.*]] = arith.extf %arg0 : tensor<8xbf16> to tensor<8xf32>
// CHECK: %[[SUM:.*]] = arith.addf %[[WIDE]], %[[WIDE]] : tensor<8xf32>
// CHECK: arith.truncf %[[SUM]] : tensor<8xf32> to tensor<8xbf16>
func.func @bf16_is_computed_in_f32(%x: tensor<8xbf16>) -> tensor<8xbf16> attributes {tile.kernel} {
  %y = arith.addf %x, %x : tensor<8xbf16>
  return %y : tensor<8xbf16>
}

// CHECK-LABEL: @f16_stays
// CHECK-NEXT: arith.addf %arg0, %arg0 : tensor<8xf16>
func.func @f16_stays(%x: tensor<8xf16>) -> tensor<8xf16> attributes {tile.kernel} {
  %y = arith.addf %x, %x : tensor<8xf16>
  return %y : tensor<8xf16>
}

// CHECK-LABEL: @bytes_are_computed_in_i16
// CHECK: arith.sitofp %arg0 : tensor<8xi8> to tensor<8xf16>
// CHECK: %[[PRODUCT:.*]] = arith.muli %{{.*}} : tensor<8xi16>
// CHECK: arith.trunci %[[PRODUCT]] : tensor<8xi16> to tensor<8xi8>
func.func @bytes_are_computed_in_i16(%x: tensor<8xi8>) -> tensor<8xi8> attributes {tile.kernel} {
  %y = arith.muli %x, %x : tensor<8xi8>
  return %y : tensor<8xi8>
}

// CHECK-LABEL: @integers_are_ordered_by_their_maximum
// CHECK: %[[MAX:.*]] = arith.maxsi %arg0, %arg1
// CHECK: arith.cmpi ne, %[[MAX]], %arg0
func.func @integers_are_ordered_by_their_maximum(%a: tensor<8xi32>, %b: tensor<8xi32>) -> tensor<8xi1>
    attributes {tile.kernel} {
  %less = arith.cmpi slt, %a, %b : tensor<8xi32>
  return %less : tensor<8xi1>
}

// CHECK-LABEL: @few_elements_divide_only_by_powers_of_two
// CHECK: %[[SHIFTED:.*]] = arith.shrsi %{{.*}} : tensor<8xi32>
// CHECK-NOT: arith.divsi %arg0
// CHECK: arith.divsi %{{.*}}, %arg0
func.func @few_elements_divide_only_by_powers_of_two(%x: tensor<8xi32>) -> tensor<8xi32> attributes {tile.kernel} {
  %four = arith.constant dense<4> : tensor<8xi32>
  %quarter = arith.divsi %x, %four : tensor<8xi32>
  %y = arith.divsi %quarter, %x : tensor<8xi32>
  return %y : tensor<8xi32>
}

// CHECK-LABEL: @erf_is_decomposed
// CHECK-NOT: math.erf
// CHECK: arith.divf
// CHECK-NOT: math.erf
func.func @erf_is_decomposed(%x: tensor<8xf32>) -> tensor<8xf32> attributes {tile.kernel} {
  %y = math.erf %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @unsigned_bytes_widen_as_halves
// CHECK-NEXT: %[[HALVES:.*]] = arith.uitofp %arg0 : tensor<64xi8> to tensor<64xf16>
// CHECK-NEXT: arith.extf %[[HALVES]]
func.func @unsigned_bytes_widen_as_halves(%x: tensor<64xi8>) -> tensor<64xf32> attributes {tile.kernel} {
  %y = arith.uitofp %x : tensor<64xi8> to tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK-LABEL: @masks_move_as_halves
// CHECK: %[[HALVES:.*]] = arith.uitofp %arg0 : tensor<8x1xi1> to tensor<8x1xf16>
// CHECK: %[[WIDE:.*]] = tile.broadcast %[[HALVES]]
// CHECK: arith.cmpf une, %[[WIDE]]
func.func @masks_move_as_halves(%m: tensor<8x1xi1>) -> tensor<8x16xi1> attributes {tile.kernel} {
  %wide = tile.broadcast %m : tensor<8x1xi1> -> tensor<8x16xi1>
  return %wide : tensor<8x16xi1>
}

// CHECK-LABEL: @fp8_is_kept_as_bytes
// CHECK: %[[BYTES:.*]] = tile.reinterpret %arg0 : memref<?xf8E5M2> -> memref<?xi8>
// CHECK: tile.load %[[BYTES]]{{.*}} -> tensor<8xi8>
// CHECK-NOT: f8E5M2
func.func @fp8_is_kept_as_bytes(%x: memref<?xf8E5M2>, %i: index) -> tensor<8xf32> attributes {tile.kernel} {
  %t = tile.load %x[%i] strides[%i] : memref<?xf8E5M2> -> tensor<8xf8E5M2>
  %y = arith.extf %t : tensor<8xf8E5M2> to tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @large_angles_fall_back
// CHECK: scf.if
// CHECK-NOT: math.sin
// CHECK: } else {
// CHECK-NEXT: math.sin %arg0 {tile.fallback}
func.func @large_angles_fall_back(%x: tensor<64xf32>) -> tensor<64xf32> attributes {tile.kernel} {
  %y = math.sin %x : tensor<64xf32>
  return %y : tensor<64xf32>
}
