// RUN: tilenpu-opt %s | FileCheck %s
// RUN: tilenpu-opt %s --mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC

// Properties are read, and operands of one group may differ in type.
// CHECK: hivm.hir.vadd {note} ins(%{{.*}}, %{{.*}} : memref<8xf32>, f32) outs(%{{.*}} : memref<8xf32>){{$}}
// GENERIC: "hivm.hir.vadd"({{.*}}) {broadcast = array<i64>, note, operandSegmentSizes = array<i32: 2, 1, 0>} :
func.func @properties(%a: memref<8xf32>, %x: f32) {
  "hivm.hir.vadd"(%a, %x, %a) <{broadcast = array<i64>, operandSegmentSizes = array<i32: 2, 1, 0>}> {note}
      : (memref<8xf32>, f32, memref<8xf32>) -> ()
  return
}

// Optional operands that come together need no sizes.
// CHECK: hivm.hir.gather_load ins({{.*}} : tensor<8xi1>, %{{.*}} : tensor<8xf32>) outs(
// CHECK: hivm.hir.gather_load ins({{.*}} : i32) outs(
func.func @all_or_none(%x: memref<?xf32>, %i: tensor<8xi64>, %n: i32, %m: tensor<8xi1>, %t: tensor<8xf32>) {
  %0 = "hivm.hir.gather_load"(%x, %i, %n, %m, %t, %t)
      : (memref<?xf32>, tensor<8xi64>, i32, tensor<8xi1>, tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %1 = "hivm.hir.gather_load"(%x, %i, %n, %t) : (memref<?xf32>, tensor<8xi64>, i32, tensor<8xf32>) -> tensor<8xf32>
  return
}
