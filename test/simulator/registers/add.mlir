// RUN: tilenpu-run %s --check 100xf32=arange | FileCheck %s

// Adds a half to 100 floats: one whole register, and 36 lanes of another.
// CHECK: 0.5{{.*}}1.5{{.*}}99.5

!array = memref<100xf32, #hivm.address_space<gm>>
!tile = memref<100xf32, #hivm.address_space<ub>>

module attributes {hacc.target = #hacc.target<"Ascend950PR_9589">} {
  func.func @add(%tile: !tile, %amount: f32) attributes {hivm.vector_function} {
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c100 = arith.constant 100 : index
    scf.for %i = %c0 to %c100 step %c64 {
      %mask = ave.hir.pltm %i, %c100 : vector<64xi1>
      %x = ave.hir.vload <NORM> %tile[%i] : !tile into vector<64xf32>
      %y = ave.hir.vadds %x, %amount, %mask : vector<64xf32>, f32, vector<64xi1>
      ave.hir.masked_store <NORM_B32> %tile[%i], %mask, %y : !tile, vector<64xi1>, vector<64xf32>
    }
    return
  }

  func.func @kernel(%x: !array) attributes {hacc.entry} {
    %at = arith.constant 0 : i64
    %half = arith.constant 0.5 : f32
    %tile = hivm.hir.pointer_cast(%at) : !tile
    hivm.hir.load ins(%x : !array) outs(%tile : !tile)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    func.call @add(%tile, %half) {hivm.vector_function} : (!tile, f32) -> ()
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.store ins(%tile : !tile) outs(%x : !array)
    return
  }
}
