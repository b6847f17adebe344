// RUN: tilenpu-opt %s --mlir-print-op-generic | tilenpu-opt > %t
// RUN: FileCheck %s < %t
// The vendor's tool reads what we print, and we read what it prints.
// RUN: %if bishengir %{ bishengir-opt-a5 %t | tilenpu-opt | diff %t - %}

// CHECK-LABEL: func.func @threads
func.func @threads(%x: f32, %zero: i32, %last: i32) attributes {
    hivm.vf_mode = #hivm.vf_mode<SIMT>, nvvm.reqntid = array<i32: 64>} {
  // CHECK: %[[ID:.*]] = ascend_dpx.thread_id_x
  %id = ascend_dpx.thread_id_x
  // CHECK: ascend_dpx.shfl.bfly %arg0, %arg1, %arg2, %[[ID]] : (f32, i32, i32, i32) -> f32
  %0 = ascend_dpx.shfl.bfly %x, %zero, %last, %id : (f32, i32, i32, i32) -> f32
  // CHECK: ascend_dpx.reduce.add %arg0 : (f32) -> f32
  %1 = ascend_dpx.reduce.add %x : (f32) -> f32
  // CHECK: ascend_dpx.sync_threads
  ascend_dpx.sync_threads
  return
}

// CHECK-LABEL: func.func @memory
func.func @memory(%p: !llvm.ptr<1>, %mask: i1, %x: f32) {
  // CHECK: ascend_dpx.load %arg0 : (!llvm.ptr<1>) -> f32
  %0 = ascend_dpx.load %p : (!llvm.ptr<1>) -> f32
  // CHECK: ascend_dpx.load %arg0, %arg1 : (!llvm.ptr<1>, i1) -> f32
  %1 = ascend_dpx.load %p, %mask : (!llvm.ptr<1>, i1) -> f32
  // CHECK: ascend_dpx.load %arg0, %arg1, %arg2 cacheModifier = <L2_CACHE_HINT_NORMAL_LV> volatileOption = <VOLATILE> :
  %2 = ascend_dpx.load %p, %mask, %x volatileOption = <VOLATILE>
    cacheModifier = <L2_CACHE_HINT_NORMAL_LV> : (!llvm.ptr<1>, i1, f32) -> f32
  // CHECK: ascend_dpx.store %arg0, %arg2, %arg1 : !llvm.ptr<1>, f32
  ascend_dpx.store %p, %x, %mask : <1>, f32
  // CHECK: ascend_dpx.atomic_add %arg0, %arg2 : (!llvm.ptr<1>, f32) -> f32
  %3 = ascend_dpx.atomic_add %p, %x : (!llvm.ptr<1>, f32) -> f32
  // CHECK: ascend_dpx.atomic_cas %arg0, %arg2, %{{.*}} : (!llvm.ptr<1>, f32, f32) -> f32
  %4 = ascend_dpx.atomic_cas %p, %x, %3 : (!llvm.ptr<1>, f32, f32) -> f32
  return
}

// CHECK-LABEL: func.func @maths
func.func @maths(%x: f32, %n: i32) {
  // CHECK: ascend_dpx.fma %arg0, %arg0, %arg0 : (f32, f32, f32) -> f32
  %0 = ascend_dpx.fma %x, %x, %x : (f32, f32, f32) -> f32
  // CHECK: ascend_dpx.isnan %arg0 : (f32) -> i1
  %1 = ascend_dpx.isnan %x : (f32) -> i1
  // CHECK: ascend_dpx.cast %arg1 kind <ui_to_fp> : i32 to f32
  %2 = ascend_dpx.cast %n kind <ui_to_fp> : i32 to f32
  return
}
