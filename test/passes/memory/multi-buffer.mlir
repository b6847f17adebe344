// RUN: tilenpu-opt %s --hivm-mark-multi-buffer --hivm-plan-memory --hivm-enable-multi-buffer \
// RUN:   --hivm-lower-workspace --cse --verify-diagnostics | FileCheck %s

#gm = #hivm.address_space<gm>
#ub = #hivm.address_space<ub>
!gm = memref<16xf32, #gm>
!ub = memref<16xf32, #ub>

// CHECK-LABEL: @only_what_dma_moves_is_doubled
// CHECK: %[[EVEN:.*]] = hivm.hir.pointer_cast(%c0_i64)
// CHECK: %[[ODD:.*]] = hivm.hir.pointer_cast(%c64_i64)
// CHECK: %[[A:.*]] = arith.select %{{.*}}, %[[ODD]], %[[EVEN]]
// CHECK: %[[B:.*]] = hivm.hir.pointer_cast(%c128_i64)
// CHECK: hir.vexp ins(%[[A]] : {{.*}} outs(%[[B]] :
func.func @only_what_dma_moves_is_doubled(%x: !gm, %n: index) {
  scf.for %i = %n to %n step %n {
    %a = memref.alloc() : !ub
    %b = memref.alloc() : !ub
    hivm.hir.load ins(%x : !gm) outs(%a : !ub)
    hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
    hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  }
  return
}

// CHECK-LABEL: @fits_only_once
// CHECK-NOT: arith.select
// CHECK: return
func.func @fits_only_once(%x: memref<48000xf32, #gm>, %n: index) {
  scf.for %i = %n to %n step %n {
    // expected-remark @+1 {{double buffers need 384000 bytes of UB, and there are 196608}}
    %a = memref.alloc() : memref<48000xf32, #ub>
    hivm.hir.load ins(%x : memref<48000xf32, #gm>) outs(%a : memref<48000xf32, #ub>)
  }
  return
}

// CHECK-LABEL: @each_block_has_its_workspace(
// CHECK: %[[BLOCK:.*]] = arith.index_cast
// CHECK: %[[START:.*]] = arith.muli %[[BLOCK]], %c1024
// CHECK: %[[EVEN:.*]] = memref.view
// CHECK: arith.addi %[[START]], %c512
// CHECK: %[[ODD:.*]] = memref.view
// CHECK: arith.select %{{.*}}, %[[ODD]], %[[EVEN]]
func.func @each_block_has_its_workspace(%a: !ub, %n: index) {
  scf.for %i = %n to %n step %n {
    %w = memref_ext.alloc_workspace() : !gm
    hivm.hir.store ins(%a : !ub) outs(%w : !gm)
  }
  return
}
