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
