// RUN: tilenpu-opt %s --tile-fit-to-chip=ub-elements=64 --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @two_passes_in_place
// CHECK-NOT: tile.workspace
// CHECK: scf.for
// CHECK: tile.load
// CHECK: tile.reduce {{.*}} tensor<64xf32> -> tensor<1xf32>
// CHECK: scf.for
// CHECK: tile.load
// CHECK: tile.store
func.func @two_passes_in_place(%x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  // expected-remark @below {{256xf32 does not fit UB: streamed along axis 0 in 4 chunks of 64xf32; this pass reads 1024 bytes}}
  %s = tile.reduce %t axis = 0 : tensor<256xf32> -> tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  %wide = tile.broadcast %s : tensor<1xf32> -> tensor<256xf32>
  %d = arith.divf %t, %wide : tensor<256xf32>
  // expected-remark @below {{streamed along axis 0}}
  tile.store %d, %x[%c0] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @overlap
// CHECK: %[[SPILL:.*]] = tile.workspace : memref<256xf32>
// CHECK: tile.store %{{.*}}, %[[SPILL]]
// CHECK: scf.for
// CHECK: tile.load %[[SPILL]]
func.func @overlap(%x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  // expected-remark @below {{256xf32 is spilled, as the memory that it came from may change: 1024 bytes of workspace a block}}
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  // expected-remark @below {{streamed}}
  tile.store %t, %x[%c8] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @carried
// CHECK: %[[SPILL:.*]] = tile.workspace
// CHECK-NOT: iter_args({{.*}}) -> (tensor<256xf32>)
// CHECK: arith.divf
// CHECK: tile.store %{{.*}}, %[[SPILL]]
func.func @carried(%x: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  // expected-remark @below {{is spilled, as a loop or branch carries it}}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %first) -> tensor<256xf32> {
    // expected-remark @below {{streamed}}
    %s = tile.reduce %t axis = 0 : tensor<256xf32> -> tensor<1xf32> {
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    %wide = tile.broadcast %s : tensor<1xf32> -> tensor<256xf32>
    %d = arith.divf %t, %wide : tensor<256xf32>
    scf.yield %d : tensor<256xf32>
  }
  tile.store %r, %x[%c0] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @sort
// CHECK: scf.for %{{.*}} = %c0 to %c4 step %c1
// CHECK: tile.sort {{.*}} tensor<64xf32>
// CHECK: scf.for %{{.*}} = %c32 to %c224 step %c64
// CHECK: tile.sort {{.*}} tensor<64xf32>
func.func @sort(%x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-remark @below {{is spilled, as it is sorted in 8 passes}}
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  %s = tile.sort %t axis = 0 : tensor<256xf32>
  // expected-remark @below {{streamed}}
  tile.store %s, %x[%c0] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @gather
// CHECK: %[[SPILL:.*]] = tile.workspace
// CHECK: tile.load %[[SPILL]]{{.*}} indirect
func.func @gather(%x: memref<?xf32>, %at: memref<?xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-remark @below {{is spilled, as any of its elements may be gathered}}
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  %i = tile.load %at[%c0] strides [%c1] : memref<?xi32> -> tensor<8xi32>
  %g = tile.gather %t[%i] axis = 0 : tensor<256xf32>, tensor<8xi32> -> tensor<8xf32>
  tile.store %g, %x[%c0] strides [%c1] : tensor<8xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @print
// CHECK: scf.for
// CHECK: tile.print {{.*}} tensor<64xf32>
func.func @print(%x: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  // expected-remark @below {{the indices that are printed start again in each}}
  tile.print "t: " (%t : tensor<256xf32>)
  return
}

// -----

// CHECK-LABEL: @reshape
// CHECK: %[[SPILL:.*]] = tile.workspace : memref<187xf32>
// CHECK: tile.load %[[SPILL]]{{.*}} strides[%c11, %c1]
func.func @reshape(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  // expected-remark @below {{is spilled, as its chunks do not survive a reshape}}
  %t = tile.load %x[%c0] strides [%c32, %c1] : memref<?xf32> -> tensor<11x17xf32>
  %r = tile.reshape %t : tensor<11x17xf32> -> tensor<17x11xf32>
  // expected-remark @below {{streamed}}
  tile.store %r, %y[%c0] strides [%c32, %c1] : tensor<17x11xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @slices
// CHECK-NOT: tensor.{{extract|insert}}
// CHECK: memref.load
func.func @slices(%x: memref<?xf32>, %at: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  // expected-remark @below {{is spilled, as a slice is read from it}}
  // expected-remark @below {{is spilled, as a slice is written into it}}
  %t = tile.load %x[%at] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  %part = tensor.extract_slice %t[%at] [8] [2] : tensor<256xf32> to tensor<8xf32>
  // expected-remark @below {{is spilled, as one element is read from it}}
  %new = tensor.insert_slice %part into %t[3] [8] [1] : tensor<8xf32> into tensor<256xf32>
  %element = tensor.extract %new[%at] : tensor<256xf32>
  memref.store %element, %x[%at] : memref<?xf32>
  return
}

// -----

// An atomic happens once, however often its result is needed.
// CHECK-LABEL: @atomic
// CHECK: tile.atomic {{.*}} tensor<64xf32>
// CHECK-NOT: tile.atomic
func.func @atomic(%x: memref<?xf32>, %at: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : tensor<256xf32>
  // expected-remark @below {{it is computed without reading global memory}}
  // expected-remark @below {{is spilled, as it is computed in chunks and used later}}
  %old = tile.atomic <add> %ones, %x[%at] strides [%c1] : tensor<256xf32>, memref<?xf32>
  // expected-remark @below {{streamed}}
  tile.store %old, %x[%c1] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}
