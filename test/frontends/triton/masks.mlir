// RUN: tilenpu-opt %s --tt-lower-pointers --canonicalize --split-input-file --verify-diagnostics | FileCheck %s

// 3 <= 2 * i < 12, if a scalar holds.
// CHECK-LABEL: @range
// CHECK: %[[END:.*]] = arith.select %arg1, %c6, %c0 : index
// CHECK: tile.store {{.*}} lower[%c2] upper[%[[END]]] :
tt.func public @range(%x: !tt.ptr<i32>, %flag: i1) {
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %even = arith.addi %i, %i : tensor<8xi32>
  %low = arith.constant dense<3> : tensor<8xi32>
  %high = arith.constant dense<12> : tensor<8xi32>
  %above = arith.cmpi sge, %even, %low : tensor<8xi32>
  %below = arith.cmpi sgt, %high, %even : tensor<8xi32>
  %flags = tt.splat %flag : i1 -> tensor<8xi1>
  %between = arith.andi %above, %below : tensor<8xi1>
  %mask = arith.andi %between, %flags : tensor<8xi1>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %xs, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  tt.store %p, %i, %mask : tensor<8x!tt.ptr<i32>>
  tt.return
}

// -----

// A step that is not constant gives no bound, but a test for a tile with nothing masked.
// CHECK-LABEL: @unknown_step
// CHECK: scf.if
// CHECK: tile.load %{{.*}} strides[%c1] :
// CHECK: else
// CHECK: tile.load %{{.*}} strides[%c1] mask(%[[MASK:.*]] : tensor<8xi1>) :
// CHECK: arith.select %[[MASK]]
tt.func public @unknown_step(%x: !tt.ptr<i32>, %step: i32) {
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %steps = tt.splat %step : i32 -> tensor<8xi32>
  %at = arith.muli %i, %steps : tensor<8xi32>
  %end = arith.constant dense<100> : tensor<8xi32>
  %mask = arith.cmpi slt, %at, %end : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %xs, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  // expected-remark @+1 {{in a tile that is partly masked, because its mask depends on a comparison}}
  %v = tt.load %p, %mask, %i : tensor<8x!tt.ptr<i32>>
  tt.store %p, %v : tensor<8x!tt.ptr<i32>>
  tt.return
}

// -----

// CHECK-LABEL: @scalar
// CHECK: scf.if %arg1
// CHECK-NEXT: memref.load
// CHECK: else
// CHECK-NEXT: scf.yield %arg2
tt.func public @scalar(%x: !tt.ptr<i32>, %flag: i1, %other: i32) {
  %v = tt.load %x, %flag, %other : !tt.ptr<i32>
  tt.store %x, %v : !tt.ptr<i32>
  tt.return
}

// -----

// The loop is first translated as if `keep` were a range. Its complement must not stay one.
// CHECK-LABEL: @stops_being_a_range
// CHECK: scf.for
// CHECK: tile.store {{.*}} mask(
tt.func public @stops_being_a_range(%x: !tt.ptr<i32>, %n: i32) {
  %one = arith.constant 1 : i32
  %true = arith.constant dense<true> : tensor<8xi1>
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %ns = tt.splat %n : i32 -> tensor<8xi32>
  %first = arith.cmpi slt, %i, %ns : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %xs, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  scf.for %k = %one to %n step %one iter_args(%keep = %first) -> (tensor<8xi1>) : i32 {
    %rest = arith.xori %keep, %true : tensor<8xi1>
    // expected-remark @+1 {{its mask depends on}}
    tt.store %p, %i, %rest : tensor<8x!tt.ptr<i32>>
    %v = tt.load %p : tensor<8x!tt.ptr<i32>>
    %odd = arith.trunci %v : tensor<8xi32> to tensor<8xi1>
    scf.yield %odd : tensor<8xi1>
  }
  tt.return
}
