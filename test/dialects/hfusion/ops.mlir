// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt | FileCheck %s

func.func @f(%x: tensor<4x8xf32>, %i: tensor<4x8xi32>, %v: tensor<4xf32>, %w: tensor<4xi32>, %m: memref<8xi32>, %n: index) {
  // CHECK: hfusion.elemwise_binary {fun = #hfusion.binary_fn<mod>} ins(%arg0, %arg0 : tensor<4x8xf32>, tensor<4x8xf32>) outs(%arg0 : tensor<4x8xf32>) -> tensor<4x8xf32>
  %0 = hfusion.elemwise_binary {fun = #hfusion.binary_fn<mod>} ins(%x, %x : tensor<4x8xf32>, tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  // CHECK: hfusion.elemwise_unary {fun = #hfusion.unary_fn<relu>} ins(%arg0 : tensor<4x8xf32>) outs(%arg0 : tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = hfusion.elemwise_unary {fun = #hfusion.unary_fn<relu>} ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  // CHECK: hfusion.cast {round_mode = #hfusion.round_mode<floor>} ins(%arg0 : tensor<4x8xf32>) outs(%arg1 : tensor<4x8xi32>) -> tensor<4x8xi32>
  %2 = hfusion.cast {round_mode = #hfusion.round_mode<floor>} ins(%x : tensor<4x8xf32>) outs(%i : tensor<4x8xi32>) -> tensor<4x8xi32>
  // CHECK: hfusion.bitcast ins(%arg0 : tensor<4x8xf32>) outs(%arg1 : tensor<4x8xi32>) -> tensor<4x8xi32>
  %3 = hfusion.bitcast ins(%x : tensor<4x8xf32>) outs(%i : tensor<4x8xi32>) -> tensor<4x8xi32>
  // CHECK: hfusion.isnan %arg0 : tensor<4x8xf32> -> tensor<4x8xi1>
  %4 = hfusion.isnan %x : tensor<4x8xf32> -> tensor<4x8xi1>
  // CHECK: hfusion.compare {compare_fn = #hfusion.compare_fn<vlt>} ins(%arg0, %arg0 : tensor<4x8xf32>, tensor<4x8xf32>) outs(%{{.*}} : tensor<4x8xi1>) -> tensor<4x8xi1>
  %5 = hfusion.compare {compare_fn = #hfusion.compare_fn<vlt>} ins(%x, %x : tensor<4x8xf32>, tensor<4x8xf32>) outs(%4 : tensor<4x8xi1>) -> tensor<4x8xi1>
  // CHECK: hfusion.select ins(%{{.*}}, %arg0, %arg0 : tensor<4x8xi1>, tensor<4x8xf32>, tensor<4x8xf32>) outs(%arg0 : tensor<4x8xf32>) -> tensor<4x8xf32>
  %6 = hfusion.select ins(%5, %x, %x : tensor<4x8xi1>, tensor<4x8xf32>, tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  // CHECK: hfusion.mulext %arg1, %arg1 : tensor<4x8xi32>
  %7:2 = hfusion.mulext %i, %i : tensor<4x8xi32>
  // CHECK: hfusion.deinterleave %arg0 channel<1> : tensor<4x8xf32> -> tensor<4x4xf32>
  %8 = hfusion.deinterleave %x channel<1> : tensor<4x8xf32> -> tensor<4x4xf32>
  // CHECK: hfusion.interleave %{{.*}}, %{{.*}} : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x8xf32>
  %9 = hfusion.interleave %8, %8 : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x8xf32>
  // CHECK: hfusion.reduce_with_index {tie_break_left = true} <max> ins(%arg0 : tensor<4x8xf32>) outs(%arg2, %arg3 : tensor<4xf32>, tensor<4xi32>) dimensions = [1] -> tensor<4xf32>, tensor<4xi32>
  %10:2 = hfusion.reduce_with_index {tie_break_left = true} <max> ins(%x : tensor<4x8xf32>) outs(%v, %w : tensor<4xf32>, tensor<4xi32>) dimensions = [1] -> tensor<4xf32>, tensor<4xi32>
  // CHECK: hfusion.histogram %arg3, 32 : tensor<4xi32> -> tensor<32xi32>
  %11 = hfusion.histogram %w, 32 : tensor<4xi32> -> tensor<32xi32>
  // CHECK: hfusion.arange offset[%arg5] strides[%arg5] outs(%arg3 : tensor<4xi32>) -> tensor<4xi32>
  %12 = hfusion.arange offset[%n] strides[%n] outs(%w : tensor<4xi32>) -> tensor<4xi32>
  // CHECK: hfusion.gather ins(%arg0, %arg1 : tensor<4x8xf32>, tensor<4x8xi32>) outs(%arg0 : tensor<4x8xf32>) axis = 1 -> tensor<4x8xf32>
  %13 = hfusion.gather ins(%x, %i : tensor<4x8xf32>, tensor<4x8xi32>) outs(%x : tensor<4x8xf32>) axis = 1 -> tensor<4x8xf32>
  // CHECK: hfusion.cumprod %arg0 : tensor<4x8xf32> cum_dims = [0] reverse = false -> tensor<4x8xf32>
  %14 = hfusion.cumprod %x : tensor<4x8xf32> cum_dims = [0] reverse = false -> tensor<4x8xf32>
  // CHECK: hfusion.sort ins(%arg2 : tensor<4xf32>) descending = false sort_axis = 0 -> tensor<4xf32>
  %15 = hfusion.sort ins(%v : tensor<4xf32>) descending = false sort_axis = 0 -> tensor<4xf32>
  // CHECK: hfusion.flip %arg0 : tensor<4x8xf32> flip_axis = 1 -> tensor<4x8xf32>
  %16 = hfusion.flip %x : tensor<4x8xf32> flip_axis = 1 -> tensor<4x8xf32>
  // CHECK: hfusion.atomic_rmw ins(%arg4 : memref<8xi32>) outs(%arg4 : memref<8xi32>) atomic_kind = <add>
  hfusion.atomic_rmw ins(%m : memref<8xi32>) outs(%m : memref<8xi32>) atomic_kind = <add>
  // CHECK: hfusion.atomic_cas ins(%arg4, %arg4 : memref<8xi32>, memref<8xi32>) outs(%arg4 : memref<8xi32>)
  hfusion.atomic_cas ins(%m, %m : memref<8xi32>, memref<8xi32>) outs(%m : memref<8xi32>)
  // CHECK: hfusion.atomic_xchg ins(%arg4 : memref<8xi32>) outs(%arg4 : memref<8xi32>)
  hfusion.atomic_xchg ins(%m : memref<8xi32>) outs(%m : memref<8xi32>)
  // CHECK: hfusion.load ins(%arg4 : memref<8xi32>) outs(%arg4 : memref<8xi32>)
  hfusion.load ins(%m : memref<8xi32>) outs(%m : memref<8xi32>)
  // CHECK: hfusion.print "x" {hex = false} %arg0 : tensor<4x8xf32>
  hfusion.print "x" {hex = false} %x : tensor<4x8xf32>
  // CHECK: hfusion.assert "is NaN" %{{.*}} : tensor<4x8xi1>
  hfusion.assert "is NaN" %4 : tensor<4x8xi1>
  // CHECK: hfusion.barrier
  hfusion.barrier
  return
}
