// RUN: tilenpu-opt %s --tile-fit-to-chip="ub-elements=256 l0c-elements=1024 l1-bytes=2048" --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @rows_and_columns
// CHECK-DAG: scf.for %{{.*}} = %c0 to %c64 step %c32
// CHECK-DAG: scf.for %{{.*}} = %c0 to %c128 step %c32
// CHECK: tile.dot {{.*}} tensor<32x16xf16>, tensor<16x32xf16> -> tensor<32x32xf32>
func.func @rows_and_columns(%a: memref<?xf16>, %b: memref<?xf16>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c128 = arith.constant 128 : index
  %l = tile.load %a[%c0] strides [%c16, %c1] : memref<?xf16> -> tensor<64x16xf16>
  %r = tile.load %b[%c0] strides [%c128, %c1] : memref<?xf16> -> tensor<16x128xf16>
  %zero = arith.constant dense<0.0> : tensor<64x128xf32>
  // expected-remark @below {{64x128xf32 does not fit L0C: split along axis 0 into 2 chunks of 32x128xf32}}
  // expected-remark @below {{32x128xf32 does not fit L0C: split along axis 1}}
  %p = tile.dot %l, %r, %zero : tensor<64x16xf16>, tensor<16x128xf16> -> tensor<64x128xf32>
  tile.store %p, %y[%c0] strides [%c128, %c1] : tensor<64x128xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @depth
// CHECK: scf.for %{{.*}} = %c0 to %c128 step %c32 iter_args(%[[ACC:.*]] = %
// CHECK: tile.dot %{{.*}}, %{{.*}}, %[[ACC]] : tensor<32x32xf16>, tensor<32x32xf16>
func.func @depth(%a: memref<?xf16>, %b: memref<?xf16>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %l = tile.load %a[%c0] strides [%c128, %c1] : memref<?xf16> -> tensor<32x128xf16>
  %r = tile.load %b[%c0] strides [%c32, %c1] : memref<?xf16> -> tensor<128x32xf16>
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  // expected-remark @below {{32x128xf16 does not fit L1: streamed along axis 1 in 4 chunks of 32x32xf16}}
  %p = tile.dot %l, %r, %zero : tensor<32x128xf16>, tensor<128x32xf16> -> tensor<32x32xf32>
  tile.store %p, %y[%c0] strides [%c32, %c1] : tensor<32x32xf32>, memref<?xf32>
  return
}

// -----

// The vector unit's smaller tiles do not shrink the cube's.
// CHECK-LABEL: @epilogue
// CHECK: %[[PRODUCT:.*]] = tile.dot {{.*}} -> tensor<32x32xf32>
// CHECK: tile.store %[[PRODUCT]]
// CHECK: scf.for
// CHECK: math.exp %{{.*}} : tensor<8x32xf32>
func.func @epilogue(%a: memref<?xf16>, %b: memref<?xf16>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %l = tile.load %a[%c0] strides [%c16, %c1] : memref<?xf16> -> tensor<32x16xf16>
  %r = tile.load %b[%c0] strides [%c32, %c1] : memref<?xf16> -> tensor<16x32xf16>
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  // expected-remark @below {{is spilled, as it passes from the cube to the vector unit}}
  %p = tile.dot %l, %r, %zero : tensor<32x16xf16>, tensor<16x32xf16> -> tensor<32x32xf32>
  // expected-remark @below {{split along axis 0 into 4 chunks of 8x32xf32}}
  %e = math.exp %p : tensor<32x32xf32>
  tile.store %e, %y[%c0] strides [%c32, %c1] : tensor<32x32xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @prologue
// CHECK: math.exp %{{.*}} : tensor<8x32xf16>
// CHECK: tile.dot {{.*}} tensor<32x32xf16>, tensor<32x32xf16>
func.func @prologue(%a: memref<?xf16>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %t = tile.load %a[%c1] strides [%c32, %c1] : memref<?xf16> -> tensor<32x32xf16>
  // expected-remark @below {{is spilled, as it passes from the vector unit to the cube}}
  // expected-remark @below {{split along axis 0 into 4 chunks of 8x32xf16}}
  %e = math.exp %t : tensor<32x32xf16>
  %p = tile.dot %e, %e, %zero : tensor<32x32xf16>, tensor<32x32xf16> -> tensor<32x32xf32>
  tile.store %p, %y[%c1] strides [%c32, %c1] : tensor<32x32xf32>, memref<?xf32>
  return
}
