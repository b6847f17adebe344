// RUN: tilenpu-opt %s --tile-pair-accesses --split-input-file | FileCheck %s

// CHECK-LABEL: @in_place
// CHECK: tile.load {{.*}} -> tensor<32xf32>
// CHECK: %[[HALF:.*]]:2 = tile.split
// CHECK: tile.join %[[HALF]]#1, %[[HALF]]#0
// CHECK: tile.store {{.*}} : tensor<32xf32>
// CHECK-NOT: tile.store
func.func @in_place(%x: memref<?xf32>, %even: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %odd = arith.addi %even, %c1 : index
  %a = tile.load %x[%even] strides[%c2] : memref<?xf32> -> tensor<16xf32>
  %b = tile.load %x[%odd] strides[%c2] : memref<?xf32> -> tensor<16xf32>
  tile.store %a, %x[%odd] strides[%c2] : tensor<16xf32>, memref<?xf32>
  tile.store %b, %x[%even] strides[%c2] : tensor<16xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @written_between
// CHECK-NOT: tile.split
func.func @written_between(%x: memref<?xf32>, %y: memref<?xf32>, %even: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %odd = arith.addi %even, %c1 : index
  %a = tile.load %x[%even] strides[%c2] : memref<?xf32> -> tensor<16xf32>
  tile.store %a, %x[%odd] strides[%c1] : tensor<16xf32>, memref<?xf32>
  %b = tile.load %x[%odd] strides[%c2] : memref<?xf32> -> tensor<16xf32>
  tile.store %b, %y[%even] strides[%c1] : tensor<16xf32>, memref<?xf32>
  return
}
