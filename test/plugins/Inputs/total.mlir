// Each iteration doubles what the one before left in the buffer.
!gm = memref<64xf32, #hivm.address_space<gm>>
!ub = memref<64xf32, #hivm.address_space<ub>>
func.func @total(%x: !gm) attributes {hacc.entry} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %total = memref.alloc() : !ub
  scf.for %i = %c0 to %c4 step %c1 {
    %is_first = arith.cmpi eq, %i, %c0 : index
    scf.if %is_first {
      hivm.hir.load ins(%x : !gm) outs(%total : !ub)
    }
    hivm.hir.vadd ins(%total, %total : !ub, !ub) outs(%total : !ub)
    hivm.hir.store ins(%total : !ub) outs(%x : !gm)
  }
  return
}
