// RUN: tilenpu-opt %s --tile-place-dots --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=PLACED
// RUN: tilenpu-opt %s --tile-place-dots --convert-dots-to-hivm --split-input-file | FileCheck %s

!half = tensor<32x32xf16>
!sum = tensor<32x32xf32>

// PLACED-LABEL: @accumulates_in_l0c
// PLACED-SAME: {tile.cube, tile.kernel}
// PLACED-NOT: tile.workspace
// CHECK-LABEL: @accumulates_in_l0c
// CHECK: %[[C:.*]] = memref.alloc() : memref<2x2x16x16xf32, #hivm.address_space<cc>>
// CHECK: %[[UNTOUCHED:.*]] = scf.for {{.*}} iter_args(%[[FIRST:.*]] = %true
// CHECK: hivm.hir.nd2nz
// CHECK: hivm.hir.mmadL1 {b_transpose} ins(%[[A:\w+]], %[[A]], %[[FIRST]], {{.*}} outs(%[[C]]
// CHECK: scf.yield %false
// CHECK: scf.if %[[UNTOUCHED]]
// CHECK: hivm.hir.mmadL1
// CHECK: hivm.hir.fixpipe {{.*}}F322F16{{.*}}NORMAL_RELU
func.func @accumulates_in_l0c(%x: memref<?xf16>, %n: index) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : !sum
  %total = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zero) -> !sum {
    %a = tile.load %x[%k] strides[%n, %c1] : memref<?xf16> -> !half
    %b = tile.transpose %a [1, 0] : !half -> !half
    %product = tile.dot %a, %b, %zero : !half, !half -> !sum
    %next = arith.addf %acc, %product : !sum
    scf.yield %next : !sum
  }
  %positive = arith.maxnumf %total, %zero : !sum
  %narrow = arith.truncf %positive : !sum to !half
  tile.store %narrow, %x[%c0] strides[%n, %c1] : !half, memref<?xf16>
  return
}

// -----

!tile = tensor<16x16xf32>

// PLACED-LABEL: @crosses_both_ways
// PLACED-SAME: tile.mixed
// PLACED: %[[E:.*]] = math.exp
// PLACED: %[[IN:.*]] = tile.workspace
// PLACED: tile.store %[[E]], %[[IN]]
// PLACED: %[[A:.*]] = tile.load %[[IN]]{{.*}}{tile.cube}
// PLACED: %[[PRODUCT:.*]] = tile.dot %[[A]], %[[A]], %{{.*}} {tile.cube}
// PLACED: %[[OUT:.*]] = tile.workspace
// PLACED: tile.store %[[PRODUCT]], %[[OUT]]{{.*}}{tile.cube}
// PLACED: %[[BACK:.*]] = tile.load %[[OUT]]
// PLACED: arith.addf %[[E]], %[[BACK]]
func.func @crosses_both_ways(%x: !tile) attributes {tile.kernel} {
  %e = math.exp %x : !tile
  %y = tile.dot %e, %e, %e : !tile, !tile -> !tile
  tile.print "" (%y : !tile)
  return
}

// -----

!tile = tensor<16x16xf32>

// CHECK-LABEL: @ragged_edges_and_bias
// CHECK: scf.if
// CHECK: hivm.hir.vbrc {{.*}}cbuf
// CHECK: hivm.hir.nd2nz
// CHECK: %[[BIAS:.*]] = memref.alloc() : memref<1x16xf32, #hivm.address_space<cbuf>>
// CHECK: hivm.hir.mmadL1 {a_transpose, b_transpose} ins({{.*}}, %[[BIAS]] :
func.func @ragged_edges_and_bias(%x: memref<?xf32>, %n: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %columns = tile.load %x[%n] strides[%c1, %n] upper[%n, %n] : memref<?xf32> -> !tile
  %bias = tile.load %x[%n] strides[%c1] : memref<?xf32> -> tensor<16xf32>
  %row = tile.reshape %bias : tensor<16xf32> -> tensor<1x16xf32>
  %start = tile.broadcast %row : tensor<1x16xf32> -> !tile
  %y = tile.dot %columns, %columns, %start : !tile, !tile -> !tile
  tile.store %y, %x[%n] strides[%n, %c1] : !tile, memref<?xf32>
  return
}

// -----

!tile = tensor<16x16xf32>

func.func @unknown_strides(%x: memref<?xf32>, %n: index, %c: !tile) attributes {tile.kernel} {
  // expected-remark @below {{the vector core loads this for the cube, which needs contiguous rows}}
  %a = tile.load %x[%n] strides[%n, %n] : memref<?xf32> -> !tile
  %y = tile.dot %a, %a, %c : !tile, !tile -> !tile
  tile.print "" (%y : !tile)
  return
}
