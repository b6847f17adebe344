// RUN: tilenpu-opt %s --tile-place-dots --tile-share-vector-work --convert-dots-to-hivm --split-input-file --verify-diagnostics | FileCheck %s

!half = tensor<32x32xf16>
!sum = tensor<32x32xf32>

// Each vector core sends its 16 rows to L1, and gets 16 rows of the product.
// CHECK-LABEL: @both_ways
// CHECK-NOT: tile.workspace
// CHECK: %[[A:.*]] = memref.alloc() : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
// CHECK: %[[ROWS:.*]] = memref.reinterpret_cast %[[A]] {{.*}} sizes: [16, 2, 16], strides: [16, 512, 1]
// CHECK: hivm.hir.copy ins(%{{.*}} : memref<16x2x16xf16, #hivm.address_space<ub>>) outs(%[[ROWS]]
// CHECK: hivm.hir.mmadL1 ins(%[[A]], %[[A]],
// CHECK: hivm.hir.fixpipe {{.*}} outs(%[[BACK:.*]] : memref<16x32xf32, #hivm.address_space<ub>>) dual_dst_mode = <ROW_SPLIT>
// CHECK: bufferization.to_tensor %[[BACK]]
module attributes {hacc.target = #hacc.target<"Ascend950PR_9589">} {
  func.func @both_ways(%x: memref<?xf16>, %y: memref<?xf32>, %n: index) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant dense<0.0> : !sum
    %loaded = tile.load %x[%c0] strides[%n, %c1] : memref<?xf16> -> !half
    %a = math.absf %loaded : !half
    %product = tile.dot %a, %a, %zero : !half, !half -> !sum
    %e = math.exp %product : !sum
    tile.store %e, %y[%c0] strides[%n, %c1] : !sum, memref<?xf32>
    return
  }
}

// -----

!narrow = tensor<4x4xf32>

// CHECK-LABEL: @short_rows
// CHECK: tile.workspace
// CHECK: hivm.hir.fixpipe {{.*}}#hivm.address_space<gm>>)
module attributes {hacc.target = #hacc.target<"Ascend950PR_9589">} {
  func.func @short_rows(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant dense<0.0> : !narrow
    %a = tile.load %x[%c0] strides[%n, %c1] : memref<?xf32> -> !narrow
    // expected-remark @below {{through global memory: its rows are not a multiple of 32 bytes}}
    %product = tile.dot %a, %a, %zero : !narrow, !narrow -> !narrow
    %e = math.exp %product : !narrow
    tile.store %e, %y[%c0] strides[%n, %c1] : !narrow, memref<?xf32>
    return
  }
}

// -----

!a = tensor<32x32xf8E4M3FN>
!b = tensor<32x32xf8E5M2>
!sum = tensor<32x32xf32>

// CHECK-LABEL: @fp8
// CHECK-SAME: tile.cube
// CHECK-NOT: arith.extf
// CHECK: hivm.hir.mmadL1 {{.*}}memref<1x2x16x32xf8E4M3FN, {{.*}}memref<1x2x16x32xf8E5M2,
module attributes {hacc.target = #hacc.target<"Ascend950PR_9589">} {
  func.func @fp8(%x: memref<?xf8E4M3FN>, %w: memref<?xf8E5M2>, %y: memref<?xf32>, %n: index)
      attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant dense<0.0> : !sum
    %a = tile.load %x[%c0] strides[%n, %c1] : memref<?xf8E4M3FN> -> !a
    %b = tile.load %w[%c0] strides[%n, %c1] : memref<?xf8E5M2> -> !b
    %product = tile.dot %a, %b, %zero : !a, !b -> !sum
    tile.store %product, %y[%c0] strides[%n, %c1] : !sum, memref<?xf32>
    return
  }
}
