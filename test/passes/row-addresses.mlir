// RUN: tilenpu-opt %s --tile-compute-rows-on-scalars | FileCheck %s
// RUN: tilenpu-opt %s --tile-compute-rows-on-scalars --convert-tile-to-hivm | FileCheck %s --check-prefix=HIVM

!column = tensor<8x1xi32>

// CHECK-LABEL: @offsets_from_a_load
// CHECK: %[[OFFSETS:.*]] = arith.muli {{.*}} {tile.on_scalars}
// CHECK: indirect(%[[OFFSETS]]
// HIVM-LABEL: @offsets_from_a_load(
// HIVM-NOT: hivm.hir.vmul
// HIVM: scf.for
// HIVM: arith.muli {{.*}} : i32
// HIVM: hivm.hir.load
func.func @offsets_from_a_load(%table: memref<?xf32>, %ids: memref<?xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pitch = arith.constant dense<64> : !column
  %rows = tile.load %ids[%c0] strides[%c1, %c1] : memref<?xi32> -> !column
  %offsets = arith.muli %rows, %pitch : !column
  %x = tile.load %table[%c0] strides[%c0, %c1] indirect(%offsets : !column) : memref<?xf32> -> tensor<8x64xf32>
  tile.print "" (%x : tensor<8x64xf32>)
  return
}
