// The tile is not at the start of a 32-byte block.
#ub = #hivm.address_space<ub>
#gm = #hivm.address_space<gm>
!tile = memref<64xf32, #ub>
!array = memref<64xf32, #gm>

func.func @example(%x: !array {tile.name = "x"}, %y: !array {tile.name = "y"}) {
  %at = arith.constant 4 : i64
  %t = hivm.hir.pointer_cast(%at) : !tile
  hivm.hir.load ins(%x : !array) outs(%t : !tile)
  return
}
