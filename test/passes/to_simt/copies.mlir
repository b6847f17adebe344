// RUN: tilenpu-opt %s --hivm-copy-with-threads=num-warps=2 | FileCheck %s

// CHECK-LABEL: func.func @copies_simt_0(
// CHECK-SAME: array<i32: 64>
// CHECK: %[[ELEMENT:.*]] = memref.load %arg0[%[[ROW:.*]], %[[COLUMN:.*]]]
// CHECK: memref.store %[[ELEMENT]], %arg1[%[[ROW]], %[[COLUMN]]]
// CHECK-LABEL: func.func @copies(
// CHECK-NEXT: outlined.call @copies_simt_0 ins(%arg0 {{.*}} updates(%arg1
// CHECK-NEXT: return
!ub = memref<8x32xf32, #hivm.address_space<ub>>
func.func @copies(%from: !ub, %to: !ub) {
  hivm.hir.copy ins(%from : !ub) outs(%to : !ub)
  return
}
