// RUN: tilenpu-opt %s --convert-hfusion-to-upstream | FileCheck %s

// CHECK-LABEL: @dynamic
// CHECK: %[[HALF:.*]] = tensor.dim %arg0
// CHECK: %[[WHOLE:.*]] = arith.muli %[[HALF]], %c2
// CHECK: %[[EMPTY:.*]] = tensor.empty(%[[WHOLE]]) : tensor<4x?xf32>
// CHECK: linalg.generic {{.*}} outs(%[[EMPTY]] : tensor<4x?xf32>)
func.func @dynamic(%x: tensor<4x?xf32>) -> tensor<4x?xf32> {
  %y = hfusion.interleave %x, %x : tensor<4x?xf32>, tensor<4x?xf32> -> tensor<4x?xf32>
  return %y : tensor<4x?xf32>
}

// Inputs are cast to the output's type. An atomic store has no form upstream.
// CHECK-LABEL: @on_memrefs
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 : memref<8xf16>, f32) outs(%arg2 : memref<8xf32>)
// CHECK: arith.extf
// CHECK: math.powf
// CHECK: hfusion.store
func.func @on_memrefs(%x: memref<8xf16>, %power: f32, %y: memref<8xf32>) {
  hfusion.elemwise_binary {fun = #hfusion.binary_fn<powf>} ins(%x, %power : memref<8xf16>, f32) outs(%y : memref<8xf32>)
  hfusion.store {atomic_kind = #hfusion.atomic_kind<add>} ins(%y : memref<8xf32>) outs(%y : memref<8xf32>)
  return
}
