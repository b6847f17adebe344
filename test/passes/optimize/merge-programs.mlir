// RUN: tilenpu-opt %s --tile-merge-programs=most-elements=1024 --split-input-file --verify-diagnostics | FileCheck %s

// The scalar of each program becomes a lane of a tile, and its store a copy. The weights are shared.
// CHECK-LABEL: @rows
// CHECK-SAME: tilenpu.merges_from = 96
// CHECK: tile.per_block
// CHECK: scf.while
// CHECK: scf.for
// CHECK: tile.load {{.*}} upper[%[[LIVE:\w+]], {{.*}} -> tensor<8x128xf32>
// CHECK: tile.load {{.*}} -> tensor<128xf32>
// CHECK: tile.reduce {{.*}} axis = 1 : tensor<8x128xf32> -> tensor<8x1xf32>
// CHECK: math.sqrt {{.*}} : tensor<8xf32>
// CHECK: tile.store {{.*}} upper[%[[LIVE]]] : tensor<8xf32>
// CHECK: {tilenpu.group_loop, tilenpu.program_loop}
// CHECK: tile.yield
// CHECK: tile.program_id 0
// CHECK: memref.store
func.func @rows(%x: memref<?xf32>, %w: memref<?xf32>, %out: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  // expected-remark @below {{up to 8 programs along axis 0 run as one, in a grid of 96 or more}}
  %id = tile.program_id 0
  %row = arith.index_cast %id : i32 to index
  %at = arith.muli %row, %c128 : index
  %v = tile.load %x[%at] strides[%c1] : memref<?xf32> -> tensor<128xf32>
  %weights = tile.load %w[%c0] strides[%c1] : memref<?xf32> -> tensor<128xf32>
  %product = arith.mulf %v, %weights : tensor<128xf32>
  %sums = tile.reduce %product axis = 0 : tensor<128xf32> -> tensor<1xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  %sum = tensor.extract %sums[%c0] : tensor<1xf32>
  %root = math.sqrt %sum : f32
  memref.store %root, %out[%row] : memref<?xf32>
  return
}

// -----

// Neighbours along axis 1 have neighbouring columns, so the new axis is next to last.
// CHECK-LABEL: @columns
// CHECK: tile.load {{.*}} -> tensor<16x8x8xf32>
func.func @columns(%x: memref<?xf32>, %pitch: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %i = tile.program_id 0
  // expected-remark @below {{along axis 1}}
  %j = tile.program_id 1
  %matrix = arith.index_cast %i : i32 to index
  %block = arith.index_cast %j : i32 to index
  %start = arith.muli %matrix, %pitch : index
  %column = arith.muli %block, %c8 : index
  %at = arith.addi %start, %column : index
  %v = tile.load %x[%at] strides[%pitch, %c1] : memref<?xf32> -> tensor<16x8xf32>
  %negated = arith.negf %v : tensor<16x8xf32>
  tile.store %negated, %x[%at] strides[%pitch, %c1] : tensor<16x8xf32>, memref<?xf32>
  return
}

// -----

// A group ends where the test changes, which bisection finds, so the branch stays scalar.
// CHECK-LABEL: @early_return
// CHECK: %{{.*}}:2 = scf.for
// CHECK: scf.if
// CHECK-NOT: mask
// CHECK: tile.store {{.*}} : tensor<1024xi32>
func.func @early_return(%out: memref<?xi32>, %n: i32) attributes {tile.kernel} {
  // expected-remark @below {{up to 1024 programs}}
  %id = tile.program_id 0
  %inside = arith.cmpi slt, %id, %n : i32
  scf.if %inside {
    %at = arith.index_cast %id : i32 to index
    memref.store %id, %out[%at] : memref<?xi32>
  }
  return
}

// -----

// A loaded offset gives each row its own address, and a loaded condition its own mask.
// CHECK-LABEL: @loaded
// CHECK: tile.load {{.*}} -> tensor<16xi32>
// CHECK: tile.store {{.*}} indirect(%{{.*}} : tensor<16x1xi32>) mask(%{{.*}} : tensor<16x1xi1>)
func.func @loaded(%slots: memref<?xi32>, %out: memref<?xf32>) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  // expected-remark @below {{up to 16 programs}}
  %id = tile.program_id 0
  %own = arith.index_cast %id : i32 to index
  %slot = memref.load %slots[%own] : memref<?xi32>
  %is_used = arith.cmpi sge, %slot, %zero : i32
  scf.if %is_used {
    %at = arith.index_cast %slot : i32 to index
    tile.store %ones, %out[%at] strides[%c1] : tensor<64xf32>, memref<?xf32>
  }
  return
}

// -----

// Each program has its own rows, so the loop's iterations are merged, if their stores lie apart.
// CHECK-LABEL: @persistent
// CHECK-NOT: tile.per_block
// CHECK: scf.if
// CHECK: tile.store {{.*}} : tensor<16x64xf32>
// CHECK: else
// CHECK: tile.store {{.*}} : tensor<64xf32>
func.func @persistent(%out: memref<?xf32>, %end: i32, %step: i32) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  %id = tile.program_id 0
  // expected-remark @below {{up to 16 iterations of this loop run as one}}
  scf.for %i = %id to %end step %step : i32 {
    %at = arith.index_cast %i : i32 to index
    tile.store %ones, %out[%at] strides[%c1] : tensor<64xf32>, memref<?xf32>
  }
  return
}

// -----

// CHECK-LABEL: @large_enough
// CHECK-NOT: tile.per_block
func.func @large_enough(%out: memref<?xf32>) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : tensor<512xf32>
  %id = tile.program_id 0
  %at = arith.index_cast %id : i32 to index
  tile.store %ones, %out[%at] strides[%c1] : tensor<512xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: @atomic
// CHECK-NOT: tile.per_block
func.func @atomic(%count: memref<?xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %id = tile.program_id 0
  // expected-remark @below {{not merged: they may communicate through this atomic}}
  %old = tile.atomic <xchg> %id, %count[%c0] : i32, memref<?xi32>
  return
}

// -----

// CHECK-LABEL: @one_place
// CHECK-NOT: tile.per_block
func.func @one_place(%out: memref<?xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %id = tile.program_id 0
  // expected-remark @below {{not merged: they all store to the same place}}
  memref.store %id, %out[%c0] : memref<?xi32>
  return
}

// -----

// CHECK-LABEL: @own_stride
// CHECK-NOT: tile.per_block
func.func @own_stride(%out: memref<?xf32>) attributes {tile.kernel} {
  %ones = arith.constant dense<1.0> : tensor<8xf32>
  %id = tile.program_id 0
  %at = arith.index_cast %id : i32 to index
  // expected-remark @below {{not merged: this access has another array, stride or `other` in each}}
  tile.store %ones, %out[%at] strides[%at] : tensor<8xf32>, memref<?xf32>
  return
}
