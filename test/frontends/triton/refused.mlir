// RUN: tilenpu-opt %s --tt-lower-pointers --split-input-file --verify-diagnostics

tt.func public @assembly(%x: i32) {
  // expected-error @+1 {{inline assembly (tl.inline_asm_elementwise) is PTX or AMDGCN}}
  %y = tt.elementwise_inline_asm "mov.b32 $0, $1;" {constraints = "=r,r"} %x : i32 -> i32
  tt.return
}

// -----

tt.func public @external(%x: f32) {
  // expected-error @+1 {{the external function 'mine' is not available}}
  %y = tt.extern_elementwise %x {symbol = "mine"} : (f32) -> f32
  tt.return
}

// -----

tt.func public @signature(%x: f32) {
  // expected-error @+1 {{'__nv_sinf' takes operands of its result's type}}
  %y = tt.extern_elementwise %x {symbol = "__nv_sinf"} : (f32) -> f16
  tt.return
}

// -----

tt.func public @foreign() {
  // expected-error @+1 {{'memref.alloc' cannot be converted to the tile dialect}}
  %y = memref.alloc() : memref<4xf32>
  tt.return
}

// -----

// expected-error @+1 {{a kernel takes pointers and scalars, not tiles}}
tt.func public @tile(%x: tensor<4xf32>) {
  tt.return
}

// -----

// expected-error @+1 {{a kernel needs a body of one block, and returns nothing}}
tt.func public @result(%x: f32) -> f32 {
  tt.return %x : f32
}

// -----

tt.func public @pack(%x: f32) {
  %t = tt.splat %x : f32 -> tensor<6xf32>
  // expected-error @+1 {{map_elementwise needs a power of two as pack, not 3}}
  %y = "tt.map_elementwise"(%t) <{pack = 3 : i32}> ({
  ^bb0(%a: f32, %b: f32, %c: f32):
    tt.map_elementwise.return %a, %b, %c : f32, f32, f32
  }) : (tensor<6xf32>) -> tensor<6xf32>
  tt.return
}
