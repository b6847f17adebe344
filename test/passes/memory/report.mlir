// RUN: tilenpu-compile %s --report -o %t | FileCheck %s

// CHECK: UB of 'double': peak 128 bytes of 196608
// CHECK-NEXT: address bytes padding copies live last use holds source
// CHECK-NEXT: 0 40 24 2 {{[0-9]+-[0-9]+}} line 12 10xf32 report.mlir:9: %a = memref.alloc()
!t = memref<10xf32>
func.func @double(%x: !t, %n: index) {
  scf.for %i = %n to %n step %n {
    %a = memref.alloc() : !t
    hivm.hir.load ins(%x : !t) outs(%a : !t)
    hivm.hir.vadd ins(%a, %a : !t, !t) outs(%a : !t)
    hivm.hir.store ins(%a : !t) outs(%x : !t)
  }
  return
}
