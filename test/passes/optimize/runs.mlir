// RUN: tilenpu-opt %s --tile-copy-runs --split-input-file --verify-diagnostics | FileCheck %s

// The index tile is computed only in the branch for short, ragged runs.
// CHECK-LABEL: @table
// CHECK-NOT: tile.arange
// CHECK: scf.if
// CHECK: scf.while
// CHECK: arith.remsi {{.*}} : i32
// CHECK: hivm.hir.load ins(%{{.*}} : memref<?x?xf32
// CHECK: hivm.hir.pipe_barrier[<PIPE_ALL>]
// CHECK: tile.arange
// CHECK: tile.load {{.*}} indirect
func.func @table(%x: memref<?xf32>, %out: memref<?xf32>, %start: i32, %n: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %i = tile.arange %start : tensor<1024xi32>
  %divisor = tensor.splat %n : tensor<1024xi32>
  %at = arith.remsi %i, %divisor : tensor<1024xi32>
  // expected-remark @below {{a copy for each stretch in which no quotient changes, unless}}
  %v = tile.load %x[%c0] strides[%c0] indirect(%at : tensor<1024xi32>) : memref<?xf32> -> tensor<1024xf32>
  tile.store %v, %out[%c0] strides[%c1] : tensor<1024xf32>, memref<?xf32>
  return
}

// -----

// A quotient alone repeats one element. Runs of a long constant length need no other form.
// CHECK-LABEL: @repeated
// CHECK-NOT: tile.arange
// CHECK: hivm.hir.vbrc
// CHECK-NOT: indirect
func.func @repeated(%x: memref<?xf32>, %out: memref<?xf32>, %start: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %i = tile.arange %start : tensor<1024xi32>
  %divisor = arith.constant dense<784> : tensor<1024xi32>
  %at = arith.divsi %i, %divisor : tensor<1024xi32>
  // expected-remark @below {{a copy for each stretch}}
  %v = tile.load %x[%c0] strides[%c0] indirect(%at : tensor<1024xi32>) : memref<?xf32> -> tensor<1024xf32>
  tile.store %v, %out[%c0] strides[%c1] : tensor<1024xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @elements_apart
// CHECK-NOT: scf.while
func.func @elements_apart(%out: memref<?xf32>, %start: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : tensor<1024xf32>
  %i = tile.arange %start : tensor<1024xi32>
  %divisor = arith.constant dense<784> : tensor<1024xi32>
  %at = arith.remsi %i, %divisor : tensor<1024xi32>
  tile.store %ones, %out[%c0] strides[%c1] indirect(%at : tensor<1024xi32>) : tensor<1024xf32>, memref<?xf32>
  return
}
