// RUN: tilenpu-opt %s --hivm-inject-sync | FileCheck %s
// RUN: tilenpu-opt %s --hivm-inject-sync=arguments-alias | FileCheck %s --check-prefix=ALIAS
// RUN: tilenpu-opt %s --hivm-inject-sync=barrier-all | FileCheck %s --check-prefix=ALL

#gm = #hivm.address_space<gm>
#ub = #hivm.address_space<ub>
!gm = memref<16xf32, #gm>
!ub = memref<16xf32, #ub>

// The store needs no flag from the load: the other two imply it.
// CHECK-LABEL: @straight_line
// CHECK-NEXT: hir.load
// CHECK-NEXT: set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: hir.vexp
// CHECK-NEXT: pipe_barrier[<PIPE_V>]
// CHECK-NEXT: hir.vexp
// CHECK-NEXT: set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
// CHECK-NEXT: wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
// CHECK-NEXT: hir.store
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
// ALL-LABEL: @straight_line
// ALL-NEXT: hir.load
// ALL-NEXT: pipe_barrier[<PIPE_ALL>]
// ALL-NEXT: hir.vexp
// ALL-NEXT: pipe_barrier[<PIPE_ALL>]
func.func @straight_line(%x: !gm, %a: !ub) {
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
  hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
  hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  return
}

// CHECK-LABEL: @addresses_decide
// CHECK: hir.load
// CHECK-NEXT: set_flag
// CHECK-NEXT: hir.vexp
// CHECK-NEXT: wait_flag
// CHECK-NEXT: hir.vln
func.func @addresses_decide(%x: !gm) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %c96 = arith.constant 96 : i64
  %c160 = arith.constant 160 : i64
  %apart = hivm.hir.pointer_cast(%c160) : !ub
  %loaded = hivm.hir.pointer_cast(%c64) : !ub
  %overlapping = hivm.hir.pointer_cast(%c96) : !ub
  hivm.hir.load ins(%x : !gm) outs(%loaded : !ub)
  hivm.hir.vexp ins(%apart : !ub) outs(%apart : !ub)
  hivm.hir.vln ins(%overlapping : !ub) outs(%overlapping : !ub)
  return
}

// CHECK-LABEL: @a_carried_flag_is_primed_and_drained
// CHECK-NEXT: set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: scf.for
// CHECK-NEXT: wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: hir.load
// CHECK: hir.store
// CHECK-NEXT: set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: }
// CHECK-NEXT: wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
func.func @a_carried_flag_is_primed_and_drained(%x: !gm, %y: !gm, %a: !ub, %n: index) {
  scf.for %i = %n to %n step %n {
    hivm.hir.load ins(%x : !gm) outs(%a : !ub)
    hivm.hir.store ins(%a : !ub) outs(%y : !gm)
  }
  return
}

// Programs do not depend on each other through %x, so only the buffer holds the load back.
// CHECK-LABEL: @a_double_buffer_has_a_flag_for_each_copy
// CHECK: set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]
// CHECK-NEXT: scf.for
// CHECK: %[[ID:.*]] = arith.select
// CHECK-NEXT: wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, %[[ID]]]
// CHECK: hir.store
// CHECK-NEXT: set_flag[<PIPE_MTE3>, <PIPE_MTE2>, %[[ID]]]
func.func @a_double_buffer_has_a_flag_for_each_copy(%x: !gm, %n: index) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  scf.for %i = %n to %n step %n {
    %a = hivm.hir.pointer_cast(%c0, %c64) : !ub
    hivm.hir.load ins(%x : !gm) outs(%a : !ub)
    hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  } {tilenpu.program_loop}
  return
}

// CHECK-LABEL: @a_while_loop_holds_no_flag_across_its_test
// CHECK-NEXT: scf.while
// CHECK-NEXT: set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID7>]
// CHECK-NEXT: wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID7>]
// CHECK-NEXT: hir.load
// CHECK-NEXT: scf.condition
func.func @a_while_loop_holds_no_flag_across_its_test(%x: !gm, %a: !ub, %go: i1) {
  scf.while : () -> () {
    hivm.hir.load ins(%x : !gm) outs(%a : !ub)
    scf.condition(%go)
  } do {
    hivm.hir.store ins(%a : !ub) outs(%x : !gm)
    scf.yield
  }
  return
}

// CHECK-LABEL: @a_barrier_that_may_be_skipped_does_not_count
// CHECK-NEXT: hir.load
// CHECK-NEXT: set_flag[<PIPE_MTE2>, <PIPE_V>
// CHECK: wait_flag[<PIPE_MTE2>, <PIPE_V>
// CHECK-NEXT: hir.vexp
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
// CHECK-NEXT: hir.store
func.func @a_barrier_that_may_be_skipped_does_not_count(%x: !gm, %a: !ub, %c: i1, %n: index) {
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  scf.if %c {
    hivm.hir.pipe_barrier[<PIPE_ALL>]
  }
  scf.for %i = %n to %n step %n {
    hivm.hir.pipe_barrier[<PIPE_ALL>]
  }
  hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  return
}

// The fill is ordered inside its branch. The earlier write that it hides still needs its own flag.
// CHECK-LABEL: @a_skipped_fill_costs_nothing
// CHECK-NEXT: hir.vexp
// CHECK-NEXT: set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK: hir.vbrc
// CHECK-NEXT: set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID7>]
// CHECK-NEXT: wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID7>]
// CHECK-NEXT: }
// CHECK-NEXT: wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
// CHECK-NEXT: hir.load
func.func @a_skipped_fill_costs_nothing(%x: !gm, %a: !ub, %ragged: i1, %zero: f32) {
  hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
  scf.if %ragged {
    hivm.hir.vbrc ins(%zero : f32) outs(%a : !ub)
  }
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  return
}

// CHECK-LABEL: @an_inner_loop_orders_its_own_runs
// CHECK-NEXT: scf.for
// CHECK-NEXT: set_flag[<PIPE_MTE3>, <PIPE_MTE2>
// CHECK-NEXT: scf.for
func.func @an_inner_loop_orders_its_own_runs(%x: !gm, %y: !gm, %a: !ub, %n: index) {
  scf.for %i = %n to %n step %n {
    scf.for %j = %n to %n step %n {
      hivm.hir.load ins(%x : !gm) outs(%a : !ub)
      hivm.hir.store ins(%a : !ub) outs(%y : !gm)
    }
  }
  return
}

// The flag for %b also frees the copy of %a that was used before. But a run may end on the copy
// that the next run starts with.
// CHECK-LABEL: @unless_it_restarts_a_double_buffer
// CHECK: hir.vadd
// CHECK: scf.if
// CHECK: wait_flag[<PIPE_V>, <PIPE_MTE2>
func.func @unless_it_restarts_a_double_buffer(%x: !gm, %b: !ub, %n: index) {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  scf.for %i = %n to %n step %n {
    scf.for %j = %n to %n step %n {
      %a = hivm.hir.pointer_cast(%c0, %c64) : !ub
      hivm.hir.load ins(%x : !gm) outs(%a : !ub)
      hivm.hir.vexp ins(%b : !ub) outs(%b : !ub)
      hivm.hir.load ins(%x : !gm) outs(%b : !ub)
      hivm.hir.vadd ins(%a, %b : !ub, !ub) outs(%a : !ub)
    }
  }
  return
}

// CHECK-LABEL: @a_given_flag_counts_and_keeps_its_id
// CHECK-NEXT: hir.load
// CHECK-NEXT: set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: hir.load
// CHECK-NEXT: set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
// CHECK-NEXT: wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
// CHECK-NEXT: hir.vexp
func.func @a_given_flag_counts_and_keeps_its_id(%x: !gm, %a: !ub, %b: !ub) {
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  hivm.hir.load ins(%x : !gm) outs(%b : !ub)
  hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
  hivm.hir.vexp ins(%b : !ub) outs(%b : !ub)
  return
}

// CHECK-LABEL: @arguments
// CHECK-NEXT: hir.store
// CHECK-NEXT: set_flag[<PIPE_MTE3>, <PIPE_S>
// CHECK-NEXT: hir.load
// CHECK-NEXT: wait_flag[<PIPE_MTE3>, <PIPE_S>
// CHECK-NEXT: memref.load
// ALIAS-LABEL: @arguments
// ALIAS: wait_flag[<PIPE_MTE3>, <PIPE_MTE2>
// ALIAS-NEXT: hir.load
func.func @arguments(%x: !gm, %y: !gm, %a: !ub, %b: !ub, %i: index) {
  hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  hivm.hir.load ins(%y : !gm) outs(%b : !ub)
  %v = memref.load %x[%i] : !gm
  return
}

// CHECK-LABEL: @an_integer_address_may_be_any_argument
// CHECK: wait_flag[<PIPE_MTE3>, <PIPE_MTE2>
func.func @an_integer_address_may_be_any_argument(%x: !gm, %p: i64, %a: !ub, %b: !ub) {
  %y = hivm.hir.pointer_cast(%p) : !gm
  hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  hivm.hir.load ins(%y : !gm) outs(%b : !ub)
  return
}

// CHECK-LABEL: @atomics
// CHECK-NEXT: atomic = <add>
// CHECK-NEXT: atomic = <add>
// CHECK-NEXT: pipe_barrier[<PIPE_MTE3>]
// CHECK-NEXT: atomic = <max>
// CHECK: wait_flag[<PIPE_MTE3>, <PIPE_S>
// CHECK-NEXT: memref.atomic_rmw
func.func @atomics(%x: !gm, %lock: !gm, %a: !ub, %v: f32, %i: index) {
  hivm.hir.store ins(%a : !ub) outs(%x : !gm) atomic = <add>
  hivm.hir.store ins(%a : !ub) outs(%x : !gm) atomic = <add>
  hivm.hir.store ins(%a : !ub) outs(%x : !gm) atomic = <max>
  %old = memref.atomic_rmw addf %v, %lock[%i] : (f32, !gm) -> f32
  return
}

!l1 = memref<1x1x16x16xf32, #hivm.address_space<cbuf>>
!l0c = memref<1x1x16x16xf32, #hivm.address_space<cc>>

// CHECK-LABEL: @cube
// CHECK: wait_flag[<PIPE_MTE2>, <PIPE_MTE1>
// CHECK-NEXT: hir.mmadL1
// CHECK-NEXT: hir.mmadL1
// CHECK-NEXT: set_flag[<PIPE_M>, <PIPE_FIX>
// CHECK: hir.fixpipe
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
// CHECK-NEXT: memref.load
func.func @cube(%x: memref<16x16xf32, #gm>, %a: !l1, %c: !l0c, %init: i1, %n: index) {
  hivm.hir.nd2nz ins(%x : memref<16x16xf32, #gm>) outs(%a : !l1)
  hivm.hir.mmadL1 ins(%a, %a, %init, %n, %n, %n : !l1, !l1, i1, index, index, index) outs(%c : !l0c)
  hivm.hir.mmadL1 ins(%a, %a, %init, %n, %n, %n : !l1, !l1, i1, index, index, index) outs(%c : !l0c)
  hivm.hir.fixpipe {enable_nz2nd} ins(%c : !l0c) outs(%x : memref<16x16xf32, #gm>)
  %v = memref.load %x[%n, %n] : memref<16x16xf32, #gm>
  return
}

// A branch between barriers orders itself, so the path around it pays nothing.
// CHECK-LABEL: @between_barriers
// CHECK-NEXT: hir.load
// CHECK-NEXT: set_flag[<PIPE_MTE2>, <PIPE_MTE3>
// CHECK-NEXT: scf.if
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
// CHECK-NEXT: hir.vexp
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
// CHECK-NEXT: }
// CHECK-NEXT: wait_flag[<PIPE_MTE2>, <PIPE_MTE3>
func.func @between_barriers(%x: !gm, %y: !gm, %a: !ub, %seldom: i1) {
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  scf.if %seldom {
    hivm.hir.pipe_barrier[<PIPE_ALL>]
    hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
    hivm.hir.pipe_barrier[<PIPE_ALL>]
  }
  hivm.hir.store ins(%a : !ub) outs(%y : !gm)
  return
}

// CHECK-LABEL: @a_scalar_store_between_barriers
// CHECK: memref.store
// CHECK-NEXT: set_flag[<PIPE_S>, <PIPE_V>
// CHECK-NEXT: wait_flag[<PIPE_S>, <PIPE_V>
// CHECK-NEXT: pipe_barrier[<PIPE_ALL>]
func.func @a_scalar_store_between_barriers(%a: !ub, %v: f32, %n: index, %seldom: i1) {
  scf.if %seldom {
    hivm.hir.pipe_barrier[<PIPE_ALL>]
    memref.store %v, %a[%n] : !ub
    hivm.hir.pipe_barrier[<PIPE_ALL>]
  }
  hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
  return
}
