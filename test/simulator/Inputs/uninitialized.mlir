// Nothing is loaded.
#ub = #hivm.address_space<ub>
#gm = #hivm.address_space<gm>
!tile = memref<64xf32, #ub>
!array = memref<64xf32, #gm>

func.func @example(%x: !array {tile.name = "x"}, %y: !array {tile.name = "y"}) {
  %at = arith.constant 0 : i64
  %t = hivm.hir.pointer_cast(%at) : !tile
  hivm.hir.vexp ins(%t : !tile) outs(%t : !tile)
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  hivm.hir.store ins(%t : !tile) outs(%y : !array)
  return
}
