// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: memref<?xf32>, %i: index) {
  // expected-error @below {{needs 2 strides, but has 1}}
  %t = tile.load %x[%i] strides[%i] : memref<?xf32> -> tensor<8x16xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %i: index) {
  // expected-error @below {{needs 1 upper bounds, but has 2}}
  %t = tile.load %x[%i] strides[%i] upper[%i, %i] : memref<?xf32> -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %i: index) {
  // expected-error @below {{accesses f16 elements in a memref of f32}}
  %t = tile.load %x[%i] strides[%i] : memref<?xf32> -> tensor<8xf16>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %i: index) {
  // expected-error @below {{'result' must be a tile}}
  %t = tile.load %x[%i] strides[%i] : memref<?xf32> -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %i: index, %m: tensor<4xi1>) {
  // expected-error @below {{'mask' of shape [4] does not broadcast to [8]}}
  %t = tile.load %x[%i] strides[%i] mask(%m : tensor<4xi1>) : memref<?xf32> -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %i: index, %o: f16) {
  // expected-error @below {{'other' must be f32}}
  %t = tile.load %x[%i] strides[%i] other(%o : f16) : memref<?xf32> -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: memref<?xi32>, %i: index, %v: i32) {
  // expected-error @below {{takes 'expected' if and only if it is a cas}}
  %old = tile.atomic <cas> %v, %x[%i] : i32, memref<?xi32>
  return
}

// -----

func.func @f(%x: memref<?xf32>, %i: index, %v: f32) {
  // expected-error @below {{<xor> needs integers}}
  %old = tile.atomic <xor> %v, %x[%i] : f32, memref<?xf32>
  return
}

// -----

func.func @f(%x: memref<?xf32>) {
  // expected-error @below {{cannot change the width, from f32 to i8}}
  %y = tile.reinterpret %x : memref<?xf32> -> memref<?xi8>
  return
}

// -----

func.func @f() {
  // expected-error @below {{must have a static size}}
  %w = tile.workspace : memref<?xf32>
  return
}

// -----

func.func @f(%s: i32) {
  // expected-error @below {{must return a 1-D tile}}
  %i = tile.arange %s : tensor<2x2xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{cannot broadcast [2] to [4]}}
  %y = tile.broadcast %x : tensor<2xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{cannot change the element type}}
  %y = tile.reshape %x : tensor<4xf32> -> tensor<4xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{cannot turn 4 elements into 6}}
  %y = tile.reshape %x : tensor<4xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @below {{[0, 0] is not a permutation of 2 axes}}
  %y = tile.transpose %x [0, 0] : tensor<2x4xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4xf32>) {
  // expected-error @below {{must return tensor<4x2xf32>, but returns tensor<2x4xf32>}}
  %y = tile.transpose %x [1, 0] : tensor<2x4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{axis 1 is out of range for a tile of rank 1}}
  %y = tile.flip %x axis = 1 : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>, %i: tensor<2x2xi32>) {
  // expected-error @below {{source and indices may differ only on axis 1}}
  %y = tile.gather %x[%i] axis = 1 : tensor<4x4xf32>, tensor<2x2xi32> -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @below {{needs a last axis of size 2}}
  %a, %b = tile.split %x : tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{region must take (f32, f32)}}
  %y = tile.reduce %x axis = 0 : tensor<4xf32> -> tensor<1xf32> {
  ^bb0(%a: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{has 1 results, but its region yields 2}}
  %y = tile.map %x : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%a: f32):
    tile.yield %a, %a : f32, f32
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %z: tensor<2xf32>) {
  // expected-error @below {{needs one or more inputs, all of one shape}}
  %y = tile.map %x, %z : tensor<4xf32>, tensor<2xf32> -> tensor<4xf32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{must return one tile for each input, of the same element type}}
  %y = tile.scan %x axis = 0 : tensor<4xf32> -> tensor<4xi32> {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: tensor<4x4xi32>) {
  // expected-error @below {{takes and returns 1-D tiles}}
  %y = tile.histogram %x : tensor<4x4xi32> -> tensor<4xi32>
  return
}

// -----

func.func @f(%x: tensor<4xi32>, %m: tensor<2xi1>) {
  // expected-error @below {{'mask' must have the shape of the source}}
  %y = tile.histogram %x mask(%m : tensor<2xi1>) : tensor<4xi32> -> tensor<4xi32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @below {{takes two 2-D or two 3-D tiles}}
  %y = tile.dot %a, %a, %a : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @below {{cannot multiply [4, 8] by [4, 8]}}
  %y = tile.dot %a, %a, %a : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x4xi8>, %c: tensor<4x4xf32>) {
  // expected-error @below {{cannot mix floats and integers}}
  %y = tile.dot %a, %a, %c : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{axis must be 0, 1 or 2, but is 3}}
  %id = tile.program_id 3
  return
}

// -----

func.func @f(%is_done: i1) attributes {tile.kernel} {
  tile.barrier
  // expected-error @below {{must be the first op of a kernel}}
  tile.per_block {
  ^bb0(%block: i64, %blocks: i64):
    tile.yield %is_done : i1
  }
  return
}

// -----

func.func @f() attributes {tile.kernel} {
  // expected-error @below {{region must end in a 'tile.yield' of one i1}}
  tile.per_block {
  ^bb0(%block: i64, %blocks: i64):
    tile.yield %block : i64
  }
  return
}

// -----

func.func @f(%signals: memref<?xi8>, %i: index, %one: i8, %rank: i32) {
  // expected-error @below {{needs a signal of i32 or i64, not i8}}
  tile.notify %signals[%i], %one at %rank : memref<?xi8>, i8
  return
}

// -----

func.func @f(%signals: memref<?xi64>, %i: index, %one: i32) {
  // expected-error @below {{needs a value of i64, as its signal is}}
  tile.wait %signals[%i], %one count %one : memref<?xi64>, i32
  return
}
