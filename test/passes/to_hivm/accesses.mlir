// RUN: tilenpu-opt %s --convert-tile-to-hivm --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: func.func @bounded_infer_task_type_function
// CHECK-NEXT: arith.constant 10 : i8
// CHECK-LABEL: func.func @bounded(
// CHECK-SAME: hacc.entry{{.*}}func_core_type<AIV>
// CHECK: %[[CAPPED:.*]] = arith.minsi %arg1
// CHECK: %[[COUNT:.*]] = arith.maxsi %[[CAPPED]]
// CHECK: %[[VIEW:.*]] = memref.reinterpret_cast %arg0 to offset: [0], sizes: [%[[COUNT]]], strides: [1]
// CHECK: hivm.hir.load ins(%[[VIEW]] {{.*}} pad_value = %arg2
// CHECK: scf.if
// CHECK: %[[TAIL:.*]] = memref.subview
// CHECK-NEXT: hivm.hir.vbrc ins(%arg2 : f32) outs(%[[TAIL]]
// CHECK: hivm.hir.store
func.func @bounded(%x: memref<?xf32>, %n: index, %other: f32) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides[%c1] upper[%n] other(%other : f32) : memref<?xf32> -> tensor<64xf32>
  tile.store %t, %x[%c0] strides[%c1] : tensor<64xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: func.func @contiguous_short_rows_are_one_row(
// CHECK-NOT: scf.for
// CHECK: hivm.hir.load ins(%{{.*}} : memref<128xf32
// CHECK-NOT: scf.for
func.func @contiguous_short_rows_are_one_row(%x: memref<?xf32>, %at: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %t = tile.load %x[%at] strides[%c2, %c1] : memref<?xf32> -> tensor<64x2xf32>
  tile.store %t, %x[%c1] strides[%c2, %c1] : tensor<64x2xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: func.func @other_short_rows_are_padded(
// CHECK: memref.alloc() : memref<64x8xf32
// CHECK: hivm.hir.load {{.*}} : memref<64x2xf32, strided<[8, 1]>
func.func @other_short_rows_are_padded(%x: memref<?xf32>, %pitch: index) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  // expected-remark @below {{this runs as a scalar loop: its rows are not a multiple of 32 bytes}}
  %t = tile.load %x[%c1] strides[%pitch, %c1] : memref<?xf32> -> tensor<64x2xf32>
  tile.print "" (%t : tensor<64x2xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @row_gather_is_a_dma_a_row(
// CHECK: scf.for
// CHECK: tensor.extract %arg1
// CHECK: hivm.hir.load ins(%{{.*}} : memref<1x64xf32
func.func @row_gather_is_a_dma_a_row(%x: memref<?xf32>, %rows: tensor<4x1xi32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = tile.load %x[%c0] strides[%c0, %c1] indirect(%rows : tensor<4x1xi32>) : memref<?xf32> -> tensor<4x64xf32>
  tile.print "" (%t : tensor<4x64xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @masked_lanes_are_not_accessed(
// CHECK: scf.for
// CHECK: scf.if
// CHECK: hivm.hir.store {{.*}} : memref<1x1xf32
func.func @masked_lanes_are_not_accessed(%x: memref<?xf32>, %t: tensor<8xf32>, %keep: tensor<8xi1>)
    attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  tile.store %t, %x[%c0] strides[%c1] mask(%keep : tensor<8xi1>) : tensor<8xf32>, memref<?xf32>
  return
}

// -----

// CHECK-LABEL: func.func @atomics(
// CHECK: hivm.hir.store {{.*}} atomic = <add>
// CHECK: memref.atomic_rmw addf
func.func @atomics(%x: memref<?xf32>, %t: tensor<8xf32>) attributes {tile.kernel} {
  %c1 = arith.constant 1 : index
  %unused = tile.atomic <add> %t, %x[%c1] strides[%c1] {relaxed} : tensor<8xf32>, memref<?xf32>
  // expected-remark @below {{DMA has atomic add, max and min only, and does not return old values}}
  %old = tile.atomic <add> %t, %x[%c1] strides[%c1] : tensor<8xf32>, memref<?xf32>
  tile.print "" (%old : tensor<8xf32>)
  return
}

// -----

func.func @grid_is_not_folded() attributes {tile.kernel} {
  // expected-error @below {{'tile.program_id' must be lowered before the vector code}}
  %id = tile.program_id 0
  tile.print "" (%id : i32)
  return
}
