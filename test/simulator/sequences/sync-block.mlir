// RUN: tilenpu-run %s --check --grid 3 --print 1 3x8xi64 3x8xi64 | FileCheck %s
// RUN: sed '/hir[.]sync_block/d' %s > %t.mlir
// RUN: not tilenpu-run %t.mlir --check --grid 3 3x8xi64 3x8xi64 2>&1 | FileCheck %s --check-prefix=WITHOUT

// Each block writes its index, and after the barrier reads the next block's.
// CHECK: arg1: 3x8xi64 = {{\[}}[1, {{.*}}], [2, {{.*}}], [0, {{.*}}]]
// WITHOUT: error: race
!rows = memref<3x8xi64>
!row = memref<8xi64, strided<[1], offset: ?>>
func.func @kernel(%shared: !rows, %y: !rows) {
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %block = hivm.hir.get_block_idx -> i64
  %here = arith.index_cast %block : i64 to index
  %after = arith.addi %here, %one : index
  %next = arith.remui %after, %three : index
  %mine = memref.subview %shared[%here, 0] [1, 8] [1, 1] : !rows to !row
  %theirs = memref.subview %shared[%next, 0] [1, 8] [1, 1] : !rows to !row
  %result = memref.subview %y[%here, 0] [1, 8] [1, 1] : !rows to !row
  %a = memref.alloc() : memref<8xi64>
  hivm.hir.vbrc ins(%block : i64) outs(%a : memref<8xi64>)
  hivm.hir.store ins(%a : memref<8xi64>) outs(%mine : !row)
  hivm.hir.sync_block[<ALL_VECTOR>] tvector_pipe = <PIPE_MTE3>
  hivm.hir.load ins(%theirs : !row) outs(%a : memref<8xi64>)
  hivm.hir.store ins(%a : memref<8xi64>) outs(%result : !row)
  return
}
