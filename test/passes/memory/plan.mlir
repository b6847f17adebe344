// RUN: tilenpu-opt %s --hivm-plan-memory --cse | FileCheck %s

#gm = #hivm.address_space<gm>
#ub = #hivm.address_space<ub>
!gm = memref<16xf32, #gm>
!ub = memref<16xf32, #ub>

// CHECK-LABEL: @a_chain_takes_one_buffer
// CHECK-COUNT-3: pointer_cast(%c0_i64)
func.func @a_chain_takes_one_buffer(%x: !gm) {
  %a = memref.alloc() : !ub
  %b = memref.alloc() : !ub
  %c = memref.alloc() : !ub
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
  hivm.hir.vadd ins(%b, %b : !ub, !ub) outs(%c : !ub)
  hivm.hir.store ins(%c : !ub) outs(%x : !gm)
  return
}

// CHECK-LABEL: @widening_is_not_in_place_and_is_aligned
// CHECK: pointer_cast(%c64_i64) : memref<10xf16
// CHECK: pointer_cast(%c0_i64) : memref<10xf32
func.func @widening_is_not_in_place_and_is_aligned() {
  %a = memref.alloc() : memref<10xf16, #ub>
  %b = memref.alloc() : memref<10xf32, #ub>
  hivm.hir.vcast ins(%a : memref<10xf16, #ub>) outs(%b : memref<10xf32, #ub>)
  return
}

// CHECK-LABEL: @a_broadcast_view_of_the_operand_forbids_reuse
// CHECK: pointer_cast(%c0_i64)
// CHECK: pointer_cast(%c64_i64)
func.func @a_broadcast_view_of_the_operand_forbids_reuse() {
  %a = memref.alloc() : memref<2x8xf32, #ub>
  %b = memref.alloc() : memref<2x8xf32, #ub>
  %row = memref.subview %a[0, 0] [1, 8] [1, 1] : memref<2x8xf32, #ub> to memref<1x8xf32, strided<[8, 1]>, #ub>
  hivm.hir.vadd ins(%a, %row : memref<2x8xf32, #ub>, memref<1x8xf32, strided<[8, 1]>, #ub>)
      outs(%b : memref<2x8xf32, #ub>) broadcast = [0]
  return
}

// CHECK-LABEL: @a_loop_keeps_what_it_reads_alive
// CHECK: pointer_cast(%c0_i64)
// CHECK: scf.for
// CHECK: pointer_cast(%c64_i64)
func.func @a_loop_keeps_what_it_reads_alive(%n: index) {
  %a = memref.alloc() : !ub
  scf.for %i = %n to %n step %n {
    %b = memref.alloc() : !ub
    hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
  }
  return
}

// The second load need not wait for the first store, and the third takes the first's place.
// CHECK-LABEL: @unrolled_tiles_alternate
// CHECK: pointer_cast(%c0_i64)
// CHECK: pointer_cast(%c64_i64)
// CHECK: pointer_cast(%c0_i64)
func.func @unrolled_tiles_alternate(%x: !gm) {
  %a = memref.alloc() : !ub
  %b = memref.alloc() : !ub
  %c = memref.alloc() : !ub
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  hivm.hir.store ins(%a : !ub) outs(%x : !gm)
  hivm.hir.load ins(%x : !gm) outs(%b : !ub)
  hivm.hir.store ins(%b : !ub) outs(%x : !gm)
  hivm.hir.load ins(%x : !gm) outs(%c : !ub)
  hivm.hir.store ins(%c : !ub) outs(%x : !gm)
  return
}

// CHECK-LABEL: @given_addresses_are_left_free
// CHECK: pointer_cast(%c32_i64)
// CHECK: pointer_cast(%c96_i64)
func.func @given_addresses_are_left_free() {
  %c32 = arith.constant 32 : i64
  %a = hivm.hir.pointer_cast(%c32) : !ub
  %b = memref.alloc() : !ub
  hivm.hir.vexp ins(%a : !ub) outs(%b : !ub)
  return
}

// CHECK-LABEL: @scratch_infer_workspace_shape_function() -> index
// CHECK-NEXT: arith.constant 1024 : index
// CHECK: @scratch(%[[W:.*]]: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>})
// CHECK: alloc_workspace() from %[[W]] offset = [%c0]
// CHECK: alloc_workspace() from %[[W]] offset = [%c512]
func.func @scratch() {
  %v = memref_ext.alloc_workspace() : !gm
  %w = memref_ext.alloc_workspace() : !gm
  %a = memref.alloc() : !ub
  hivm.hir.load ins(%v : !gm) outs(%a : !ub)
  hivm.hir.store ins(%a : !ub) outs(%w : !gm)
  return
}

// CHECK-LABEL: @two_sources_start_in_opposite_halves_of_the_banks
// CHECK: pointer_cast(%c256_i64)
// CHECK: pointer_cast(%c4608_i64)
func.func @two_sources_start_in_opposite_halves_of_the_banks() {
  %a = memref.alloc() : memref<1024xf32, #ub>
  %b = memref.alloc() : memref<1024xf32, #ub>
  %c = memref.alloc() : memref<1024xf32, #ub>
  hivm.hir.vadd ins(%a, %b : memref<1024xf32, #ub>, memref<1024xf32, #ub>) outs(%c : memref<1024xf32, #ub>)
  return
}
