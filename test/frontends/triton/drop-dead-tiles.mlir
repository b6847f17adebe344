// RUN: tilenpu-opt %s --tt-drop-dead-tiles | FileCheck %s

// CHECK-LABEL: @one_of_two
// CHECK: scf.while {{.*}} : (tensor<8xf32>) -> tensor<8xf32>
// CHECK-NOT: arith.addi
// CHECK: arith.addf
func.func @one_of_two(%x: memref<?xf32>, %more: i1, %at: index) attributes {tile.kernel} {
  %indices = arith.constant dense<1> : tensor<8xi32>
  %values = arith.constant dense<1.0> : tensor<8xf32>
  %last:2 = scf.while (%i = %indices, %v = %values) : (tensor<8xi32>, tensor<8xf32>) -> (tensor<8xi32>, tensor<8xf32>) {
    scf.condition(%more) %i, %v : tensor<8xi32>, tensor<8xf32>
  } do {
  ^bb0(%i: tensor<8xi32>, %v: tensor<8xf32>):
    %j = arith.addi %i, %i : tensor<8xi32>
    %w = arith.addf %v, %v : tensor<8xf32>
    scf.yield %j, %w : tensor<8xi32>, tensor<8xf32>
  }
  tile.store %last#1, %x[%at] strides [%at] : tensor<8xf32>, memref<?xf32>
  return
}
