// Unfinished HIVM: y = x + x, with no addresses and no flags.
func.func @double(%x: memref<8xf32, #hivm.address_space<gm>>,
                  %y: memref<8xf32, #hivm.address_space<gm>>)
    attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>} {
  %tile = memref.alloc() : memref<8xf32, #hivm.address_space<ub>>
  hivm.hir.load ins(%x : memref<8xf32, #hivm.address_space<gm>>)
                outs(%tile : memref<8xf32, #hivm.address_space<ub>>)
  hivm.hir.vadd ins(%tile, %tile : memref<8xf32, #hivm.address_space<ub>>,
                                   memref<8xf32, #hivm.address_space<ub>>)
                outs(%tile : memref<8xf32, #hivm.address_space<ub>>)
  hivm.hir.store ins(%tile : memref<8xf32, #hivm.address_space<ub>>)
                 outs(%y : memref<8xf32, #hivm.address_space<gm>>)
  return
}
