// The vendor packs a strided view with a deinterleave whose source has the size of its result.
// RUN: tilenpu-run %s --check --print 1 32xf32=arange 4xf32 | FileCheck %s

// CHECK: arg1: 4xf32 = [0, 8, 16, 24]
func.func @kernel(%x: memref<32xf32>, %y: memref<4xf32>) {
  %a = memref.alloc() : memref<32xf32>
  %b = memref.alloc() : memref<4xf32>
  hivm.hir.load ins(%x : memref<32xf32>) outs(%a : memref<32xf32>)
  %firsts = memref.subview %a[0] [4] [8] : memref<32xf32> to memref<4xf32, strided<[8]>>
  hivm.hir.vdeinterleave ins(%firsts : memref<4xf32, strided<[8]>>) outs(%b : memref<4xf32>) channel_num = 8 index_mode = <CHANNEL_0>
  hivm.hir.store ins(%b : memref<4xf32>) outs(%y : memref<4xf32>)
  return
}
