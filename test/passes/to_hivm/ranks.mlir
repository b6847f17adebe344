// RUN: tilenpu-compile %s --emit=hivm | FileCheck %s
// RUN: %if bishengir %{ tilenpu-compile %s --emit=hivm | bishengir-opt | FileCheck %s %}

// Programs that wait do not take turns on a core, and a signal follows its data.
// CHECK-NOT: tilenpu.max_blocks
// CHECK: set_ffts_base_addr
// CHECK: %[[RANK:.*]] = hivm.hir.custom {{.*}}no_side_effect{{.*}} "dist.aclshmem_my_pe" -> i32
// CHECK: %[[THEIRS:.*]] = hivm.hir.custom {{.*}} "dist.aclshmem_ptr_half" ins(%arg3, %[[RANK]] :
// CHECK: memref.reinterpret_cast %[[THEIRS]]
// CHECK: hivm.hir.store
// CHECK: wait_flag[<PIPE_MTE3>, <PIPE_S>,
// CHECK-NEXT: tcore_type<VECTOR>{{.*}}sigOp = 1 : i32{{.*}} "dist.aclshmem_int64_p"
// CHECK-NEXT: "dist.aclshmem_wait_int64"
// CHECK-NEXT: "dist.aclshmemx_barrier_all_vec"
func.func @pass_on(%x: memref<?xf16>, %signals: memref<?xi64>, %i: index) attributes {tile.kernel} {
  %step = arith.constant 1 : index
  %one = arith.constant 1 : i64
  %zeros = arith.constant dense<0.0> : tensor<64xf16>
  %rank = tile.rank
  %theirs = tile.symm_at %x, %rank : memref<?xf16>
  tile.store %zeros, %theirs[%i] strides[%step] : tensor<64xf16>, memref<?xf16>
  tile.notify %signals[%i], %one at %rank : memref<?xi64>, i64
  tile.wait %signals[%i], %one count %rank : memref<?xi64>, i64
  tile.barrier_all
  return
}
