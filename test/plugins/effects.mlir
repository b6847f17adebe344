// RUN: tilenpu-opt %s --load-pass-plugin=%S/Inputs/collective.py --tile-fit-to-chip=ub-elements=8192 2>/dev/null | FileCheck %s

// The tile is too large to keep, and may not be loaded again once the plugin's op has written %x.
// CHECK-LABEL: @written_between
// CHECK: tile.load %arg0
// CHECK: comm.all_reduce
// CHECK-NOT: tile.load %arg0
// CHECK: return
func.func @written_between(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %old = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<65536xf32>
  comm.all_reduce %x : memref<?xf32>
  tile.store %old, %y[%c0] strides[%c1] : tensor<65536xf32>, memref<?xf32>
  return
}

// CHECK-LABEL: @another_array
// CHECK-NOT: tile.workspace
// CHECK: comm.all_reduce
// CHECK: tile.load %arg0
func.func @another_array(%x: memref<?xf32>, %y: memref<?xf32>, %z: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %old = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<65536xf32>
  comm.all_reduce %z : memref<?xf32>
  tile.store %old, %y[%c0] strides[%c1] : tensor<65536xf32>, memref<?xf32>
  return
}
