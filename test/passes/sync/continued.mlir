// RUN: tilenpu-opt %s --hivm-inject-sync | FileCheck %s

!gm = memref<16xf32, #hivm.address_space<gm>>
!ub = memref<16xf32, #hivm.address_space<ub>>

// Only the inner loop uses its buffer, so its flags are primed and drained once. A run of odd
// length ends on the copy that the next starts with.
// CHECK-LABEL: @flags_stay_set_between_runs
// CHECK: set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID5>]
// CHECK-NEXT: set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID6>]
// CHECK-NEXT: scf.for
// CHECK-NOT: PIPE_MTE2
// CHECK: scf.for
// CHECK: hir.vexp
// CHECK: }
// CHECK-NOT: flag
// CHECK: scf.if
// CHECK: set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID7>]
// CHECK-NEXT: wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID7>]
// CHECK: wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID6>]
// CHECK-NEXT: wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID5>]
func.func @flags_stay_set_between_runs(%x: !gm, %b: !ub, %n: index) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  scf.for %i = %n to %n step %n {
    scf.for %j = %n to %n step %n {
      %a = hivm.hir.pointer_cast(%c0, %c64) : !ub
      hivm.hir.load ins(%x : !gm) outs(%a : !ub)
      hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
    }
  }
  return
}

// CHECK-LABEL: @a_buffer_that_is_used_between_runs
// CHECK: scf.for
// CHECK: set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK: scf.for
// CHECK-NOT: scf.if
// CHECK: return
func.func @a_buffer_that_is_used_between_runs(%x: !gm, %b: !ub, %n: index) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  scf.for %i = %n to %n step %n {
    scf.for %j = %n to %n step %n {
      %a = hivm.hir.pointer_cast(%c0, %c64) : !ub
      hivm.hir.load ins(%x : !gm) outs(%a : !ub)
      hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
    }
    %c = hivm.hir.pointer_cast(%c0) : !ub
    hivm.hir.vexp ins(%b : !ub) outs(%c : !ub)
  }
  return
}

// CHECK-LABEL: @a_rare_branch_needs_no_flags
// CHECK-NEXT: hir.load
// CHECK-NEXT: scf.if
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
// CHECK-NEXT: hir.vexp
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
// CHECK-NOT: rare
// CHECK: return
func.func @a_rare_branch_needs_no_flags(%x: !gm, %a: !ub, %c: i1) {
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  scf.if %c {
    hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
  } {tilenpu.rare}
  return
}
