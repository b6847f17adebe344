// RUN: tilenpu-opt %s | tilenpu-opt --mlir-print-op-generic | tilenpu-opt | FileCheck %s

// CHECK-LABEL: @accesses
func.func @accesses(%x: memref<?xf32>, %i: index, %rows: tensor<8x1xi32>, %keep: tensor<8x1xi1>, %f: f32) {
  // CHECK: tile.load %arg0[%arg1] strides[%arg1, %arg1] : memref<?xf32> -> tensor<8x16xf32>
  %plain = tile.load %x[%i] strides[%i, %i] : memref<?xf32> -> tensor<8x16xf32>
  // CHECK: tile.load {{.*}} lower[%arg1, %arg1] upper[%arg1, %arg1] indirect(%arg2 : tensor<8x1xi32>) mask(%arg3 : tensor<8x1xi1>) other(%arg4 : f32)
  %t = tile.load %x[%i] strides[%i, %i] lower[%i, %i] upper[%i, %i] indirect(%rows : tensor<8x1xi32>)
      mask(%keep : tensor<8x1xi1>) other(%f : f32) : memref<?xf32> -> tensor<8x16xf32>
  // CHECK: tile.store %{{.*}}, %arg0[%arg1] strides[%arg1, %arg1] : tensor<8x16xf32>, memref<?xf32>
  tile.store %t, %x[%i] strides[%i, %i] : tensor<8x16xf32>, memref<?xf32>
  // CHECK: tile.atomic <add> {{.*}} {relaxed} : tensor<8x16xf32>, memref<?xf32>
  %old = tile.atomic <add> %t, %x[%i] strides[%i, %i] {relaxed} : tensor<8x16xf32>, memref<?xf32>
  // CHECK: tile.atomic <cas> %arg4, %arg0[%arg1] expected(%arg4) : f32, memref<?xf32>
  %was = tile.atomic <cas> %f, %x[%i] expected(%f) : f32, memref<?xf32>
  // CHECK: %[[ADDRESS:.*]] = tile.address_of %arg0 : memref<?xf32>
  %address = tile.address_of %x : memref<?xf32>
  // CHECK: tile.from_address %[[ADDRESS]] : memref<?xi8>
  %bytes = tile.from_address %address : memref<?xi8>
  // CHECK: tile.reinterpret %arg0 : memref<?xf32> -> memref<?xi32>
  %bits = tile.reinterpret %x : memref<?xf32> -> memref<?xi32>
  // CHECK: tile.workspace : memref<128xf32>
  %spill = tile.workspace : memref<128xf32>
  return
}

// CHECK-LABEL: @shapes
func.func @shapes(%start: i32, %column: tensor<8x1xf32>) {
  // CHECK: tile.arange %arg0 : tensor<8xi32>
  %i = tile.arange %start : tensor<8xi32>
  // CHECK: tile.broadcast %arg1 : tensor<8x1xf32> -> tensor<8x4xf32>
  %wide = tile.broadcast %column : tensor<8x1xf32> -> tensor<8x4xf32>
  // CHECK: tile.transpose %{{.*}} [1, 0] : tensor<8x4xf32> -> tensor<4x8xf32>
  %t = tile.transpose %wide [1, 0] : tensor<8x4xf32> -> tensor<4x8xf32>
  // CHECK: tile.reshape %{{.*}} : tensor<4x8xf32> -> tensor<32xf32>
  %flat = tile.reshape %t : tensor<4x8xf32> -> tensor<32xf32>
  // CHECK: tile.flip %{{.*}} axis = 0 : tensor<32xf32>
  %back = tile.flip %flat axis = 0 : tensor<32xf32>
  // CHECK: tile.gather %{{.*}}[%{{.*}}] axis = 0 : tensor<32xf32>, tensor<8xi32> -> tensor<8xf32>
  %picked = tile.gather %back[%i] axis = 0 : tensor<32xf32>, tensor<8xi32> -> tensor<8xf32>
  // CHECK: tile.join %{{.*}}, %{{.*}} : tensor<8xf32>
  %pairs = tile.join %picked, %picked : tensor<8xf32>
  // CHECK: tile.split %{{.*}} : tensor<8x2xf32>
  %a, %b = tile.split %pairs : tensor<8x2xf32>
  return
}

// CHECK-LABEL: @computation
func.func @computation(%x: tensor<16x16xf32>, %i: tensor<64xi32>) {
  // CHECK: tile.reduce %arg0 axis = 1 : tensor<16x16xf32> -> tensor<16x1xf32> {
  // CHECK: tile.yield %{{.*}} : f32
  %sums = tile.reduce %x axis = 1 : tensor<16x16xf32> -> tensor<16x1xf32> {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tile.yield %sum : f32
  }
  // CHECK: tile.scan %arg1 axis = 0 {reverse} : tensor<64xi32> -> tensor<64xi32> {
  %last = tile.scan %i axis = 0 {reverse} : tensor<64xi32> -> tensor<64xi32> {
  ^bb0(%a: i32, %b: i32):
    tile.yield %b : i32
  }
  // CHECK: tile.map %arg1 : tensor<64xi32> -> tensor<64xf32> {
  %floats = tile.map %i : tensor<64xi32> -> tensor<64xf32> {
  ^bb0(%a: i32):
    %f = arith.sitofp %a : i32 to f32
    tile.yield %f : f32
  }
  // CHECK: tile.sort %arg1 axis = 0 {descending} : tensor<64xi32>
  %sorted = tile.sort %i axis = 0 {descending} : tensor<64xi32>
  // CHECK: tile.histogram %arg1 : tensor<64xi32> -> tensor<8xi32>
  %counts = tile.histogram %i : tensor<64xi32> -> tensor<8xi32>
  // CHECK: tile.dot %arg0, %arg0, %arg0 : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  %c = tile.dot %x, %x, %x : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  return
}

// CHECK-LABEL: @program
func.func @program(%ok: tensor<4xi1>) {
  // CHECK: %[[ID:.*]] = tile.program_id 1
  %id = tile.program_id 1
  // CHECK: tile.num_programs 2
  %count = tile.num_programs 2
  // CHECK: tile.print "id: "(%[[ID]] : i32)
  tile.print "id: " (%id : i32)
  // CHECK: tile.assert %arg0, "in range" : tensor<4xi1>
  tile.assert %ok, "in range" : tensor<4xi1>
  // CHECK: tile.barrier
  tile.barrier
  // CHECK: tile.grid_barrier
  tile.grid_barrier
  return
}

// CHECK-LABEL: @per_block
func.func @per_block() attributes {tile.kernel} {
  // CHECK: tile.per_block {
  // CHECK-NEXT: ^bb0(%{{.*}}: i64, %{{.*}}: i64):
  tile.per_block {
  ^bb0(%block: i64, %blocks: i64):
    %is_done = arith.cmpi slt, %block, %blocks : i64
    tile.yield %is_done : i1
  }
  return
}

// CHECK-LABEL: @ranks
func.func @ranks(%x: memref<?xf16>, %signals: memref<?xi64>, %i: index, %one: i64) {
  // CHECK: %[[RANK:.*]] = tile.rank
  %rank = tile.rank
  // CHECK: %[[RANKS:.*]] = tile.num_ranks
  %ranks = tile.num_ranks
  // CHECK: tile.symm_at %arg0, %[[RANK]] : memref<?xf16>
  %theirs = tile.symm_at %x, %rank : memref<?xf16>
  // CHECK: tile.notify %arg1[%arg2], %arg3 at %[[RANK]] {add} : memref<?xi64>, i64
  tile.notify %signals[%i], %one at %rank {add} : memref<?xi64>, i64
  // CHECK: tile.wait %arg1[%arg2], %arg3 count %[[RANKS]] : memref<?xi64>, i64
  tile.wait %signals[%i], %one count %ranks : memref<?xi64>, i64
  // CHECK: tile.barrier_all
  tile.barrier_all
  return
}
