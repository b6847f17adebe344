// RUN: tilenpu-opt %s --convert-tile-to-simt='everything=true num-warps=4' --split-input-file \
// RUN:   | FileCheck %s

// Neighbouring threads take neighbouring elements, a bound is a branch, and the chain, its arange
// and its reshape stay in registers. A thread updates its own element in place.
// CHECK-LABEL: func.func @chain_simt_0(
// CHECK-NOT: address_space<ub>
// CHECK-SAME: nvvm.reqntid = array<i32: 128>
// CHECK: ascend_dpx.thread_id_x
// CHECK: scf.for
// CHECK: %[[INSIDE:.*]] = arith.cmpi slt, %[[AT:.*]], %
// CHECK: scf.if %[[INSIDE]]
// CHECK-NEXT: memref.load %{{.*}}[%[[AT]]]
// CHECK-NOT: {{scf.for|sync_threads}}
// CHECK: math.exp %{{.*}} : f32
// CHECK: scf.if %[[INSIDE]]
// CHECK-NEXT: memref.store
// CHECK-LABEL: func.func @chain(
// CHECK-NOT: tensor
// CHECK: outlined.call @chain_simt_0
// CHECK-NEXT: return
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @chain(%x: memref<?xf32>, %n: index, %start: i32) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %a = tile.load %x[%c0] strides[%c1] upper[%n] : memref<?xf32> -> tensor<65536xf32>
    %i = tile.arange %start : tensor<65536xi32>
    %f = arith.sitofp %i : tensor<65536xi32> to tensor<65536xf32>
    %b = arith.addf %a, %f : tensor<65536xf32>
    %rows = tile.reshape %b : tensor<65536xf32> -> tensor<256x256xf32>
    %e = math.exp %rows : tensor<256x256xf32>
    %flat = tile.reshape %e : tensor<256x256xf32> -> tensor<65536xf32>
    tile.store %flat, %x[%c0] strides[%c1] upper[%n] : tensor<65536xf32>, memref<?xf32>
    return
  }
}

// -----

// Shifted by one, the store would overwrite what another thread has yet to load. A thread starts
// four loads before it uses one.
// CHECK-LABEL: func.func @shift_simt_0(
// CHECK-NOT: memref.store
// CHECK-COUNT-4: memref.load %{{.*}}<gm>
// CHECK-NEXT: memref.store %{{.*}}<ub>
// CHECK: ascend_dpx.sync_threads
// CHECK: memref.load %{{.*}}<ub>
// CHECK: memref.store %{{.*}}<gm>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @shift(%x: memref<?xf32>) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %a = tile.load %x[%c0] strides[%c1] : memref<?xf32> -> tensor<512xf32>
    tile.store %a, %x[%c1] strides[%c1] : tensor<512xf32>, memref<?xf32>
    return
  }
}

// -----

// Threads go down the columns of a column-major load, and change layout in shared memory.
// CHECK-LABEL: func.func @layouts_simt_0(
// CHECK: %[[ID:.*]] = arith.index_cast
// CHECK: %[[ROW:.*]] = arith.andi %[[ID]], %c31
// CHECK: %[[AT:.*]] = arith.addi %[[ROW]], %
// CHECK: memref.load %{{.*}}<gm>
// CHECK: ascend_dpx.sync_threads
// CHECK: memref.store %{{.*}}<gm>
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @layouts(%x: memref<?xf32>, %y: memref<?xf32>, %pitch: index) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %a = tile.load %x[%c0] strides[%c1, %pitch] : memref<?xf32> -> tensor<32x64xf32>
    tile.store %a, %y[%c0] strides[%pitch, %c1] : tensor<32x64xf32>, memref<?xf32>
    return
  }
}

// -----

// A warp has a row to itself, so that shuffles need no barrier. The sum of f16 is kept in f32.
// CHECK-LABEL: func.func @rows_simt_0(
// CHECK-NOT: sync_threads
// CHECK: ascend_dpx.shfl.bfly {{.*}} -> f32
// CHECK: arith.truncf
// CHECK-NOT: sync_threads
// CHECK-LABEL: func.func @rows(
// CHECK: %[[SUMS:.*]] = outlined.call @rows_simt_0
// CHECK: %[[COLUMN:.*]] = tile.reshape %[[SUMS]]
// CHECK: tile.print "sums"(%[[COLUMN]]
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @rows(%x: memref<?xf16>, %pitch: index) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %a = tile.load %x[%c0] strides[%pitch, %c1] : memref<?xf16> -> tensor<16x256xf16>
    %sums = tile.reduce %a axis = 1 : tensor<16x256xf16> -> tensor<16x1xf16> {
    ^bb0(%p: f16, %q: f16):
      %sum = arith.addf %p, %q : f16
      tile.yield %sum : f16
    }
    tile.print "sums"(%sums : tensor<16x1xf16>)
    return
  }
}

// -----

// The kernel keeps the loop. A carried mask is bytes, and the accumulator is updated in place.
// CHECK-LABEL: func.func @carried(
// CHECK: scf.for {{.*}} -> (tensor<256xf32>, tensor<256xi8>)
// CHECK-NOT: arith
// CHECK: outlined.call {{.*}} overwrites
// CHECK-NEXT: scf.yield
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @carried(%x: memref<?xf32>, %n: index) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zeros = arith.constant dense<0.0> : tensor<256xf32>
    %all = arith.constant dense<true> : tensor<256xi1>
    %sum, %alive = scf.for %i = %c0 to %n step %c1 iter_args(%s = %zeros, %m = %all)
        -> (tensor<256xf32>, tensor<256xi1>) {
      %a = tile.load %x[%i] strides[%c1] mask(%m : tensor<256xi1>) : memref<?xf32> -> tensor<256xf32>
      %next = arith.addf %s, %a : tensor<256xf32>
      %positive = arith.cmpf ogt, %next, %zeros : tensor<256xf32>
      scf.yield %next, %positive : tensor<256xf32>, tensor<256xi1>
    }
    tile.store %sum, %x[%c0] strides[%c1] : tensor<256xf32>, memref<?xf32>
    return
  }
}

// -----

// A division by a power of two is a shift, after rounding towards zero.
// CHECK-LABEL: func.func @divide_simt_0(
// CHECK: %[[X:.*]] = memref.load
// CHECK: %[[SIGN:.*]] = arith.shrsi %[[X]], %c31_i32
// CHECK: %[[BIAS:.*]] = arith.andi %[[SIGN]], %c7_i32
// CHECK: %[[ROUNDED:.*]] = arith.addi %[[X]], %[[BIAS]]
// CHECK: arith.shrsi %[[ROUNDED]], %c3_i32
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @divide(%x: memref<?xi32>) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %eight = arith.constant dense<8> : tensor<128xi32>
    %a = tile.load %x[%c0] strides[%c1] : memref<?xi32> -> tensor<128xi32>
    %q = arith.divsi %a, %eight : tensor<128xi32>
    tile.store %q, %x[%c0] strides[%c1] : tensor<128xi32>, memref<?xi32>
    return
  }
}
