// RUN: tilenpu-opt %s --tt-unroll-sub-vectors --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @halves
// CHECK:      %[[FIRST:.*]] = tt.addptr %{{.*}}, %c0_i64
// CHECK-NEXT: %[[SECOND:.*]] = tt.addptr %{{.*}}, %c1_i64
// CHECK-NEXT: %[[SHARED:.*]] = tt.load
// CHECK-NEXT: tt.store %[[FIRST]], %[[SHARED]]
// CHECK-NEXT: tt.store %[[SECOND]], %[[SHARED]]
tt.func public @halves(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %one = arith.constant 1 : i64
  %core = tt.extern_elementwise %one {libname = "", libpath = "", pure = false, symbol = "__tilenpu_sub_vector_id"} : (i64) -> i64
  %own = tt.addptr %out, %core : !tt.ptr<f32>, i64
  %value = tt.load %x : !tt.ptr<f32>
  tt.store %own, %value : !tt.ptr<f32>
  tt.return
}

// -----

tt.func public @meets_alone() {
  %one = arith.constant 1 : i64
  %core = tt.extern_elementwise %one {libname = "", libpath = "", pure = false, symbol = "__tilenpu_sub_vector_id"} : (i64) -> i64
  %is_second = arith.cmpi eq, %core, %one : i64
  scf.if %is_second {
    // expected-error @below {{sync_block_all cannot be in a loop or a branch that depends on sub_vec_id}}
    %0 = tt.extern_elementwise %one {libname = "", libpath = "", pure = false, symbol = "__tilenpu_grid_barrier"} : (i64) -> i64
  }
  tt.return
}
