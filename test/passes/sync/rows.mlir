// RUN: tilenpu-opt %s --hivm-inject-sync | FileCheck %s

#gm = #hivm.address_space<gm>
#ub = #hivm.address_space<ub>
!gm = memref<1x8xf32, #gm>
!ub = memref<4x8xf32, #ub>
!row = memref<1x8xf32, strided<[8, 1], offset: ?>, #ub>

// CHECK-LABEL: @a_new_row_each_time
// CHECK-NOT: pipe_barrier[<PIPE_MTE2>]
func.func @a_new_row_each_time(%x: !gm, %t: !ub, %zero: index, %n: index, %one: index) {
  scf.for %i = %zero to %n step %one {
    %row = memref.subview %t[%i, 0] [1, 8] [1, 1] : !ub to !row
    hivm.hir.load ins(%x : !gm) outs(%row : !row)
  }
  return
}

// CHECK-LABEL: @the_same_row
// CHECK: pipe_barrier[<PIPE_MTE2>]
func.func @the_same_row(%x: !gm, %t: !ub, %zero: index, %n: index, %one: index) {
  scf.for %i = %zero to %n step %one {
    %row = memref.subview %t[%n, 0] [1, 8] [1, 1] : !ub to !row
    hivm.hir.load ins(%x : !gm) outs(%row : !row)
  }
  return
}

!short = memref<1x4xf32, strided<[4, 1], offset: ?>, #ub>

// DMA writes whole blocks, which two of these rows share.
// CHECK-LABEL: @short_rows
// CHECK: pipe_barrier[<PIPE_MTE2>]
func.func @short_rows(%x: memref<1x4xf32, #gm>, %t: memref<4x4xf32, #ub>, %zero: index, %n: index, %one: index) {
  scf.for %i = %zero to %n step %one {
    %row = memref.subview %t[%i, 0] [1, 4] [1, 1] : memref<4x4xf32, #ub> to !short
    hivm.hir.load ins(%x : memref<1x4xf32, #gm>) outs(%row : !short)
  }
  return
}
