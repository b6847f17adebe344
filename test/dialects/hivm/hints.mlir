// RUN: tilenpu-opt %s > %t
// RUN: FileCheck %s < %t
// RUN: %if bishengir %{ bishengir-opt %s > %t.vendor && bishengir-opt %t | diff %t.vendor - %}

// What the vendor's IR holds between its passes is read, and printed as it was written.

// CHECK-LABEL: @attributes
// CHECK-SAME: hacc.tiling_function = #hacc.tiling_function<@tiling>
func.func @attributes(%a: memref<8xf32>) attributes {hacc.tiling_function = #hacc.tiling_function<@tiling>} {
  // CHECK: {a = [#hivm.block, #hivm.block<linear_dim = 1>, #hivm.sub_block<x>]}
  annotation.mark %a {a = [#hivm.block, #hivm.block<linear_dim = 1>, #hivm.sub_block<x>]} : memref<8xf32>
  // CHECK: {a = #hivm.tightly_coupled_buffer<3>, b = #hivm.iterator_type<gather>}
  annotation.mark %a {a = #hivm.tightly_coupled_buffer<3>, b = #hivm.iterator_type<gather>} : memref<8xf32>
  // CHECK: {a = #hivm.sync_event_slot<#hivm.pipe<PIPE_V>, #hivm.pipe<PIPE_S>, set, <EVENT_ID3>>}
  annotation.mark %a {a = #hivm.sync_event_slot<#hivm.pipe<PIPE_V>, #hivm.pipe<PIPE_S>, set, <EVENT_ID3>>} : memref<8xf32>
  // CHECK: keys = [] values = [%{{.*}} : memref<8xf32>]
  annotation.mark %a keys = [] values = [%a : memref<8xf32>] : memref<8xf32>
  return
}

// CHECK-LABEL: @types_that_are_not_final
func.func @types_that_are_not_final(%h: tensor<16x16xf16>, %p: i1, %n: index) {
  // CHECK: hivm.hir.mmadL1 {{.*}} -> tensor<16x16xf16>
  %0 = hivm.hir.mmadL1 ins(%h, %h, %p, %n, %n, %n : tensor<16x16xf16>, tensor<16x16xf16>, i1, index, index, index) outs(%h : tensor<16x16xf16>) -> tensor<16x16xf16>
  // CHECK: hivm.hir.fixpipe {{.*}} -> tensor<16x16xf16>
  %1 = hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>} ins(%0 : tensor<16x16xf16>) outs(%h : tensor<16x16xf16>) -> tensor<16x16xf16>
  return
}

// CHECK-LABEL: @flat_buffers
func.func @flat_buffers(%a: memref<32xf16>, %c: memref<64xf32>, %p: i1, %n: index) {
  // CHECK: hivm.hir.nd2nz
  hivm.hir.nd2nz {dst_continuous} ins(%a : memref<32xf16>) outs(%a : memref<32xf16>)
  // CHECK: hivm.hir.mmadL1
  hivm.hir.mmadL1 ins(%a, %a, %p, %n, %n, %n : memref<32xf16>, memref<32xf16>, i1, index, index, index) outs(%c : memref<64xf32>)
  return
}
