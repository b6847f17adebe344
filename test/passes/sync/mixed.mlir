// RUN: tilenpu-opt %s --hivm-send-scalars --hivm-plan-memory --hivm-inject-block-sync \
// RUN:   --hivm-split-mix-kernel | FileCheck %s

#gm = #hivm.address_space<gm>
!gm = memref<16x16xf32, #gm>
!ub = memref<16x16xf32, #hivm.address_space<ub>>
!l1 = memref<1x1x16x16xf32, #hivm.address_space<cbuf>>
!l0c = memref<1x1x16x16xf32, #hivm.address_space<cc>>

// The workspace has two copies, so the cube may run two iterations ahead.
// CHECK-LABEL: @exchange_infer_task_type_function
// CHECK-NEXT: arith.constant 31
// CHECK-LABEL: @exchange_mix_aic
// CHECK-SAME: hivm.func_core_type<AIC>
// CHECK: scf.for %{{.*}} step %{{[a-z0-9]+}} {
// CHECK: sync_block_wait[<CUBE>, <PIPE_MTE2>, <PIPE_S>] flag = [[FREE:[0-9]+]]
// CHECK-NEXT: hir.fixpipe
// CHECK-NEXT: sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = [[FULL:[0-9]+]]
// CHECK-NEXT: }
// CHECK-COUNT-2: sync_block_wait[<CUBE>, <PIPE_MTE2>, <PIPE_S>] flag = [[FREE]]
// CHECK-NEXT: return
// CHECK: @exchange_mix_aiv
// CHECK-SAME: hivm.func_core_type<AIV>
// CHECK-COUNT-2: sync_block_set[<VECTOR>, <PIPE_MTE2>, <PIPE_S>] flag = [[FREE]]
// CHECK-NEXT: scf.for {{.*}} iter_args
// CHECK: sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = [[FULL]]
// CHECK-NEXT: hir.load
// CHECK-NEXT: sync_block_set[<VECTOR>, <PIPE_MTE2>, <PIPE_S>] flag = [[FREE]]
func.func @exchange(%x: !gm, %c: !l0c, %a: !ub, %n: index, %start: f32) {
  %total = scf.for %i = %n to %n step %n iter_args(%sum = %start) -> f32 {
    %w = memref_ext.alloc_workspace() : !gm
    annotation.mark %w {hivm.multi_buffer = 2 : i32} : !gm
    hivm.hir.fixpipe {enable_nz2nd} ins(%c : !l0c) outs(%w : !gm)
    hivm.hir.load ins(%w : !gm) outs(%a : !ub)
    %v = memref.load %a[%n, %n] : !ub
    %next = arith.addf %sum, %v : f32
    scf.yield %next : f32
  }
  memref.store %total, %x[%n, %n] : !gm
  return
}

// CHECK-LABEL: @through_an_argument_mix_aic
// CHECK-NEXT: sync_block_wait[<CUBE>, <PIPE_MTE3>, <PIPE_S>] flag = 0
// CHECK-NEXT: hir.nd2nz
// CHECK-LABEL: @through_an_argument_mix_aiv
// CHECK-NEXT: hir.store
// CHECK-NEXT: sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = 0
// CHECK-NEXT: hir.store
// CHECK-NEXT: return
func.func @through_an_argument(%x: !gm, %y: !gm, %a: !ub, %b: !l1) {
  hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  hivm.hir.store ins(%a : !ub) outs(%y : !gm)
  hivm.hir.nd2nz ins(%x : !gm) outs(%b : !l1)
  return
}

// CHECK-LABEL: @a_vector_scalar_steers_the_cube_mix_aic
// CHECK: sync_block_wait
// CHECK-NEXT: %[[N:.*]] = memref.load %{{.*}} : memref<1xi32, #hivm.address_space<gm>>
// CHECK-NEXT: scf.for %{{.*}} = %[[N]]
// CHECK-LABEL: @a_vector_scalar_steers_the_cube_mix_aiv
// CHECK: %[[N:.*]] = memref.load %{{.*}} : memref<i32, #hivm.address_space<ub>>
// CHECK: memref.store %[[N]]
// CHECK-NEXT: hir.store
// CHECK-NEXT: sync_block_set
// CHECK-NEXT: return
func.func @a_vector_scalar_steers_the_cube(
    %x: !gm, %count: memref<i32, #hivm.address_space<ub>>, %b: !l1) {
  %n = memref.load %count[] : memref<i32, #hivm.address_space<ub>>
  scf.for %i = %n to %n step %n : i32 {
    hivm.hir.nd2nz ins(%x : !gm) outs(%b : !l1)
  }
  return
}
