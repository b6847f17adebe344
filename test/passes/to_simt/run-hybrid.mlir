// By default one kernel has both: DMA and a vector function around a gather by threads.
// RUN: tilenpu-compile %s --emit=hivm -o %t.mlir 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: FileCheck %s < %t.mlir
// RUN: tilenpu-run %t.mlir --check --print 2 16xf32=arange 8xi32=3,1,4,1,5,9,2,6 8xf32 | FileCheck %s --check-prefix=RESULT
// RUN: tilenpu-compile %s --report -o %t.tnpu | FileCheck %s --check-prefix=REPORT

// CHECK-LABEL: func.func @take(
// CHECK: hivm.hir.load ins({{.*}}) outs(%[[IDS:[^ ]*]] :
// CHECK: hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>
// CHECK: memref.extract_aligned_pointer_as_index %[[IDS]]
// CHECK: launch_func @take_simt_0 threads in
// CHECK: call @take_{{[a-z]+}}_0({{.*}}hivm.vector_function
// CHECK: hivm.hir.store

// RESULT: arg2: 8xf32 = [9, 1, 16, 1, 25, 81, 4, 36]
// REPORT: UB of 'take': peak {{[0-9]+}} bytes of 221184, as SIMT functions keep 32768 more for their D-cache
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @take(%x: memref<?xf32>, %ids: memref<?xi32>, %y: memref<?xf32>) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %at = tile.load %ids[%c0] strides[%c1] : memref<?xi32> -> tensor<8xi32>
    // REMARK: remark: this runs as SIMT code
    // REMARK-NEXT: %picked = tile.load
    %picked = tile.load %x[%c0] strides[%c0] indirect(%at : tensor<8xi32>) : memref<?xf32> -> tensor<8xf32>
    %squares = arith.mulf %picked, %picked : tensor<8xf32>
    tile.store %squares, %y[%c0] strides[%c1] : tensor<8xf32>, memref<?xf32>
    return
  }
}
