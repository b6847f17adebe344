// RUN: tilenpu-opt %s --convert-triton-to-tile --split-input-file --verify-diagnostics | FileCheck %s

// The product wraps in i32 before it is widened, and the index tiles vanish.
// CHECK-LABEL: @strided
// CHECK-SAME: (%[[X:.*]]: memref<?xf32> {tile.name = "x"}, %[[PITCH:.*]]: i32 {tile.name = "pitch"})
// CHECK-NOT: tensor<
// CHECK: %[[START:.*]] = arith.muli %{{.*}}, %[[PITCH]] : i32
// CHECK-DAG: %[[OFFSET:.*]] = arith.index_cast %[[START]]
// CHECK-DAG: %[[STRIDE:.*]] = arith.index_cast %[[PITCH]]
// CHECK: tile.store %{{.*}}, %[[X]][%[[OFFSET]]] strides[%[[STRIDE]]] :
tt.func public @strided(%x: !tt.ptr<f32> loc("x"), %pitch: i32 loc("pitch")) {
  %pid = tt.get_program_id x : i32
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %pids = tt.splat %pid : i32 -> tensor<8xi32>
  %rows = arith.addi %pids, %i : tensor<8xi32>
  %pitches = tt.splat %pitch : i32 -> tensor<8xi32>
  %at = arith.muli %rows, %pitches : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<8x!tt.ptr<f32>>
  %p = tt.addptr %xs, %at : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
  %v = arith.sitofp %pid : i32 to f32
  %vs = tt.splat %v : f32 -> tensor<8xf32>
  tt.store %p, %vs : tensor<8x!tt.ptr<f32>>
  tt.return
}

// -----

// CHECK-LABEL: @repeated_and_reversed
// CHECK: %[[ONE:.*]] = tile.load {{.*}} -> tensor<1xf32>
// CHECK: %[[ALL:.*]] = tile.broadcast %[[ONE]]
// CHECK: %[[BACK:.*]] = tile.flip %[[ALL]] axis = 0
// CHECK: tile.store %[[BACK]], %{{.*}}[%c-7] strides[%c1]
tt.func public @repeated_and_reversed(%x: !tt.ptr<f32>) {
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<8x!tt.ptr<f32>>
  %v = tt.load %xs : tensor<8x!tt.ptr<f32>>
  %zero = arith.constant dense<0> : tensor<8xi32>
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %at = arith.subi %zero, %i : tensor<8xi32>
  %p = tt.addptr %xs, %at : tensor<8x!tt.ptr<f32>>, tensor<8xi32>
  tt.store %p, %v : tensor<8x!tt.ptr<f32>>
  tt.return
}

// -----

// CHECK-LABEL: @rows
// CHECK: tile.store {{.*}} strides[%c0, %c1] indirect(%{{.*}} : tensor<4x1xi32>)
tt.func public @rows(%x: !tt.ptr<i32>) {
  %r = tt.make_range {start = 0 : i32, end = 4 : i32} : tensor<4xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<4x!tt.ptr<i32>>
  %table = tt.addptr %xs, %r : tensor<4x!tt.ptr<i32>>, tensor<4xi32>
  %ids = tt.load %table : tensor<4x!tt.ptr<i32>>
  %column = tt.expand_dims %ids {axis = 1 : i32} : tensor<4xi32> -> tensor<4x1xi32>
  %row = tt.expand_dims %r {axis = 0 : i32} : tensor<4xi32> -> tensor<1x4xi32>
  %a = tt.broadcast %column : tensor<4x1xi32> -> tensor<4x4xi32>
  %b = tt.broadcast %row : tensor<1x4xi32> -> tensor<4x4xi32>
  %at = arith.addi %a, %b : tensor<4x4xi32>
  %base = tt.splat %x : !tt.ptr<i32> -> tensor<4x4x!tt.ptr<i32>>
  %p = tt.addptr %base, %at : tensor<4x4x!tt.ptr<i32>>, tensor<4x4xi32>
  // expected-remark @+1 {{this store moves one row at a time, because its addresses depend on values loaded from memory}}
  tt.store %p, %b : tensor<4x4x!tt.ptr<i32>>
  tt.return
}

// -----

// CHECK-LABEL: @wrapped
// CHECK: scf.if
// CHECK: tile.store {{.*}} strides[%c1] upper[%[[SPLIT:.*]]] :
// CHECK: tile.store {{.*}} strides[%c1] lower[%[[SPLIT]]] :
// CHECK: else
// CHECK: tile.store {{.*}} indirect(
tt.func public @wrapped(%x: !tt.ptr<i32>, %n: i32) {
  %i = tt.make_range {start = 5 : i32, end = 13 : i32} : tensor<8xi32>
  %ns = tt.splat %n : i32 -> tensor<8xi32>
  %at = arith.remsi %i, %ns : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %xs, %at : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  // expected-remark @+1 {{one element at a time when its index wraps twice or is negative}}
  tt.store %p, %ns : tensor<8x!tt.ptr<i32>>
  tt.return
}

// -----

// Pointers that swap carry their bases and offsets, and no tile.
// CHECK-LABEL: @swapped
// CHECK: scf.for {{.*}} -> (index, memref<?xi32>, index, memref<?xi32>)
// CHECK: tile.store {{.*}} strides[%c1] :
tt.func public @swapped(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %n: i32, %step: i32) {
  %zero = arith.constant 0 : i32
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %ys = tt.splat %y : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %p = tt.addptr %xs, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  %q = tt.addptr %ys, %i : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
  %steps = tt.splat %step : i32 -> tensor<8xi32>
  scf.for %k = %zero to %n step %step iter_args(%a = %p, %b = %q) -> (tensor<8x!tt.ptr<i32>>, tensor<8x!tt.ptr<i32>>) : i32 {
    tt.store %a, %i : tensor<8x!tt.ptr<i32>>
    %next = tt.addptr %a, %steps : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
    scf.yield %b, %next : tensor<8x!tt.ptr<i32>>, tensor<8x!tt.ptr<i32>>
  }
  tt.return
}

// -----

// CHECK-LABEL: @recast
// CHECK: tile.reinterpret %{{.*}} : memref<?xf32> -> memref<?xi32>
// CHECK: %[[ADDRESS:.*]] = tile.address_of
// CHECK: tile.from_address %[[ADDRESS]] : memref<?xi8>
tt.func public @recast(%x: !tt.ptr<f32>, %word: i32, %byte: i8) {
  %words = tt.bitcast %x : !tt.ptr<f32> -> !tt.ptr<i32>
  tt.store %words, %word : !tt.ptr<i32>
  %bytes = tt.bitcast %x : !tt.ptr<f32> -> !tt.ptr<i8>
  tt.store %bytes, %byte : !tt.ptr<i8>
  tt.return
}

// -----

// Indices that a loop advances are carried as one scalar.
// CHECK-LABEL: @advancing_indices
// CHECK: scf.while {{.*}} : (i32) -> i32
// CHECK-NOT: arith.addi {{.*}} tensor
tt.func public @advancing_indices(%x: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %step = arith.constant dense<8> : tensor<8xi32>
  %i = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
  %xs = tt.splat %x : !tt.ptr<i32> -> tensor<8x!tt.ptr<i32>>
  %last = scf.while (%at = %i) : (tensor<8xi32>) -> tensor<8xi32> {
    %left = tt.load %x : !tt.ptr<i32>
    %more = arith.cmpi ne, %left, %zero : i32
    scf.condition(%more) %at : tensor<8xi32>
  } do {
  ^bb0(%at: tensor<8xi32>):
    %p = tt.addptr %xs, %at : tensor<8x!tt.ptr<i32>>, tensor<8xi32>
    tt.store %p, %step : tensor<8x!tt.ptr<i32>>
    %next = arith.addi %at, %step : tensor<8xi32>
    scf.yield %next : tensor<8xi32>
  }
  tt.return
}
