// RUN: tilenpu-compile %s --emit=llvm | FileCheck %s

// A tile op is one call, with its site and the words that are not known until it runs.
// CHECK-LABEL: define void @kernel.exp()
// CHECK:         %[[ADDRESS:.*]] = call i64 @tilenpu.argument(i64 0)
// CHECK:         call void (i64, ...) @hivm.vexp(i64 {{[0-9]+}})
// CHECK:         call void (i64, ...) @hivm.vexp(i64 {{[0-9]+}}, i64 %[[ADDRESS]])

!tile = memref<64xf32, #hivm.address_space<ub>>

func.func @exp(%address: i64) attributes {hacc.entry} {
  %zero = arith.constant 0 : i64
  %fixed = hivm.hir.pointer_cast(%zero) : !tile
  %moving = hivm.hir.pointer_cast(%address) : !tile
  hivm.hir.vexp ins(%fixed : !tile) outs(%fixed : !tile)
  hivm.hir.pipe_barrier[<PIPE_V>]
  hivm.hir.vexp ins(%fixed : !tile) outs(%moving : !tile)
  return
}
