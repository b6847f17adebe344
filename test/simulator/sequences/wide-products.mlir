// RUN: tilenpu-run %s --check --print 0,1,2,4,5 \
// RUN:   4xi32=-1,65536,-2147483648,2147483647 4xi32 4xi32 4xi16=-1,256,300,-32768 4xi16 4xi16 | FileCheck %s

// Of two outputs, the first takes the lower halves.
// CHECK: arg0: 4xi32 = [1, 0, 0, 1]
// The upper halves of squares: signed, then unsigned.
// CHECK: arg1: 4xi32 = [0, 1, 1073741824, 1073741823]
// CHECK: arg2: 4xi32 = [-2, 1, 1073741824, 1073741823]
// Both halves: 300 * 300 = 65536 + 24464.
// CHECK: arg4: 4xi16 = [0, 1, 1, 16384]
// CHECK: arg5: 4xi16 = [1, 0, 24464, 0]
!words = memref<4xi32>
!halves = memref<4xi16>
func.func @kernel(%x: !words, %signed: !words, %unsigned: !words, %y: !halves, %upper: !halves, %lower: !halves) {
  %a = memref.alloc() : !words
  %b = memref.alloc() : !words
  hivm.hir.load ins(%x : !words) outs(%a : !words)
  hivm.hir.vmulext ins(%a, %a : !words, !words) outs(%b : !words)
  hivm.hir.store ins(%b : !words) outs(%signed : !words)
  hivm.hir.vmulextui ins(%a, %a : !words, !words) outs(%b : !words)
  hivm.hir.store ins(%b : !words) outs(%unsigned : !words)
  %lowest = memref.alloc() : !words
  hivm.hir.vmulext ins(%a, %a : !words, !words) outs(%lowest, %b : !words, !words)
  hivm.hir.store ins(%lowest : !words) outs(%x : !words)

  %c = memref.alloc() : !halves
  %high = memref.alloc() : !halves
  %low = memref.alloc() : !halves
  hivm.hir.load ins(%y : !halves) outs(%c : !halves)
  hivm.hir.vmulextended ins(%c, %c : !halves, !halves) outs(%high, %low : !halves, !halves)
  hivm.hir.store ins(%high : !halves) outs(%upper : !halves)
  hivm.hir.store ins(%low : !halves) outs(%lower : !halves)
  return
}
