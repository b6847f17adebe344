// RUN: tilenpu-opt %s --hivm-alloc-extra-buffer | FileCheck %s

!row = memref<1024xf32, #hivm.address_space<ub>>
!one = memref<1xf32, #hivm.address_space<ub>>

// CHECK: %[[T:.*]] = memref.alloc() : memref<512xf32, #hivm.address_space<ub>>
// CHECK-NEXT: hir.vreduce {{.*}} temp_buffer(%[[T]] :
// CHECK-NOT: temp_buffer
func.func @only_ops_that_need_one(%a: !row, %b: !one) {
  hivm.hir.vreduce <sum> ins(%a : !row) outs(%b : !one) reduce_dims = [0]
  hivm.hir.vadd ins(%a, %a : !row, !row) outs(%a : !row)
  return
}
