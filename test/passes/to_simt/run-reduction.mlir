// A sum over more than a warp: in each thread, then by shuffles, then through shared memory.
// RUN: tilenpu-compile %s --compile-mode=simt_only --num-warps=8 --emit=hivm -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: tilenpu-run %t.mlir --check --print 1 1000xf32=arange 4xf32 1000 | FileCheck %s --check-prefix=RESULT

// CHECK-LABEL: llvm.func @centre_simt_0(
// CHECK-SAME: #hivm_regbaseintrins.simt_entry<256>
// CHECK: ascend_dpx.thread_id_x
// CHECK: ascend_dpx.shfl.bfly
// CHECK: ascend_dpx.store {{.*}}!llvm.ptr<6>
// CHECK: ascend_dpx.sync_threads
// CHECK: ascend_dpx.load {{.*}}!llvm.ptr<6>
// CHECK-LABEL: func.func @centre(
// CHECK-NOT: hivm.hir.{{v|load|store}}
// CHECK: launch_func @centre_simt_0 
// CHECK-NOT: {{call|launch_func|hivm.hir.(v|load|store)}}

// RESULT: arg1: 4xf32 = [-499.5, -498.5, -497.5, -496.5]
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @centre(%x: memref<?xf32>, %y: memref<?xf32>, %n: i32) attributes {tile.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %zero = arith.constant 0.0 : f32
    %length = arith.index_cast %n : i32 to index
    %a = tile.load %x[%c0] strides[%c1] upper[%length] other(%zero : f32) : memref<?xf32> -> tensor<1024xf32>
    %sums = tile.reduce %a axis = 0 : tensor<1024xf32> -> tensor<1xf32> {
    ^bb0(%p: f32, %q: f32):
      %sum = arith.addf %p, %q : f32
      tile.yield %sum : f32
    }
    %total = tensor.extract %sums[%c0] : tensor<1xf32>
    %count = arith.sitofp %n : i32 to f32
    %mean = arith.divf %total, %count : f32
    %means = tensor.splat %mean : tensor<1024xf32>
    %centred = arith.subf %a, %means : tensor<1024xf32>
    tile.store %centred, %y[%c0] strides[%c1] upper[%c4] : tensor<1024xf32>, memref<?xf32>
    return
  }
}
