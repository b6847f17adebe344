// RUN: tilenpu-opt %s --tile-share-vector-work --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @rows
// CHECK-SAME: tile.shared_vector_work
// CHECK: tile.sub_block_id
// CHECK: {tile.cube} : memref<?xf32> -> tensor<16x16xf32>
// CHECK: tile.load {{.*}} tensor<8x16xf32>
// CHECK: scf.for {{.*}} -> (tensor<8x16xf32>)
// CHECK: tile.store {{.*}} tensor<8x16xf32>
func.func @rows(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %m = tile.load %x[%c0] strides [%c16, %c1] {tile.cube} : memref<?xf32> -> tensor<16x16xf32>
  tile.store %m, %y[%n] strides [%c16, %c1] {tile.cube} : tensor<16x16xf32>, memref<?xf32>
  %t = tile.load %x[%c0] strides [%c16, %c1] : memref<?xf32> -> tensor<16x16xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %t) -> tensor<16x16xf32> {
    %e = math.exp %v : tensor<16x16xf32>
    scf.yield %e : tensor<16x16xf32>
  }
  tile.store %r, %y[%c0] strides [%c16, %c1] : tensor<16x16xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @columns
// CHECK: tile.scan {{.*}} tensor<16x8xf32>
func.func @columns(%x: memref<?xf32>) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %t = tile.load %x[%c0] strides [%c16, %c1] : memref<?xf32> -> tensor<16x16xf32>
  %s = tile.scan %t axis = 0 : tensor<16x16xf32> -> tensor<16x16xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  tile.store %s, %x[%c0] strides [%c16, %c1] : tensor<16x16xf32>, memref<?xf32>
  return
}

// -----

// One range gives both the rows and the columns.
// CHECK-LABEL: @shared_range
// CHECK-DAG: tile.arange %{{.*}} : tensor<8xi32>
// CHECK-DAG: tile.arange %{{.*}} : tensor<16xi32>
// CHECK: tile.store {{.*}} tensor<8x16xi32>
func.func @shared_range(%x: memref<?xi32>, %from: i32) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %i = tile.arange %from : tensor<16xi32>
  %row = tile.reshape %i : tensor<16xi32> -> tensor<1x16xi32>
  %wide = tile.broadcast %row : tensor<1x16xi32> -> tensor<16x16xi32>
  %tall = tile.transpose %wide [1, 0] : tensor<16x16xi32> -> tensor<16x16xi32>
  %d = arith.subi %wide, %tall : tensor<16x16xi32>
  tile.store %d, %x[%c0] strides [%c16, %c1] : tensor<16x16xi32>, memref<?xi32>
  return
}

// -----

// CHECK-LABEL: @not_mixed
// CHECK-NOT: tile.sub_block_id
func.func @not_mixed(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<16xf32>
  tile.store %t, %y[%c0] strides [%c1] : tensor<16xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @reduced
// CHECK-NOT: tile.sub_block_id
func.func @reduced(%x: memref<?xf32>) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<256xf32>
  // expected-remark @below {{one vector sub-block does all the work: the axis to share is reduced here}}
  %s = tile.reduce %t axis = 0 : tensor<256xf32> -> tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  %wide = tile.broadcast %s : tensor<1xf32> -> tensor<256xf32>
  %d = arith.divf %t, %wide : tensor<256xf32>
  tile.store %d, %x[%c0] strides [%c1] : tensor<256xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @odd
// CHECK-NOT: tile.sub_block_id
func.func @odd(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<15xf32>
  // expected-remark @below {{one vector sub-block does all the work: an axis of 15 does not divide by 2}}
  tile.store %t, %y[%c0] strides [%c1] : tensor<15xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @one_element
// CHECK-NOT: tile.sub_block_id
func.func @one_element(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<1xf32>
  // expected-remark @below {{one vector sub-block does all the work: this stores one element}}
  tile.store %t, %y[%c0] strides [%c1] : tensor<1xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @symmetric
// CHECK-NOT: tile.sub_block_id
func.func @symmetric(%x: memref<?xf32>, %y: memref<?xf32>) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  // expected-remark @below {{one vector sub-block does all the work: this tile would be cut along two axes}}
  %t = tile.load %x[%c0] strides [%c16, %c1] : memref<?xf32> -> tensor<16x16xf32>
  %u = tile.transpose %t [1, 0] : tensor<16x16xf32> -> tensor<16x16xf32>
  %s = arith.addf %t, %u : tensor<16x16xf32>
  tile.store %s, %y[%c0] strides [%c16, %c1] : tensor<16x16xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @scalar_store
// CHECK-NOT: tile.sub_block_id
func.func @scalar_store(%x: memref<?xf32>, %v: f32) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  // expected-remark @below {{one vector sub-block does all the work: this scalar store must happen once}}
  memref.store %v, %x[%c0] : memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @overlap
// CHECK-NOT: tile.sub_block_id
func.func @overlap(%x: memref<?xf32>) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xf32> -> tensor<16xf32>
  // expected-remark @below {{one vector sub-block does all the work: this may access memory that the other one would write}}
  tile.store %t, %x[%c4] strides [%c1] : tensor<16xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @scatter
// CHECK-NOT: tile.sub_block_id
func.func @scatter(%x: memref<?xi32>, %y: memref<?xi32>) attributes {tile.kernel, tile.mixed} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides [%c1] : memref<?xi32> -> tensor<16xi32>
  // expected-remark @below {{both could scatter to one address here}}
  tile.store %t, %y[%c0] strides [%c0] indirect(%t : tensor<16xi32>) : tensor<16xi32>, memref<?xi32>
  return
}
