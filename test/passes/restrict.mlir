// RUN: tilenpu-opt %s --hivm-restrict-to-vendor --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @hints_are_dropped
// CHECK: arith.trunci %arg0 : i64 to i32
// CHECK: arith.extui %{{\w+}} : i32 to i64
// CHECK: arith.divsi %{{\w+}}, %arg0 : i64
func.func @hints_are_dropped(%x: i64) -> i64 {
  %narrow = arith.trunci %x overflow<nsw> : i64 to i32
  %wide = arith.extui %narrow nneg : i32 to i64
  %quotient = arith.divsi %wide, %x exact : i64
  return %quotient : i64
}

// CHECK-LABEL: @newer_ops_are_expanded
// CHECK: arith.cmpf une, %arg0, %arg0
func.func @newer_ops_are_expanded(%x: f32) -> i1 {
  %nan = math.isnan %x : f32
  return %nan : i1
}

// CHECK-LABEL: @zero_strides_are_dynamic
// CHECK: to memref<8xf32, strided<[?]>>
func.func @zero_strides_are_dynamic(%x: memref<?xf32>, %i: index) -> f32 {
  %view = memref.reinterpret_cast %x to offset: [0], sizes: [8], strides: [0]
      : memref<?xf32> to memref<8xf32, strided<[0]>>
  %element = memref.load %view[%i] : memref<8xf32, strided<[0]>>
  return %element : f32
}

// -----

func.func @other_dialects(%x: f32) {
  // expected-error @below {{'vector.broadcast' has no form that the vendor's tools can read}}
  %v = vector.broadcast %x : f32 to vector<4xf32>
  return
}

// -----

// CHECK: module attributes {{.*}}tilenpu.task_type = 31 : i8
// CHECK-NOT: infer_task_type_function
// CHECK: func.func @on_a_950
module attributes {hacc.target = #hacc.target<"Ascend950">} {
  func.func @on_a_950_infer_task_type_function() -> i8 attributes {
    hacc.function_kind = #hacc.function_kind<HOST>,
    hacc.host_func_type = #hacc.host_func_type<infer_task_type_function>
  } {
    %type = arith.constant 31 : i8
    return %type : i8
  }
  func.func @on_a_950() { return }
}
