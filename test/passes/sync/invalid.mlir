// RUN: not tilenpu-opt %s --hivm-inject-sync 2>&1 | FileCheck %s --check-prefix=UNSPLIT
// RUN: not tilenpu-opt %s --hivm-split-mix-kernel 2>&1 | FileCheck %s --check-prefix=UNSENT
// RUN: not tilenpu-opt %s --hivm-inject-block-sync 2>&1 | FileCheck %s --check-prefix=NO-IDS
// RUN: not tilenpu-opt %s --hivm-lower-workspace 2>&1 | FileCheck %s --check-prefix=UNPLANNED

!gm = memref<16x16xf32, #hivm.address_space<gm>>
!ub = memref<16x16xf32, #hivm.address_space<ub>>
!l1 = memref<1x1x16x16xf32, #hivm.address_space<cbuf>>

// UNSPLIT: error: run hivm-split-mix-kernel on a mixed kernel first
// NO-IDS: error: the kernel's own cross-core flags leave none to order its cores with
func.func @mixed(%a: !ub, %b: !l1, %go: memref<i1, #hivm.address_space<ub>>, %any_id: i64) {
  // UNPLANNED: error: run hivm-plan-memory and hivm-enable-multi-buffer first
  %w = memref_ext.alloc_workspace() : !gm
  hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = %any_id
  hivm.hir.store ins(%a : !ub) outs(%w : !gm)
  // UNSENT: error: the cube core needs this value, which only the other one has
  %c = memref.load %go[] : memref<i1, #hivm.address_space<ub>>
  scf.if %c {
    hivm.hir.nd2nz ins(%w : !gm) outs(%b : !l1)
  }
  return
}
