// RUN: tilenpu-opt %s --convert-triton-to-tile --split-input-file --verify-diagnostics | FileCheck %s

// A remote pointer keeps its offset and its strides, on another base.
// CHECK-LABEL: @remote
// CHECK: %[[RANK:.*]] = tile.rank
// CHECK: %[[THEIRS:.*]] = tile.symm_at %arg0, %[[RANK]]
// CHECK: tile.wait %arg1[%{{.*}}], %arg2 count %[[RANK]]
// CHECK: tile.store {{.*}}%[[THEIRS]][%c8]
// CHECK: tile.notify %arg1[%c8], %arg2 at %[[RANK]] {add}
// CHECK: tile.barrier_all
tt.func public @remote(%x: !tt.ptr<i64>, %signals: !tt.ptr<i64>, %value: i64) {
  %c8 = arith.constant 8 : i32
  %rank = tt.extern_elementwise %c8 {libname = "", libpath = "", pure = true, symbol = "__tilenpu_ranks_rank"} : (i32) -> i32
  %moved = tt.addptr %x, %c8 : !tt.ptr<i64>, i32
  %theirs = tt.extern_elementwise %moved, %rank {libname = "", libpath = "", pure = true, symbol = "__tilenpu_ranks_symm_at"} : (!tt.ptr<i64>, i32) -> !tt.ptr<i64>
  %0 = tt.extern_elementwise %signals, %value, %rank {libname = "", libpath = "", pure = false, symbol = "__tilenpu_ranks_wait"} : (!tt.ptr<i64>, i64, i32) -> i32
  %lanes = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %starts = tt.splat %theirs : !tt.ptr<i64> -> tensor<8x!tt.ptr<i64>>
  %pointers = tt.addptr %starts, %lanes : tensor<8x!tt.ptr<i64>>, tensor<8xi32>
  %values = tt.splat %value : i64 -> tensor<8xi64>
  tt.store %pointers, %values : tensor<8x!tt.ptr<i64>>
  %word = tt.addptr %signals, %c8 : !tt.ptr<i64>, i32
  %1 = tt.extern_elementwise %word, %value, %rank {libname = "", libpath = "", pure = false, symbol = "__tilenpu_ranks_add"} : (!tt.ptr<i64>, i64, i32) -> i32
  %2 = tt.extern_elementwise %c8 {libname = "", libpath = "", pure = false, symbol = "__tilenpu_ranks_barrier_all"} : (i32) -> i32
  tt.return
}

// -----

tt.func public @no_pointer(%rank: i32) {
  // expected-error @below {{'__tilenpu_ranks_symm_at' is unknown, or takes other operands}}
  %0 = tt.extern_elementwise %rank, %rank {libname = "", libpath = "", pure = true, symbol = "__tilenpu_ranks_symm_at"} : (i32, i32) -> i32
  tt.print "" {hex = false, isSigned = array<i32: 1>} : %0 : i32
  tt.return
}

// -----

tt.func public @barrier_of_one_core() {
  %one = arith.constant 1 : i64
  %id = tt.extern_elementwise %one {libname = "", libpath = "", pure = false, symbol = "__tilenpu_sub_vector_id"} : (i64) -> i64
  %is_second = arith.cmpi eq, %id, %one : i64
  scf.if %is_second {
    // expected-error @below {{barrier_all cannot be in a loop or a branch that depends on sub_vec_id}}
    %0 = tt.extern_elementwise %one {libname = "", libpath = "", pure = false, symbol = "__tilenpu_ranks_barrier_all"} : (i64) -> i32
  }
  tt.return
}
