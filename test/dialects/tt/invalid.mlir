// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

tt.func @f(%p: !tt.ptr<f32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{needs an offset for each pointer}}
  %0 = tt.addptr %p, %i : !tt.ptr<f32>, tensor<4xi32>
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<tensor<4xf32>>, %i: i32) {
  // expected-error @+1 {{cannot move a block pointer}}
  %0 = tt.addptr %p, %i : !tt.ptr<tensor<4xf32>>, i32
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<f32>) {
  // expected-error @+1 {{'result' must have type f32}}
  %0 = "tt.load"(%p) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (!tt.ptr<f32>) -> i32
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<tensor<4xf32>>) {
  // expected-error @+1 {{checks a missing axis}}
  %0 = tt.load %p {boundaryCheck = array<i32: 1>} : !tt.ptr<tensor<4xf32>>
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{must have type tensor<8xi32>}}
  %0 = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<4xi32>
  tt.return
}

// -----

tt.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{cannot turn tensor<2xf32> into tensor<4xf32>}}
  %0 = tt.broadcast %x : tensor<2xf32> -> tensor<4xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{must keep the element type}}
  %0 = tt.reshape %x : tensor<2xf32> -> tensor<2xi32>
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @+1 {{must keep the width}}
  %0 = tt.bitcast %x : f32 -> i16
  tt.return
}

// -----

tt.func @f(%x: i64) {
  // expected-error @+1 {{cannot mix pointers and numbers}}
  %0 = tt.bitcast %x : i64 -> !tt.ptr<i8>
  tt.return
}

// -----

tt.func @f(%x: f32) {
  // expected-error @+1 {{must keep the shape}}
  %0 = tt.fp_to_fp %x : f32 -> tensor<1xf16>
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<i8>) {
  // expected-error @+1 {{gives 64-bit addresses}}
  %0 = tt.ptr_to_int %p : !tt.ptr<i8> -> i32
  tt.return
}

// -----

tt.func @f(%a: tensor<2x4xf32>, %c: tensor<2x2xf32>) {
  // expected-error @+1 {{needs as many columns on the left as rows on the right}}
  %0 = tt.dot %a, %a, %c : tensor<2x4xf32> * tensor<2x4xf32> -> tensor<2x2xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs integer indices}}
  %0 = tt.gather %x[%x] {axis = 0 : i32} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  tt.return
}

// -----

tt.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs vectors of integers}}
  %0 = tt.histogram %x : tensor<4xf32> -> tensor<4xi32>
  tt.return
}

// -----

tt.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has no axis 1}}
  %0 = "tt.reduce"(%x) <{axis = 1 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    tt.reduce.return %a : f32
  }) : (tensor<4xf32>) -> f32
  tt.return
}

// -----

tt.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a region that ends in 'tt.scan.return'}}
  %0 = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%a: f32, %b: f32):
    tt.reduce.return %a : f32
  }) : (tensor<4xf32>) -> tensor<4xf32>
  tt.return
}

// -----

tt.func @f(%d: !tt.tensordesc<4x4xf32>, %i: i32) {
  // expected-error @+1 {{needs a value for each axis}}
  %0 = tt.descriptor_load %d[%i] : !tt.tensordesc<4x4xf32> -> tensor<4x4xf32>
  tt.return
}

// -----

tt.func @f(%d: !tt.tensordesc<4xf32>, %i: i32) {
  // expected-error @+1 {{must access a whole block}}
  %0 = tt.descriptor_load %d[%i] : !tt.tensordesc<4xf32> -> tensor<2xf32>
  tt.return
}

// -----

tt.func @f(%x: i32) {
  // expected-error @+1 {{needs a signedness for each value}}
  tt.print "x" {hex = false, isSigned = array<i32>} : %x : i32
  tt.return
}

// -----

tt.func @f(%x: i32) {
  // expected-error @+1 {{needs a condition of i1}}
  tt.assert %x, "no" : i32
  tt.return
}
