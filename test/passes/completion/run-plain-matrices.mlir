// RUN: tilenpu-run %s --check --print 1,2,4 \
// RUN:   2x3xf16=arange 2x2xf32 2x3xf16 2x2x2xf16=arange 2x2x2xf32 | FileCheck %s

// Twice the product of a matrix with its transpose, on tensors.
// CHECK: arg1: 2x2xf32 = {{\[}}[10, 28], [28, 100]]
// Into L1 and out again.
// CHECK: arg2: 2x3xf16 = {{\[}}[0, 1, 2], [3, 4, 5]]
// The square of each matrix of a batch, on buffers.
// CHECK: arg4: 2x2x2xf32 = {{\[\[}}[2, 3], [6, 11]], {{\[}}[46, 55], [66, 79]]]
!in = tensor<2x3xf16>
!out = tensor<2x2xf32>
func.func @kernel(%x: !in, %y: !out, %copy: memref<2x3xf16>, %batch: memref<2x2x2xf16>, %squares: memref<2x2x2xf32>) {
  %true = arith.constant true
  %false = arith.constant false
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %l1 = tensor.empty() : !in
  %a = hivm.hir.load ins(%x : !in) outs(%l1 : !in) -> !in
  %l0c = tensor.empty() : !out
  %once = hivm.hir.mmadL1 {b_transpose} ins(%a, %a, %true, %two, %three, %two : !in, !in, i1, index, index, index) outs(%l0c : !out) -> !out
  %twice = hivm.hir.mmadL1 {b_transpose} ins(%a, %a, %false, %two, %three, %two : !in, !in, i1, index, index, index) outs(%once : !out) -> !out
  %stored = hivm.hir.fixpipe {enable_nz2nd} ins(%twice : !out) outs(%y : !out) -> !out
  hivm.hir.nz2nd ins(%a : !in) outs(%copy : memref<2x3xf16>)

  %b = memref.alloc() : memref<2x2x2xf16>
  %c = memref.alloc() : memref<2x2x2xf32>
  hivm.hir.nd2nz {dst_continuous} ins(%batch : memref<2x2x2xf16>) outs(%b : memref<2x2x2xf16>)
  hivm.hir.batchMmadL1 ins(%b, %b, %true, %two, %two, %two : memref<2x2x2xf16>, memref<2x2x2xf16>, i1, index, index, index) outs(%c : memref<2x2x2xf32>)
  hivm.hir.fixpipe {enable_nz2nd} ins(%c : memref<2x2x2xf32>) outs(%squares : memref<2x2x2xf32>)
  return
}
