// RUN: tilenpu-run %s --check --grid 5 8xi32=1 | FileCheck %s

// Each block doubles the values and adds its index, in order: 1, 2, 5, 12, 27, 58.
// CHECK: arg0: 8xi32 = [58, 58, 58, 58, 58, 58, 58, 58]
func.func @kernel(%x: memref<8xi32>) {
  %block = hivm.hir.get_block_idx -> i64
  %index = arith.trunci %block : i64 to i32
  %a = memref.alloc() : memref<8xi32>
  %lock = hivm.hir.create_sync_block_lock : memref<1xi64>
  hivm.hir.sync_block_lock lock_var(%lock : memref<1xi64>)
  hivm.hir.load ins(%x : memref<8xi32>) outs(%a : memref<8xi32>)
  hivm.hir.vadd ins(%a, %a : memref<8xi32>, memref<8xi32>) outs(%a : memref<8xi32>)
  hivm.hir.vadd ins(%a, %index : memref<8xi32>, i32) outs(%a : memref<8xi32>)
  hivm.hir.store ins(%a : memref<8xi32>) outs(%x : memref<8xi32>)
  hivm.hir.sync_block_unlock lock_var(%lock : memref<1xi64>)
  return
}
