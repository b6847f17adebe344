// RUN: tilenpu-opt %s --tile-gather-on-chip --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @table
// CHECK: arith.minimumf
// CHECK: arith.maximumf
// CHECK: scf.if
// CHECK: %[[WINDOW:.*]] = tile.load {{.*}} upper{{.*}} -> tensor<2048xf32>
// CHECK: tile.gather %[[WINDOW]]
// CHECK: else
// CHECK: tile.load {{.*}} indirect
func.func @table(%codes: memref<?xi32>, %table: memref<?xf32>, %out: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %at = tile.load %codes[%c0] strides[%c1] : memref<?xi32> -> tensor<256xi32>
  // expected-remark @below {{unless a tile's addresses all lie within 2048 elements}}
  %v = tile.load %table[%c0] strides[%c0] indirect(%at : tensor<256xi32>) : memref<?xf32> -> tensor<256xf32>
  tile.store %v, %out[%c0] strides[%c1] : tensor<256xf32>, memref<?xf32>
  return
}

// -----

// Other programs may be writing between the elements that this one reads.
// CHECK-LABEL: @written
// CHECK-NOT: tile.gather
func.func @written(%codes: memref<?xi32>, %x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %at = tile.load %codes[%c0] strides[%c1] : memref<?xi32> -> tensor<256xi32>
  %v = tile.load %x[%c0] strides[%c0] indirect(%at : tensor<256xi32>) : memref<?xf32> -> tensor<256xf32>
  tile.store %v, %x[%c0] strides[%c1] : tensor<256xf32>, memref<?xf32>
  return
}
