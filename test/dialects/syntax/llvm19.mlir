// RUN: tilenpu-opt %s | FileCheck %s
// RUN: tilenpu-opt %s --mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC

// CHECK: #dlti.target_system_spec<"NPU" : #hacc.target_device_spec<#dlti.dl_entry<"UB_SIZE", 1572864 : i32>, #dlti.dl_entry<"ARCH", "dav-c220">>>
module attributes {dlti.target_system_spec = #dlti.target_system_spec<"NPU" : #hacc.target_device_spec<#dlti.dl_entry<"UB_SIZE", 1572864 : i32>, #dlti.dl_entry<"ARCH", "dav-c220">>>} {
  func.func @bufferization(%a: memref<2x?xf32, #hivm.address_space<ub>>) {
    // CHECK: bufferization.to_tensor %{{.*}} restrict writable : memref<2x?xf32, #hivm.address_space<ub>>{{$}}
    // GENERIC: "bufferization.to_tensor"{{.*}} -> tensor<2x?xf32>
    %0 = bufferization.to_tensor %a restrict writable : memref<2x?xf32, #hivm.address_space<ub>>
    // CHECK: bufferization.to_memref %{{.*}} read_only : memref<2x?xf32>{{$}}
    // GENERIC: "bufferization.to_buffer"
    %1 = bufferization.to_memref %0 read_only : memref<2x?xf32>
    // Upstream's spelling is read too.
    // CHECK: bufferization.to_tensor %{{.*}} : memref<2x?xf32>{{$}}
    %2 = bufferization.to_tensor %1 : memref<2x?xf32> to tensor<2x?xf32>
    // CHECK: linalg.elementwise kind=#linalg.elementwise_kind<exp> ins(
    %3 = linalg.elemwise_unary {fun = #linalg.unary_fn<exp>} ins(%2 : tensor<2x?xf32>) outs(%2 : tensor<2x?xf32>) -> tensor<2x?xf32>
    return
  }
}
