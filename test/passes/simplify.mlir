// RUN: tilenpu-opt %s --tile-simplify | FileCheck %s

// CHECK-LABEL: @uniform_arithmetic_is_scalar
// CHECK: %[[SUM:.*]] = arith.addf %arg0, %{{.*}} : f32
// CHECK: %[[TILE:.*]] = tensor.splat %[[SUM]] : tensor<4x8xf32>
// CHECK-NEXT: return %[[TILE]]
func.func @uniform_arithmetic_is_scalar(%x: f32) -> tensor<4x8xf32> {
  %one = arith.constant dense<1.0> : tensor<32xf32>
  %all = tensor.splat %x : tensor<32xf32>
  %sum = arith.addf %all, %one : tensor<32xf32>
  %rows = tile.reshape %sum : tensor<32xf32> -> tensor<4x8xf32>
  return %rows : tensor<4x8xf32>
}

// CHECK-LABEL: @arithmetic_before_broadcast
// CHECK-NEXT: %[[NARROW:.*]] = math.exp %arg0 : tensor<4x1xf32>
// CHECK-NEXT: tile.broadcast %[[NARROW]]
func.func @arithmetic_before_broadcast(%x: tensor<4x1xf32>) -> tensor<4x8xf32> {
  %wide = tile.broadcast %x : tensor<4x1xf32> -> tensor<4x8xf32>
  %y = math.exp %wide : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @outer_sum_stays_wide
// CHECK: arith.addf %{{.*}} : tensor<4x8xf32>
func.func @outer_sum_stays_wide(%x: tensor<4x1xf32>, %y: tensor<1x8xf32>) -> tensor<4x8xf32> {
  %a = tile.broadcast %x : tensor<4x1xf32> -> tensor<4x8xf32>
  %b = tile.broadcast %y : tensor<1x8xf32> -> tensor<4x8xf32>
  %sum = arith.addf %a, %b : tensor<4x8xf32>
  return %sum : tensor<4x8xf32>
}

// CHECK-LABEL: @transposes_cancel
// CHECK-NEXT: return %arg0
func.func @transposes_cancel(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %t = tile.transpose %x [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  %back = tile.transpose %t [1, 0] : tensor<8x4xf32> -> tensor<4x8xf32>
  return %back : tensor<4x8xf32>
}

// CHECK-LABEL: @transposing_a_unit_axis_moves_nothing
// CHECK-NEXT: tile.reshape %arg0 : tensor<4x1xf32> -> tensor<1x4xf32>
func.func @transposing_a_unit_axis_moves_nothing(%x: tensor<4x1xf32>) -> tensor<1x4xf32> {
  %t = tile.transpose %x [1, 0] : tensor<4x1xf32> -> tensor<1x4xf32>
  return %t : tensor<1x4xf32>
}

// CHECK-LABEL: @bounds_need_no_clamp
// CHECK-NOT: arith.minsi
// CHECK: %[[N:.*]] = arith.index_cast %arg2
// CHECK: %[[LEFT:.*]] = arith.subi %[[N]], %arg1
// CHECK: tile.store {{.*}} upper[%[[LEFT]]]
func.func @bounds_need_no_clamp(%x: memref<?xf32>, %start: index, %length: i32, %v: tensor<8xf32>) attributes {tile.kernel} {
  %n = arith.index_cast %length : i32 to index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %whole = arith.addi %start, %c8 : index
  %end = arith.maxsi %start, %n : index
  %least = arith.minsi %whole, %end : index
  %count = arith.subi %least, %start : index
  tile.store %v, %x[%start] strides[%c1] upper[%count] : tensor<8xf32>, memref<?xf32>
  return
}
