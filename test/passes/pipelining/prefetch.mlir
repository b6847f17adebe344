// RUN: tilenpu-opt %s --hivm-prefetch | FileCheck %s

!rows = memref<?x64xf32, #hivm.address_space<gm>>
!row = memref<64xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>
!ub = memref<64xf32, #hivm.address_space<ub>>
!one = memref<1xf32, #hivm.address_space<ub>>

// CHECK-LABEL: @the_next_row_goes_to_the_other_copy
// CHECK-SAME: %[[FIRST:[^:]*]]: index, %[[END:[^:]*]]: index, %[[STEP:[^:]*]]: index
// CHECK: scf.if
// CHECK-NEXT: annotation.mark %[[FIRST]] {tilenpu.of_program}
// CHECK: pointer_cast(%c0_i64) :
// CHECK: hir.load
// CHECK: scf.for %[[I:.*]] = %[[FIRST]]
// CHECK-NOT: hir.load
// CHECK: hir.vexp
// CHECK: scf.if
// CHECK-NEXT: %[[NEXT:.*]] = arith.addi %[[I]], %[[STEP]]
// CHECK-NEXT: annotation.mark %[[NEXT]] {tilenpu.of_program}
// CHECK-NEXT: pointer_cast(%c256_i64, %c0_i64)
// CHECK-NEXT: memref.subview %{{.*}}[%[[NEXT]], 0]
// CHECK-NEXT: hir.load
// CHECK-NEXT: annotation.mark %[[I]] {tilenpu.of_program}
// CHECK: hir.vreduce
func.func @the_next_row_goes_to_the_other_copy(%first: index, %end: index, %step: index, %x: !rows, %sum: !one) {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %first to %end step %step {
    %a = hivm.hir.pointer_cast(%c0, %c256) : !ub
    %row = memref.subview %x[%i, 0] [1, 64] [1, 1] : !rows to !row
    hivm.hir.load ins(%row : !row) outs(%a : !ub)
    hivm.hir.vexp ins(%a : !ub) outs(%a : !ub)
    hivm.hir.vreduce <sum> ins(%a : !ub) outs(%sum : !one) reduce_dims = [0]
    hivm.hir.store ins(%a : !ub) outs(%row : !row)
  } {tilenpu.program_loop}
  return
}

// CHECK-LABEL: @an_iteration_may_read_what_the_last_one_wrote
// CHECK-NOT: scf.if
func.func @an_iteration_may_read_what_the_last_one_wrote(%n: index, %row: !row, %sum: !one) {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %n to %n step %n {
    %a = hivm.hir.pointer_cast(%c0, %c256) : !ub
    hivm.hir.load ins(%row : !row) outs(%a : !ub)
    hivm.hir.vreduce <sum> ins(%a : !ub) outs(%sum : !one) reduce_dims = [0]
    hivm.hir.store ins(%a : !ub) outs(%row : !row)
  }
  return
}

// CHECK-LABEL: @a_program_overwrites_its_row_before_it_uses_it
// CHECK-NOT: scf.if
func.func @a_program_overwrites_its_row_before_it_uses_it(%n: index, %row: !row, %b: !ub, %sum: !one) {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %n to %n step %n {
    %a = hivm.hir.pointer_cast(%c0, %c256) : !ub
    hivm.hir.load ins(%row : !row) outs(%a : !ub)
    hivm.hir.store ins(%b : !ub) outs(%row : !row)
    hivm.hir.vreduce <sum> ins(%a : !ub) outs(%sum : !one) reduce_dims = [0]
  } {tilenpu.program_loop}
  return
}

// CHECK-LABEL: @the_other_copy_is_in_use
// CHECK-NOT: scf.if
func.func @the_other_copy_is_in_use(%n: index, %row: !row, %sum: !one) {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %n to %n step %n {
    %a = hivm.hir.pointer_cast(%c0, %c256) : !ub
    %b = hivm.hir.pointer_cast(%c256, %c0) : !ub
    hivm.hir.load ins(%row : !row) outs(%a : !ub)
    hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
    hivm.hir.vreduce <sum> ins(%b : !ub) outs(%sum : !one) reduce_dims = [0]
  }
  return
}

// CHECK-LABEL: @nothing_holds_the_scalar_unit
// CHECK-NOT: scf.if
func.func @nothing_holds_the_scalar_unit(%n: index, %row: !row, %b: !ub) {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  scf.for %i = %n to %n step %n {
    %a = hivm.hir.pointer_cast(%c0, %c256) : !ub
    hivm.hir.load ins(%row : !row) outs(%a : !ub)
    hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
  }
  return
}
