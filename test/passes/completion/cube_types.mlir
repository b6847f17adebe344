// RUN: tilenpu-opt %s --hivm-insert-transfers --verify-diagnostics

// The verifier leaves the types of a product on tensors open, so compiling checks them.
func.func @narrow_accumulator(%h: tensor<16x16xf16>, %p: i1, %n: index) {
  // expected-error @+1 {{'hivm.hir.mmadL1' op does not take f16 for 'c', only f32}}
  %0 = hivm.hir.mmadL1 ins(%h, %h, %p, %n, %n, %n : tensor<16x16xf16>, tensor<16x16xf16>, i1, index, index, index) outs(%h : tensor<16x16xf16>) -> tensor<16x16xf16>
  return
}
