// RUN: tilenpu-opt %s --hivm-decompose-op --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @atomic_store
// CHECK: hivm.hir.store {{.*}} atomic = <max>
func.func @atomic_store(%a: memref<8xf32>, %y: memref<8xf32>) {
  hivm.hir.atomic_rmw ins(%a : memref<8xf32>) outs(%y : memref<8xf32>) atomic_kind = <max>
  return
}

// -----

// CHECK-LABEL: @scalar_atomics
// CHECK: scf.for
// CHECK:   memref.atomic_rmw andi
func.func @scalar_atomics(%a: memref<8xi32>, %y: memref<8xi32>) {
  // expected-remark @+1 {{'hivm.hir.atomic_rmw' runs as a scalar loop}}
  hivm.hir.atomic_rmw ins(%a : memref<8xi32>) outs(%y : memref<8xi32>) atomic_kind = <and>
  return
}

// -----

// CHECK-LABEL: @locks_infer_sync_block_lock_num_function
// CHECK: arith.constant 16 : i64
// CHECK: @locks(%[[LOCKS:.*]]: memref{{.*}}<sync_block_lock>})
// CHECK: memref.view %[[LOCKS]][%c0]
// CHECK: memref.view %[[LOCKS]][%c64]
func.func @locks() {
  %0 = hivm.hir.create_sync_block_lock : memref<1xi64>
  %1 = hivm.hir.create_sync_block_lock : memref<1xi64>
  return
}

// -----

// CHECK-LABEL: @fill_first
// CHECK: scf.if %arg3
// CHECK-NEXT: hivm.hir.vbrc ins(%arg2 : f32) outs(%arg1
// CHECK: hivm.hir.load {{.*}} pad_value = %arg2 : f32{{$}}
func.func @fill_first(%x: memref<4xf32>, %buffer: memref<64xf32>, %fill: f32, %p: i1) {
  %head = memref.subview %buffer[0] [4] [1] : memref<64xf32> to memref<4xf32, strided<[1]>>
  hivm.hir.load ins(%x : memref<4xf32>) outs(%head : memref<4xf32, strided<[1]>>) pad_value = %fill : f32 init_out_buffer = true init_condition = %p : i1
  return
}

// -----

func.func @fill_a_tensor(%x: tensor<4xf32>, %fill: f32) {
  // expected-error @+1 {{'init_out_buffer' needs a memref to fill, not a tensor}}
  %0 = hivm.hir.load ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) pad_value = %fill : f32 init_out_buffer = true -> tensor<4xf32>
  return
}

// -----

func.func @wide_lock() {
  // expected-error @+1 {{a lock must be a memref<1xi64>}}
  %0 = hivm.hir.create_sync_block_lock : memref<2xi64>
  return
}

// -----

func.func @atomic_on_a_value(%a: tensor<8xf32>) {
  %y = tensor.empty() : tensor<8xf32>
  // expected-error @+1 {{a tensor that is updated atomically must be an argument}}
  hivm.hir.atomic_xchg ins(%a : tensor<8xf32>) outs(%y : tensor<8xf32>)
  return
}

// -----

func.func @atomic_without_axes(%a: f32, %y: memref<f32>) {
  // expected-error @+1 {{needs a 'dst' of at least one axis}}
  hivm.hir.atomic_xchg ins(%a : f32) outs(%y : memref<f32>)
  return
}

// -----

func.func @dynamic_mask(%a: f32, %y: memref<?xf32>, %mask: memref<?xi1>) {
  // expected-error @+1 {{needs a static shape for a result or mask}}
  hivm.hir.atomic_xchg ins(%a : f32) outs(%y : memref<?xf32>) mask(%mask : memref<?xi1>)
  return
}
