// RUN: tilenpu-opt %s --tile-place-dots --convert-dots-to-hivm --split-input-file --verify-diagnostics | FileCheck %s

!tile = tensor<32x32xf16>
!sum = tensor<32x32xf32>

// CHECK-LABEL: @rows
// CHECK-SAME: {tile.cube, tile.kernel}
// CHECK-NOT: tensor<32x1
// CHECK: scf.for
// CHECK: memref.load %arg1
// CHECK: hivm.hir.nd2nz {{.*}} memref<1x32xf16
// CHECK: } {tilenpu.apart}
func.func @rows(%x: memref<?xf16>, %ids: memref<?xi32>, %y: memref<?xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant dense<0.0> : !sum
  %at = tile.load %ids[%c0] strides[%c1, %c0] : memref<?xi32> -> tensor<32x1xi32>
  // expected-remark @+1 {{the cube copies this itself, one copy for each run of evenly spaced rows}}
  %a = tile.load %x[%c0] strides[%c0, %c1] indirect(%at : tensor<32x1xi32>) : memref<?xf16> -> !tile
  %sum = tile.dot %a, %a, %zero : !tile, !tile -> !sum
  tile.store %sum, %y[%c0] strides[%c32, %c1] : !sum, memref<?xf32>
  return
}

// -----

!tile = tensor<32x32xf16>
!sum = tensor<32x32xf32>

// The table is read once for each page of eight rows.
// CHECK-LABEL: @pages
// CHECK-NOT: tensor<32xi32>
// CHECK: scf.while
// CHECK: memref.load %arg1
// CHECK: hivm.hir.nd2nz {{.*}} memref<?x32xf16, strided<[64, 1]
// CHECK: } attributes {tilenpu.apart}
func.func @pages(%x: memref<?xf16>, %table: memref<?xi32>, %y: memref<?xf32>, %first: i32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant dense<0.0> : !sum
  %size = arith.constant dense<8> : tensor<32xi32>
  %pitch = arith.constant dense<64> : tensor<32xi32>
  %t = tile.arange %first : tensor<32xi32>
  %page = arith.divsi %t, %size : tensor<32xi32>
  %slot = arith.remsi %t, %size : tensor<32xi32>
  %start = tile.load %table[%c0] strides[%c0] indirect(%page : tensor<32xi32>) : memref<?xi32> -> tensor<32xi32>
  %row = arith.addi %start, %slot : tensor<32xi32>
  %offset = arith.muli %row, %pitch : tensor<32xi32>
  %at = tile.reshape %offset : tensor<32xi32> -> tensor<32x1xi32>
  // expected-remark @+1 {{the cube copies this itself}}
  %a = tile.load %x[%c0] strides[%c0, %c1] indirect(%at : tensor<32x1xi32>) : memref<?xf16> -> !tile
  %sum = tile.dot %a, %a, %zero : !tile, !tile -> !sum
  tile.store %sum, %y[%c0] strides[%c32, %c1] : !sum, memref<?xf32>
  return
}
