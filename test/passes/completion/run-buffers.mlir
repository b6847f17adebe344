// Buffers with no addresses and no flags are planned and synchronised.
// RUN: tilenpu-run %s --check --print 2,3 16xi16=arange 16xi16=100 16xi16 16xi16 | FileCheck %s

// CHECK: arg2: 16xi16 = [100, 101, 102, {{.*}}, 114, 115]
// CHECK: arg3: 16xi16 = [0, 1, 2, 3, 4, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1]
!gm = memref<16xi16, #hivm.address_space<gm>>
!ub = memref<16xi16, #hivm.address_space<ub>>
!gm_head = memref<5xi16, strided<[1]>, #hivm.address_space<gm>>
!ub_head = memref<5xi16, strided<[1]>, #hivm.address_space<ub>>
func.func @kernel(%x: !gm, %y: !gm, %sum: !gm, %padded: !gm)
    attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>} {
  %a = memref.alloc() : !ub
  %b = memref.alloc() : !ub
  %c = memref.alloc() : !ub
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  hivm.hir.load ins(%y : !gm) outs(%b : !ub)
  scope.scope : () -> () {
    hivm.hir.vadd ins(%a, %b : !ub, !ub) outs(%c : !ub)
    annotation.mark %c {note} : !ub
    scope.return
  }
  hivm.hir.store ins(%c : !ub) outs(%sum : !gm)

  %fill = arith.constant -1 : i16
  %from = memref.subview %x[0] [5] [1] : !gm to !gm_head
  %to = memref.subview %b[0] [5] [1] : !ub to !ub_head
  hivm.hir.load ins(%from : !gm_head) outs(%to : !ub_head) pad_mode = <PadValue> pad_value = %fill : i16 init_out_buffer = true
  hivm.hir.store ins(%b : !ub) outs(%padded : !gm)
  return
}
