// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt --mlir-print-debuginfo > %t
// RUN: FileCheck %s < %t
// The vendor's tool reads what we print, locations included, as the same program.
// RUN: %if bishengir %{ bishengir-opt %s > %t.vendor && bishengir-opt %t | diff %t.vendor - %}

// CHECK-LABEL: func.func @mark
func.func @mark(%a: memref<8xf32>, %n: index, %x: f32) {
  // CHECK: annotation.mark %{{.*}} {hivm.multi_buffer = 2 : i32} : memref<8xf32>
  annotation.mark %a {hivm.multi_buffer = 2 : i32} : memref<8xf32>
  // CHECK: annotation.mark %{{.*}} keys = ["rows", "scale"] values = [%{{.*}}, %{{.*}} : index, f32] : memref<8xf32>
  annotation.mark %a keys = ["rows", "scale"] values = [%n, %x : index, f32] : memref<8xf32>
  return
}
