// Tensors go from GM to both cores, and between them both ways, with no transfer written.
// RUN: tilenpu-run %s --check --print 1,2 2x2xf16=arange 2x2xf32 2x2xf32 | FileCheck %s

// Three times (x + x) @ x, and that plus one.
// CHECK: arg1: 2x2xf32 = {{\[}}[12, 18], [36, 66]]
// CHECK: arg2: 2x2xf32 = {{\[}}[13, 19], [37, 67]]
!in = tensor<2x2xf16>
!out = tensor<2x2xf32>
func.func @kernel(%x: !in, %y: !out, %z: !out) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1.0 : f32
  %halves = tensor.empty() : !in
  %floats = tensor.empty() : !out
  %twice = hivm.hir.vadd ins(%x, %x : !in, !in) outs(%halves : !in) -> !in
  %total = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %floats) -> !out {
    %first = arith.cmpi eq, %i, %c0 : index
    %next = hivm.hir.mmadL1 ins(%twice, %x, %first, %c2, %c2, %c2 : !in, !in, i1, index, index, index) outs(%sum : !out) -> !out
    scf.yield %next : !out
  }
  %0 = hivm.hir.store ins(%total : !out) outs(%y : !out) -> !out
  %more = hivm.hir.vadd ins(%total, %one : !out, f32) outs(%floats : !out) -> !out
  %1 = hivm.hir.store ins(%more : !out) outs(%z : !out) -> !out
  return
}
