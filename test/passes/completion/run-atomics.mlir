// RUN: tilenpu-run %s --check --grid 3 --print 1,2,3,4,5 \
// RUN:   8xi32=arange 8xi32=1 8xi32=8 8xi32=3 8xi32=-1 8xi32 | FileCheck %s

// Three blocks add, and one does the rest.
// CHECK: arg1: 8xi32 = [1, 4, 7, 10, 13, 16, 19, 22]
// CHECK: arg2: 8xi32 = [8, 9, 10, 11, 12, 13, 14, 15]
// CHECK: arg3: 8xi32 = [3, 3, 3, 9, 3, 3, 3, 3]
// CHECK: arg4: 8xi32 = [-1, -1, 2, -1, -1, -1, -1, -1]
// CHECK: arg5: 8xi32 = [8, 8, 8, 8, 8, 8, 8, 8]
!v = memref<8xi32>
!t = tensor<8xi32>
func.func @kernel(%x: !v, %sums: !v, %bits: !t, %swapped: !v, %masked: !v, %previous: !v) {
  %a = memref.alloc() : !v
  hivm.hir.load ins(%x : !v) outs(%a : !v)
  hivm.hir.atomic_rmw ins(%a : !v) outs(%sums : !v) atomic_kind = <add>

  %zero = arith.constant 0 : i64
  %block = hivm.hir.get_block_idx -> i64
  %first = arith.cmpi eq, %block, %zero : i64
  scf.if %first {
    %old = hivm.hir.atomic_rmw ins(%a : !v) outs(%bits : !t) atomic_kind = <or> -> !t
    hivm.hir.store ins(%old : !t) outs(%previous : !v)

    %squares = memref.alloc() : !v
    hivm.hir.vmul ins(%a, %a : !v, !v) outs(%squares : !v)
    hivm.hir.atomic_cas ins(%a, %squares : !v, !v) outs(%swapped : !v)

    %two = arith.constant 2 : i32
    %mask = memref.alloc() : memref<8xi1>
    hivm.hir.vcmp ins(%a, %two : !v, i32) outs(%mask : memref<8xi1>)
    hivm.hir.atomic_xchg ins(%a : !v) outs(%masked : !v) mask(%mask : memref<8xi1>)
  }
  return
}
