// RUN: tilenpu-opt %s --tile-expand-atomics | FileCheck %s

// CHECK: tile.barrier {tilenpu.ticket = "inside"}
// CHECK-NEXT: %[[OLD:.*]] = tile.load
// CHECK-NEXT: %[[NEW:.*]] = arith.xori %[[OLD]]
// CHECK-NEXT: tile.store %[[NEW]]
// CHECK-NEXT: tile.barrier {tilenpu.ticket = "leaving"}
// CHECK-NEXT: tile.atomic <xor>
// CHECK-NEXT: tile.atomic <add>
func.func @kernel(%x: memref<?xi32>, %t: tensor<8xi32>, %any: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %apart = tile.atomic <xor> %t, %x[%c1] strides[%c1] : tensor<8xi32>, memref<?xi32>
  %may_meet = tile.atomic <xor> %t, %x[%c1] strides[%any] : tensor<8xi32>, memref<?xi32>
  %by_dma = tile.atomic <add> %t, %x[%c1] strides[%c1] : tensor<8xi32>, memref<?xi32>
  return
}
