// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt --mlir-print-debuginfo > %t
// RUN: FileCheck %s < %t
// The vendor's tool reads what we print, locations included, as the same program.
// RUN: %if bishengir %{ bishengir-opt %s > %t.vendor && bishengir-opt %t | diff %t.vendor - %}

// CHECK-LABEL: func.func @alloc_workspace
func.func @alloc_workspace(%workspace: memref<?xi8>, %n: index) {
  // CHECK: memref_ext.alloc_workspace() : memref<8xf32>
  %0 = memref_ext.alloc_workspace() : memref<8xf32>
  // CHECK: memref_ext.alloc_workspace({{.*}}) from %{{.*}} offset = [%{{.*}}, %{{.*}}] : from memref<?xi8> to memref<?xf32>
  %1 = memref_ext.alloc_workspace(%n) from %workspace offset = [%n, %n] : from memref<?xi8> to memref<?xf32>
  return
}
