// RUN: tilenpu-opt %s --split-input-file --verify-diagnostics

func.func @shuffle_of_a_byte(%x: i8, %n: i32) {
  // expected-error @+1 {{'src' must be i32, i64, f16 or f32}}
  %0 = ascend_dpx.shfl.up %x, %n, %n, %n : (i8, i32, i32, i32) -> i8
  return
}

// -----

func.func @bitwise_atomic_on_a_float(%p: !llvm.ptr<1>, %x: f32) {
  // expected-error @+1 {{'data' must be an integer}}
  %0 = ascend_dpx.atomic_xor %p, %x : (!llvm.ptr<1>, f32) -> f32
  return
}

// -----

func.func @exponential_of_an_integer(%n: i32) {
  // expected-error @+1 {{does not take i32}}
  %0 = ascend_dpx.exp %n : (i32) -> i32
  return
}

// -----

func.func @cast_of_the_wrong_kind(%n: i32) {
  // expected-error @+1 {{of kind fp_to_si converts a float to an integer}}
  %0 = ascend_dpx.cast %n kind <fp_to_si> : i32 to f32
  return
}
