// The flag is never set.
#ub = #hivm.address_space<ub>
#gm = #hivm.address_space<gm>
!tile = memref<64xf32, #ub>
!array = memref<64xf32, #gm>

func.func @example(%x: !array {tile.name = "x"}, %y: !array {tile.name = "y"}) {
  %at = arith.constant 0 : i64
  %t = hivm.hir.pointer_cast(%at) : !tile
  hivm.hir.load ins(%x : !array) outs(%t : !tile)
  hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]
  hivm.hir.store ins(%t : !tile) outs(%y : !array)
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  return
}
