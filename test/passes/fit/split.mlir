// RUN: tilenpu-opt %s --tile-fit-to-chip=ub-elements=64 --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @fits
// CHECK-NOT: scf.for
// CHECK: tile.store {{.*}} tensor<64xf32>
func.func @fits(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<64xf32>
  tile.store %t, %y[%c0] strides [%c1] : tensor<64xf32>, memref<?xf32>
  return
}

// -----

// The bound moves with the chunk, and a shorter chunk follows the loop.
// CHECK-LABEL: @ragged_in_place
// CHECK: scf.for %[[AT:.*]] = %c0 to %c192 step %c64
// CHECK: %[[LEFT:.*]] = arith.subi %{{.*}}, %[[AT]]
// CHECK: tile.load %{{.*}}[%[[AT]]] strides[%c1] upper[%[[LEFT]]] {{.*}} tensor<64xf32>
// CHECK: tile.store
// CHECK: }
// CHECK: tile.load %{{.*}}[%c192] {{.*}} tensor<8xf32>
func.func @ragged_in_place(%x: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] upper [%n] : memref<?xf32> -> tensor<200xf32>
  // expected-remark @below {{200xf32 does not fit UB: split along axis 0 into 4 chunks of 64xf32; nothing is computed twice}}
  %e = math.exp %t : tensor<200xf32>
  tile.store %e, %x[%c0] strides [%c1] upper [%n] : tensor<200xf32>, memref<?xf32>
  return
}

// -----

// The row that all chunks share is loaded once.
// CHECK-LABEL: @rows
// CHECK: tile.load {{.*}} tensor<1x16xf32>
// CHECK: scf.for %{{.*}} = %c0 to %c32 step %c4
// CHECK: tile.reduce {{.*}} tensor<4x16xf32> -> tensor<4x1xf32>
// CHECK-NOT: scf.for
// CHECK: tile.store {{.*}} tensor<4x1xf32>
func.func @rows(%x: memref<?xf32>, %w: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %t = tile.load %x[%c0] strides [%c16, %c1] : memref<?xf32> -> tensor<32x16xf32>
  %row = tile.load %w[%c0] strides [%c16, %c1] : memref<?xf32> -> tensor<1x16xf32>
  %wide = tile.broadcast %row : tensor<1x16xf32> -> tensor<32x16xf32>
  // expected-remark @below {{split along axis 0 into 8 chunks of 4x16xf32}}
  %p = arith.mulf %t, %wide : tensor<32x16xf32>
  %s = tile.reduce %p axis = 1 : tensor<32x16xf32> -> tensor<32x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  tile.store %s, %y[%c0] strides [%c1, %c1] : tensor<32x1xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @carried
// CHECK: scf.for %{{.*}} = %c0 to %c256 step %c64
// CHECK: scf.for {{.*}} -> (tensor<64xf32>)
func.func @carried(%x: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %t) -> tensor<256xf32> {
    // expected-remark @below {{split along axis 0}}
    %e = math.exp %v : tensor<256xf32>
    scf.yield %e : tensor<256xf32>
  }
  tile.store %r, %x[%c0] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @scan
// CHECK: scf.for {{.*}} iter_args(%[[TOTAL:.*]] = %{{.*}}) -> (tensor<1xf32>)
// CHECK: tile.scan {{.*}} tensor<64xf32>
// CHECK: tile.broadcast %[[TOTAL]]
// CHECK: tensor.extract_slice %{{.*}}[63] [1] [1]
// CHECK: tile.store
func.func @scan(%x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  // expected-remark @below {{nothing is computed twice}}
  %s = tile.scan %t axis = 0 : tensor<256xf32> -> tensor<256xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  tile.store %s, %x[%c0] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}
