// RUN: tilenpu-opt %s --linalg-batch-loops | FileCheck %s

// The marked loop becomes one load. The other may depend on its order, and stays.
// CHECK-LABEL: func.func @elements
// CHECK-NOT: scf.for
// CHECK: tile.load %arg0{{.*}} -> tensor<16xf32>
// CHECK: scf.for
// CHECK: memref.store
func.func @elements(%x: memref<?xf32>, %out: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %empty = tensor.empty() : tensor<16xf32>
  %all = scf.for %i = %c0 to %c16 step %c1 iter_args(%some = %empty) -> tensor<16xf32> {
    %value = memref.load %x[%i] : memref<?xf32>
    %more = tensor.insert %value into %some[%i] : tensor<16xf32>
    scf.yield %more : tensor<16xf32>
  } {ExtractedLoadOrStore}
  scf.for %i = %c0 to %c16 step %c1 {
    %value = tensor.extract %all[%i] : tensor<16xf32>
    memref.store %value, %out[%i] : memref<?xf32>
  }
  return
}
