// The forms that the vendor's back end lowers to what they say.
// RUN: tilenpu-compile %s --target=Ascend950 --compile-mode=simd --emit=hivm -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: FileCheck %s --check-prefix=UNLOWERED < %t.mlir
// RUN: tilenpu-run %t.mlir --check --print 1 15xf16=arange 15xi8 13 | FileCheck %s --check-prefix=RESULT

// The margin of the load starts anywhere, so its fill is stored under a count.
// CHECK-LABEL: func.func @rows_fill_0(
// CHECK: %[[COUNTED:.*]]:2 = ave.hir.plt
// CHECK: masked_store <NORM_B16> {{.*}}, %[[COUNTED]]#0, {{.*}}unaligned_ub_access

// Rows of five elements are unaligned, so shuffles spread and pack them.
// CHECK-LABEL: func.func @rows_vf_0(
// CHECK: %[[DENSE:.*]] = ave.hir.vload <NORM> {{.*}}unaligned_ub_access{{.*}}xf16>
// CHECK-NEXT: ave.hir.vintlv %[[DENSE]], %[[DENSE]]
// CHECK: ave.hir.vcmp <GT>
// CHECK: %[[HALVED:.*]]:2 = ave.hir.vdintlv
// CHECK-NEXT: %[[PACKED:.*]]:2 = ave.hir.vdintlv %[[HALVED]]#0
// CHECK-NEXT: masked_store <NORM_B8> {{.*}}, %[[PACKED]]#0 {{.*}}unaligned_ub_access

// UNLOWERED-NOT: {{vcmps|vfptoui}}

// RESULT: [0, 0, 0, 0, 0, 0, 0, 9, 11, 13, 10, 12, 14, 12, 13]

!f = tensor<3x5xf32>
func.func @rows(%in: memref<?xf16>, %out: memref<?xi8>, %n: index) attributes {tile.kernel} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %other = arith.constant 9.0 : f16
  %flat = tile.load %in[%zero] strides[%one] lower[%zero] upper[%n] other(%other : f16)
    : memref<?xf16> -> tensor<15xf16>
  %x = tile.reshape %flat : tensor<15xf16> -> tensor<3x5xf16>
  %first = tile.load %in[%zero] strides[%zero, %one] : memref<?xf16> -> tensor<1x5xf16>
  %each = tile.broadcast %first : tensor<1x5xf16> -> tensor<3x5xf16>
  %sum = arith.addf %x, %each : tensor<3x5xf16>
  %wide = arith.extf %sum : tensor<3x5xf16> to !f
  %limit = arith.constant dense<8.5> : !f
  %none = arith.constant dense<0.0> : !f
  %large = arith.cmpf ogt, %wide, %limit : !f
  %kept = arith.select %large, %wide, %none : tensor<3x5xi1>, !f
  %whole = arith.fptoui %kept : !f to tensor<3x5xi32>
  %bytes = arith.trunci %whole : tensor<3x5xi32> to tensor<3x5xi8>
  %row = tile.reshape %bytes : tensor<3x5xi8> -> tensor<15xi8>
  tile.store %row, %out[%zero] strides[%one] : tensor<15xi8>, memref<?xi8>
  return
}
